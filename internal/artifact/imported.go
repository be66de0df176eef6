package artifact

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/internal/model"
)

// servesPath stands for any path, since a manifest's folder differs between computers.
const servesPath = "path"

// serves is like origin, but leaves out what holds only here, such as a mirror's address.
func serves(from source, pkg Package) string {
	switch from.(type) {
	case release:
		return from.String()
	case localPath, localFile:
		return servesPath
	default:
		return from.origin(pkg)
	}
}

func importedOrigin(serves, source string) string {
	if serves == servesPath {
		return "bundle path " + source
	}
	return "bundle " + serves
}

// importedFor returns the records that bundles brought for a source, best first. A path is served
// only while it is missing, and by the path that ends most like it.
func importedFor(records []record, from source, pkg Package) []record {
	serves := serves(from, pkg)
	if serves == servesPath && from.origin(pkg) != "" {
		return nil
	}
	likeness := func(r record) int {
		switch {
		case r.Package != pkg.Name || r.Origin != importedOrigin(serves, r.Source):
			return 0
		case serves == servesPath:
			return sharedEnding(r.Source, from.String())
		default:
			return 1
		}
	}
	found := slices.DeleteFunc(slices.Clone(records), func(r record) bool { return likeness(r) == 0 })
	slices.SortStableFunc(found, func(a, b record) int {
		return cmp.Or(cmp.Compare(likeness(b), likeness(a)), cmp.Compare(b.Imported, a.Imported))
	})
	return found
}

// sharedEnding counts the names at the end of two paths that are the same.
func sharedEnding(a, b string) (count int) {
	first, second := strings.Split(filepath.Clean(a), "/"), strings.Split(filepath.Clean(b), "/")
	for count < min(len(first), len(second)) && first[len(first)-1-count] == second[len(second)-1-count] {
		count++
	}
	return count
}

// importedVersions lists what bundles brought of a package for any of the sources.
func (c *Cache) importedVersions(pkg Package, sources []source) []model.Version {
	records, _ := c.store.allRecords() // A cache that cannot be read holds nothing.
	var versions []string
	for _, from := range sources {
		for _, found := range importedFor(records, from, pkg) {
			if c.store.intact(found) {
				versions = append(versions, found.Version)
			}
		}
	}
	return parseVersions(versions)
}
