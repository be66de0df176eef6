package loop

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/model"
)

func TestAMemberFaltersOnlyJustAfterItsOwnProcessServed(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	l := &Loop{Now: func() time.Time { return now }}
	for i, look := range []struct {
		after     time.Duration
		pid       int
		health    model.Health
		faltering bool
	}{
		{0, 1, model.HealthUnknown, false},
		{time.Second, 1, model.Healthy, false},
		{time.Second, 1, model.HealthUnknown, true},
		{time.Second, 1, model.Unhealthy, true},
		{falteringTime, 1, model.Unhealthy, false},
		{time.Second, 1, model.Healthy, false},
		{time.Second, 2, model.Unhealthy, false},
	} {
		now = now.Add(look.after)
		view := &model.View{Facts: model.Facts{Members: map[model.MemberID]model.MemberFacts{
			"main-1/etcd": {Health: look.health, Process: model.Process{State: model.ProcessRunning, PID: look.pid}},
		}}}
		if l.watch(view); view.Facts.Members["main-1/etcd"].Faltering != look.faltering {
			t.Errorf("look %d: faltering should be %v", i, look.faltering)
		}
	}
}
