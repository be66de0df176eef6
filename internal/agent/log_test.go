package agent

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestLastLinesSpanBothLogs(t *testing.T) {
	m := member{t.TempDir()}
	long := strings.Repeat("x", 70_000) + "\n"
	for _, c := range []struct {
		old, log string
		lines    int
		want     string
	}{
		{"a\nb\n", "c\nd\n", 0, "a\nb\nc\nd\n"},
		{"a\nb\n", "c\nd\n", 1, "d\n"},
		{"a\nb\n", "c\nd\n", 2, "c\nd\n"},
		{"a\nb\n", "c\nd\n", 3, "b\nc\nd\n"},
		{"a\nb\n", "c\nd", 9, "a\nb\nc\nd"},
		{"a\nb\n", "", 1, "b\n"},
		{"", "a\n" + long + "c\n", 2, long + "c\n"},
	} {
		must(t, os.WriteFile(m.path(oldLogName), []byte(c.old), 0o600))
		must(t, os.WriteFile(m.path(logName), []byte(c.log), 0o600))
		var got strings.Builder
		end, err := m.writeTail(&got, c.lines)
		must(t, err)
		equal(t, fmt.Sprint(c.lines, " lines"), got.String(), c.want)
		equal(t, "where it stopped", end, int64(len(c.log)))
	}
}

func TestFollowingALogThroughRotation(t *testing.T) {
	r := newRig(t)
	_, err := r.Logs(r.ctx, "app", 0, false)
	refused(t, err, api.CodeNotFound, "app")
	const lines = maxLogBytes/1001 + 1 // The last of them fills the log.
	wait := func(file string) string { return "; until test -e " + file + "; do sleep 0.02; done; " }
	r.run(r.bundle("v1", "seq -f %01000g 9000"+wait("more")+fmt.Sprint("seq -f %01000g 9001 ", lines)+wait("end")+"echo end; "+idle))
	log, err := r.Logs(r.ctx, "app", 0, true)
	must(t, err)
	defer log.Close()
	scanner := bufio.NewScanner(log)
	for line := 1; line <= lines; line++ {
		scanner.Scan()
		equal(t, "line", strings.TrimLeft(scanner.Text(), "0"), fmt.Sprint(line))
		if line == 9000 {
			must(t, os.WriteFile(r.app.path("more"), nil, 0o600))
			r.until("rotation", func() bool { return exists(r.app.path(oldLogName)) && r.app.logSize() == 0 })
		}
	}
	must(t, os.WriteFile(r.app.path("end"), nil, 0o600))
	scanner.Scan()
	equal(t, "the line after the rotation", scanner.Text(), "end")

	tail, err := r.Logs(r.ctx, "app", 2, false)
	must(t, err)
	defer tail.Close()
	text, err := io.ReadAll(tail)
	must(t, err)
	equal(t, "the last lines", strings.TrimLeft(string(text), "0"), fmt.Sprint(lines, "\nend\n"))
}
