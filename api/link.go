package api

import (
	"encoding/json"
	"slices"
)

// A Link makes a cluster a consumer of another in its project. In JSON it may be the name alone.
type Link struct {
	Cluster string `json:"cluster" doc:"The producer: another cluster of the project, from any manifest."`
	User    string `json:"user,omitempty" doc:"The producer's user whose credentials the consumer gets, for kinds with users. By default it has the consumer's name."`
}

// UnmarshalJSON also takes the name of a cluster.
func (l *Link) UnmarshalJSON(data []byte) error {
	if *l = (Link{}); len(data) > 0 && data[0] == '"' {
		return json.Unmarshal(data, &l.Cluster)
	}
	type fields Link
	return json.Unmarshal(data, (*fields)(l))
}

// An Outline names the clusters of a manifest, each with those that it links to.
type Outline map[string][]string

// Producers lists the clusters that the spec links to, sorted and each once.
func (s Spec) Producers() []string {
	var names []string
	for _, link := range s.Links {
		names = append(names, link.Cluster)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// AppKind is that of the clusters that run a package.
const AppKind = "app"
