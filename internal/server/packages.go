package server

import (
	"context"
	"net/http"

	"github.com/drover/drover/api"
)

// ByPackage names an entry of the catalogue.
type ByPackage struct {
	InProject
	Name    string `path:"name"`
	Version string `path:"version" doc:"In a GET it may be latest."`
}

func packageRoutes(s api.Service) []route {
	type publishInput struct {
		InProject
		Body api.Publication
	}
	catalogue, ok := s.(api.Catalogue)
	if !ok {
		catalogue = noCatalogue{}
	}
	const entry = "/packages/{name}/{version}"
	return []route{
		jsonRoute(get("list-packages", "/packages", "Lists the built-in and the published packages"),
			func(ctx context.Context, _ *InProject) (api.PackageList, error) {
				entries, err := catalogue.Packages(ctx)
				return api.PackageList{Packages: orEmpty(entries)}, err
			}),
		jsonRoute(post("publish-package", "/packages", http.StatusCreated, "Adds a version of a package to the catalogue"),
			func(ctx context.Context, in *publishInput) (api.CatalogueEntry, error) {
				published, err := catalogue.Publish(ctx, in.Body)
				if err == nil {
					note(ctx, api.PackageRef{Name: published.Name, Version: published.Version, Digest: published.Digest}.String())
				}
				return published, err
			}),
		jsonRoute(get("get-package", entry, "Returns a version of a package, with its content"),
			func(ctx context.Context, in *ByPackage) (api.CatalogueEntry, error) {
				return catalogue.Package(ctx, in.Name, in.Version)
			}),
		rawRoute(newEndpoint("remove-package", http.MethodDelete, entry, http.StatusNoContent, "Takes a version of a package off the catalogue"), nil,
			func(ctx context.Context, in *ByPackage) (*struct{}, error) {
				return nil, catalogue.RemovePackage(ctx, in.Name, in.Version)
			}),
	}
}

type noCatalogue struct{}

func (noCatalogue) absent() error {
	return api.Errorf(api.CodeNotFound, "this service has no catalogue")
}

func (n noCatalogue) Publish(context.Context, api.Publication) (api.CatalogueEntry, error) {
	return api.CatalogueEntry{}, n.absent()
}

func (noCatalogue) Packages(context.Context) ([]api.CatalogueEntry, error) { return nil, nil }

func (n noCatalogue) Package(context.Context, string, string) (api.CatalogueEntry, error) {
	return api.CatalogueEntry{}, n.absent()
}

func (n noCatalogue) RemovePackage(context.Context, string, string) error { return n.absent() }
