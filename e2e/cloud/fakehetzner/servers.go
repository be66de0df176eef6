package fakehetzner

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/drover/drover/e2e/cloud/backing"
)

type server struct {
	record
	status    string
	kind      serverType
	image     image
	place     location
	disk      int
	protected bool
	// public is valid once the backing has the machine.
	public    netip.Addr
	private   map[*network]netip.Addr
	firewalls []*firewall
	volumes   table[*volume]
	// filtering keeps an older set of rules from being applied after a newer one.
	filtering sync.Mutex
}

func (s *server) machine() string { return fmt.Sprint("server-", s.id) }

func (s *server) json() object {
	public := object{"ipv4": nil, "ipv6": nil, "floating_ips": []int{}}
	if s.public.IsValid() {
		public["ipv4"] = object{"id": s.id, "ip": s.public.String(), "blocked": false, "dns_ptr": s.name + ".example.com"}
	}
	private, firewalls := []object{}, []object{}
	for joined, address := range s.private {
		private = append(private, object{"network": joined.id, "ip": address.String(), "alias_ips": []string{}, "mac_address": "86:00:00:00:00:01"})
	}
	for _, each := range s.firewalls {
		firewalls = append(firewalls, object{"id": each.id, "status": "applied"})
	}
	public["firewalls"] = firewalls
	// The published specification still requires the datacenter, which the SDK no longer reads.
	datacenter := object{
		"id": s.place.id, "name": s.place.name + "-dc1", "description": s.place.name, "location": s.place.json(),
		"server_types": object{"available": []int{}, "available_for_migration": []int{}, "supported": []int{}},
	}
	return s.with(object{
		"status": s.status, "server_type": s.kind.json(), "image": s.image.json(), "location": s.place.json(), "datacenter": datacenter,
		"primary_disk_size": s.disk, "public_net": public, "private_net": private, "volumes": append([]int64{}, slices.Sorted(maps.Keys(s.volumes))...),
		"locked": s.busy > 0, "protection": object{"delete": s.protected, "rebuild": s.protected}, "rescue_enabled": false,
		"backup_window": nil, "iso": nil, "included_traffic": nil, "ingoing_traffic": nil, "outgoing_traffic": nil,
	})
}

type serverRequest struct {
	naming
	ServerType      string `json:"server_type"`
	Image, Location string
	UserData        string  `json:"user_data"`
	SSHKeys         []int64 `json:"ssh_keys"`
	Networks        []int64
	Firewalls       []struct{ Firewall int64 }
}

func (f *Fake) soldOut(what string, place location) bool {
	return slices.Contains(f.settings.SoldOut, what+"@"+place.name)
}

// draft checks the request against the catalogue.
func draft(asked serverRequest) (*server, *reply) {
	kind, isType := findType(asked.ServerType)
	place, isPlace := findLocation(cmp.Or(asked.Location, "fsn1"))
	boot, isImage := pick(images(), func(it image) bool { return names(asked.Image, it.id, it.name) && it.architecture == kind.architecture })
	switch {
	case !isType:
		return nil, new(invalid("server_type", "unknown server type"))
	case !isPlace:
		return nil, new(invalid("location", "unknown location"))
	case !slices.Contains(kind.zones, place.zone):
		return nil, new(invalid("location", "unsupported location for server type"))
	case !isImage || boot.disk > kind.disk:
		return nil, new(invalid("image", "unknown image, or not for this server type"))
	case len(asked.UserData) > 32<<10:
		return nil, new(invalid("user_data", "is too long"))
	}
	return &server{
		status: "initializing", kind: kind, image: boot, place: place, disk: kind.disk,
		private: map[*network]netip.Addr{}, volumes: table[*volume]{},
	}, nil
}

// connect looks up what the request refers to.
func (f *Fake) connect(it *server, asked serverRequest) *reply {
	for _, id := range asked.SSHKeys {
		if f.keys[id] == nil {
			return new(invalid("ssh_keys", "SSH key %d not found", id))
		}
	}
	for _, each := range asked.Firewalls {
		if f.firewalls[each.Firewall] == nil {
			return new(invalid("firewalls", "firewall %d not found", each.Firewall))
		}
		it.firewalls = append(it.firewalls, f.firewalls[each.Firewall])
	}
	for _, id := range asked.Networks {
		if f.networks[id] == nil {
			return new(invalid("networks", "network %d not found", id))
		}
		if _, free := f.networks[id].vacancy(it.place); !free {
			return new(noSubnet())
		}
	}
	return nil
}

func (f *Fake) createServer(asked serverRequest) reply {
	// The quota comes before the name, which is the harder order for a client that repeats a request.
	if most := f.settings.MostServers; most > 0 && len(f.servers) >= most {
		return refuse(http.StatusForbidden, "resource_limit_exceeded", "server limit reached")
	}
	it, refusal := draft(asked)
	if refusal == nil {
		refusal = cmp.Or(f.servers.refuses(asked.naming, hostForm), f.connect(it, asked))
	}
	if refusal != nil {
		return *refusal
	}
	if f.soldOut(it.kind.name, it.place) {
		return refuse(http.StatusPreconditionFailed, "resource_unavailable", "server type %s is unavailable in %s", it.kind.name, it.place.name)
	}
	it.record = f.newRecord(asked.naming)
	f.servers[it.id] = it
	for _, each := range it.firewalls {
		each.servers[it.id] = it
	}
	var public netip.Addr
	steps := []step{{
		command: "create_server", takes: f.settings.Create,
		work: func() (err error) {
			public, err = f.machines.Create(it.machine(), backing.Spec{Name: it.name, UserData: asked.UserData})
			return err
		},
		then:   func() { it.public, it.status = public, "off" },
		failed: func() { f.forget(it) },
	}}
	for _, id := range asked.Networks {
		steps = append(steps, f.joining(it, f.networks[id]))
	}
	actions := f.begin("server", []*record{&it.record}, append(steps, f.starting(it))...)
	body := object{"server": it.json(), "action": actions[0], "next_actions": actions[1:], "root_password": nil}
	if len(asked.SSHKeys) == 0 {
		body["root_password"] = "sent-by-mail"
	}
	return created(body)
}

func (f *Fake) starting(it *server) step {
	return step{
		command: "start_server", before: func() { it.status = "starting" },
		work: func() error { return cmp.Or(f.filter(it), f.machines.PowerOn(it.machine())) },
		then: func() { it.status = "running" }, failed: func() { it.status = "off" },
	}
}

func (f *Fake) stopping(it *server) step {
	return step{command: "stop_server", work: func() error { return f.machines.PowerOff(it.machine()) }, then: func() { it.status = "off" }}
}

func (f *Fake) onServer(it *server, one step) reply {
	return created(object{"action": f.begin("server", []*record{&it.record}, one)[0]})
}

func (f *Fake) powerOn(it *server, _ *http.Request) reply {
	if it.status == "running" {
		return f.onServer(it, step{command: "start_server"})
	}
	return f.onServer(it, f.starting(it))
}

func (f *Fake) powerOff(it *server, _ *http.Request) reply { return f.onServer(it, f.stopping(it)) }

// shutDown's action ends once the system has been asked. That goes off later, if at all.
func (f *Fake) shutDown(it *server, _ *http.Request) reply {
	return f.onServer(it, step{command: "shutdown_server", then: func() {
		if !f.settings.Deaf && it.status == "running" {
			f.begin("server", []*record{&it.record}, f.stopping(it))
		}
	}})
}

func (f *Fake) changeType(it *server, request *http.Request) reply {
	return decoded(func(asked struct {
		ServerType  string `json:"server_type"`
		UpgradeDisk bool   `json:"upgrade_disk"`
	}) reply {
		kind, exists := findType(asked.ServerType)
		switch {
		case it.status != "off":
			return refuse(http.StatusUnprocessableEntity, "server_not_stopped", "server must be stopped")
		case !exists || kind.id == it.kind.id || kind.architecture != it.kind.architecture || kind.disk < it.disk || !slices.Contains(kind.zones, it.place.zone):
			return refuse(http.StatusUnprocessableEntity, "invalid_server_type", "the server type does not fit the server")
		case f.soldOut(kind.name, it.place):
			return refuse(http.StatusPreconditionFailed, "resource_unavailable", "server type %s is unavailable in %s", kind.name, it.place.name)
		}
		// It starts again by itself.
		change := f.starting(it)
		it.status, change.command, change.before = "migrating", "change_server_type", nil
		change.then = func() {
			if it.kind, it.status = kind, "running"; asked.UpgradeDisk {
				it.disk = kind.disk
			}
		}
		return f.onServer(it, change)
	})(request)
}

func (f *Fake) protect(it *server, request *http.Request) reply {
	return decoded(func(asked struct{ Delete bool }) reply {
		it.protected = asked.Delete
		return f.onServer(it, step{command: "change_protection"})
	})(request)
}

// deleteServer leaves what the server uses in use until the action ends.
func (f *Fake) deleteServer(it *server, _ *http.Request) reply {
	if it.protected {
		return refuse(http.StatusLocked, "protected", "server is protected against deletion")
	}
	locks := []*record{&it.record}
	for _, each := range it.volumes {
		locks = append(locks, &each.record)
	}
	was := it.status
	it.status = "deleting"
	return found(object{"action": f.begin("server", locks, step{
		command: "delete_server", work: func() error { return f.machines.Delete(it.machine()) },
		then: func() { f.forget(it) }, failed: func() { it.status = was },
	})[0]})
}

func (f *Fake) forget(it *server) {
	delete(f.servers, it.id)
	for _, each := range it.volumes {
		each.server = nil
	}
	for _, each := range it.firewalls {
		delete(each.servers, it.id)
	}
	for _, each := range f.networks {
		delete(each.leases, it)
	}
}
