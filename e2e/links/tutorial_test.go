//go:build e2e

package links_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

// TestTheTutorial writes each block that names a file, and runs each line of the sh blocks.
func TestTheTutorial(t *testing.T) {
	h := harness.New(t)
	h.Patience = harness.FetchPatience
	temporary := t.TempDir()
	h.Setenv("TMPDIR", temporary)
	blocks := regexp.MustCompile("(?ms)^```(sh|\\w+ file=(\\S+))\n(.*?)^```").FindAllStringSubmatch(string(h.Read("../../docs/package-tutorial.md")), -1)
	for _, block := range blocks {
		if block[2] != "" {
			harness.Must(t, os.WriteFile(h.Path(block[2]), []byte(block[3]), 0o644))
			continue
		}
		for line := range strings.Lines(block[3]) {
			typeLine(h, strings.TrimSpace(line))
		}
	}
	for _, stage := range []string{"create", "change a setting", "scale out and in", "upgrade", "destroy"} {
		if !strings.Contains(h.Transcript(), "passed  "+stage) {
			t.Errorf("package test did not pass the stage %s", stage)
		}
	}
	left, err := os.ReadDir(temporary)
	harness.Must(t, err)
	harness.Equal(h, "temporary files", len(left), 0)
	h.RequireEmpty()
}

func typeLine(h *harness.Home, line string) {
	h.T.Helper()
	if arguments, isDrover := strings.CutPrefix(line, "drover "); isDrover {
		arguments, wanted, _ := strings.Cut(arguments, " | grep ")
		h.Run(strings.Fields(arguments)...).Says(strings.Trim(wanted, "'"))
		return
	}
	command := exec.CommandContext(h.T.Context(), "sh", "-c", line)
	command.Dir = h.Root
	if output, err := command.CombinedOutput(); err != nil {
		h.T.Fatalf("%s: %v\n%s", line, err, output)
	}
}
