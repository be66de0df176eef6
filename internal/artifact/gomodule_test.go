package artifact

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
)

// A proxy is a Go module proxy in a folder.
type proxy struct{ dir string }

func newProxy(t *testing.T, versions ...string) proxy {
	p := proxy{dir: t.TempDir()}
	write(t, p.file("list"), "v"+strings.Join(versions, "\nv")+"\n")
	for _, version := range versions {
		p.publish(t, version, "")
	}
	return p
}

func (p proxy) file(name string) string { return filepath.Join(p.dir, "example.test/tool/@v", name) }

// publish adds a module with a replace directive, as etcd's have. Its program imports only
// syscall, so that it builds quickly.
func (p proxy) publish(t *testing.T, version, comment string) {
	const goMod = "module example.test/tool\n\ngo 1.21\n\nreplace example.test/api => ../api\n"
	source := fmt.Sprintf("package main\n\nimport \"syscall\"\n\nfunc main() { syscall.Write(1, []byte(\"tool Version: %s\\n\")) } // %s\n", version, comment)
	top := "example.test/tool@v" + version
	write(t, p.file("v"+version+".info"), `{"Version": "v`+version+`"}`)
	write(t, p.file("v"+version+".mod"), goMod)
	write(t, p.file("v"+version+".zip"), string(zipped(t, packed{name: top + "/go.mod", content: goMod}, packed{name: top + "/main.go", content: source})))
}

// cache has an empty module cache of its own, and settings that would break a careless build.
func (p proxy) cache(t *testing.T, settings ...string) *Cache {
	modules := t.TempDir()
	t.Cleanup(func() {
		must(t, filepath.WalkDir(modules, func(name string, _ fs.DirEntry, _ error) error { return os.Chmod(name, 0o700) }))
	})
	return newCache(t, append(settings, "GOPROXY=file://"+p.dir, "GOMODCACHE="+modules, "GOFLAGS=-mod=vendor", "GOWORK=/nowhere/go.work", "GOOS=plan9")...)
}

func TestRegistryBuildsWhenTheReleaseIsOutOfReach(t *testing.T) {
	proxy := newProxy(t, "1.2.3")
	mirror := "TOOL_MIRROR=" + deadSite(t)
	cache := proxy.cache(t, mirror)
	wantError(t, cache.Check(t.Context(), tool(), ref("1.2.9", nil), here), api.CodeInvalid, "release: cannot read", "registry: unknown version 1.2.9; choose from 1.2.3")
	must(t, cache.Check(t.Context(), tool(), ref("1.2.3", nil), here))
	first := fetch(t, cache, tool(), ref("1.2.3", nil), "")
	if first.Source != "registry" || !strings.HasPrefix(first.Pin, "h1:") {
		t.Errorf("got entry %+v", first)
	}

	// Once the release can be had, neither the cached build nor the pin gives way to it.
	site := newSite(t)
	site.publish(t, "1.2.3", "")
	online := New(cache.store.dir, " release, registry ", Options{Environ: offline(site.mirror())})
	for _, entry := range []Entry{fetch(t, online, tool(), ref("1.2.3", nil), ""), fetch(t, proxy.cache(t, site.mirror()), tool(), ref("1.2.3", nil), first.Pin)} {
		if entry.Pin != first.Pin || site.count("/v1.2.3/SHA256SUMS") > 0 {
			t.Errorf("asked for the release, and got %+v", entry)
		}
	}

	proxy.publish(t, "1.2.3", "changed")
	_ = refuse(t, proxy.cache(t, mirror), ref("1.2.3", nil), first.Pin, api.CodeInvalid, "has changed", first.Pin)
}

func TestWrongChecksumDoesNotFallThrough(t *testing.T) {
	site := newSite(t)
	site.put(site.publish(t, "1.2.3", ""), []byte("damaged"))
	_ = refuse(t, newProxy(t, "1.2.3").cache(t, site.mirror()), ref("1.2.3", nil), "", api.CodeInvalid, "wrong checksum")
}

func TestRegistryBuildsForAnotherPlatform(t *testing.T) {
	arch := "arm64"
	if here == "linux/arm64" {
		arch = "amd64"
	}
	entry, err := newProxy(t, "1.2.3").cache(t).Fetch(t.Context(), tool(), ref("1.2.3", fromRegistry()), "linux/"+arch, "", nil)
	must(t, err)
	if got, _ := elfArch(filepath.Join(entry.Dir, "tool")); got != arch {
		t.Errorf("built for %q, want %s", got, arch)
	}
}

func TestRegistryOffersOnlyWhatItServes(t *testing.T) {
	proxy := newProxy(t, "1.1.0", "1.2.2", "1.2.10", "1.2.11", "1.2.12-rc.0", "1.3.0")
	must(t, os.Remove(proxy.file("v1.2.11.zip")))
	proxy.publish(t, "1.2.5", "served but not listed")
	cache := proxy.cache(t)

	wantNewest(t, cache, "1.2", fromRegistry(), "1.2.10")
	must(t, cache.Check(t.Context(), tool(), ref("1.2.5", fromRegistry()), here))
	_, err := cache.NewestPatch(t.Context(), tool(), "1.7", fromRegistry())
	wantError(t, err, api.CodeInvalid, "unknown version 1.7; choose from 1.1.0, 1.2.11, 1.3.0")
	_ = refuse(t, cache, ref("1.2.11", fromRegistry()), "", api.CodeFailed, "v1.2.11.zip")
}

func TestRegistryWithoutGo(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_ = refuse(t, newCache(t), ref("1.2.3", fromRegistry()), "", api.CodeFailed, "the go command is not on PATH", "Install Go")
}

// fakeGo puts a script in the place of the go command.
func fakeGo(t *testing.T, body string) {
	dir := t.TempDir()
	must(t, os.Chmod(write(t, dir+"/go", "#!/bin/sh\n"+body+"\n"), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func TestFailuresOfGoAreExplained(t *testing.T) {
	for _, test := range []struct {
		words, phrase string
		code          api.Code
	}{
		{"verifying example.test/tool@v1.2.3: checksum mismatch", "wrong checksum", api.CodeInvalid},
		{"go: write /x: no space left on device", "the disk is full", api.CodeFailed},
		{"go: reading https://hunter2:x@proxy.test/list?key=hunter2 failed: 500", "https://proxy.test/list failed", api.CodeFailed},
	} {
		fakeGo(t, "echo 'go: downloading x v1' >&2; echo '"+test.words+"' >&2; exit 1")
		failure := api.AsError(refuse(t, newCache(t), ref("1.2.3", fromRegistry()), "", test.code, test.phrase))
		if strings.Contains(failure.Message+failure.Log, "hunter2") {
			t.Errorf("the error shows a password: %+v", failure)
		}
	}
}

func TestSilentGoIsGivenUp(t *testing.T) {
	fakeGo(t, "exec sleep 600")
	cache := New(t.TempDir(), "", Options{Stall: 10 * time.Millisecond})
	_ = refuse(t, cache, ref("1.2.3", fromRegistry()), "", api.CodeFailed, "made no progress")
}
