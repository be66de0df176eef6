package course

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A Turn is one change to a rollout, with all that must be stored along with it.
type Turn struct {
	Rollout model.Rollout
	Now     time.Time
	// Targets are those that have changed. None is listed twice.
	Targets []model.RolloutTarget
	Notices []api.Notification
}

func (t *Turn) notify(notice api.Notification) {
	r := &t.Rollout
	if r.Notifies {
		r.Notices++
		notice.ID, notice.Time, notice.Rollout = fmt.Sprintf("%s-%d", r.ID, r.Notices), t.Now.UTC(), r.Name
		t.Notices = append(t.Notices, notice)
	}
}

func (t *Turn) announce(what api.NotificationType, reason string) {
	counts := Counts(&t.Rollout)
	t.notify(api.Notification{Type: what, Project: t.Rollout.Project, Wave: t.Rollout.Wave + 1, Reason: reason, Counts: &counts})
}

func (t *Turn) tell(what api.NotificationType, target model.RolloutTarget) {
	t.notify(api.Notification{
		Type: what, Project: target.Project, Cluster: target.Cluster, Wave: target.Wave,
		Operation: target.Operation, Window: target.Window, Reason: target.Reason,
	})
}

// move puts a target in a state, and keeps the counts true.
func (t *Turn) move(target model.RolloutTarget, to api.RolloutState, reason string) {
	counts := &t.Rollout.Waves[target.Wave-1].Counts
	*counter(counts, target.State)--
	*counter(counts, to)++
	target.State, target.Reason = to, reason
	if to != api.RolloutWaiting {
		target.WaitsFor, target.Window, target.WaitingSince = "", nil, time.Time{}
	}
	if to.Ended() {
		target.Finished, target.Due = t.Now, time.Time{}
	}
	t.Targets = append(t.Targets, target)
	switch to {
	case api.RolloutRunning:
		t.tell(api.NotifyStarted, target)
	case api.RolloutSucceeded:
		t.tell(api.NotifyFinished, target)
	case api.RolloutFailed:
		t.tell(api.NotifyFailed, target)
	case api.RolloutCanceled:
		t.tell(api.NotifyCanceled, target)
	case api.RolloutSkipped:
		t.tell(api.NotifySkipped, target)
	default:
	}
}

// Open gives a new rollout its targets, which have been laid out in its waves.
func (t *Turn) Open(targets []model.RolloutTarget) {
	r := &t.Rollout
	t.announce(api.NotifyScheduled, "")
	for _, target := range targets {
		t.tell(api.NotifyScheduled, target)
	}
	t.Targets = targets
	if r.Scheduled.IsZero() {
		t.begin()
	}
}

func (t *Turn) begin() {
	t.Rollout.Started = t.Now
	t.announce(api.NotifyStarted, "")
}

// Reopen begins a scheduled rollout on the clusters that it selects now. Of its former targets,
// those that were canceled stay so, and those that it no longer selects are skipped.
func (t *Turn) Reopen(spec api.RolloutSpec, former, selected []model.RolloutTarget) {
	r := &t.Rollout
	before, now := map[string]model.RolloutTarget{}, map[string]bool{}
	for _, target := range former {
		before[target.ClusterID] = target
	}
	var targets []model.RolloutTarget
	for _, target := range selected {
		if earlier, known := before[target.ClusterID]; !known || !earlier.State.Ended() {
			targets, now[target.ClusterID] = append(targets, target), true
		}
	}
	for _, target := range former {
		if !now[target.ClusterID] {
			targets = append(targets, target)
		}
	}
	waves := Lay(spec.Waves, targets)
	for i := range min(len(waves), len(r.Waves)) {
		waves[i].Approved, waves[i].ApprovedBy = r.Waves[i].Approved, r.Waves[i].ApprovedBy
	}
	r.Waves, r.Budget = waves, Budget(spec.FailureBudget, len(targets))
	for _, target := range targets {
		if _, known := before[target.ClusterID]; !known {
			t.tell(api.NotifyScheduled, target)
		}
		if now[target.ClusterID] || target.State.Ended() {
			t.Targets = append(t.Targets, target)
		} else {
			t.move(target, api.RolloutSkipped, "it was gone, or no longer selected, when the rollout began")
		}
	}
	t.begin()
}

// Advance takes the rollout as far as it goes without any work. Every turn ends with it.
func (t *Turn) Advance() {
	r := &t.Rollout
	counts := Counts(r)
	switch {
	case r.Outcome != "":
	case r.Cancel != "":
		if counts.Running == 0 {
			t.end(api.RolloutCanceled, api.NotifyCanceled)
		}
	case counts.Failed > max(r.Budget, r.Tolerated):
		if r.Paused != api.ObstacleBudget {
			r.Paused = api.ObstacleBudget
			t.announce(api.NotifyPaused, overBudget(r))
		}
	case r.Paused == "" && !r.Started.IsZero():
		t.passWaves(counts)
	}
}

func overBudget(r *model.Rollout) string {
	return fmt.Sprintf("%d of its targets failed, and its failure budget is %d", Counts(r).Failed, r.Budget)
}

func (t *Turn) passWaves(counts api.Tally) {
	r := &t.Rollout
	for {
		wave := &r.Waves[r.Wave]
		switch soak := Soak(r); {
		case obstacle(r) == api.ObstacleApproval:
			if !wave.Asked {
				wave.Asked = true
				t.announce(api.NotifyApproval, "")
			}
			return
		case soak > 0 && wave.Changed && !wave.Soaked:
			if wave.SoakUntil.IsZero() {
				wave.SoakUntil = t.Now.Add(soak)
			}
			return
		case wave.Counts.Left() > 0 || obstacle(r) == api.ObstacleGate:
			return
		case r.Wave < len(r.Waves)-1:
			// A wave that changed nothing has proved nothing, so the next needs a canary of its own.
			r.Wave, r.Wary = r.Wave+1, r.Wary || r.Changed == 0
		case counts.Failed > 0:
			t.end(api.RolloutFailed, api.NotifyFailed)
			return
		default:
			t.end(api.RolloutSucceeded, api.NotifyFinished)
			return
		}
	}
}

// EndSoak notes that the present wave has stayed healthy for as long as Soak asked.
func (t *Turn) EndSoak() {
	r := &t.Rollout
	for i := range r.Wave {
		r.Waves[i].Soaked = true
	}
	wave := &r.Waves[r.Wave]
	wave.Soaked, wave.SoakUntil = wave.Counts.Left() == 0, time.Time{}
}

func (t *Turn) end(outcome api.RolloutState, what api.NotificationType) {
	t.Rollout.Outcome, t.Rollout.Finished, t.Rollout.Paused = outcome, t.Now, ""
	t.announce(what, "")
}

// MayStart reports whether it is a target's turn.
func (t *Turn) MayStart(target model.RolloutTarget) bool {
	return Idle(target) && target.Wave == t.Rollout.Wave+1 && Next(&t.Rollout, t.Now).Slots > 0
}

// Idle reports whether a target has yet to start.
func Idle(target model.RolloutTarget) bool {
	return target.State == api.RolloutPending || target.State == api.RolloutWaiting
}

// Start notes that a target's work has been submitted. The operation is nil for a backup, which
// counts as given up at the deadline.
func (t *Turn) Start(target model.RolloutTarget, operation *api.Operation, deadline time.Time) {
	target.Attempts++
	target.Started, target.Due, target.Touched, target.Operation = t.Now, deadline, true, ""
	if operation != nil {
		target.Operation, target.Withdrawals = operation.ID, operation.Withdrawals
	}
	t.move(target, api.RolloutRunning, "")
}

// Already ends a target that needs nothing done.
func (t *Turn) Already(target model.RolloutTarget) {
	t.move(target, api.RolloutSucceeded, "already there")
}

// Succeed ends a running target whose work is done.
func (t *Turn) Succeed(target model.RolloutTarget) {
	r := &t.Rollout
	r.Changed, r.Worked, r.Wary = r.Changed+1, r.Worked+t.Now.Sub(target.Started), false
	r.Waves[target.Wave-1].Changed = true
	t.move(target, api.RolloutSucceeded, "")
}

// Fail ends a target, which then counts against the budget.
func (t *Turn) Fail(target model.RolloutTarget, cause *api.Error) {
	target.Error, target.Cause = cause, commonCause(target.Cluster, cause)
	t.move(target, api.RolloutFailed, Sentence(cause))
}

// Settle ends a running target by what became of its operation, which is nil if that is gone.
func (t *Turn) Settle(target model.RolloutTarget, operation *api.Operation, clusterExists bool) {
	switch {
	case operation == nil || !clusterExists:
		t.move(target, api.RolloutSkipped, reasonGone)
	case operation.State == api.OperationSucceeded && operation.Withdrawals > target.Withdrawals:
		t.move(target, api.RolloutSkipped, "its change was taken back by: "+operation.Cause)
	case operation.State == api.OperationSucceeded:
		t.Succeed(target)
	case operation.State == api.OperationCanceled && (target.Cancel != "" || t.Rollout.Cancel != ""):
		t.move(target, api.RolloutCanceled, "its operation stopped partway, and the cluster's next change finishes it")
	case operation.State == api.OperationCanceled || operation.Error == nil:
		t.Fail(target, api.Errorf(api.CodeFailed, "its operation was %s", operation.State))
	default:
		t.Fail(target, operation.Error)
	}
}

// Sentence puts an error and its problems on one line.
func Sentence(cause *api.Error) string {
	parts := strings.Split(cause.Message, "\n")
	for _, problem := range cause.Problems {
		parts = append(parts, problem.Path+": "+problem.Message)
	}
	return strings.Join(parts, "; ")
}

// The forms of any name, and of a node's.
var (
	anyName  = regexp.MustCompile(`[a-z0-9]([-a-z0-9]*[a-z0-9])?`)
	nodeName = regexp.MustCompile(`^[a-z].*-[0-9]+$`)
)

// commonCause words an error so that clusters that failed alike have the same.
func commonCause(cluster string, cause *api.Error) string {
	const longest = 300
	text := anyName.ReplaceAllStringFunc(Sentence(cause), func(word string) string {
		switch {
		case word == cluster:
			return "CLUSTER"
		case nodeName.MatchString(word):
			return "NODE"
		}
		return word
	})
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), longest)], "\x00", ""), "")
}
