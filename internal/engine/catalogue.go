package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access/privilege"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/catalogue"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/store"
)

var _ api.Catalogue = (*Engine)(nil)

// Publish implements api.Catalogue.
func (e *Engine) Publish(ctx context.Context, publication api.Publication) (entry api.CatalogueEntry, err error) {
	loaded, err := e.library.Receive("", publication.Content)
	if err != nil {
		return entry, at("content", err)
	}
	if twin, err := e.library.FindBuiltIn(api.PackageRef{Name: loaded.Name}); err != nil || twin != nil {
		return entry, cmp.Or[error](err, api.Errorf(api.CodeInvalid, "%s is the name of a built-in package", loaded.Name).WithRemedy("Give yours another in package.yaml."))
	}
	if err := e.admitPackage(ctx, loaded); err != nil {
		return entry, err
	}
	fresh, content := entryOf(loaded), catalogue.Pack(loaded)
	fresh.Published, fresh.By = e.now().UTC(), caller.Of(ctx).Name
	err = e.store.Update(ctx, func(tx *store.Tx) (err error) {
		entry, err = tx.AddToCatalogue(ctx, fresh, content)
		return err
	})
	return entry, err
}

// admitPackage checks what a package that is new to the project would have the server do.
func (e *Engine) admitPackage(ctx context.Context, loaded *pack.Package) error {
	may, err := privilege.Of(ctx, e.store.Reader)
	if err != nil || may.All() {
		return err
	}
	if held, err := e.store.HoldsPackage(ctx, loaded.Digest); err != nil || held {
		return err
	}
	if loaded.Builds() {
		return api.Errorf(api.CodeForbidden, "only an admin may bring a package that has the server fetch software from a registry").
			WithRemedy("An admin can put it into the project's catalogue: DROVER_PROJECT=%s drover package publish FOLDER", caller.Project(ctx))
	}
	for _, address := range loaded.Downloads() {
		if err := may.Source(address); err != nil {
			return err
		}
	}
	return nil
}

func entryOf(loaded *pack.Package) api.CatalogueEntry {
	return api.CatalogueEntry{Name: loaded.Name, Version: loaded.Version, Description: loaded.Description, Digest: loaded.Digest}
}

// Packages implements api.Catalogue.
func (e *Engine) Packages(ctx context.Context) ([]api.CatalogueEntry, error) {
	entries, err := e.store.Catalogue(ctx, "")
	if err != nil {
		return nil, err
	}
	builtIn, err := e.library.BuiltIn()
	for _, loaded := range builtIn {
		entry := entryOf(loaded)
		entry.BuiltIn = true
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, func(a, b api.CatalogueEntry) int {
		first, _ := model.ParseVersion(a.Version)
		second, _ := model.ParseVersion(b.Version)
		return cmp.Or(cmp.Compare(a.Name, b.Name), second.Compare(first), cmp.Compare(b.Version, a.Version))
	})
	return entries, err
}

// entry returns the newest for no version.
func (e *Engine) entry(ctx context.Context, name, version string) (api.CatalogueEntry, error) {
	entries, err := e.Packages(ctx)
	if err != nil {
		return api.CatalogueEntry{}, err
	}
	var names, versions []string
	for _, entry := range entries {
		if names = append(names, entry.Name); entry.Name != name {
			continue
		}
		if versions = append(versions, entry.Version); version == "" || version == entry.Version {
			return entry, nil
		}
	}
	if versions != nil {
		return api.CatalogueEntry{}, api.Errorf(api.CodeNotFound, "the package %s has no version %q; %s", name, version, model.Suggest(version, versions))
	}
	return api.CatalogueEntry{}, api.Errorf(api.CodeNotFound, "there is no package %q; %s", name, model.Suggest(name, slices.Compact(names))).
		WithRemedy("For a folder write ./%s, and to add one to the catalogue run drover package publish.", name)
}

// Package implements api.Catalogue.
func (e *Engine) Package(ctx context.Context, name, version string) (api.CatalogueEntry, error) {
	if version == api.LatestVersion {
		version = ""
	}
	entry, err := e.entry(ctx, name, version)
	if err != nil {
		return entry, err
	}
	loaded, err := e.library.Find(api.PackageRef{Digest: entry.Digest})
	if err == nil {
		entry.Content = catalogue.Pack(loaded)
	}
	return entry, err
}

// RemovePackage implements api.Catalogue.
func (e *Engine) RemovePackage(ctx context.Context, name, version string) error {
	entry, err := e.entry(ctx, name, version)
	if err != nil {
		return err
	}
	if entry.BuiltIn {
		return api.Errorf(api.CodeInvalid, "%s is built in, and cannot be removed", name)
	}
	return e.store.Update(ctx, func(tx *store.Tx) error { return tx.RemoveFromCatalogue(ctx, name, entry.Version) })
}
