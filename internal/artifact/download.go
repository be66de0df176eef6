package artifact

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A download is a file on the web with the checksum that it must have. It is the source
// {url, sha256}, and the last step of a release.
type download struct {
	cache        *Cache
	address, sum string
	// unshared says that no other package comes in it, so that it is not worth keeping.
	unshared bool
}

func (c *Cache) newURL(named api.Source) (source, error) {
	sum := strings.ToLower(named.SHA256)
	switch {
	case !isWebAddress(named.URL):
		return nil, api.Errorf(api.CodeInvalid, "the source's url is not an http or https address").
			WithRemedy("Correct it, or use source: {path} for a file on this computer.")
	case !isSum(sum):
		return nil, api.Errorf(api.CodeInvalid, "the source's sha256 is not 64 hexadecimal digits").
			WithRemedy("Give the checksum of %s as sha256sum prints it.", redactURL(named.URL))
	}
	return download{cache: c, address: named.URL, sum: sum}, nil
}

func (d download) String() string { return redactURL(d.address) }

func (d download) origin(Package) string { return archivePin + d.sum }

func (d download) canGive(pin string) bool { return pin == archivePin+d.sum }

func (d download) check(ctx context.Context, _ job) error {
	if _, err := os.Stat(d.cache.store.downloadPath(d.sum)); err == nil {
		return nil
	}
	return d.advise(d.cache.web.exists(ctx, d.address))
}

func (d download) newest(context.Context, Package, model.Version) (string, error) {
	return "", &miss{reason: "a URL lists no versions", remedy: "Write the version with its patch number."}
}

func (d download) obtain(ctx context.Context, job job, scratch scratch) (string, error) {
	return archivePin + d.sum, d.advise(d.unpack(ctx, job, scratch))
}

func (d download) advise(err error) error {
	if failure, ok := errors.AsType[*miss](err); ok {
		failure.reason = strings.Replace(failure.reason, d.String(), "the address", 1)
		failure.remedy = "Check the source's url and the network."
	}
	return err
}

// kept reports whether an earlier download is still there and sound.
func (d download) kept() bool {
	file, err := os.Open(d.cache.store.downloadPath(d.sum))
	if err != nil {
		return false
	}
	defer file.Close()
	sum := hashFor(d.sum)
	_, err = io.Copy(sum, file)
	return err == nil && hex.EncodeToString(sum.Sum(nil)) == d.sum
}

// unpack leaves a new download for the store to keep, since a package that ships in the same
// archive may be first needed in an emergency.
func (d download) unpack(ctx context.Context, job job, scratch scratch) error {
	file := d.cache.store.downloadPath(d.sum)
	if !d.kept() {
		file = filepath.Join(scratch.downloads, d.sum)
		if d.unshared || job.pkg.File != "" {
			file = filepath.Join(scratch.dir, d.sum)
		}
		err := d.cache.web.get(ctx, d.address, func(body io.Reader, size int64) error {
			return d.save(file, body, &meter{job: job, total: size})
		})
		if err != nil {
			return err
		}
	}
	return takeFromFile(ctx, job.pkg, d.String(), file, scratch, d.cache.options.MaxBytes)
}

func (d download) save(name string, body io.Reader, progress *meter) error {
	limit := d.cache.options.MaxBytes
	tooLarge := api.Errorf(api.CodeInvalid, "%s is larger than the limit of %s", d, megabytes(limit)).WithRemedy("Check the source's url.")
	if progress.total > limit {
		return tooLarge
	}
	progress.report()
	sum := hashFor(d.sum)
	size, err := writeFile(name, io.TeeReader(io.LimitReader(body, limit+1), io.MultiWriter(sum, progress)), 0o644)
	switch actual := hex.EncodeToString(sum.Sum(nil)); {
	case err != nil:
		return err
	case size > limit:
		return tooLarge
	case actual != d.sum:
		return api.Errorf(api.CodeInvalid, "wrong checksum for %s from %s: expected %s, got %s", progress.job, d, strings.Replace(pinOfSum(d.sum), ":", " ", 1), actual).
			WithRemedy("Nothing was kept. If the expected checksum is the right one, the file is damaged or has been replaced: use another source.")
	}
	return nil
}

// A meter reports a download at each tenth, or at every 10 MB if its size is unknown.
type meter struct {
	job                   job
	total, done, reported int64
}

func (m *meter) Write(data []byte) (int, error) {
	step := int64(10e6)
	if m.total > 0 {
		step = max(m.total/10, 1e6)
	}
	if m.done += int64(len(data)); m.done-m.reported >= step {
		m.report()
	}
	return len(data), nil
}

func (m *meter) report() {
	m.reported = m.done
	text := fmt.Sprintf("downloading %s: %s", m.job, megabytes(m.done))
	if m.total > 0 {
		text += " of " + megabytes(m.total)
	}
	m.job.progress(text)
}

func megabytes(size int64) string { return fmt.Sprintf("%.1f MB", float64(size)/1e6) }
