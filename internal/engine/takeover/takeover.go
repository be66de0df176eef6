// Package takeover brings a restored database up to date with what its machines know.
//
// It reads machines and raises their epochs. It starts, stops and deletes nothing on them.
package takeover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

const (
	parallelClusters = 16
	parallelMachines = 16
)

// Means are an engine's.
type Means struct {
	Shared  world.Shared
	Drivers map[string]driver.Driver
	// Trusting returns a context in which providers accept host keys that are not stored yet.
	Trusting func(context.Context, []api.HostKey) context.Context
}

// A run is one takeover.
type run struct {
	Means
	request api.TakeoverRequest
	report  api.Takeover
	// places are yet to be searched, and expected marks all that ever were.
	places   []place
	expected map[string]bool
}

func (r *run) note(format string, args ...any) {
	r.report.Notes = append(r.report.Notes, fmt.Sprintf(format, args...))
}

// Run takes over the clusters that await it, and those that only machines know. Each is stored by
// itself and the database acts only after the last, so a run that is cut short is simply repeated.
func (m Means) Run(ctx context.Context, request api.TakeoverRequest) (api.Takeover, error) {
	r := &run{Means: m, request: request, report: api.Takeover{DryRun: request.DryRun, Clusters: []api.ClusterTakeover{}}, expected: map[string]bool{}}
	db := m.Shared.Store
	origin, err := db.Restored(ctx)
	if err = cmp.Or(err, db.CheckKey(ctx)); err != nil {
		return api.Takeover{}, err
	}
	surveys, err := r.surveyAll(ctx, origin != "")
	if err = cmp.Or(err, r.checkAccepted(surveys)); err != nil {
		return api.Takeover{}, err
	}
	if err := r.settleAll(ctx, surveys); err != nil {
		return api.Takeover{}, err
	}
	if origin != "" {
		err = r.finish(ctx)
	}
	return r.report, err
}

func (r *run) surveyAll(ctx context.Context, all bool) ([]*survey, error) {
	db := r.Shared.Store
	stored, err := db.StoredDossiers(ctx)
	if err != nil {
		return nil, err
	}
	frozen, err := db.Frozen(ctx)
	if err != nil {
		return nil, err
	}
	for _, config := range append([]api.Provider{{Kind: api.LocalProvider}, {Kind: api.SandboxProvider}}, r.request.Providers...) {
		r.expect(caller.Project(ctx), config.Kind, config, nil)
	}
	var surveys []*survey
	for _, d := range stored {
		if r.expectAll(d); all || frozen[d.Cluster.ID] != "" {
			surveys = append(surveys, &survey{id: d.Cluster.ID, stored: d})
		}
	}
	// Each round's records may name hosts that the last did not know.
	for done := 0; done < len(surveys) || len(r.places) > 0; {
		if surveys, err = r.addSightings(ctx, surveys); err != nil {
			return nil, err
		}
		r.askAll(ctx, surveys[done:])
		for _, s := range surveys[done:] {
			if s.newest != nil {
				r.expectAll(s.newest)
			}
		}
		done = len(surveys)
	}
	for _, s := range surveys {
		// Machines that have all answered, and have no record, never ran anything.
		unheard := slices.ContainsFunc(slices.Collect(maps.Values(s.answers)), func(a answer) bool { return a.err != nil && !a.gone() })
		if s.kept() == nil && unheard {
			if err := r.spare(ctx, s); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(surveys, r.nameless), ctx.Err()
}

// spare keeps what a cluster that the database goes on lacking has in a cloud from being taken for orphans.
func (r *run) spare(ctx context.Context, s *survey) error {
	at := slices.IndexFunc(s.sightings, func(seen sighting) bool { return seen.machine.Provider.OnDemand() })
	if at < 0 || s.stored != nil || r.request.DryRun {
		return nil
	}
	project := s.sightings[at].project
	if s.newest != nil {
		project = s.newest.Project
	}
	ctx = caller.In(ctx, project)
	return r.Shared.Store.Update(ctx, func(tx *store.Tx) error { return tx.NoteAbandoned(ctx, s.id, s.id) })
}

// addSightings begins a survey for each cluster that the database never knew. One that it knew and
// no longer has was abandoned.
func (r *run) addSightings(ctx context.Context, surveys []*survey) ([]*survey, error) {
	found := r.search(ctx)
	for _, s := range surveys {
		s.sightings = append(s.sightings, found[s.id]...)
		delete(found, s.id)
	}
	known, err := r.Shared.Store.EverKnown(ctx, slices.Collect(maps.Keys(found)))
	for _, id := range known {
		delete(found, id)
	}
	for _, id := range slices.Sorted(maps.Keys(found)) {
		surveys = append(surveys, &survey{id: id, sightings: found[id]})
	}
	return surveys, err
}

func (r *run) askAll(ctx context.Context, surveys []*survey) {
	together.Each(surveys, parallelClusters, func(_ int, s *survey) error {
		if r.ask(ctx, s, 0); s.newest == nil && s.stored != nil {
			s.strangers = r.strangersOf(caller.In(ctx, s.stored.Project), s.stored.Cluster)
		}
		return nil
	})
}

// strangersOf asks the software itself, if it answers.
func (r *run) strangersOf(ctx context.Context, cluster model.Cluster) (strangers []string) {
	kind, known := r.Drivers[cluster.Target.Spec.Kind]
	if !known {
		return nil
	}
	reader := world.New(r.Shared, kind, cluster.ID, cluster.Name, world.Owner{})
	defer reader.Close()
	facts, _ := reader.Observe(ctx, &model.View{ID: cluster.ID, Name: cluster.Name, Target: cluster.Target, State: cluster.State})
	for _, group := range facts.Groups {
		for _, stranger := range group.Strangers {
			if !stranger.Abandoned {
				strangers = append(strangers, cmp.Or(stranger.Address, stranger.ID))
			}
		}
	}
	slices.Sort(strangers)
	return strangers
}

// nameless notes machines of which nothing can be learned.
func (r *run) nameless(s *survey) bool {
	if s.kept() != nil {
		return false
	}
	ids, cause := slices.Sorted(maps.Keys(s.answers)), "they have no record of it"
	for _, id := range ids {
		if err := s.answers[id].err; err != nil {
			cause = id + " was not heard: " + api.AsError(err).Message
		}
	}
	r.note("The machines %s belong to a cluster that the database lacks, and are left alone: %s", strings.Join(ids, ", "), cause)
	return true
}

func fullName(d *store.Dossier) string { return d.Project + "/" + d.Cluster.Name }

func (r *run) accepts(d *store.Dossier) bool {
	return slices.Contains(r.request.Accept, fullName(d)) || slices.Contains(r.request.Accept, d.Cluster.Name)
}

// checkAccepted wants each name to mean exactly one cluster's.
func (r *run) checkAccepted(surveys []*survey) error {
	for _, name := range r.request.Accept {
		meant := map[string]bool{}
		for _, s := range surveys {
			if d := s.kept(); name == fullName(d) || name == d.Cluster.Name {
				meant[fullName(d)] = true
			}
		}
		switch {
		case len(meant) == 0:
			return api.Errorf(api.CodeNotFound, "no cluster %q awaits takeover, so nothing was changed", name).
				WithRemedy("drover admin takeover --dry-run lists those that do.")
		case len(meant) > 1:
			return api.Errorf(api.CodeInvalid, "%q could mean any of %s; write one of those", name, strings.Join(slices.Sorted(maps.Keys(meant)), ", "))
		}
	}
	return nil
}

// finish lets the database act again.
func (r *run) finish(ctx context.Context) error {
	r.note("Tokens, projects, holds and the list of backups are as they were when the database was backed up. " +
		"A token that was revoked since works again: check drover token list.")
	active, err := r.Shared.Store.ActiveRollouts(ctx)
	if err != nil {
		return err
	}
	for _, id := range active {
		if rollout, err := r.Shared.Store.Rollout(ctx, id); err == nil {
			r.note("The rollout %s of the project %s was under way, and may have been stopped since. It waits for drover rollout resume.", rollout.Name, rollout.Project)
		}
	}
	if r.request.DryRun {
		return nil
	}
	return r.Shared.Store.Update(ctx, func(tx *store.Tx) error {
		for _, id := range active {
			rollout, err := tx.Rollout(ctx, id)
			if err != nil {
				return err
			}
			// It stays active until it has seen how its running targets ended.
			rollout.Paused = cmp.Or(rollout.Paused, api.ObstaclePause)
			if err := tx.SaveRollout(ctx, rollout, true); err != nil {
				return err
			}
		}
		return tx.EndAwaiting(ctx)
	})
}
