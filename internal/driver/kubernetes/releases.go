package kubernetes

import (
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
)

// The releases that the driver knows.
const (
	major       = 1
	oldestMinor = 32
	newestMinor = 34
)

func series(minor int) model.Version { return model.Version{Major: major, Minor: minor, Patch: -1} }

// steppingStone returns the release of a minor that a longer upgrade passes through.
func steppingStone(minor int) (release model.Version, known bool) {
	for _, text := range software.Packages()[0].Known {
		if version := parseVersion(text); version.Minor == minor && version.Compare(release) > 0 {
			release, known = version, true
		}
	}
	return release, known
}

// etcdFor returns the release of etcd that a new cluster of a minor gets.
func etcdFor(minor int) model.Version {
	releases := map[int]string{32: "3.6.17", 33: "3.6.17", 34: "3.6.17"}
	return parseVersion(releases[min(max(minor, oldestMinor), newestMinor)])
}

// parseVersion returns zero for what is no version.
func parseVersion(text string) model.Version {
	version, _ := model.ParseVersion(text)
	return version
}

func later(a, b model.Version) model.Version {
	if a.Compare(b) >= 0 {
		return a
	}
	return b
}
