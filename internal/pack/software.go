package pack

import (
	"slices"
	"strings"

	"github.com/drover/drover/internal/model"
)

// Software says which versions a package runs.
type Software struct {
	// Versions are those that it was tested with. Any patch of their series may be asked for.
	Versions []string `yaml:"versions"`
	// Upgrades lists the changes of series that members can roll through, in either direction.
	Upgrades []Path `yaml:"upgrades"`
}

// A Path leads from one version or series to another.
type Path struct {
	From string `yaml:"from"`
	To   string `yaml:"to"`
}

// Runs reports whether the version is of a series that the package knows.
func (s Software) Runs(version model.Version) bool {
	return slices.ContainsFunc(s.Versions, func(text string) bool {
		known, _ := model.ParseVersion(text)
		return known.Series() == version.Series()
	})
}

// Allows reports whether members may roll from one version to the other.
func (s Software) Allows(from, to model.Version) bool {
	return from.Series() == to.Series() || slices.ContainsFunc(s.Upgrades, func(path Path) bool {
		return covers(path.From, from) && covers(path.To, to)
	})
}

// Next lists where paths lead from a version.
func (s Software) Next(from model.Version) []string {
	var next []string
	for _, path := range s.Upgrades {
		if covers(path.From, from) {
			next = append(next, path.To)
		}
	}
	return next
}

func covers(pattern string, version model.Version) bool {
	wanted, _ := model.ParseVersion(pattern)
	return wanted == version || wanted == version.Series()
}

// An Artifact is software for the folder of its name. It has exactly one source.
type Artifact struct {
	// Version is empty for one that has the cluster's.
	Version string `yaml:"version"`

	Maven  *Maven  `yaml:"maven"`
	Conda  *Conda  `yaml:"conda"`
	Debian *Debian `yaml:"debian"`
	Go     *Go     `yaml:"go"`
	// Java is the least feature release that will do.
	Java int `yaml:"java"`
	// Folder is one of the package's own.
	Folder string `yaml:"folder"`
	// URL may hold {version} and {arch}. SHA256 is by "VERSION ARCH", or by VERSION.
	URL    string            `yaml:"url"`
	SHA256 map[string]string `yaml:"sha256"`

	// Program is the path that a lone download gets, or by which the top of an archive is known.
	Program string `yaml:"program"`

	folderDigest string
}

// FolderDigest fingerprints the files in Folder. It is empty for any other source.
func (a *Artifact) FolderDigest() string { return a.folderDigest }

// Maven names jars as GROUP:ARTIFACT.
type Maven struct {
	Jars    []string          `yaml:"jars"`
	Extras  map[string]string `yaml:"extras"`
	Without []string          `yaml:"without"`
	// Exact leaves out all that the jars depend on.
	Exact bool `yaml:"exact"`
}

// Conda names a package of conda-forge, and the libraries that it needs.
type Conda struct {
	Name      string   `yaml:"name"`
	Libraries []string `yaml:"libraries"`
	Keep      []string `yaml:"keep"`
}

// Debian names packages of the system's distribution, and the paths of programs in them.
type Debian struct {
	Packages []string `yaml:"packages"`
	Programs []string `yaml:"programs"`
}

// Go names a module and the import path of a program in it.
type Go struct {
	Module string `yaml:"module"`
	Main   string `yaml:"main"`
}

// Download returns the address and the checksum of a version. The checksum is empty if none is listed.
func (a *Artifact) Download(version, arch string) (url, sum string) {
	url = strings.NewReplacer("{version}", version, "{arch}", arch).Replace(a.URL)
	if sum = a.SHA256[version+" "+arch]; sum == "" {
		sum = a.SHA256[version]
	}
	return url, sum
}

// Downloads lists the URLs that the package makes Drover fetch.
func (p *Package) Downloads() []string {
	var urls []string
	for _, artifact := range p.Artifacts.All {
		for _, key := range sortedKeys(artifact.SHA256) {
			version, arch, named := strings.Cut(key, " ")
			if !named {
				arch = "amd64"
			}
			url, _ := artifact.Download(version, arch)
			urls = append(urls, url)
		}
	}
	return slices.Compact(urls)
}

// Builds reports whether the package makes Drover run a registry's client with names of its own.
func (p *Package) Builds() bool {
	for _, a := range p.Artifacts.All {
		if a.Maven != nil || a.Conda != nil || a.Debian != nil || a.Go != nil {
			return true
		}
	}
	return false
}
