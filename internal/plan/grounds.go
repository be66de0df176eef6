package plan

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// wantedGrounds returns, by provider, those that the aim's nodes need.
func wantedGrounds(rules model.Rules, view *model.View, a *aim) map[string]model.Grounds {
	var wanted map[string]model.Grounds
	for i, node := range a.nodes {
		config := view.Target.Providers[node.Provider]
		site, recorded := view.State.Grounds[node.Provider]
		if !config.OnDemand() || i >= a.wanted && !recorded {
			continue
		}
		grounds, begun := wanted[node.Provider]
		if !begun {
			grounds = model.Grounds{ClusterID: view.ID, Name: node.Provider, Cluster: view.Name, Provider: config, Subnet: site.Subnet, Zones: slices.Clone(site.Zones)}
			wanted = copyOf(wanted)
		}
		if i < a.wanted && !slices.Contains(grounds.Zones, node.Zone) {
			grounds.Zones = append(grounds.Zones, node.Zone)
		}
		wanted[node.Provider] = grounds
	}
	for _, name := range sortedKeys(wanted) {
		grounds := wanted[name]
		if grounds.Subnet == "" {
			grounds.Subnet = pickSubnet(view, wanted, grounds.Provider)
		}
		grounds.Rules = firewall(rules, view, a, grounds)
		wanted[name] = grounds
	}
	return wanted
}

// pickSubnet returns the provider's own choice, or else a range that nothing else in the cluster uses.
func pickSubnet(view *model.View, wanted map[string]model.Grounds, config api.Provider) string {
	if config.Subnet != "" {
		return config.Subnet
	}
	var used []string
	if k := view.Target.Spec.Kubernetes; k != nil {
		used = append(used, k.PodNetwork, k.ServiceNetwork)
	}
	for name, other := range view.Target.Providers {
		used = append(used, other.Subnet, wanted[name].Subnet, view.State.Grounds[name].Subnet)
		for _, host := range other.AllHosts() {
			used = append(used, host.ID()+"/32", host.ClusterAddress+"/32")
		}
	}
	for _, machine := range view.State.Machines {
		used = append(used, machine.Location.Address+"/32")
	}
	// These stay clear of Kubernetes's defaults, Docker's bridge and a default VPC.
	var choices []string
	for second := 42; second < 96; second++ {
		choices = append(choices, fmt.Sprintf("10.%d.0.0/16", second))
	}
	for second := 20; second < 31; second++ {
		choices = append(choices, fmt.Sprintf("172.%d.0.0/16", second))
	}
	for _, choice := range choices {
		if !slices.ContainsFunc(used, func(text string) bool {
			taken, err := netip.ParsePrefix(text)
			return err == nil && taken.Overlaps(netip.MustParsePrefix(choice))
		}) {
			return choice
		}
	}
	return "192.168.0.0/16"
}

// outdated reports whether the provider of that name now asks for other grounds altogether.
func outdated(site model.Site, target *model.Target) bool {
	was, now := site.Provider, target.Providers[site.Name]
	return was.Kind != now.Kind || was.Network != now.Network || was.User != now.User || now.Subnet != "" && now.Subnet != site.Subnet
}

// checkGrounds refuses settings that would move the network from under machines that hold data.
// Machines that hold none are replaced.
func (d *draft) checkGrounds() error {
	state := &d.cluster.State
	for _, name := range sortedKeys(state.Grounds) {
		if !outdated(state.Grounds[name], &d.target) || d.target.Delete || d.target.Life != state.Life {
			continue
		}
		for _, node := range sortedKeys(state.Machines) {
			switch {
			case state.Machines[node].Node.Provider != name:
			case len(state.Founders) == 0:
				d.target.Replaced = append(d.target.Replaced, node)
			default:
				return api.Errorf(api.CodeInvalid, "the kind, user, network and subnet of the provider %s cannot change while %s is on it", name, node).
					WithRemedy("Add a provider with another name, and point the pools at that. Their nodes are then replaced in turn.")
			}
		}
	}
	return nil
}

// layGrounds makes the grounds and opens what is newly wanted. It closes nothing yet, since members
// that have not changed may still need it.
func (p *planner) layGrounds() {
	for _, name := range sortedKeys(p.grounds) {
		grounds := p.grounds[name]
		site, recorded := p.view.State.Grounds[name]
		if recorded && outdated(site, &p.view.Target) {
			p.busy = true
			p.clearGrounds(name)
			continue
		}
		// A request that only closes ports is repeated as it was, or the two would take turns for ever.
		if site.Settled || model.Digest(site.Rules) != model.Digest(grounds.Rules) {
			grounds.Rules = merged(slices.Concat(inForce(site), grounds.Rules))
		}
		p.ensureGrounds(grounds)
	}
}

// tidyGrounds closes what is no longer wanted, and deletes the grounds that have no machine left.
func (p *planner) tidyGrounds() {
	if !p.Done() {
		return
	}
	for _, name := range sortedKeys(p.view.State.Grounds) {
		if grounds, wanted := p.grounds[name]; wanted {
			p.ensureGrounds(grounds)
		} else {
			p.clearGrounds(name)
		}
	}
}

func (p *planner) ensureGrounds(grounds model.Grounds) {
	site := p.view.State.Grounds[grounds.Name]
	sameZones := slices.Equal(site.Zones, grounds.Zones)
	if site.Settled && sameZones && model.Digest(site.Rules) == model.Digest(grounds.Rules) {
		return
	}
	reason := "a firewall that admits " + admitted(grounds.Rules)
	switch {
	case !site.Made && grounds.Provider.Network == "":
		reason = "the private network " + grounds.Subnet + ", a login key, and " + reason
	case !site.Made:
		reason = "a login key, and " + reason
	case !sameZones:
		reason = "room in " + list(grounds.Zones[len(site.Zones):]) + ", and " + reason
	}
	p.busy = true
	p.unlaid = copyOf(p.unlaid)
	p.unlaid[grounds.Name] = true
	p.emit(groundsStep(model.EnsureGrounds, grounds, reason))
}

// clearGrounds deletes a provider's once its last machine has gone.
func (p *planner) clearGrounds(name string) {
	p.unlaid = copyOf(p.unlaid)
	p.unlaid[name] = true
	for _, machine := range p.view.State.Machines {
		if machine.Node.Provider == name && machine.Provider.OnDemand() {
			return
		}
	}
	p.emit(groundsStep(model.DeleteGrounds, p.view.State.Grounds[name].Grounds, "with its firewall and login key"))
}

func groundsStep(action model.Action, grounds model.Grounds, reason string) model.Step {
	return model.Step{Action: action, Grounds: &grounds, Resource: model.Resource{ID: "network/" + grounds.Name}, Reason: reason}
}

// recordGrounds stores a step's grounds, before it is done or after.
func recordGrounds(state *model.State, step model.Step, done bool) {
	name := step.Grounds.Name
	state.Grounds = copyOf(state.Grounds)
	site := state.Grounds[name]
	switch {
	case step.Action == model.EnsureGrounds && done:
		state.Grounds[name] = model.Site{Grounds: *step.Grounds, Made: true, Settled: true}
	case step.Action == model.EnsureGrounds:
		state.Grounds[name] = model.Site{Grounds: *step.Grounds, Made: site.Made, InForce: inForce(site)}
	case done:
		delete(state.Grounds, name)
	default:
		state.Grounds[name] = model.Site{Grounds: site.Grounds}
	}
}

func groundsThrough(sites map[string]model.Site, providers map[string]api.Provider) map[string]model.Site {
	sites = maps.Clone(sites)
	for name, site := range sites {
		sites[name] = site.Through(providers)
	}
	return sites
}

// leftBehind words what an abandoned cluster has in clouds, besides its machines.
func leftBehind(state *model.State) []string {
	var lines []string
	for _, name := range sortedKeys(state.Machines) {
		machine := state.Machines[name]
		if disks := sortedKeys(machine.Shape.Disks); len(disks) > 0 {
			lines = append(lines, fmt.Sprintf("left behind: the volumes of %s at %s: %s", name, machine.Node.Provider, strings.Join(disks, ", ")))
		}
	}
	for _, name := range sortedKeys(state.Grounds) {
		what := "firewall and login key"
		if site := state.Grounds[name]; site.Provider.Network == "" {
			what = "network " + site.Subnet + ", " + what
		}
		lines = append(lines, fmt.Sprintf("left behind: the %s at %s. The cloud goes on billing; to list it all: drover orphans -f FILE --abandoned %s", what, name, state.Grounds[name].Cluster))
	}
	return lines
}
