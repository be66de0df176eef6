package kube

import (
	"maps"
	"slices"
	"strings"
)

// A Selector chooses objects by their labels. An empty one chooses all.
type Selector struct {
	MatchLabels      map[string]string
	MatchExpressions []Requirement
}

// A NodeTerm chooses nodes.
type NodeTerm struct{ MatchExpressions, MatchFields []Requirement }

// A Requirement has the Operator In, NotIn, Exists or DoesNotExist. Any other is taken for Exists.
type Requirement struct {
	Key, Operator string
	Values        []string
}

// Matches reports whether the selector chooses an object with the labels.
func (s Selector) Matches(labels map[string]string) bool { return meets(s.requirements(), labels) }

// String returns the selector as a labelSelector parameter has it.
func (s Selector) String() string {
	var terms []string
	for _, r := range s.requirements() {
		switch r.Operator {
		case "In", "NotIn":
			terms = append(terms, r.Key+" "+strings.ToLower(r.Operator)+" ("+strings.Join(r.Values, ",")+")")
		case "DoesNotExist":
			terms = append(terms, "!"+r.Key)
		default:
			terms = append(terms, r.Key)
		}
	}
	return strings.Join(terms, ",")
}

func (s Selector) requirements() []Requirement {
	all := slices.Clone(s.MatchExpressions)
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		all = append(all, Requirement{Key: key, Operator: "In", Values: []string{s.MatchLabels[key]}})
	}
	return all
}

func meets(requirements []Requirement, labels map[string]string) bool {
	return !slices.ContainsFunc(requirements, func(r Requirement) bool { return !r.metBy(labels) })
}

func (r Requirement) metBy(labels map[string]string) bool {
	value, has := labels[r.Key]
	switch r.Operator {
	case "In":
		return has && slices.Contains(r.Values, value)
	case "NotIn":
		return !has || !slices.Contains(r.Values, value)
	case "DoesNotExist":
		return !has
	default:
		return has
	}
}
