package sim

import (
	"fmt"
	"math/rand/v2"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/model"
)

// A kind is rules with random specs for them.
type kind struct {
	name, voting string
	rules        model.Rules
	first        func(*rand.Rand) api.Spec
	edits        []func(*rand.Rand, *api.Spec)
	providers    map[string]api.Provider
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (k kind) edit(random *rand.Rand, spec api.Spec) api.Spec {
	spec = model.Clone(spec)
	if spec.Config == nil {
		spec.Config = map[string]string{}
	}
	for range 1 + random.IntN(2) {
		pick(random, k.edits...)(random, &spec)
	}
	return spec
}

func set(key string) func(*rand.Rand, *api.Spec) {
	return func(random *rand.Rand, spec *api.Spec) { spec.Config[key] = fmt.Sprint(random.IntN(1000)) }
}

func resize(spec *api.Spec, name string, count int) {
	if pool, ok := spec.Pools[name]; ok {
		pool.Count = count
		spec.Pools[name] = pool
	}
}

func rename(spec *api.Spec, a, b string) {
	if _, ok := spec.Pools[a]; !ok {
		a, b = b, a
	}
	spec.Pools[b] = spec.Pools[a]
	delete(spec.Pools, a)
}

// onHosts is the kind on so few hosts that replacing a pool must often remove before it adds.
func (k kind) onHosts(count int) kind {
	var hosts []api.Host
	for i := range count {
		hosts = append(hosts, api.Host{Address: fmt.Sprint("h", i+1), Zone: string(rune('a' + i%3))})
	}
	first := k.first
	k.name, k.providers = k.name+"-hosts", map[string]api.Provider{rack: api.Provider{Kind: api.SSHProvider}.WithHosts(hosts...)}
	k.first = func(random *rand.Rand) api.Spec { return inRack(first(random)) }
	k.edits = append(k.edits, func(random *rand.Rand, spec *api.Spec) {
		spec.SSHKeys = pick(random, nil, []string{"one"}, []string{"one", "two"})
	})
	return k
}

const rack = "rack"

func inRack(spec api.Spec) api.Spec {
	for name, pool := range spec.Pools {
		pool.Provider = rack
		spec.Pools[name] = pool
	}
	return spec
}

func etcdKind() kind {
	version := func(random *rand.Rand) string { return pick(random, "3.5.37", "3.6.16", "3.6.17", "3.7.4") }
	return kind{
		name: "etcd", voting: etcdRole, rules: etcd.New(),
		first: func(random *rand.Rand) api.Spec {
			return api.Spec{Kind: "etcd", Version: version(random), Pools: map[string]api.Pool{"main": {Count: pick(random, 1, 3, 3, 5)}}}
		},
		edits: []func(*rand.Rand, *api.Spec){
			set("snapshot-count"),
			func(random *rand.Rand, spec *api.Spec) { spec.Version = version(random) },
			func(_ *rand.Rand, spec *api.Spec) { rename(spec, "main", "next") },
			func(random *rand.Rand, spec *api.Spec) {
				count := pick(random, 1, 2, 3, 3, 4, 5)
				resize(spec, "main", count)
				resize(spec, "next", count)
			},
		},
	}
}

func streamKind() kind {
	zones := []string{"a", "b", "c"}
	return kind{
		name: "stream", voting: controller, rules: Stream{},
		first: func(random *rand.Rand) api.Spec {
			return api.Spec{Kind: "stream", Version: "1.0.0", Config: map[string]string{"topic.orders": "3"}, Pools: map[string]api.Pool{
				"control": {Count: 3, Roles: pick(random, []string{controller}, []string{controller, broker})},
				"data":    {Count: pick(random, 3, 6), Zones: zones, Roles: pick(random, []string{broker}, []string{broker, proxy})},
			}}
		},
		edits: []func(*rand.Rand, *api.Spec){
			set("threads"), set("live.quota"),
			func(random *rand.Rand, spec *api.Spec) { spec.Version = pick(random, "1.0.0", "1.1.0") },
			func(random *rand.Rand, spec *api.Spec) { resize(spec, "control", pick(random, 1, 3, 3, 5)) },
			func(random *rand.Rand, spec *api.Spec) {
				spec.Update.MaxParallel = pick[api.Share](random, "", "1", "50%")
			},
			func(_ *rand.Rand, spec *api.Spec) { rename(spec, "data", "store") },
			func(random *rand.Rand, spec *api.Spec) {
				count := 3 + random.IntN(4)
				resize(spec, "data", count)
				resize(spec, "store", count)
			},
			func(random *rand.Rand, spec *api.Spec) {
				replicas := pick(random, "1", "3")
				if key := "topic.with" + replicas; spec.Config[key] == "" {
					spec.Config[key] = replicas
				} else {
					delete(spec.Config, key)
				}
			},
		},
	}
}
