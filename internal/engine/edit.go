package engine

import (
	"context"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/backups"
	"github.com/drover/drover/internal/manifest"
)

// attachPatch gives an edit its spec: the live one with the patch merged in. From then on it is
// checked and sealed as a manifest's is.
func (e *Engine) attachPatch(ctx context.Context, c *change) error {
	cluster := &c.record.Cluster
	patch, err := manifest.ParsePatch(c.ask.Command.Patch)
	if err != nil {
		return err
	}
	spec, err := patch.Apply(cluster.Target.Spec)
	if err != nil {
		return err
	}
	if err := e.pinEdited(ctx, &spec); err != nil {
		return err
	}
	c.ask.File, c.ask.Manifest = &spec, cluster.Manifest
	if spec.Kind != cluster.Target.Spec.Kind {
		return nil // The planner says why not.
	}
	err = e.checkManifest(api.Manifest{
		APIVersion: api.Version, Name: c.name(), Providers: declared(cluster.Target.Providers),
		Clusters: map[string]api.Spec{c.name(): spec},
	})
	if err == nil {
		return nil
	}
	invalid := api.AsError(err)
	invalid.Message = "the patch would leave " + c.name() + " with a spec that is not valid"
	for i, problem := range invalid.Problems {
		invalid.Problems[i].Path = strings.TrimPrefix(problem.Path, "clusters."+c.name()+".")
	}
	return invalid
}

// TakeUp runs operations that no process is running, and does not wait for them.
func (e *Engine) TakeUp(ctx context.Context, operationIDs []string) error {
	return e.queue.Run(ctx, operationIDs)
}

// CanBackUp fails for a kind that has no backups.
func (e *Engine) CanBackUp(kind string) error {
	found, err := e.driver(kind)
	if err == nil {
		_, err = backups.Of(kind, found)
	}
	return err
}

// ManifestOptions says which kinds of cluster and provider the engine has.
func (e *Engine) ManifestOptions() manifest.Options { return e.manifestOptions() }
