// Package artifact fetches, verifies and caches the software that members run.
package artifact

import (
	"cmp"

	"github.com/drover/drover/api"
)

// A Package says how one piece of software is obtained from each source. A source whose recipe
// is nil does not offer it; a URL or a path needs none.
type Package struct {
	Name string
	// Program is the path of the program in the package's folder. It is all that is kept, unless
	// Folder is set, and then there need be none.
	Program string
	Folder  *Folder
	// Accessory packages serve a cluster's software. Its URL or path does not apply to them, and
	// nor does a source that they lack.
	Accessory bool
	// LocalJava is the least feature release of this computer's own Java that can stand in for
	// the package on local machines. With zero none can.
	LocalJava int
	// ShipsWith names the package in whose archive or folder this one comes. A source that is a
	// lone program is that package's, never this one's.
	ShipsWith string
	// OnDemand keeps a package that ships with another from being fetched ahead of its use.
	OnDemand bool
	// Within names a further folder of an archive or a path that may hold the program.
	Within string
	// File, if set, makes the package one file of any content, which is kept under this name.
	File string
	// VersionArgs make the program print a line of VersionPrefix and its version, and exit.
	// Without a prefix, no version is checked.
	VersionArgs   []string
	VersionPrefix string
	// Known holds a patch of each series that is known to work, oldest first.
	Known []string
	// Stepwise says that a change of series passes through the Known versions on the way.
	Stepwise bool
	// Foreign software is named by an application package, and is never run on this computer.
	Foreign bool
	// Own, if set, takes the place of every source.
	Own *Own

	Release *Release
	// One of these is the recipe for the source registry.
	Go    *GoModule
	Maven *Maven
	Conda *Conda
	Apt   *Apt
}

// A Folder describes a package of many files.
type Folder struct {
	// Mark is a file that tells the package's folder from any other. {version} in its name is
	// where the version is read.
	Mark string
	// Keep names the files and folders that are taken from an archive or a path.
	Keep []string
}

// A Release describes the makers' own download. Archive and Sums are paths below Base, in which
// {version}, {os} and {arch} are filled in.
type Release struct {
	Base string
	// Attic, if set, is a site like Base that also has the versions that Base has dropped.
	Attic string
	// MirrorVariable names the environment variable that replaces both.
	MirrorVariable string
	Archive        string
	// Sums lists the archives' SHA-256 or SHA-512, as sha256sum or gpg --print-md prints them.
	// If it is Archive's name with an ending, it may hold the bare checksum.
	Sums string
	// Lone says that Archive is the program itself, even if that ships with another elsewhere.
	Lone bool
	// Arches gives the makers' names for architectures, where they differ from Go's.
	Arches map[string]string
}

// A GoModule describes a program that the go command builds from a module.
type GoModule struct {
	// Path is the module's, whose tags are the versions with a v before them.
	Path string
	// Main is the import path of the program.
	Main string
	// Imports, if set, make the program anew: it imports these packages for their effects, and
	// calls Run in Main.
	Imports []string
}

// Maven describes jars that the mvn command resolves. Each is named GROUP:ARTIFACT.
type Maven struct {
	// Jars are wanted at the package's version, with what they need to run. The first one's
	// versions are the package's.
	Jars []string
	// Extras are added at the version that others of their group have among those, or else at
	// the one given here.
	Extras map[string]string
	// Without names jars that are left out, with all that only they need.
	Without []string
	// Exact takes only Jars, and Extras at the versions given, and reads no POM.
	Exact bool `json:",omitempty"`
	// Into is the folder for the jars. If it ends in .jar, it is the first one, which comes alone.
	Into string
}

// Conda describes packages of conda-forge that the micromamba command installs.
type Conda struct {
	// Name is wanted at the package's version. Of its dependencies only Libraries come with it.
	Name      string
	Libraries []string
	// Keep names the files and folders that are kept, and Drop those in them that are not.
	// Without Keep, the package's program is taken from bin.
	Keep, Drop []string
}

// Apt describes programs of the system's distribution, which apt-get downloads. They come at the
// version that it has that day, whatever the reference says, and their pin holds them there.
type Apt struct {
	// Packages are Debian's names. The first one's version is shown, and must be Least or later.
	Packages []string
	Least    string
	// Programs maps a path in the package's folder to the program's path in Debian.
	Programs map[string]string
	// Carry makes each program a script that runs it with its own loader and libraries. That does
	// not suit a program that runs itself again through /proc/self/exe.
	Carry bool
	// Plugins maps an environment variable to the folder, among Debian's libraries, that it names.
	Plugins map[string]string
	// Libraries are carried although no program is linked to them.
	Libraries []string
}

// An Entry is verified software in the cache. Its files are read-only.
type Entry struct {
	Package  string `json:"package"`
	Version  string `json:"version"`
	Platform string `json:"platform"`
	// Build is the distribution's version, where that is not the reference's.
	Build string `json:"build,omitempty"`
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
		Package: e.Package, Version: cmp.Or(e.Build, e.Version), Platform: e.Platform,
		Source: e.Source, Digest: e.Digest, Bytes: e.Bytes, Path: e.Dir,
	}
}
