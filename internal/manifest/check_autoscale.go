package manifest

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// leftToAutoscale reports whether a field is the count of a pool that needs none.
func leftToAutoscale(holder reflect.Value, f field) bool {
	if f.name != "count" {
		return false
	}
	pool, isPool := reflect.TypeAssert[api.Pool](holder)
	return isPool && pool.Autoscale != nil
}

// autoscale checks one pool's bounds.
func (c *checker) autoscale(path string, pool api.Pool) {
	bounds, at := pool.Autoscale, path+".autoscale"
	if bounds == nil || c.faulted.touches(at) {
		return
	}
	switch {
	case bounds.Min < 0:
		c.failf(at+".min", "%d is not a number of nodes; use 0 or more", bounds.Min)
	case bounds.Max < max(bounds.Min, 1):
		c.failf(at+".max", "is %d, and min is %d; make it at least %d", bounds.Max, bounds.Min, max(bounds.Min, 1))
	case bounds.Max > api.MaxNodes:
		c.failf(at+".max", "%d nodes are more than the %d that a cluster may have", bounds.Max, api.MaxNodes)
	case pool.Count > 0 && pool.Count != bounds.Clamp(pool.Count):
		c.failf(path+".count", "%d is outside autoscale's %d to %d; change one of them, or leave count out to start at %[2]d",
			pool.Count, bounds.Min, bounds.Max)
	}
	if bounds.Cooldown != "" && bounds.Cooldown.Or(1) == 0 {
		c.failf(at+".cooldown", "would let a flapping alert act each time; give it more, or leave it out")
	}
	if bounds.VolumeMax != "" {
		c.volumeMax(at+".volumeMax", pool)
	}
}

func (c *checker) volumeMax(path string, pool api.Pool) {
	if _, err := api.Size(clip(string(pool.Autoscale.VolumeMax))).GiB(); err != nil {
		c.failf(path, "%v", err)
		return
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(pool.Volumes)), func(volume api.Volume) bool { return volume.Size != "" }) {
		c.failf(path, "only a volume with a size can grow, and the pool has none; give one a size in a cloud, or remove this")
	}
}

// withCounts returns the spec with a count chosen for each pool that autoscales, and their names.
func withCounts(spec api.Spec, choose func(api.Pool) int) (api.Spec, []string) {
	var names []string
	for name, pool := range spec.Pools {
		if pool.Autoscale != nil {
			names = append(names, name)
		}
	}
	if names != nil {
		slices.Sort(names)
		spec.Pools = maps.Clone(spec.Pools)
	}
	for _, name := range names {
		pool := spec.Pools[name]
		pool.Count = choose(pool)
		spec.Pools[name] = pool
	}
	return spec, names
}

// extremes holds a spec that is valid as it starts to its kind's rules at both ends of its bounds.
func (c *checker) extremes(path string, rules model.Rules, spec api.Spec) {
	if c.faulted.touches(path) {
		return
	}
	for _, end := range []struct {
		field string
		count func(api.Pool) int
	}{
		{"min", func(pool api.Pool) int { return pool.Autoscale.Min }},
		{"max", func(pool api.Pool) int { return pool.Autoscale.Max }},
	} {
		scaled, names := withCounts(spec, end.count)
		if names == nil {
			return
		}
		_, problems := rules.Complete(scaled)
		for _, problem := range slices.DeleteFunc(problems, func(problem api.Problem) bool { return problem.Warning }) {
			blamed := max(slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(problem.Path, "pools."+name+".") }), 0)
			c.failf(join(path+".pools", names[blamed])+".autoscale."+end.field, "at this size, %s: %s", problem.Path, problem.Message)
		}
	}
}
