package engine

import (
	"context"
	"io"
	"maps"
	"regexp"
	"runtime"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/model"
)

// usualPlatform is taken for machines that have not been asked for theirs.
const usualPlatform = "linux/" + runtime.GOARCH

var _ api.Bundler = (*Engine)(nil)

// Builds are this release of Drover for other platforms, which bundles carry.
type Builds struct {
	Release string
	// Programs are paths, by OS/ARCH.
	Programs map[string]string
}

// GatherArtifacts implements api.Bundler.
func (e *Engine) GatherArtifacts(ctx context.Context, request api.BundleRequest) ([]api.Artifact, error) {
	g, err := e.gather(ctx, request)
	if err != nil {
		return nil, err
	}
	return g.artifacts(), nil
}

// BundleArtifacts implements api.Bundler.
func (e *Engine) BundleArtifacts(ctx context.Context, request api.BundleRequest) (io.ReadCloser, error) {
	g, err := e.gather(ctx, request)
	if err != nil {
		return nil, err
	}
	bundle, sink := io.Pipe()
	go func() { sink.CloseWithError(artifact.WriteBundle(ctx, sink, g.cargo)) }()
	return bundle, nil
}

// ImportArtifacts implements api.Bundler.
func (e *Engine) ImportArtifacts(ctx context.Context, bundle io.Reader) ([]api.Artifact, error) {
	if err := e.admitImport(ctx); err != nil {
		return nil, err
	}
	entries, err := e.shared.Cache.Import(ctx, bundle)
	return artifactsOf(entries), err
}

func (e *Engine) gather(ctx context.Context, request api.BundleRequest) (*gathering, error) {
	if err := checkBundleRequest(request); err != nil {
		return nil, err
	}
	g := &gathering{planning: &planning{Engine: e}, request: &request}
	for _, file := range request.Manifests {
		if err := g.addManifest(ctx, file); err != nil {
			return nil, err
		}
	}
	// All are carried, since the far side's own platform is not known here.
	for _, platform := range slices.Sorted(maps.Keys(e.builds.Programs)) {
		item, err := e.shared.Cache.LoadAgent(ctx, e.builds.Release, platform, e.builds.Programs[platform])
		if err != nil {
			return nil, err
		}
		g.add(item)
	}
	return g, nil
}

func checkBundleRequest(request api.BundleRequest) error {
	if len(request.Manifests) == 0 {
		return api.Errorf(api.CodeInvalid, "a bundle needs a manifest")
	}
	for _, platform := range request.Platforms {
		if !regexp.MustCompile(`^linux/[a-z0-9]{1,16}$`).MatchString(platform) {
			return api.Errorf(api.CodeInvalid, "%q is not a platform of machines; write linux/ARCH, such as linux/amd64 or linux/arm64", platform)
		}
	}
	var clusters []string
	for _, file := range request.Manifests {
		clusters = slices.AppendSeq(clusters, maps.Keys(file.Clusters))
	}
	for _, name := range slices.Sorted(maps.Keys(request.From)) {
		if !slices.Contains(clusters, name) {
			return api.Errorf(api.CodeInvalid, "the manifest has no cluster %q; %s", name, model.Suggest(name, clusters))
		}
		if version, err := model.ParseVersion(request.From[name]); err != nil || version.Patch < 0 {
			return api.Errorf(api.CodeInvalid, "%s cannot be running %q; give its version with the patch number, as drover status shows it", name, request.From[name])
		}
	}
	return nil
}
