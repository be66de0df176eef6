package takeover

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// A survey is all that could be learned of one cluster.
type survey struct {
	id string
	// stored is nil for a cluster that the database lacks, and newest if no machine has a record.
	stored, newest *store.Dossier
	// sightings are the machines that providers listed under its ID.
	sightings []sighting
	// answers are by machine ID.
	answers map[string]answer
	// strangers hold seats in its software and belong to no node. They are only looked for
	// where there is no record.
	strangers []string
}

// A sighting is a way to reach a machine.
type sighting struct {
	project string
	machine model.Machine
}

// An answer is what one machine said.
type answer struct {
	epoch   int64
	members map[string]model.Process
	dossier *store.Dossier
	// err is also set if it answered with a record that cannot be read.
	err error
}

func (a answer) gone() bool { return errors.Is(a.err, provider.ErrGone) }

// kept returns whichever of the database and the machines knows more, or nil if neither knows anything.
func (s *survey) kept() *store.Dossier {
	if s.stored == nil || s.newest != nil && supersedes(s.newest, s.stored) {
		return s.newest
	}
	return s.stored
}

// supersedes reports whether a machine's record was written after the stored one.
func supersedes(record, stored *store.Dossier) bool {
	serial, storedSerial := record.Cluster.Target.Serial, stored.Cluster.Target.Serial
	switch {
	case record.Epoch > stored.Epoch || serial > storedSerial:
		return true
	case record.Epoch < stored.Epoch || serial < storedSerial || stored.Operation == nil || record.Operation == nil:
		return false
	}
	return record.Operation.State.Ended() || record.Operation.Step > stored.Operation.Step
}

func (s *survey) highestEpoch() (epoch int64) {
	for _, answer := range s.answers {
		epoch = max(epoch, answer.epoch)
	}
	return epoch
}

// ask follows the records from machine to machine until they name no new one. With an epoch it
// fences the cluster's own machines as it goes.
func (r *run) ask(ctx context.Context, s *survey, epoch int64) {
	s.answers = map[string]answer{}
	tried := map[string]bool{}
	for {
		leads := s.untried(tried)
		if len(leads) == 0 {
			return
		}
		own := machinesOf(s.kept())
		answers := make([]answer, len(leads))
		errs := together.Each(leads, parallelMachines, func(i int, lead sighting) error {
			claim := host.Claim{Cluster: s.id}
			if slices.ContainsFunc(own, func(machine model.Machine) bool { return machine.ID == lead.machine.ID }) {
				claim.Epoch = epoch
			}
			return r.interview(r.reaching(ctx, lead.project, s.newest), lead.machine, claim, &answers[i])
		})
		for i, lead := range leads {
			answers[i].err = errs[i]
			s.learn(lead.machine.ID, answers[i])
		}
	}
}

func (r *run) interview(ctx context.Context, machine model.Machine, claim host.Claim, into *answer) error {
	state, record, err := r.Shared.Interview(ctx, machine, claim)
	into.epoch, into.members = record.Epoch, state.Members
	if err == nil && len(record.Sealed) > 0 {
		into.dossier, err = r.Shared.Store.OpenDossier(ctx, claim.Cluster, record.Sealed)
	}
	return redact(machine.Provider, err)
}

func (s *survey) learn(machineID string, said answer) {
	if d := said.dossier; d != nil && (s.newest == nil || d.Epoch > s.newest.Epoch || d.Epoch == s.newest.Epoch && d.Sequence > s.newest.Sequence) {
		s.newest = d
	}
	said.dossier = nil
	s.answers[machineID] = said
}

// untried returns a new way to each machine that has not answered yet. A record may know a better
// login than the database does.
func (s *survey) untried(tried map[string]bool) (leads []sighting) {
	var all []sighting
	for _, d := range []*store.Dossier{s.newest, s.stored} {
		for _, machine := range machinesOf(d) {
			machine.Provider = opened(machine.Provider, d)
			all = append(all, sighting{d.Project, machine})
		}
	}
	chosen := map[string]bool{}
	for _, lead := range append(all, s.sightings...) {
		id := lead.machine.ID
		way := id + " " + model.Digest(lead.machine.Provider)
		if lead.machine.Provider.OnDemand() {
			way += " " + lead.machine.Node.Provider
		}
		if earlier, asked := s.answers[id]; tried[way] || chosen[id] || asked && (earlier.err == nil || earlier.gone()) {
			continue
		}
		tried[way], chosen[id], leads = true, true, append(leads, lead)
	}
	return leads
}

func machinesOf(d *store.Dossier) []model.Machine {
	if d == nil {
		return nil
	}
	return slices.AppendSeq(slices.Collect(maps.Values(d.Cluster.State.Machines)), maps.Values(d.Cluster.State.Strays))
}

// opened fills in the secrets that only the dossier has.
func opened(config api.Provider, d *store.Dossier) api.Provider {
	config = model.Clone(config)
	for _, secret := range config.Secrets() {
		secret.Value = d.Given[secret.Ref]
	}
	return config
}

// reaching returns a context in a project that also trusts the host keys of a record.
func (r *run) reaching(ctx context.Context, project string, d *store.Dossier) context.Context {
	ctx = caller.In(ctx, project)
	if d == nil {
		return ctx
	}
	return r.Trusting(ctx, d.HostKeys)
}
