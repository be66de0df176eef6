package plan

import (
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// An Ailment is the worst that is true of any of a node's members. A greater one is sicker.
type Ailment int

// The ailments.
const (
	Well Ailment = iota
	// Resting nodes are out, or in a stopped cluster.
	Resting
	// Changing nodes are on their way somewhere, and get there without help.
	Changing
	// Recovering members are busy with their data, or wait for a role that they need.
	Recovering
	// Stuck members run and do not serve.
	Stuck
	// Dead members should run, and have no process.
	Dead
	Crashing
	Unreachable
	// Lost nodes have no machine or no data any more.
	Lost
)

// Down reports whether a node that should serve does not.
func (a Ailment) Down() bool { return a > Changing }

// String completes a sentence that begins with a node's name.
func (a Ailment) String() string {
	return [...]string{"is healthy", "is stopped", "is changing", "is recovering", "runs and does not serve", "is not running",
		"keeps exiting", "cannot be reached", "has lost its machine or its data"}[a]
}

// A Diagnosis is what a monitor needs to know of one observation.
type Diagnosis struct {
	Health api.Health
	// Nodes are the target's.
	Nodes []NodeDiagnosis
	// Drifted is set if something differs from the target, and no operation is at work on that.
	Drifted bool
	// Leaderless is set while a quorum does not answer.
	Leaderless bool
	// Hopeless is the way out if a quorum is lost for good, and else empty.
	Hopeless string
	// Renew and Expire are those of the certificate that is first due, among the links and the nodes in service.
	Renew, Expire time.Time
	// Readdressed names the nodes whose machines answer at another address than is on record.
	Readdressed []string
	// Returned names the strays that can be wiped now.
	Returned []string
	// Outside names the resources that other services hold, and that differ from the target.
	Outside []string
}

// A NodeDiagnosis is one node's part of a Diagnosis.
type NodeDiagnosis struct {
	model.Node
	Ailment Ailment
	Drifted bool
	// Progress changes while its unhealthy members are getting somewhere.
	Progress string
	// Irreplaceable is set if it had data, and no other member of the role serves.
	Irreplaceable bool
}

// Diagnose judges each node of a cluster.
func Diagnose(rules model.Rules, record model.Record, facts model.Facts) Diagnosis {
	view := viewOf(record.Cluster, facts)
	d, position := Diagnosis{Health: api.UnknownHealth}, map[string]int{}
	p := judge(rules, &view)
	if p == nil {
		return d
	}
	for i, node := range view.Target.Nodes {
		d.Nodes, position[node.Name] = append(d.Nodes, NodeDiagnosis{Node: node}), i
		if facts.Machines[node.Name].Readdressed {
			d.Readdressed = append(d.Readdressed, node.Name)
		}
	}
	idle := record.Operation == nil
	working := !idle && record.Operation.State != api.OperationPaused
	for m := range p.each {
		if m.leaving {
			continue
		}
		node := &d.Nodes[position[m.node.Name]]
		node.Ailment = max(node.Ailment, p.ailment(m, working))
		node.Drifted = node.Drifted || idle && m.drifted()
		if !m.healthy() {
			node.Progress += m.facts.Progress
			node.Irreplaceable = node.Irreplaceable || m.marks.HadData && m.has(func(role model.Role) bool { return !p.servesAnywhere(role.Name) })
		}
		if !m.out {
			d.noteCertificate(m.facts.Process.Renew, m.facts.Process.Expire)
		}
	}
	for _, link := range view.Target.Links {
		d.noteCertificate(link.Certificate.Renew, link.Certificate.Expire)
	}
	d.Health, d.Drifted, d.Leaderless = p.health(), idle && p.drifted(), p.leaderless()
	d.Outside = p.strayedOutside()
	if d.Health == api.Healthy && idle && len(p.meshTroubles()) > 0 {
		d.Health = api.Degraded
	}
	if p.quorumLost() {
		d.Hopeless = p.quorumRemedy()
	}
	d.Returned = slices.DeleteFunc(sortedKeys(view.State.Strays), func(name string) bool {
		return !facts.Machines[name].Reachable && !facts.Machines[name].Gone
	})
	return d
}

func (d *Diagnosis) noteCertificate(renew, expire time.Time) {
	if !expire.IsZero() && (d.Renew.IsZero() || renew.Before(d.Renew)) {
		d.Renew, d.Expire = renew, expire
	}
}

// ailment leaves to an operation at work the members that it is starting, or has on trial.
func (p *planner) ailment(m *member, working bool) Ailment {
	switch {
	case m.out && !m.reboots || p.view.Target.Stopped:
		return Resting
	case m.healthy():
		return Well
	case m.lost != "":
		return Lost
	case m.reboots || !p.view.State.Bootstrapped:
		return Changing
	// A sandbox that is down boots once an operation reaches for it.
	case m.created && !m.reachable() && !dormant(p.view, m.node.Name) && p.view.State.Machines[m.node.Name].Provider.Kind != api.SandboxProvider:
		return Unreachable
	case working && (m.marks.Given == "" || m.marks.Trial != 0 || m.state == model.ProcessStopped) || m.state == model.ProcessSwitching:
		return Changing
	case m.state == model.ProcessCrashing:
		return Crashing
	case !m.running():
		return Dead
	case m.facts.Health == model.Recovering || p.lacksRole(m) || m.facts.Process.Uptime < startingTime:
		return Recovering
	}
	return Stuck
}

func (m *member) drifted() bool { return m.running() && !m.leaving && (!m.current() || m.staleLive()) }

// drifted reports whether a member runs on other files than the target's, or a resource is seen to differ.
func (p *planner) drifted() bool {
	return slices.ContainsFunc(p.members, func(m member) bool { return m.drifted() }) || p.meshDrifted() ||
		slices.ContainsFunc(p.goal.Resources, func(resource model.Resource) bool {
			_, observed := p.view.Facts.Resources[resource.ID]
			return observed && !resource.Task && !p.met(resource)
		})
}

// Abandoned reports whether a change that the user asked for has failed or was canceled, and
// would go on with any operation.
func Abandoned(record model.Record) bool {
	good, target := record.Cluster.Converged, &record.Cluster.Target
	if record.Operation != nil {
		return false
	}
	// A replacement that failed is worth going on with, and one that was canceled is not.
	if good == nil || record.Cluster.Lifecycle != api.Failed && !slices.Equal(nodeNames(good.Nodes), nodeNames(target.Nodes)) {
		return true
	}
	return good.Revision != target.Revision || good.Restarts[""] != target.Restarts[""] ||
		!good.Trust.Equal(target.Trust) || !slices.Equal(good.Out, target.Out) ||
		slices.ContainsFunc(target.Nodes, func(node model.Node) bool { return rebootsOf(good, node.Name) != rebootsOf(target, node.Name) })
}

// formerZone returns the zone that the ask's replacement must stay in, if it must.
func (d *draft) formerZone() (zone string, kept bool) {
	command := d.ask.Command
	if !d.ask.KeepZone || command == nil || command.Verb != api.VerbReplace {
		return "", false
	}
	machine, recorded := d.cluster.State.Machines[command.Node]
	return machine.Node.Zone, recorded
}

// keepZone puts the node that the layout has just added in the zone of the one that it replaces.
func (d *draft) keepZone() {
	zone, kept := d.formerZone()
	for i, node := range d.target.Nodes {
		if kept && node.Ordinal > d.cluster.Target.Ordinals {
			d.target.Nodes[i].Zone = zone
		}
	}
}

// withholdOtherZones keeps a replacement off the hosts of any zone but its own.
func (d *draft) withholdOtherZones(ready map[string]readiness) {
	zone, kept := d.formerZone()
	if !kept {
		return
	}
	for _, provider := range d.target.Providers {
		for _, host := range provider.AllHosts() {
			if host.Zone != zone {
				ready[host.ID()] = hostInUse
			}
		}
	}
}
