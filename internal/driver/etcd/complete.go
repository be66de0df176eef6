package etcd

import (
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

const (
	defaultPool  = "main"
	defaultCount = 3
	// mostAdvised is the largest cluster that etcd's makers advise.
	mostAdvised = 7
	dataVolume  = "data"
)

// A review collects the problems of one spec.
type review struct {
	driver.Review
	// version is zero if the spec's is malformed.
	version model.Version
}

// Complete fills in the default pool, role and volume, and checks what can be checked offline.
// Whether etcd knows a setting, and likes its value, is left for etcd to say.
func (*Driver) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	var r review
	r.checkVersion(spec.Version)
	r.checkSettings("config", spec.Config)
	r.checkMetrics(spec.Metrics)
	if spec.Kafka != nil {
		r.Refuse("kafka", "is for the kind kafka, and this cluster is of kind etcd")
	}

	spec.Pools = maps.Clone(spec.Pools)
	if len(spec.Pools) == 0 {
		spec.Pools = map[string]api.Pool{defaultPool: {Count: defaultCount}}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Pools)) {
		spec.Pools[name] = r.completePool("pools."+name, spec.Pools[name])
	}
	r.checkLayout(spec.Pools)
	return spec, r.Problems
}

func (r *review) checkVersion(text string) {
	version, err := model.ParseVersion(text)
	switch {
	case err != nil:
		r.Refuse("version", "%v", err)
		return
	case version.Series().Compare(series(oldestMinor)) < 0:
		r.Refuse("version", "etcd %s is too old; use %s or newer", version, series(oldestMinor))
	case version.Major != major:
		r.Refuse("version", "there is no etcd %s; the newest that Drover is tested with is %s", version, series(newestMinor))
	case version.Minor > newestMinor:
		r.Warn("version", "etcd %s is newer than %s, the newest that Drover is tested with", version.Series(), series(newestMinor))
	}
	r.version = version
}

func (r *review) checkMetrics(metrics *api.Metrics) {
	if metrics != nil && (metrics.Port == clientPort || metrics.Port == peerPort) {
		r.Refuse("metrics.port", "etcd uses %d for clients and %d for peers; choose another port, such as 2381", clientPort, peerPort)
	}
}

func (r *review) completePool(path string, pool api.Pool) api.Pool {
	if pool.Heap != "" {
		r.Refuse(path+".heap", "is for Java, which etcd does not run on")
	}
	if len(pool.JVMOptions) > 0 {
		r.Refuse(path+".jvmOptions", "is for Java, which etcd does not run on")
	}
	for i, role := range pool.Roles {
		if role != Role {
			r.Refuse(fmt.Sprintf("%s.roles.%d", path, i), "etcd has no role %q; its only one is %q, so roles can be left out", role, Role)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pool.Volumes)) {
		if name != dataVolume {
			r.Refuse(path+".volumes."+name, "etcd keeps its data in one volume; name it %q", dataVolume)
		}
	}
	r.checkSettings(path+".config", pool.Config)
	r.checkEnv(path+".env", pool.Env)
	for _, node := range slices.Sorted(maps.Keys(pool.Nodes)) {
		r.checkSettings(path+".nodes."+node+".config", pool.Nodes[node].Config)
	}
	pool.Roles = []string{Role}
	pool.Volumes = map[string]api.Volume{dataVolume: pool.Volumes[dataVolume]}
	return pool
}

func (r *review) checkLayout(pools map[string]api.Pool) {
	total, path := 0, "pools"
	for name, pool := range pools {
		total += max(pool.Count, 0)
		if len(pools) == 1 {
			path = "pools." + name + ".count"
		}
	}
	switch {
	case total == 0:
		r.Refuse(path, "etcd needs at least 1 member, and 3 to survive a failure; to remove the cluster, use drover destroy")
	case total > mostAdvised:
		r.Warn(path, "every write waits for %d of the %d members; more than %d are seldom worth it", total/2+1, total, mostAdvised)
	case total%2 == 0:
		r.Warn(path, "%d members survive no more failures than %d; use an odd number", total, total-1)
	}
	r.checkZones(pools, total)
	r.Add(driver.CheckVoters(pools, Role)...)
}

// checkZones warns of a zone that the quorum cannot do without, however nodes are dealt to zones.
func (r *review) checkZones(pools map[string]api.Pool, total int) {
	if total < defaultCount {
		return
	}
	held, paths := map[string]int{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		pool := pools[name]
		for i, zone := range pool.Zones {
			held[zone] += (max(pool.Count, 0) + len(pool.Zones) - 1 - i) / len(pool.Zones)
			paths[zone] = "pools." + name + ".zones"
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(held)) {
		if total-held[zone] <= total/2 {
			r.Warn(paths[zone], "zone %s holds %d of the %d members, so losing it loses the quorum; spread them over three zones", zone, held[zone], total)
			return
		}
	}
}
