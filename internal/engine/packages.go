package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/catalogue"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// A pinning makes the packages that one request names exact. It stores nothing, and reads no path
// and no URL: the client has sent what those held.
type pinning struct {
	*Engine
	sent  map[string][]byte
	found together.Memo[api.PackageRef, *pack.Package]
}

// pinPackages returns the manifest with each package named by its digest. This comes before all
// other checks, which would otherwise look into a package of another project.
func (e *Engine) pinPackages(ctx context.Context, file api.Manifest) (api.Manifest, error) {
	var names []string
	for name, spec := range file.Clusters {
		if spec.Package != nil && spec.Kind == api.AppKind {
			names = append(names, name)
		}
	}
	if names == nil || len(names) > api.MaxClusters {
		return file, nil
	}
	slices.Sort(names)
	records, err := e.store.Records(ctx, names)
	if err != nil {
		return file, err
	}
	p, faults := &pinning{Engine: e, sent: file.Packages}, []error(nil)
	file.Clusters = maps.Clone(file.Clusters)
	for _, name := range names {
		spec := file.Clusters[name]
		if err := p.pin(ctx, &spec, records[name].Cluster); err != nil {
			faults = append(faults, at("clusters."+name+".package", err))
		}
		file.Clusters[name] = spec
	}
	if faults == nil {
		return file, nil
	}
	fault := api.AsError(merge(faults))
	fault.Message = "a package cannot be used"
	return file, fault
}

// pinEdited is pinPackages for a patched spec, in which a name alone means the newest version.
func (e *Engine) pinEdited(ctx context.Context, spec *api.Spec) error {
	if spec.Package == nil || spec.Kind != api.AppKind {
		return nil
	}
	if err := (&pinning{Engine: e}).pin(ctx, spec, model.Cluster{}); err != nil {
		fault := api.AsError(at("package", err))
		fault.Message = "the patch names a package that cannot be used"
		return fault
	}
	return nil
}

func (p *pinning) pin(ctx context.Context, spec *api.Spec, present model.Cluster) error {
	ref := *spec.Package
	wanted := ref
	wanted.Digest = p.staying(ref, present)
	loaded, err := p.found.Get(wanted, func() (*pack.Package, error) { return p.find(ctx, wanted) })
	if err != nil {
		return err
	}
	if !catalogue.Answers(catalogue.RefOf(loaded), ref) {
		return api.Errorf(api.CodeInvalid, "it is %s, and not %s", catalogue.RefOf(loaded), ref).WithRemedy("Remove what does not fit of name, version and digest.")
	}
	ref.Name, ref.Version, ref.Digest = loaded.Name, loaded.Version, loaded.Digest
	spec.Package = &ref
	return nil
}

// staying returns the digest that a name has meant to the cluster so far, so that what is
// published, removed or built in later changes nothing.
func (p *pinning) staying(ref api.PackageRef, present model.Cluster) string {
	if ref.Digest != "" || ref.Name == "" || ref.Path != "" || ref.URL != "" {
		return ref.Digest
	}
	for _, spec := range []*api.Spec{present.Applied, &present.Target.Spec} {
		if spec != nil && spec.Package != nil && spec.Package.Path == "" && spec.Package.URL == "" && catalogue.Answers(*spec.Package, ref) {
			return spec.Package.Digest
		}
	}
	return ""
}

func (p *pinning) find(ctx context.Context, ref api.PackageRef) (*pack.Package, error) {
	if content, sent := p.sent[ref.Digest]; sent && ref.Digest != "" {
		loaded, err := p.library.Receive(ref.Digest, content)
		if err != nil {
			return nil, err
		}
		return loaded, p.admitPackage(ctx, loaded)
	}
	held, err := p.store.HoldsPackage(ctx, ref.Digest)
	if err != nil {
		return nil, err
	}
	if builtIn, err := p.library.FindBuiltIn(ref); err != nil || builtIn != nil {
		return builtIn, err
	}
	switch {
	case held:
		return p.library.Find(ref)
	case ref.Digest != "":
		return nil, api.Errorf(api.CodeNotFound, "this project has no package with that digest").
			WithRemedy("Give the path of the same files, such as the package.tgz of export --handover, or remove the digest.")
	case ref.Path != "" || ref.URL != "":
		return nil, api.Errorf(api.CodeInvalid, "its content was not sent, and the server reads no path and no URL").
			WithRemedy("Apply a manifest with the drover command, or run drover package publish and write NAME@VERSION.")
	}
	entry, err := p.entry(ctx, ref.Name, ref.Version)
	if err != nil {
		return nil, err
	}
	return p.library.Find(api.PackageRef{Digest: entry.Digest})
}

// readPackage takes hold of the package of a change's file, for keepPackage.
func (p *planning) readPackage(ctx context.Context, c *change) (err error) {
	if c.ask.File == nil || c.ask.File.Package == nil {
		return nil
	}
	if c.pack, err = p.library.Find(*c.ask.File.Package); err != nil || c.pack == nil {
		return at("package", err)
	}
	held, err := p.store.HoldsPackage(ctx, c.pack.Digest)
	c.ask.Records = !held // Even a cluster that runs it may lack it, after its record was rebuilt.
	return err
}

// keepPackage stores a change's package for as long as its cluster, and so for each revision.
func keepPackage(ctx context.Context, tx *store.Tx, clusterID string, c *change) error {
	if c.pack == nil {
		return nil
	}
	return tx.HoldPackage(ctx, clusterID, c.pack.Digest, func() []byte { return catalogue.Pack(c.pack) })
}

// handOverPackage adds the cluster's package, if it has one, to the files of a handover.
func (e *Engine) handOverPackage(ctx context.Context, spec api.Spec, files map[string][]byte) (err error) {
	if spec.Package != nil {
		files["package.tgz"], err = e.store.PackageContent(ctx, spec.Package.Digest)
	}
	return err
}
