package kubernetes

import (
	"maps"
	"slices"
	"strconv"

	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/kubernetes/addon"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

// staleNodesTask deletes the Node objects that a backup brought back without their machines.
const staleNodesTask = "stale-nodes"

// Goal returns the next pass: etcd's, with the control plane, the workers and the balancers after it.
func (d *Driver) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	fixed, err := fixedNetworks(view)
	if err != nil {
		return model.Goal{}, err
	}
	if err := checkAddresses(view); err != nil {
		return model.Goal{}, err
	}
	next, err := nextLeg(view, pass.Nodes)
	if err != nil {
		return model.Goal{}, err
	}
	goal, err := d.datastoreGoal(view, pass)
	if err != nil {
		return model.Goal{}, err
	}
	workers := workerInput(next.others, pass.Nodes, pass.Trust)
	members, err := node.Members(workers)
	if err != nil {
		return model.Goal{}, err
	}
	clients := newMove(view)
	// The network is the first of the workers' roles. It stops after an API server, which calls webhooks through it.
	workerRoles := node.Roles(workers)
	goal.Roles = slices.Concat(goal.Roles, workerRoles[:1], controlRoles(view), workerRoles[1:])
	goal.Members = slices.Concat(goal.Members, controlMembers(next, pass, clients.hosts()), members)
	balancers().Extend(&goal, view, pass)
	clients.guard(&goal)
	goal.Resources = slices.Concat([]model.Resource{fixed}, goal.Resources, next.tasks, afterRestore(view), freeLead(view),
		node.Resources(workers), afterRenewal(view), clients.resources(pass.Trust), addon.Resources(view))
	goal.Hold = goal.Hold || next.hold
	maps.Copy(goal.Marks, next.marks())
	return goal, nil
}

// controlRoles start an API server once its own etcd votes, and the others once it serves.
func controlRoles(view *model.View) []model.Role {
	nodes, needsDatastore := len(controlNodes(view.Target.Nodes)), &model.Needs{Roles: []string{etcd.Role}}
	if foundsAlone(view) {
		needsDatastore = &model.Needs{}
	}
	// Clients lose nothing while a lone controller-manager or scheduler restarts.
	elected, needsServer := min(nodes-1, 1), &model.Needs{Roles: []string{apiServer}}
	return []model.Role{
		{Name: apiServer, Keep: (nodes + 1) / 2, Needs: needsDatastore},
		{Name: controllerManager, Keep: elected, Needs: needsServer},
		{Name: scheduler, Keep: elected, Needs: needsServer},
	}
}

// foundsAlone reports whether a new cluster's one etcd has yet to start. It has a vote from the
// first and no peers to name, so its API server need not wait for it.
func foundsAlone(view *model.View) bool {
	return !view.State.Bootstrapped && view.Target.Restore.Generation == 0 && len(controlNodes(allNodes(view))) == 1
}

func controlMembers(next leg, pass model.Pass, hosts []string) []model.Member {
	var members []model.Member
	for _, n := range controlNodes(pass.Nodes) {
		members = append(members,
			apiServerMember(next.servers, n, pass.Trust, hosts),
			controllerManagerMember(next.others, n, pass.Trust),
			schedulerMember(next.others, n, pass.Trust))
	}
	return members
}

func workerInput(r release, nodes []model.Node, trust model.Trust) node.Input {
	k := withDefaults(r.view.Target.Spec.Kubernetes)
	in := node.Input{View: r.view, Nodes: nodes, Trust: trust, Version: r.version.String(), Domain: k.Domain, CNI: k.CNI, ServerRole: apiServer}
	in.PodNetwork, in.ServiceNetwork = networks(r.view.Target.Spec)
	if r.view.Target.Restore.Generation > 0 && rangesMatter(r.view) {
		in.BeforeNodes = []string{staleNodesTask}
	}
	for _, n := range placedControlNodes(r.view) {
		in.Servers = append(in.Servers, node.Server{Node: n.Name, Address: serverAddress(r.view, n.Name)})
	}
	return in
}

// presentWorkers is the workers' input outside a goal. It shares the view's facts.
func presentWorkers(view *model.View) node.Input {
	nodes := allNodes(view)
	r := release{parseVersion(view.Target.Spec.Version), view}
	if next, err := nextLeg(view, nodes); err == nil {
		r = next.others
	}
	return workerInput(r, nodes, view.State.Trust)
}

func afterRestore(view *model.View) []model.Resource {
	generation := view.Target.Restore.Generation
	if generation == 0 {
		return nil
	}
	return []model.Resource{{
		ID: staleNodesTask, Kind: staleNodesTask, Digest: strconv.Itoa(generation), Phase: model.Before, Task: true,
		Reason: "delete the backup's Node objects that have no machine",
	}}
}
