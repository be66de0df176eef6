package hetzner_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

// A rig is a fake, a client of it, and one cluster's grounds, which are not yet made.
type rig struct {
	cloud.Cloud
	t       *testing.T
	ctx     context.Context
	fake    *fakehetzner.Fake
	memory  *backing.Memory
	restart func() cloud.Cloud
	account cloud.Account
	grounds model.Grounds
	key     string
	// console stands for a person who changes the project behind Drover's back.
	console *hcloud.Client
}

func newRig(t *testing.T, settings fakehetzner.Settings) *rig {
	return rigBehind(t, settings, func(fake http.Handler) http.Handler { return fake })
}

func rigBehind(t *testing.T, settings fakehetzner.Settings, wrap func(http.Handler) http.Handler) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	memory := new(backing.Memory)
	fake, subject := fakehetzner.Serve(t, memory, settings, wrap)
	return &rig{
		Cloud: subject.New(), t: t, ctx: ctx, fake: fake, memory: memory, restart: subject.New, key: newKey(t),
		account: cloud.Account{Config: subject.Config, Installation: "1a2b3c4d"},
		grounds: model.Grounds{
			ClusterID: "c1", Name: "cloud", Cluster: "coord", Subnet: "10.42.0.0/16", Zones: []string{""},
			Rules: []model.Rule{{Purpose: "members", Members: true}, {Purpose: "ssh", Protocol: "tcp", Port: 22, Sources: []string{"0.0.0.0/0"}}},
		},
		console: hcloud.NewClient(hcloud.WithEndpoint(subject.Config.Endpoint), hcloud.WithToken(fakehetzner.Token),
			hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ConstantBackoff(fakehetzner.Tick)})),
	}
}

func newKey(t *testing.T) string {
	public, _, err := ed25519.GenerateKey(nil)
	must(t, err)
	key, err := ssh.NewPublicKey(public)
	must(t, err)
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError wants the code, the cloud's name and all the words.
func wantError(t *testing.T, err error, code api.Code, words ...string) {
	t.Helper()
	if !api.HasCode(err, code) || !strings.HasPrefix(err.Error(), "hetzner: ") {
		t.Fatalf("got %v, want an error of hetzner's with the code %s", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q lacks %q", err, word)
		}
	}
}

func (r *rig) order(number int) cloud.Order {
	node := fmt.Sprint("main-", number)
	return cloud.Order{
		Ref:  cloud.Ref{ClusterID: r.grounds.ClusterID, Grounds: r.grounds.Name, ID: r.grounds.Cluster + "-" + node + "-" + r.grounds.ClusterID},
		Node: node, UserData: "#cloud-config\n# secret\n", LoginKey: r.key, Shape: model.Shape{Cluster: r.grounds.Cluster},
	}
}

// withDisk is the first machine's order, with a volume.
func (r *rig) withDisk() cloud.Order {
	order := r.order(1)
	order.Shape.Disks = map[string]model.Disk{"data": {GiB: 10}}
	return order
}

func (r *rig) ensureGrounds() error { return r.EnsureGrounds(r.ctx, r.account, r.grounds, r.key) }
func (r *rig) deleteGrounds() error { return r.DeleteGrounds(r.ctx, r.account, r.grounds) }

func (r *rig) ensure(order cloud.Order) error {
	_, err := r.Ensure(r.ctx, r.account, order)
	return err
}

func (r *rig) reshape(order cloud.Order) error {
	_, err := r.Reshape(r.ctx, r.account, order.Ref, order.Shape)
	return err
}

// raise makes the grounds and the machine.
func (r *rig) raise(order cloud.Order) cloud.Instance {
	r.t.Helper()
	must(r.t, r.ensureGrounds())
	made, err := r.Ensure(r.ctx, r.account, order)
	must(r.t, err)
	return made
}

func (r *rig) server(name string) *hcloud.Server {
	r.t.Helper()
	server, _, err := r.console.Server.GetByName(r.ctx, name)
	if err != nil || server == nil {
		r.t.Fatalf("no server %s: %v", name, err)
	}
	return server
}

// byHand waits for an action that the console began.
func (r *rig) byHand(action *hcloud.Action, _ *hcloud.Response, err error) {
	r.t.Helper()
	must(r.t, err)
	must(r.t, r.console.Action.WaitFor(r.ctx, action))
}

func (r *rig) strangersServer(name string, networks ...*hcloud.Network) *hcloud.Server {
	r.t.Helper()
	made, _, err := r.console.Server.Create(r.ctx, hcloud.ServerCreateOpts{
		Name: name, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-12"}, Networks: networks,
	})
	must(r.t, err)
	must(r.t, r.console.Action.WaitFor(r.ctx, made.NextActions...))
	return made.Server
}

func (r *rig) wantCount(want map[string]int) {
	r.t.Helper()
	got := r.fake.Count()
	if maps.DeleteFunc(got, func(_ string, count int) bool { return count == 0 }); !maps.Equal(got, want) {
		r.t.Fatalf("the project has %v, want %v", got, want)
	}
}

func (r *rig) wantMachines(servers, volumes int) {
	r.t.Helper()
	if got := r.fake.Count(); got[api.ItemMachine] != servers || got[api.ItemVolume] != volumes {
		r.t.Fatalf("the project has %v, want %d servers and %d volumes", got, servers, volumes)
	}
}

// only returns the backing's one machine.
func (r *rig) only() backing.Machine {
	r.t.Helper()
	all := r.memory.Machines()
	for _, machine := range all {
		if len(all) == 1 {
			return machine
		}
	}
	r.t.Fatalf("there are %d machines", len(all))
	return backing.Machine{}
}
