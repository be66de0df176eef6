package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A witness is the truth at the moment of a look. A step answers for what was so then and for
// what steps have done since, but not for faults that came later.
type witness struct {
	serving map[model.MemberID]bool
	inSync  map[*partition][]model.MemberID
}

func (w *world) witness() witness {
	seen := witness{serving: map[model.MemberID]bool{}, inSync: map[*partition][]model.MemberID{}}
	for _, p := range w.processes() {
		seen.serving[p.id] = w.serves(p)
	}
	for _, p := range w.partitions {
		seen.inSync[p] = slices.DeleteFunc(slices.Clone(p.replicas), func(id model.MemberID) bool { return !w.inSync(p, id) })
	}
	return seen
}

func (seen witness) count(ids []model.MemberID) int {
	return len(slices.DeleteFunc(slices.Clone(ids), func(id model.MemberID) bool { return !seen.serving[id] }))
}

// checkStep is the first check: no step breaks a guard or exceeds its grant. It judges by the
// model's own truth and by the risks that the person accepted, not by the planner's guards.
func (w *world) checkStep(r request, seen witness, consent consent) {
	step, target := r.step, &r.view.Target
	wholesale := target.Delete || target.Stopped || target.Life != r.view.State.Life || target.Restore.Generation != r.view.State.Generation
	w.checkMesh(r, seen)
	switch step.Action {
	case model.Restart, model.Start, model.Stop, model.Maintain:
		if seen.serving[step.Member] && w.alive(step.Member) && !wholesale {
			seen.serving[step.Member] = false
			w.checkGuards(step, seen, consent)
		}
		seen.serving[step.Member] = step.Action == model.Maintain
	case model.Leave, model.Promote:
		w.checkMembership(step, seen)
	case model.Reboot:
		w.checkReboot(step)
	case model.Resize, model.GrowDisks, model.PowerOff, model.PowerOn, model.Locate:
		w.checkShape(step)
	case model.DeleteMachine:
		if step.Vacates {
			w.checkVacating(step, seen)
		}
		if !step.Stray {
			w.checkDeletion(step, wholesale, consent)
		}
	case model.CreateMachine:
		if target.Delete {
			w.violate("%s was created for a cluster that is being deleted", step.Node)
		}
	case model.DeleteResource, model.SetAside:
		if (step.Resource.Kind == "topic" || step.Action == model.SetAside) && !consent.risks[api.RiskDataLoss] {
			w.violate("%s gave up data without consent", step.Action)
		}
	default:
	}
}

func (w *world) checkGuards(step model.Step, seen witness, consent consent) {
	check := func(name string, members, counted []model.MemberID, need int) {
		up := seen.count(counted)
		unavoidable := len(members)-1 < need && consent.risks[api.RiskOutage]
		if slices.Contains(counted, step.Member) && up < need && !unavoidable {
			w.violate("%s %s left %s with %d of the %d that it needs", step.Action, step.Member, name, up, need)
		}
	}
	var proxies []model.MemberID
	for _, p := range w.processes() {
		if p.is(proxy) && p.active != nil && !p.stops {
			proxies = append(proxies, p.id)
		}
	}
	voters := w.voters()
	check("the quorum", voters, voters, len(voters)/2+1)
	check("the proxies", proxies, proxies, 1)
	for _, p := range w.partitions {
		check("topic "+p.topic, p.replicas, seen.inSync[p], p.need())
	}
}

func (w *world) checkMembership(step model.Step, seen witness) {
	seat := w.quorum.seats[step.Member]
	if step.Role != w.voting || (step.Action == model.Leave) != (seat == model.Seated) {
		return
	}
	voters := slices.DeleteFunc(w.voters(), func(id model.MemberID) bool { return id == step.Member })
	if step.Action == model.Promote {
		voters = append(voters, step.Member)
	}
	if up := seen.count(voters); up <= len(voters)/2 {
		w.violate("%s %s leaves %d of %d voters serving", step.Action, step.Member, up, len(voters))
	}
}

func (w *world) checkDeletion(step model.Step, wholesale bool, consent consent) {
	m := w.machines[step.Node]
	if m == nil {
		return
	}
	if !consent.removes[step.Node] && slices.ContainsFunc(slices.Collect(maps.Values(m.members)), func(p *process) bool {
		return p.hasData && consent.members[p.id]
	}) {
		w.violate("%s was deleted, and no approved plan said so", step.Node)
	}
	for _, p := range m.members {
		if !wholesale && (w.holds(p.id) && !step.Vacates || w.quorum.seats[p.id] == model.Seated) {
			w.violate("%s was deleted while it held replicas or a vote", p.id)
		}
	}
}

// consent is what the person has agreed to for the operation under way.
type consent struct {
	risks   map[api.Risk]bool
	removes map[string]bool
	// members are those that had ever held a vote or a replica.
	members map[model.MemberID]bool
}

// checkReached is half of the second check: the world is what the spec says, and nothing leaks.
func (w *world) checkReached(target *model.Target) {
	w.checkMeshReached(target)
	w.checkCloud(target)
	sizes := map[string]int{}
	for name, m := range w.machines {
		sizes[m.node.Pool]++
		if !slices.ContainsFunc(target.Nodes, func(node model.Node) bool { return node.Name == name }) {
			w.violate("machine %s has leaked", name)
		}
		if !slices.Equal(m.loginKeys, target.LoginKeys(m.node)) {
			w.violate("%s has the login keys %v", name, m.loginKeys)
		}
	}
	for name, pool := range target.Spec.Pools {
		if sizes[name] != pool.Count {
			w.violate("pool %s has %d machines, not %d", name, sizes[name], pool.Count)
		}
	}
	voters, brokers := 0, 0
	for _, p := range w.processes() {
		if !w.serves(p) || p.active.Version != target.Spec.Version || !p.drained.IsZero() {
			w.violate("%s does not serve version %s", p.id, target.Spec.Version)
		}
		if p.is(w.voting) {
			voters++
		}
		if p.is(broker) {
			brokers++
		}
	}
	if voters != len(w.voters()) || voters != len(w.quorum.seats) || brokers != len(w.registered) {
		w.violate("%d voters and %d brokers run, but the seats are %v and %v", voters, brokers, w.quorum.seats, w.registered)
	}
}

// fingerprint describes the end state, without what depends on the way there: nodes' names and
// addresses, and how often they were restarted.
func (w *world) fingerprint() string {
	var lines []string
	for _, p := range w.processes() {
		settings := slices.DeleteFunc(slices.Clone(p.active.Run.Command), func(word string) bool { return strings.Contains(word, p.id.Node()) })
		live := slices.DeleteFunc(slices.Clone(p.live.Live), func(file model.File) bool { return file.Certificate != nil })
		lines = append(lines, fmt.Sprintln(w.machines[p.id.Node()].node.Pool, p.roles, p.active.Version, w.quorum.seats[p.id], settings, live))
	}
	slices.Sort(lines)
	return fmt.Sprintln(strings.Join(lines, ""), w.resources, w.storage, w.downgrade)
}
