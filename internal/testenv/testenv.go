// Package testenv lets tests say what they need of the machine.
package testenv

import (
	"os"
	"testing"
)

// Need skips the test with the reason unless ok. In CI, where nothing may be skipped, it fails.
func Need(tb testing.TB, ok bool, reason string) {
	tb.Helper()
	switch {
	case ok:
	case os.Getenv("CI") != "":
		tb.Fatalf("cannot run in CI: %s", reason)
	default:
		// go test hides the output of skipped tests, so make test looks for this prefix.
		tb.Skipf("SKIPPED %s: %s", tb.Name(), reason)
	}
}
