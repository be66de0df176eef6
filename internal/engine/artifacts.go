package engine

import (
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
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
	spec, live := withoutSecrets(*c.ask.File), c.record.Cluster.Target.Spec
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

// withoutSecrets drops the parts of a spec that hold them, none of which has a say in its software.
func withoutSecrets(spec api.Spec) api.Spec {
	spec.TLS = nil
	if spec.Kafka != nil {
		kafka := *spec.Kafka
		kafka.Users, spec.Kafka = nil, &kafka
	}
	return spec
}

// fetchFor fetches those of a change's artifacts that are not marked as fetched, and marks them.
func (e *Engine) fetchFor(ctx context.Context, c *change, fetched map[string]bool) ([]api.Artifact, error) {
	kind, err := e.driver(c.ask.File.Kind)
	if err != nil {
		return nil, err
	}
	var list []api.Artifact
	for _, need := range needsOf(kind, c.proposal.Artifacts) {
		for _, platform := range e.platformsNeeding(c, need.recipe) {
			key := world.PinKey(need.ref, platform)
			if fetched[key] {
				continue
			}
			fetched[key] = true
			entry, err := e.shared.Cache.Fetch(ctx, need.recipe, need.ref, platform, "", nil)
			if err == nil {
				list = append(list, entry.Artifact())
			} else if !need.optional || !api.HasCode(err, api.CodeInvalid) {
				return nil, at(sourcePath(need.ref.Source), err)
			}
		}
	}
	return list, nil
}

type need struct {
	recipe artifact.Package
	ref    model.ArtifactRef
	// optional is set for a tool that the user's own URL or path may lack.
	optional bool
}

// needsOf adds the tools that ship with the software, such as the one for a restore.
func needsOf(kind driver.Driver, refs []model.ArtifactRef) []need {
	var needs []need
	for _, ref := range refs {
		for _, recipe := range kind.Packages() {
			if tool := recipe.ShipsWith == ref.Package; tool || recipe.Name == ref.Package {
				named := model.ArtifactRef{Package: recipe.Name, Version: ref.Version, Source: ref.Source}
				needs = append(needs, need{recipe, named, tool && sourcePath(ref.Source) == "source"})
			}
		}
	}
	return needs
}
