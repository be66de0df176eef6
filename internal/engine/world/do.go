package world

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/together"
)

// A batch is one call of Do.
type batch struct {
	*World
	view    *model.View
	bundles map[model.MemberID]*model.Bundle
	// pushes are by machine and digest, since the members of a node share software.
	pushes *together.Memo[[2]string, struct{}]
	// meshChanges are by the digests of the meshes that they lead from and to.
	meshChanges *together.Memo[[2]string, model.MeshChange]
}

// Do implements loop.World.
func (w *World) Do(ctx context.Context, view *model.View, goal *model.Goal, steps []model.Step) []loop.Result {
	w.use(view)
	b := batch{w, view, map[model.MemberID]*model.Bundle{}, new(together.Memo[[2]string, struct{}]), new(together.Memo[[2]string, model.MeshChange])}
	if goal != nil {
		for i := range goal.Members {
			b.bundles[goal.Members[i].ID] = &goal.Members[i].Bundle
		}
	}
	results := make([]loop.Result, len(steps))
	errs := byNode(steps, func(i int, step model.Step) (err error) {
		if err := w.owner.held(); err != nil {
			return err
		}
		if step.Action.OnProvider() {
			results[i].Location, err = b.onMachines(ctx, step)
			return err
		}
		return b.do(ctx, step)
	})
	for i, err := range errs {
		if err == nil {
			continue
		}
		if errors.Is(err, provider.ErrGone) || errors.Is(err, provider.ErrOff) {
			// The next observation says so, and the planner knows what follows.
			err = api.Errorf(api.CodeUnavailable, "%v", err)
		}
		results[i].Err = w.redactError(ctx, view, err)
		if steps[i].Action == model.Stage {
			// The fetch may have failed, or the cache been emptied since.
			w.artifacts.Clear()
		}
	}
	return results
}

// byNode runs steps side by side, so that a node with many takes no more room than any other.
func byNode(steps []model.Step, do func(index int, step model.Step) error) []error {
	var groups [][]int
	places := map[string]int{}
	for i, step := range steps {
		if _, known := places[step.Node]; !known {
			places[step.Node], groups = len(groups), append(groups, nil)
		}
		groups[places[step.Node]] = append(groups[places[step.Node]], i)
	}
	errs := make([]error, len(steps))
	together.Each(groups, parallel, func(_ int, group []int) error {
		for at, err := range together.Each(group, parallel, func(_, i int) error { return do(i, steps[i]) }) {
			errs[group[at]] = err
		}
		return nil
	})
	return errs
}

func (b batch) do(ctx context.Context, step model.Step) error {
	name := step.Member.Name()
	switch step.Action {
	case model.Reboot:
		// The machine answers for a while yet, and the step stays open for as long as it is repeated.
		err := b.onAgent(ctx, step, func(ctx context.Context, agent host.Host) error { return agent.Reboot(ctx, step.Count) })
		return cmp.Or(err, model.NotYetf("%s is shutting down", step.Node))
	case model.Authorize:
		return b.onAgent(ctx, step, func(ctx context.Context, agent host.Host) error { return agent.Authorize(ctx, step.Keys) })
	case model.Weave:
		return b.weave(ctx, step)
	case model.Stage:
		return b.stage(ctx, step)
	case model.Start, model.Restart:
		return b.start(ctx, step)
	case model.Reload:
		bundle, err := b.bundle(step.Member)
		if err != nil {
			return err
		}
		err = b.onAgent(ctx, step, func(ctx context.Context, agent host.Host) error {
			return agent.Reload(ctx, name, bundle.Digests().Whole)
		})
		if err != nil || !step.Scripted {
			return err
		}
		return b.onHooks(ctx, step)
	case model.Stop:
		return b.onAgent(ctx, step, func(ctx context.Context, agent host.Host) error { return agent.Stop(ctx, name) })
	case model.SetAside:
		return b.onAgent(ctx, step, func(ctx context.Context, agent host.Host) error {
			return agent.SetAside(ctx, name, b.view.Target.Restore.Generation)
		})
	case model.EnsureResource, model.DeleteResource:
		if step.Resource.Kind != model.BackupResource {
			return b.onSoftware(ctx, step)
		}
		if step.Action == model.DeleteResource {
			return nil // A backup outlives its reason.
		}
		_, err := b.Backup(ctx, b.view, step.Resource.Reason)
		return err
	case model.Admit, model.Promote, model.MoveLeader, model.Drain, model.Resume, model.Leave, model.Maintain:
		return b.onSoftware(ctx, step)
	case model.CreateMachine, model.DeleteMachine, model.EnsureGrounds, model.DeleteGrounds, model.Resize, model.GrowDisks, model.PowerOff, model.PowerOn, model.Locate:
	case model.Found, model.EndPass, model.SetTrust, model.BeginLife, model.Forsake, model.Recall, model.Forget:
	}
	return api.Errorf(api.CodeInternal, "the step %q cannot be carried out here", step.Action)
}

func (b batch) onSoftware(ctx context.Context, step model.Step) error {
	if step.Scripted || step.Resource.Kind == model.HookResource {
		return b.onHooks(ctx, step)
	}
	limit := stepLimit
	if step.Action == model.Maintain {
		limit = bulkLimit
	}
	return within(ctx, limit, fmt.Sprintf("the step %q", step.Action), func(ctx context.Context) error {
		return b.session.Do(ctx, b.view, step)
	})
}

func (b batch) onAgent(ctx context.Context, step model.Step, use func(context.Context, host.Host) error) error {
	machine, err := b.machine(cmp.Or(step.Member.Node(), step.Node))
	if err != nil {
		return err
	}
	return b.links.call(ctx, machine, stepLimit, use)
}

func (b batch) machine(node string) (model.Machine, error) {
	machine, ok := b.view.State.Machines[node]
	if !ok {
		return machine, api.Errorf(api.CodeInternal, "no machine is recorded for %q", node)
	}
	return machine, nil
}

func (b batch) bundle(member model.MemberID) (*model.Bundle, error) {
	bundle, ok := b.bundles[member]
	if !ok {
		return nil, api.Errorf(api.CodeInternal, "the goal has no bundle for %q", member)
	}
	return bundle, nil
}

func (b batch) createMachine(ctx context.Context, step model.Step) (location model.Location, err error) {
	err = b.onProvider(ctx, step, func(ctx context.Context, source provider.Provider, machine model.Machine) (err error) {
		location, err = source.Ensure(ctx, machine)
		return err
	})
	return location, err
}

func (b batch) deleteMachine(ctx context.Context, step model.Step) error {
	if b.view.State.Machines[step.Node].Vacated {
		return nil // It has been wiped, and its host may be another node's by now.
	}
	return b.onProvider(ctx, step, func(ctx context.Context, source provider.Provider, machine model.Machine) error {
		// The session must not dial it, and so start its agent, while it goes.
		b.mu.Lock()
		delete(b.machines, step.Node)
		b.mu.Unlock()
		b.links.forget(machine)
		b.glances.forget(machine)
		return source.Delete(ctx, machine, b.links.nextClaim())
	})
}

func (b batch) onProvider(ctx context.Context, step model.Step, use func(context.Context, provider.Provider, model.Machine) error) error {
	machine, err := b.machine(step.Node)
	if stray, recorded := b.view.State.Strays[step.Node]; step.Stray && recorded {
		machine, err = stray, nil
	}
	if err != nil {
		return err
	}
	return within(ctx, bulkLimit, "the provider of "+step.Node, func(ctx context.Context) error {
		return b.shared.WithProvider(ctx, machine, func(source provider.Provider, machine model.Machine) error { return use(ctx, source, machine) })
	})
}

func (b batch) start(ctx context.Context, step model.Step) error {
	start := host.Start{NeedsData: b.view.State.Members[step.Member].HadData}
	if !step.AsIs {
		bundle, err := b.bundle(step.Member)
		if err != nil {
			return err
		}
		start.Staged = bundle.Digests().Whole
		if start.Boot, err = b.driver.Boot(b.view, step.Member); err != nil {
			return err
		}
		if err := b.fillBoot(ctx, bundle, start.Boot); err != nil {
			return err
		}
	}
	return b.onAgent(ctx, step, func(ctx context.Context, agent host.Host) error {
		return agent.Start(ctx, step.Member.Name(), start)
	})
}
