package hetzner

import (
	"context"
	"maps"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

// Hetzner's bounds on volumes. Sizes are in GiB.
const (
	smallestVolume = 10
	largestVolume  = 10240
	mostVolumes    = 16
)

// Check implements cloud.Cloud.
func (c *Cloud) Check(ctx context.Context, account cloud.Account, zone string, shape model.Shape) (string, error) {
	return answer(c, account, func(s session) (string, error) {
		var network *hcloud.Network
		if s.ownNetwork != "" {
			shared, err := s.grounds.Get(ctx, "network "+s.ownNetwork, func() (found footing, err error) {
				found.network, err = s.usersNetwork(ctx)
				return found, err
			})
			if err != nil {
				return "", err
			}
			network = shared.network
		}
		chosen, err := s.choose(ctx, zone, shape, network)
		if err != nil {
			return "", err
		}
		if chosen.kind.Architecture == hcloud.ArchitectureARM {
			return "linux/arm64", nil
		}
		return "linux/amd64", nil
	})
}

// CheckZones implements cloud.ZoneChecker.
func (c *Cloud) CheckZones(ctx context.Context, account cloud.Account, zones []string) error {
	return c.perform(account, func(s session) error {
		_, err := s.namedPlaces(ctx, zones)
		return err
	})
}

// A choice is a shape with all defaults filled in.
type choice struct {
	kind  *hcloud.ServerType
	image string
	// places offer the type. The preferred is first.
	places []*hcloud.Location
}

// choose checks a shape against the catalogue, and against the network if there is one yet.
func (p *project) choose(ctx context.Context, zone string, shape model.Shape, network *hcloud.Network) (chosen choice, err error) {
	offer, err := p.catalogue(ctx)
	if err != nil {
		return chosen, err
	}
	places, err := offer.places(zone, networkZoneOf(network))
	if err != nil {
		return chosen, err
	}
	if err := reaches(network, places[0]); err != nil {
		return chosen, err
	}
	if chosen.kind, err = offer.serverType(shape.Type, places); err != nil {
		return chosen, err
	}
	chosen.places = offering(chosen.kind, places)
	if chosen.image, err = p.image(ctx, offer, shape.Image, chosen.kind); err != nil {
		return chosen, err
	}
	if has := chosen.kind.Disk; has > 0 && shape.DiskGiB > has {
		return chosen, api.Errorf(api.CodeInvalid, "machine.disk asks for %d GiB, and the boot disk of %s is fixed at %d", shape.DiskGiB, chosen.kind.Name, has).
			WithRemedy("Choose a larger machine.type, or give a volume a size.")
	}
	return chosen, checkDisks(shape.Disks)
}

func checkDisks(disks map[string]model.Disk) error {
	if len(disks) > mostVolumes {
		return api.Errorf(api.CodeInvalid, "a machine takes %d volumes, and the pool gives %d a size", mostVolumes, len(disks))
	}
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		switch disk := disks[name]; {
		case disk.GiB > largestVolume:
			return api.Errorf(api.CodeInvalid, "the volume %s asks for %d GiB, and the most is %d", name, disk.GiB, largestVolume)
		case disk.Type != "":
			return api.Errorf(api.CodeInvalid, "the volume %s asks for the type %q, and there is only one type of volume", name, disk.Type).
				WithRemedy("Remove its type.")
		}
	}
	return nil
}
