package hetzner

import (
	"context"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/cloud"
)

// Inventory implements cloud.Cloud.
func (c *Cloud) Inventory(ctx context.Context, account cloud.Account) ([]api.CloudItem, error) {
	return answer(c, account, func(s session) (items []api.CloudItem, err error) {
		for _, kind := range []string{api.ItemMachine, api.ItemVolume, api.ItemFirewall, api.ItemNetwork, api.ItemKey} {
			things, err := s.things(ctx, kind, s.ours())
			if err != nil {
				return nil, err
			}
			for _, each := range things {
				items = append(items, each.item(kind))
			}
		}
		return items, nil
	})
}

// Sweep implements cloud.Cloud. It leaves alone what has lost its labels since it was listed.
func (c *Cloud) Sweep(ctx context.Context, account cloud.Account, item api.CloudItem) error {
	return c.perform(account, func(s session) error {
		want := s.ours()
		for key, value := range map[string]string{cloud.TagCluster: item.ClusterID, cloud.TagMachine: item.MachineID} {
			if value != "" {
				want.set(key, value)
			}
		}
		things, err := s.things(ctx, item.Kind, want)
		for _, each := range things {
			if strconv.FormatInt(each.id, 10) == item.ID {
				return each.remove()
			}
		}
		return err
	})
}

// A thing is a resource of any kind.
type thing struct {
	id         int64
	name, zone string
	labels     labels
	remove     func() error
}

func (t thing) item(kind string) api.CloudItem {
	item := api.CloudItem{Kind: kind, ID: strconv.FormatInt(t.id, 10), Name: t.name, Zone: t.zone, ClusterID: t.labels.get(cloud.TagCluster)}
	if kind == api.ItemMachine || kind == api.ItemVolume {
		item.MachineID = t.labels.get(cloud.TagMachine)
	} else {
		item.Grounds = t.labels.get(cloud.TagGrounds)
	}
	return item
}

// things lists those of one kind that carry the labels.
func (p *project) things(ctx context.Context, kind string, want labels) ([]thing, error) {
	switch kind {
	case api.ItemMachine:
		all, err := p.servers(ctx, want)
		return asThings(all, func(it *hcloud.Server) thing {
			return thing{it.ID, it.Name, zoneOf(it.Location), it.Labels, func() error { return p.deleteServer(ctx, it) }}
		}), err
	case api.ItemVolume:
		all, err := p.volumes(ctx, want)
		return asThings(all, func(it *hcloud.Volume) thing {
			return thing{it.ID, it.Name, zoneOf(it.Location), it.Labels, func() error { return p.deleteVolume(ctx, it) }}
		}), err
	case api.ItemFirewall:
		all, err := p.firewalls(ctx, want)
		return asThings(all, func(it *hcloud.Firewall) thing {
			return thing{it.ID, it.Name, "", it.Labels, func() error { return p.deleteFirewall(ctx, it) }}
		}), err
	case api.ItemNetwork:
		all, err := p.networks(ctx, want)
		return asThings(all, func(it *hcloud.Network) thing {
			return thing{it.ID, it.Name, "", it.Labels, func() error { return p.deleteNetwork(ctx, it) }}
		}), err
	case api.ItemKey:
		all, err := p.keys(ctx, want)
		return asThings(all, func(it *hcloud.SSHKey) thing {
			return thing{it.ID, it.Name, "", it.Labels, func() error { return p.deleteKey(ctx, it) }}
		}), err
	default:
		return nil, api.Errorf(api.CodeInvalid, "there are no items of the kind %q", kind)
	}
}

func asThings[T any](all []*T, convert func(*T) thing) (things []thing) {
	for _, each := range all {
		things = append(things, convert(each))
	}
	return things
}

// removeAll deletes what carries the labels, one kind after the other.
func (p *project) removeAll(ctx context.Context, want labels, kinds ...string) error {
	for _, kind := range kinds {
		things, err := p.things(ctx, kind, want)
		if err != nil {
			return err
		}
		for _, each := range things {
			if err := each.remove(); err != nil {
				return err
			}
		}
	}
	return nil
}
