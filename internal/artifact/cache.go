package artifact

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Options tune a cache. The zero value is right for ordinary use.
type Options struct {
	// Environ is the environment of go, mvn, micromamba and apt-get, and names mirrors. Default os.Environ().
	Environ []string
	// Stall is how long a download may bring nothing before it is given up. Default 30s.
	Stall time.Duration
	// Backoff is the pause before a failed request is first repeated. Default 500ms.
	Backoff time.Duration
	// MaxBytes caps a download, and what an archive unpacks to. Default 4 GiB.
	MaxBytes int64
}

// A Cache is a folder of software. It is safe for concurrent use, also by several processes.
//
// Its errors are api.CodeInvalid for what the manifest got wrong, such as an unknown version or
// a checksum, and api.CodeFailed for a source out of reach or a full disk. A context's end gives
// the context's error.
type Cache struct {
	store    store
	defaults string
	options  Options
	web      *web
}

// New does no I/O. An empty dir is the user's cache folder. defaultSources is the text of
// DROVER_SOURCES, and may be empty.
func New(dir, defaultSources string, options Options) *Cache {
	if options.Environ == nil {
		options.Environ = os.Environ()
	}
	options.Stall = cmp.Or(options.Stall, 30*time.Second)
	options.Backoff = cmp.Or(options.Backoff, 500*time.Millisecond)
	options.MaxBytes = cmp.Or(options.MaxBytes, 4<<30)
	return &Cache{store: newStore(dir), defaults: defaultSources, options: options, web: newWeb(options)}
}

// Check says at plan time why the software cannot be had for the platform, which is OS/ARCH.
// It downloads no software, and asks nobody about what is cached. A path must be there even if
// the cache has a copy, so software that is already pinned needs Fetch alone.
func (c *Cache) Check(ctx context.Context, pkg Package, ref model.ArtifactRef, platform string) error {
	job, sources, err := c.prepare(pkg, ref, platform, "")
	if err != nil {
		return err
	}
	if _, ok := c.cached(job, sources); ok {
		return nil
	}
	return c.explain(ctx, tryEach(ctx, job.String(), sources, func(from source) error {
		return from.check(ctx, job)
	}))
}

// NewestPatch returns the newest version of a series, such as 3.6, that the source offers. If no
// source can say, it is the newest in the cache, or else the package's known one. No source is
// asked about a series that a bundle brought.
func (c *Cache) NewestPatch(ctx context.Context, pkg Package, series string, source *api.Source) (string, error) {
	wanted, err := model.ParseVersion(series)
	if err != nil {
		return "", api.Errorf(api.CodeInvalid, "%s: %v", pkg.Name, err)
	}
	if wanted.Patch >= 0 {
		return wanted.String(), nil
	}
	sources, err := c.sources(pkg, source)
	if err != nil {
		return "", err
	}
	if patch := newestOf(wanted, c.importedVersions(pkg, sources)); patch != "" {
		return patch, nil
	}
	newest, err := askNewest(ctx, pkg, wanted, sources)
	if isUnreachable(err) {
		patch := cmp.Or(newestOf(wanted, c.cachedVersions(pkg, sources)), newestOf(wanted, knownVersions(pkg)))
		if patch != "" {
			return patch, nil
		}
	}
	return newest, c.explain(ctx, err)
}

func askNewest(ctx context.Context, pkg Package, series model.Version, sources []source) (newest string, err error) {
	err = tryEach(ctx, pkg.Name+" "+series.String(), sources, func(from source) (err error) {
		newest, err = from.newest(ctx, pkg, series)
		return err
	})
	return newest, err
}

// Fetch returns the software, from the cache if it can. pin is empty at first use, and Entry.Pin
// ever after. progress may be nil, and is not called for what is cached.
func (c *Cache) Fetch(ctx context.Context, pkg Package, ref model.ArtifactRef, platform, pin string, progress func(string)) (Entry, error) {
	job, sources, err := c.prepare(pkg, ref, platform, pin)
	if err != nil {
		return Entry{}, err
	}
	if progress != nil {
		job.progress = progress
	}
	c.store.sweep()
	if entry, ok := c.cached(job, sources); ok {
		return entry, nil
	}
	entry, err := c.fill(ctx, job, sources)
	return entry, c.explain(ctx, err)
}

// List returns what the cache holds intact, by package, version and platform.
func (c *Cache) List() ([]Entry, error) {
	records, err := c.store.allRecords()
	if err != nil {
		return nil, c.store.explain(err)
	}
	var entries []Entry
	for _, record := range records {
		if c.store.intact(record) {
			entries = append(entries, record.Entry)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		first, _ := model.ParseVersion(a.Version)
		second, _ := model.ParseVersion(b.Version)
		return cmp.Or(cmp.Compare(a.Package, b.Package), first.Compare(second),
			cmp.Compare(a.Platform, b.Platform), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Digest, b.Digest))
	})
	return slices.Compact(entries), nil
}

func (c *Cache) prepare(pkg Package, ref model.ArtifactRef, platform, pin string) (job, []source, error) {
	if pkg.File != "" && ref.Source != nil && ref.Source.SHA256 != "" {
		pin = archivePin + strings.ToLower(ref.Source.SHA256)
	}
	job, err := newJob(pkg, ref.Version, platform, pin)
	if err != nil {
		return job, nil, err
	}
	sources, err := c.sources(pkg, ref.Source)
	if err != nil || pin == "" {
		return job, sources, err
	}
	// Only the kind of source that gave a pin can reproduce it.
	sources = slices.DeleteFunc(sources, func(from source) bool { return !from.canGive(pin) })
	if len(sources) == 0 && ref.Source != nil {
		return job, nil, job.strandedPin()
	}
	return job, sources, nil
}

// cached finds an entry with the job's pin, or at first use one from any of the sources. What was
// fetched here comes before what a bundle brought.
func (c *Cache) cached(job job, sources []source) (Entry, bool) {
	records := c.store.records(job.key())
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.Imported, b.Imported) })
	var candidates, imported []record
	add := func(from []record, matches func(record) bool) {
		for _, record := range from {
			if matches(record) {
				candidates = append(candidates, record)
			}
		}
	}
	for _, from := range sources {
		origin := from.origin(job.pkg)
		add(records, func(r record) bool { return r.Origin == origin && (job.pin == "" || r.Pin == job.pin) })
		imported = append(imported, importedFor(records, from, job.pkg)...)
	}
	add(records, func(r record) bool { return r.Pin == job.pin })
	add(records, func(r record) bool { return job.pin != "" && r.Succeeds == job.pin })
	// Behind an air gap, only a bundle can bring the successors of the distribution's packages.
	add(imported, func(record) bool { return job.pin == "" || strings.HasPrefix(job.pin, aptPin) })
	for _, record := range candidates {
		if c.store.intact(record) {
			return record.Entry, true
		}
	}
	return Entry{}, false
}

func (c *Cache) cachedVersions(pkg Package, sources []source) []model.Version {
	records, _ := c.store.allRecords() // A cache that cannot be read holds nothing.
	var versions []model.Version
	for _, record := range records {
		offered := slices.ContainsFunc(sources, func(from source) bool { return from.origin(pkg) == record.Origin })
		if version, err := model.ParseVersion(record.Version); err == nil && offered && record.Package == pkg.Name && c.store.intact(record) {
			versions = append(versions, version)
		}
	}
	return versions
}

func (c *Cache) fill(ctx context.Context, job job, sources []source) (entry Entry, err error) {
	if len(sources) == 0 {
		return Entry{}, job.strandedPin()
	}
	work, err := c.store.begin(ctx, job.key(), func() { job.progress(fmt.Sprintf("waiting for another fetch of %s", job)) })
	if err != nil {
		return Entry{}, err
	}
	defer work.end()
	if entry, ok := c.cached(job, sources); ok {
		return entry, nil
	}
	err = tryEach(ctx, job.String(), sources, func(from source) (err error) {
		entry, err = c.fillFrom(ctx, job, from, work)
		return err
	})
	return entry, err
}

func (c *Cache) fillFrom(ctx context.Context, job job, from source, work *workspace) (Entry, error) {
	// The origin is read first, so that a path that changes meanwhile is read again next time.
	origin := from.origin(job.pkg)
	scratch, err := work.scratch()
	if err != nil {
		return Entry{}, err
	}
	pin, err := from.obtain(ctx, job, scratch)
	if err != nil {
		return Entry{}, err
	}
	build := buildOfPin(pin)
	job.anyVersion = build != ""
	if err := verify(ctx, job, from.String(), scratch.tree); err != nil {
		return Entry{}, err
	}
	entry := Entry{Package: job.pkg.Name, Version: job.version.String(), Platform: job.platform(), Source: from.String(), Pin: pin, Build: build}
	made := record{Entry: entry, Origin: origin}
	if pin != job.pin {
		made.Succeeds = job.pin
	}
	return c.store.commit(ctx, job.key(), made, scratch)
}

// explain turns any failure into one that callers can show.
func (c *Cache) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return c.store.explain(err)
	}
}

// lookup reads a variable from an environment in which, as for a process, the last value wins.
func lookup(environ []string, name string) string {
	for _, setting := range slices.Backward(environ) {
		if value, ok := strings.CutPrefix(setting, name+"="); ok {
			return value
		}
	}
	return ""
}
