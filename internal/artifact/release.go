package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A release is the makers' own download, checked against the checksums that they publish.
type release struct {
	cache  *Cache
	recipe Release
}

func (c *Cache) newRelease(recipe Release) release {
	if mirror := lookup(c.options.Environ, recipe.MirrorVariable); mirror != "" {
		recipe.Base, recipe.Attic = mirror, ""
	}
	return release{cache: c, recipe: recipe}
}

func (release) String() string { return string(api.SourceRelease) }

// The origin holds the address, so that one mirror's files are never taken for another's.
func (r release) origin(Package) string { return "release " + redactURL(r.recipe.Base) }

func (release) canGive(pin string) bool { return sumOfPin(pin) != "" }

func (r release) check(ctx context.Context, job job) error {
	_, err := r.locate(ctx, job)
	return r.advise(err)
}

func (r release) obtain(ctx context.Context, job job, scratch scratch) (string, error) {
	archive := download{cache: r.cache, address: r.address(r.recipe.Base, r.recipe.Archive, job), sum: sumOfPin(job.pin)}
	if archive.sum == "" || !archive.kept() {
		var err error
		if archive, err = r.locate(ctx, job); err != nil {
			return "", r.advise(err)
		}
	}
	pin := pinOfSum(archive.sum)
	if err := job.checkPin(r, pin); err != nil {
		return "", err
	}
	if r.recipe.Lone {
		job.pkg.ShipsWith, archive.unshared = "", true
	}
	return pin, r.advise(archive.unpack(ctx, job, scratch))
}

func (r release) newest(ctx context.Context, pkg Package, series model.Version) (string, error) {
	patches, err := r.probe(ctx, pkg, series)
	switch {
	case err != nil:
		return "", r.advise(err)
	case len(patches) == 0:
		return "", unknownVersion(series, releaseChoices(pkg, series, nil))
	}
	return newestOf(series, patches), nil
}

// probe finds a series' newest patches by asking for their checksums, since neither the makers'
// site nor a mirror has a plain list. It climbs from the known patch, and descends if the site
// has none of those.
func (r release) probe(ctx context.Context, pkg Package, series model.Version) ([]model.Version, error) {
	// Makers skip a number now and then, and a mirror may answer yes to everything.
	const maxGap, maxClimb = 2, 100
	start := 0
	for _, known := range patchesOf(series, knownVersions(pkg)) {
		start = known.Patch
	}
	var found []model.Version
	last := start - 1
	try := func(patch int) error {
		version := model.Version{Major: series.Major, Minor: series.Minor, Patch: patch}
		_, _, err := r.sums(ctx, job{version: version, os: "linux", arch: "amd64"})
		if err == nil {
			found, last = append(found, version), patch
		} else if !isAbsent(err) {
			return err
		}
		return nil
	}
	for patch := start; patch <= last+1+maxGap && patch < start+maxClimb; patch++ {
		if err := try(patch); err != nil {
			return nil, err
		}
	}
	for patch := start - 1; patch >= 0 && len(found) == 0; patch-- {
		if err := try(patch); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// releaseChoices adds the known patches of the other series to those found in this one.
func releaseChoices(pkg Package, series model.Version, found []model.Version) []model.Version {
	for _, known := range knownVersions(pkg) {
		if known.Series() != series.Series() {
			found = append(found, known)
		}
	}
	return found
}

func (r release) locate(ctx context.Context, job job) (download, error) {
	sums, site, err := r.sums(ctx, job)
	if isAbsent(err) && r.hasVersion(ctx, job) {
		return download{}, &miss{absent: true, reason: "there is no build for " + job.platform(), remedy: "Name a source that has one."}
	}
	if isAbsent(err) {
		found, _ := r.probe(ctx, job.pkg, job.version) // The version is unknown, with or without choices.
		return download{}, unknownVersion(job.version, releaseChoices(job.pkg, job.version, found))
	}
	if err != nil {
		return download{}, err
	}
	name := path.Base(r.expand(r.recipe.Archive, job))
	if sums[name] == "" {
		return download{}, &miss{
			absent: true,
			reason: fmt.Sprintf("there is no build for %s: the published checksums do not list %s", job.platform(), name),
			remedy: "Name a source that has one.",
		}
	}
	return download{cache: r.cache, address: r.address(site, r.recipe.Archive, job), sum: sums[name]}, nil
}

// hasVersion tells a missing platform from a missing version, where each platform has its own checksums.
func (r release) hasVersion(ctx context.Context, wanted job) bool {
	usual := job{version: wanted.version, os: "linux", arch: "amd64"}
	if r.expand(r.recipe.Sums, usual) == r.expand(r.recipe.Sums, wanted) {
		return false
	}
	_, _, err := r.sums(ctx, usual)
	return err == nil
}

// sums returns the published checksums by file name, and the site that has them.
func (r release) sums(ctx context.Context, job job) (sums map[string]string, site string, err error) {
	sums, err = r.sumsAt(ctx, r.recipe.Base, job)
	if _, missed := errors.AsType[*miss](err); !missed || r.recipe.Attic == "" {
		return sums, r.recipe.Base, err
	}
	sums, err = r.sumsAt(ctx, r.recipe.Attic, job)
	return sums, r.recipe.Attic, err
}

func (r release) sumsAt(ctx context.Context, site string, job job) (map[string]string, error) {
	const maxList = 1 << 20
	if !isWebAddress(site) {
		return nil, api.Errorf(api.CodeInvalid, "%s is not an http or https address", r.recipe.MirrorVariable).WithRemedy("Correct it, or unset it.")
	}
	address := r.address(site, r.recipe.Sums, job)
	var list []byte
	err := r.cache.web.get(ctx, address, func(body io.Reader, _ int64) (err error) {
		list, err = io.ReadAll(io.LimitReader(body, maxList))
		return err
	})
	if err != nil {
		return nil, err
	}
	sums := parseSums(string(list))
	if bare := strings.TrimSpace(string(list)); isSum(bare) && strings.HasPrefix(r.recipe.Sums, r.recipe.Archive) {
		sums[path.Base(r.expand(r.recipe.Archive, job))] = bare
	}
	if len(sums) == 0 {
		return nil, &miss{reason: redactURL(address) + " is not a list of checksums"}
	}
	return sums, nil
}

func (r release) address(site, pattern string, job job) string {
	address, _ := url.JoinPath(site, r.expand(pattern, job)) // sumsAt refuses a malformed site.
	return address
}

func (r release) expand(pattern string, job job) string {
	arch := cmp.Or(r.recipe.Arches[job.arch], job.arch)
	return strings.NewReplacer(versionField, job.version.String(), "{os}", job.os, "{arch}", arch).Replace(pattern)
}

func (r release) advise(err error) error {
	if failure, ok := errors.AsType[*miss](err); ok && failure.remedy == "" {
		failure.remedy = fmt.Sprintf("Check the network, set %s to a mirror, or name another source.", r.recipe.MirrorVariable)
	}
	return err
}
