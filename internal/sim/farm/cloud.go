package farm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// A Cloud is a provider on demand of a farm's machines, for any kind of cloud. Each token is an
// account of its own. It refuses what a real cloud would.
type Cloud struct {
	farm *Farm
	// Can and Around are set before it is used.
	Can provider.Abilities
	// Around, if set, stands between the engine and each call but Connect. It need not make the call.
	Around func(ctx context.Context, call Call, do func() error) error

	// The farm's lock guards these. Servers are by machine ID.
	servers map[string]*Server
	grounds map[groundsKey]model.Grounds
	// spares are the items that were planted.
	spares  map[api.CloudItem]string
	issued  int
	created int
}

// A Call is one request to a cloud.
type Call struct {
	// Method is that of provider.Provider or provider.OnDemand.
	Method string
	Config api.Provider
	// Machine is set if the call is about one, and Pool for Check.
	Machine model.Machine
	Pool    api.Pool
}

// A Server is a machine as its cloud knows it.
type Server struct {
	Node     string
	Shape    model.Shape
	Location model.Location

	on groundsKey
}

type groundsKey struct{ account, clusterID, name string }

// ARM is the one type that has another platform.
const ARM = "arm"

// NewCloud returns one that can do everything in place.
func NewCloud(f *Farm) *Cloud {
	return &Cloud{
		farm: f, Can: provider.Abilities{Resize: true, GrowDisks: true, Power: true},
		servers: map[string]*Server{}, grounds: map[groundsKey]model.Grounds{}, spares: map[api.CloudItem]string{},
	}
}

var _ provider.OnDemand = (*Cloud)(nil)

func accountOf(config api.Provider) string {
	if config.Token == nil {
		return config.Region
	}
	return string(config.Token.Value)
}

func (c *Cloud) call(ctx context.Context, call Call, do func(account string) error) error {
	locked := func() error {
		for path, secret := range call.Config.Secrets() {
			if len(secret.Value) == 0 {
				return api.Errorf(api.CodeInvalid, "the secret %s came without its value", path)
			}
		}
		c.farm.mu.Lock()
		defer c.farm.mu.Unlock()
		return do(accountOf(call.Config))
	}
	if c.Around == nil {
		return locked()
	}
	return c.Around(ctx, call, locked)
}

// Abilities implements provider.OnDemand.
func (c *Cloud) Abilities(api.Provider) provider.Abilities { return c.Can }

func platformOf(machineType string) string {
	if machineType == ARM {
		return "linux/arm64"
	}
	return platform
}

// Check implements provider.Provider.
func (c *Cloud) Check(ctx context.Context, config api.Provider, pool api.Pool) (string, error) {
	err := c.call(ctx, Call{Method: "Check", Config: config, Pool: pool}, func(string) error { return nil })
	if pool.Machine == nil {
		return platform, err
	}
	return platformOf(pool.Machine.Type), err
}

// EnsureGrounds implements provider.OnDemand.
func (c *Cloud) EnsureGrounds(ctx context.Context, grounds model.Grounds) error {
	return c.call(ctx, Call{Method: "EnsureGrounds", Config: grounds.Provider}, func(account string) error {
		c.grounds[groundsKey{account, grounds.ClusterID, grounds.Name}] = grounds
		return nil
	})
}

// DeleteGrounds implements provider.OnDemand.
func (c *Cloud) DeleteGrounds(ctx context.Context, grounds model.Grounds) error {
	return c.call(ctx, Call{Method: "DeleteGrounds", Config: grounds.Provider}, func(account string) error {
		return c.deleteGrounds(groundsKey{account, grounds.ClusterID, grounds.Name})
	})
}

func (c *Cloud) deleteGrounds(key groundsKey) error {
	for _, server := range c.servers {
		if server.on == key {
			return api.Errorf(api.CodeFailed, "the network is in use by %s", server.Node)
		}
	}
	delete(c.grounds, key)
	return nil
}

// Ensure implements provider.Provider.
func (c *Cloud) Ensure(ctx context.Context, wanted model.Machine) (location model.Location, err error) {
	err = c.call(ctx, Call{Method: "Ensure", Config: wanted.Provider, Machine: wanted}, func(account string) error {
		if server := c.servers[wanted.ID]; server != nil {
			location = server.Location
			return nil
		}
		for key, grounds := range c.grounds {
			if key.account == account && key.name == wanted.Node.Provider && strings.HasSuffix(wanted.ID, key.clusterID) && slices.Contains(grounds.Zones, wanted.Node.Zone) {
				c.created++
				location = c.farm.add(wanted)
				location.Platform, location.CloudID, location.Public = platformOf(wanted.Shape.Type), fmt.Sprint("i-", c.created), c.publicAddress()
				c.servers[wanted.ID] = &Server{Node: wanted.Node.Name, Shape: model.Clone(wanted.Shape), Location: location, on: key}
				return nil
			}
		}
		return api.Errorf(api.CodeFailed, "%s has no network in its zone", wanted.Node.Name)
	})
	return location, err
}

func (c *Cloud) publicAddress() string {
	c.issued++
	return fmt.Sprintf("198.18.%d.%d", c.issued>>8, c.issued&0xff)
}

// server returns nil unless the account has the machine.
func (c *Cloud) server(account, id string) *Server {
	if server := c.servers[id]; server != nil && server.on.account == account {
		return server
	}
	return nil
}

// Connect implements provider.Provider.
func (c *Cloud) Connect(ctx context.Context, wanted model.Machine, claim host.Claim) (host.Host, error) {
	c.farm.mu.Lock()
	server := c.server(accountOf(wanted.Provider), wanted.ID)
	off := server != nil && server.Shape.Off
	c.farm.mu.Unlock()
	switch {
	case server == nil:
		return nil, provider.ErrGone
	case off:
		return nil, provider.ErrOff
	case server.on.name != wanted.Node.Provider:
		return nil, api.Errorf(api.CodeUnavailable, "%s does not take the login key of the provider %s", server.Node, wanted.Node.Provider)
	}
	return c.farm.Connect(ctx, wanted, claim)
}

// Moved implements provider.Follower.
func (c *Cloud) Moved(wanted model.Machine) bool {
	c.farm.mu.Lock()
	defer c.farm.mu.Unlock()
	server := c.servers[wanted.ID]
	return server != nil && server.Location.Public != wanted.Location.Public
}

// Reshape implements provider.OnDemand. A machine that was off comes back with another public address.
func (c *Cloud) Reshape(ctx context.Context, wanted model.Machine) (location model.Location, err error) {
	err = c.call(ctx, Call{Method: "Reshape", Config: wanted.Provider, Machine: wanted}, func(account string) error {
		server := c.server(account, wanted.ID)
		if server == nil {
			return provider.ErrGone
		}
		resizes, m := server.Shape.Type != wanted.Shape.Type, c.farm.machines[wanted.ID]
		switch {
		case resizes && (!c.Can.Resize || platformOf(wanted.Shape.Type) != server.Location.Platform):
			return api.Errorf(api.CodeInvalid, "%s cannot become %s", server.Node, wanted.Shape.Type)
		case resizes && !m.off && m.process.State == model.ProcessRunning:
			panic(server.Node + " was resized while its member ran")
		case (resizes || server.Shape.Off) && !wanted.Shape.Off:
			server.Location.Public = c.publicAddress()
		}
		for name, disk := range server.Shape.Disks {
			disk.GiB = max(disk.GiB, wanted.Shape.Disks[name].GiB)
			server.Shape.Disks[name] = disk
		}
		server.Shape.Type, server.Shape.Off, m.off = wanted.Shape.Type, wanted.Shape.Off, wanted.Shape.Off
		location = server.Location
		return nil
	})
	return location, err
}

// Delete implements provider.Provider.
func (c *Cloud) Delete(ctx context.Context, wanted model.Machine, _ host.Claim) error {
	return c.call(ctx, Call{Method: "Delete", Config: wanted.Provider, Machine: wanted}, func(account string) error {
		c.remove(account, wanted.ID)
		return nil
	})
}

func (c *Cloud) remove(account, id string) {
	if c.server(account, id) != nil {
		delete(c.servers, id)
		c.farm.remove(c.farm.machines[id])
	}
}

// List implements provider.Provider.
func (c *Cloud) List(ctx context.Context, config api.Provider) (ids []string, err error) {
	err = c.call(ctx, Call{Method: "List", Config: config}, func(account string) error {
		ids = slices.DeleteFunc(slices.Sorted(maps.Keys(c.servers)), func(id string) bool { return c.server(account, id) == nil })
		return nil
	})
	return ids, err
}

// Inventory implements provider.OnDemand. The grounds are one network, and disks go with their machine.
func (c *Cloud) Inventory(ctx context.Context, config api.Provider) (items []api.CloudItem, err error) {
	err = c.call(ctx, Call{Method: "Inventory", Config: config}, func(account string) error {
		for id, server := range c.servers {
			if server.on.account == account {
				items = append(items, api.CloudItem{Kind: api.ItemMachine, ID: server.Location.CloudID, Name: id, ClusterID: server.on.clusterID, MachineID: id})
			}
		}
		for key := range c.grounds {
			if key.account == account {
				items = append(items, api.CloudItem{Kind: api.ItemNetwork, ID: "net-" + key.clusterID + "-" + key.name, ClusterID: key.clusterID, Grounds: key.name})
			}
		}
		for item, owner := range c.spares {
			if owner == account {
				items = append(items, item)
			}
		}
		return nil
	})
	return items, err
}

// Sweep implements provider.OnDemand.
func (c *Cloud) Sweep(ctx context.Context, config api.Provider, item api.CloudItem) error {
	return c.call(ctx, Call{Method: "Sweep", Config: config}, func(account string) error {
		switch _, planted := c.spares[item]; {
		case planted:
			delete(c.spares, item)
		case item.Kind == api.ItemNetwork:
			return c.deleteGrounds(groundsKey{account, item.ClusterID, item.Grounds})
		default:
			c.remove(account, item.MachineID)
		}
		return nil
	})
}
