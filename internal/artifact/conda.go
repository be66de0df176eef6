package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// conda is the source registry for programs that conda-forge builds. They find their libraries by
// relative paths, so they run from any folder.
type conda struct {
	cache  *Cache
	recipe Conda
}

// A condaBuild is one file of the channel, as micromamba describes it.
type condaBuild struct{ Name, Version, Build, SHA256 string }

func (conda) String() string { return string(api.SourceRegistry) }

func (c conda) origin(Package) string { return "conda " + model.Digest(c.recipe) }

func (conda) canGive(pin string) bool { return strings.HasPrefix(pin, condaPin) }

func (c conda) check(ctx context.Context, job job) error {
	offered, err := c.versions(ctx, job)
	if err == nil && !slices.Contains(offered, job.version) {
		failure := unknownVersion(job.version, offered)
		if job.platform() != "linux/amd64" {
			failure.reason = "for " + job.platform() + ", " + failure.reason
		}
		return failure
	}
	return err
}

func (c conda) newest(ctx context.Context, _ Package, series model.Version) (string, error) {
	offered, err := c.versions(ctx, job{version: series, os: "linux", arch: "amd64"})
	if err != nil {
		return "", err
	}
	if newest := newestOf(series, offered); newest != "" {
		return newest, nil
	}
	return "", unknownVersion(series, offered)
}

// versions lists those with the job's major number.
func (c conda) versions(ctx context.Context, job job) ([]model.Version, error) {
	output, err := c.run(ctx, job, "search", fmt.Sprintf("%s=%d", c.recipe.Name, job.version.Major))
	if err != nil {
		return nil, err
	}
	var answer struct{ Result struct{ Pkgs []condaBuild } }
	if json.Unmarshal([]byte(output), &answer) != nil {
		return nil, &miss{reason: "cannot read the answer of micromamba search", log: lastLines(redactText(output))}
	}
	var listed []string
	for _, build := range answer.Result.Pkgs {
		listed = append(listed, build.Version)
	}
	return parseVersions(listed), nil
}

// obtain asks for the very builds that the job's pin names, if it has one.
func (c conda) obtain(ctx context.Context, job job, scratch scratch) (string, error) {
	wanted := append([]string{c.recipe.Name + "==" + job.version.String()}, c.recipe.Libraries...)
	if pinned := strings.Fields(strings.TrimPrefix(job.pin, condaPin)); len(pinned) > 1 {
		wanted = pinned[1:]
	}
	job.progress(fmt.Sprintf("downloading %s with micromamba, which can take a few minutes the first time", job))
	prefix := filepath.Join(scratch.work, "prefix")
	// Copies, since sealing a hard link would change micromamba's own cache.
	if _, err := c.run(ctx, job, "create", append([]string{"--yes", "--no-deps", "--always-copy", "--prefix", prefix}, wanted...)...); err != nil {
		// Its solver does not say that the version is what it lacks.
		if unknown := c.check(ctx, job); isAbsent(unknown) {
			return "", unknown
		}
		return "", err
	}
	pin, err := condaPinOf(prefix)
	if err != nil {
		return "", err
	}
	for _, name := range c.recipe.Drop {
		err = errors.Join(err, os.RemoveAll(filepath.Join(prefix, name)))
	}
	for _, name := range c.recipe.Keep {
		err = errors.Join(err, move(filepath.Join(prefix, name), filepath.Join(scratch.tree, name)))
	}
	if len(c.recipe.Keep) == 0 {
		err = errors.Join(err, move(filepath.Join(prefix, "bin", job.pkg.Program), filepath.Join(scratch.tree, job.pkg.Program)))
	}
	if err != nil {
		return "", err
	}
	return pin, job.checkPin(c, pin)
}

// condaPinOf gives a digest of the installed builds' checksums, and then each one's name.
func condaPinOf(prefix string) (string, error) {
	folder := filepath.Join(prefix, "conda-meta")
	files, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	var names, sums []string
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".json" {
			continue
		}
		var build condaBuild
		data, err := os.ReadFile(filepath.Join(folder, file.Name()))
		if err != nil || json.Unmarshal(data, &build) != nil || !isSum(build.SHA256) {
			return "", &miss{reason: "micromamba recorded no checksum in " + file.Name()}
		}
		names, sums = append(names, build.Name+"="+build.Version+"="+build.Build), append(sums, build.SHA256)
	}
	return condaPin + model.Digest(sums) + " " + strings.Join(names, " "), nil
}

func (c conda) run(ctx context.Context, job job, verb string, args ...string) (string, error) {
	platform, built := map[string]string{"linux/amd64": "linux-64", "linux/arm64": "linux-aarch64", "linux/ppc64le": "linux-ppc64le"}[job.platform()]
	if !built {
		return "", &miss{absent: true, reason: "conda-forge has no build for " + job.platform(), remedy: "Name a source that has one."}
	}
	options := c.cache.options
	micromamba := client{name: "micromamba", install: "Install micromamba", settings: "your .condarc", complaint: condaComplaint}
	return micromamba.run(ctx, options, command{
		args: append([]string{verb, "--json", "--override-channels", "--channel", "conda-forge", "--platform", platform}, args...),
		dir:  "/", stall: downloadStalls * options.Stall,
	})
}

func condaComplaint(words string) string {
	if found := regexp.MustCompile(`(?:critical +libmamba |"solver_problems": \[\s*")([^"\n]+)`).FindStringSubmatch(words); found != nil {
		return found[1]
	}
	return ""
}
