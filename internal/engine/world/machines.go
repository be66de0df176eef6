package world

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/together"
)

// observeMachines asks the machines, and then the strays, which get about as long as those took.
func (w *World) observeMachines(ctx context.Context, view *model.View) (model.Facts, error) {
	const alone = 3 * time.Second // With no machine to go by, as at the end of a deletion.
	machines := slices.DeleteFunc(slices.Collect(maps.Values(view.State.Machines)), func(m model.Machine) bool { return !m.Created })
	facts, began := copyFacts(model.Facts{}), time.Now()
	states, errs := ask(ctx, machines, lookLimit, func(model.Machine) *links { return w.links })
	for i, machine := range machines {
		if errors.Is(errs[i], model.ErrFenced) {
			return model.Facts{}, errs[i]
		}
		seen := machineFacts(states[i], errs[i])
		seen.Readdressed = seen.Reachable && w.shared.moved(machine)
		facts.Machines[machine.Node.Name] = seen
		for name, process := range states[i].Members {
			facts.Members[model.NewMemberID(machine.Node.Name, name)] = model.MemberFacts{Process: process}
		}
	}
	patience := min(strayLimit+time.Since(began), alone)
	if len(machines) == 0 {
		patience = alone
	}
	strays := slices.Collect(maps.Values(view.State.Strays))
	states, errs = ask(ctx, strays, patience, func(stray model.Machine) *links {
		if slices.Contains(view.Target.Forsaken, stray.Node.Name) {
			return w.links // Were it seen by other links first, it would be recalled and forsaken in turns.
		}
		// A connection that can act may have to send the agent, which takes far longer than a stray gets.
		return w.glances
	})
	for i, stray := range strays {
		facts.Machines[stray.Node.Name] = machineFacts(states[i], errs[i])
	}
	return facts, ctx.Err()
}

// ask returns the machines' states by index. That of one that failed is empty.
func ask(ctx context.Context, machines []model.Machine, patience time.Duration, by func(model.Machine) *links) ([]host.State, []error) {
	states := make([]host.State, len(machines))
	return states, together.Each(machines, parallel, func(i int, machine model.Machine) error {
		state, err := by(machine).observe(ctx, machine, patience)
		if err == nil {
			states[i] = state
		}
		return err
	})
}

func machineFacts(state host.State, err error) model.MachineFacts {
	if err != nil {
		return model.MachineFacts{Gone: errors.Is(err, provider.ErrGone), Off: errors.Is(err, provider.ErrOff), Problem: api.AsError(err).Message}
	}
	return model.MachineFacts{Reachable: true, Reboots: state.Reboots, LoginKeys: state.LoginKeys, Mesh: state.Mesh}
}

// WithProvider calls use with a machine's provider, and the machine with its secrets filled in.
// If those are lost with the home's key it goes without, as the provider may have another way in.
func (s Shared) WithProvider(ctx context.Context, machine model.Machine, use func(provider.Provider, model.Machine) error) error {
	source, ok := s.Providers[machine.Provider.Kind]
	if !ok {
		return api.Errorf(api.CodeFailed, "%s comes from a provider of kind %q, which this build of Drover lacks", machine.Node.Name, machine.Provider.Kind)
	}
	var lost error
	machine.Provider = model.OwnSecrets(machine.Provider)
	for _, secret := range machine.Provider.Secrets() {
		if len(secret.Value) > 0 {
			continue
		}
		if secret.Value, lost = s.Store.Secret(ctx, secret.Ref); lost != nil {
			machine.Provider.Key, machine.Provider.Passphrase = nil, nil
			break
		}
	}
	// A cloud's other way in may lead to another account.
	if lost != nil && (machine.Provider.OnDemand() || !api.HasCode(lost, api.CodeFailed) && !api.HasCode(lost, api.CodeNotFound)) {
		return lost
	}
	err := use(source, machine)
	if lost == nil || !api.HasCode(err, api.CodeFailed) && !api.HasCode(err, api.CodeUnavailable) || errors.Is(err, provider.ErrGone) {
		return err
	}
	explained := api.AsError(err)
	explained.Message += "; the provider's key was not tried, since " + api.AsError(lost).Message
	return explained
}
