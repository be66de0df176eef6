package loop

import (
	"time"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// A watch says since when a member has looked as it does.
type watch struct {
	pid      int
	healthy  bool
	progress string
	since    time.Time
	// served is when this process was last seen healthy.
	served time.Time
}

// falteringTime is how long a member that has stopped serving may be only stalling, or in an election.
const falteringTime = 10 * time.Second

// watch adds to the facts what only a clock can tell: who is settling, and who has stalled.
func (l *Loop) watch(view *model.View) {
	now, first := l.Now(), l.watches == nil
	settle, timeout := plan.Settle(view.Target.Spec), plan.Timeout(view.Target.Spec)
	watches := make(map[model.MemberID]watch, len(view.Facts.Members))
	l.settled = time.Time{}
	for id, facts := range view.Facts.Members {
		if facts.Process.State != model.ProcessRunning {
			continue
		}
		seen := watch{pid: facts.Process.PID, healthy: facts.Health == model.Healthy, since: now}
		if !seen.healthy {
			seen.progress = facts.Progress
		}
		switch last, known := l.watches[id]; {
		case known && last.pid == seen.pid && last.healthy == seen.healthy && last.progress == seen.progress:
			seen.since = last.since
		case first && seen.healthy && view.State.Members[id].Trial == 0:
			// Nobody was watching, and nothing says that it has been unwell since it started.
			seen.since = now.Add(-facts.Process.Uptime)
		}
		if last := l.watches[id]; seen.healthy {
			seen.served = now
		} else if last.pid == seen.pid {
			seen.served = last.served
		}
		watches[id] = seen
		facts.Faltering = !seen.healthy && now.Sub(seen.served) < falteringTime
		facts.Settling = seen.healthy && now.Sub(seen.since) < settle
		if end := seen.since.Add(settle); facts.Settling && (l.settled.IsZero() || end.Before(l.settled)) {
			l.settled = end
		}
		facts.Stalled = !seen.healthy && now.Sub(seen.since) >= timeout
		view.Facts.Members[id] = facts
	}
	l.watches = watches
}
