package hetzner

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

// What a pool gets that does not say.
const (
	defaultType        = "cx23"
	defaultImage       = "debian-13"
	defaultLocation    = "fsn1"
	defaultNetworkZone = hcloud.NetworkZoneEUCentral
	// defaultMemory, in GB, is the least of a type that stands in for the default one.
	defaultMemory = 4
)

// A catalogue is what Hetzner offers. Where a list is empty, any name passes. An endpoint must serve
// the types, and may lack the others.
type catalogue struct {
	locations []*hcloud.Location
	types     []*hcloud.ServerType
	images    []*hcloud.Image
}

func (p *project) catalogue(ctx context.Context) (catalogue, error) {
	return p.offer.Get(ctx, "", func() (c catalogue, err error) {
		var reads together.ErrGroup
		reads.Go(func() (err error) {
			c.locations, err = call(ctx, p, "list locations", func() ([]*hcloud.Location, error) { return p.client.Location.All(ctx) })
			return unlessMissing(err)
		})
		reads.Go(func() (err error) {
			c.types, err = call(ctx, p, "list server types", func() ([]*hcloud.ServerType, error) { return p.client.ServerType.All(ctx) })
			return err
		})
		reads.Go(func() (err error) {
			c.images, err = call(ctx, p, "list images", func() ([]*hcloud.Image, error) {
				return p.client.Image.AllWithOpts(ctx, hcloud.ImageListOpts{
					ListOpts: hcloud.ListOpts{PerPage: pageSize}, IncludeDeprecated: true,
					Type: []hcloud.ImageType{hcloud.ImageTypeApp, hcloud.ImageTypeSystem},
				})
			})
			return unlessMissing(err)
		})
		if err = reads.Wait(); err == nil {
			p.types.Store(new(c.types))
		}
		return c, err
	})
}

func names[T any](all []*T, name func(*T) string) []string {
	var found []string
	for _, each := range all {
		found = append(found, name(each))
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func where[T any](all []*T, keep func(*T) bool) []*T {
	return slices.DeleteFunc(slices.Clone(all), func(each *T) bool { return !keep(each) })
}

func locationName(location *hcloud.Location) string { return location.Name }
func typeName(kind *hcloud.ServerType) string       { return kind.Name }
func imageName(image *hcloud.Image) string          { return image.Name }

func (c catalogue) location(zone string) (*hcloud.Location, error) {
	if len(c.locations) == 0 {
		return &hcloud.Location{Name: zone, NetworkZone: defaultNetworkZone}, nil
	}
	if found := where(c.locations, func(location *hcloud.Location) bool { return location.Name == zone }); len(found) > 0 {
		return found[0], nil
	}
	return nil, api.Errorf(api.CodeInvalid, "there is no zone %q; %s", zone, model.Suggest(zone, names(c.locations, locationName)))
}

// places returns where a machine may go, the preferred first. With no zone, those are all in the
// network zone, or else in the default one.
func (c catalogue) places(zone string, within hcloud.NetworkZone) ([]*hcloud.Location, error) {
	if zone != "" || len(c.locations) == 0 {
		location, err := c.location(cmp.Or(zone, defaultLocation))
		return []*hcloud.Location{location}, err
	}
	within = cmp.Or(within, defaultNetworkZone)
	if found := where(c.locations, func(location *hcloud.Location) bool { return location.NetworkZone == within }); len(found) > 0 {
		return found, nil
	}
	return c.locations[:1], nil
}

func retired(thing hcloud.DeprecatableResource) bool {
	return thing.IsDeprecated() && thing.UnavailableAfter().Before(time.Now())
}

func offeredIn(kind *hcloud.ServerType, location string) bool {
	if len(kind.Locations) == 0 {
		return !retired(kind.DeprecatableResource) // Only replies without locations get here.
	}
	return slices.ContainsFunc(kind.Locations, func(offer hcloud.ServerTypeLocation) bool {
		return offer.Location != nil && offer.Location.Name == location && !retired(offer.DeprecatableResource)
	})
}

func offering(kind *hcloud.ServerType, places []*hcloud.Location) []*hcloud.Location {
	return where(places, func(place *hcloud.Location) bool { return offeredIn(kind, place.Name) })
}

// serverType returns a type that at least one of the places offers.
func (c catalogue) serverType(name string, places []*hcloud.Location) (*hcloud.ServerType, error) {
	if len(c.types) == 0 {
		return &hcloud.ServerType{Name: cmp.Or(name, defaultType)}, nil
	}
	here := where(c.types, func(kind *hcloud.ServerType) bool { return len(offering(kind, places)) > 0 })
	if name == "" && len(here) > 0 {
		return slices.MinFunc(here, betterDefault), nil
	}
	named := where(c.types, func(kind *hcloud.ServerType) bool { return kind.Name == name })
	switch {
	case len(named) == 0:
		return nil, api.Errorf(api.CodeInvalid, "there is no machine type %q; %s", name, model.Suggest(name, names(here, typeName)))
	case slices.Contains(here, named[0]):
		return named[0], nil
	}
	err := api.Errorf(api.CodeInvalid, "the machine type %q is not offered in %s; %s",
		name, strings.Join(names(places, locationName), ", "), model.Suggest(name, names(here, typeName)))
	if elsewhere := offering(named[0], c.locations); len(elsewhere) > 0 {
		return nil, err.WithRemedy("Or set the pool's zones to where it is offered: %s.", strings.Join(names(elsewhere, locationName), ", "))
	}
	return nil, err
}

// betterDefault puts the default type first, and then the smallest shared x86 ones with enough memory.
func betterDefault(a, b *hcloud.ServerType) int {
	rank := func(kind *hcloud.ServerType) (rank int) {
		for _, fault := range []bool{
			kind.Name != defaultType, architecture(kind.Architecture) != hcloud.ArchitectureX86,
			kind.Memory < defaultMemory, kind.CPUType == hcloud.CPUTypeDedicated,
		} {
			if rank *= 2; fault {
				rank++
			}
		}
		return rank
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.Cores, b.Cores), cmp.Compare(a.Name, b.Name))
}

func architecture(given hcloud.Architecture) hcloud.Architecture {
	return cmp.Or(given, hcloud.ArchitectureX86)
}

func boots(image *hcloud.Image, kind *hcloud.ServerType) bool {
	return image.Architecture == "" || image.Architecture == architecture(kind.Architecture)
}

// image returns the name or ID by which to ask for an image that the type can boot.
func (p *project) image(ctx context.Context, c catalogue, name string, kind *hcloud.ServerType) (string, error) {
	if id, err := strconv.ParseInt(name, 10, 64); err == nil {
		return name, p.checkSnapshot(ctx, id, kind)
	}
	if len(c.images) == 0 {
		return cmp.Or(name, defaultImage), nil
	}
	usable := names(where(c.images, func(image *hcloud.Image) bool {
		return image.Name != "" && boots(image, kind) && !retired(image.DeprecatableResource)
	}), imageName)
	if name == "" {
		name = standardImage(usable)
	}
	switch {
	case slices.Contains(usable, name):
		return name, nil
	case slices.Contains(names(c.images, imageName), name):
		return "", api.Errorf(api.CodeInvalid, "the image %q is not offered for %s, which is %s; %s",
			name, kind.Name, architecture(kind.Architecture), model.Suggest(name, usable))
	default:
		return "", api.Errorf(api.CodeInvalid, "there is no image %q; %s", name, model.Suggest(name, usable)).
			WithRemedy("A snapshot of your own goes by its ID.")
	}
}

// standardImage falls back on the newest Debian, and then the newest Ubuntu.
func standardImage(sorted []string) string {
	for _, prefix := range []string{defaultImage, "debian-", "ubuntu-"} {
		for _, name := range slices.Backward(sorted) {
			if strings.HasPrefix(name, prefix) {
				return name
			}
		}
	}
	return defaultImage
}

func (p *project) checkSnapshot(ctx context.Context, id int64, kind *hcloud.ServerType) error {
	image, err := p.images.Get(ctx, strconv.FormatInt(id, 10), func() (*hcloud.Image, error) {
		image, err := call(ctx, p, "read an image", func() (*hcloud.Image, error) { return plain(p.client.Image.GetByID(ctx, id)) })
		switch {
		case unlessMissing(err) != nil:
			return nil, err
		case image == nil || image.IsDeleted():
			return nil, api.Errorf(api.CodeInvalid, "the token's project has no image with the ID %d", id)
		case image.Status == hcloud.ImageStatusCreating:
			return nil, api.Errorf(api.CodeUnavailable, "the image %d is still being made", id)
		}
		return image, nil
	})
	switch {
	case err != nil:
		return err
	case !boots(image, kind):
		return api.Errorf(api.CodeInvalid, "the image %d is for %s, and %s is %s", id, image.Architecture, kind.Name, architecture(kind.Architecture))
	case kind.Disk > 0 && image.DiskSize > float32(kind.Disk):
		return api.Errorf(api.CodeInvalid, "the image %d needs a boot disk of %.0f GB, and %s has %d", id, image.DiskSize, kind.Name, kind.Disk)
	}
	return nil
}
