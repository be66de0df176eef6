//go:build e2e

package kubeclient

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

// Kubectl returns the path of the real one, which it fetches into the cache.
func Kubectl(t testing.TB, release string) string {
	t.Helper()
	caches, err := os.UserCacheDir()
	harness.Must(t, err)
	cache := artifact.New(cmp.Or(os.Getenv("DROVER_CACHE"), filepath.Join(caches, "drover")), string(api.SourceRegistry), artifact.Options{})
	packages := software.Packages()
	recipe := packages[slices.IndexFunc(packages, func(p artifact.Package) bool { return p.Name == string(software.Kubectl) })]
	entry, err := cache.Fetch(t.Context(), recipe, software.Kubectl.Ref(release, nil), runtime.GOOS+"/"+runtime.GOARCH, "", func(string) {})
	harness.Must(t, err)
	return filepath.Join(entry.Dir, recipe.Program)
}
