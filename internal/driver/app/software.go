package app

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// Packages is empty, since each spec has its own.
func (*Driver) Packages() []artifact.Package { return nil }

// PackagesOf implements driver.Packaged. The first holds only the versions.
func (d *Driver) PackagesOf(spec api.Spec) []artifact.Package {
	pkg, err := d.packageOf(spec)
	if err != nil {
		return nil // Complete and Goal say so.
	}
	recipes := []artifact.Package{{Known: pkg.Software.Versions}}
	for name, described := range pkg.Artifacts.All {
		recipes = append(recipes, recipeOf(pkg, name, described, spec.Version))
	}
	return recipes
}

func recipeOf(pkg *pack.Package, name string, a *pack.Artifact, version string) artifact.Package {
	recipe := artifact.Package{Name: name, Foreign: true}
	switch {
	case a.Java != 0:
		recipe = artifact.Java()
		recipe.Name, recipe.LocalJava = name, a.Java
	case a.Maven != nil:
		recipe.Folder = &artifact.Folder{Mark: "lib", Keep: []string{"lib"}}
		recipe.Maven = &artifact.Maven{Jars: a.Maven.Jars, Extras: a.Maven.Extras, Without: a.Maven.Without, Exact: a.Maven.Exact, Into: "lib"}
	case a.Conda != nil:
		keep := a.Conda.Keep
		if len(keep) == 0 {
			keep = []string{"bin", "lib"}[:1+min(len(a.Conda.Libraries), 1)]
		}
		recipe.Folder = &artifact.Folder{Mark: keep[0], Keep: keep}
		recipe.Conda = &artifact.Conda{Name: a.Conda.Name, Libraries: a.Conda.Libraries, Keep: keep}
	case a.Debian != nil:
		// The C library loads libgcc when a thread ends.
		recipe.Apt = &artifact.Apt{Packages: a.Debian.Packages, Least: cmp.Or(a.Version, version), Programs: map[string]string{}, Carry: true, Libraries: []string{"libgcc_s.so.1"}}
		for _, program := range slices.Backward(a.Debian.Programs) {
			recipe.Program = "bin/" + path.Base(program)
			recipe.Apt.Programs[recipe.Program] = program
		}
	case a.Go != nil:
		recipe.Program, recipe.Go = cmp.Or(a.Program, "bin/"+name), &artifact.GoModule{Path: a.Go.Module, Main: a.Go.Main}
	case a.Folder != "":
		files := pkg.Content.Under(a.Folder)
		recipe.Folder, recipe.Own = &artifact.Folder{}, &artifact.Own{Digest: a.FolderDigest(), Files: map[string]artifact.OwnFile{}}
		for name, file := range files {
			recipe.Own.Files[name] = artifact.OwnFile(file)
		}
	case isArchive(a.URL):
		recipe.Folder = &artifact.Folder{Mark: a.Program, Keep: []string{"."}}
	default:
		recipe.Program = a.Program
	}
	return recipe
}

func isArchive(url string) bool {
	url, _, _ = strings.Cut(url, "?")
	return strings.HasSuffix(url, ".tar.gz") || strings.HasSuffix(url, ".tgz") || strings.HasSuffix(url, ".zip")
}

// A shelf holds the references to a cluster's software, by architecture.
type shelf struct {
	*cluster
	refs map[string]map[string]model.ArtifactRef
	// path lists the folders in which programs are looked for.
	path []string
}

func (c *cluster) newShelf() shelf {
	s := shelf{cluster: c, refs: map[string]map[string]model.ArtifactRef{}}
	for _, name := range c.pkg.Artifacts.Names {
		s.path = append(s.path, path.Join(model.SoftwareDir, name, "bin"), path.Join(model.SoftwareDir, name))
	}
	return s
}

// softwareFor takes a machine that does not exist yet to be of the usual architecture.
func (s shelf) softwareFor(node string) (map[string]model.ArtifactRef, error) {
	_, arch, _ := strings.Cut(cmp.Or(s.State.Machines[node].Location.Platform, "linux/amd64"), "/")
	if refs, known := s.refs[arch]; known {
		return refs, nil
	}
	refs, source := map[string]model.ArtifactRef{}, s.Target.Spec.Source
	for name, a := range s.pkg.Artifacts.All {
		ref := model.ArtifactRef{Package: name, Version: cmp.Or(a.Version, s.Target.Spec.Version)}
		// A new checksum for another version must restart nobody.
		described := *a
		described.SHA256 = nil
		ref.Recipe = model.Digest(described) + a.FolderDigest()
		switch {
		case a.Java != 0:
			ref = model.ArtifactRef{Package: name, Version: artifact.JavaVersion, Source: artifact.AccessorySource(s.Target.Spec.Source)}
		case a.Folder != "":
		case a.Version == "" && source != nil && (a.URL == "" || artifact.AccessorySource(source) == nil):
			ref.Source, source = source, nil
		case a.URL != "":
			if ref.Source = a.Source(ref.Version, arch); ref.Source.SHA256 == "" {
				return nil, driver.Invalid(api.Problem{Path: "version", Message: "the package has no checksum for " + name + " " + ref.Version + " on " + arch})
			}
		}
		refs[name] = ref
	}
	s.refs[arch] = refs
	return refs, nil
}
