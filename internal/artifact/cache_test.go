package artifact

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
)

func TestConcurrentFetchesDownloadOnce(t *testing.T) {
	site, dir := newSite(t), t.TempDir()
	archive := site.publish(t, "1.2.3", "")
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if _, err := New(dir, "release", Options{Environ: offline(site.mirror())}).Fetch(t.Context(), tool(), ref("1.2.3", nil), here, "", nil); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if lists, archives := site.count("/v1.2.3/SHA256SUMS"), site.count(archive); lists != 1 || archives != 1 {
		t.Errorf("read the checksums %d times and the archive %d times", lists, archives)
	}
}

func TestWaitingFetchEndsWithItsContextAndSparesTheOwner(t *testing.T) {
	cache := newCache(t)
	job, err := newJob(tool(), "1.2.3", here, "")
	must(t, err)
	owner, err := cache.store.begin(t.Context(), job.key(), func() {})
	must(t, err)
	defer owner.end()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var said string
	_, err = cache.Fetch(ctx, tool(), ref("1.2.3", nil), here, "", func(text string) { said = text; cancel() })
	if !errors.Is(err, context.Canceled) || !strings.Contains(said, "waiting for another fetch") {
		t.Errorf("got %v after %q", err, said)
	}
	if _, err := os.Stat(owner.dir); err != nil {
		t.Errorf("a live workspace was swept: %v", err)
	}
}

func TestDamageIsMended(t *testing.T) {
	overwrite := func(name, content string) error {
		return errors.Join(os.Chmod(name, 0o755), os.WriteFile(name, []byte(content), 0o755))
	}
	for name, damage := range map[string]func(cache *Cache, entry Entry) error{
		"same size":    func(_ *Cache, e Entry) error { return overwrite(e.Dir+"/tool", script("tool", "6.6.6")) },
		"emptied":      func(_ *Cache, e Entry) error { return overwrite(e.Dir+"/tool", "") },
		"file gone":    func(_ *Cache, e Entry) error { return os.Remove(e.Dir + "/tool") },
		"folder gone":  func(_ *Cache, e Entry) error { return os.RemoveAll(e.Dir) },
		"file added":   func(_ *Cache, e Entry) error { return os.WriteFile(e.Dir+"/more", nil, 0o644) },
		"not runnable": func(_ *Cache, e Entry) error { return os.Chmod(e.Dir+"/tool", 0o444) },
		"record": func(c *Cache, _ Entry) error {
			records, _ := filepath.Glob(c.store.path(indexDir, "*", "*"))
			return overwrite(records[0], "{")
		},
		"download too": func(c *Cache, e Entry) error {
			return errors.Join(os.RemoveAll(e.Dir), overwrite(c.store.downloadPath(strings.TrimPrefix(e.Pin, archivePin)), "x"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			site := newSite(t)
			site.publish(t, "1.2.3", "")
			cache := newCache(t, site.mirror())
			first := fetch(t, cache, tool(), ref("1.2.3", nil), "")
			must(t, damage(cache, first))
			if listed, err := cache.List(); len(listed) > 0 || err != nil {
				t.Errorf("listed %v (%v)", listed, err)
			}
			if mended := fetch(t, cache, tool(), ref("1.2.3", nil), first.Pin); mended != first {
				t.Errorf("got %+v, want %+v", mended, first)
			}
		})
	}
}

func TestCopiedCacheNeedsNoSource(t *testing.T) {
	program, cache := write(t, t.TempDir()+"/tool", script("tool", "1.2.3")), newCache(t)
	first := fetch(t, cache, tool(), ref("1.2.3", fromPath(program)), "")
	must(t, os.Remove(program))

	copied := newCache(t)
	must(t, os.CopyFS(copied.store.dir, os.DirFS(cache.store.dir)))
	entry := fetch(t, copied, tool(), ref("1.2.3", fromPath(program)), first.Pin)
	for _, dir := range []string{first.Dir, entry.Dir} {
		if info, err := os.Stat(dir + "/tool"); err != nil || info.Mode() != 0o555 || !info.ModTime().Equal(time.Unix(sealedAt, 0)) {
			t.Errorf("the program in %s is not sealed: %v, %v", dir, info, err)
		}
	}
}

func TestListIsInOrderOfVersion(t *testing.T) {
	site := newSite(t)
	cache := newCache(t, site.mirror())
	if listed, err := cache.List(); len(listed) > 0 || err != nil {
		t.Errorf("a new cache lists %v (%v)", listed, err)
	}
	site.publish(t, "1.2.10", "")
	site.publish(t, "1.2.9", "")
	later, earlier := fetch(t, cache, tool(), ref("1.2.10", nil), ""), fetch(t, cache, tool(), ref("1.2.9", nil), "")
	if listed, err := cache.List(); err != nil || len(listed) != 2 || listed[0] != earlier || listed[1] != later {
		t.Errorf("listed %+v (%v)", listed, err)
	}
}

func TestUnusableCacheFolder(t *testing.T) {
	program := write(t, t.TempDir()+"/tool", script("tool", "1.2.3"))
	_ = refuse(t, New(program+"/cache", "", Options{}), ref("1.2.3", fromPath(program)), "", api.CodeFailed, "cannot use the artifact cache "+program, "DROVER_CACHE")
}

func BenchmarkCacheHit(b *testing.B) {
	site := newSite(b)
	site.publish(b, "1.2.3", "")
	cache := newCache(b, site.mirror())
	pin := fetch(b, cache, tool(), ref("1.2.3", nil), "").Pin
	for b.Loop() {
		_, err := cache.Fetch(b.Context(), tool(), ref("1.2.3", nil), here, pin, nil)
		must(b, err)
	}
}
