package artifact

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

func load(t *testing.T, cache *Cache, pkg Package, ref model.ArtifactRef) Cargo {
	t.Helper()
	cargo, err := cache.Load(t.Context(), pkg, ref, here, "")
	must(t, err)
	return cargo
}

func bundleOf(t *testing.T, cargo ...Cargo) []byte {
	t.Helper()
	var bundle bytes.Buffer
	must(t, WriteBundle(t.Context(), &bundle, cargo))
	return bundle.Bytes()
}

func importInto(t *testing.T, cache *Cache, cargo ...Cargo) {
	t.Helper()
	_, err := cache.Import(t.Context(), bytes.NewReader(bundleOf(t, cargo...)))
	must(t, err)
}

func TestABundleStandsInForEverySource(t *testing.T) {
	site := newSite(t)
	site.publish(t, "1.2.4", "")
	near := newCache(t, site.mirror())
	address := site.put("/tool", []byte(script("tool", "1.3.0")))
	cargo := []Cargo{
		load(t, near, tool(), ref("1.2.4", nil)), load(t, near, companion(), ref("1.2.4", nil)), load(t, near, tool(), ref("1.3.0", address)),
		load(t, near, tool(), ref("1.4.1", fromPath(write(t, filepath.Join(t.TempDir(), "vendor", "tool"), script("tool", "1.4.1"))))),
	}
	if !bytes.Equal(bundleOf(t, cargo...), bundleOf(t, cargo...)) {
		t.Error("the same cargo gave two bundles")
	}
	site.Close()

	other := newSite(t)
	far, moved := newCache(t, other.mirror()), fromPath(filepath.Join(t.TempDir(), "vendor", "tool"))
	importInto(t, far, cargo...)
	importInto(t, far, cargo...)
	wantNewest(t, far, "1.2", nil, "1.2.4")
	wantNewest(t, far, "1.4", moved, "1.4.1")
	fetch(t, far, companion(), ref("1.2.4", fromRelease()), "")
	for _, wanted := range []model.ArtifactRef{ref("1.2.4", nil), ref("1.3.0", address), ref("1.4.1", moved)} {
		must(t, far.Check(t.Context(), tool(), wanted, here))
		fetch(t, far, tool(), wanted, fetch(t, far, tool(), wanted, "").Pin)
	}
	if len(other.hits) > 0 {
		t.Errorf("the far side asked for %v", other.hits)
	}

	wantError(t, far.Check(t.Context(), tool(), ref("1.2.4", fromRegistry()), here), api.CodeFailed, "registry")
	wantError(t, far.Check(t.Context(), tool(), ref("1.4.1", fromPath(moved.Path+"-typo")), here), api.CodeInvalid, "cannot read the source")
	write(t, moved.Path, script("tool", "1.4.1")+"# rebuilt\n")
	if fetch(t, far, tool(), ref("1.4.1", moved), "").Digest == cargo[3].Digest {
		t.Error("the bundle won over a path that exists")
	}
}

func TestADamagedOrHostileBundleLeavesNothing(t *testing.T) {
	cargo := load(t, newCache(t), tool(), ref("1.2.3", fromPath(write(t, filepath.Join(t.TempDir(), "tool"), script("tool", "1.2.3")))))
	whole, top := bundleOf(t, cargo), "software/"+cargo.Digest
	program := packed{name: top + "/tool", content: script("tool", "1.2.3")}
	forge := func(edit func(*contents), files ...packed) []byte {
		index := contents{Format: bundleFormat, Cargo: []Cargo{cargo}}
		if edit != nil {
			edit(&index)
		}
		data, err := json.Marshal(index)
		must(t, err)
		return tarGz(t, append([]packed{{name: bundleIndex, content: string(data)}}, files...)...)
	}
	linked := t.TempDir()
	must(t, os.Symlink("../../index", filepath.Join(linked, "tool")))
	linkedDigest, err := host.TreeDigest(linked)
	must(t, err)
	flipped := bytes.Clone(whole)
	flipped[len(flipped)-6] ^= 1

	for name, c := range map[string]struct {
		bundle []byte
		says   string
	}{
		"empty":           {nil, "not a bundle"},
		"text":            {[]byte("apiVersion: v1\n"), "not a bundle"},
		"another archive": {tarGz(t, program), "not a bundle"},
		"cut":             {whole[:len(whole)-4], "cut short"},
		"flipped bit":     {flipped, "checksum"},
		"trailing bytes":  {append(bytes.Clone(whole), "and some more bytes"...), "damaged"},
		"later format":    {forge(func(c *contents) { c.Format = 2 }, program), "format 2"},
		"missing files":   {forge(nil), "lacks the files of tool"},
		"other content":   {forge(nil, packed{name: program.name, content: "x"}), "do not match"},
		"bomb":            {forge(nil, packed{name: program.name, content: strings.Repeat("0", 1<<20)}), "more than the limit"},
		"climbing name":   {forge(nil, packed{name: "../../x"}), "outside"},
		"absolute link":   {forge(nil, packed{name: top + "/x", symlink: "/etc"}), "outside"},
		"linked folder":   {forge(nil, packed{name: "x/tool", content: program.content}, packed{name: top, symlink: "../x"}), "lacks"},
		"link to the cache": {
			forge(func(c *contents) { c.Cargo[0].Digest = linkedDigest }, packed{name: "software/" + linkedDigest + "/tool", symlink: "../../index"}), "leads out",
		},
		"climbing package":  {forge(func(c *contents) { c.Cargo[0].Package = "../x" }, program), "malformed"},
		"climbing platform": {forge(func(c *contents) { c.Cargo[0].Platform = "../.." }, program), "malformed"},
		"terminal codes":    {forge(func(c *contents) { c.Cargo[0].Source = "\x1b[2J" }, program), "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			cache := newCache(t)
			_, err := cache.Import(t.Context(), bytes.NewReader(c.bundle))
			wantError(t, err, api.CodeInvalid, c.says)
			wantEmpty(t, cache, tmpDir, softwareDir, indexDir)
		})
	}
	cache := newCache(t)
	for size := range len(whole) {
		_, err := cache.Import(t.Context(), bytes.NewReader(whole[:size]))
		wantError(t, err, api.CodeInvalid)
	}
}

func TestDamagedSoftwareIsNotBundled(t *testing.T) {
	cargo := load(t, newCache(t), tool(), ref("1.2.3", fromPath(write(t, filepath.Join(t.TempDir(), "tool"), script("tool", "1.2.3")))))
	write(t, filepath.Join(cargo.Dir, "stray"), "")
	wantError(t, WriteBundle(t.Context(), new(bytes.Buffer), []Cargo{cargo}), api.CodeFailed, "damaged in the cache")
}

func TestABundleCarriesAgentsOfOneRelease(t *testing.T) {
	cargo, err := newCache(t).LoadAgent(t.Context(), "v1.0.0", "linux/s390x", write(t, filepath.Join(t.TempDir(), "drover-linux-s390x"), "#!/bin/sh\n"))
	must(t, err)
	far := newCache(t)
	importInto(t, far, cargo)
	if program, err := os.ReadFile(far.Agents("v1.0.0")["linux/s390x"]); string(program) != "#!/bin/sh\n" {
		t.Errorf("the agent is %q (%v)", program, err)
	}
	if other := far.Agents("v1.1.0"); len(other) > 0 {
		t.Errorf("another release got %v", other)
	}
}

func TestAFileIsKeptAsItIsAndKnownByItsContent(t *testing.T) {
	images := Package{Name: "images", File: "images.tar"}
	first, second := tarGz(t, packed{name: "index.json", content: "1"}), tarGz(t, packed{name: "index.json", content: "2"})
	path := filepath.Join(t.TempDir(), "app.tar")
	summed := func(content []byte) *api.Source {
		return &api.Source{Kind: api.SourcePath, Path: path, SHA256: sumOf(content)}
	}
	wantFile := func(cache *Cache, source *api.Source, want []byte) {
		t.Helper()
		entry, err := cache.Fetch(t.Context(), images, ref("1.0.0", source), "linux/s390x", "", nil)
		must(t, err)
		if got, err := os.ReadFile(filepath.Join(entry.Dir, images.File)); !bytes.Equal(got, want) {
			t.Errorf("got %q (%v)", got, err)
		}
	}
	cache := newCache(t)
	for _, content := range [][]byte{first, second} {
		write(t, path, string(content))
		if sum, err := cache.SumOf(t.Context(), images, ref("1.0.0", fromPath(path))); sum != sumOf(content) {
			t.Errorf("got the sum %q (%v)", sum, err)
		}
	}
	wantFile(cache, summed(first), first)
	wantFile(cache, summed(second), second)
	wantFile(newCache(t), newSite(t).put("/app.tar", first), first)
	wantError(t, newCache(t).Check(t.Context(), images, ref("1.0.0", summed(first)), here), api.CodeInvalid, "has changed", sumOf(second))
	wantError(t, cache.Check(t.Context(), images, ref("1.0.0", fromPath(t.TempDir())), here), api.CodeInvalid, "is not a file")

	far := newCache(t)
	importInto(t, far, load(t, cache, images, ref("1.0.0", summed(first))))
	importInto(t, far, load(t, cache, images, ref("1.0.0", summed(second))))
	must(t, os.Remove(path))
	wantFile(far, fromPath(path), second)
	wantFile(far, summed(first), first)
}

func TestAnEntryThatWasDeletedByHandIsNotChosen(t *testing.T) {
	site := newSite(t)
	site.publish(t, "1.2.3", "")
	site.publish(t, "1.2.4", "")
	near, far := newCache(t, site.mirror()), newCache(t, site.mirror())
	importInto(t, far, load(t, near, tool(), ref("1.2.3", nil)), load(t, near, tool(), ref("1.2.4", nil)))
	site.Close()
	for _, cache := range []*Cache{near, far} {
		must(t, os.RemoveAll(fetch(t, cache, tool(), ref("1.2.4", nil), "").Dir))
		wantNewest(t, cache, "1.2", nil, "1.2.3")
		fetch(t, cache, tool(), ref("1.2.3", nil), "")
	}
}
