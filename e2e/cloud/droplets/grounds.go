package droplets

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/e2e/cloud/backing"
)

type key struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
}

type firewall struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Tags     []string `json:"tags"`
	Inbound  []rule   `json:"inbound_rules"`
	Outbound []rule   `json:"outbound_rules"`
}

type rule struct {
	Protocol string `json:"protocol"`
	Ports    string `json:"ports"`
	Sources  struct {
		Addresses []netip.Prefix `json:"addresses"`
		Tags      []string       `json:"tags"`
	} `json:"sources"`
}

// span is from zero if the rule names no port.
func (r rule) span() (from, to int) {
	first, last, _ := strings.Cut(r.Ports, "-")
	from, _ = strconv.Atoi(first)
	to, _ = strconv.Atoi(cmp.Or(last, first))
	return from, to
}

func (e *emulator) createKey(request *http.Request) (object, error) {
	made, err := decode[key](request)
	made.ID = e.nextID()
	e.keys[strconv.Itoa(made.ID)] = made
	return object{"ssh_key": made}, err
}

func (e *emulator) getTag(request *http.Request) (object, error) {
	if !e.tags[request.PathValue("id")] {
		return nil, notFound()
	}
	return object{"tag": object{"name": request.PathValue("id")}}, nil
}

func (e *emulator) createTag(request *http.Request) (object, error) {
	tag, err := decode[struct{ Name string }](request)
	e.tags[tag.Name] = true
	return object{"tag": object{"name": tag.Name}}, err
}

func (e *emulator) putFirewall(request *http.Request) (object, error) {
	f, err := decode[firewall](request)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(f.Tags, func(tag string) bool { return !e.tags[tag] }) {
		return nil, invalid("a tag does not exist")
	}
	for _, each := range slices.Concat(f.Inbound, f.Outbound) {
		if from, _ := each.span(); from < 1 && (each.Protocol != "icmp" || each.Ports != "") {
			return nil, invalid("You must specify a positive value for ports.")
		}
	}
	f.ID = cmp.Or(request.PathValue("id"), fmt.Sprint("firewall-", e.nextID()))
	e.firewalls[f.ID] = f
	return object{"firewall": f}, e.filter()
}

func (e *emulator) tagged(tags []string) (found []*droplet) {
	for _, d := range e.droplets {
		if slices.ContainsFunc(d.Tags, func(tag string) bool { return slices.Contains(tags, tag) }) {
			found = append(found, d)
		}
	}
	return found
}

// filter puts each firewall into force.
func (e *emulator) filter() (err error) {
	for _, f := range e.firewalls {
		var openings []backing.Opening
		for _, rule := range f.Inbound {
			from, to := rule.span()
			opening := backing.Opening{Protocol: rule.Protocol, From: from, To: to, Sources: slices.Clone(rule.Sources.Addresses)}
			for _, d := range e.tagged(rule.Sources.Tags) {
				opening.Sources = append(opening.Sources, netip.PrefixFrom(d.private, d.private.BitLen()))
			}
			openings = append(openings, opening)
		}
		for _, d := range e.tagged(f.Tags) {
			err = errors.Join(err, e.backing.Filter(d.name(), openings))
		}
	}
	return err
}
