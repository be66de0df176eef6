package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

// How many ticks to wait: for a new thing to be listed, for a system to shut down, and for a change of state.
const (
	lagTicks      = 2
	shutdownTicks = 120
	settleTicks   = 600
)

const longestUserData = 32 << 10

// Ensure implements cloud.Cloud.
func (c *Cloud) Ensure(ctx context.Context, account cloud.Account, order cloud.Order) (cloud.Instance, error) {
	return answer(c, account, func(s session) (none cloud.Instance, err error) {
		server, err := s.obtainServer(ctx, order)
		if err == nil {
			server, err = s.start(ctx, server)
		}
		if err == nil {
			server, err = s.join(ctx, server, order)
		}
		if errors.Is(err, provider.ErrGone) {
			// So ends a server whose creation failed while no one was watching.
			err = api.Errorf(api.CodeUnavailable, "the server %s went away before it ran", fit(order.ID))
		}
		if err != nil {
			return none, err
		}
		volumes, err := s.ensureVolumes(ctx, server, order.Ref, order.Shape.Disks)
		if err != nil {
			return none, err
		}
		made, err := s.instance(ctx, order.Ref, server, volumes)
		made.Zone = cmp.Or(made.Zone, order.Zone)
		return made, err
	})
}

// Find implements cloud.Cloud.
func (c *Cloud) Find(ctx context.Context, account cloud.Account, ref cloud.Ref) (cloud.Instance, error) {
	return answer(c, account, func(s session) (none cloud.Instance, err error) {
		server, err := s.existing(ctx, ref)
		if err != nil {
			return none, err
		}
		var volumes []*hcloud.Volume
		if len(server.Volumes) > 0 {
			if volumes, err = s.volumes(ctx, s.ofMachine(ref.ID)); err != nil {
				return none, err
			}
		}
		return s.instance(ctx, ref, server, where(volumes, func(volume *hcloud.Volume) bool { return holderOf(volume) == server.ID }))
	})
}

// Delete implements cloud.Cloud.
func (c *Cloud) Delete(ctx context.Context, account cloud.Account, ref cloud.Ref) error {
	return c.perform(account, func(s session) error {
		servers, volumes, err := s.parts(ctx, ref)
		if err != nil {
			return err
		}
		for _, server := range servers {
			if err := s.deleteServer(ctx, server); err != nil {
				return err
			}
		}
		if len(volumes) == 0 {
			return nil
		}
		// They are read again, now that they are detached.
		return s.removeAll(ctx, s.ofMachine(ref.ID), api.ItemVolume)
	})
}

// parts lists what there is of a machine. If any seems to be missing, it may only be too new to be listed.
func (s session) parts(ctx context.Context, ref cloud.Ref) (servers []*hcloud.Server, volumes []*hcloud.Volume, err error) {
	_, err = s.until(ctx, lagTicks, func() (bool, error) {
		if servers, err = s.serversOf(ctx, ref); err != nil {
			return false, err
		}
		volumes, err = s.volumes(ctx, s.ofMachine(ref.ID))
		return len(servers) > 0 && len(volumes) >= len(servers[0].Volumes), err
	})
	return servers, volumes, err
}

// serversOf asks for the server by its ID too, before it says that there is none.
func (s session) serversOf(ctx context.Context, ref cloud.Ref) ([]*hcloud.Server, error) {
	listed, err := s.servers(ctx, s.ofMachine(ref.ID))
	id, unknown := strconv.ParseInt(ref.CloudID, 10, 64)
	if len(listed) > 0 || err != nil || unknown != nil {
		return listed, err
	}
	switch server, err := s.reread(ctx, &hcloud.Server{ID: id, Name: ref.ID}); {
	case errors.Is(err, provider.ErrGone):
		return nil, nil
	case err != nil:
		return nil, err
	case !s.ofMachine(ref.ID).on(server.Labels):
		return nil, ref.Untagged(s.installation)
	default:
		return []*hcloud.Server{server}, nil
	}
}

// existing cannot tell a server that was deleted from one in another project than the token's.
func (s session) existing(ctx context.Context, ref cloud.Ref) (*hcloud.Server, error) {
	server, err := first(s.serversOf(ctx, ref))
	switch {
	case err != nil:
		return nil, err
	case server == nil:
		return nil, cloud.ErrAbsent
	case server.Status == hcloud.ServerStatusDeleting:
		return nil, provider.ErrGone
	}
	return server, nil
}

func (s session) obtainServer(ctx context.Context, order cloud.Order) (*hcloud.Server, error) {
	find := func() (*hcloud.Server, error) { return first(s.servers(ctx, s.ofMachine(order.ID))) }
	if server, err := find(); server != nil || err != nil {
		return server, err
	}
	if len(order.UserData) > longestUserData {
		return nil, api.Errorf(api.CodeInvalid, "the user data of %s has %d bytes, and the most is %d", order.Node, len(order.UserData), longestUserData)
	}
	server, err := s.place(ctx, order, find)
	if kind := classify(err); err != nil && (kind == missing || kind == badInput) {
		// What was read of the grounds may be out of date.
		s.grounds.Forget(s.footingKey(order.ClusterID, order.Grounds))
		return s.place(ctx, order, find)
	}
	return server, err
}

// place creates the server in the first of its places that has room.
func (s session) place(ctx context.Context, order cloud.Order, find func() (*hcloud.Server, error)) (server *hcloud.Server, err error) {
	on, err := s.footing(ctx, order)
	if err != nil {
		return nil, err
	}
	chosen, err := s.choose(ctx, order.Zone, order.Shape, on.network)
	if err != nil {
		return nil, err
	}
	request := hcloud.ServerCreateOpts{
		Name: fit(order.ID), Labels: s.forMachine(order.Ref), UserData: order.UserData,
		ServerType: &hcloud.ServerType{Name: chosen.kind.Name}, Image: &hcloud.Image{Name: chosen.image},
		SSHKeys: []*hcloud.SSHKey{on.key}, Networks: []*hcloud.Network{on.network},
		Firewalls: []*hcloud.ServerCreateFirewall{{Firewall: *on.firewall}},
	}
	for _, place := range chosen.places {
		request.Location = &hcloud.Location{Name: place.Name}
		if server, err = s.createServer(ctx, request, find); classify(err) != soldOut {
			break
		}
	}
	return server, err
}

func (p *project) createServer(ctx context.Context, request hcloud.ServerCreateOpts, find func() (*hcloud.Server, error)) (*hcloud.Server, error) {
	doing := fmt.Sprintf("create the server %s (%s in %s)", request.Name, request.ServerType.Name, request.Location.Name)
	var actions []*hcloud.Action
	server, err := making[hcloud.Server]{
		name: request.Name, doing: doing, find: find, byName: p.client.Server.GetByName,
		request: func() (*hcloud.Server, error) {
			made, _, err := p.client.Server.Create(ctx, request)
			actions = append(made.NextActions, made.Action)
			return made.Server, err
		},
	}.create(ctx, p)
	if err != nil {
		return nil, err
	}
	err = p.await(ctx, doing, actions...)
	if _, failed := errors.AsType[hcloud.ActionError](err); failed {
		// It was made a moment ago and never handed out, so it holds nothing. The next try starts afresh.
		return nil, cmp.Or(p.deleteServer(ctx, server), err)
	}
	if err != nil {
		return nil, err
	}
	return p.reread(ctx, server)
}

func (p *project) reread(ctx context.Context, server *hcloud.Server) (*hcloud.Server, error) {
	now, err := call(ctx, p, "read the server "+server.Name, func() (*hcloud.Server, error) { return plain(p.client.Server.GetByID(ctx, server.ID)) })
	if unlessMissing(err) != nil {
		return nil, err
	}
	if now == nil || now.Status == hcloud.ServerStatusDeleting {
		return nil, provider.ErrGone
	}
	return now, nil
}

// join attaches a server to the private network, if its creation did not.
func (s session) join(ctx context.Context, server *hcloud.Server, order cloud.Order) (*hcloud.Server, error) {
	if len(server.PrivateNet) > 0 {
		return server, nil
	}
	on, err := s.footing(ctx, order)
	if err != nil {
		return nil, err
	}
	err = s.act(ctx, "attach the server "+server.Name+" to its network", func() (*hcloud.Action, *hcloud.Response, error) {
		return s.client.Server.AttachToNetwork(ctx, server, hcloud.ServerAttachToNetworkOpts{Network: on.network})
	})
	if err != nil && !hcloud.IsError(err, hcloud.ErrorCodeServerAlreadyAttached) {
		return nil, err
	}
	return s.reread(ctx, server)
}

func (s session) instance(ctx context.Context, ref cloud.Ref, server *hcloud.Server, volumes []*hcloud.Volume) (cloud.Instance, error) {
	found := cloud.Instance{
		ID: strconv.FormatInt(server.ID, 10), Zone: zoneOf(server.Location), Type: server.ServerType.Name,
		Running: server.Status == hcloud.ServerStatusRunning, Disks: attachments(volumes),
	}
	if !server.PublicNet.IPv4.IsUnspecified() {
		found.Public = server.PublicNet.IPv4.IP.String()
	}
	joined := server.PrivateNet
	if len(joined) > 1 {
		// Someone has attached it to a further network.
		network, err := s.network(ctx, ref)
		if err != nil {
			return found, err
		}
		joined = slices.DeleteFunc(slices.Clone(joined), func(each hcloud.ServerPrivateNet) bool { return network == nil || each.Network.ID != network.ID })
	}
	if len(joined) > 0 && joined[0].IP != nil {
		found.Private = joined[0].IP.String()
	}
	return found, nil
}

func zoneOf(location *hcloud.Location) string {
	if location == nil {
		return ""
	}
	return location.Name
}

func (p *project) deleteServer(ctx context.Context, server *hcloud.Server) error {
	return unlessMissing(p.act(ctx, "delete the server "+server.Name, func() (*hcloud.Action, *hcloud.Response, error) {
		result, response, err := p.client.Server.DeleteWithResult(ctx, server)
		if response != nil && response.Response != nil && response.StatusCode == http.StatusNoContent {
			return nil, response, nil
		}
		return result.Action, response, err
	}))
}

// blocked names the server that keeps a thing from being deleted.
func (p *project) blocked(ctx context.Context, thing string, serverID int64) error {
	server := &hcloud.Server{ID: serverID, Name: strconv.FormatInt(serverID, 10)}
	if named, err := p.reread(ctx, server); err == nil {
		server = named
	}
	return api.Errorf(api.CodeUnavailable, "%s is still used by the server %s", thing, server.Name).
		WithRemedy("Drover goes on once that is detached or deleted.")
}
