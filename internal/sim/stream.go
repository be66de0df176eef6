// Package sim runs the real planner and loop on a seeded, modelled world.
package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The roles of the stream kind. A node's controller and broker share one process.
const (
	controller = "controller"
	broker     = "broker"
	proxy      = "proxy"
)

// Stream is the rules of a modelled kind like Kafka. It has all that etcd lacks: in-sync sets,
// slow drains, combined roles, several members on a machine, and resources.
//
// A setting topic.NAME declares a topic with that many replicas, live.KEY needs no restart, and
// any other needs one.
type Stream struct{}

// Complete refuses a topic with more replicas than there are brokers.
func (Stream) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	brokers := 0
	for _, pool := range spec.Pools {
		if slices.Contains(pool.Roles, broker) {
			brokers += pool.Count
		}
	}
	var problems []api.Problem
	for key, value := range spec.Config {
		if replicas, _ := strconv.Atoi(value); strings.HasPrefix(key, "topic.") && replicas > brokers {
			problems = append(problems, api.Problem{Path: "config." + key, Message: fmt.Sprintf("%d replicas need as many brokers", replicas)})
		}
	}
	return spec, problems
}

// Goal has a server for a node's controller and broker roles, and a proxy beside it.
func (Stream) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal := model.Goal{Roles: []model.Role{
		{Name: controller, Quorum: true},
		{Name: broker, Registers: true, DrainToRemove: true},
		{Name: proxy, DrainToRestart: true, Keep: 1},
	}}
	spec := view.Target.Spec
	bundle := model.Bundle{Version: spec.Version, Software: map[string]model.ArtifactRef{"stream": {Package: "stream", Version: spec.Version}}}
	for _, key := range slices.Sorted(maps.Keys(spec.Config)) {
		value := spec.Config[key]
		switch class, name, _ := strings.Cut(key, "."); class {
		case "topic":
			goal.Resources = append(goal.Resources,
				model.Resource{ID: "acl/" + name, Kind: "acl", Digest: "open", Phase: model.Between, DependsOn: []string{"topic/" + name}},
				model.Resource{ID: "topic/" + name, Kind: "topic", Digest: value, Phase: model.Between, DeleteRisk: api.RiskDataLoss})
		case "live":
			bundle.Live = append(bundle.Live, model.File{Path: name, Text: value})
		default:
			bundle.Run.Command = append(bundle.Run.Command, "--"+key+"="+value)
		}
	}
	for _, node := range pass.Nodes {
		server := slices.DeleteFunc(slices.Clone(node.Roles), func(role string) bool { return role == proxy })
		if len(server) > 0 {
			stateful := bundle
			stateful.Run.DataPath = "volumes/data"
			goal.Members = append(goal.Members, model.Member{ID: model.NewMemberID(node.Name, "server"), Roles: server, Bundle: stateful})
		}
		if len(server) < len(node.Roles) {
			goal.Members = append(goal.Members, model.Member{ID: model.NewMemberID(node.Name, proxy), Roles: []string{proxy}, Bundle: bundle})
		}
	}
	return goal, nil
}
