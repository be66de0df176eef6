package kube

import (
	"encoding/json"
	"net/url"
	"time"
)

// The collections of the types below, across all namespaces.
const (
	Nodes   = "/api/v1/nodes"
	Pods    = "/api/v1/pods"
	Volumes = "/api/v1/persistentvolumes"
	Budgets = "/apis/policy/v1/poddisruptionbudgets"
)

// The types hold only the fields that Drover reads, so none can be written back whole.

// Meta is an object's metadata.
type Meta struct {
	Name, Namespace, UID, ResourceVersion string
	Generation                            int64
	Labels, Annotations                   map[string]string
	CreationTimestamp                     time.Time
	// DeletionTimestamp is when an object that is being deleted should be gone.
	DeletionTimestamp          time.Time
	DeletionGracePeriodSeconds *int64
	Finalizers                 []string
	OwnerReferences            []Owner
	ManagedFields              []Managed
}

type header struct {
	Meta Meta `json:"metadata"`
}

// Title is NAMESPACE/NAME.
func (m Meta) Title() string { return m.Namespace + "/" + m.Name }

// An Owner is an object that another belongs to.
type Owner struct {
	Kind, Name string
	Controller bool
}

// Managed lists the fields that one manager has set.
type Managed struct {
	Manager, Operation string
	FieldsV1           json.RawMessage
}

// A Condition has the Status True, False or Unknown.
type Condition struct{ Type, Status, Reason, Message string }

func conditionOf(conditions []Condition, kind string) Condition {
	for _, condition := range conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return Condition{}
}

// A Node is a kubelet's registration.
type Node struct {
	Meta `json:"metadata"`
	Spec struct {
		Unschedulable bool
		PodCIDR       string
		Taints        []Taint
	}
	Status struct {
		Conditions []Condition
		NodeInfo   struct{ KubeletVersion string }
	}
}

// A Taint keeps pods off a node.
type Taint struct {
	Key       string    `json:"key"`
	Value     string    `json:"value,omitempty"`
	Effect    string    `json:"effect"`
	TimeAdded time.Time `json:"timeAdded,omitzero"`
}

// NodePath returns the path of a node.
func NodePath(name string) string { return Nodes + "/" + url.PathEscape(name) }

// Condition returns the node's condition of a type, or the zero value.
func (n Node) Condition(kind string) Condition { return conditionOf(n.Status.Conditions, kind) }

// Ready reports whether the node takes pods.
func (n Node) Ready() bool { return n.Condition("Ready").Status == "True" }

// A Pod is a group of containers.
type Pod struct {
	Meta `json:"metadata"`
	Spec struct {
		NodeName    string
		Tolerations []Toleration
		Volumes     []struct{ EmptyDir *struct{ Medium string } }
	}
	Status struct {
		Phase      string
		Conditions []Condition
	}
}

// A Toleration lets a pod onto a tainted node.
type Toleration struct{ Key, Operator, Effect string }

// Path returns the pod's.
func (p Pod) Path() string {
	return "/api/v1/namespaces/" + url.PathEscape(p.Namespace) + "/pods/" + url.PathEscape(p.Name)
}

// Ready reports whether the pod takes requests.
func (p Pod) Ready() bool { return conditionOf(p.Status.Conditions, "Ready").Status == "True" }

// A Budget is a PodDisruptionBudget.
type Budget struct {
	Meta `json:"metadata"`
	// A budget without a selector has no pods.
	Spec   struct{ Selector *Selector }
	Status struct {
		ObservedGeneration                                               int64
		DisruptionsAllowed, CurrentHealthy, DesiredHealthy, ExpectedPods int
	}
}

// Covers reports whether the pod is one of the budget's.
func (b Budget) Covers(pod Pod) bool {
	return b.Namespace == pod.Namespace && b.Spec.Selector != nil && b.Spec.Selector.Matches(pod.Labels)
}

// A Volume is a PersistentVolume.
type Volume struct {
	Meta `json:"metadata"`
	Spec struct {
		ClaimRef     *struct{ Namespace, Name string }
		NodeAffinity struct {
			Required struct{ NodeSelectorTerms []NodeTerm }
		}
	}
}

// Reaches reports whether pods on the node can use the volume.
func (v Volume) Reaches(node Node) bool {
	terms := v.Spec.NodeAffinity.Required.NodeSelectorTerms
	for _, term := range terms {
		if meets(term.MatchExpressions, node.Labels) && meets(term.MatchFields, map[string]string{"metadata.name": node.Name}) {
			return true
		}
	}
	return len(terms) == 0
}
