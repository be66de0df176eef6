package world

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// supersededPoll is how often a fetch looks whether it is still wanted.
const supersededPoll = 250 * time.Millisecond

func (b batch) stage(ctx context.Context, step model.Step) error {
	machine, err := b.machine(step.Member.Node())
	if err != nil {
		return err
	}
	bundle, err := b.bundle(step.Member)
	if err != nil {
		return err
	}
	filled := host.Bundle{Digests: bundle.Digests(), Version: bundle.Version, Run: bundle.Run, Software: map[string]string{}}
	for _, refs := range []map[string]model.ArtifactRef{bundle.Software, bundle.Tools} {
		for _, folder := range slices.Sorted(maps.Keys(refs)) {
			if filled.Software[folder], err = b.deliver(ctx, machine, refs[folder]); err != nil {
				return err
			}
		}
	}
	// Certificates are issued last, so that a long fetch takes nothing from their life.
	if filled.Files, err = b.render(ctx, bundle.Files, &filled); err != nil {
		return err
	}
	if filled.Live, err = b.render(ctx, bundle.Live, &filled); err != nil {
		return err
	}
	if err := b.fillFiles(ctx, bundle, filled.Live); err != nil {
		return err
	}
	return b.links.call(ctx, machine, stepLimit, func(ctx context.Context, agent host.Host) error {
		return agent.Stage(ctx, step.Member.Name(), filled)
	})
}

// deliver puts an artifact on a machine, and returns its digest.
func (b batch) deliver(ctx context.Context, machine model.Machine, ref model.ArtifactRef) (string, error) {
	key := PinKey(ref, machine.Location.Platform) + " " + machine.Provider.Kind
	found, err := b.artifacts.Get(key, func() (host.Artifact, error) { return b.find(ctx, machine, ref) })
	if err != nil {
		return "", err
	}
	_, err = b.pushes.Get([2]string{machine.ID, found.Digest}, func() (struct{}, error) {
		return struct{}{}, b.links.call(ctx, machine, bulkLimit, func(ctx context.Context, agent host.Host) error { return agent.Push(ctx, found) })
	})
	return found.Digest, err
}

// PinKey names a cluster's pin of an artifact. The source is in it as a digest, since a URL may hold a password.
func PinKey(ref model.ArtifactRef, platform string) string {
	return ref.Package + " " + ref.Version + " " + platform + " " + model.Digest(ref.Source) + ref.Recipe
}

// PackageOf returns a driver's recipe for a package.
func PackageOf(kind driver.Driver, spec api.Spec, name string) (artifact.Package, error) {
	for _, recipe := range driver.PackagesOf(kind, spec) {
		if recipe.Name == name {
			return recipe, nil
		}
	}
	return artifact.Package{}, api.Errorf(api.CodeInternal, "the driver has no package %q", name)
}

func (b batch) find(ctx context.Context, machine model.Machine, ref model.ArtifactRef) (host.Artifact, error) {
	if ref.Package == model.BackupPackage {
		return b.backupFolder(ctx, ref.Version)
	}
	recipe, err := PackageOf(b.driver, b.view.Target.Spec, ref.Package)
	if err != nil {
		return host.Artifact{}, err
	}
	if machine.Provider.Kind == api.LocalProvider {
		if standIn, found, err := b.shared.Cache.StandIn(recipe); found || err != nil {
			return standIn, err
		}
	}
	return b.fetch(ctx, recipe, ref, machine.Location.Platform)
}

func (b batch) fetch(ctx context.Context, recipe artifact.Package, ref model.ArtifactRef, platform string) (host.Artifact, error) {
	pins, err := b.shared.Store.Pins(ctx, b.view.ID)
	if err != nil {
		return host.Artifact{}, err
	}
	key := PinKey(ref, platform)
	wanted, stop := b.whileWanted(ctx)
	defer stop()
	entry, err := b.shared.Cache.Fetch(wanted, recipe, ref, platform, pins[key], b.owner.Note)
	if err != nil && errors.Is(context.Cause(wanted), model.ErrRetargeted) {
		return host.Artifact{}, model.NotYetf("the target changed while %s %s was being fetched", ref.Package, ref.Version)
	}
	if err != nil {
		return host.Artifact{}, err
	}
	if pins[key] == "" {
		held, err := b.shared.Store.Pin(ctx, b.view.ID, key, entry.Pin)
		if err != nil {
			return host.Artifact{}, err
		}
		if held != entry.Pin {
			return host.Artifact{}, model.NotYetf("%s %s was pinned by another process", ref.Package, ref.Version)
		}
	}
	return host.Artifact{Digest: entry.Digest, Dir: entry.Dir}, nil
}

// whileWanted returns a context that ends, with model.ErrRetargeted, once the view's target is replaced.
func (b batch) whileWanted(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	serial := b.view.Target.Serial
	go func() {
		ticker := time.NewTicker(supersededPoll)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if b.owner.Superseded(ctx, serial) {
					cancel(model.ErrRetargeted)
				}
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (b batch) backupFolder(ctx context.Context, id string) (host.Artifact, error) {
	backup, err := b.shared.Shelf.Verify(ctx, id)
	if err != nil {
		return host.Artifact{}, err
	}
	dir := filepath.Dir(backup.Path)
	digest, err := host.TreeDigest(dir)
	return host.Artifact{Digest: digest, Dir: dir}, err
}
