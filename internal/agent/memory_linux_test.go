package agent

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
)

func TestAnIdleSupervisorHoldsLittleOfItsProgram(t *testing.T) {
	const mostKiB = 3 << 10
	r := newRig(t)
	r.runWithData(r.bundle("v1", withData))
	status := fmt.Sprintf("/proc/%d/status", r.supervisor().PID)
	r.until("the program's pages to be released", func() bool {
		text, err := os.ReadFile(status)
		must(t, err)
		mapped, err := strconv.Atoi(string(regexp.MustCompile(`RssFile:\s+(\d+)`).FindSubmatch(text)[1]))
		must(t, err)
		return mapped < mostKiB
	})
	r.stop()
}
