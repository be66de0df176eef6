// Package course decides, without I/O, how a rollout goes: state and time in, what to do out.
package course

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Lay shares the targets out among waves, in their order. Waves that would be empty are left out,
// and targets that are left over make a last one, at the pace of the one before.
func Lay(specs []api.WaveSpec, targets []model.RolloutTarget) []model.Wave {
	if len(specs) == 0 {
		specs = []api.WaveSpec{{Size: "1"}}
	}
	var waves []model.Wave
	next := 0
	for _, spec := range append(slices.Clip(specs), api.WaveSpec{Size: api.RestOfFleet, Parallel: specs[len(specs)-1].Parallel}) {
		size := len(targets) - next
		if size == 0 {
			break
		}
		if spec.Size != api.RestOfFleet {
			share, _ := api.Share(spec.Size).Of(len(targets))
			size = min(size, share)
		}
		wave := model.Wave{Parallel: 1, Soak: spec.Soak, Approval: spec.Approval, Gated: spec.Gate != nil}
		if spec.Parallel != "" {
			wave.Parallel, _ = spec.Parallel.Of(size)
		}
		for end := next + size; next < end; next++ {
			targets[next].Wave, targets[next].Position = len(waves)+1, next+1
			*counter(&wave.Counts, targets[next].State)++
		}
		waves = append(waves, wave)
	}
	return waves
}

// Budget returns how many of the targets may fail. A percentage is rounded down.
func Budget(text string, targets int) int {
	digits, percent := strings.CutSuffix(text, "%")
	budget, _ := strconv.Atoi(digits)
	if percent {
		return targets * budget / 100
	}
	return budget
}

func counter(tally *api.Tally, state api.RolloutState) *int {
	switch state {
	case api.RolloutWaiting:
		return &tally.Waiting
	case api.RolloutRunning:
		return &tally.Running
	case api.RolloutSucceeded:
		return &tally.Succeeded
	case api.RolloutFailed:
		return &tally.Failed
	case api.RolloutCanceled:
		return &tally.Canceled
	case api.RolloutSkipped:
		return &tally.Skipped
	default:
		return &tally.Pending
	}
}

// Counts adds up those of the waves.
func Counts(r *model.Rollout) (all api.Tally) {
	for _, wave := range r.Waves {
		part := wave.Counts
		all = api.Tally{
			Pending: all.Pending + part.Pending, Waiting: all.Waiting + part.Waiting, Running: all.Running + part.Running,
			Succeeded: all.Succeeded + part.Succeeded, Failed: all.Failed + part.Failed,
			Canceled: all.Canceled + part.Canceled, Skipped: all.Skipped + part.Skipped,
		}
	}
	return all
}

// obstacle returns what keeps the rollout from starting another target, if anything does.
func obstacle(r *model.Rollout) api.Obstacle {
	wave := r.Waves[r.Wave]
	// An approval and a gate guard all that follows, even if their own wave has lost its targets.
	switch left := Counts(r).Left() > 0; {
	case r.Paused != "":
		return r.Paused
	case r.Started.IsZero():
		return api.ObstacleStart
	case left && wave.Approval && !wave.Approved:
		return api.ObstacleApproval
	case left && wave.Gated && !wave.Passed:
		return api.ObstacleGate
	case !wave.SoakUntil.IsZero() && !wave.Soaked:
		return api.ObstacleSoak
	}
	return ""
}

// Soak returns how long the present wave must stay healthy at this point. If the waves before it
// changed nothing, its first cluster is the real canary, and gets the soak that they did not use.
func Soak(r *model.Rollout) time.Duration {
	wave := r.Waves[r.Wave]
	var soak time.Duration
	for _, earlier := range r.Waves[:r.Wave] {
		if earlier.Changed {
			soak = 0
			break
		}
		if !earlier.Soaked {
			soak = max(soak, earlier.Soak.Or(0))
		}
	}
	if wave.Counts.Left() == 0 {
		soak = max(soak, wave.Soak.Or(0))
	}
	return soak
}

// Active reports whether a rollout can go on without a person.
func Active(r *model.Rollout) bool {
	if r.Outcome != "" {
		return false
	}
	return Counts(r).Running > 0 || r.Paused == "" && obstacle(r) != api.ObstacleApproval
}

// Work is what a rollout needs done next, besides following its running targets.
type Work struct {
	// Begin asks for its targets to be selected again, now that its time has come.
	Begin bool
	// Gate and Soak ask for the present wave's gate and health to be checked.
	Gate, Soak bool
	// Slots is how many more of the present wave's targets may start.
	Slots int
}

// Next says what a rollout needs.
func Next(r *model.Rollout, now time.Time) Work {
	if r.Outcome != "" || r.Cancel != "" {
		return Work{}
	}
	switch obstacle(r) {
	case api.ObstacleStart:
		return Work{Begin: !now.Before(r.Scheduled)}
	case api.ObstacleGate:
		return Work{Gate: true}
	case api.ObstacleSoak:
		return Work{Soak: true}
	case "":
		wave, parallel := r.Waves[r.Wave], r.Waves[r.Wave].Parallel
		if r.Wary {
			parallel = 1
		}
		return Work{Slots: max(min(parallel-Counts(r).Running, wave.Counts.Pending+wave.Counts.Waiting), 0)}
	default:
		return Work{}
	}
}
