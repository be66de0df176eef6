package etcd

import (
	"fmt"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A leg is one pass on the way to the target's version: at most one minor, up or down.
//
// etcd keeps a cluster version, in whose format all members store their data. It rises by itself
// soon after the last member runs a new minor, and from then on no older member starts. Only the
// downgrade procedure lowers it.
type leg struct {
	version model.Version
	tasks   []model.Resource
	marks   map[string]string
	hold    bool
	floor   string
}

// A route chooses the next leg of a cluster that has served.
type route struct {
	standing
	view   *model.View
	target model.Version
}

func nextLeg(view *model.View, nodes []model.Node, target model.Version) (leg, error) {
	r := route{standing: readStanding(view, nodes), view: view, target: target}
	switch {
	case atRest(view):
		return leg{version: target, marks: view.State.Marks}, nil
	case restoring(view):
		return r.plain(target), checkRestore(view.Target.Restore.Backup, target)
	case !view.State.Bootstrapped || r.members == 0:
		return r.plain(target), nil
	}
	// A new database of 3.6 claims for some seconds to be of 3.5, which matters only on the way up.
	if r.stored == oldestMinor && r.lowest.Minor > oldestMinor && r.lowest.Minor == target.Minor {
		r.stored = 0
	}
	next, err := r.choose()
	if err != nil {
		return leg{}, err
	}
	source := view.Target.Spec.Source
	if next.version != target && source != nil && (source.Kind == api.SourceURL || source.Kind == api.SourcePath) {
		return leg{}, api.Errorf(api.CodeInvalid, "etcd must run %s on its way to %s, and a source with a %s holds only one version", next.version, target, source.Kind).
			WithRemedy("Apply version %s with a source that holds it, and then %s. Or use source: release or source: registry.", next.version, target)
	}
	return next, nil
}

func (r route) choose() (leg, error) {
	// A leg that is not finished still counts from where it began, so that its goal stays the same.
	top, bottom := r.highest.Minor, r.lowest
	if r.settled.Minor == top+1 {
		top++
	}
	if r.settled.Minor != 0 && r.settled.Minor >= r.highest.Minor-1 && r.settled.Compare(bottom) < 0 {
		bottom = r.settled
	}
	if r.stored != 0 && r.stored < bottom.Minor && r.highest.Minor == bottom.Minor {
		bottom, _ = steppingStone(r.stored)
	}
	switch {
	case top > r.target.Minor:
		return r.down(top - 1)
	case bottom.Minor < r.target.Minor:
		return r.up(bottom)
	default:
		return r.level(r.target), nil
	}
}

func (r route) plain(version model.Version) leg {
	return leg{version: version, marks: map[string]string{
		versionMark:    version.String(),
		generationMark: strconv.Itoa(r.view.Target.Restore.Generation),
	}}
}

// level is a leg that needs no downgrade, and so cancels one that is under way.
func (r route) level(version model.Version) leg {
	next := r.plain(version)
	if r.downgrading {
		next.tasks = append(next.tasks, task(downgradeTask, model.Before, noDowngrade, "cancel the downgrade"))
	}
	if r.downgrading || r.crosses(version.Minor) {
		next.tasks = append(next.tasks, awaitClusterVersion(version))
	}
	return next
}

// crosses reports whether anything in the cluster is known to be on another minor.
func (r route) crosses(minor int) bool {
	for _, other := range []int{r.lowest.Minor, r.highest.Minor, r.settled.Minor, r.stored} {
		if other != 0 && other != minor {
			return true
		}
	}
	return false
}

func (r route) up(from model.Version) (leg, error) {
	if !mixesWithNext(from) && r.highest.Minor == from.Minor {
		version, err := r.hop(from.Minor)
		return r.level(version), err
	}
	version := r.target
	if version.Minor > from.Minor+1 {
		var err error
		if version, err = r.hop(from.Minor + 1); err != nil {
			return leg{}, err
		}
	}
	next := r.level(version)
	// If no member runs, there is nothing to copy from, and the new version may be the cure.
	if backup, ok := r.backup(from.Minor, version, r.highest.Minor > from.Minor || r.broken == r.members); ok {
		next.tasks, next.hold = append([]model.Resource{backup}, next.tasks...), r.broken < r.members
	}
	return next, nil
}

func (r route) down(minor int) (leg, error) {
	version := r.target
	if version.Minor < minor || !mixesWithNext(version) {
		var err error
		if version, err = r.hop(minor); err != nil {
			return leg{}, err
		}
	}
	oldRemains, risen := r.lowest.Minor <= minor, r.stored > minor
	switch {
	case oldRemains && risen && !r.downgrading && r.highest.Minor > minor:
		// The cluster version rose just as a member went back. etcd lowers it only with all of them new.
		return r.stayAbove(minor), nil
	case oldRemains, r.heldBack(minor):
		return r.back(version), nil
	case r.joining, r.mending && r.settled.Minor > minor && !r.downgrading:
		// etcd lets nobody join while a downgrade is enabled, and no older program start until then.
		return r.stayAbove(minor), nil
	default:
		return r.downgrade(version), nil
	}
}

// stayAbove is a leg on the newest version in use, for what must be done before a downgrade.
func (r route) stayAbove(minor int) leg {
	next := r.level(r.highest)
	next.floor = floor(minor)
	return next
}

// heldBack reports whether a broken member keeps the cluster version from rising, although all
// were given the new minor. If none is broken, it may rise at any moment, and counts as risen.
func (r route) heldBack(minor int) bool {
	if r.downgrading || r.broken == 0 {
		return false
	}
	if r.stored != 0 {
		return r.stored == minor
	}
	return r.broken == r.members && r.settled.Minor == minor
}

// back returns to older programs while the data is still, or already, in their format.
func (r route) back(version model.Version) leg {
	next := r.plain(version)
	if backup, ok := r.backup(version.Minor+1, version, true); ok {
		next.tasks = append(next.tasks, backup)
	}
	next.tasks = append(next.tasks, awaitClusterVersion(version))
	if r.downgrading {
		end := task(downgradeTask, model.After, noDowngrade, "end the downgrade")
		if r.joining && r.lowestServes {
			// The old member now holds the cluster version down, so joiners need not wait.
			end.Phase = model.Before
		}
		next.tasks = append(next.tasks, end)
	}
	return next
}

func (r route) downgrade(version model.Version) leg {
	next := r.plain(version)
	next.hold, next.floor = true, floor(version.Minor)
	enable := task(downgradeTask, model.Before, version.Series().String(),
		fmt.Sprintf("have every member store its data as etcd %s does", version.Series()))
	if backup, ok := r.backup(version.Minor+1, version, r.downgrading); ok {
		next.tasks, enable.DependsOn = append(next.tasks, backup), []string{backup.ID}
	}
	next.tasks = append(next.tasks, enable, awaitClusterVersion(version))
	return next
}

// backup returns the task that precedes a change of minor. Once the change has begun, only one
// that is done already stays in the goal, so that no backup stands between a cluster and its cure.
func (r route) backup(from int, to model.Version, begun bool) (backup model.Resource, ok bool) {
	if begun {
		backup = r.view.State.Resources[backupTask]
		return backup, backup.Digest != ""
	}
	digest := fmt.Sprintf("%s to %s in revision %d", series(from), to.Series(), r.view.Target.Revision)
	return task(backupTask, model.Before, digest, fmt.Sprintf("before etcd %s becomes %s", series(from), to.Series())), true
}

// hop returns the release to pass through: the known one, unless a member has a later patch.
func (r route) hop(minor int) (model.Version, error) {
	version, known := steppingStone(minor)
	if !known {
		return version, api.Errorf(api.CodeInvalid, "etcd changes one minor at a time, and Drover knows no release of %s to pass through", series(minor)).
			WithRemedy("Apply a release of %s first, and then %s.", series(minor), r.target)
	}
	if r.highest.Minor == minor && r.highest.Compare(version) > 0 {
		return r.highest, nil
	}
	return version, nil
}

func awaitClusterVersion(version model.Version) model.Resource {
	return task(clusterVersionTask, model.After, version.Series().String(),
		fmt.Sprintf("wait until the cluster and every member's storage are at %s", version.Series()))
}

func floor(minor int) string {
	return fmt.Sprintf("every member has run etcd %s, so going back to %s takes etcd's downgrade procedure", series(minor+1), series(minor))
}
