package engine

import (
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// Artifacts implements api.Service.
func (e *Engine) Artifacts(context.Context) ([]api.Artifact, error) {
	entries, err := e.shared.Cache.List()
	list := make([]api.Artifact, len(entries))
	for i, entry := range entries {
		list[i] = entry.Artifact()
	}
	return list, err
}

// FetchArtifacts implements api.Service. It fetches what building each cluster anew would stage,
// and what takes one that exists to its spec. It needs no secret.
func (e *Engine) FetchArtifacts(ctx context.Context, file api.Manifest) ([]api.Artifact, error) {
	changes, err := e.changesOf(ctx, api.Request{Manifest: &file})
	if err != nil {
		return nil, err
	}
	var wanted []*change
	for _, c := range changes {
		if c.ask.File != nil {
			wanted = append(wanted, softwareChanges(c)...)
		}
	}
	if err := (&planning{Engine: e}).proposeAll(ctx, wanted); err != nil {
		return nil, err
	}
	list, fetched := []api.Artifact{}, map[string]bool{}
	for _, c := range wanted {
		found, err := e.fetchFor(ctx, c, fetched)
		if err != nil {
			return nil, joinFaults([]*change{c}, []error{err})
		}
		for _, artifact := range found {
			if !slices.Contains(list, artifact) {
				list = append(list, artifact)
			}
		}
	}
	return list, nil
}

// softwareChanges returns the changes whose plans stage all of a cluster's software.
func softwareChanges(c *change) []*change {
	spec, live := *c.ask.File, c.record.Cluster.Target.Spec
	spec.TLS = nil
	wanted, _ := model.ParseVersion(spec.Version)
	running, _ := model.ParseVersion(live.Version)
	own := c.exists() && c.record.Cluster.Manifest == c.ask.Manifest && live.Kind == spec.Kind
	if own && wanted == running.Series() {
		spec.Version = live.Version
	}
	ask := plan.Ask{File: &spec, Manifest: c.ask.Manifest, Providers: c.ask.Providers, Overwrite: true}
	changes := []*change{{record: newRecord(c.name()), ask: ask}}
	if own && wanted.Series() != running.Series() {
		// The way there may pass through other versions.
		upgrade := spec
		upgrade.TLS, ask.File = live.TLS, &upgrade
		changes = append(changes, &change{record: c.record, ask: ask})
	}
	return changes
}

// fetchFor fetches those of a change's artifacts that are not marked as fetched, and marks them.
func (e *Engine) fetchFor(ctx context.Context, c *change, fetched map[string]bool) ([]api.Artifact, error) {
	kind, err := e.driver(c.ask.File.Kind)
	if err != nil {
		return nil, err
	}
	var list []api.Artifact
	for _, ref := range c.proposal.Artifacts {
		for _, platform := range c.platforms {
			key := world.PinKey(ref, platform)
			if fetched[key] || ref.Package == model.BackupPackage {
				continue
			}
			fetched[key] = true
			recipe, err := world.PackageOf(kind, ref.Package)
			if err != nil {
				return nil, err
			}
			entry, err := e.shared.Cache.Fetch(ctx, recipe, ref, platform, "", nil)
			if err != nil {
				return nil, at(sourcePath(ref.Source), err)
			}
			list = append(list, entry.Artifact())
		}
	}
	return list, nil
}
