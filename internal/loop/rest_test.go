package loop

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestARestEndsWhenAMemberHasSettled(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	l := &Loop{Now: func() time.Time { return now }, moved: now.Add(-time.Minute)}
	for _, want := range []time.Duration{longestRest, 300 * time.Millisecond, longestRest} {
		l.watch(&model.View{
			Target: model.Target{Spec: api.Spec{Update: api.Update{Settle: "1300ms"}}},
			Facts: model.Facts{Members: map[model.MemberID]model.MemberFacts{
				"a-1/m": {Health: model.Healthy, Process: model.Process{State: model.ProcessRunning, PID: 1}},
			}},
		})
		rest := (&turn{Loop: l}).outcome(false).Rest
		if rest != want {
			t.Errorf("it rests for %s, not %s", rest, want)
		}
		now = now.Add(rest)
	}
}
