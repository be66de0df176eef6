//go:build e2e && linux

package kubernetes_test

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver/kubernetes/software"
)

const (
	oldVersion, newVersion = "1.33.4", "1.34.3"
	// etcdVersion is the one that Drover runs under both.
	etcdVersion = "3.6.17"

	kubeadmPackage software.Name = "kubeadm"
)

// A shelf is Drover's cache, from which both sides take their programs.
type shelf struct {
	testing.TB
	dir string
}

func newShelf(tb testing.TB) shelf {
	caches, err := os.UserCacheDir()
	harness.Must(tb, err)
	return shelf{tb, cmp.Or(os.Getenv("DROVER_CACHE"), filepath.Join(caches, "drover"))}
}

// bin returns the folder of a package's programs, as a cluster of this version has it.
func (s shelf) bin(name software.Name, version string) string {
	cache := artifact.New(s.dir, string(api.SourceRegistry), artifact.Options{})
	recipe := recipeOf(name)
	entry, err := cache.Fetch(s.Context(), recipe, name.Ref(version, nil), runtime.GOOS+"/"+runtime.GOARCH, "", func(string) {})
	harness.Must(s, err)
	return filepath.Dir(filepath.Join(entry.Dir, recipe.Program))
}

func (s shelf) program(name software.Name, version string) string {
	return filepath.Join(s.bin(name, version), string(name))
}

func recipeOf(name software.Name) artifact.Package {
	if name == kubeadmPackage {
		recipe := recipeOf(software.Kubelet) // They come together.
		recipe.Name, recipe.Program = string(name), string(name)
		recipe.VersionArgs, recipe.VersionPrefix = []string{"version", "--output=short"}, ""
		return recipe
	}
	recipes := software.Packages()
	return recipes[slices.IndexFunc(recipes, func(recipe artifact.Package) bool { return recipe.Name == string(name) })]
}
