package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
)

func keyOf(host string) api.HostKey {
	return api.HostKey{Host: host, Key: "ssh-ed25519 " + host, Fingerprint: "SHA256:of-" + host}
}

// unknownKeys refuses the bastion of the provider rack until it is accepted, and then its hosts.
func unknownKeys(rack api.Provider, accepted []api.HostKey) error {
	refusal := api.Errorf(api.CodeConsent, "a key is unknown").WithRemedy("To go on, add: --accept-host-keys")
	for i, host := range rack.AllHosts() {
		key := keyOf(host.Address)
		if !slices.Contains(accepted, keyOf(rack.Bastion)) {
			key = keyOf(rack.Bastion)
		}
		if !slices.Contains(accepted, key) {
			refusal.Problems = append(refusal.Problems, api.Problem{Path: fmt.Sprint("providers.rack.hosts.", i), Message: key.Fingerprint, HostKey: &key})
		}
	}
	if refusal.Problems == nil {
		return nil
	}
	return refusal
}

func workerMembers() []string { return []string{"containerd", "kubelet", "kube-proxy", "coredns"} }

// appsPlan makes two nodes that each have several members.
func appsPlan() api.ClusterPlan {
	plan := api.ClusterPlan{Name: "apps", Kind: "kubernetes", Version: "1.33.4", Action: api.PlanCreate}
	for batch, action := range []string{"create", "stage", "start"} {
		for i, node := range []string{"work-1", "work-2"} {
			step := api.Step{Batch: batch + 1, Action: action, Node: node, Reason: "new"}
			if action == "create" {
				step.Host = fmt.Sprint("192.0.2.1", i+1)
				plan.Steps = append(plan.Steps, step)
				continue
			}
			for _, member := range workerMembers()[:6/batch-2] {
				step.Member, step.Shares = member, true
				plan.Steps = append(plan.Steps, step)
			}
		}
	}
	return plan
}

// rackedPlan takes the first host that is not reserved.
func rackedPlan(name string, reserved map[string]string) api.ClusterPlan {
	step := api.Step{Batch: 1, Action: "create", Node: "main-1", Host: fmt.Sprint("192.0.2.1", len(reserved)+1)}
	return api.ClusterPlan{Name: name, Kind: "etcd", Action: api.PlanCreate, Steps: []api.Step{step}}
}

func appsNodes() []api.NodeStatus {
	var nodes []api.NodeStatus
	for i, name := range []string{"work-1", "work-2"} {
		node := api.NodeStatus{Name: name, Host: fmt.Sprint("192.0.2.1", i+1), Address: fmt.Sprint("10.0.0.", i+1), Config: "in-sync"}
		for j, member := range workerMembers() {
			node.Members = append(node.Members, api.MemberStatus{Name: member, Role: member, State: "running", Health: "healthy", Version: fmt.Sprint("1.3", j), PID: 10 + j})
		}
		nodes = append(nodes, node)
	}
	nodes[1].Members[3] = api.MemberStatus{Name: "coredns", State: "crashing", Health: "down", Detail: "exit status 1"}
	return nodes
}

func (f *fake) Hosts(context.Context) (api.HostList, error) {
	if f.has("empty") {
		return api.HostList{}, nil
	}
	return api.HostList{Keys: []api.HostKey{keyOf("jump")}, Hosts: []api.HostStatus{
		{Address: "192.0.2.11", Provider: "rack", Zone: "a", State: api.HostInUse, Cluster: "apps", Node: "work-1"},
		{Address: "192.0.2.12", Provider: "rack", State: api.HostFree, Labels: map[string]string{"disk": "nvme"}},
	}}, nil
}

func (f *fake) ForgetHostKey(_ context.Context, address string) (api.HostKey, error) {
	return keyOf(address), nil
}

func (f *fake) ReleaseHost(_ context.Context, release api.Release) (api.Released, error) {
	if err := unknownKeys(release.Provider, release.HostKeys); err != nil {
		return api.Released{}, err
	}
	f.record("release %v with %q", release.Provider.AllHosts(), release.Provider.Key.Value)
	return api.Released{Address: release.Provider.AllHosts()[0].Address, Machine: "old-1"}, nil
}

// shell echoes its input. At a terminal it tells its size, and then the next one and the first key.
func (f *fake) shell(_ context.Context, cluster, node string, session provider.Session) (int, error) {
	fmt.Fprintf(session.Stdout, "%s %s runs %q\n", cluster, node, strings.Join(session.Command, " "))
	if session.Terminal == nil {
		_, err := io.Copy(session.Stdout, session.Stdin)
		return 7, err
	}
	fmt.Fprintf(session.Stdout, "%s at %v\n", session.Terminal.Kind, session.Terminal.Size)
	fmt.Fprintf(session.Stdout, "then at %v\n", <-session.Terminal.Resized)
	key, err := bufio.NewReader(session.Stdin).ReadByte()
	return int(key), err
}
