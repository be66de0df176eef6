package hetzner_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/internal/model"
)

func (r *rig) usersNetwork(name, span string, zones ...hcloud.NetworkZone) *hcloud.Network {
	_, parsed, err := net.ParseCIDR(span)
	must(r.t, err)
	request := hcloud.NetworkCreateOpts{Name: name, IPRange: parsed}
	for _, zone := range zones {
		request.Subnets = append(request.Subnets, hcloud.NetworkSubnet{Type: hcloud.NetworkSubnetTypeCloud, IPRange: parsed, NetworkZone: zone})
	}
	network, _, err := r.console.Network.Create(r.ctx, request)
	must(r.t, err)
	return network
}

func hosts(count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprintf("2001:db8::%x", i+1))
	}
	return all
}

func TestTheFirewallOpensJustItsRules(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	r.raise(r.order(1))
	want := func(openings ...string) {
		t.Helper()
		must(t, r.ensureGrounds())
		var got []string
		for _, each := range r.only().Openings {
			got = append(got, fmt.Sprint(each.Protocol, ":", each.From, " ", len(each.Sources), " ", each.Sources[0]))
		}
		if !slices.Equal(got, append(openings, ":0 1 10.42.0.0/16")) {
			t.Errorf("got %q, want %q and the private network", got, openings)
		}
	}
	want("tcp:22 1 0.0.0.0/0")
	if r.fake.Requests("/set_rules") > 0 {
		t.Error("rules that had not changed were set again")
	}
	r.grounds.Rules = []model.Rule{
		{Purpose: "clients", Protocol: "tcp", Port: 2379, Sources: []string{"192.0.2.7/24", "192.0.2.0/24"}, Members: true},
		{Purpose: "again", Protocol: "tcp", Port: 2379, Sources: []string{"192.0.2.0/24"}},
		{Purpose: "mesh", Protocol: "udp", Port: 51820, Sources: hosts(101)},
	}
	want("tcp:2379 1 192.0.2.0/24", "udp:51820 100 2001:db8::1/128", "udp:51820 1 2001:db8::65/128")
	r.grounds.Rules = nil
	want()
}

func TestGroundsThatCannotBeMadeLeaveNothing(t *testing.T) {
	for want, edit := range map[string]func(*model.Grounds){
		"fsn1 is in the network zone eu-central, and ash in us-east": func(g *model.Grounds) { g.Zones = []string{"fsn1", "ash"} },
		"at least a /24":        func(g *model.Grounds) { g.Subnet = "10.42.0.0/25" },
		"no private IPv4 range": func(g *model.Grounds) { g.Subnet = "192.0.2.0/24" },
		"with 501 sources":      func(g *model.Grounds) { g.Rules[1].Sources = hosts(501) },
	} {
		r := newRig(t, fakehetzner.Settings{})
		edit(&r.grounds)
		wantError(t, r.ensureGrounds(), api.CodeInvalid, want)
		r.wantCount(nil)
	}
}

func TestANetworkKeepsItsNetworkZone(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	r.grounds.Zones = []string{"", "ash"}
	if made := r.raise(r.order(1)); made.Zone != "ash" {
		t.Errorf("a machine with no zone went to %s, away from its network", made.Zone)
	}
	r.grounds.Zones = []string{"fsn1"}
	wantError(t, r.ensureGrounds(), api.CodeInvalid, "us-east", "network: wireguard")
}

func TestTheUsersNetworkIsJoinedAndKept(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	network := r.usersNetwork("office", "10.7.0.0/16", hcloud.NetworkZoneEUCentral)
	r.usersNetwork("bare", "10.8.0.0/16")
	for _, test := range [][3]string{{"ofice", "", `did you mean "office"?`}, {"bare", "", "no subnet"}, {"office", "ash", "the network office in eu-central"}} {
		r.account.Config.Network = test[0]
		_, err := r.Check(r.ctx, r.account, test[1], model.Shape{})
		wantError(t, err, api.CodeInvalid, test[2])
	}
	r.account.Config.Network = fmt.Sprint(network.ID)
	if made := r.raise(r.order(1)); !strings.HasPrefix(made.Private, "10.7.") {
		t.Errorf("the private address is %s", made.Private)
	}
	must(t, r.Delete(r.ctx, r.account, r.order(1).Ref))
	must(t, r.deleteGrounds())
	r.wantCount(map[string]int{api.ItemNetwork: 2})
}

func TestAFurtherNetworkDoesNotChangeTheAddress(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	order := r.order(1)
	made := r.raise(order)
	further := r.usersNetwork("office", "10.7.0.0/16", hcloud.NetworkZoneEUCentral)
	r.byHand(r.console.Server.AttachToNetwork(r.ctx, r.server(order.ID), hcloud.ServerAttachToNetworkOpts{Network: further}))
	// The fake lists the two in any order.
	for range 20 {
		if found, err := r.Find(r.ctx, r.account, order.Ref); err != nil || found.Private != made.Private {
			t.Fatalf("got %+v and %v, want %s", found, err, made.Private)
		}
	}
}

func TestGroundsInUseStayAndNameTheServer(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	order := r.order(1)
	r.raise(order)
	wantError(t, r.deleteGrounds(), api.CodeUnavailable, "the firewall coord-cloud-c1 is still used by the server "+order.ID)

	guest := r.strangersServer("guest", r.server(order.ID).PrivateNet[0].Network)
	must(t, r.Delete(r.ctx, r.account, order.Ref))
	wantError(t, r.deleteGrounds(), api.CodeUnavailable, "the network coord-cloud-c1 is still used by the server guest")
	deleted, response, err := r.console.Server.DeleteWithResult(r.ctx, guest)
	r.byHand(deleted.Action, response, err)
	must(t, r.deleteGrounds())
	r.wantCount(nil)
}

func TestADeletedKeyIsMadeAgainAndNoServerGoesWithoutAFirewall(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	r.raise(r.order(1))
	sweep := func(kind string) {
		items, err := r.Inventory(r.ctx, r.account)
		must(t, err)
		must(t, r.Sweep(r.ctx, r.account, items[slices.IndexFunc(items, func(item api.CloudItem) bool { return item.Kind == kind })]))
	}
	sweep(api.ItemKey)
	must(t, r.ensure(r.order(2)))
	r.wantCount(map[string]int{api.ItemMachine: 2, api.ItemKey: 1, api.ItemFirewall: 1, api.ItemNetwork: 1})

	sweep(api.ItemMachine)
	sweep(api.ItemMachine)
	sweep(api.ItemFirewall)
	wantError(t, r.ensure(r.order(3)), api.CodeUnavailable, "is not listed")
	r.wantMachines(0, 0)
}
