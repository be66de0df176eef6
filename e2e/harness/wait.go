//go:build e2e

package harness

import (
	"testing"
	"time"
)

const (
	// Patience bounds a wait or a command. It only tells a hang from a slow machine.
	Patience = 3 * time.Minute
	// FetchPatience bounds a command that may have to build software.
	FetchPatience = 30 * time.Minute
)

// Eventually waits until check returns nil. If it never does, the test ends with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Must(t, poll(Patience, check))
}

func poll(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
