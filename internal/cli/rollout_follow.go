package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// A viewing says how a command follows a rollout.
type viewing struct {
	changeFlags
	// runs is set if the command carries the rollout out where no server does.
	runs bool
	// steered is set for a command that has done its job once the rollout comes to a long wait.
	steered bool
	// cancels is set for one that has done it once the rollout, or only these targets, have ended.
	cancels bool
	only    []string
}

func (a *app) rolloutRunnerCommand() *cobra.Command {
	command := &cobra.Command{
		Use: runnerName + " NAME", Short: "Run a rollout for --detach", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: a.onFleet(func(ctx context.Context, _ api.Fleet, args []string) error {
			if a.remote() {
				return api.Errorf(api.CodeInvalid, "a server runs its own rollouts")
			}
			return a.connection.RunRollout(ctx, args[0])
		}),
	}
	a.agents.addTo(command)
	return command
}

// atRest reports whether a rollout has ended or needs a person.
func atRest(r api.Rollout) bool {
	return r.State.Ended() || r.Counts.Running == 0 && (r.State == api.RolloutPaused || r.WaitsFor == api.ObstacleApproval)
}

// seeRollout follows a rollout or leaves it in the background, and gives the command's result.
func (a *app) seeRollout(ctx context.Context, fleet api.Fleet, rollout api.Rollout, view viewing) error {
	var err error
	wasRun := !rollout.Interrupted
	if len(view.only) > 0 && view.cancels {
		// The rest of the rollout is not this command's to start.
		view.runs = false
	}
	if view.runs {
		a.outliveReaders()
	}
	if !view.detach {
		if rollout, err = a.followRollout(ctx, fleet, rollout, view); err != nil {
			return rolloutCutShort(ctx, rollout, view, a.remote() || wasRun && !view.runs, err)
		}
	}
	if view.runs && !a.remote() && !atRest(rollout) {
		if fleet, rollout, err = a.detachRollout(ctx, rollout); err != nil {
			return api.Errorf(api.CodeFailed, "the rollout was not seen to go on in the background: %s", api.AsError(err).Message).
				WithRemedy("To run it here: drover rollout resume %s", rollout.Name)
		}
	}
	if err := a.showRollout(ctx, fleet, rollout, api.TargetQuery{}, false); err != nil || view.detach {
		return err
	}
	return rolloutStatus(rollout, view)
}

// rolloutStatus is the exit status of a command that has shown where the rollout stands.
func rolloutStatus(r api.Rollout, view viewing) error {
	switch {
	case r.State == api.RolloutSucceeded || view.cancels:
		return nil
	case r.State.Ended() || r.WaitsFor == api.ObstacleBudget || r.Interrupted && !view.runs:
		return exit(exitFailed)
	case view.steered:
		return nil
	case r.WaitsFor == api.ObstacleApproval:
		return exit(exitConsent)
	}
	return exit(exitWaiting)
}

func rolloutCutShort(ctx context.Context, r api.Rollout, view viewing, goesOn bool, err error) error {
	remedy := "To go on: drover rollout resume " + r.Name
	if goesOn {
		remedy = "It goes on. To watch: drover rollout watch " + r.Name
	}
	switch {
	case ctx.Err() != nil:
		return api.Errorf(codeInterrupted, "Interrupted.").WithRemedy("%s", remedy)
	case timedOut(err):
		return api.Errorf(codeTimeout, "The rollout %s is still %s after %s: %s", r.Name, r.State, view.timeout, standingOf(r)).WithRemedy("%s", remedy)
	}
	return err
}

// followRollout shows progress, and returns the rollout as it was last seen.
func (a *app) followRollout(ctx context.Context, fleet api.Fleet, rollout api.Rollout, view viewing) (api.Rollout, error) {
	if timeout := view.timeout.length(); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if !view.runs || a.remote() {
		return a.pollRollout(ctx, fleet, rollout, view)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ran := make(chan error, 1)
	go func() {
		err := a.connection.RunRollout(ctx, rollout.Name)
		if ran <- err; err != nil {
			stop(err)
		}
	}()
	last, err := a.pollRollout(ctx, fleet, rollout, view)
	if err != nil || !atRest(last) {
		cause := context.Cause(ctx)
		stop(nil)
		<-ran //nolint:errcheck // One that matters is the cause above.
		if err != nil && cause != nil {
			err = cause
		}
		return last, err
	}
	// What is left is to send its notifications, which a time limit may cut short.
	if <-ran == nil {
		if sent, err := fleet.Rollout(ctx, last.Name); err == nil && atRest(sent) {
			last = sent
		}
	}
	return last, nil
}

func (a *app) pollRollout(ctx context.Context, fleet api.Fleet, last api.Rollout, view viewing) (api.Rollout, error) {
	const poll, orphanTime = 200 * time.Millisecond, watcherBeats * heartbeat
	progress := rolloutProgress{app: a, live: a.stderr.Live()}
	defer progress.live.Close()
	attended := time.Now()
	for trouble := (outage{}); ; {
		running, err := fleet.RolloutTargets(ctx, last.Name, api.TargetQuery{State: api.RolloutRunning})
		if err == nil {
			if !last.Interrupted || view.runs || a.remote() {
				attended = time.Now()
			}
			if view.over(last, running, a.Now()) || time.Since(attended) > orphanTime {
				return last, nil
			}
			progress.show(last, running)
			select {
			case <-ctx.Done():
				return last, ctx.Err()
			case <-time.After(poll):
			}
			var next api.Rollout
			if next, err = fleet.Rollout(ctx, last.Name); err == nil {
				last, trouble = next, outage{}
			}
		}
		if err != nil && !trouble.outlast(ctx, err) {
			return last, errors.Join(ctx.Err(), err)
		}
	}
}

// over reports whether there is no more for the command to see.
func (v viewing) over(r api.Rollout, running []api.RolloutTarget, now time.Time) bool {
	const longWait = time.Minute
	switch {
	case atRest(r):
		return true
	case v.cancels && len(v.only) > 0:
		return !slices.ContainsFunc(running, func(t api.RolloutTarget) bool {
			return slices.Contains(v.only, t.Cluster) || slices.Contains(v.only, t.Project+"/"+t.Cluster)
		})
	case !v.steered || r.WaitsFor == "":
		return false
	}
	return r.Until.Sub(now) > longWait || r.Stalled
}

// detachRollout hands a rollout to a process of its own, and returns it once that has it.
func (a *app) detachRollout(ctx context.Context, rollout api.Rollout) (api.Fleet, api.Rollout, error) {
	// While this process has the service open, what it has taken up stays its own.
	if err := a.disconnect(); err != nil {
		return nil, rollout, err
	}
	exited, err := a.startRunner([]string{rollout.Name}, "rollout")
	if err != nil {
		return nil, rollout, err
	}
	fleet, err := a.fleet(ctx)
	if err != nil {
		return nil, rollout, err
	}
	var gone error
	for patience := time.After(30 * time.Second); ; {
		seen, err := fleet.Rollout(ctx, rollout.Name)
		switch {
		case err != nil:
			return nil, rollout, err
		case !seen.Interrupted:
			return fleet, seen, nil
		case gone != nil:
			return nil, rollout, gone
		}
		select {
		case gone = <-exited:
		case <-patience:
			gone = api.Errorf(api.CodeFailed, "the runner has not taken it up in 30s")
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// A rolloutProgress redraws a rollout on a terminal, and elsewhere prints a line when it has moved.
type rolloutProgress struct {
	app     *app
	live    *screen.Live
	said    screen.Text
	saidAt  time.Time
	failing int
}

func (p *rolloutProgress) show(r api.Rollout, running []api.RolloutTarget) {
	const mostRunning = 8
	r.Interrupted = false
	if p.app.stderr.Rich() {
		lines := p.app.rolloutLines(r)
		p.live.Show(func(spinner screen.Text) []screen.Text {
			var rows []screen.Text
			for _, target := range running[:min(len(running), mostRunning)] {
				rows = append(rows, screen.Format("%s %s  %s  %s", spinner, target.Cluster, span(p.app.Now().Sub(target.Started)), target.Reason))
			}
			return paragraphs(lines, rows)
		})
		return
	}
	line := screen.Format("%s: %s", r.Name, standingOf(r))
	for _, target := range running[:min(len(running), mostRunning)] {
		if target.Reason != "" {
			line += screen.Format("; %s is %s", target.Cluster, target.Reason)
		}
	}
	if line == p.said || time.Since(p.saidAt) < heartbeat {
		return
	}
	p.said, p.saidAt = line, time.Now()
	if r.Estimate != "" {
		line += screen.Format("; about %s left", r.Estimate)
	}
	p.live.Add(line)
	if r.Counts.Failed != p.failing {
		p.failing = r.Counts.Failed
		p.live.Add(failureGroupLines(r.Failures)...)
	}
}
