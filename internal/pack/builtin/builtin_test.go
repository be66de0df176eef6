package builtin_test

import (
	"io/fs"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/catalogue"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/pack/builtin"
)

func TestEachLoadsUnderItsName(t *testing.T) {
	for _, name := range []string{"valkey", "zookeeper"} {
		folder, err := fs.Sub(builtin.FS, name)
		if err != nil {
			t.Fatal(err)
		}
		if loaded, err := pack.Load(folder); err != nil || loaded.Name != name {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// To change a package, raise its version and keep the former in a folder NAME-VERSION.
func TestAReleasedVersionNeverChanges(t *testing.T) {
	library := catalogue.NewLibrary(builtin.FS)
	for ref, digest := range map[string]string{
		"valkey@1.0.0":    "sha256:3e304cb7e42e3209f5986597b58c19a7a3c284ec1e61bab6d85a24fbee3300cb",
		"valkey@1.1.0":    "sha256:dd30cc229299dd6468273b886cfb07563883f68113c1dac084cf3f97005fd2d5",
		"zookeeper@1.0.0": "sha256:15f02913ecdc539dff86f938b45093858cf42939374711c78db0840130b790e9",
	} {
		if found, err := library.Find(api.ParsePackageRef(ref)); found == nil || found.Digest != digest {
			t.Errorf("%s is missing or has changed: %v", ref, err)
		}
	}
	if newest, err := library.Find(api.PackageRef{Name: "valkey"}); newest == nil || newest.Version == "1.0.0" {
		t.Errorf("a name alone does not give the newest: %v", err)
	}
}
