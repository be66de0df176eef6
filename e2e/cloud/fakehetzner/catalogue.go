package fakehetzner

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// Snapshot is the ID of an x86 image of the project's own, which needs a boot disk of 80 GB.
const Snapshot = "900"

type location struct {
	id         int
	name, zone string
}

func locations() []location {
	return []location{{1, "fsn1", "eu-central"}, {2, "nbg1", "eu-central"}, {3, "hel1", "eu-central"}, {4, "ash", "us-east"}, {5, "hil", "us-west"}}
}

func (l location) json() object {
	return object{"id": l.id, "name": l.name, "description": l.name, "network_zone": l.zone, "country": "DE", "city": l.name, "latitude": 50.0, "longitude": 12.0}
}

type serverType struct {
	id                  int
	name, architecture  string
	cores, memory, disk int
	// zones are the network zones that offer it, and former those that once did.
	zones, former []string
}

func serverTypes() []serverType {
	europe, america := []string{"eu-central"}, []string{"us-east", "us-west"}
	return []serverType{
		{1, "cpx11", "x86", 2, 2, 40, america, europe}, {2, "cpx21", "x86", 3, 4, 80, america, europe},
		{3, "cax11", "arm", 2, 4, 40, europe, nil}, {4, "cax21", "arm", 4, 8, 80, europe, nil},
		{5, "cx23", "x86", 2, 4, 40, europe, nil}, {6, "cx33", "x86", 4, 8, 80, europe, nil}, {7, "cx43", "x86", 8, 16, 160, europe, nil},
	}
}

func (t serverType) json() object {
	offers, prices, price := []object{}, []object{}, object{"net": "1.0000", "gross": "1.1900"}
	for _, place := range locations() {
		offer := object{"id": place.id, "name": place.name, "deprecation": nil, "available": true, "recommended": false}
		if slices.Contains(t.former, place.zone) {
			offer["available"], offer["deprecation"] = false, object{"announced": "2019-01-01T00:00:00Z", "unavailable_after": "2020-01-01T00:00:00Z"}
		} else if !slices.Contains(t.zones, place.zone) {
			continue
		}
		offers = append(offers, offer)
		prices = append(prices, object{"location": place.name, "price_hourly": price, "price_monthly": price, "included_traffic": 0, "price_per_tb_traffic": price})
	}
	return object{
		"id": t.id, "name": t.name, "description": t.name, "architecture": t.architecture, "cores": t.cores, "memory": t.memory, "disk": t.disk,
		"cpu_type": "shared", "storage_type": "local", "deprecated": false, "locations": offers, "prices": prices,
	}
}

type image struct {
	id                       int
	name, kind, architecture string
	disk                     int
}

// images takes more than a page, as Hetzner's do.
func images() (all []image) {
	for number := range 50 {
		all = append(all, image{len(all) + 1, fmt.Sprint("app-", number), "app", "x86", 5})
	}
	for _, name := range []string{"debian-12", "debian-13", "ubuntu-24.04"} {
		all = append(all, image{len(all) + 1, name, "system", "x86", 5}, image{len(all) + 2, name, "system", "arm", 5})
	}
	id, _ := strconv.Atoi(Snapshot)
	return append(all, image{id, "", "snapshot", "x86", 80})
}

func (i image) json() object {
	it := object{
		"id": i.id, "name": i.name, "type": i.kind, "architecture": i.architecture, "description": i.name, "status": "available",
		"disk_size": i.disk, "image_size": nil, "created": stamp(time.Unix(0, 0)), "created_from": nil, "bound_to": nil, "deleted": nil, "deprecated": nil,
		"os_flavor": "unknown", "os_version": nil, "protection": object{"delete": false}, "labels": object{},
	}
	if i.name == "" {
		it["name"] = nil
	}
	return it
}

func shown[T interface{ json() object }](all []T) (objects []object) {
	for _, each := range all {
		objects = append(objects, each.json())
	}
	return objects
}

func pick[T any](all []T, is func(T) bool) (it T, exists bool) {
	if at := slices.IndexFunc(all, is); at >= 0 {
		return all[at], true
	}
	return it, false
}

// names reports whether text is the ID or the name.
func names(text string, id int, name string) bool {
	return text != "" && (text == name || text == strconv.Itoa(id))
}

func findLocation(text string) (location, bool) {
	return pick(locations(), func(it location) bool { return names(text, it.id, it.name) })
}

func findType(text string) (serverType, bool) {
	return pick(serverTypes(), func(it serverType) bool { return names(text, it.id, it.name) })
}

func listLocations(request *http.Request) reply {
	return page(request, "locations", shown(locations()), "name")
}

func listTypes(request *http.Request) reply {
	return page(request, "server_types", shown(serverTypes()), "name")
}

func listImages(request *http.Request) reply {
	return page(request, "images", shown(images()), "name", "type", "architecture")
}

func getImage(request *http.Request) reply {
	if it, exists := pick(images(), func(it image) bool { return int64(it.id) == pathID(request) }); exists {
		return found(object{"image": it.json()})
	}
	return notFound()
}
