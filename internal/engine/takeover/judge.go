package takeover

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
)

// A verdict says whether what is known of a cluster can be acted on.
type verdict struct {
	// conflicts prove that something newer happened than is known. Acting would undo it.
	conflicts []string
	// doubts leave that open, and a person may accept them.
	doubts []string
	notes  []string
	// gone is set if the cluster had machines and has none.
	gone bool
}

// judge does no I/O.
func judge(s *survey) (v verdict) {
	cluster := &s.kept().Cluster
	v.weighSilence(s, cluster)
	v.findUnknownNodes(s, cluster)
	for _, machine := range world.Eldest(cluster.State) {
		members := s.answers[machine.ID].members
		for _, name := range slices.Sorted(maps.Keys(members)) {
			v.compare(s, model.NewMemberID(machine.Node.Name, name), members[name])
		}
	}
	for _, stranger := range s.strangers {
		v.conflicts = append(v.conflicts, fmt.Sprintf("its software has the member %s, which is on no known node", stranger))
	}
	return v
}

// weighSilence wants most of the machines that each change is told to. Where there are no records,
// any machine may be the only one to show a change.
func (v *verdict) weighSilence(s *survey, cluster *model.Cluster) {
	machines := world.Eldest(cluster.State)
	v.gone = len(machines) > 0
	for _, answer := range s.answers {
		v.gone = v.gone && answer.gone()
	}
	var silent []string
	keepers, heard := 0, 0
	for _, machine := range machines {
		err := s.answers[machine.ID].err
		if machine.Leaving && s.answers[machine.ID].gone() && !v.gone {
			continue
		}
		if err != nil {
			silent = append(silent, fmt.Sprintf("%s was not heard: %s", machine.Node.Name, api.AsError(err).Message))
		}
		if keepers < world.Keepers {
			if keepers++; err == nil {
				heard++
			}
		}
	}
	if s.newest != nil && 2*heard > keepers {
		v.notes = append(v.notes, silent...)
	} else {
		v.doubts = append(v.doubts, silent...)
	}
}

// findUnknownNodes looks for a node whose number has not been given out, as far as is known.
func (v *verdict) findUnknownNodes(s *survey, cluster *model.Cluster) {
	for _, id := range slices.Sorted(maps.Keys(s.answers)) {
		node := strings.TrimSuffix(strings.TrimPrefix(id, cluster.Name+"-"), "-"+cluster.ID)
		dash := max(strings.LastIndex(node, "-"), 0)
		number, err := strconv.Atoi(node[min(dash+1, len(node)):])
		_, known := cluster.State.Machines[node]
		if err == nil && !known && !s.answers[id].gone() && number > cluster.Target.Numbers[node[:dash]] {
			v.conflicts = append(v.conflicts, fmt.Sprintf("it has the node %s, which no record describes", node))
		}
	}
}

// compare checks that a member runs what it is known to have been given.
func (v *verdict) compare(s *survey, id model.MemberID, process model.Process) {
	kept := s.kept()
	marks := kept.Cluster.State.Members[id]
	if process.Restart == "" || process.Restart == marks.Given {
		return
	}
	running, _ := model.ParseVersion(process.BundleVersion)
	given, _ := model.ParseVersion(marks.Version)
	wanted, _ := model.ParseVersion(kept.Cluster.Target.Spec.Version)
	// A restart is on record before it is done.
	unsettled := marks.Trial != 0 || kept.Operation != nil && kept.Operation.State != api.OperationSucceeded
	switch {
	case running.Compare(given) > 0 && (!unsettled || s.newest == nil && running.Compare(wanted) > 0):
		v.conflicts = append(v.conflicts, fmt.Sprintf("%s runs %s, which is newer than the %s on record", id, process.BundleVersion, marks.Version))
	case s.newest == nil:
		v.doubts = append(v.doubts, fmt.Sprintf("%s runs with other settings than those on record", id))
	case !unsettled:
		v.notes = append(v.notes, fmt.Sprintf("%s runs with other settings than those on record", id))
	}
}
