//go:build e2e

package etcdclient

import (
	"errors"
	"slices"
	"testing"
	"time"
)

// The checks on a history can fail.
func TestShortHistoryChecks(t *testing.T) {
	timeout := errors.New("timeout")
	write := func(value string, at time.Duration, err error) attempt {
		return attempt{client: writer, write: true, value: value, began: at, ended: at + 1, err: err}
	}
	read := func(value string, at time.Duration) attempt {
		return attempt{client: rival, value: value, began: at, ended: at + 1}
	}
	ledger := map[string]bool{"a": true, "b": true}
	for name, test := range map[string]struct {
		history []attempt
		legal   bool
	}{
		"a fresh read":                {[]attempt{write("a", 0, nil), write("b", 10, nil), read("b", 20)}, true},
		"a stale read":                {[]attempt{write("a", 0, nil), write("b", 10, nil), read("a", 20)}, false},
		"a failed write lands late":   {[]attempt{write("a", 0, timeout), write("b", 10, nil), read("b", 20), read("a", 30)}, true},
		"a failed write lands twice":  {[]attempt{write("a", 0, timeout), read("a", 5), write("b", 10, nil), read("a", 30)}, false},
		"a write is read, then drops": {[]attempt{write("c", 0, timeout), read("c", 10)}, false},
	} {
		if err := linearizable(test.history, ledger); (err == nil) != test.legal {
			t.Errorf("%s: got %v, want legal=%t", name, err, test.legal)
		}
	}
	history := []attempt{write("a", 0, nil), write("x", 10, timeout), read("a", 20), write("c", 50, nil), write("b", 60, nil)}
	if lost := lostWrites(history, ledger); !slices.Equal(lost, []string{"c"}) {
		t.Errorf("the lost writes are %v, want c", lost)
	}
	if widest := widestGap(history, 1, 61); widest.length != 50 || len(widest.errors) != 1 {
		t.Errorf("the widest gap is %+v, want 50 with one error", widest)
	}
}
