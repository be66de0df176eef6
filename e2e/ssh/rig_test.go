//go:build e2e

// Package ssh_test runs the real drover against Debian's openssh-server on sandbox hosts. Each
// test's name begins with its group: Short, Lifecycle, Failure, Kafka or Provider.
package ssh_test

import (
	"os"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// rack names the provider that pools use unless a test says otherwise.
const rack = "rack"

// A rig is a user with no SSH settings or agent, a lab, and a cluster for its hosts.
type rig struct {
	*harness.Cluster
	lab *lab.Lab
	// pristine is what each host held before Drover knew of it.
	pristine map[*lab.Host]lab.Inventory
	// lost hosts are beyond Drover's reach, and are not checked.
	lost map[*lab.Host]bool
}

// newRigFor fetches the spec's software, which needs the user's real home.
func newRigFor(t *testing.T, name string, spec api.Spec) *rig {
	t.Helper()
	r := &rig{lab: lab.New(t), pristine: map[*lab.Host]lab.Inventory{}, lost: map[*lab.Host]bool{}}
	r.Cluster = &harness.Cluster{Home: harness.New(t), Name: name, Spec: spec}
	r.Fetch(r.Spec)
	r.Providers, r.CheckHosts = map[string]api.Provider{}, r.checkHosts
	r.HideSSH()
	return r
}

// list makes these the hosts of the rack.
func (r *rig) list(hosts ...*lab.Host) { r.listUnder(rack, hosts...) }

func (r *rig) listUnder(provider string, hosts ...*lab.Host) {
	r.T.Helper()
	r.Providers[provider] = r.lab.Provider(hosts...)
	for _, host := range hosts {
		if r.pristine[host] == nil {
			r.remember(host)
		}
	}
}

// use lists the hosts, and asks for a node on each.
func (r *rig) use(hosts ...*lab.Host) {
	r.T.Helper()
	r.list(hosts...)
	r.editPool(func(pool *api.Pool) { pool.Count, pool.Provider = len(hosts), rack })
}

func (r *rig) edit(change func(*api.Provider)) {
	provider := r.Providers[rack]
	change(&provider)
	r.Providers[rack] = provider
}

func (r *rig) editPool(change func(*api.Pool)) {
	pool := r.Spec.Pools["main"]
	change(&pool)
	r.Spec.Pools["main"] = pool
}

func (r *rig) apply(flags ...string) harness.Result {
	r.T.Helper()
	return r.Try(r.Applying(flags...)...)
}

func (r *rig) nodeOn(host *lab.Host) api.NodeStatus {
	r.T.Helper()
	return r.Find("is on "+host.Address, func(node api.NodeStatus) bool { return node.Host == host.Address })
}

func (r *rig) hostOf(node api.NodeStatus) *lab.Host {
	r.T.Helper()
	for host := range r.pristine {
		if host.ClusterAddress == node.Address {
			return host
		}
	}
	r.T.Fatalf("%s is on %q, which is no host of the lab", node.Name, node.Host)
	return nil
}

// powerOff loses a host until powerOn.
func (r *rig) powerOff(host *lab.Host) {
	r.T.Helper()
	host.PowerOff()
	r.lost[host] = true
}

func (r *rig) powerOn(host *lab.Host) {
	r.T.Helper()
	host.PowerOn()
	delete(r.lost, host)
}

// mixedHosts are one with systemd behind a bastion, one without systemd, and one with nothing but
// sshd, each in a zone of its own.
func (r *rig) mixedHosts() []*lab.Host {
	r.T.Helper()
	bastion := r.lab.Host(lab.Options{Minimal: true})
	r.remember(bastion)
	return []*lab.Host{
		r.lab.Host(lab.Options{Zone: "a", Systemd: true, Behind: bastion}),
		r.lab.Host(lab.Options{Zone: "b", NoExec: []string{"/tmp"}}),
		r.lab.Host(lab.Options{Zone: "c", Minimal: true}),
	}
}

func bootIDs(hosts []*lab.Host) map[*lab.Host]string {
	ids := map[*lab.Host]string{}
	for _, host := range hosts {
		ids[host] = host.BootID()
	}
	return ids
}
