package load

import (
	"cmp"
	"maps"
	"slices"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
)

// A host is a node, real or imagined, with the pods that are or would be on it.
type host struct {
	name, pool string
	labels     map[string]string
	taints     []kube.Taint
	// size is nil for a node of a pool that has never had one.
	size, used amounts
	// closed is set if it takes no more pods, and awaited if a pod that waits is counted on it.
	closed, awaited bool
	pods            []*pod
	// repelling are those of its pods that have an anti-affinity.
	repelling []*pod
}

func (h *host) take(p *pod) {
	h.pods = append(h.pods, p)
	h.used.add(p.requests(), 1)
	if len(p.Spec.Affinity.PodAntiAffinity.Required) > 0 {
		h.repelling = append(h.repelling, p)
	}
}

// giveBack undoes the last take.
func (h *host) giveBack() {
	p := h.pods[len(h.pods)-1]
	h.pods = h.pods[:len(h.pods)-1]
	h.used.add(p.requests(), -1)
	h.repelling = slices.DeleteFunc(h.repelling, func(other *pod) bool { return other == p })
}

// lacks returns a resource of which the host has too little left for the pod, or nothing.
func (h *host) lacks(p *pod) (resource string) {
	for name, amount := range p.requests() {
		if h.size != nil && amount > 0 && h.used[name]+amount > h.size[name] && (resource == "" || name < resource) {
			resource = name
		}
	}
	return resource
}

func (h *host) object() kube.Node { return kube.Node{Meta: kube.Meta{Name: h.name, Labels: h.labels}} }

// A board holds a cluster's hosts while pods are tried on them.
type board struct {
	hosts []*host
	// reach says, by claim, which hosts can mount it. One that is missing can be mounted by none.
	reach map[string]func(kube.Node) bool
}

func reachOf(s *Survey) map[string]func(kube.Node) bool {
	volumes, reach := map[string]kube.Volume{}, map[string]func(kube.Node) bool{}
	for _, volume := range s.Volumes {
		volumes[volume.Name] = volume
	}
	for _, c := range s.Claims {
		if volume, bound := volumes[c.Spec.VolumeName]; bound {
			reach[c.Title()] = volume.Reaches
		} else if slices.ContainsFunc(s.Classes, func(k class) bool { return k.Name == c.Spec.StorageClassName && k.followsPods() }) {
			reach[c.Title()] = func(kube.Node) bool { return true }
		}
	}
	return reach
}

// A rule says why a host cannot take one pod, or nothing.
type rule func(*host) string

// rulesFor returns the one that joins all of the scheduler's filters. It holds until the board changes.
func (b *board) rulesFor(p *pod) rule {
	rules := slices.Concat([]rule{ownRule(p), b.volumeRule(p), b.antiAffinityRule(p)}, b.affinityRules(p), b.spreadRules(p))
	return func(h *host) string {
		for _, check := range rules {
			if objection := check(h); objection != "" {
				return objection
			}
		}
		return ""
	}
}

// place puts the pod on the first host that can take it, and returns that, or nil.
func (b *board) place(p *pod) *host {
	objection := b.rulesFor(p)
	at := slices.IndexFunc(b.hosts, func(h *host) bool { return !h.closed && objection(h) == "" })
	if at < 0 {
		return nil
	}
	b.hosts[at].take(p)
	return b.hosts[at]
}

func ownRule(p *pod) rule {
	ports := p.hostPorts()
	clashes := func(other *pod) bool {
		return slices.ContainsFunc(other.hostPorts(), func(taken port) bool { return slices.Contains(ports, taken) })
	}
	return func(h *host) string {
		taint, resource := p.untolerated(h.taints), h.lacks(p)
		switch {
		case !p.selects(h):
			return "its node selector or affinity does not match"
		case taint != "":
			return "it does not tolerate the taint " + taint
		case resource != "":
			return "it asks for more " + resource + " than a node has free"
		case len(ports) > 0 && slices.ContainsFunc(h.pods, clashes):
			return "its host port is taken"
		case len(p.Spec.ResourceClaims) > 0:
			return "Drover cannot tell which nodes meet its resource claims"
		}
		return ""
	}
}

func (b *board) volumeRule(p *pod) rule {
	claims := p.claims()
	return func(h *host) string {
		for _, title := range claims {
			if reaches := b.reach[title]; reaches == nil || !reaches(h.object()) {
				return "its claim " + title + " has no volume there"
			}
		}
		return ""
	}
}

// A domain is all hosts that have one value for a label.
type domain struct{ key, value string }

// domains counts, in each domain of a key, the pods that are chosen.
func domains(hosts []*host, key string, chosen func(*pod) bool) map[string]int {
	counts := map[string]int{}
	for _, h := range hosts {
		value, has := h.labels[key]
		if !has {
			continue
		}
		counts[value] += 0
		for _, other := range h.pods {
			if chosen(other) {
				counts[value]++
			}
		}
	}
	return counts
}

func (b *board) antiAffinityRule(p *pod) rule {
	barred := map[domain]bool{}
	for _, term := range p.Spec.Affinity.PodAntiAffinity.Required {
		for value, count := range domains(b.hosts, term.TopologyKey, func(other *pod) bool { return term.chooses(p, other) }) {
			if count > 0 {
				barred[domain{term.TopologyKey, value}] = true
			}
		}
	}
	for _, h := range b.hosts {
		for _, other := range h.repelling {
			for _, term := range other.Spec.Affinity.PodAntiAffinity.Required {
				if value, has := h.labels[term.TopologyKey]; has && term.chooses(other, p) {
					barred[domain{term.TopologyKey, value}] = true
				}
			}
		}
	}
	return func(h *host) string {
		for key, value := range h.labels {
			if barred[domain{key, value}] {
				return "a pod anti-affinity keeps it away"
			}
		}
		return ""
	}
}

func (b *board) affinityRules(p *pod) (rules []rule) {
	for _, term := range p.Spec.Affinity.PodAffinity.Required {
		counts := domains(b.hosts, term.TopologyKey, func(other *pod) bool { return term.chooses(p, other) })
		// The first of several pods that want each other may go anywhere.
		first := term.chooses(p, p) && slices.Max(append(slices.Collect(maps.Values(counts)), 0)) == 0
		rules = append(rules, func(h *host) string {
			if value, has := h.labels[term.TopologyKey]; !has || counts[value] == 0 && !first {
				return "its pod affinity is not met"
			}
			return ""
		})
	}
	return rules
}

func (b *board) spreadRules(p *pod) (rules []rule) {
	for _, s := range p.Spec.TopologySpreadConstraints {
		if s.WhenUnsatisfiable != "DoNotSchedule" {
			continue
		}
		eligible := slices.DeleteFunc(slices.Clone(b.hosts), func(h *host) bool {
			return s.NodeAffinityPolicy != "Ignore" && !p.selects(h) || s.NodeTaintsPolicy == "Honor" && p.untolerated(h.taints) != ""
		})
		counts := domains(eligible, s.TopologyKey, func(other *pod) bool { return s.counts(p, other) })
		most := s.MaxSkew
		if len(counts) >= cmp.Or(s.MinDomains, 1) {
			most += slices.Min(slices.Collect(maps.Values(counts)))
		}
		if s.counts(p, p) {
			most--
		}
		rules = append(rules, func(h *host) string {
			if value, has := h.labels[s.TopologyKey]; !has || counts[value] > most {
				return "its topology spread would not be met"
			}
			return ""
		})
	}
	return rules
}
