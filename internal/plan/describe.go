package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Describe returns a cluster's live state, all but its Endpoints, and what it waits for.
func Describe(rules model.Rules, record model.Record, facts model.Facts, now time.Time) (api.Status, api.Why) {
	cluster := record.Cluster
	view := viewOf(cluster, facts)
	status := api.Status{
		Name: cluster.Name, Manifest: cluster.Manifest, Kind: view.Target.Spec.Kind, Version: view.Target.Spec.Version,
		Revision: view.Target.Revision, State: cluster.Lifecycle, Health: api.UnknownHealth, Labels: view.Target.Spec.Labels,
		Endpoints: map[string][]string{}, Nodes: describeNodes(&view), RecoverableUntil: view.Target.KeepUntil,
		Warnings: slices.Concat(facts.Warnings, strayWarnings(&view)), LastRoll: cluster.LastRoll,
	}
	if record.Operation != nil && !record.Operation.State.Ended() {
		status.Operation = &record.Operation.Operation
	}
	p := judge(rules, &view)
	if p != nil {
		p.describeMembers(&status)
		status.Health, status.Drifted = p.health(), status.Operation == nil && p.drifted()
		p.describeMesh(&status)
		p.warnOfCertificates(&status, now)
	}
	if unfinished := unreached(cluster); unfinished != "" && status.Operation == nil {
		status.Warnings = append(status.Warnings, unfinished+". The next change goes on with it; drover rollback "+cluster.Name+" takes it back")
	}
	why := explainStatus(p, status, cluster.Converged != nil)
	if expiry := status.CertificatesExpire; !expiry.IsZero() && now.After(expiry) && status.State != api.Stopped {
		why.Remedy, why.Waits = "Its certificates have expired. Renew them: drover rotate-certificates "+status.Name, slices.Clone(why.Waits)
		for i := range why.Waits {
			why.Waits[i].Remedy = ""
		}
	}
	return status, why
}

// unreached says what a cluster that once converged has been asked for since and not reached.
func unreached(cluster model.Cluster) string {
	good, target := cluster.Converged, &cluster.Target
	if good == nil || good.Revision == target.Revision || target.Delete || target.Stopped {
		return ""
	}
	var changes []string
	for _, change := range Diff(good.Spec, target.Spec) {
		changes = append(changes, change.Path+" to "+cmp.Or(change.To, "nothing"))
	}
	if len(changes) == 0 {
		return ""
	}
	return fmt.Sprintf("revision %d (%s) was left unfinished", target.Revision, list(changes))
}

func describeNodes(view *model.View) []api.NodeStatus {
	nodes, out := []api.NodeStatus{}, setOf(view.Target.Out)
	for i, node := range slices.Concat(view.Target.Nodes, leavingNodes(view)) {
		location := view.State.Machines[node.Name].Location
		nodes = append(nodes, api.NodeStatus{
			Name: node.Name, Pool: node.Pool, Zone: node.Zone, Provider: node.Provider, Address: location.Address,
			Host: node.Host, Folder: location.Folder, Config: "unknown", Out: out[node.Name], Leaving: i >= len(view.Target.Nodes),
			Type: view.State.Machines[node.Name].Confirmed().Type, Public: location.Public, CloudID: location.CloudID,
			Members: []api.MemberStatus{},
		})
	}
	return nodes
}

func (p *planner) describeMembers(status *api.Status) {
	position := map[string]int{}
	for i, node := range status.Nodes {
		position[node.Name] = i
	}
	for m := range p.each {
		node := &status.Nodes[position[m.node.Name]]
		switch {
		case m.state == model.ProcessUnknown:
		case !m.current() || m.staleLive():
			node.Config = "out-of-sync"
		case len(node.Members) == 0:
			node.Config = "in-sync"
		}
		node.Members = append(node.Members, p.describeMember(m))
	}
}

func (p *planner) describeMember(m *member) api.MemberStatus {
	described := api.MemberStatus{
		Name: m.ID.Name(), Role: strings.Join(m.Roles, ","), State: cmp.Or(string(m.state), "unknown"), Health: cmp.Or(string(m.facts.Health), "unknown"),
		Version: m.facts.Version, PID: m.facts.Process.PID,
		Leader:  m.has(func(role model.Role) bool { return p.leads(m, role) }),
		Learner: m.has(func(role model.Role) bool { return p.seat(m, role) == model.Learner }),
	}
	if m.lost != "" && !m.running() {
		described.State = string(model.ProcessLost)
	}
	if m.lost == "" && dormant(p.view, m.node.Name) {
		described.State, described.Health = string(model.ProcessStopped), string(model.Unhealthy)
	}
	if !m.running() && (m.reachable() || m.lost != "") {
		described.Health = string(model.Unhealthy)
	}
	if !m.healthy() && (m.state != model.ProcessStopped || m.lost != "") {
		described.Detail = strings.TrimPrefix(p.condition(m), m.subject()+" ")
	}
	return described
}

func (p *planner) health() api.Health {
	known, healthy, ailing := false, false, false
	for m := range p.each {
		known = known || m.reachable() || dormant(p.view, m.node.Name) || m.lost != ""
		healthy = healthy || m.healthy()
		ailing = ailing || !m.healthy() && !m.leaving && m.marks.Given != ""
	}
	switch {
	case !known:
		return api.UnknownHealth
	case !healthy || p.leaderless():
		return api.Unavailable
	case ailing || p.view.Facts.Impaired || slices.ContainsFunc(p.view.Facts.Guards, func(guard model.Guard) bool { return len(guard.Behind) > 0 }):
		return api.Degraded
	}
	return api.Healthy
}

func (p *planner) warnOfCertificates(status *api.Status, now time.Time) {
	due := false
	for m := range p.each {
		process := m.facts.Process
		if process.Expire.IsZero() {
			continue
		}
		due = due || now.After(process.Renew)
		if status.CertificatesExpire.IsZero() || process.Expire.Before(status.CertificatesExpire) {
			status.CertificatesExpire = process.Expire
		}
	}
	if due {
		tense := "expire"
		if now.After(status.CertificatesExpire) {
			tense = "expired"
		}
		status.Warnings = append(status.Warnings, fmt.Sprintf("certificates %s at %s. The next apply or start renews them, as does drover rotate-certificates %s",
			tense, status.CertificatesExpire.UTC().Format(time.RFC3339), status.Name))
	}
	if rotating(p.view.Target.Trust) {
		status.Warnings = append(status.Warnings, fmt.Sprintf("a CA rotation is half done. Once clients have the new drover env %[1]s: drover rotate-certificates %[1]s --finish", status.Name))
	}
}
