package etcd

import (
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/internal/model"
)

// The driver's marks: the version that the last finished pass reached, and the restore that it followed.
const (
	versionMark    = "version"
	generationMark = "generation"
)

// The observed digests of clusterVersionTask and downgradeTask are a minor, such as 3.6. It is
// followed by partly until every member is seen to agree.
const (
	partly      = " in part"
	noDowngrade = "off"
)

// A standing is where a cluster's versions are. A zero version or minor is unknown.
type standing struct {
	// lowest and highest are among the bundles that the members were last given.
	lowest, highest model.Version
	// settled is what the last finished pass reached.
	settled model.Version
	// stored is the newest minor in whose format a member was seen to keep its data.
	stored int
	// downgrading is set while etcd's downgrade may be enabled.
	downgrading bool

	// joining: a node of the target has yet to get its vote.
	joining bool
	// mending: a member that stays keeps exiting or has failed a change, and new settings may cure it.
	mending bool
	// lowestServes: a member is seen to serve with the lowest minor.
	lowestServes bool
	// broken counts the members that fail to run, and members all of them.
	broken, members int
}

func readStanding(view *model.View, nodes []model.Node) standing {
	var s standing
	var serving []int
	for _, node := range nodes {
		id := memberOf(node.Name)
		version, started := givenVersion(view, id)
		if !started || hasLeft(view, id) {
			continue
		}
		if s.members++; s.members == 1 || version.Compare(s.lowest) < 0 {
			s.lowest = version
		}
		if version.Compare(s.highest) > 0 {
			s.highest = version
		}
		if isBroken(view, id) {
			s.broken++
		}
		if facts := view.Facts.Members[id]; facts.Health == model.Healthy {
			running, _ := parseVersion(facts.Version)
			serving = append(serving, running.Minor)
		}
	}
	s.lowestServes = slices.Contains(serving, s.lowest.Minor)
	s.joining = slices.ContainsFunc(view.Target.Nodes, func(node model.Node) bool {
		id := memberOf(node.Name)
		return !view.State.Members[id].Joined && seatOf(view, id) != model.Seated
	})
	s.mending = slices.ContainsFunc(view.Target.Nodes, func(node model.Node) bool {
		id := memberOf(node.Name)
		exits := view.Facts.Members[id].Process.State == model.ProcessCrashing
		return (exits || view.State.Members[id].Trial != 0) && isBroken(view, id) && !slices.Contains(view.Target.Out, node.Name)
	})
	if view.State.Marks[generationMark] == strconv.Itoa(view.State.Generation) {
		s.settled, _ = parseVersion(view.State.Marks[versionMark])
	}
	stored, _ := parseVersion(strings.TrimSuffix(view.Facts.Resources[clusterVersionTask], partly))
	s.stored = stored.Minor
	s.downgrading = mayBeDowngrading(view)
	return s
}

func givenVersion(view *model.View, member model.MemberID) (version model.Version, started bool) {
	switch process := view.Facts.Members[member].Process; {
	case process.State == model.ProcessAbsent:
		return model.Version{}, false
	case process.BundleVersion != "":
		return parseVersion(process.BundleVersion)
	default:
		return parseVersion(view.State.Members[member].Version)
	}
}

// hasLeft reports whether a member may have lost its seat, and with it its say in the cluster's version.
func hasLeft(view *model.View, member model.MemberID) bool {
	if group, known := view.Facts.Groups[Role]; known {
		return group.Seats[member] == model.NoSeat
	}
	return view.State.Machines[member.Node()].Leaving
}

func isBroken(view *model.View, member model.MemberID) bool {
	facts := view.Facts.Members[member]
	return facts.Health != model.Healthy && (facts.Stalled || view.State.Members[member].Failed ||
		facts.Process.State == model.ProcessCrashing || facts.Process.State == model.ProcessLost)
}

// mayBeDowngrading counts a task that was recorded and never answered, since it may have landed.
func mayBeDowngrading(view *model.View) bool {
	if digest, seen := view.Facts.Resources[downgradeTask]; seen {
		return digest != noDowngrade
	}
	record, recorded := view.State.Resources[downgradeTask]
	return recorded && record.Digest != noDowngrade
}
