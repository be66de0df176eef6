package artifact

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/testenv"
)

func packaged() Package {
	pkg := tool()
	pkg.Release, pkg.Go = nil, nil
	pkg.Apt = &Apt{Packages: []string{"tool"}, Least: "1.1", Programs: map[string]string{"tool": "usr/bin/tool"}}
	return pkg
}

// A repository is a folder that apt takes for its only one.
type repository struct{ dir string }

func newRepository(t *testing.T) repository {
	_, err := exec.LookPath("apt-get")
	testenv.Need(t, err == nil, "apt-get is not on PATH")
	r := repository{t.TempDir()}
	write(t, filepath.Join(r.dir, "etc", "sources.list"), "deb [trusted=yes] copy:"+r.dir+" ./\n")
	write(t, filepath.Join(r.dir, "apt.conf"), fmt.Sprintf("Dir::Etc %q;\nAPT::Sandbox::User \"root\";\nAPT::Update::Post-Invoke {%q;};\n",
		filepath.Join(r.dir, "etc"), "touch "+filepath.Join(r.dir, "hooked")))
	return r
}

func (r repository) cache(t *testing.T) *Cache {
	return New(t.TempDir(), "", Options{Environ: offline("APT_CONFIG=" + filepath.Join(r.dir, "apt.conf")), Backoff: time.Millisecond})
}

// offer makes these the versions of tool that it has. Each one's program prints the version and the note.
func (r repository) offer(t *testing.T, note string, versions ...string) {
	var index strings.Builder
	for _, version := range versions {
		tree, name := t.TempDir(), "tool_"+version+"_all.deb"
		control := "Package: tool\nVersion: " + version + "\nArchitecture: all\nMaintainer: none\nDescription: none\n"
		write(t, filepath.Join(tree, "DEBIAN", "control"), control)
		write(t, filepath.Join(tree, "bin", "tool"), script("tool", version+note))
		build := exec.Command("dpkg-deb", "--nocheck", "-Znone", "--build", tree, filepath.Join(r.dir, name))
		build.Env = append(os.Environ(), "SOURCE_DATE_EPOCH=1000000000")
		must(t, build.Run())
		data, err := os.ReadFile(filepath.Join(r.dir, name))
		must(t, err)
		fmt.Fprintf(&index, "%sFilename: ./%s\nSize: %d\nSHA256: %s\n\n", control, name, len(data), sumOf(data))
	}
	write(t, filepath.Join(r.dir, "Packages"), index.String())
}

func TestAptHoldsAPinUntilTheDistributionDropsIt(t *testing.T) {
	r := newRepository(t)
	get := func(cache *Cache, pin, want string) Entry {
		t.Helper()
		entry, err := cache.Fetch(t.Context(), packaged(), ref("1.2.3", nil), here, pin, nil)
		must(t, err)
		output, err := exec.Command(filepath.Join(entry.Dir, "tool")).Output()
		if entry.Artifact().Version != want || string(output) != "tool Version: "+want+"\n" {
			t.Errorf("got %+v, which printed %q (%v); want %s", entry, output, err, want)
		}
		return entry
	}
	r.offer(t, "", "1.5-2")
	first := get(r.cache(t), "", "1.5-2")
	if _, err := os.Stat(filepath.Join(r.dir, "hooked")); err == nil {
		t.Error("the system's hook ran")
	}
	r.offer(t, "", "1.5-2", "1.5-3")
	get(r.cache(t), first.Pin, "1.5-2")

	r.offer(t, " changed", "1.5-2")
	_, err := r.cache(t).Fetch(t.Context(), packaged(), ref("1.2.3", nil), here, first.Pin, nil)
	wantError(t, err, api.CodeInvalid, "has changed since it was first used")

	r.offer(t, "", "1.5-3")
	later := r.cache(t)
	get(later, first.Pin, "1.5-3")
	far := newCache(t, "PATH=")
	importInto(t, far, load(t, later, packaged(), ref("1.2.3", nil)))
	get(far, first.Pin, "1.5-3")

	r.offer(t, "", "1.5-1")
	get(later, first.Pin, "1.5-3")
	_, err = r.cache(t).Fetch(t.Context(), packaged(), ref("1.2.3", nil), here, first.Pin, nil)
	wantError(t, err, api.CodeFailed, "only the older 1.5-1")
}

func TestAptSaysWhyItCannotServe(t *testing.T) {
	wanted := ref("1.2.3", nil)
	wantError(t, newCache(t, "PATH=").Check(t.Context(), packaged(), wanted, here), api.CodeFailed, "apt-get command is not on PATH", "drover artifact bundle")

	r := newRepository(t)
	wantError(t, r.cache(t).Check(t.Context(), packaged(), wanted, here), api.CodeFailed, "Failed to fetch")
	r.offer(t, "", "1.0-1")
	wantError(t, r.cache(t).Check(t.Context(), packaged(), wanted, here), api.CodeInvalid, "tool=1.0-1, and 1.1 or later is needed")
	wantError(t, r.cache(t).Check(t.Context(), packaged(), wanted, "darwin/arm64"), api.CodeInvalid, "no build for darwin/arm64")
}
