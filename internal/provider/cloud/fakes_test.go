package cloud

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh/script"
)

const machineID = "coord-main-1-abc"

// A world is one machine, as its cloud shows it and as SSH finds it.
type world struct {
	Cloud
	mutex    sync.Mutex
	instance Instance
	// absent counts the reads that will miss the machine.
	absent   int
	items    []api.CloudItem
	requests int
	orders   []Order
	deleted  bool

	// listensAt is empty while sshd does not answer. A dial to another address hangs.
	listensAt string
	epoch     int64
	// trusted holds the host keys of each job, and failures what the next ones answer.
	trusted  [][]string
	failures []error
}

func newWorld() (*world, *Provider, model.Machine) {
	w := &world{instance: Instance{ID: "7", Running: true, Private: "10.42.0.2", Public: "192.0.2.1"}, listensAt: "192.0.2.1"}
	machine := model.Machine{
		ID: machineID, Node: model.Node{Name: "main-1", Provider: "fsn"}, Provider: api.Provider{Kind: "hetzner"},
		Created: true, Location: model.Location{Address: "10.42.0.2", Public: "192.0.2.1"},
	}
	return w, w.provider(), machine
}

func (w *world) provider() *Provider {
	return New(w, Options{Hosts: hosts{world: w}, Ledger: ledger{}})
}

func (w *world) request() func() {
	w.mutex.Lock()
	w.requests++
	return w.mutex.Unlock
}

func (w *world) Abilities(api.Provider) provider.Abilities { return provider.Abilities{Power: true} }

func (w *world) Check(_ context.Context, _ Account, _ string, shape model.Shape) (string, error) {
	defer w.request()()
	return "linux/" + shape.Image, nil
}

func (w *world) Ensure(_ context.Context, _ Account, order Order) (Instance, error) {
	defer w.request()()
	w.orders = append(w.orders, order)
	return w.instance, nil
}

func (w *world) Find(context.Context, Account, Ref) (Instance, error) {
	defer w.request()()
	if w.absent > 0 {
		w.absent--
		return Instance{}, ErrAbsent
	}
	return w.instance, nil
}

func (w *world) Reshape(ctx context.Context, account Account, ref Ref, shape model.Shape) (Instance, error) {
	w.instance.Type = shape.Type
	return w.Find(ctx, account, ref)
}

func (w *world) Inventory(context.Context, Account) ([]api.CloudItem, error) {
	defer w.request()()
	return w.items, nil
}

func (w *world) Delete(context.Context, Account, Ref) error {
	defer w.request()()
	w.deleted = true
	return nil
}

type hosts struct {
	Hosts
	world *world
}

type agent struct{ host.Host }

func (agent) Close() error { return nil }

func (h hosts) dial(ctx context.Context, machine model.Machine) error {
	if machine.Provider.AllHosts()[0].Address == h.world.listensAt {
		return nil
	}
	_ = Sleep(ctx, 8*time.Second)
	return api.Errorf(api.CodeUnavailable, "cannot reach it")
}

func (h hosts) Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error) {
	if err := h.dial(ctx, machine); err != nil {
		return nil, err
	}
	if claim.Epoch != 0 && claim.Epoch < h.world.epoch {
		return nil, model.ErrFenced
	}
	return agent{}, nil
}

func (h hosts) Ensure(ctx context.Context, machine model.Machine) (model.Location, error) {
	_, err := h.Ask(ctx, machine, script.Job{})
	return model.Location{Platform: "linux/amd64"}, err
}

func (h hosts) Ask(ctx context.Context, machine model.Machine, _ script.Job) (_ script.Answer, err error) {
	w := h.world
	if len(w.failures) > 0 {
		err, w.failures = w.failures[0], w.failures[1:]
		return nil, err
	}
	w.trusted = append(w.trusted, strings.Split(machine.Provider.AllHosts()[0].HostKey, "\n"))
	return nil, h.dial(ctx, machine)
}

type ledger struct{}

func (ledger) Installation(context.Context) (string, error)       { return "home", nil }
func (ledger) Seed(context.Context, string, bool) ([]byte, error) { return []byte("seed"), nil }
