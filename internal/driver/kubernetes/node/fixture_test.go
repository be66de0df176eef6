package node

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// fixture is one control node and some workers, on hosts that are like a user's own.
func fixture(workers int) Input {
	view := &model.View{Name: "apps"}
	view.Target.Spec = api.Spec{Kubernetes: &api.Kubernetes{}, Config: map[string]string{}, Pools: map[string]api.Pool{}}
	view.State.Machines = map[string]model.Machine{}
	for n := range workers + 1 {
		node := model.Node{Name: fmt.Sprint("work-", n), Pool: "work", Ordinal: n + 1, Slot: n + 1, Provider: "rack", Roles: []string{Worker}}
		if n == 0 {
			node.Name, node.Pool, node.Roles = "control-1", "control", []string{ControlPlane}
		}
		view.Target.Nodes = append(view.Target.Nodes, node)
		view.State.Machines[node.Name] = model.Machine{Node: node, Created: true, Location: model.Location{
			Address: fmt.Sprint("192.0.2.", n+1), Folder: "/var/lib/drover",
			Traits: model.Traits{Root: true, Systemd: true, CgroupV2: true, ResolvConf: "/etc/resolv.conf"},
		}}
	}
	first := model.Authority{Generation: 1}
	return Input{
		View: view, Nodes: slices.Clone(view.Target.Nodes), Trust: model.Trust{Signer: first, Trusted: []model.Authority{first}}, Version: "1.34.3",
		PodNetwork: netip.MustParsePrefix("10.244.0.0/16"), ServiceNetwork: netip.MustParsePrefix("10.96.0.0/16"),
		Domain: "cluster.local", CNI: VXLAN, Servers: []Server{{"control-1", "192.0.2.1:6443"}}, ServerRole: "apiserver",
	}
}

func relocate(in Input, edit func(*model.Location)) {
	const node = "work-1"
	machine := in.View.State.Machines[node]
	edit(&machine.Location)
	in.View.State.Machines[node] = machine
}

func bundles(t *testing.T, in Input) map[model.MemberID]model.Bundle {
	t.Helper()
	members, err := Members(in)
	if err != nil {
		t.Fatal(err)
	}
	all := map[model.MemberID]model.Bundle{}
	for _, member := range members {
		all[member.ID] = member.Bundle
	}
	return all
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
