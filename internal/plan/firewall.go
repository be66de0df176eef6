package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	anyone  = "0.0.0.0/0"
	sshPort = 22
)

// firewall returns all that the machines on some grounds must let in.
func firewall(rules model.Rules, view *model.View, a *aim, grounds model.Grounds) []model.Rule {
	allowed := cmp.Or(view.Target.Spec.Firewall, &api.Firewall{})
	private := []string{grounds.Subnet}
	if grounds.Provider.Network != "" {
		private = []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"} // The user's own network has a range that is not known here.
	}
	sources := map[model.Audience][]string{
		model.Peers: foreigners(view, a, grounds.Name), model.Scrapers: allowed.Scrapers,
		model.TrustedClients: orElse(allowed.Clients, private...), model.AnyClients: orElse(allowed.Clients, anyone),
	}
	all := []model.Rule{{Purpose: "members", Members: true}, {Purpose: "ssh", Protocol: "tcp", Port: sshPort, Sources: orElse(allowed.SSH, anyone)}}
	meshPort := view.Target.Spec.MeshPort()
	if meshPort != 0 {
		all = append(all, model.Rule{Purpose: "mesh", Protocol: "udp", Port: meshPort, Sources: sources[model.Peers]})
		sources[model.Peers] = nil
	}
	for _, opening := range openings(rules, view, a, grounds.Name) {
		rule := model.Rule{Purpose: opening.Purpose, Protocol: "tcp", Port: opening.Port, Sources: sources[opening.Audience]}
		if opening.UDP {
			rule.Protocol = "udp"
		}
		all = append(all, rule)
	}
	return merged(all)
}

func orElse(given []string, defaults ...string) []string {
	if len(given) > 0 {
		return given
	}
	return defaults
}

// foreigners returns where the packets of the nodes at other providers come from.
func foreigners(view *model.View, a *aim, provider string) []string {
	var ranges []string
	for _, node := range a.nodes {
		if machine := view.State.Machines[node.Name]; node.Provider != provider && machine.Created {
			bits := "/32"
			if strings.Contains(machine.Location.Outward(), ":") {
				bits = "/128"
			}
			ranges = append(ranges, machine.Location.Outward()+bits)
		}
	}
	return ranges
}

// openings lists what the kind offers on a provider's nodes, and then all that their members bind.
func openings(rules model.Rules, view *model.View, a *aim, provider string) []model.Opening {
	var all []model.Opening
	if exposer, ok := rules.(model.Exposer); ok {
		asked := map[string]bool{}
		for _, node := range a.nodes {
			if node.Provider == provider && !asked[node.Pool] {
				asked[node.Pool] = true
				all = append(all, exposer.Openings(view, node.Pool)...)
			}
		}
	}
	bound := map[int]bool{}
	for i, member := range a.goal.Members {
		if a.places[i].node.Provider != provider {
			continue
		}
		for _, address := range slices.Concat(member.Bundle.Run.Listen, member.Bundle.Run.LiveListen) {
			port, err := strconv.Atoi(address[strings.LastIndexByte(address, ':')+1:])
			if parsed, _ := netip.ParseAddrPort(address); err == nil && !parsed.Addr().IsLoopback() && !bound[port] {
				bound[port] = true
				all = append(all, model.Opening{Purpose: "peers", Port: port, Audience: model.Peers})
			}
		}
	}
	return all
}

// merged returns one rule for each port that someone may reach, in order.
func merged(rules []model.Rule) []model.Rule {
	rules = slices.DeleteFunc(rules, func(rule model.Rule) bool { return !rule.Members && len(rule.Sources) == 0 })
	order := func(a, b model.Rule) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Port, b.Port))
	}
	slices.SortStableFunc(rules, order)
	var result []model.Rule
	for _, rule := range rules {
		if last := len(result) - 1; last >= 0 && order(result[last], rule) == 0 {
			rule.Purpose, rule.Sources, result = result[last].Purpose, slices.Concat(result[last].Sources, rule.Sources), result[:last]
		}
		rule.Sources = slices.Compact(slices.Sorted(slices.Values(rule.Sources)))
		if slices.Contains(rule.Sources, anyone) {
			rule.Sources = slices.DeleteFunc(rule.Sources, func(source string) bool { return source != anyone && !strings.Contains(source, ":") })
		}
		result = append(result, rule)
	}
	return result
}

// inForce leaves out rules that the cloud never took, since they may be what it refuses.
func inForce(site model.Site) []model.Rule {
	if site.Settled {
		return site.Rules
	}
	return site.InForce
}

// admitted words rules for a plan, as in "members, anyone to 22 and 2379".
func admitted(rules []model.Rule) string {
	var order []string
	ports := map[string][]string{}
	for _, rule := range rules {
		if rule.Members {
			continue
		}
		names := make([]string, len(rule.Sources))
		for i, source := range rule.Sources {
			names[i] = strings.TrimSuffix(strings.TrimSuffix(source, "/32"), ".invalid")
		}
		who := strings.Replace(list(names), anyone, "anyone", 1)
		if ports[who] == nil {
			order = append(order, who)
		}
		ports[who] = append(ports[who], strings.TrimSuffix(fmt.Sprintf("%d/%s", rule.Port, rule.Protocol), "/tcp"))
	}
	parts := []string{"members"}
	for _, who := range order {
		parts = append(parts, who+" to "+strings.Join(ports[who], ", "))
	}
	return strings.Join(parts, "; ")
}
