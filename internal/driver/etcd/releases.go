package etcd

import "github.com/drover/drover/internal/model"

// The releases that the driver is tested with.
const (
	major       = 3
	oldestMinor = 5
	newestMinor = 7
)

func series(minor int) model.Version { return model.Version{Major: major, Minor: minor, Patch: -1} }

// steppingStone returns the release of a minor that a longer change passes through.
func steppingStone(minor int) (release model.Version, known bool) {
	patch, known := map[int]int{5: 37, 6: 17, 7: 4}[minor]
	return model.Version{Major: major, Minor: minor, Patch: patch}, known
}

// mixesWithNext reports whether a release may share a cluster, and its data, with the next minor.
func mixesWithNext(release model.Version) bool {
	return release.Patch >= map[int]int{5: 32, 6: 11}[release.Minor]
}

func parseVersion(text string) (version model.Version, ok bool) {
	version, err := model.ParseVersion(text)
	return version, err == nil
}
