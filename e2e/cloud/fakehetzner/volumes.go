package fakehetzner

import (
	"fmt"
	"net/http"
)

type volume struct {
	record
	status string
	size   int
	place  location
	server *server
}

func (v *volume) disk() string   { return fmt.Sprint("volume-", v.id) }
func (v *volume) device() string { return fmt.Sprint("/dev/disk/by-id/scsi-0HC_Volume_", v.id) }

func (v *volume) json() object {
	it := v.with(object{
		"status": v.status, "size": v.size, "location": v.place.json(), "server": nil,
		"linux_device": v.device(), "format": nil, "protection": object{"delete": false},
	})
	if v.server != nil {
		it["server"] = v.server.id
	}
	return it
}

const smallestVolume, largestVolume = 10, 10240

func (f *Fake) createVolume(asked struct {
	naming
	Size     int
	Server   int64
	Location string
}) reply {
	if refusal := f.volumes.refuses(asked.naming, volumeForm); refusal != nil {
		return *refusal
	}
	place, placed := findLocation(asked.Location)
	holder := f.servers[asked.Server]
	if holder != nil {
		place = holder.place
	}
	switch {
	case placed == (holder != nil):
		return invalid("server", "exactly one of server and location must be given, and exist")
	case asked.Size < smallestVolume || asked.Size > largestVolume:
		return invalid("size", "must be between %d and %d", smallestVolume, largestVolume)
	case holder != nil && holder.busy > 0:
		return locked()
	case f.soldOut("volume", place):
		return refuse(http.StatusUnprocessableEntity, "no_space_left_in_location", "no volume space left in %s", place.name)
	}
	it := &volume{record: f.newRecord(asked.naming), status: "creating", size: asked.Size, place: place}
	f.volumes[it.id] = it
	locks, steps := []*record{&it.record}, []step{{
		command: "create_volume", work: func() error { return f.machines.CreateDisk(it.disk(), asked.Size) },
		then: func() { it.status = "available" }, failed: func() { delete(f.volumes, it.id) },
	}}
	if holder != nil {
		locks, steps = append(locks, &holder.record), append(steps, f.attaching(it, holder))
	}
	actions := f.begin("volume", locks, steps...)
	return created(object{"volume": it.json(), "action": actions[0], "next_actions": actions[1:]})
}

func (f *Fake) attaching(it *volume, to *server) step {
	return step{
		command: "attach_volume", work: func() error { return f.machines.Attach(it.disk(), to.machine(), it.device()) },
		then: func() { it.server, to.volumes[it.id] = to, it },
	}
}

// onVolume also locks the server, if there is one.
func (f *Fake) onVolume(it *volume, holder *server, one step) reply {
	locks := []*record{&it.record}
	if holder != nil {
		if holder.busy > 0 {
			return locked()
		}
		locks = append(locks, &holder.record)
	}
	return created(object{"action": f.begin("volume", locks, one)[0]})
}

func (f *Fake) attachVolume(it *volume, request *http.Request) reply {
	return decoded(func(asked struct{ Server int64 }) reply {
		switch to := f.servers[asked.Server]; {
		case to == nil || to.place != it.place:
			return invalid("server", "no such server in the volume's location")
		case it.server != nil:
			return refuse(http.StatusUnprocessableEntity, "volume_already_attached", "volume is already attached")
		default:
			return f.onVolume(it, to, f.attaching(it, to))
		}
	})(request)
}

func (f *Fake) detachVolume(it *volume, _ *http.Request) reply {
	holder := it.server
	if holder == nil {
		return invalid("server", "volume is not attached")
	}
	return f.onVolume(it, holder, step{
		command: "detach_volume", work: func() error { return f.machines.Detach(it.disk()) },
		then: func() {
			it.server = nil
			delete(holder.volumes, it.id)
		},
	})
}

func (f *Fake) resizeVolume(it *volume, request *http.Request) reply {
	return decoded(func(asked struct{ Size int }) reply {
		if asked.Size <= it.size || asked.Size > largestVolume {
			return invalid("size", "must be larger than it is, and at most %d", largestVolume)
		}
		return f.onVolume(it, it.server, step{
			command: "resize_volume", work: func() error { return f.machines.GrowDisk(it.disk(), asked.Size) },
			then: func() { it.size = asked.Size },
		})
	})(request)
}

func (f *Fake) deleteVolume(it *volume, _ *http.Request) reply {
	if it.server != nil {
		return refuse(http.StatusUnprocessableEntity, "resource_in_use", "volume is attached to a server")
	}
	if err := f.machines.DeleteDisk(it.disk()); err != nil {
		return refuse(http.StatusInternalServerError, "server_error", "%v", err)
	}
	delete(f.volumes, it.id)
	return noContent()
}
