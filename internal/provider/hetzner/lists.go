package hetzner

import (
	"context"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// list reads all pages, and keeps what carries the labels.
func list[T any](ctx context.Context, p *project, kind string, want labels, read func() ([]*T, error), labelsOf func(*T) map[string]string) ([]*T, error) {
	all, err := call(ctx, p, "list "+kind, read)
	return slices.DeleteFunc(all, func(thing *T) bool { return !want.on(labelsOf(thing)) }), err
}

func first[T any](all []*T, err error) (*T, error) {
	if len(all) == 0 {
		return nil, err
	}
	return all[0], err
}

func (p *project) servers(ctx context.Context, want labels) ([]*hcloud.Server, error) {
	return list(ctx, p, "servers", want, func() ([]*hcloud.Server, error) {
		return p.client.Server.AllWithOpts(ctx, hcloud.ServerListOpts{ListOpts: want.narrow()})
	}, func(server *hcloud.Server) map[string]string { return server.Labels })
}

func (p *project) volumes(ctx context.Context, want labels) ([]*hcloud.Volume, error) {
	return list(ctx, p, "volumes", want, func() ([]*hcloud.Volume, error) {
		return p.client.Volume.AllWithOpts(ctx, hcloud.VolumeListOpts{ListOpts: want.narrow()})
	}, func(volume *hcloud.Volume) map[string]string { return volume.Labels })
}

func (p *project) networks(ctx context.Context, want labels) ([]*hcloud.Network, error) {
	return list(ctx, p, "networks", want, func() ([]*hcloud.Network, error) {
		return p.client.Network.AllWithOpts(ctx, hcloud.NetworkListOpts{ListOpts: want.narrow()})
	}, func(network *hcloud.Network) map[string]string { return network.Labels })
}

func (p *project) firewalls(ctx context.Context, want labels) ([]*hcloud.Firewall, error) {
	return list(ctx, p, "firewalls", want, func() ([]*hcloud.Firewall, error) {
		return p.client.Firewall.AllWithOpts(ctx, hcloud.FirewallListOpts{ListOpts: want.narrow()})
	}, func(firewall *hcloud.Firewall) map[string]string { return firewall.Labels })
}

func (p *project) keys(ctx context.Context, want labels) ([]*hcloud.SSHKey, error) {
	return list(ctx, p, "SSH keys", want, func() ([]*hcloud.SSHKey, error) {
		return p.client.SSHKey.AllWithOpts(ctx, hcloud.SSHKeyListOpts{ListOpts: want.narrow()})
	}, func(key *hcloud.SSHKey) map[string]string { return key.Labels })
}
