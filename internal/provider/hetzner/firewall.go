package hetzner

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Hetzner's bounds on a firewall. Each source of each rule counts towards mostOpenings.
const (
	mostRules    = 50
	mostSources  = 100
	mostOpenings = 500
)

// firewallRules leaves out what is for members alone: a firewall filters only the public interface.
func firewallRules(wanted []model.Rule) ([]hcloud.FirewallRule, error) {
	rules, openings := []hcloud.FirewallRule{}, 0
	for _, rule := range wanted {
		sources, err := ranges(rule.Sources)
		if err != nil {
			return nil, err
		}
		port := "1-65535"
		if rule.Port != 0 {
			port = strconv.Itoa(rule.Port)
		}
		for some := range slices.Chunk(sources, mostSources) {
			next := hcloud.FirewallRule{
				Direction: hcloud.FirewallRuleDirectionIn, Protocol: hcloud.FirewallRuleProtocol(rule.Protocol),
				Port: &port, SourceIPs: some, Description: &rule.Purpose,
			}
			if !slices.ContainsFunc(rules, func(earlier hcloud.FirewallRule) bool { return meaning(earlier) == meaning(next) }) {
				rules, openings = append(rules, next), openings+len(some)
			}
		}
	}
	if len(rules) > mostRules || openings > mostOpenings {
		return nil, api.Errorf(api.CodeInvalid, "the firewall needs %d rules with %d sources in all, and may have %d with %d", len(rules), openings, mostRules, mostOpenings).
			WithRemedy("List fewer and wider ranges under firewall.")
	}
	return rules, nil
}

// ranges returns them as Hetzner takes them: without host bits, and each once.
func ranges(texts []string) (found []net.IPNet, err error) {
	var prefixes []netip.Prefix
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if address, bad := netip.ParseAddr(text); bad == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, api.Errorf(api.CodeInvalid, "the firewall cannot take %q, which is no address range", text)
		}
		prefixes = append(prefixes, prefix.Masked())
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	for _, prefix := range slices.Compact(prefixes) {
		found = append(found, net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())})
	}
	return found, nil
}

// meaning is equal for rules that have the same effect.
func meaning(rule hcloud.FirewallRule) string {
	var sources []string
	for _, source := range rule.SourceIPs {
		sources = append(sources, source.String())
	}
	slices.Sort(sources)
	port := ""
	if rule.Port != nil {
		port = *rule.Port
	}
	return fmt.Sprintln(rule.Direction, rule.Protocol, port, sources)
}

func meanings(rules []hcloud.FirewallRule) (all []string) {
	for _, rule := range rules {
		all = append(all, meaning(rule))
	}
	slices.Sort(all)
	return all
}

func (p *project) ensureFirewall(ctx context.Context, name string, ours labels, rules []hcloud.FirewallRule) error {
	firewall, err := making[hcloud.Firewall]{
		name: name, doing: "create the firewall " + name, byName: p.client.Firewall.GetByName,
		find: func() (*hcloud.Firewall, error) { return first(p.firewalls(ctx, ours)) },
		request: func() (*hcloud.Firewall, error) {
			// It applies to nothing yet, so there is no action to wait for.
			made, _, err := p.client.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: name, Labels: ours, Rules: rules})
			return made.Firewall, err
		},
	}.obtain(ctx, p)
	if err != nil || slices.Equal(meanings(firewall.Rules), meanings(rules)) {
		return err
	}
	doing := "set the rules of the firewall " + name
	actions, err := call(ctx, p, doing, func() ([]*hcloud.Action, error) {
		return plain(p.client.Firewall.SetRules(ctx, firewall, hcloud.FirewallSetRulesOpts{Rules: rules}))
	})
	if err != nil {
		return err
	}
	return p.await(ctx, doing, actions...)
}

func (p *project) deleteFirewall(ctx context.Context, firewall *hcloud.Firewall) error {
	err := p.remove(ctx, "delete the firewall "+firewall.Name, func() (*hcloud.Response, error) { return p.client.Firewall.Delete(ctx, firewall) })
	if classify(err) != inUse {
		return err
	}
	for _, user := range firewall.AppliedTo {
		switch {
		case user.Server != nil:
			return p.blocked(ctx, "the firewall "+firewall.Name, user.Server.ID)
		case user.LabelSelector != nil:
			return api.Errorf(api.CodeUnavailable, "the firewall %s is still applied to the label selector %q", firewall.Name, user.LabelSelector.Selector).
				WithRemedy("Drover goes on once that is removed from it.")
		}
	}
	return err
}
