package manifest

import (
	"reflect"
	"regexp"
	"strings"

	"github.com/drover/drover/api"
)

const packageForms = "a package is NAME, NAME@VERSION, a folder such as ./mine, a .tgz, or {url: URL, sha256: SUM}"

var digestForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// packageName reads the short form of a package.
func (d *decoder) packageName(e entry, path string, target reflect.Value) {
	ref, err := api.ParsePackageRef(e.value.text), error(nil)
	switch {
	case e.value.shape != shapeScalar || e.value.text == "" || strings.HasSuffix(e.value.text, "@"):
		d.failf(e.at, path, "%s", packageForms)
	case strings.Contains(e.value.text, "://"):
		d.failf(e.at, path, "a download needs its checksum; write {url: URL, sha256: SUM}")
	case ref.Path != "":
		if ref.Path, err = e.at.file.resolve(ref.Path); err != nil {
			d.failf(e.at, path, "cannot be made an absolute path: %v", err)
		}
	}
	target.Set(reflect.ValueOf(ref))
}

// packageRef checks how a package is named. What it holds is for the kind's rules.
func (c *checker) packageRef(path string, spec api.Spec) {
	ref := spec.Package
	if len(spec.SecretConfig) > 0 && spec.Kind != api.AppKind {
		c.failf(strings.TrimSuffix(path, "package")+"secrets", "is for clusters of the kind %s, and this one is %s; remove it", api.AppKind, spec.Kind)
	}
	switch {
	case ref == nil || c.faulted.touches(path):
	case spec.Kind != api.AppKind:
		c.failf(path, "is for clusters of the kind %s, and this one is %s; remove it", api.AppKind, spec.Kind)
	case ref.Digest != "" && !digestForm.MatchString(ref.Digest):
		c.failf(path+".digest", "is not a digest, which is sha256: and %d hexadecimal digits; drover package show prints it", sha256Digits)
	case ref.URL != "" || ref.Path != "":
		c.source(path, api.Source{URL: ref.URL, SHA256: ref.SHA256, Path: ref.Path})
	case ref.SHA256 != "":
		c.failf(path+".sha256", "goes with url; remove it")
	case ref.Name != "":
		c.label(path, ref.Name, maxLabel)
	case ref.Digest == "":
		c.failf(path, "%s", packageForms)
	}
}

// A PackageReader returns the digest and the .tgz of the package at a path or a URL.
type PackageReader func(ref api.PackageRef) (digest string, content []byte, err error)

// ReadPackages puts into a manifest the content of the packages that wanted selects, each read
// once. A digest that is already given wins over what is found there now, with a warning.
func ReadPackages(manifest *api.Manifest, wanted func(api.PackageRef) bool, read PackageReader) (problems []api.Problem) {
	type reading struct {
		digest string
		err    error
	}
	readings := map[api.PackageRef]reading{}
	for name, spec := range inOrder(manifest.Clusters) {
		ref, path := spec.Package, join("clusters", name)+".package"
		if ref == nil || spec.Kind != api.AppKind || !wanted(*ref) {
			continue
		}
		found, known := readings[*ref]
		if !known {
			var content []byte
			if found.digest, content, found.err = read(*ref); found.err == nil && (ref.Digest == "" || ref.Digest == found.digest) {
				if manifest.Packages == nil {
					manifest.Packages = map[string][]byte{}
				}
				manifest.Packages[found.digest] = content
			}
			readings[*ref] = found
		}
		switch {
		case ref.Digest != "" && ref.Digest != found.digest:
			problems = append(problems, api.Problem{Path: path + ".digest", Warning: true,
				Message: "pins other files than are there now, so those that Drover has kept are used; remove it to take the present ones"})
		case found.err != nil:
			problems = append(problems, packageProblems(path, api.AsError(found.err))...)
		default:
			ref.Digest = found.digest
		}
	}
	return problems
}

func packageProblems(path string, cause *api.Error) (problems []api.Problem) {
	for _, problem := range cause.Problems {
		problems = append(problems, api.Problem{Path: path, Message: printable(problem.Message)})
	}
	if problems == nil {
		problems = []api.Problem{{Path: path, Message: printable(strings.TrimSuffix(cause.Message+". "+cause.Remedy, ". "))}}
	}
	return problems
}

// readPackages reads those at paths, so that the checks can see into them.
func (d *draft) readPackages(options Options, faults, warnings *report) {
	if options.ReadPackage == nil {
		return
	}
	atPath := func(ref api.PackageRef) bool { return ref.Path != "" && ref.URL == "" }
	read := func(ref api.PackageRef) (string, []byte, error) { return options.ReadPackage(ref.Path) }
	for _, problem := range ReadPackages(&d.manifest, atPath, read) {
		to := warnings
		if !problem.Warning {
			to = faults
			d.faulted.add(problem.Path)
		}
		fault := d.outline.locate(problem.Path).fault(problem.Path, "")
		fault.Message = problem.Message
		to.add(fault)
	}
}
