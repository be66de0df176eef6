package course

import (
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Unfinished fails for a rollout that has ended or is being canceled.
func (t *Turn) Unfinished(verb api.RolloutVerb) error {
	r := &t.Rollout
	if r.Cancel != "" {
		return api.Errorf(api.CodeInvalid, "the rollout %s is canceled, so there is nothing to %s", r.Name, verb).WithRemedy("Start it again from its file.")
	}
	if r.Outcome != "" {
		return api.Errorf(api.CodeInvalid, "the rollout %s has already %s, so there is nothing to %s", r.Name, r.Outcome, verb)
	}
	return nil
}

// Pause starts no more targets. Those that run go on.
func (t *Turn) Pause() {
	if t.Rollout.Paused == "" {
		t.Rollout.Paused = api.ObstaclePause
		t.announce(api.NotifyPaused, "it was paused")
	}
}

// Resume goes on from a pause, with the failures so far accepted. A soak starts over, since
// nobody has watched it meanwhile.
func (t *Turn) Resume() {
	r := &t.Rollout
	if r.Paused == "" {
		return
	}
	if r.Paused == api.ObstacleBudget {
		r.Tolerated, r.Wary = Counts(r).Failed, true
	}
	r.Paused, r.Waves[r.Wave].SoakUntil = "", time.Time{}
}

// Approve lets a wave begin. Zero means the one that waits for it.
func (t *Turn) Approve(number int, by string) error {
	r := &t.Rollout
	if present := r.Waves[r.Wave]; number == 0 && (!present.Approval || present.Approved) {
		return api.Errorf(api.CodeInvalid, "the rollout %s is not waiting for approval", r.Name).
			WithRemedy("To approve a wave ahead of its time: drover rollout approve %s --wave NUMBER", r.Name)
	} else if number == 0 {
		number = r.Wave + 1
	}
	if number < 1 || number > len(r.Waves) || !r.Waves[number-1].Approval {
		return api.Errorf(api.CodeInvalid, "the rollout %s has no wave %d that needs approval", r.Name, number)
	}
	if wave := &r.Waves[number-1]; !wave.Approved {
		wave.Approved, wave.ApprovedBy = true, by
	}
	return nil
}

// CancelTarget ends one that has not started, and marks one that runs. Others stay as they are.
func (t *Turn) CancelTarget(target model.RolloutTarget, how model.Cancellation) {
	switch {
	case Idle(target):
		t.move(target, api.RolloutCanceled, "")
	case target.State == api.RolloutRunning:
		target.Cancel = how
		t.Targets = append(t.Targets, target)
	}
}

// Stops reports whether a running target's operation is to be canceled where it stands. One that
// is getting on is left to finish, since half a roll is no safe rest. So is an undo.
func Stops(r *model.Rollout, target model.RolloutTarget, operation api.Operation, now time.Time) bool {
	// A shorter wait is an ordinary part of a roll, as when a member catches up.
	const stuckAfter = 20 * time.Second
	if r.Cancel == model.CancelNow || target.Cancel == model.CancelNow {
		return true
	}
	stuck := operation.State == api.OperationWaiting &&
		slices.ContainsFunc(operation.Waits, func(wait api.Wait) bool { return now.Sub(wait.Since) >= stuckAfter })
	return (r.Cancel != "" || target.Cancel != "") && stuck && !operation.Undoing
}

// Retry gives targets that failed or were canceled another turn, ahead of all others. The rollout
// goes back to the first of their waves, and on from a pause on its budget.
func (t *Turn) Retry(targets []model.RolloutTarget, urgent bool) {
	r := &t.Rollout
	r.Waves[r.Wave].SoakUntil = time.Time{}
	for _, target := range targets {
		wave := &r.Waves[target.Wave-1]
		wave.Soaked, wave.SoakUntil, r.Wave = false, time.Time{}, min(r.Wave, target.Wave-1)
		target.Retry, target.Urgent, target.Cancel, target.Error, target.Cause = true, urgent, "", nil, ""
		target.Finished = time.Time{}
		t.move(target, api.RolloutPending, "")
		t.tell(api.NotifyScheduled, t.Targets[len(t.Targets)-1])
	}
	if r.Outcome != "" {
		r.Outcome, r.Finished = "", time.Time{}
		t.announce(api.NotifyStarted, "a retry")
	}
	r.Tolerated, r.Wary = Counts(r).Failed, true
	if r.Paused == api.ObstacleBudget {
		r.Paused = ""
	}
}
