package sim

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/model"
)

const etcdRole = "etcd"

// A quorum is a raft group.
type quorum struct {
	seats      map[model.MemberID]model.Seat
	leader     model.MemberID
	generation int
}

// admits reports whether members need a seat before they start, as etcd's do.
func (w *world) admits() bool { return w.voting == etcdRole }

func (w *world) voters() []model.MemberID {
	voters := slices.Sorted(maps.Keys(w.quorum.seats))
	return slices.DeleteFunc(voters, func(id model.MemberID) bool { return w.quorum.seats[id] != model.Seated })
}

func (w *world) lives(voter model.MemberID) bool {
	return w.alive(voter) && w.process(voter).generation == w.quorum.generation
}

func (w *world) livingVoters() []model.MemberID {
	return slices.DeleteFunc(w.voters(), func(id model.MemberID) bool { return !w.lives(id) })
}

func (w *world) hasQuorum() bool {
	lead := 0
	for id, seat := range w.quorum.seats {
		switch {
		case seat != model.Seated:
		case w.lives(id):
			lead++
		default:
			lead--
		}
	}
	return lead > 0
}

func (w *world) elect() {
	switch {
	case !w.hasQuorum():
		w.quorum.leader = ""
	case w.quorum.seats[w.quorum.leader] != model.Seated || !w.lives(w.quorum.leader):
		w.quorum.leader = w.livingVoters()[0]
	}
}

// found forms the group when the first founder of a generation starts.
func (w *world) found(view *model.View, goal *model.Goal) {
	if w.quorum.seats != nil && w.quorum.generation == view.State.Generation {
		return
	}
	w.quorum = quorum{seats: map[model.MemberID]model.Seat{}, generation: view.State.Generation}
	w.storage, w.downgrade = "", ""
	for _, member := range goal.Members {
		if slices.Contains(member.Roles, w.voting) && slices.Contains(view.State.Founders, member.ID) {
			w.quorum.seats[member.ID] = model.Seated
		}
	}
}

// reconfigure changes the membership as raft would, with none of etcd's own caution: the
// planner must not lean on that.
func (w *world) reconfigure(step model.Step) error {
	seats := w.quorum.seats
	switch step.Action {
	case model.Admit:
		if seats[step.Member] != model.NoSeat {
			return nil
		}
		if len(seats) > len(w.voters()) || w.downgrade != "" {
			return model.NotYetf("no learner can join now")
		}
		seats[step.Member] = model.Learner
	case model.Promote:
		if !w.alive(step.Member) || w.admits() && seats[step.Member] == model.NoSeat {
			return model.NotYetf("it has not caught up")
		}
		seats[step.Member] = model.Seated
	case model.MoveLeader:
		if !slices.Contains(w.livingVoters(), step.To) {
			return model.NotYetf("%s cannot lead", step.To)
		}
		w.quorum.leader = step.To
	default:
		delete(seats, step.Member)
		delete(seats, model.MemberID(step.Stranger))
	}
	return nil
}

func seriesOf(version string) string { return version[:strings.LastIndexByte(version, '.')] }

// tooOld reports whether etcd would refuse data that a newer minor has written.
func (w *world) tooOld(p *process) bool { return seriesOf(p.active.Version) < w.storage }

// raiseStorage moves etcd's cluster version to the lowest minor, once every member is heard from.
func (w *world) raiseStorage() {
	if !w.admits() || !w.hasQuorum() {
		return
	}
	var minors []string
	for id := range w.quorum.seats {
		if !w.alive(id) {
			return
		}
		minors = append(minors, seriesOf(w.process(id).active.Version))
	}
	if w.downgrade == slices.Max(minors) {
		w.downgrade = ""
	}
	if w.downgrade == "" {
		w.storage = max(w.storage, slices.Min(minors))
	}
}

// ensureEtcdTask does the tasks that the real etcd rules ask for.
func (w *world) ensureEtcdTask(task model.Resource) error {
	switch {
	case task.ID == "cluster-version" && w.storage != task.Digest:
		return model.NotYetf("the cluster version is %s", w.storage)
	case task.ID == "downgrade" && task.Digest == noDowngrade:
		w.downgrade = ""
	case task.ID == "downgrade" && len(w.livingVoters()) < len(w.voters()):
		return model.NotYetf("not every member answers")
	case task.ID == "downgrade":
		w.downgrade, w.storage = task.Digest, task.Digest
	}
	return nil
}

const noDowngrade = "off"
