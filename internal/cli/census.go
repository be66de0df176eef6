package cli

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/model"
)

// A census is what drover status gives without a name.
type census struct {
	Clusters []api.Status `json:"clusters"`
	Fleet    []cohort     `json:"fleet"`
}

// A cohort is the clusters of one kind and version.
type cohort struct {
	Kind     string             `json:"kind"`
	Version  string             `json:"version"`
	Clusters int                `json:"clusters"`
	Health   map[api.Health]int `json:"health"`
}

func censusOf(clusters []api.Status) census {
	whole := census{Clusters: orEmpty(clusters), Fleet: []cohort{}}
	places := map[[2]string]int{}
	for _, cluster := range clusters {
		key := [2]string{cluster.Kind, cluster.Version}
		if _, known := places[key]; !known {
			places[key] = len(whole.Fleet)
			whole.Fleet = append(whole.Fleet, cohort{Kind: cluster.Kind, Version: cluster.Version, Health: map[api.Health]int{}})
		}
		group := &whole.Fleet[places[key]]
		group.Clusters++
		group.Health[cluster.Health]++
	}
	slices.SortFunc(whole.Fleet, func(a, b cohort) int {
		first, _ := model.ParseVersion(a.Version)
		second, _ := model.ParseVersion(b.Version)
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), first.Compare(second), cmp.Compare(a.Version, b.Version))
	})
	return whole
}

// lines is empty for a single cluster, which sums itself up.
func (c census) lines() []screen.Text {
	if len(c.Clusters) < 2 {
		return nil
	}
	rows := [][]screen.Text{screen.Header("KIND", "VERSION", "CLUSTERS", "HEALTHY", "DEGRADED", "UNAVAILABLE", "UNKNOWN")}
	for _, group := range c.Fleet {
		row := []screen.Text{cell(group.Kind), cell(group.Version), cell(strconv.Itoa(group.Clusters))}
		for _, health := range []api.Health{api.Healthy, api.Degraded, api.Unavailable, api.UnknownHealth} {
			row = append(row, cell(strconv.Itoa(group.Health[health])))
		}
		rows = append(rows, row)
	}
	return screen.Table("", rows)
}
