package load

import (
	"maps"
	"slices"
	"strconv"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
)

// A pod holds all that decides where one may run.
type pod struct {
	kube.Meta `json:"metadata"`
	Spec      struct {
		NodeName                   string
		NodeSelector               map[string]string
		Containers, InitContainers []container
		Resources                  resources
		Overhead                   amounts
		Tolerations                []toleration
		Affinity                   struct {
			NodeAffinity struct {
				Required *struct{ NodeSelectorTerms []kube.NodeTerm } `json:"requiredDuringSchedulingIgnoredDuringExecution"`
			}
			PodAffinity, PodAntiAffinity struct {
				Required []podTerm `json:"requiredDuringSchedulingIgnoredDuringExecution"`
			}
		}
		TopologySpreadConstraints []spread
		ResourceClaims            []struct{}
		Volumes                   []podVolume
	}
	Status struct {
		NominatedNodeName string
		Conditions        []kube.Condition
	}

	// asked is worked out on first use.
	asked amounts
}

type container struct {
	RestartPolicy string
	Resources     resources
	Ports         []port
}

type resources struct{ Requests, Limits amounts }

// requested lets a limit stand for a missing request, as the API server does for a template's pods.
func (r resources) requested() amounts {
	all := amounts{}
	maps.Copy(all, r.Limits)
	maps.Copy(all, r.Requests)
	return all
}

type port struct {
	HostPort int
	Protocol string
}

type toleration struct{ Key, Operator, Value, Effect string }

type podVolume struct {
	Name                  string
	EmptyDir              *struct{ Medium string }
	HostPath, Ephemeral   *struct{}
	PersistentVolumeClaim *struct{ ClaimName string }
}

// A podTerm chooses the pods that another must be with, or away from.
type podTerm struct {
	LabelSelector, NamespaceSelector *kube.Selector
	Namespaces                       []string
	TopologyKey                      string
}

// chooses takes any namespace selector to choose all namespaces.
func (t podTerm) chooses(owner, other *pod) bool {
	inScope := t.NamespaceSelector != nil || slices.Contains(t.Namespaces, other.Namespace) ||
		len(t.Namespaces) == 0 && owner.Namespace == other.Namespace
	return inScope && t.LabelSelector != nil && t.LabelSelector.Matches(other.Labels)
}

type spread struct {
	MaxSkew, MinDomains                  int
	TopologyKey, WhenUnsatisfiable       string
	NodeAffinityPolicy, NodeTaintsPolicy string
	LabelSelector                        *kube.Selector
	MatchLabelKeys                       []string
}

func (s spread) counts(owner, other *pod) bool {
	return owner.Namespace == other.Namespace && !other.ending() && s.LabelSelector != nil && s.LabelSelector.Matches(other.Labels) &&
		!slices.ContainsFunc(s.MatchLabelKeys, func(key string) bool { return owner.Labels[key] != other.Labels[key] })
}

func (p *pod) ending() bool { return !p.DeletionTimestamp.IsZero() }

// unschedulable leaves out the pods that are gated, and those for which others are making room.
func (p *pod) unschedulable() bool {
	return p.Spec.NodeName == "" && !p.ending() && p.Status.NominatedNodeName == "" && !p.ofNode() &&
		slices.ContainsFunc(p.Status.Conditions, func(c kube.Condition) bool {
			return c.Type == "PodScheduled" && c.Status == "False" && c.Reason == "Unschedulable"
		})
}

func (p *pod) controller() string {
	if at := slices.IndexFunc(p.OwnerReferences, func(owner kube.Owner) bool { return owner.Controller }); at >= 0 {
		return p.OwnerReferences[at].Kind
	}
	return ""
}

// ofNode reports whether the pod comes and goes with its node.
func (p *pod) ofNode() bool { return p.controller() == "DaemonSet" || p.controller() == "Node" }

// requests are the most that it holds at once: an init container runs alone, beside the sidecars before it.
func (p *pod) requests() amounts {
	if p.asked != nil {
		return p.asked
	}
	total, peak := amounts{}, amounts{}
	for _, c := range p.Spec.InitContainers {
		during := c.Resources.requested()
		during.add(total, 1)
		if peak.raiseTo(during); c.RestartPolicy == "Always" {
			total = during
		}
	}
	for _, c := range p.Spec.Containers {
		total.add(c.Resources.requested(), 1)
	}
	total.raiseTo(peak)
	maps.Copy(total, p.Spec.Resources.Requests)
	total.add(p.Spec.Overhead, 1)
	total[podSlots] = one
	p.asked = total
	return total
}

func (p *pod) hostPorts() (ports []port) {
	for _, c := range slices.Concat(p.Spec.Containers, p.Spec.InitContainers) {
		for _, open := range c.Ports {
			if open.HostPort != 0 {
				ports = append(ports, open)
			}
		}
	}
	return ports
}

// claims returns their titles.
func (p *pod) claims() (titles []string) {
	for _, volume := range p.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			titles = append(titles, p.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			titles = append(titles, p.Title()+"-"+volume.Name)
		}
	}
	return titles
}

// untolerated returns the key of a taint that keeps the pod off, or nothing.
func (p *pod) untolerated(taints []kube.Taint) string {
	for _, taint := range taints {
		if taint.Effect != "PreferNoSchedule" && !slices.ContainsFunc(p.Spec.Tolerations, func(t toleration) bool {
			return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && (t.Operator == "Exists" || t.Value == taint.Value)
		}) {
			return taint.Key
		}
	}
	return ""
}

// selects reports whether its node selector and node affinity allow the host.
func (p *pod) selects(h *host) bool {
	for key, want := range p.Spec.NodeSelector {
		if value, has := h.labels[key]; !has || value != want {
			return false
		}
	}
	required := p.Spec.Affinity.NodeAffinity.Required
	return required == nil || slices.ContainsFunc(required.NodeSelectorTerms, func(term kube.NodeTerm) bool {
		return len(term.MatchExpressions)+len(term.MatchFields) > 0 &&
			meets(term.MatchExpressions, h.labels) && meets(term.MatchFields, map[string]string{"metadata.name": h.name})
	})
}

func meets(requirements []kube.Requirement, labels map[string]string) bool {
	return (kube.Selector{MatchExpressions: requirements}).Matches(labels) && !slices.ContainsFunc(requirements, func(r kube.Requirement) bool {
		if r.Operator != "Gt" && r.Operator != "Lt" || len(r.Values) != 1 {
			return false
		}
		have, err := strconv.ParseInt(labels[r.Key], 10, 64)
		bound, _ := strconv.ParseInt(r.Values[0], 10, 64)
		return err != nil || have == bound || (have > bound) != (r.Operator == "Gt")
	})
}
