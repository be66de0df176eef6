package artifact

import (
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestReleaseIsDownloadedOnceAndThenNeedsNoNetwork(t *testing.T) {
	site := newSite(t)
	archive := site.publish(t, "1.2.3", "")
	cache := newCache(t, site.mirror())
	wanted := ref("1.2.3", fromRelease())

	must(t, cache.Check(t.Context(), tool(), wanted, here))
	if site.count(archive) != 0 {
		t.Error("Check downloaded the archive")
	}
	first := fetch(t, cache, tool(), wanted, "")
	if first.Source != "release" || first.Pin != "sha256:"+sumOf(site.files[archive]) || first.Bytes != int64(len(script("tool", "1.2.3"))) {
		t.Errorf("got entry %+v", first)
	}
	fetch(t, cache, companion(), wanted, "")
	if hits := site.count(archive); hits != 1 {
		t.Errorf("the archive was downloaded %d times for two packages", hits)
	}

	site.Close()
	must(t, cache.Check(t.Context(), tool(), wanted, here))
	for _, pin := range []string{"", first.Pin} {
		if again := fetch(t, cache, tool(), wanted, pin); again != first {
			t.Errorf("got %+v, want %+v", again, first)
		}
	}
}

func TestReleaseSaysWhatItHasInstead(t *testing.T) {
	site := newSite(t)
	for _, version := range []string{"1.1.2", "1.2.3", "1.2.4", "1.2.6", "1.3.0"} {
		site.publish(t, version, "")
	}
	cache := newCache(t, site.mirror())
	wantError(t, cache.Check(t.Context(), tool(), ref("1.2.99", fromRelease()), here), api.CodeInvalid, "unknown version 1.2.99", "1.2.3, 1.2.4, 1.2.6")
	wantError(t, cache.Check(t.Context(), tool(), ref("1.2.3", fromRelease()), "linux/mips"), api.CodeInvalid, "no build for linux/mips")

	wantNewest(t, cache, "1.2", fromRelease(), "1.2.6")
	wantNewest(t, cache, "1.1", fromRelease(), "1.1.2")
	wantNewest(t, cache, "v1.3", fromRelease(), "1.3.0")
	_, err := cache.NewestPatch(t.Context(), tool(), "1.9", fromRelease())
	wantError(t, err, api.CodeInvalid, "unknown version 1.9", "1.2.3")
}

func TestNewestPatchWithoutASourceThatAnswers(t *testing.T) {
	site := newSite(t)
	site.publish(t, "1.2.4", "")
	cache := newCache(t, site.mirror())
	fetch(t, cache, tool(), ref("1.2.4", nil), "")
	site.Close()

	wantNewest(t, cache, "1.2", nil, "1.2.4")
	wantNewest(t, cache, "1.1", nil, "1.1.5")
	wantNewest(t, cache, "1.2", fromURL(site.URL, nil), "1.2.3")
	_, err := cache.NewestPatch(t.Context(), tool(), "1.9", fromURL(site.URL, nil))
	wantError(t, err, api.CodeFailed, "with its patch number")
}

func TestReplacedReleaseIsRefusedAfterTheCacheIsWiped(t *testing.T) {
	site := newSite(t)
	site.publish(t, "1.2.3", "first")
	cache := newCache(t, site.mirror())
	first := fetch(t, cache, tool(), ref("1.2.3", nil), "")

	must(t, os.RemoveAll(cache.store.dir))
	fetch(t, cache, tool(), ref("1.2.3", nil), first.Pin)

	must(t, os.RemoveAll(cache.store.dir))
	archive := site.publish(t, "1.2.3", "second")
	_ = refuse(t, cache, ref("1.2.3", nil), first.Pin, api.CodeInvalid, "has changed", first.Pin, sumOf(site.files[archive]), "Put the original back")
}

func TestEverySourceThatFailsGivesItsReason(t *testing.T) {
	portal := newSite(t)
	portal.put("/v1.2.3/SHA256SUMS", []byte("<html>Please log in</html>"))
	_ = refuse(t, newCache(t, portal.mirror()), ref("1.2.3", nil), "", api.CodeFailed,
		"release: "+portal.URL+"/v1.2.3/SHA256SUMS is not a list of checksums", "registry: ", "GOPROXY=off", "TOOL_MIRROR")
	_ = refuse(t, newCache(t, "TOOL_MIRROR=mirror.test/tool"), ref("1.2.3", nil), "", api.CodeInvalid, "TOOL_MIRROR is not an http")
}

func TestOneMirrorsFilesAreNotTakenForAnothers(t *testing.T) {
	site := newSite(t)
	site.publish(t, "1.2.3", "")
	cache := newCache(t, site.mirror())
	fetch(t, cache, tool(), ref("1.2.3", fromRelease()), "")

	other := New(cache.store.dir, "", Options{Environ: offline(newSite(t).mirror())})
	wantError(t, other.Check(t.Context(), tool(), ref("1.2.3", fromRelease()), here), api.CodeInvalid, "unknown version")
}

func TestBadDefaultSourcesMatterOnlyWhereTheyApply(t *testing.T) {
	program := write(t, t.TempDir()+"/tool", script("tool", "1.2.3"))
	for text, phrase := range map[string]string{"relase": `did you mean "release"?`, "release,,registry": "choose from", "https://me:hunter2@a.test/x": "source field"} {
		cache := New(t.TempDir(), text, Options{Environ: offline()})
		if err := refuse(t, cache, ref("1.2.3", nil), "", api.CodeInvalid, "DROVER_SOURCES", phrase); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows a password: %v", err)
		}
		fetch(t, cache, tool(), ref("1.2.3", fromPath(program)), "")
	}
}
