package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// An accountGate holds back the steps that would succeed in the wrong account, for as long as a
// provider's surroundings lead there. The plan has checked that, but perhaps in another process.
// It comes before a step's intent is stored, after which an empty list may be the step's own doing.
type accountGate struct {
	*Engine
	links loop.Neighbours
	// listings are by provider.
	listings map[string]listing
}

// A listing is whether a cloud showed the cluster. It stands while the same steps are repeated.
type listing struct {
	steps string
	until time.Time
	shown bool
	err   error
}

func newAccountGate(e *Engine, links loop.Neighbours) *accountGate {
	return &accountGate{Engine: e, links: links, listings: map[string]listing{}}
}

// Restrain implements loop.Neighbours.
func (g *accountGate) Restrain(ctx context.Context, view *model.View, decision *plan.Decision) error {
	if err := g.links.Restrain(ctx, view, decision); err != nil || len(view.State.Grounds) == 0 {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(view.State.Grounds)) {
		site := view.State.Grounds[name].Through(view.Target.Providers)
		if !ambient(site.Provider) {
			continue
		}
		held := func(step model.Step) bool { return makesOrDeletesAt(view, step) == name }
		steps := slices.DeleteFunc(slices.Clone(decision.Steps), func(step model.Step) bool { return !held(step) })
		if len(steps) == 0 || !mustShow(site, &view.State, view.Facts) {
			continue
		}
		seen := g.list(ctx, view, site, model.Digest(steps))
		if seen.shown {
			continue
		}
		decision.Steps = slices.DeleteFunc(decision.Steps, held)
		cause := api.AsError(cmp.Or[error](seen.err, elsewhere(site, view.Name)))
		if api.HasCode(seen.err, api.CodeFailed) || api.HasCode(seen.err, api.CodeInvalid) {
			decision.Failure = &plan.Failure{Error: cause}
		}
		// An empty list fails nothing, since it may only lag.
		decision.Waits = append(decision.Waits, plan.Wait{Wait: api.Wait{For: "for " + name + " to show the cluster", Reason: cause.Message, Remedy: cause.Remedy}})
	}
	return ctx.Err()
}

func (g *accountGate) list(ctx context.Context, view *model.View, site model.Site, steps string) listing {
	// The loop would use up the account's allowance of requests.
	const whileShown, whileHidden, patience = 10 * time.Second, 2 * time.Second, 2 * time.Minute
	if last := g.listings[site.Name]; last.steps == steps && time.Now().Before(last.until) {
		return last
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	items, err := g.inventory(ctx, site.Name, site.Provider)
	seen := listing{steps: steps, until: time.Now().Add(whileHidden), shown: lists(items, view.ID, &view.State, site.Name), err: err}
	if seen.shown {
		seen.until = time.Now().Add(whileShown)
	}
	g.listings[site.Name] = seen
	return seen
}

// makesOrDeletesAt returns the provider at which a step does either, if it does.
func makesOrDeletesAt(view *model.View, step model.Step) string {
	if step.Grounds != nil {
		return step.Grounds.Name
	}
	if step.Action != model.CreateMachine && step.Action != model.DeleteMachine {
		return ""
	}
	if machine, recorded := view.State.Machines[step.Node]; recorded {
		return machine.Node.Provider
	}
	for _, node := range view.Target.Nodes {
		if node.Name == step.Node {
			return node.Provider
		}
	}
	return ""
}
