package fakehetzner

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/e2e/cloud/backing"
)

type rule struct {
	Direction, Protocol, Port, Description string
	Sources                                []netip.Prefix `json:"source_ips"`
}

func (r rule) opening() backing.Opening {
	first, last, _ := strings.Cut(r.Port, "-")
	from, _ := strconv.Atoi(first)
	to, _ := strconv.Atoi(cmp.Or(last, first))
	return backing.Opening{Protocol: r.Protocol, From: from, To: to, Sources: r.Sources}
}

type firewall struct {
	record
	rules   []rule
	servers table[*server]
}

func (w *firewall) json() object {
	rules, users := []object{}, []object{}
	for _, each := range w.rules {
		rules = append(rules, object{
			"direction": each.Direction, "protocol": each.Protocol, "port": each.Port,
			"description": each.Description, "source_ips": each.Sources, "destination_ips": []string{},
		})
	}
	for _, each := range w.servers.sorted() {
		users = append(users, object{"type": "server", "server": object{"id": each.id}})
	}
	return w.with(object{"rules": rules, "applied_to": users})
}

func refuseRules(rules []rule) *reply {
	if len(rules) > 50 {
		return new(invalid("rules", "at most 50"))
	}
	for _, each := range rules {
		hostBits := slices.ContainsFunc(each.Sources, func(source netip.Prefix) bool { return source != source.Masked() })
		switch ports := each.opening(); {
		case each.Direction != "in" || each.Protocol != "tcp" && each.Protocol != "udp":
			return new(invalid("rules", "the emulator knows only incoming tcp and udp"))
		case ports.From < 1 || ports.To < ports.From || ports.To > 65535:
			return new(invalid("rules.port", "must be a port or a range of them"))
		case len(each.Sources) == 0 || len(each.Sources) > 100 || hostBits:
			return new(invalid("rules.source_ips", "must be 1 to 100 ranges without host bits"))
		}
	}
	return nil
}

func (f *Fake) createFirewall(asked struct {
	naming
	Rules []rule
}) reply {
	if refusal := cmp.Or(f.firewalls.refuses(asked.naming, nameForm), refuseRules(asked.Rules)); refusal != nil {
		return *refusal
	}
	it := &firewall{record: f.newRecord(asked.naming), rules: asked.Rules, servers: table[*server]{}}
	f.firewalls[it.id] = it
	return created(object{"firewall": it.json(), "actions": []object{}})
}

func (f *Fake) setRules(it *firewall, request *http.Request) reply {
	return decoded(func(asked struct{ Rules []rule }) reply {
		if refusal := refuseRules(asked.Rules); refusal != nil {
			return *refusal
		}
		it.rules = asked.Rules
		steps := []step{{command: "set_firewall_rules"}}
		for _, each := range it.servers.sorted() {
			steps = append(steps, step{command: "apply_firewall", work: func() error { return f.filter(each) }})
		}
		return created(object{"actions": f.begin("firewall", []*record{&it.record}, steps...)})
	})(request)
}

func (f *Fake) deleteFirewall(it *firewall, _ *http.Request) reply {
	if len(it.servers) > 0 {
		return refuse(http.StatusUnprocessableEntity, "resource_in_use", "firewall is still in use")
	}
	delete(f.firewalls, it.id)
	return noContent()
}

// filter brings the machine in line with its firewalls. It takes the mutex.
func (f *Fake) filter(it *server) error {
	it.filtering.Lock()
	defer it.filtering.Unlock()
	openings, applies := f.openings(it)
	if !applies {
		return nil
	}
	return f.machines.Filter(it.machine(), openings)
}

func (f *Fake) openings(it *server) (all []backing.Opening, applies bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, each := range it.firewalls {
		for _, one := range each.rules {
			all = append(all, one.opening())
		}
	}
	// Private networks are not filtered.
	for _, each := range f.networks {
		if each.leases[it].IsValid() {
			all = append(all, backing.Opening{Sources: []netip.Prefix{each.span}})
		}
	}
	return all, len(it.firewalls) > 0 && it.public.IsValid() && it.status != "deleting"
}
