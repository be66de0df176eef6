package software

import (
	"path"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestPathsAndReferencesAgreeWithTheRecipes(t *testing.T) {
	own := &api.Source{Kind: api.SourcePath, Path: "/srv/kubernetes"}
	for _, recipe := range Packages() {
		if recipe.File != "" {
			continue
		}
		name := Name(recipe.Name)
		if got, want := name.Path(path.Base(recipe.Program)), path.Join(model.SoftwareDir, recipe.Name, recipe.Program); got != want {
			t.Errorf("%s is at %s, and its recipe puts it at %s", name, got, want)
		}
		// An upgrade of Kubernetes, or a new path, must not restart containerd.
		if ref := name.Ref("1.34.3", own); !slices.Contains(recipe.Known, ref.Version) || recipe.Accessory != (ref == name.Ref("1.33.4", nil)) {
			t.Errorf("%s has the reference %+v", name, ref)
		}
	}
}
