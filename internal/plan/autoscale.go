package plan

import (
	"fmt"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// startPools gives each pool that leaves its count to autoscaling the one that it starts with.
func startPools(spec api.Spec) api.Spec {
	cloned := false
	for name, pool := range spec.Pools {
		if pool.Autoscale == nil {
			continue
		}
		if !cloned {
			spec.Pools, cloned = copyOf(spec.Pools), true
		}
		bounds := *pool.Autoscale
		respell(&bounds.Cooldown)
		respell(&bounds.IdleFor)
		pool.Count, pool.Autoscale = pool.FirstCount(), &bounds
		spec.Pools[name] = pool
	}
	return spec
}

// asWritten returns a completed file without the counts that it left out, so that a new min is
// not later taken for a new count.
func asWritten(completed, written api.Spec) *api.Spec {
	completed.Pools = copyOf(completed.Pools)
	for name, pool := range completed.Pools {
		if pool.Autoscale != nil {
			pool.Count = written.Pools[name].Count
			completed.Pools[name] = pool
		}
	}
	return &completed
}

// keepScaled returns the spec with the sizes that its pools have scaled to. Only a count that the
// file has changed, or an overwrite, sets one anew.
func (d *draft) keepScaled(file, spec api.Spec) api.Spec {
	if d.target.Life != d.cluster.Target.Life {
		return spec
	}
	spec.Pools = copyOf(spec.Pools)
	for _, name := range sortedKeys(spec.Pools) {
		pool := spec.Pools[name]
		live, exists := d.target.Spec.Pools[name]
		if pool.Autoscale == nil || !exists {
			continue
		}
		pool = scaledAs(pool, live)
		if d.ask.Overwrite || d.recounts(name) {
			pool.Count = pool.Autoscale.Clamp(file.Pools[name].Count)
		}
		spec.Pools[name] = pool
		d.hold("pools."+name+".count", file, spec)
		for _, volume := range sortedKeys(pool.Volumes) {
			d.hold("pools."+name+".volumes."+volume+".size", file, spec)
		}
	}
	return spec
}

// recounts reports whether the file gives a pool a count that its last apply did not.
func (d *draft) recounts(name string) bool {
	given, last := d.file.Pools[name].Count, d.cluster.Applied
	if d.unfinished != nil && d.unfinished.File != nil {
		last = d.unfinished.File
	}
	return given > 0 && (last == nil || last.Pools[name].Count != given)
}

// hold lists a path as an override exactly if the spec differs there from the file.
func (d *draft) hold(path string, file, spec api.Spec) {
	d.target.Overrides = slices.DeleteFunc(d.target.Overrides, func(held string) bool { return held == path })
	d.plan.Overrides = slices.DeleteFunc(d.plan.Overrides, func(held api.Change) bool { return held.Path == path })
	if written, kept := meaning(file), meaning(spec); !written.same(kept, path) {
		d.target.Overrides = sortedKeys(setOf(append(d.target.Overrides, path)))
		d.plan.Overrides = append(d.plan.Overrides, describeChange(path, written, kept))
	}
}

// scaledAs returns a pool that autoscales with the live one's count, as far as its bounds allow,
// and with volumes no smaller than alerts may have made them.
func scaledAs(pool, live api.Pool) api.Pool {
	pool.Count = pool.Autoscale.Clamp(live.Count)
	if pool.Autoscale.VolumeMax == "" || len(pool.Volumes) == 0 {
		return pool
	}
	pool.Volumes = copyOf(pool.Volumes)
	for name, volume := range pool.Volumes {
		asked, err := volume.Size.GiB()
		if grown, _ := live.Volumes[name].Size.GiB(); err == nil && grown > asked {
			volume.Size = live.Volumes[name].Size
			pool.Volumes[name] = volume
		}
	}
	return pool
}

// stillScaled returns an earlier spec with the sizes that its pools have scaled to since.
func stillScaled(earlier, live api.Spec) api.Spec {
	earlier.Pools = copyOf(earlier.Pools)
	for name, pool := range earlier.Pools {
		if now, exists := live.Pools[name]; exists && pool.Autoscale != nil {
			earlier.Pools[name] = scaledAs(pool, now)
		}
	}
	return earlier
}

// stretched returns a pool whose bounds hold the nodes that an undo leaves it.
func stretched(pool api.Pool) api.Pool {
	if pool.Autoscale != nil {
		bounds := *pool.Autoscale
		bounds.Min, bounds.Max = min(bounds.Min, pool.Count), max(bounds.Max, pool.Count)
		pool.Autoscale = &bounds
	}
	return pool
}

// checkBounds refuses a count that a pool's autoscale does not allow.
func checkBounds(name string, pool api.Pool, size int) error {
	if bounds := pool.Autoscale; bounds != nil && bounds.Clamp(size) != size {
		return invalid("pools."+name+".count", fmt.Sprintf("%d is outside autoscale's %d to %d; apply other bounds first", size, bounds.Min, bounds.Max))
	}
	return nil
}

// dismiss makes the named node, if any, the first to go when its pool shrinks.
func (d *draft) dismiss(node string) {
	d.target.Nodes = slices.DeleteFunc(d.target.Nodes, func(n model.Node) bool { return n.Name == node })
}
