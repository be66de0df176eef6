package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
)

func TestSteppingStonesLieOnTheWay(t *testing.T) {
	recipe := artifact.Package{Stepwise: true, Known: []string{"3.5.37", "3.6.17", "3.7.4"}}
	for _, c := range [][3]string{
		{"3.5.10", "3.7.5", "[3.5.37 3.6.17]"},
		{"3.6.17", "3.7.4", "[]"},
		{"3.6.1", "3.6.18", "[]"},
		{"3.7.5", "3.5.37", "[3.6.17]"},
		{"3.7.4", "3.6.5", "[3.6.17]"},
	} {
		if got := fmt.Sprint(steppingStones(recipe, must(model.ParseVersion(c[0])), must(model.ParseVersion(c[1])))); got != c[2] {
			t.Errorf("from %s to %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

type withArchives struct{ driver.Driver }

func (withArchives) Packages() []artifact.Package {
	return []artifact.Package{{Name: "images", File: "images.tar", Known: []string{"1.0.0"}}}
}

func TestAnArchivesContentIsPartOfTheSpec(t *testing.T) {
	e := &Engine{shared: world.Shared{Cache: artifact.New(t.TempDir(), "", artifact.Options{})}}
	source := &api.Source{Kind: api.SourcePath, Path: filepath.Join(t.TempDir(), "app.tar")}
	file := api.Spec{Kubernetes: &api.Kubernetes{Images: &api.Images{Archives: map[string]*api.Source{"app": source}}}}
	summed := func(live api.Spec, prepared error) (api.Spec, error) {
		if prepared != nil {
			t.Fatal(prepared)
		}
		spec := file
		err := e.sumArchives(t.Context(), withArchives{}, &spec, live)
		return spec, err
	}
	first := must(summed(api.Spec{}, os.WriteFile(source.Path, []byte("one"), 0o644)))
	next := must(summed(first, os.WriteFile(source.Path, []byte("other"), 0o644)))
	if model.Digest(first) == model.Digest(next) || source.SHA256 != "" {
		t.Errorf("the sums are %+v, then %+v, and in the manifest %+v", archivesOf(first)["app"], archivesOf(next)["app"], source)
	}
	if gone := must(summed(next, os.Remove(source.Path))); model.Digest(gone) != model.Digest(next) {
		t.Errorf("a file that has gone changed the spec to %+v", archivesOf(gone)["app"])
	}
	if _, err := summed(api.Spec{}, nil); !api.HasCode(err, api.CodeInvalid) {
		t.Errorf("a missing file gave %v", err)
	}
}
