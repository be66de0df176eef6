// Package artifact fetches, verifies and caches the software that members run.
package artifact

import "github.com/drover/drover/api"

// A Package says how one piece of software is obtained from each source. A source whose recipe
// is nil does not offer it; a URL or a path needs none.
type Package struct {
	Name string
	// Program is the file at the top of the package's folder.
	Program string
	// ShipsWith names the package in whose archive or folder this one comes. A source that is a
	// lone program is that package's, never this one's.
	ShipsWith string
	// VersionArgs make the program print a line of VersionPrefix and its version, and exit.
	VersionArgs   []string
	VersionPrefix string
	// Known holds a patch of each series that is known to work, oldest first.
	Known []string

	Release *Release
	// Go is the recipe for the source registry.
	Go *GoModule
}

// A Release describes the makers' own download. Archive and Sums are paths below Base, in which
// {version}, {os} and {arch} are filled in.
type Release struct {
	Base string
	// MirrorVariable names the environment variable that replaces Base.
	MirrorVariable string
	Archive        string
	// Sums lists the archives' checksums as sha256sum prints them.
	Sums string
}

// A GoModule describes a program that the go command builds from a module.
type GoModule struct {
	// Path is the module's, whose tags are the versions with a v before them.
	Path string
	// Main is the import path of the program.
	Main string
}

// An Entry is verified software in the cache. Its files are read-only.
type Entry struct {
	Package  string `json:"package"`
	Version  string `json:"version"`
	Platform string `json:"platform"`
	// Source is release, registry, a path, or a URL without its credentials.
	Source string `json:"source"`
	// Pin is what the source must reproduce in later fetches. Keep it for the reference, with
	// its source as written, and the platform.
	Pin string `json:"pin"`
	// Digest is the host.TreeDigest of Dir.
	Digest string `json:"digest"`
	Bytes  int64  `json:"bytes"`
	Dir    string `json:"-"`
}

// Artifact returns the entry as the API shows it.
func (e Entry) Artifact() api.Artifact {
	return api.Artifact{
		Package: e.Package, Version: e.Version, Platform: e.Platform,
		Source: e.Source, Digest: e.Digest, Bytes: e.Bytes, Path: e.Dir,
	}
}
