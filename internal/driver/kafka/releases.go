package kafka

import (
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The series that Drover is tested with.
const (
	major       = 4
	oldestMinor = 1
	newestMinor = 4
)

const (
	metadataFeature = "metadata.version"
	// unregisterLevel is the first metadata version at which a controller can be unregistered.
	unregisterLevel = 33

	// levelValue holds the finalized metadata version, as observed.
	levelValue = "metadata-level"
	// metadataMark holds the series of that version, for when it cannot be observed.
	metadataMark = "metadata"
	finalizeTask = "finalize"
)

func series(minor int) model.Version { return model.Version{Major: major, Minor: minor, Patch: -1} }

// seriesOfLevel returns the oldest series that can run a metadata version. For one that is newer
// than any known, it is a lower bound.
func seriesOfLevel(level int) model.Version {
	for minor, highest := range []int{25, 27, 29, 30, 33} {
		if level <= highest {
			return series(minor)
		}
	}
	return series(newestMinor + 1)
}

// runningVersion says what a process runs. Kafka tells only the metadata versions that it
// supports, which give its series; the patch number is then that of its bundle.
func runningVersion(given string, supported int) string {
	seen := seriesOfLevel(supported)
	version, err := model.ParseVersion(given)
	if err == nil && (version.Series() == seen || seen.Minor > newestMinor && version.Compare(seen) > 0) {
		return given
	}
	return seen.String()
}

// metadataSeries returns the oldest series that can read the cluster's metadata, if it has any.
func metadataSeries(view *model.View) (model.Version, bool) {
	floor, err := model.ParseVersion(view.State.Marks[metadataMark])
	known := err == nil
	raise := func(to model.Version) {
		if !known || to.Compare(floor) > 0 {
			floor, known = to, true
		}
	}
	level, err := strconv.Atoi(view.Facts.Values[levelValue])
	observed := err == nil
	if observed {
		raise(seriesOfLevel(level))
	}
	// A request to finalize may have landed though its answer never came.
	if sent, ok := view.State.Resources[finalizeTask]; ok && (sent.Digest != "" || !observed) {
		if asked, err := model.ParseVersion(view.Target.Finalized); sent.Digest == "" && err == nil {
			raise(asked.Series())
		} else if done, err := model.ParseVersion(sent.Digest); err == nil {
			raise(done)
		}
	}
	return floor, known
}

// addVersion refuses a version that cannot read the metadata, and adds the finalizing if it was asked for.
func (g *goal) addVersion() error {
	view := g.view
	target, err := model.ParseVersion(view.Target.Spec.Version)
	if err != nil {
		return api.Errorf(api.CodeInvalid, "%v", err)
	}
	floor, known := metadataSeries(view)
	switch {
	case !known:
		floor = target.Series()
	case target.Series().Compare(floor) < 0:
		return api.Errorf(api.CodeInvalid, "%s is finalized at Kafka %s, whose metadata %s cannot read", view.Name, floor, target).
			WithRemedy("Use version %s or newer. An older one needs a new cluster.", floor)
	}
	g.Marks[metadataMark] = floor.String()

	_, begun := view.State.Resources[finalizeTask]
	unmarked := view.State.Marks[metadataMark] != floor.String()
	if asked, err := model.ParseVersion(view.Target.Finalized); err == nil && asked.Series() == target.Series() &&
		(floor != target.Series() || begun && unmarked) {
		finalize := task(finalizeTask, finalizeTask, model.After, target.Series().String(),
			"irreversible: the metadata version rises to "+target.Series().String()+"'s, after which no older Kafka can run")
		finalize.EnsureRisk = api.RiskIrreversible
		g.add(finalize)
	}
	return nil
}
