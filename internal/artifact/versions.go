package artifact

import (
	"cmp"
	"slices"
	"strings"

	"github.com/drover/drover/internal/model"
)

// parseVersions returns the full versions among texts, in order. Pre-releases are left out.
func parseVersions(texts []string) []model.Version {
	var versions []model.Version
	for _, text := range texts {
		if version, err := model.ParseVersion(text); err == nil && version.Patch >= 0 {
			versions = append(versions, version)
		}
	}
	slices.SortFunc(versions, model.Version.Compare)
	return slices.Compact(versions)
}

func knownVersions(pkg Package) []model.Version { return parseVersions(pkg.Known) }

func patchesOf(series model.Version, versions []model.Version) []model.Version {
	return slices.DeleteFunc(slices.Clone(versions), func(v model.Version) bool { return v.Series() != series.Series() })
}

// newestOf returns the series' newest patch among versions, or nothing.
func newestOf(series model.Version, versions []model.Version) string {
	patches := patchesOf(series, versions)
	if len(patches) == 0 {
		return ""
	}
	return slices.MaxFunc(patches, model.Version.Compare).String()
}

// unknownVersion is the miss of a source that offers other versions. It names the patches nearest
// to the one wanted, and the newest of the latest series.
func unknownVersion(wanted model.Version, offered []model.Version) *miss {
	const patchesShown, seriesShown = 4, 4
	distance := func(v model.Version) int { return max(v.Patch-wanted.Patch, wanted.Patch-v.Patch) }
	near := patchesOf(wanted, offered)
	slices.SortStableFunc(near, func(a, b model.Version) int { return cmp.Compare(distance(a), distance(b)) })
	var names []string
	for _, version := range near[:min(len(near), patchesShown)] {
		names = append(names, version.String())
	}
	var newest []string
	for _, version := range slices.SortedFunc(slices.Values(offered), model.Version.Compare) {
		newest = append(newest, newestOf(version, offered))
	}
	newest = slices.Compact(newest)
	choices := parseVersions(append(names, newest[max(len(newest)-seriesShown, 0):]...))

	failure := &miss{absent: true, reason: "unknown version " + wanted.String(), remedy: "Correct the version, or name a source that has it."}
	names = nil
	for _, version := range choices {
		names = append(names, version.String())
	}
	if len(names) > 0 {
		failure.reason += "; choose from " + strings.Join(names, ", ")
	}
	return failure
}
