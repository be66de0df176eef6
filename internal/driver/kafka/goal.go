package kafka

import (
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/model"
)

// The IDs of the driver's tasks, which are also their kinds.
const (
	fillTask        = "fill"
	rebalanceTask   = model.ChoreRebalance
	leadersTask     = "preferred leaders"
	throttlesTask   = "throttles"
	controllersTask = "former controllers"
)

// noteKind is that of tasks whose whole work is to be consented to, or recorded.
const noteKind = "note"

// A goal is one in the making.
type goal struct {
	model.Goal
	view *model.View
}

// Goal returns the next pass: one member on each node, and all that is kept in step with them.
func (*Driver) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	if view.Target.Restore.Generation != 0 {
		return model.Goal{}, api.Errorf(api.CodeInvalid, "%s is of kind kafka, which has no backups", view.Name)
	}
	g := goal{view: view, Goal: model.Goal{
		Roles:     []model.Role{{Name: Controller, Quorum: true}, {Name: Broker, Registers: true, DrainToRemove: true, Keep: 1}},
		Marks:     map[string]string{},
		NoBackups: true,
		Chores:    []string{model.ChoreRebalance, model.ChoreFinalize},
	}}
	for _, add := range []func() error{g.addVersion, g.addListeners, g.addCatalog, g.addReplication} {
		if err := add(); err != nil {
			return model.Goal{}, err
		}
	}
	g.addMembers(pass)
	g.Resources = append(g.Resources, evenings(view)...)
	g.addMoveConsent()
	g.addTidying()
	return g.Goal, nil
}

func (g *goal) add(resource model.Resource) { g.Resources = append(g.Resources, resource) }

func task(id, kind string, phase model.Phase, digest, reason string) model.Resource {
	return model.Resource{ID: id, Kind: kind, Digest: digest, Phase: phase, Reason: reason, Task: true}
}

// due reports whether the planner will ensure a resource.
func due(view *model.View, resource model.Resource) bool {
	digest, seen := view.Facts.Resources[resource.ID]
	if !seen {
		digest = view.State.Resources[resource.ID].Digest
	}
	return digest != resource.Digest
}

func (g *goal) addCatalog() error {
	resources, err := catalog.Resources(g.view, catalogBrokers(g.view))
	g.Resources = append(g.Resources, resources...)
	return err
}

func (g *goal) addMembers(pass model.Pass) {
	view, stays := g.view, staying(g.view)
	var runs []string
	for _, node := range pass.Nodes {
		volumes := volumesOf(view, node, stays[node.Name])
		known, changed := acquaintance(view, node)
		member := model.Member{ID: memberOf(node.Name), Roles: node.Roles, Bundle: bundle(view, node, pass.Trust, volumes.mounted, known), Uninformed: changed}
		g.Members = append(g.Members, member)
		if !stays[node.Name] || !isBroker(node) {
			continue
		}
		g.addVolumes(node, volumes)
		if newest := horizon(view, node); newest > 0 {
			g.Marks[horizonMark+node.Name] = strconv.Itoa(newest)
		}
		restarts := view.Target.Restarts[""] + view.Target.Restarts[node.Name]
		runs = append(runs, member.Bundle.Digests().Restart, strconv.Itoa(restarts))
	}
	// The digest changes with whatever restarts a broker, so an election follows each roll and
	// Kafka's own shifts of leadership are no drift.
	if countRole(view.Target.Spec.Pools, Broker) > 1 {
		g.add(task(leadersTask, leadersTask, model.After, model.Digest(append(runs, view.Target.Out...)), "each partition goes back to its first replica"))
	}
}

// evenings returns the tasks that even the brokers out, done or not.
func evenings(view *model.View) []model.Resource {
	var tasks []model.Resource
	// It stays in every goal once done: a task that was dropped would be forgotten, and done again.
	if asked := view.Target.Chores[model.ChoreRebalance]; asked > 0 {
		tasks = append(tasks, task(rebalanceTask, rebalanceTask, model.Between, strconv.Itoa(asked), "even out replicas, leaders and bytes"))
	}
	before := 0
	for key := range view.State.Marks {
		if strings.HasPrefix(key, volumesMark) {
			before++
		}
	}
	var newcomers, volumes []string
	brokers := only(view.Target.Nodes, isBroker)
	for _, node := range brokers {
		// A broker that only takes another's place is filled by that one's drain.
		if _, old := view.State.Marks[volumesMark+node.Name]; !old && len(brokers) > before {
			newcomers = append(newcomers, node.Name)
		}
		set := volumesOf(view, node, true)
		if slices.ContainsFunc(set.added, func(name string) bool { return !slices.Contains(set.draining, name) }) {
			volumes = append(volumes, node.Name+"/"+strings.Join(set.added, "+"))
		}
	}
	if empty := slices.Concat(newcomers, volumes); before > 0 && len(empty) > 0 {
		tasks = append(tasks, task(fillTask, fillTask, model.Between, model.Digest(empty), "move a fair share of the replicas to "+list(empty)))
	}
	return tasks
}

// addTidying adds a task for each sort of leftover that was observed.
func (g *goal) addTidying() {
	for _, tidy := range []model.Resource{
		task(throttlesTask, throttlesTask, model.After, noLeftovers, "remove what moving replicas has left behind"),
		task(controllersTask, controllersTask, model.After, noLeftovers, "unregister controllers that have left"),
	} {
		if g.view.Facts.Values[tidy.ID] != "" {
			g.add(tidy)
		}
	}
}

const noLeftovers = "none"

// noteLeftovers makes a tidying task due.
func noteLeftovers(facts *model.Facts, task string) {
	facts.Values[task], facts.Resources[task] = "some", "some"
}

// list joins the first few names, and counts the rest.
func list(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:shown], ", ") + " and " + strconv.Itoa(len(names)-shown) + " more"
}
