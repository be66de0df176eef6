//go:build e2e && linux

// Package cloud_test runs the real drover, with real SSH, cloud-init and etcd, on each emulated cloud.
package cloud_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/droplets"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/e2e/cloud/motoproxy"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv/moto"
)

func TestMain(m *testing.M) {
	moto.Confine()
	os.Exit(harness.Main(m))
}

// An emulator is one row of the table.
type emulator struct {
	name  string
	start cloudtest.Start
}

func emulators() []emulator {
	return []emulator{
		{"hetzner", fakehetzner.Start},
		{"ec2", motoproxy.Start},
		{"exec", droplets.Start},
	}
}

// A rig is an etcd cluster, yet to be applied, in an empty cloud.
type rig struct {
	*harness.Cluster
	cloudtest.Subject
	t     *testing.T
	metal *lab.Metal
	trap  *cloudtest.Trap
}

func newRig(t *testing.T, start cloudtest.Start, count int) *rig {
	r := &rig{t: t, metal: lab.New(t).Metal(), trap: new(cloudtest.Trap)}
	r.Subject = start(t, r.metal, r.trap)
	r.Cluster = &harness.Cluster{Home: harness.New(t), Name: "coord", Spontaneous: etcdclient.Spontaneous}
	t.Cleanup(r.dump)
	r.Dial = r.metal.Dial
	r.CheckHosts = func(nodes []api.NodeStatus) {
		harness.Equal(r.Home, "machines in the cloud", len(r.metal.Machines()), len(nodes))
	}
	r.Spec = api.Spec{Kind: "etcd", Version: "3.6.17", Update: api.Update{Settle: "200ms"}}
	r.Fetch(r.Spec)
	// No test may find the settings or the credentials of whoever runs it.
	for _, setting := range moto.Environment() {
		name, value, _ := strings.Cut(setting, "=")
		r.Setenv(name, value)
	}
	r.use(r.Config)
	r.Spec.Pools = map[string]api.Pool{"main": {Count: count, Provider: "cloud"}}
	return r
}

// use puts the provider into the manifest, with its secrets in variables.
func (r *rig) use(config api.Provider) {
	config = model.Clone(config)
	for path, secret := range config.Secrets() {
		name := "CLOUD_" + strings.ToUpper(strings.ReplaceAll(path, ".", "_"))
		r.Setenv(name, string(secret.Value))
		*secret = api.Secret{Env: name}
	}
	r.Providers = map[string]api.Provider{"cloud": config}
}

// shape gives the pool a type, an image and a disk for its data.
func (r *rig) shape(machineType, image string, gib int) {
	pool := r.Spec.Pools["main"]
	pool.Zones, pool.Machine = r.Zones[:1], &api.Machine{Type: machineType, Image: image}
	pool.Volumes = map[string]api.Volume{"data": {Size: api.SizeOf(gib)}}
	r.Spec.Pools["main"] = pool
}

func (r *rig) dump() {
	for id := range r.metal.Machines() {
		if r.t.Failed() {
			log, err := r.metal.Try(id, "tail -n 12 /run/lab.log /run/sshd.log")
			r.t.Logf("machine %s: %v\n%s", id, err, log)
		}
	}
}

// machineOf returns the backing's ID for a node.
func (r *rig) machineOf(node api.NodeStatus) string {
	r.t.Helper()
	for id, machine := range r.metal.Machines() {
		if machine.Private.Addr().String() == node.Address {
			return id
		}
	}
	r.t.Fatalf("no machine has the address %s of %s", node.Address, node.Name)
	return ""
}

// on runs a script on a node's machine, as someone at its console would.
func (r *rig) on(node api.NodeStatus, script string) string {
	r.t.Helper()
	output, err := r.metal.Try(r.machineOf(node), script)
	harness.Must(r.t, err)
	return output
}

// requireDisk fails unless the node's data lies on a file system of about this size.
func (r *rig) requireDisk(node api.NodeStatus, gib int) {
	r.t.Helper()
	wal := r.on(node, "find "+model.DiskPath("data")+" -name '*.wal' | head -n 1")
	size, err := strconv.Atoi(strings.TrimSuffix(r.on(node, "df --output=size -BG "+wal+" | tail -n 1"), "G"))
	if wal == "" || err != nil || size > gib || size < gib*9/10 {
		r.t.Fatalf("the log %q of %s lies on %d GiB, want %d (%v)", wal, node.Name, size, gib, err)
	}
}

// account is how the installation calls the cloud, for what a test does behind Drover's back.
func (r *rig) account() cloud.Account {
	r.t.Helper()
	opened, err := store.Open(r.t.Context(), store.Options{Home: r.Dir})
	harness.Must(r.t, err)
	defer opened.Close()
	installation, err := opened.Installation(r.t.Context())
	harness.Must(r.t, err)
	return cloud.Account{Config: r.Config, Installation: installation}
}

// itemOf returns a node's machine as the cloud lists it.
func (r *rig) itemOf(node api.NodeStatus) api.CloudItem {
	r.t.Helper()
	items, err := r.New().Inventory(r.t.Context(), r.account())
	harness.Must(r.t, err)
	for _, item := range items {
		if item.Kind == api.ItemMachine && item.ID == node.CloudID {
			return item
		}
	}
	r.t.Fatalf("%s is not among %+v", node.CloudID, items)
	return api.CloudItem{}
}

func (r *rig) eventually(do func(context.Context) error) {
	r.t.Helper()
	harness.Eventually(r.t, func() error { return do(r.t.Context()) })
}

// applyUntil allows for a plan that gives up on a silent machine before a slow cloud has answered.
func (r *rig) applyUntil(what string, holds func(api.Status) bool, flags ...string) {
	r.t.Helper()
	r.eventually(func(context.Context) error {
		if r.Apply(flags...); !holds(r.Status()) {
			return errors.New("apply never brought " + what)
		}
		return nil
	})
}

// ifReaddressed gives consent for a cloud whose machines come back from a stop with new public addresses.
func (r *rig) ifReaddressed() []string {
	if r.Config.Kind == api.EC2Provider {
		return []string{"--allow", "outage"}
	}
	return nil
}

// fromOutside returns a client with no way into the private network, once env, status and etcd
// itself are seen to give the public addresses.
func (r *rig) fromOutside() etcdclient.Access {
	r.t.Helper()
	client, status := etcdclient.For(r.Cluster), r.Status()
	client.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	var public, advertised []string
	for _, node := range status.Nodes {
		public = append(public, "https://"+r.metal.Machines()[r.machineOf(node)].Public.String()+":2379")
	}
	sorted := func(urls []string) string { return strings.Join(slices.Sorted(slices.Values(urls)), ",") }
	harness.Equal(r.Home, "the endpoints of env", sorted(client.Endpoints), sorted(public))
	harness.Equal(r.Home, "the endpoints of status", sorted(status.Endpoints["client"]), sorted(public))
	for _, member := range etcdclient.Members(r.Cluster) {
		advertised = append(advertised, member.GetClientURLs()...)
	}
	harness.Equal(r.Home, "the members' client URLs", sorted(advertised), sorted(public))
	return client
}

func (r *rig) census() map[string]int {
	counts := maps.Clone(r.Count())
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count == 0 })
	return counts
}

// requireNoTrace fails if anything is left in the cloud, or if a command has shown a secret.
func (r *rig) requireNoTrace() {
	r.t.Helper()
	r.RequireEmpty()
	if left := r.census(); len(left) > 0 || len(r.metal.Disks()) > 0 {
		r.t.Fatalf("the cloud still has %v, and the disks %v", left, r.metal.Disks())
	}
	shown := r.Transcript() + r.Run("events").Stdout
	secrets := []string{"PRIVATE KEY"}
	for _, config := range []api.Provider{r.Config, r.Refused} {
		for _, secret := range config.Secrets() {
			secrets = append(secrets, string(secret.Value))
		}
	}
	for _, secret := range secrets {
		if strings.Contains(shown, secret) {
			r.t.Fatalf("a command has shown %q", secret)
		}
	}
}
