package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/internal/model"
)

// machineDemands returns what the plan asks of each machine that it makes or stages.
func (d *draft) machineDemands(prospect Prospect) []model.Demand {
	if prospect.aim == nil {
		return nil
	}
	touched, held := map[string]bool{}, map[string]bool{}
	for _, batch := range prospect.Batches {
		for _, step := range batch {
			if step.Action == model.CreateMachine || step.Action == model.Stage {
				touched[step.Node] = true
			}
		}
	}
	state := &d.cluster.State
	for _, host := range Hosts(model.Cluster{State: *state}) {
		held[host] = true
	}
	demands, at := make([]model.Demand, 0, len(touched)), make(map[string]int, len(touched))
	for _, node := range d.target.Nodes {
		if !touched[node.Name] {
			continue
		}
		machine, recorded := state.Machines[node.Name]
		if !recorded {
			machine = newMachine(d.cluster.ID, d.cluster.Name, &d.target, node)
		}
		at[node.Name] = len(demands)
		demands = append(demands, model.Demand{Machine: machine.Through(d.target.Providers), Follows: !recorded && held[node.Host]})
	}
	for _, member := range prospect.aim.goal.Members {
		if i, ok := at[member.ID.Node()]; ok {
			addDemand(&demands[i], member)
		}
	}
	return demands
}

func addDemand(demand *model.Demand, member model.Member) {
	run := member.Bundle.Run
	demand.Memory += member.Memory
	demand.Root = demand.Root || run.Root
	demand.Owns = append(demand.Owns, run.Owns...)
	for _, address := range slices.Concat(run.Listen, run.LiveListen) {
		if port, err := strconv.Atoi(address[strings.LastIndexByte(address, ':')+1:]); err == nil && !slices.Contains(demand.Ports, port) {
			demand.Ports = append(demand.Ports, port)
		}
	}
}

// warnOfZones names each zone that a quorum could not lose, when the plan changes where nodes are.
func (d *draft) warnOfZones(prospect Prospect) {
	same := slices.EqualFunc(d.target.Nodes, d.cluster.Target.Nodes, func(a, b model.Node) bool { return a.Name == b.Name && a.Zone == b.Zone })
	if prospect.aim == nil || same {
		return
	}
	for _, role := range prospect.aim.goal.Roles {
		voters, inZone := 0, map[string]int{}
		for i, place := range prospect.aim.places {
			if role.Quorum && !place.leaving && slices.Contains(prospect.aim.goal.Members[i].Roles, role.Name) {
				voters++
				inZone[place.node.Zone]++
			}
		}
		for _, zone := range sortedKeys(inZone) {
			share := fmt.Sprintf("zone %s holds %d of the %d ", zone, inZone[zone], voters)
			// The kind's own check of the spec says so too, where the pools name their zones.
			told := slices.ContainsFunc(d.plan.Warnings, func(warning string) bool { return strings.Contains(warning, share+"members") })
			if zone != "" && voters > 2 && voters-inZone[zone] < majority(voters) && !told {
				d.warn(share + role.Name + " members, so losing that zone loses the quorum")
			}
		}
	}
}
