package artifact

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

const here = runtime.GOOS + "/" + runtime.GOARCH

// tool is a package laid out as etcd is. It has no address but the mirror that a test names.
func tool() Package {
	return Package{
		Name: "tool", Program: "tool", VersionArgs: []string{"--version"}, VersionPrefix: "tool Version:",
		Known: []string{"1.1.5", "1.2.3"},
		Release: &Release{
			MirrorVariable: "TOOL_MIRROR", Archive: "v{version}/tool-v{version}-{os}-{arch}.tar.gz", Sums: "v{version}/SHA256SUMS",
		},
		Go: &GoModule{Path: "example.test/tool", Main: "example.test/tool"},
	}
}

func companion() Package {
	pkg := tool()
	pkg.Name, pkg.Program, pkg.VersionPrefix, pkg.ShipsWith = "toolutl", "toolutl", "toolutl Version:", "tool"
	return pkg
}

func script(program, version string) string {
	return fmt.Sprintf("#!/bin/sh\necho '%s Version: %s'\n", program, version)
}

func ref(version string, source *api.Source) model.ArtifactRef {
	return model.ArtifactRef{Package: "tool", Version: version, Source: source}
}

func fromRelease() *api.Source  { return &api.Source{Kind: api.SourceRelease} }
func fromRegistry() *api.Source { return &api.Source{Kind: api.SourceRegistry} }

func fromPath(path string) *api.Source { return &api.Source{Kind: api.SourcePath, Path: path} }

func fromURL(address string, content []byte) *api.Source {
	return &api.Source{Kind: api.SourceURL, URL: address, SHA256: sumOf(content)}
}

func sumOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// offline is an environment in which go can reach nothing but what settings name.
func offline(settings ...string) []string {
	return append(append(os.Environ(), "GOENV=off", "GOPROXY=off", "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=", "GOTOOLCHAIN=local"), settings...)
}

func newCache(t testing.TB, settings ...string) *Cache {
	return New(t.TempDir(), "", Options{Environ: offline(settings...), Backoff: time.Millisecond})
}

// A packed is one entry of an archive: a file, a symbolic link or a hard link.
type packed struct{ name, content, symlink, link string }

func tarGz(t testing.TB, files ...packed) []byte {
	var data bytes.Buffer
	zipper := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipper)
	for _, file := range files {
		header := &tar.Header{Name: file.name, Mode: 0o755, Size: int64(len(file.content))}
		if file.symlink != "" {
			header.Typeflag, header.Linkname = tar.TypeSymlink, file.symlink
		} else if file.link != "" {
			header.Typeflag, header.Linkname = tar.TypeLink, file.link
		}
		must(t, archive.WriteHeader(header))
		_, err := archive.Write([]byte(file.content))
		must(t, err)
	}
	must(t, errors.Join(archive.Close(), zipper.Close()))
	return data.Bytes()
}

func zipped(t testing.TB, files ...packed) []byte {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, file := range files {
		header := &zip.FileHeader{Name: file.name, Method: zip.Deflate}
		if file.symlink != "" {
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		writer, err := archive.CreateHeader(header)
		must(t, err)
		_, err = writer.Write([]byte(file.content + file.symlink))
		must(t, err)
	}
	must(t, archive.Close())
	return data.Bytes()
}

// A site is a web server on loopback that counts its requests.
type site struct {
	*httptest.Server
	mutex sync.Mutex
	files map[string][]byte
	hits  map[string]int
}

func newSite(t testing.TB) *site {
	s := &site{files: map[string][]byte{}, hits: map[string]int{}}
	s.Server = serve(t, func(w http.ResponseWriter, r *http.Request) {
		s.mutex.Lock()
		content, ok := s.files[r.URL.Path]
		s.hits[r.URL.Path]++
		s.mutex.Unlock()
		if !ok {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write(content)
	})
	return s
}

func serve(t testing.TB, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// deadSite is the address of a server that hangs up on everyone.
func deadSite(t testing.TB) string {
	return serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL
}

func (s *site) put(path string, content []byte) *api.Source {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.files[path] = content
	return fromURL(s.URL+path, content)
}

func (s *site) count(path string) int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.hits[path]
}

func (s *site) mirror() string { return "TOOL_MIRROR=" + s.URL }

// publish makes a release as etcd's makers do, and returns the path of its archive.
func (s *site) publish(t testing.TB, version, notes string) string {
	folder := fmt.Sprintf("tool-v%s-%s-%s", version, runtime.GOOS, runtime.GOARCH)
	archive := tarGz(t,
		packed{name: folder + "/Documentation/README.md", content: notes},
		packed{name: folder + "/tool", content: script("tool", version)},
		packed{name: folder + "/toolutl", content: script("toolutl", version)})
	path := "/v" + version + "/" + folder + ".tar.gz"
	s.put(path, archive)
	s.put("/v"+version+"/SHA256SUMS", fmt.Appendf(nil, "%s  tool-v%s-windows-amd64.zip\n%s  %s.tar.gz\n", sumOf(nil), version, sumOf(archive), folder))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, name, content string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, []byte(content), 0o644))
	return name
}

// fetch expects an entry whose program runs and has the version.
func fetch(t testing.TB, cache *Cache, pkg Package, ref model.ArtifactRef, pin string) Entry {
	t.Helper()
	entry, err := cache.Fetch(t.Context(), pkg, ref, here, pin, nil)
	must(t, err)
	output, err := exec.Command(filepath.Join(entry.Dir, pkg.Program)).Output()
	if want := pkg.VersionPrefix + " " + ref.Version + "\n"; err != nil || string(output) != want {
		t.Fatalf("the program printed %q (%v), want %q", output, err, want)
	}
	if digest, err := host.TreeDigest(entry.Dir); err != nil || digest != entry.Digest {
		t.Fatalf("the folder's digest is %s (%v), but the entry's is %s", digest, err, entry.Digest)
	}
	wantEmpty(t, cache, tmpDir)
	return entry
}

// refuse expects a fetch to fail and to leave nothing.
func refuse(t *testing.T, cache *Cache, ref model.ArtifactRef, pin string, code api.Code, phrases ...string) error {
	t.Helper()
	_, err := cache.Fetch(t.Context(), tool(), ref, here, pin, nil)
	wantError(t, err, code, phrases...)
	wantEmpty(t, cache, tmpDir, softwareDir, downloadsDir, indexDir)
	return err
}

func wantError(t *testing.T, err error, code api.Code, phrases ...string) {
	t.Helper()
	if !api.HasCode(err, code) {
		t.Fatalf("got error %#v, want one with the code %s", err, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error lacks %q:\n%v", phrase, err)
		}
	}
}

func wantEmpty(t testing.TB, cache *Cache, folders ...string) {
	t.Helper()
	for _, folder := range folders {
		if left, _ := os.ReadDir(cache.store.path(folder)); len(left) > 0 {
			t.Errorf("%s holds %v", folder, left)
		}
	}
}

func wantNewest(t *testing.T, cache *Cache, series string, source *api.Source, want string) {
	t.Helper()
	if got, err := cache.NewestPatch(t.Context(), tool(), series, source); got != want || err != nil {
		t.Errorf("the newest of %s is %q (%v), want %s", series, got, err, want)
	}
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
