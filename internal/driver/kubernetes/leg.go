package kubernetes

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The marks of the last finished pass: the version of the API servers, the tuning that went with
// it, and the version of all else.
const (
	serversMark = "apiserver-version"
	tuningMark  = "tuning"
	othersMark  = "version"
)

// upgradeTask is the backup before a new minor. Consent to the upgrade is consent to it.
const upgradeTask = "pre-upgrade-backup"

// A leg is one pass on the way to the target's version. Each release takes two: one for the API
// servers, and one for all else. So a member that is added or mended in between is never newer
// than the oldest API server.
type leg struct {
	servers, others release
	tasks           []model.Resource
	hold            bool
}

// A release is a version, and the view whose source and settings go with it.
type release struct {
	version model.Version
	view    *model.View
}

// A standing is where the API servers' versions are. A zero version is unknown.
type standing struct {
	// reached is what all have been given, and settled what all other members have too.
	reached, settled model.Version
	// highest is the newest that any was given, and served the newest that may have written.
	highest, served model.Version
}

func nextLeg(view *model.View, nodes []model.Node) (leg, error) {
	target := parseVersion(view.Target.Spec.Version)
	whole := leg{servers: release{target, view}, others: release{target, view}}
	if restoring(view) {
		return whole, checkRestore(view.Target.Restore.Backup, target)
	}
	s := readStanding(view, nodes)
	if target.Minor < s.served.Minor {
		return leg{}, api.Errorf(api.CodeInvalid, "Kubernetes has no downgrade from %s to %s: an API server has run %[1]s, and may have stored what %[2]s cannot read",
			s.served.Series(), target.Series()).
			WithRemedy("Put version back to %s. To return to %s and its data, destroy the cluster and restore the backup from before the upgrade: drover backup list %s",
				s.served, target.Series(), view.Name)
	}
	if s.reached.Minor == 0 || view.Target.Stopped {
		return whole, nil
	}
	next, err := s.towards(view, target)
	if err != nil {
		return leg{}, err
	}
	if next.Compare(s.reached) <= 0 {
		return leg{servers: release{next, view}, others: release{next, view}}, nil
	}
	first := leg{servers: release{next, view}}
	if next.Minor > s.reached.Minor {
		first.tasks, first.hold = s.backup(view, next)
	}
	first.others = release{s.reached, formerTuning(view, first.tasks)}
	return first, nil
}

func readStanding(view *model.View, nodes []model.Node) standing {
	var s standing
	var lowest model.Version
	for _, n := range controlNodes(nodes) {
		id := model.NewMemberID(n.Name, apiServer)
		marks, process := view.State.Members[id], view.Facts.Members[id].Process
		given := later(parseVersion(marks.Version), parseVersion(process.BundleVersion))
		if given.Minor == 0 {
			continue
		}
		if lowest.Minor == 0 || given.Compare(lowest) < 0 {
			lowest = given
		}
		s.highest = later(s.highest, given)
		// One that failed its trial never became ready, and can go back.
		if marks.Trial == 0 || !marks.Failed && process.State != model.ProcessCrashing {
			s.served = later(s.served, given)
		}
	}
	if s.reached, s.settled = parseVersion(view.State.Marks[serversMark]), parseVersion(view.State.Marks[othersMark]); s.reached.Minor != 0 {
		s.served, s.highest = later(s.served, s.reached), later(s.highest, s.reached)
	} else {
		s.reached, s.settled = lowest, lowest
	}
	return s
}

// towards returns the next release on the way, which is at most one minor ahead of every member.
func (s standing) towards(view *model.View, target model.Version) (model.Version, error) {
	minor := s.settled.Minor + 1
	switch {
	case target.Minor <= minor:
		return target, nil
	case holdsOneVersion(view.Target.Spec.Source):
		return target, api.Errorf(api.CodeInvalid, "Kubernetes must run %s on its way to %s, and a source with a %s holds only one version",
			series(minor), target, view.Target.Spec.Source.Kind).
			WithRemedy("Apply a release of %s with a source that holds it, and then %s. Or use source: release or source: registry.", series(minor), target)
	case s.highest.Minor == minor:
		return s.highest, nil
	}
	stone, known := steppingStone(minor)
	if !known {
		return target, api.Errorf(api.CodeInvalid, "Kubernetes changes one minor at a time, and Drover knows no release of %s to pass through", series(minor)).
			WithRemedy("Apply a release of %s first, and then %s.", series(minor), target)
	}
	return stone, nil
}

func holdsOneVersion(source *api.Source) bool {
	return source != nil && (source.Kind == api.SourceURL || source.Kind == api.SourcePath)
}

// backup returns the task that precedes a new minor, and whether it is due. Once the upgrade has
// begun only one that is done stays in the goal, so that none stands between a cluster and its cure.
func (s standing) backup(view *model.View, to model.Version) (tasks []model.Resource, due bool) {
	recorded := view.State.Resources[upgradeTask]
	if s.highest.Minor >= to.Minor {
		if recorded.Digest == "" {
			return nil, false
		}
		return []model.Resource{recorded}, false
	}
	from := s.reached.Series()
	task := model.Resource{
		ID: upgradeTask, Kind: model.BackupResource, Phase: model.Before, Task: true, EnsureRisk: api.RiskIrreversible,
		Digest: fmt.Sprintf("%s to %s in revision %d", from, to.Series(), view.Target.Revision),
		Parts:  []string{settingsDigest(view.Target.Spec)},
		Reason: fmt.Sprintf("before Kubernetes %s becomes %s, from which only a restore leads back", from, to.Series()),
	}
	return []model.Resource{task}, recorded.Digest != task.Digest
}

// formerTuning keeps a new source and new settings from members that stay on the old version for
// now. They may suit only the new one, and would cost a restart of their own. Settings that were
// edited after the backup do get through, since they may be the cure and there is no way back.
func formerTuning(view *model.View, backups []model.Resource) *model.View {
	var tuning api.Spec
	if json.Unmarshal([]byte(view.State.Marks[tuningMark]), &tuning) != nil {
		return view
	}
	if spec := view.Target.Spec; len(backups) > 0 && !slices.Contains(backups[0].Parts, settingsDigest(spec)) {
		tuning.Config, tuning.Pools = spec.Config, nil
	}
	return tuned(view, tuning)
}

func (l leg) marks() map[string]string {
	tuning, _ := json.Marshal(tuningOf(l.servers.view.Target.Spec)) // It is plain data.
	return map[string]string{serversMark: l.servers.version.String(), tuningMark: string(tuning), othersMark: l.others.version.String()}
}

// checkRestore refuses a backup that the version cannot start from. An imported one has no version.
func checkRestore(backup api.Backup, target model.Version) error {
	switch taken := parseVersion(backup.Version); {
	case taken.Major != major:
	case taken.Minor > target.Minor:
		return api.Errorf(api.CodeInvalid, "backup %s holds data of Kubernetes %s, which %s may not read", backup.ID, taken.Series(), target).
			WithRemedy("Restore it into a cluster that runs %s, or choose an older backup.", taken.Series())
	case taken.Minor < target.Minor-1:
		return api.Errorf(api.CodeInvalid, "backup %s holds data of Kubernetes %s, which is too old for %s", backup.ID, taken.Series(), target).
			WithRemedy("Restore it into a cluster that runs %s, then upgrade that.", series(taken.Minor+1))
	}
	return nil
}
