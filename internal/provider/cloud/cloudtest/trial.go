package cloudtest

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

// patience bounds each call with its retries.
const patience = 2 * time.Minute

// A trial is one emulator, and one cluster in it.
type trial struct {
	Subject
	t        *testing.T
	memory   *backing.Memory
	trap     *Trap
	cloud    cloud.Cloud
	account  cloud.Account
	grounds  model.Grounds
	loginKey string
	clusters int
}

func begin(t *testing.T, start Start) *trial {
	r := &trial{t: t, memory: new(backing.Memory), trap: new(Trap)}
	r.Subject = start(t, r.memory, r.trap)
	r.cloud, r.account = r.New(), cloud.Account{Config: r.Config, Installation: "1a2b3c4d5e6f7a8b"}
	r.nextCluster()
	return r
}

// nextCluster goes on with new IDs, since a cloud may remember those that were used.
func (r *trial) nextCluster() {
	r.clusters++
	public, _, err := ed25519.GenerateKey(nil)
	r.must(err)
	key, err := ssh.NewPublicKey(public)
	r.must(err)
	r.loginKey = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	r.grounds = model.Grounds{
		ClusterID: fmt.Sprintf("c%07d", r.clusters), Name: "cloud", Cluster: "coord", Provider: r.Config,
		Subnet: "10.42.0.0/16", Zones: r.Zones[:1],
		Rules: []model.Rule{
			{Purpose: "members", Members: true},
			{Purpose: "ssh", Protocol: "tcp", Port: 22, Sources: []string{"0.0.0.0/0"}},
		},
	}
}

func (r *trial) order(number int) cloud.Order {
	node := fmt.Sprint("main-", number)
	return cloud.Order{
		Ref:  cloud.Ref{ClusterID: r.grounds.ClusterID, Grounds: r.grounds.Name, ID: "coord-" + node + "-" + r.grounds.ClusterID},
		Node: node, Zone: r.Zones[0], UserData: "#cloud-config\n# private-" + node + "\n", LoginKey: r.loginKey,
		Shape: model.Shape{Cluster: "coord", Type: r.Types[0], Image: r.Images[0], Disks: map[string]model.Disk{"data": {GiB: 10}}},
	}
}

func (r *trial) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// A call is one of the cloud's, ready to be repeated.
type call func(ctx context.Context) error

// try repeats a call as the engine does, until it gives an answer that is not worth retrying.
func (r *trial) try(do call) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	for {
		err := do(ctx)
		if !api.HasCode(err, api.CodeUnavailable) || ctx.Err() != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (r *trial) do(calls ...call) {
	r.t.Helper()
	for _, each := range calls {
		r.must(r.try(each))
	}
}

func (r *trial) eventually(what string, holds func(ctx context.Context) (bool, error)) {
	r.t.Helper()
	r.do(func(ctx context.Context) error {
		if held, err := holds(ctx); !held {
			return api.Errorf(api.CodeUnavailable, "never saw %s (%v)", what, err)
		}
		return nil
	})
}

func (r *trial) ensureGrounds(ctx context.Context) error {
	return r.cloud.EnsureGrounds(ctx, r.account, r.grounds, r.loginKey)
}

func (r *trial) deleteGrounds(ctx context.Context) error {
	return r.cloud.DeleteGrounds(ctx, r.account, r.grounds)
}

func (r *trial) ensure(order cloud.Order, into *cloud.Instance) call {
	return func(ctx context.Context) (err error) {
		*into, err = r.cloud.Ensure(ctx, r.account, order)
		return err
	}
}

func (r *trial) reshape(order cloud.Order, into *cloud.Instance) call {
	return func(ctx context.Context) (err error) {
		*into, err = r.cloud.Reshape(ctx, r.account, order.Ref, order.Shape)
		return err
	}
}

func (r *trial) delete(order cloud.Order) call {
	return func(ctx context.Context) error { return r.cloud.Delete(ctx, r.account, order.Ref) }
}

// census is the emulator's count, less the kinds of which there are none.
func (r *trial) census() map[string]int {
	counts := maps.Clone(r.Count())
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count == 0 })
	return counts
}

func (r *trial) wantCensus(want map[string]int) {
	r.t.Helper()
	if got := r.census(); !maps.Equal(got, want) {
		r.t.Fatalf("the cloud has %v, want %v", got, want)
	}
}

// wantMachines asks the backing, which a mistake in the emulator's own count cannot fool.
func (r *trial) wantMachines(count int) {
	r.t.Helper()
	if machines, disks := r.memory.Machines(), r.memory.Disks(); len(machines) != count || len(disks) != count {
		r.t.Fatalf("%d machines and %d disks exist, want %d of each", len(machines), len(disks), count)
	}
}

func (r *trial) wantNothing() {
	r.t.Helper()
	r.wantMachines(0)
	r.wantCensus(nil)
}

// wantShape compares what the cloud said, and what the backing has, with the order.
func (r *trial) wantShape(order cloud.Order, got cloud.Instance) {
	r.t.Helper()
	shape, disk := order.Shape, got.Disks["data"]
	if got.ID == "" || got.Type != shape.Type || got.Zone != order.Zone || got.Running == shape.Off || got.Private == "" && !shape.Off ||
		disk.GiB < shape.Disks["data"].GiB || len(disk.Devices) == 0 {
		r.t.Fatalf("got %+v, want %+v in %s", got, shape, order.Zone)
	}
	for id, machine := range r.memory.Machines() {
		if machine.UserData != order.UserData {
			continue
		}
		if machine.On == shape.Off || machine.On && (machine.Public.String() != got.Public || machine.Private.Addr().String() != got.Private) {
			r.t.Fatalf("the machine is %+v, and the cloud said %+v", machine, got)
		}
		for _, backed := range r.memory.Disks() {
			if backed.Machine == id && backed.GiB == disk.GiB && strings.Contains(strings.Join(disk.Devices, "\n")+"\n", backed.Device+"\n") {
				return
			}
		}
	}
	r.t.Fatalf("no machine has the user data and the disk %+v; the disks are %+v", disk, r.memory.Disks())
}
