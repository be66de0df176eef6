//go:build e2e

package campaign_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/e2e/ledger"
	"github.com/drover/drover/internal/testenv"
)

// A rig is one cluster on SSH hosts, with a server on PostgreSQL, a writer and a witness.
type rig struct {
	*harness.Cluster
	kind  kind
	tally tally
	lab   *lab.Lab
	// pristine is what each host held before Drover knew of it.
	pristine map[*lab.Host]lab.Inventory
	// server is the only one that runs between faults, and so owns the operation.
	server   *harness.Server
	ledger   *ledger.Ledger
	witness  *witness
	upgrades int
}

func newRig(t *testing.T, kind kind, total tally) *rig {
	const diskMiB, pace = 600, 100 * time.Millisecond
	r := &rig{kind: kind, tally: total, lab: lab.New(t), pristine: map[*lab.Host]lab.Inventory{}}
	database := testenv.Postgres(t)
	r.Cluster = &harness.Cluster{Home: harness.New(t), Name: "subject", Spec: kind.spec(t)}
	r.Patience = 15 * time.Minute
	r.Setenv("DROVER_DATABASE", database)

	var all []*lab.Host
	r.Resize(voters, kind.most+1) // One host is spare.
	for _, name := range slices.Sorted(maps.Keys(r.Spec.Pools)) {
		pool := r.Spec.Pools[name]
		pool.Provider, pool.Hosts = "rack", map[string]string{"pool": name}
		r.Spec.Pools[name] = pool
		hosts := r.lab.Hosts(pool.Count, lab.Options{Systemd: true, Labels: pool.Hosts, Disks: map[string]int{dataDisk: diskMiB}})
		if all = append(all, hosts...); name == voters {
			r.witness = newWitness(t, hosts, kind.port)
		}
	}
	for _, host := range all {
		r.pristine[host] = host.Inventory()
	}
	r.Resize(voters, fewestNodes)
	r.Providers, r.CheckHosts = map[string]api.Provider{"rack": r.lab.Provider(all...)}, r.requireSparesClean
	r.Spec.Source, r.Spec.Update.Settle = &api.Source{Kind: api.SourceRegistry}, "500ms"
	for _, r.Spec.Version = range slices.Backward(kind.versions) {
		r.Fetch(r.Spec)
	}

	r.HideSSH()
	r.server = r.startServer()
	r.Apply()
	r.ledger = ledger.New(r.Cluster, kind.client(r.Cluster), pace)
	r.ledger.Verify("its creation")
	t.Cleanup(func() { total["writes checked"] += len(r.ledger.Written()) })
	return r
}

func (r *rig) startServer() *harness.Server {
	return r.StartServer("--monitor-interval", "5s", "--log-format", "text")
}

// requireSparesClean fails unless each host without a node is as it was. After the last round that is all of them.
func (r *rig) requireSparesClean(nodes []api.NodeStatus) {
	for host, was := range r.pristine {
		if !slices.ContainsFunc(nodes, func(node api.NodeStatus) bool { return node.Address == host.ClusterAddress }) {
			harness.Eventually(r.T, func() error { return host.Matches(was) })
		}
	}
}

// voter returns one by its place among those that have an address.
func (r *rig) voter(place int) (api.NodeStatus, *lab.Host) {
	nodes := slices.DeleteFunc(r.Status().Nodes, func(node api.NodeStatus) bool { return node.Pool != voters || node.Address == "" })
	node := nodes[place%len(nodes)]
	return node, r.witness.hosts[slices.IndexFunc(r.witness.hosts, func(host *lab.Host) bool { return host.ClusterAddress == node.Address })]
}

// requireAtRest waits, since a member that a fault has just left needs a moment.
func (r *rig) requireAtRest() {
	harness.Eventually(r.T, func() error {
		status, counts := r.Status(), map[string]int{}
		for _, node := range status.Nodes {
			if counts[node.Pool]++; node.Config != "in-sync" {
				return fmt.Errorf("the config of %s is %s", node.Name, node.Config)
			}
		}
		for name, pool := range r.Spec.Pools {
			if counts[name] != pool.Count {
				return fmt.Errorf("the pool %s has %d nodes, and should have %d", name, counts[name], pool.Count)
			}
		}
		if status.State != api.Ready || status.Health != api.Healthy || status.Version != r.Spec.Version || status.Operation != nil {
			return fmt.Errorf("it is %s and %s on %s, with the operation %+v", status.State, status.Health, status.Version, status.Operation)
		}
		return nil
	})
	r.RequireNoStrays()
	harness.Equal(r.Home, "the plan at rest", r.Plan().Action, api.PlanNone)
}
