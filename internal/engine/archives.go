package engine

import (
	"context"
	"maps"
	"os"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// sumArchives gives each image archive at a path its checksum, so that new content is a change of
// spec like any other. A file that has gone keeps the checksum that the live spec has for it.
func (e *Engine) sumArchives(ctx context.Context, kind driver.Driver, spec *api.Spec, live api.Spec) error {
	archives := maps.Clone(archivesOf(*spec))
	if len(archives) == 0 {
		return nil
	}
	recipes := kind.Packages()
	index := slices.IndexFunc(recipes, func(recipe artifact.Package) bool { return recipe.File != "" })
	if index < 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(archives)) {
		source, held := archives[name], archivesOf(live)[name]
		if source == nil || source.Kind != api.SourcePath || source.SHA256 != "" {
			continue
		}
		recipe := recipes[index]
		sum, err := e.shared.Cache.SumOf(ctx, recipe, model.ArtifactRef{Package: recipe.Name, Version: recipe.Known[0], Source: source})
		if _, gone := os.Stat(source.Path); err != nil && gone != nil && held != nil && held.Path == source.Path {
			sum, err = held.SHA256, nil
		}
		if err != nil {
			return at("kubernetes.images.archives."+name, err)
		}
		archives[name] = &api.Source{Kind: api.SourcePath, Path: source.Path, SHA256: sum}
	}
	kubernetes, images := *spec.Kubernetes, *spec.Kubernetes.Images
	images.Archives, kubernetes.Images, spec.Kubernetes = archives, &images, &kubernetes
	return nil
}

func archivesOf(spec api.Spec) map[string]*api.Source {
	if spec.Kubernetes == nil || spec.Kubernetes.Images == nil {
		return nil
	}
	return spec.Kubernetes.Images.Archives
}
