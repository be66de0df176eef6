package world

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

const (
	// restPatience is how long a driver that is not yet able to rest is asked again.
	restPatience = 15 * time.Second
	restInterval = 250 * time.Millisecond
)

// Report lets the driver add to the status of a cluster that has just been observed.
func (w *World) Report(ctx context.Context, view *model.View, status *api.Status) {
	reporter, ok := w.session.(driver.Reporter)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, observeLimit)
	defer cancel()
	reporter.Report(ctx, view, status)
}

// Rests reports whether the driver's steps leave work going on in the software.
func (w *World) Rests() bool {
	_, ok := w.session.(driver.Rester)
	return ok
}

// Rest calls such work off. The observation that comes first fences every machine that answers.
func (w *World) Rest(ctx context.Context, view *model.View) error {
	rester, ok := w.session.(driver.Rester)
	if !ok {
		return nil
	}
	for began := w.shared.Now(); ; {
		facts, err := w.Observe(ctx, view)
		if err != nil || allStill(facts, view.State) {
			return err
		}
		view.Facts = facts
		err = within(ctx, stepLimit, "calling it off", func(ctx context.Context) error { return rester.Rest(ctx, view) })
		if err == nil {
			return nil
		}
		_, notYet := errors.AsType[*model.NotYet](err)
		if !notYet && !api.HasCode(err, api.CodeUnavailable) || w.shared.Now().Sub(began) >= restPatience {
			return w.redactError(ctx, view, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(restInterval):
		}
	}
}

// allStill reports whether it is sure that no member runs, so that there is nobody to ask.
func allStill(facts model.Facts, state model.State) bool {
	for node, machine := range facts.Machines {
		if _, stray := state.Strays[node]; !stray && !machine.Reachable && !machine.Gone {
			return false
		}
	}
	for _, member := range facts.Members {
		if member.Process.State == model.ProcessRunning {
			return false
		}
	}
	return true
}
