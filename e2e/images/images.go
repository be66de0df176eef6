//go:build e2e

// Package images builds container images for tests, with no registry.
package images

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

// The names of the images. No registry has them.
const (
	// Pause holds a pod's namespaces, and exits with 0 if it is given -v.
	Pause = "drover.test/pause:1"
	// Web is the program in the folder web, which serves on Port.
	Web  = "drover.test/web:1"
	Port = 8080
)

// Spec returns the settings that give a cluster Pause and Web.
func Spec(tb testing.TB) *api.Images {
	tb.Helper()
	return &api.Images{Pause: Pause, Archives: map[string]*api.Source{"test": {Kind: api.SourcePath, Path: Archive(tb, Pause, Web)}}}
}

// Archive writes an OCI archive that lasts as long as the test, and returns its path. An image
// with "pause" in its name is like Pause, and any other like Web. The same names give the same bytes.
func Archive(tb testing.TB, names ...string) string {
	tb.Helper()
	folder := tb.TempDir()
	program := filepath.Join(folder, "web")
	build := exec.Command("go", "build", "-tags=e2e", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "github.com/drover/drover/e2e/images/web")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if output, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("building the images' program: %v\n%s", err, output)
	}
	content, err := os.ReadFile(program)
	if err != nil {
		tb.Fatal(err)
	}
	layout := newLayout(tb)
	layer := layout.add("layer.v1.tar", layout.pack(map[string][]byte{"web": content}))
	var manifests []descriptor
	for _, name := range names {
		manifests = append(manifests, layout.image(name, layer))
	}
	path := filepath.Join(folder, "images.tar")
	layout.save(path, manifests...)
	return path
}

type object = map[string]any

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int               `json:"size"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// A layout holds the files of an archive.
type layout struct {
	tb    testing.TB
	files map[string][]byte
}

func newLayout(tb testing.TB) layout {
	return layout{tb, map[string][]byte{"oci-layout": []byte(`{"imageLayoutVersion": "1.0.0"}`)}}
}

func (l layout) save(path string, manifests ...descriptor) {
	l.files["index.json"] = l.encode(object{"schemaVersion": 2, "manifests": manifests})
	l.must(os.WriteFile(path, l.pack(l.files), 0o644))
}

func (l layout) image(name string, layer descriptor) descriptor {
	process := object{"Entrypoint": []string{"/web"}, "Cmd": []string{"serve"}}
	if strings.Contains(name, "pause") {
		process = object{"Entrypoint": []string{"/web", "pause"}}
	}
	config := l.add("config.v1+json", l.encode(object{
		"architecture": runtime.GOARCH, "os": "linux", "config": process,
		"rootfs": object{"type": "layers", "diff_ids": []string{layer.Digest}},
	}))
	manifest := l.add("manifest.v1+json", l.encode(object{
		"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": config, "layers": []descriptor{layer},
	}))
	manifest.Annotations = map[string]string{"io.containerd.image.name": name}
	return manifest
}

func (l layout) add(kind string, content []byte) descriptor {
	sum := fmt.Sprintf("%x", sha256.Sum256(content))
	l.files["blobs/sha256/"+sum] = content
	return descriptor{MediaType: "application/vnd.oci.image." + kind, Digest: "sha256:" + sum, Size: len(content)}
}

func (l layout) encode(value object) []byte {
	data, err := json.Marshal(value)
	l.must(err)
	return data
}

func (l layout) pack(files map[string][]byte) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		l.must(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
		_, err := archive.Write(files[name])
		l.must(err)
	}
	l.must(archive.Close())
	return packed.Bytes()
}

func (l layout) must(err error) {
	if err != nil {
		l.tb.Fatal(err)
	}
}
