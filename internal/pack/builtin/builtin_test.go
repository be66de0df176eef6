package builtin_test

import (
	"io/fs"
	"testing"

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
