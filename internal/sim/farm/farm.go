// Package farm has machines in memory and a quorum's driver, on which the real engine runs fleets
// in tests and benchmarks.
package farm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// Kind is that of a farm's clusters.
const Kind = "sim"

// The settings that steer a cluster. Any other only restarts its members.
const (
	// Broken, with any value, makes members exit as they start.
	Broken = "broken"
	// TLS, with any value, gives members certificates.
	TLS = "tls"
)

// Spec returns that of a cluster over three zones, whose changes do not wait to settle.
func Spec(nodes int) api.Spec {
	return api.Spec{
		Kind: Kind, Version: "1.0.0", Update: api.Update{Settle: "0s"},
		Pools: map[string]api.Pool{"main": {Count: nodes, Zones: []string{"a", "b", "c"}}},
	}
}

// Manifest returns one of three-node clusters, named NAME-00000 and so on.
func Manifest(name string, clusters int) *api.Manifest {
	file := &api.Manifest{APIVersion: api.Version, Name: name, Clusters: map[string]api.Spec{}}
	for i := range clusters {
		file.Clusters[fmt.Sprintf("%s-%05d", name, i)] = Spec(3)
	}
	return file
}

// A Farm is a provider that stands in for local. Several engines can share one.
type Farm struct {
	mu sync.Mutex
	// machines are by ID and by address, and groups by the ID of their cluster.
	machines, addresses map[string]*machine
	groups              map[string]*group
	made                int
	cutZones            map[string]bool
	counts              Counts
	// meshes are by the change that led to them.
	meshes map[string]heldMesh
}

// Counts say how a farm has been used.
type Counts struct {
	// Connections counts those ever made, and Open those not closed.
	Connections, Open int
	// Starts counts starts and restarts of members.
	Starts   int
	Machines int
	// MeshBytes counts what was sent to and from machines to change their mesh.
	MeshBytes int
}

// New returns an empty farm.
func New() *Farm {
	return &Farm{machines: map[string]*machine{}, addresses: map[string]*machine{}, groups: map[string]*group{}, cutZones: map[string]bool{}}
}

// Drivers are for an engine's options.
func (f *Farm) Drivers() map[string]driver.Driver { return map[string]driver.Driver{Kind: quorum{f}} }

// Providers are for an engine's options.
func (f *Farm) Providers() map[string]provider.Provider {
	return map[string]provider.Provider{api.LocalProvider: f}
}

// Counts returns the present ones.
func (f *Farm) Counts() Counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts.Machines = len(f.machines)
	return f.counts
}

// Check implements provider.Provider.
func (*Farm) Check(context.Context, api.Provider, api.Pool) (string, error) { return platform, nil }

const platform = "linux/amd64"

// Ensure implements provider.Provider.
func (f *Farm) Ensure(_ context.Context, wanted model.Machine) (model.Location, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cutZones[wanted.Node.Zone] {
		return model.Location{}, errNoRoute()
	}
	return f.add(wanted), nil
}

// add makes the machine, unless it exists.
func (f *Farm) add(wanted model.Machine) model.Location {
	m := f.machines[wanted.ID]
	if m == nil {
		f.made++
		address := fmt.Sprintf("127.%d.%d.%d", f.made>>16, f.made>>8&0xff, f.made&0xff)
		m = &machine{id: wanted.ID, node: wanted.Node.Name, zone: wanted.Node.Zone, address: address}
		f.machines[m.id], f.addresses[address] = m, m
	}
	return model.Location{Address: m.address, Platform: platform, Folder: "/farm"}
}

// Connect implements provider.Provider.
func (f *Farm) Connect(_ context.Context, wanted model.Machine, claim host.Claim) (host.Host, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m, err := f.claim(wanted.ID, claim)
	if err != nil {
		return nil, err
	}
	f.counts.Connections++
	f.counts.Open++
	return &agent{farm: f, id: m.id, epoch: claim.Epoch}, nil
}

func (f *Farm) claim(id string, claim host.Claim) (*machine, error) {
	m := f.machines[id]
	switch {
	case m == nil:
		return nil, provider.ErrGone
	case !f.reaches(m):
		return nil, errNoRoute()
	case claim.Epoch != 0 && claim.Epoch < m.epoch:
		return nil, model.ErrFenced
	}
	m.clusterID, m.epoch = claim.Cluster, max(m.epoch, claim.Epoch)
	return m, nil
}

// Delete implements provider.Provider.
func (f *Farm) Delete(_ context.Context, wanted model.Machine, claim host.Claim) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.machines[wanted.ID] == nil {
		return nil
	}
	m, err := f.claim(wanted.ID, claim)
	if err == nil {
		f.remove(m)
	}
	return err
}

// List implements provider.Provider.
func (f *Farm) List(context.Context, api.Provider) ([]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.machines)), nil
}

func (f *Farm) remove(m *machine) {
	delete(f.machines, m.id)
	delete(f.addresses, m.address)
}

func (f *Farm) reaches(m *machine) bool { return m != nil && !m.cut && !m.off && !f.cutZones[m.zone] }

func errNoRoute() error { return api.Errorf(api.CodeUnavailable, "no route to the machine") }
