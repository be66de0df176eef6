package store

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// PackageContent returns a package's .tgz, whichever project holds it.
func (r Reader) PackageContent(ctx context.Context, digest string) ([]byte, error) {
	content, found, err := first(ctx, r, scanValue[[]byte], `SELECT data FROM package_content WHERE digest = $1`, digest)
	if err == nil && !found {
		err = api.Errorf(api.CodeNotFound, "the package with the digest %s is not stored", digest).
			WithRemedy("Apply the manifest again, so that it is read anew.")
	}
	return content, err
}

// HoldsPackage reports whether a cluster, a backup or the catalogue of the project has the package.
func (r Reader) HoldsPackage(ctx context.Context, digest string) (bool, error) {
	_, found, err := first(ctx, r, scanValue[int], `SELECT 1 FROM package_use u JOIN package_content c ON c.digest = u.digest
		WHERE u.digest = $1 AND u.project = $2 LIMIT 1`, digest, caller.Project(ctx))
	return found, err
}

// HoldPackage keeps a package for as long as the holder. Content is called if it is not stored yet.
func (t *Tx) HoldPackage(ctx context.Context, holder, digest string, content func() []byte) error {
	_, stored, err := first(ctx, t.Reader, scanValue[int], `SELECT 1 FROM package_content WHERE digest = $1`, digest)
	if err == nil && !stored {
		err = t.exec(ctx, `INSERT INTO package_content VALUES ($1, $2)`, digest, content())
	}
	if err != nil {
		return err
	}
	return t.usePackage(ctx, holder, &api.Spec{Package: &api.PackageRef{Digest: digest}})
}

// usePackage adds a holder to the package of a stored spec.
func (t *Tx) usePackage(ctx context.Context, holder string, spec *api.Spec) error {
	if spec == nil || spec.Package == nil {
		return nil
	}
	return t.exec(ctx, `INSERT INTO package_use VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, holder, spec.Package.Digest, caller.Project(ctx))
}

// releasePackages also sweeps the content that nothing holds any more.
func (t *Tx) releasePackages(ctx context.Context, holder string) error {
	released, err := t.change(ctx, `DELETE FROM package_use WHERE holder = $1`, holder)
	if err != nil || !released {
		return err
	}
	return t.exec(ctx, `DELETE FROM package_content WHERE NOT EXISTS (SELECT 1 FROM package_use u WHERE u.digest = package_content.digest)`)
}

func entryHolder(ctx context.Context, name, version string) string {
	return caller.Project(ctx) + "/" + name + "@" + version
}

// Catalogue lists the project's entries of one name, or of all if it is empty, in no order.
func (r Reader) Catalogue(ctx context.Context, name string) ([]api.CatalogueEntry, error) {
	return list(ctx, r, scanJSON[api.CatalogueEntry], `SELECT data FROM catalogue WHERE project = $1 AND $2 IN ('', name) AND NOT removed`,
		caller.Project(ctx), name)
}

// AddToCatalogue publishes an entry, and returns the one that then holds. It fails with
// api.CodeExists if the version has, or once had, other content.
func (t *Tx) AddToCatalogue(ctx context.Context, entry api.CatalogueEntry, content []byte) (api.CatalogueEntry, error) {
	held, _, err := first(ctx, t.Reader, scanJSON[api.CatalogueEntry], `INSERT INTO catalogue VALUES ($1, $2, $3, $4, FALSE, $5)
		ON CONFLICT (project, name, version) DO UPDATE SET removed = FALSE RETURNING data`,
		caller.Project(ctx), entry.Name, entry.Version, entry.Digest, toJSON(entry))
	if err != nil {
		return held, err
	}
	if held.Digest != entry.Digest {
		return held, api.Errorf(api.CodeExists, "%s@%s was published with other files, and a version never changes", entry.Name, entry.Version).
			WithRemedy("Raise the version in package.yaml.")
	}
	t.copyDue = true
	return held, t.HoldPackage(ctx, entryHolder(ctx, entry.Name, entry.Version), entry.Digest, func() []byte { return content })
}

// RemoveFromCatalogue takes an entry off the list.
func (t *Tx) RemoveFromCatalogue(ctx context.Context, name, version string) error {
	err := t.exec(ctx, `UPDATE catalogue SET removed = TRUE WHERE project = $1 AND name = $2 AND version = $3`, caller.Project(ctx), name, version)
	if err != nil {
		return err
	}
	t.copyDue = true
	return t.releasePackages(ctx, entryHolder(ctx, name, version))
}
