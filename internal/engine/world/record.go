package world

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/together"
)

// Keepers is how many of a cluster's machines, oldest first, get its record before each change.
const Keepers = 9

// Eldest returns the machines that exist, oldest first.
func Eldest(state model.State) []model.Machine {
	machines := slices.DeleteFunc(slices.Collect(maps.Values(state.Machines)), func(m model.Machine) bool { return !m.Created || m.Vacated })
	slices.SortFunc(machines, func(a, b model.Machine) int { return cmp.Compare(a.Node.Ordinal, b.Node.Ordinal) })
	return machines
}

// KeepRecord leaves what seal returns on so many of the oldest machines that are connected, and
// reports whether each took it. One that does not, as with a full disk, must not hold up its own cure.
func (w *World) KeepRecord(ctx context.Context, state model.State, limit int, seal func() ([]byte, error)) bool {
	machines := slices.DeleteFunc(Eldest(state), func(machine model.Machine) bool { return !w.links.records(machine) })
	if len(machines) == 0 {
		return false
	}
	sealed, err := seal()
	if err != nil {
		return false
	}
	errs := together.Each(machines[:min(len(machines), limit)], parallel, func(_ int, machine model.Machine) error {
		return w.links.call(ctx, machine, lookLimit, func(ctx context.Context, agent host.Host) error {
			if recorder, ok := agent.(host.Recorder); ok {
				return recorder.KeepRecord(ctx, sealed)
			}
			return nil
		})
	})
	return cmp.Or(errs...) == nil
}

// records reports whether a machine answers, and can keep a record.
func (l *links) records(machine model.Machine) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, can := l.open[machine.ID].(host.Recorder)
	return can && l.silent[machine.ID] == nil
}

// Interview reads a machine's state and record over a connection of its own. A claim with an
// epoch first fences all earlier owners.
func (s Shared) Interview(ctx context.Context, machine model.Machine, claim host.Claim) (state host.State, record host.Record, err error) {
	err = within(ctx, connectLimit+lookLimit, "asking "+machine.ID, func(ctx context.Context) error {
		return s.WithProvider(ctx, machine, func(source provider.Provider, machine model.Machine) error {
			agent, err := source.Connect(ctx, machine, claim)
			if err != nil {
				return err
			}
			defer agent.Close()
			if state, err = agent.State(ctx); err != nil {
				return err
			}
			if recorder, ok := agent.(host.Recorder); ok {
				record, err = recorder.Record(ctx)
			}
			return err
		})
	})
	return state, record, err
}
