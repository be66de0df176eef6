package etcd

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/model"
)

func TestPackagesComeFromAMirrorWithTheMakersLayout(t *testing.T) {
	folder := "etcd-v3.6.17-" + runtime.GOOS + "-" + runtime.GOARCH
	programs := fstest.MapFS{
		folder + "/etcd":    {Data: []byte("#!/bin/sh\n[ \"$*\" = --version ] && printf 'etcd Version: 3.6.17\\nGo Version: go1.26.8\\n'\n")},
		folder + "/etcdutl": {Data: []byte("#!/bin/sh\n[ \"$*\" = version ] && printf 'etcdutl version: 3.6.17\\nAPI version: 3.6\\n'\n")},
	}
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	packer := tar.NewWriter(zipper)
	if err := errors.Join(packer.AddFS(programs), packer.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	mirror := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"v3.6.17/" + folder + ".tar.gz": {Data: archive.Bytes()},
		"v3.6.17/SHA256SUMS":            {Data: fmt.Appendf(nil, "%x  %s.tar.gz\n", sha256.Sum256(archive.Bytes()), folder)},
	}))
	defer mirror.Close()

	cache := artifact.New(t.TempDir(), "release", artifact.Options{Environ: []string{"DROVER_ETCD_MIRROR=" + mirror.URL}})
	for _, pkg := range new(Driver).Packages() {
		// Without the makers' address, a fault in reading the variable cannot reach it.
		recipe := *pkg.Release
		recipe.Base, pkg.Release = "", &recipe
		entry, err := cache.Fetch(t.Context(), pkg, model.ArtifactRef{Package: pkg.Name, Version: "3.6.17"}, runtime.GOOS+"/"+runtime.GOARCH, "", nil)
		if err != nil {
			t.Fatal(err)
		}
		program, err := os.ReadFile(filepath.Join(entry.Dir, pkg.Name))
		if err != nil || !bytes.Equal(program, programs[folder+"/"+pkg.Name].Data) {
			t.Errorf("%s is %q (%v)", pkg.Name, program, err)
		}
	}
}
