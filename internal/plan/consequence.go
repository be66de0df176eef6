package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// explainedChanges bounds the work of explaining, which asks for a goal for each change.
const explainedChanges = 32

// listChanges diffs the specs, and says what each change would cause by itself.
func (d *draft) listChanges(view *model.View) {
	from := d.cluster.Target.Spec
	if d.target.Life != d.cluster.Target.Life {
		from = api.Spec{}
	}
	d.plan.Changes = Diff(from, d.target.Spec)
	if from.Kind == "" && d.ask.File != nil {
		// Of the defaults, only the layout is news.
		written := flatten(*d.ask.File)
		d.plan.Changes = slices.DeleteFunc(d.plan.Changes, func(change api.Change) bool {
			return written[change.Path].value == nil && !strings.HasSuffix(change.Path, ".count")
		})
	}
	if d.present == nil || from.Kind == "" {
		return
	}
	before, after := flatten(from), flatten(d.target.Spec)
	said := map[string]bool{}
	for i := range d.plan.Changes[:min(len(d.plan.Changes), explainedChanges)] {
		change := &d.plan.Changes[i]
		if effect := d.effectOnNodes(change.Path); effect != "" {
			if !said[effect] {
				change.Consequence, said[effect] = effect, true
			}
			continue
		}
		if comesOrGoesWithPool(change.Path, from, d.target.Spec) {
			continue
		}
		// Taking the change out of the new spec shows its effect even if it needs the others.
		without := maps.Clone(after)
		if leaf, had := before[change.Path]; had {
			without[change.Path] = leaf
		} else {
			delete(without, change.Path)
		}
		change.Consequence = d.effectOnMembers(view, change.Path, without)
	}
}

// comesOrGoesWithPool reports whether a field is of a pool that is new or dropped. Alone, it does nothing.
func comesOrGoesWithPool(path string, from, to api.Spec) bool {
	rest, inPool := strings.CutPrefix(path, "pools.")
	pool, _, _ := strings.Cut(rest, ".")
	_, had := from.Pools[pool]
	_, has := to.Pools[pool]
	return inPool && had != has
}

// effectOnNodes describes a change that adds, removes or replaces nodes.
func (d *draft) effectOnNodes(path string) string {
	rest, inPool := strings.CutPrefix(path, "pools.")
	pool, field, _ := strings.Cut(rest, ".")
	field, _, _ = strings.Cut(field, ".")
	if !inPool || !slices.Contains([]string{"count", "provider", "roles", "zones", "volumes", "hosts", "machine"}, field) {
		return ""
	}
	added, removed := onlyIn(d.target.Nodes, d.cluster.Target.Nodes, pool), onlyIn(d.cluster.Target.Nodes, d.target.Nodes, pool)
	switch {
	case len(added) > 0 && len(removed) > 0:
		return "replaces " + list(removed) + " by " + list(added) + ", moving their data first"
	case len(added) > 0:
		return "adds " + list(added)
	case len(removed) > 0:
		return "removes " + list(removed) + ", once the rest hold their data"
	case field == "machine":
		return d.effectOnMachines(pool, model.Resize)
	case field == "volumes":
		return cmp.Or(d.effectOnMachines(pool, model.GrowDisks), d.effectOnMachines(pool, model.Resize))
	}
	return ""
}

func onlyIn(nodes, others []model.Node, pool string) []string {
	var names []string
	elsewhere := nodeSet(others)
	for _, node := range nodes {
		if node.Pool == pool && !elsewhere[node.Name] {
			names = append(names, node.Name)
		}
	}
	return names
}

// effectOnMembers compares the goals of the new spec with and without one change.
func (d *draft) effectOnMembers(view *model.View, path string, without fields) string {
	if effect := effectOnMesh(path); effect != "" {
		return effect
	}
	if strings.HasPrefix(path, "tls.ca.") {
		return "restarts each member to trust the new CA"
	}
	if strings.HasPrefix(path, "sshKeys") || strings.HasPrefix(path, "pools.") && strings.Contains(path, ".sshKeys") {
		return "changes who can log in, with no restart"
	}
	if strings.HasPrefix(path, "firewall.") {
		return "changes the firewall, with no restart"
	}
	if d.proposed == nil {
		d.proposed, _ = newAim(d.rules, view) // The forecast has reported any error.
	}
	other := *view
	spec, err := without.spec()
	if err != nil || d.proposed == nil {
		return ""
	}
	other.Target.Spec = spec
	lesser, err := newAim(d.rules, &other)
	if err != nil {
		return ""
	}
	restarts, reloads := 0, 0
	for id, at := range d.proposed.index {
		place := d.proposed.places[at]
		was, known := lesser.index[id]
		switch {
		case !known || place.leaving || view.State.Members[id].Given == "":
		case lesser.places[was].want.Restart != place.want.Restart && view.Facts.Members[id].Process.Restart != place.want.Restart:
			restarts++
		case lesser.places[was].want.Live != place.want.Live:
			reloads++
		}
	}
	if path == "version" {
		restarts = max(restarts, d.restarted()) // An upgrade may take several passes, and a goal is only the first.
	}
	switch {
	case restarts > 0:
		return "restarts " + count(restarts, "member")
	case reloads > 0:
		return "reloads " + count(reloads, "member") + ", with no restart"
	case model.Digest(lesser.goal.Resources) != model.Digest(d.proposed.goal.Resources):
		return "applied live, with no restart"
	}
	return "no restart"
}

// restarted counts the members that the plan restarts.
func (d *draft) restarted() int {
	members := map[model.MemberID]bool{}
	for _, step := range d.plan.Steps {
		if step.Action == string(model.Restart) {
			members[model.NewMemberID(step.Node, step.Member)] = true
		}
	}
	return len(members)
}
