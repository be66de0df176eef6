package pack

import (
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

// NewestJava is the feature release that machines are given.
const NewestJava = 21

func (r *reader) artifact(at, name string, a *Artifact) {
	if r.label(at, name); name == "backup" || name == "haproxy" {
		r.failf(at, "is a name that Drover uses; choose another")
	}
	if a.Version != "" {
		r.fullVersion(at+".version", a.Version)
	}
	if a.Program != "" {
		r.paths(at+".program", a.Program)
	}
	given := []bool{a.Maven != nil, a.Conda != nil, a.Debian != nil, a.Go != nil, a.Java != 0, a.Folder != "", a.URL != ""}
	switch {
	case len(slices.DeleteFunc(given, func(is bool) bool { return !is })) != 1:
		r.failf(at, "needs exactly one of maven, conda, debian, go, java, folder and url")
	case a.Maven != nil:
		r.maven(at+".maven", a.Maven)
	case a.Conda != nil:
		r.words(at+".conda.name", "", a.Conda.Name)
		r.words(at+".conda.libraries", "=", a.Conda.Libraries...)
		r.paths(at+".conda.keep", a.Conda.Keep...)
	case a.Debian != nil:
		r.words(at+".debian.packages", "+", a.Debian.Packages...)
		if r.paths(at+".debian.programs", a.Debian.Programs...); len(a.Debian.Packages) == 0 || len(a.Debian.Programs) == 0 {
			r.failf(at+".debian", "needs packages, and programs such as [usr/bin/memcached]")
		}
	case a.Go != nil:
		if a.Go.Main == "" {
			a.Go.Main = a.Go.Module
		}
		r.words(at+".go", "/", a.Go.Module, a.Go.Main)
	case a.Java > NewestJava:
		r.failf(at+".java", "Drover provides Java %d at most", NewestJava)
	case a.Folder != "" && len(r.pkg.Content.Under(a.Folder)) == 0:
		r.failf(at+".folder", "the package has no files in %q", a.Folder)
	case a.Folder != "":
		a.folderDigest = r.pkg.Content.Under(a.Folder).Digest()
	case a.URL != "":
		r.download(at, a)
	}
}

// words refuses what a registry's client could take for an option, a file or an address.
func (r *reader) words(at, more string, words ...string) {
	for _, word := range words {
		if !madeOf(word, letters+digits+"._-"+more) || !madeOf(word[:1], letters+digits+"_") || strings.Contains(word, "..") {
			r.failf(at, "%q is not a name in that registry", word)
		}
	}
}

func (r *reader) paths(at string, paths ...string) {
	for _, path := range paths {
		if !fs.ValidPath(path) || !madeOf(path, letters+digits+"._-+/") || path == "." {
			r.failf(at, "%q is not a relative path that stays in its folder", path)
		}
	}
}

func (r *reader) maven(at string, maven *Maven) {
	if len(maven.Jars) == 0 {
		r.failf(at+".jars", "is required; list jars as GROUP:ARTIFACT")
	}
	for _, jar := range slices.Concat(maven.Jars, maven.Without, sortedKeys(maven.Extras)) {
		if r.words(at, ":*", jar); strings.Count(jar, ":") != 1 {
			r.failf(at, "%q is not GROUP:ARTIFACT", jar)
		}
	}
	for _, jar := range sortedKeys(maven.Extras) {
		r.words(at+".extras."+jar, "", maven.Extras[jar])
	}
}

func (r *reader) download(at string, a *Artifact) {
	sample, _ := a.Download("1.0.0", "amd64")
	address, err := url.Parse(sample)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" || address.User != nil {
		r.failf(at+".url", "must be an http:// or https:// address without credentials")
	}
	if a.Program == "" {
		r.failf(at+".program", "is required with url: the program's path in the archive, or the name for a lone file")
	}
	if len(a.SHA256) == 0 {
		r.failf(at+".sha256", "is required with url; write {VERSION: SUM}, or {VERSION ARCH: SUM}")
	}
	for key, sum := range a.SHA256 {
		version, _, _ := strings.Cut(key, " ")
		if r.fullVersion(at+".sha256."+key, version); len(sum) != 64 || !madeOf(sum, digits+"abcdef") {
			r.failf(at+".sha256."+key, "is not a SHA-256 sum, which has 64 hexadecimal digits")
		}
	}
}

// Source is Download as a manifest would write it.
func (a *Artifact) Source(version, arch string) *api.Source {
	address, sum := a.Download(version, arch)
	return &api.Source{Kind: api.SourceURL, URL: address, SHA256: sum}
}
