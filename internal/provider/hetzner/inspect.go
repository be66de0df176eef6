package hetzner

import (
	"context"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

var _ cloud.Inspector = (*Cloud)(nil)

// Inspect implements cloud.Inspector.
func (c *Cloud) Inspect(ctx context.Context, account cloud.Account, grounds model.Grounds) (provider.Sight, error) {
	return answer(c, account, func(s session) (sight provider.Sight, _ error) {
		ours := s.ofGrounds(grounds.ClusterID, grounds.Name)
		firewall, err := first(s.firewalls(ctx, ours))
		if firewall == nil {
			return provider.Sight{NoFirewall: true}, err
		}
		wanted, err := firewallRules(grounds.Rules)
		if err != nil {
			return sight, err
		}
		sight = provider.Sight{Open: inWords(firewall.Rules), Wanted: inWords(wanted), Machines: map[string]provider.SeenMachine{}}
		servers, err := s.servers(ctx, ours)
		for _, server := range servers {
			guarded := slices.ContainsFunc(server.PublicNet.Firewalls, func(has *hcloud.ServerFirewallStatus) bool { return has.Firewall.ID == firewall.ID })
			sight.Machines[strconv.FormatInt(server.ID, 10)] = provider.SeenMachine{Type: server.ServerType.Name, Bare: !guarded}
		}
		return sight, err
	})
}

func inWords(rules []hcloud.FirewallRule) (all []string) {
	for _, rule := range rules {
		what := string(rule.Protocol)
		if rule.Port != nil {
			what += " " + *rule.Port
		}
		for _, source := range rule.SourceIPs {
			all = append(all, what+" from "+source.String())
		}
		for _, destination := range rule.DestinationIPs {
			all = append(all, what+" to "+destination.String())
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
