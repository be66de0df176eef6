package droplets

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"github.com/drover/drover/e2e/cloud/backing"
)

type droplet struct {
	ID       int      `json:"id"`
	Status   string   `json:"status"`
	Locked   bool     `json:"locked"`
	Size     string   `json:"size_slug"`
	Region   object   `json:"region"`
	Networks object   `json:"networks"`
	Tags     []string `json:"tags"`

	private netip.Addr
}

type volume struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	GiB         int      `json:"size_gigabytes"`
	Region      object   `json:"region"`
	Droplets    []int    `json:"droplet_ids"`
	Tags        []string `json:"tags"`
}

func (d *droplet) name() string { return strconv.Itoa(d.ID) }

func invalid(format string, args ...any) error {
	return refuse(http.StatusUnprocessableEntity, format, args...)
}

// listDroplets shows a new one as such once.
func (e *emulator) listDroplets(request *http.Request) (object, error) {
	shown := map[string]droplet{}
	for id, d := range e.droplets {
		if slices.Contains(d.Tags, request.URL.Query().Get("tag_name")) {
			if shown[id] = *d; d.Status == "new" {
				d.Status = "active"
			}
		}
	}
	return page(request, "droplets", shown), nil
}

func (e *emulator) createDroplet(request *http.Request) (object, error) {
	order, err := decode[struct {
		Name, Region, Size, Image string
		UserData                  string `json:"user_data"`
		Volumes, Tags             []string
	}](request)
	switch {
	case err != nil:
		return nil, err
	case !among(order.Size, sizes()) || !among(order.Region, regions()) || !among(order.Image, images()):
		return nil, invalid("there is no %s with %s in %s", order.Size, order.Image, order.Region)
	case e.limit > 0 && len(e.droplets) >= e.limit:
		return nil, invalid("creating this droplet will exceed your droplet limit")
	case slices.ContainsFunc(order.Volumes, func(id string) bool { return e.volumes[id] == nil || len(e.volumes[id].Droplets) > 0 }):
		return nil, invalid("a volume is missing or attached")
	}
	d := &droplet{ID: e.nextID(), Status: "new", Size: order.Size, Region: object{"slug": order.Region}, Tags: order.Tags}
	d.private = netip.AddrFrom4([4]byte{10, 114, byte(d.ID / 250), byte(d.ID%250 + 2)})
	public, err := e.backing.Create(d.name(), backing.Spec{Name: order.Name, UserData: order.UserData})
	if err != nil {
		return nil, err
	}
	d.Networks = object{"v4": []object{{"type": "public", "ip_address": public}, {"type": "private", "ip_address": d.private}}}
	e.droplets[d.name()] = d
	errs := []error{e.backing.Join(d.name(), netip.PrefixFrom(d.private, 20))}
	for _, id := range order.Volumes {
		e.volumes[id].Droplets = []int{d.ID}
		errs = append(errs, e.backing.Attach(id, d.name(), "/dev/disk/by-id/scsi-0DO_Volume_"+e.volumes[id].Name))
	}
	return object{"droplet": d}, errors.Join(append(errs, e.filter(), e.backing.PowerOn(d.name()))...)
}

func (e *emulator) action() object {
	return object{"action": object{"id": e.nextID(), "status": "in-progress"}}
}

func (e *emulator) actOnDroplet(request *http.Request) (object, error) {
	d := e.droplets[request.PathValue("id")]
	asked, err := decode[struct{ Type, Size string }](request)
	switch {
	case d == nil:
		err = notFound()
	case err != nil:
	case asked.Type == "power_on" && d.Status == "off":
		d.Status, err = "active", e.backing.PowerOn(d.name())
	case asked.Type == "power_off" && d.Status == "active":
		d.Status, err = "off", e.backing.PowerOff(d.name())
	case asked.Type == "resize" && d.Status == "off" && among(asked.Size, sizes()):
		d.Size = asked.Size
	default:
		err = invalid("cannot %s %s a droplet that is %s", asked.Type, asked.Size, d.Status)
	}
	return e.action(), err
}

func (e *emulator) deleteDroplet(request *http.Request) (object, error) {
	d := e.droplets[request.PathValue("id")]
	if d == nil {
		return nil, notFound()
	}
	delete(e.droplets, d.name())
	for _, v := range e.volumes {
		v.Droplets = slices.DeleteFunc(v.Droplets, func(id int) bool { return id == d.ID })
	}
	return object{}, e.backing.Delete(d.name())
}

func (e *emulator) createVolume(request *http.Request) (object, error) {
	order, err := decode[struct {
		volume
		Region string `json:"region"`
	}](request)
	if err != nil {
		return nil, err
	}
	v := &order.volume
	if slices.ContainsFunc(slices.Collect(maps.Values(e.volumes)), func(other *volume) bool { return other.Name == v.Name }) {
		return nil, refuse(http.StatusConflict, "a volume with that name already exists")
	}
	v.ID, v.Region = fmt.Sprint("volume-", e.nextID()), object{"slug": order.Region}
	e.volumes[v.ID] = v
	return object{"volume": v}, e.backing.CreateDisk(v.ID, v.GiB)
}

func (e *emulator) resizeVolume(request *http.Request) (object, error) {
	v := e.volumes[request.PathValue("id")]
	asked, err := decode[struct {
		GiB int `json:"size_gigabytes"`
	}](request)
	if v == nil || err != nil {
		return nil, errors.Join(notFound(), err)
	}
	if err = e.backing.GrowDisk(v.ID, asked.GiB); err == nil {
		v.GiB = asked.GiB
	}
	return e.action(), err
}

func (e *emulator) deleteVolume(request *http.Request) (object, error) {
	switch v := e.volumes[request.PathValue("id")]; {
	case v == nil:
		return nil, notFound()
	case len(v.Droplets) > 0:
		return nil, refuse(http.StatusConflict, "the volume is attached")
	default:
		delete(e.volumes, v.ID)
		return object{}, e.backing.DeleteDisk(v.ID)
	}
}
