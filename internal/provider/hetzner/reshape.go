package hetzner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

// Reshape implements cloud.Cloud.
func (c *Cloud) Reshape(ctx context.Context, account cloud.Account, ref cloud.Ref, shape model.Shape) (cloud.Instance, error) {
	return answer(c, account, func(s session) (none cloud.Instance, err error) {
		if err := checkDisks(shape.Disks); err != nil {
			return none, err
		}
		server, err := s.existing(ctx, ref)
		if err == nil {
			server, err = s.settle(ctx, server)
		}
		if err != nil {
			return none, err
		}
		// Disks go first, so that a refusal costs no power cycle.
		volumes, err := s.ensureVolumes(ctx, server, ref, shape.Disks)
		if err == nil {
			err = s.growVolumes(ctx, volumes, shape.Disks)
		}
		if err == nil && cmp.Or(shape.Type, defaultType) != server.ServerType.Name {
			server, err = s.resize(ctx, server, shape)
		}
		if err == nil {
			server, err = s.power(ctx, server, shape.Off)
		}
		if err != nil {
			return none, err
		}
		return s.instance(ctx, ref, server, volumes)
	})
}

// resize keeps the boot disk as it is, so that the server can go back to its former type.
func (p *project) resize(ctx context.Context, server *hcloud.Server, shape model.Shape) (*hcloud.Server, error) {
	named := shape.Type != ""
	shape.Type = cmp.Or(shape.Type, defaultType)
	err := p.checkResize(ctx, server, shape.Type)
	if !named && api.HasCode(err, api.CodeInvalid) {
		// Where the default type cannot be had, the one that stood in for it stays.
		return server, nil
	}
	if err == nil {
		server, err = p.stop(ctx, server)
	}
	if err != nil {
		return nil, err
	}
	refusal := p.act(ctx, "change the server "+server.Name+" to "+shape.Type, func() (*hcloud.Action, *hcloud.Response, error) {
		return p.client.Server.ChangeType(ctx, server, hcloud.ServerChangeTypeOpts{ServerType: &hcloud.ServerType{Name: shape.Type}})
	})
	// After a lost reply the change is refused because it was made, so only the server itself can tell.
	if server, err = p.reread(ctx, server); err == nil {
		server, err = p.settle(ctx, server)
	}
	if err != nil || server.ServerType.Name == shape.Type {
		return server, err
	}
	if _, err := p.power(ctx, server, shape.Off); err != nil {
		return nil, err
	}
	if refusal == nil {
		return nil, api.Errorf(api.CodeFailed, "the server %s is still a %s after its change to %s", server.Name, server.ServerType.Name, shape.Type)
	}
	// Each further try would stop the server again, so a person decides.
	result := verdict(refusal)
	if result.Code == api.CodeUnavailable {
		result.Code, result.Remedy = api.CodeFailed, "It keeps its type. Apply again later, or choose another machine.type."
	}
	return nil, result
}

func (p *project) checkResize(ctx context.Context, server *hcloud.Server, name string) error {
	offer, err := p.catalogue(ctx)
	if err != nil {
		return err
	}
	places, err := offer.places(zoneOf(server.Location), "")
	if err != nil {
		return err
	}
	kind, err := offer.serverType(name, places)
	const remedy = "Such a change takes new machines: add a pool of that type, and then remove this one."
	switch {
	case err != nil:
		return err
	case kind.Architecture != "" && server.ServerType.Architecture != "" && kind.Architecture != server.ServerType.Architecture:
		return api.Errorf(api.CodeInvalid, "the server %s is %s, and %s is %s", server.Name, server.ServerType.Architecture, name, kind.Architecture).WithRemedy(remedy)
	case kind.Disk > 0 && kind.Disk < server.PrimaryDiskSize:
		return api.Errorf(api.CodeInvalid, "the boot disk of the server %s has %d GB, and %s takes %d", server.Name, server.PrimaryDiskSize, name, kind.Disk).WithRemedy(remedy)
	}
	return nil
}

func (p *project) power(ctx context.Context, server *hcloud.Server, off bool) (*hcloud.Server, error) {
	if off {
		return p.stop(ctx, server)
	}
	return p.start(ctx, server)
}

func (p *project) start(ctx context.Context, server *hcloud.Server) (*hcloud.Server, error) {
	server, err := p.settle(ctx, server)
	if err != nil || server.Status == hcloud.ServerStatusRunning {
		return server, err
	}
	if err := p.act(ctx, "power on the server "+server.Name, func() (*hcloud.Action, *hcloud.Response, error) {
		return p.client.Server.Poweron(ctx, server)
	}); err != nil {
		return nil, err
	}
	return p.insist(ctx, server, hcloud.ServerStatusRunning)
}

// stop asks the system to shut down, and cuts the power only if it does not.
func (p *project) stop(ctx context.Context, server *hcloud.Server) (*hcloud.Server, error) {
	if server.Status == hcloud.ServerStatusOff {
		return server, nil
	}
	err := p.act(ctx, "shut down the server "+server.Name, func() (*hcloud.Action, *hcloud.Response, error) {
		return p.client.Server.Shutdown(ctx, server)
	})
	// The action says only that the system was asked.
	patience := time.Duration(shutdownTicks)
	if err != nil {
		patience = 0
	}
	if now, err := p.watchFor(ctx, server, patience, hcloud.ServerStatusOff); err != nil || now.Status == hcloud.ServerStatusOff {
		return now, err
	}
	if unlessMissing(err) != nil {
		return nil, err
	}
	if err := p.act(ctx, "power off the server "+server.Name, func() (*hcloud.Action, *hcloud.Response, error) {
		return p.client.Server.Poweroff(ctx, server)
	}); err != nil {
		return nil, err
	}
	return p.insist(ctx, server, hcloud.ServerStatusOff)
}

// settle waits out an action that an earlier call began.
func (p *project) settle(ctx context.Context, server *hcloud.Server) (*hcloud.Server, error) {
	if server.Status == hcloud.ServerStatusRunning || server.Status == hcloud.ServerStatusOff {
		return server, nil
	}
	return p.insist(ctx, server, hcloud.ServerStatusRunning, hcloud.ServerStatusOff)
}

// insist is watchFor where no other state will do.
func (p *project) insist(ctx context.Context, server *hcloud.Server, states ...hcloud.ServerStatus) (*hcloud.Server, error) {
	now, err := p.watchFor(ctx, server, settleTicks, states...)
	if err == nil && !slices.Contains(states, now.Status) {
		return nil, api.Errorf(api.CodeUnavailable, "the server %s is still %s", now.Name, now.Status)
	}
	return now, err
}

// watchFor returns the server once it is in one of the states, or as it is when the time is up.
func (p *project) watchFor(ctx context.Context, server *hcloud.Server, ticks time.Duration, states ...hcloud.ServerStatus) (now *hcloud.Server, err error) {
	_, err = p.until(ctx, ticks, func() (bool, error) {
		now, err = p.reread(ctx, server)
		return err == nil && slices.Contains(states, now.Status), err
	})
	return now, err
}
