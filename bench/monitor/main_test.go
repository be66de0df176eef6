//go:build e2e && linux

// Package monitor_test measures what watching a fleet costs: one check over real SSH, and a whole
// server with simulated clusters.
package monitor_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// cpu returns the processor time that this process spends on some work.
func cpu(tb testing.TB, work func()) time.Duration {
	spent := func() time.Duration {
		var usage syscall.Rusage
		harness.Must(tb, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := spent()
	work()
	return spent() - before
}
