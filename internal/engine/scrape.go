package engine

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// ScrapeGroups lists where members serve their own metrics, in the context's project or in all.
// It goes by what is stored, so a member that is down is listed and shows as down.
func (e *Engine) ScrapeGroups(ctx context.Context, allProjects bool) ([]api.ScrapeGroup, error) {
	groups := []api.ScrapeGroup{}
	err := e.store.ScrapedClusters(ctx, allProjects, func(cluster model.Cluster) {
		kind, known := e.drivers[cluster.Target.Spec.Kind]
		if !known {
			return
		}
		endpoints := kind.Endpoints(viewOf(model.Record{Cluster: cluster}))
		nodes := map[string]model.Node{}
		for _, machine := range cluster.State.Machines {
			nodes[machine.Location.Address] = machine.Node
		}
		for _, name := range slices.Sorted(maps.Keys(endpoints)) {
			component, serves := metricsOf(name, cluster.Target.Spec.Kind)
			for _, address := range endpoints[name] {
				if target, err := url.Parse(address); serves && err == nil && target.Host != "" {
					groups = append(groups, scrapeGroup(&cluster, nodes[target.Hostname()], component, target))
				}
			}
		}
	})
	return groups, err
}

// metricsOf says whose metrics an endpoint serves. Drivers name those metrics or COMPONENT-metrics.
func metricsOf(endpoint, kind string) (component string, serves bool) {
	if endpoint == "metrics" {
		return kind, true
	}
	return strings.CutSuffix(endpoint, "-metrics")
}

func scrapeGroup(cluster *model.Cluster, node model.Node, component string, target *url.URL) api.ScrapeGroup {
	labels := map[string]string{
		"__scheme__": target.Scheme, "project": cluster.Project, "cluster": cluster.Name, "kind": cluster.Target.Spec.Kind,
		"component": component, "node": node.Name, "pool": node.Pool, "zone": node.Zone,
	}
	if target.Path != "" {
		labels["__metrics_path__"] = target.Path
	}
	for key, value := range cluster.Target.Spec.Labels {
		labels["__meta_drover_label_"+strings.Map(labelRune, key)] = value
	}
	return api.ScrapeGroup{Targets: []string{target.Host}, Labels: labels}
}

func labelRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}
