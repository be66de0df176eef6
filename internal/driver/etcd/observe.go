package etcd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/drover/drover/internal/model"
)

// A survey is one look at all running members.
type survey struct {
	probes []probe
	// roster is nil if no member of this cluster served a linearizable read.
	roster *roster
}

// Observe asks every running member for its status and for the member list.
func (s *session) Observe(ctx context.Context, view *model.View) error {
	for id, facts := range view.Facts.Members {
		if id.Name() == Role && facts.Process.Log != "" {
			facts.Process.Log = tellingLines(facts.Process.Log)
			view.Facts.Members[id] = facts
		}
	}
	probes, err := s.probeAll(ctx, view)
	if err != nil {
		return err
	}
	newSurvey(view, probes).report(view)
	return nil
}

// newSurvey believes the cluster that the most members serve.
func newSurvey(view *model.View, probes []probe) survey {
	votes := map[uint64]int{}
	for _, p := range probes {
		if p.list != nil {
			votes[p.clusterID()]++
		}
	}
	s := survey{probes: probes}
	for _, p := range probes {
		if p.list == nil || s.roster != nil && votes[p.clusterID()] <= votes[s.roster.clusterID] {
			continue
		}
		if r := readRoster(view, p.list); r.isOurs(view) {
			s.roster = r
		}
	}
	return s
}

func (s survey) report(view *model.View) {
	facts := &view.Facts
	var leader, term uint64
	for _, p := range s.probes {
		member := facts.Members[memberOf(p.node)]
		member.Health, member.Detail = s.judge(p)
		member.Version = p.status.GetVersion()
		if p.status != nil && member.Health != model.Healthy {
			member.Progress = fmt.Sprintf("applied entry %d", p.status.GetRaftAppliedIndex())
		}
		facts.Members[memberOf(p.node)] = member
		if s.belongs(p) {
			facts.Position = max(facts.Position, p.status.GetHeader().GetRevision())
			if p.status.GetLeader() != 0 && p.status.GetRaftTerm() >= term {
				leader, term = p.status.GetLeader(), p.status.GetRaftTerm()
			}
		}
	}
	alarms := s.warnings(view.Name)
	facts.Warnings, facts.Impaired = append(facts.Warnings, alarms...), len(alarms) > 0
	if s.roster == nil {
		return
	}
	facts.Groups[Role] = s.roster.group(leader)
	storage := s.storage()
	if storage.newest != 0 {
		facts.Resources[clusterVersionTask] = storage.digest(storage.newest)
	}
	if digest, known := s.downgradeDigest(storage); known {
		facts.Resources[downgradeTask] = digest
	}
}

func (s survey) judge(p probe) (health model.Health, detail string) {
	switch mismatch := s.mismatch(p); {
	case mismatch != "":
		return model.Unhealthy, mismatch
	case hasAlarm(p.status, pb.AlarmType_CORRUPT):
		return model.Unhealthy, "etcd has found the members' data to differ, and refuses requests"
	case p.err != nil && p.status != nil:
		return model.Unhealthy, p.trouble()
	case p.err != nil:
		return model.HealthUnknown, p.trouble()
	default:
		return model.Healthy, ""
	}
}

func (p *probe) trouble() string {
	switch {
	case strings.Contains(p.err.Error(), "connection refused"):
		return "it runs, and does not listen for clients"
	case !timedOut(p.err):
		return explain(p.err)
	case p.status == nil:
		return "it does not answer; after a start, etcd answers only once it has a quorum and has caught up"
	default:
		return "it serves no linearizable read; it is behind the leader, or cut off from the quorum"
	}
}

// mismatch says why a member that answered is not the one that should be on its node.
func (s survey) mismatch(p probe) string {
	switch {
	case p.status == nil, s.roster == nil && p.list == nil:
		return ""
	case s.roster == nil:
		return fmt.Sprintf("it serves etcd cluster %x, in which most of this cluster's members have no seat", p.clusterID())
	case p.clusterID() != s.roster.clusterID:
		return fmt.Sprintf("it belongs to etcd cluster %x, and the others to %x", p.clusterID(), s.roster.clusterID)
	case p.memberID() != s.roster.byNode[p.node].GetID():
		return fmt.Sprintf("it runs as member %x, which has no seat at this node's address", p.memberID())
	default:
		return ""
	}
}

func (s survey) belongs(p probe) bool { return p.status != nil && s.mismatch(p) == "" }

func (s survey) warnings(cluster string) []string {
	raised := func(alarm pb.AlarmType) bool {
		return slices.ContainsFunc(s.probes, func(p probe) bool { return s.belongs(p) && hasAlarm(p.status, alarm) })
	}
	var warnings []string
	if raised(pb.AlarmType_NOSPACE) {
		warnings = append(warnings, fmt.Sprintf(
			"the database is full, and etcd refuses writes; delete keys or raise quota-backend-bytes, then run drover defragment %s --compact", cluster))
	}
	if raised(pb.AlarmType_CORRUPT) {
		warnings = append(warnings, fmt.Sprintf(
			"etcd has found the members' data to differ; etcdctl alarm list names the member, and drover backup restore %s ID starts again from a backup", cluster))
	}
	return warnings
}

func hasAlarm(status *pb.StatusResponse, alarm pb.AlarmType) bool {
	return slices.ContainsFunc(status.GetErrors(), func(text string) bool { return strings.Contains(text, alarm.String()) })
}
