package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

func volumeOf(volume *hcloud.Volume) string { return labels(volume.Labels).get(cloud.TagVolume) }

// holderOf is zero for a volume that is detached.
func holderOf(volume *hcloud.Volume) int64 {
	if volume.Server == nil {
		return 0
	}
	return volume.Server.ID
}

func attachments(volumes []*hcloud.Volume) map[string]cloud.Attachment {
	found := map[string]cloud.Attachment{}
	for _, volume := range volumes {
		device := cmp.Or(volume.LinuxDevice, fmt.Sprint("/dev/disk/by-id/scsi-0HC_Volume_", volume.ID))
		found[volumeOf(volume)] = cloud.Attachment{GiB: volume.Size, Devices: []string{device}}
	}
	return found
}

// ensureVolumes makes and attaches them one at a time, since each locks the server. They come after
// it, so that none is left in a zone that turned out to have no room. They are left unformatted.
func (s session) ensureVolumes(ctx context.Context, server *hcloud.Server, ref cloud.Ref, disks map[string]model.Disk) (all []*hcloud.Volume, err error) {
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		volume, err := s.obtainVolume(ctx, server, ref, name, disks[name])
		if err == nil {
			err = s.attach(ctx, volume, server)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, volume)
	}
	return all, nil
}

func (s session) obtainVolume(ctx context.Context, server *hcloud.Server, ref cloud.Ref, name string, disk model.Disk) (*hcloud.Volume, error) {
	request := hcloud.VolumeCreateOpts{
		Name: fit(ref.ID + "-" + name), Labels: s.forMachine(ref).set(cloud.TagVolume, name),
		Size: max(disk.GiB, smallestVolume), Server: server, Automount: new(false),
	}
	doing := "create the volume " + request.Name
	find := func() (*hcloud.Volume, error) {
		return first(s.volumes(ctx, s.ofMachine(ref.ID).set(cloud.TagVolume, name)))
	}
	var actions []*hcloud.Action
	volume, err := making[hcloud.Volume]{
		name: request.Name, doing: doing, find: find, byName: s.client.Volume.GetByName,
		request: func() (*hcloud.Volume, error) {
			made, _, err := s.client.Volume.Create(ctx, request)
			actions = append(made.NextActions, made.Action)
			return made.Volume, err
		},
	}.obtain(ctx, s.project)
	if err == nil {
		err = s.await(ctx, doing, actions...)
	}
	if err != nil || holderOf(volume) == server.ID && volume.Status != hcloud.VolumeStatusCreating {
		return volume, err
	}
	return s.readyVolume(ctx, volume)
}

// readyVolume reads it again, and waits if it is still being made.
func (p *project) readyVolume(ctx context.Context, volume *hcloud.Volume) (now *hcloud.Volume, err error) {
	ready, err := p.until(ctx, settleTicks, func() (bool, error) {
		now, err = call(ctx, p, "read the volume "+volume.Name, func() (*hcloud.Volume, error) { return plain(p.client.Volume.GetByID(ctx, volume.ID)) })
		return now == nil || now.Status != hcloud.VolumeStatusCreating, err
	})
	if err == nil && (!ready || now == nil) {
		return nil, api.Errorf(api.CodeUnavailable, "the volume %s did not become ready", volume.Name)
	}
	return now, err
}

func (p *project) attach(ctx context.Context, volume *hcloud.Volume, server *hcloud.Server) error {
	switch holder := holderOf(volume); holder {
	case server.ID:
		return nil
	case 0:
	default:
		return p.blocked(ctx, "the volume "+volume.Name, holder)
	}
	err := p.act(ctx, "attach the volume "+volume.Name, func() (*hcloud.Action, *hcloud.Response, error) {
		return p.client.Volume.AttachWithOpts(ctx, volume, hcloud.VolumeAttachOpts{Server: server, Automount: new(false)})
	})
	if err != nil {
		// An earlier request may have done it meanwhile.
		if now, _ := p.readyVolume(ctx, volume); now != nil && holderOf(now) == server.ID {
			return nil
		}
	}
	return err
}

// growVolumes leaves one that is larger than asked as it is, and notes each new size.
func (p *project) growVolumes(ctx context.Context, volumes []*hcloud.Volume, disks map[string]model.Disk) error {
	for _, volume := range volumes {
		size := disks[volumeOf(volume)].GiB
		if size <= volume.Size {
			continue
		}
		err := p.act(ctx, fmt.Sprintf("grow the volume %s to %d GiB", volume.Name, size), func() (*hcloud.Action, *hcloud.Response, error) {
			return p.client.Volume.Resize(ctx, volume, size)
		})
		if err != nil {
			// As in attach.
			if now, _ := p.readyVolume(ctx, volume); now == nil || now.Size < size {
				return err
			}
		}
		volume.Size = size
	}
	return nil
}

// deleteVolume spares one that is attached to a server, which then is not the one that it was made for.
func (p *project) deleteVolume(ctx context.Context, volume *hcloud.Volume) error {
	if holder := holderOf(volume); holder != 0 {
		_, err := p.reread(ctx, &hcloud.Server{ID: holder, Name: "of the volume " + volume.Name})
		if err == nil {
			return p.blocked(ctx, "the volume "+volume.Name, holder)
		}
		if !errors.Is(err, provider.ErrGone) {
			return err
		}
		// Deleting a server detaches its volumes, so this only waits for that. What counts is the deletion below.
		_ = p.act(ctx, "detach the volume "+volume.Name, func() (*hcloud.Action, *hcloud.Response, error) { return p.client.Volume.Detach(ctx, volume) })
	}
	return p.remove(ctx, "delete the volume "+volume.Name, func() (*hcloud.Response, error) { return p.client.Volume.Delete(ctx, volume) })
}
