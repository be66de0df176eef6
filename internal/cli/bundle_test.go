package cli

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/internal/artifact"
)

func TestABundleReplacesOnlyABundle(t *testing.T) {
	var bundle, other bytes.Buffer
	zipper := gzip.NewWriter(&other)
	archive := tar.NewWriter(zipper)
	err := errors.Join(archive.WriteHeader(&tar.Header{Name: "etcd"}), archive.Close(), zipper.Close(), artifact.WriteBundle(t.Context(), &bundle, nil))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		content  []byte
		replaced bool
	}{
		"a bundle":        {bundle.Bytes(), true},
		"an empty file":   {nil, true},
		"another archive": {other.Bytes(), false},
		"a manifest":      {[]byte("name: shop"), false},
	} {
		path := filepath.Join(t.TempDir(), "out")
		if err := os.WriteFile(path, c.content, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := checkBundlePath(path); (err == nil) != c.replaced {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
