package importer

import (
	"cmp"
	"maps"
	"slices"

	"github.com/drover/drover/api"
)

// readLimits makes the bounds of the whole cluster those of its largest pool of brokers. It comes
// after the topics, since it keeps enough brokers for them.
func (k *kafkaDraft) readLimits(limits *field) {
	var names []string
	brokers, replicas := 0, 0
	for _, name := range slices.Sorted(maps.Keys(k.spec.Pools)) {
		if pool := k.spec.Pools[name]; slices.Contains(pool.Roles, brokerRole) {
			if brokers += pool.Count; len(pool.Roles) == 1 {
				names = append(names, name)
			}
		}
	}
	if !limits.isSet() || len(names) == 0 {
		return
	}
	most, fewest := limits.get("upScaleLimit").number(), limits.get("downScaleLimit").number()
	if most <= 0 {
		limits.drop("autoscale needs a max; give the pool one")
		return
	}
	for _, topic := range k.spec.Kafka.Topics {
		replicas = max(replicas, topic.Replicas)
	}
	name := slices.MaxFunc(names, func(a, b string) int { return cmp.Compare(k.spec.Pools[a].Count, k.spec.Pools[b].Count) })
	fixed := k.spec.Pools[name]
	pool, others := fixed, brokers-fixed.Count
	pool.Autoscale = &api.Autoscale{Min: pool.Count, Max: max(most-others, pool.Count)}
	if fewest > 0 {
		pool.Autoscale.Min = min(max(fewest-others, replicas-others, 1), pool.Count)
	}
	k.spec.Pools[name] = pool
	k.origins[k.path+".pools."+name+".autoscale"] = origin{limits, func() { k.spec.Pools[name] = fixed }}
	limits.change("the pool %s may have %d to %d nodes; point Alertmanager at a Drover server", name, pool.Autoscale.Min, pool.Autoscale.Max)
}
