package course

import (
	"cmp"
	"fmt"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Describe says where a rollout stands, as far as its own row tells.
func Describe(r *model.Rollout, now time.Time) api.Rollout {
	shown := api.Rollout{
		ID: r.ID, Name: r.Name, Change: r.Change, Undoes: r.Undoes, By: r.By, Allow: r.Allow, State: r.Outcome,
		Created: r.Created.UTC(), Started: r.Started.UTC(), Finished: r.Finished.UTC(), Counts: Counts(r), FailureBudget: r.Budget,
	}
	if r.Outcome == "" {
		describeWait(r, &shown)
		shown.Estimate = estimate(r, now)
	}
	for i, wave := range r.Waves {
		shown.Waves = append(shown.Waves, api.Wave{
			Number: i + 1, State: waveState(r, i, shown.State), Parallel: wave.Parallel, Soak: wave.Soak, Counts: wave.Counts,
			Approval: wave.Approval, Approved: wave.Approved, ApprovedBy: wave.ApprovedBy, Gated: wave.Gated,
		})
	}
	return shown
}

func describeWait(r *model.Rollout, shown *api.Rollout) {
	wave, number := r.Waves[r.Wave], r.Wave+1
	if r.Cancel != "" {
		shown.State, shown.Canceling, shown.Reason = api.RolloutRunning, true, "it is canceled, and its running targets are coming to rest"
		return
	}
	shown.State, shown.WaitsFor = api.RolloutWaiting, obstacle(r)
	switch shown.WaitsFor {
	case api.ObstacleBudget:
		shown.State, shown.Reason = api.RolloutPaused, overBudget(r)
	case api.ObstaclePause:
		shown.State, shown.Reason = api.RolloutPaused, "it starts no more targets until it is resumed"
	case api.ObstacleStart:
		shown.State, shown.Until = api.RolloutPending, r.Scheduled.UTC()
		shown.Reason = "it starts at " + shown.Until.Format(time.RFC3339)
	case api.ObstacleApproval:
		shown.Reason = fmt.Sprintf("wave %d needs approval", number)
	case api.ObstacleGate:
		shown.Stalled = wave.Refusal != ""
		shown.Reason = fmt.Sprintf("the gate of wave %d has not passed: %s", number, cmp.Or(wave.Refusal, "it has yet to answer"))
	case api.ObstacleSoak:
		shown.Until = wave.SoakUntil.UTC()
		shown.Reason = fmt.Sprintf("wave %d must stay healthy for %s, until %s", number, Soak(r), shown.Until.Format(time.RFC3339))
	default:
		if shown.Counts.Running > 0 || wave.Counts.Pending > 0 {
			shown.State = api.RolloutRunning
		} else {
			shown.WaitsFor = api.ObstacleTargets
		}
	}
}

func waveState(r *model.Rollout, index int, whole api.RolloutState) api.RolloutState {
	switch counts := r.Waves[index].Counts; {
	case index == r.Wave && r.Outcome == "" && (counts.Left() > 0 || counts.Failed == 0):
		return whole
	case counts.Running > 0:
		return api.RolloutRunning
	case counts.Left() > 0:
		return api.RolloutPending
	case counts.Failed > 0:
		return api.RolloutFailed
	case counts.Canceled > 0 && (r.Cancel != "" || counts.Succeeded == 0):
		return api.RolloutCanceled
	}
	return api.RolloutSucceeded
}

// estimate goes by how long the targets have taken so far, and so has nothing to say before the first.
func estimate(r *model.Rollout, now time.Time) api.Duration {
	if r.Changed == 0 || r.Cancel != "" {
		return ""
	}
	var left time.Duration
	for _, wave := range r.Waves[r.Wave:] {
		rounds := (wave.Counts.Left() + wave.Parallel - 1) / wave.Parallel
		left += time.Duration(rounds) * (r.Worked / time.Duration(r.Changed))
		switch {
		case wave.Soaked:
		case wave.SoakUntil.IsZero():
			left += wave.Soak.Or(0)
		default:
			left += max(wave.SoakUntil.Sub(now), 0)
		}
	}
	return api.Duration(max(left.Round(time.Second), time.Second).String())
}
