//go:build e2e

package contest

import (
	"fmt"
	"strings"
	"testing"
)

// Quiet holds back what is logged unless the benchmark fails or is verbose, as a test does.
func Quiet(b *testing.B) testing.TB {
	if testing.Verbose() {
		return b
	}
	q := &quiet{TB: b}
	b.Cleanup(func() {
		if b.Failed() {
			b.Log(q.held.String())
		}
	})
	return q
}

type quiet struct {
	testing.TB
	held strings.Builder
}

func (q *quiet) Logf(format string, args ...any) { fmt.Fprintf(&q.held, format+"\n", args...) }
