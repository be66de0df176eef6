package artifact

import (
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A pin starts with the kind of sum that it is.
const (
	archivePin     = "sha256:"
	longArchivePin = "sha512:"
	modulePin      = "h1:"
	mavenPin       = "maven:"
	condaPin       = "conda:"
	aptPin         = "apt:"
	treePin        = "tree:"
)

// A job is one version of a package that is wanted for one platform.
type job struct {
	pkg      Package
	version  model.Version
	os, arch string
	pin      string
	progress func(string)
	// anyVersion is set when the source chose the version.
	anyVersion bool
}

func newJob(pkg Package, version, platform, pin string) (job, error) {
	parsed, err := model.ParseVersion(version)
	if err != nil {
		return job{}, api.Errorf(api.CodeInvalid, "%s: %v", pkg.Name, err)
	}
	if parsed.Patch < 0 {
		return job{}, api.Errorf(api.CodeInvalid, "%s %s has no patch number", pkg.Name, parsed)
	}
	system, arch, _ := strings.Cut(platform, "/")
	if pkg.File == "" && (!isWord(system) || !isWord(arch)) {
		return job{}, api.Errorf(api.CodeInvalid, "%q is not a platform; write OS/ARCH, such as linux/amd64", platform)
	}
	return job{pkg: pkg, version: parsed, os: system, arch: arch, pin: pin, progress: func(string) {}}, nil
}

func isWord(text string) bool {
	return text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

func (j job) String() string { return j.pkg.Name + " " + j.version.String() }

func (j job) platform() string {
	if j.pkg.File != "" {
		return anyPlatform
	}
	return j.os + "/" + j.arch
}

// key names the job's lock and its records.
func (j job) key() string { return keyOf(j.pkg.Name, j.version.String(), j.platform()) }

func keyOf(pkg, version, platform string) string {
	return pkg + "-" + version + "-" + strings.ReplaceAll(platform, "/", "-")
}

// checkPin refuses a source that no longer gives what it gave at first use.
func (j job) checkPin(from source, now string) error {
	if j.pin == "" || j.pin == now {
		return nil
	}
	return api.Errorf(api.CodeInvalid, "%s from %s has changed since it was first used: it was %s and is now %s", j, from, j.pin, now).
		WithRemedy("Put the original back at the source. If you trust the new one, name it as a new source in the manifest: source: {url, sha256}, or source: {path} with another path.")
}

// strandedPin is the error for a pin that came from another kind of source.
func (j job) strandedPin() error {
	return api.Errorf(api.CodeInvalid, "%s was first used as %s, which its present source cannot give", j, j.pin).
		WithRemedy("Use the source that it first came from: registry for h1, maven, conda and apt, release for sha256 and sha512. Or name a new source in the manifest.")
}
