package importer

import (
	"maps"
	"slices"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const brokerRole, controllerRole = "broker", "controller"

// A brokerPool is the brokers that differ in nothing but their settings.
type brokerPool struct {
	name     string
	pool     api.Pool
	env      []entry
	brokers  []*field
	settings [][]entry
}

func (k *kafkaDraft) readBrokers(spec *field) {
	brokers := spec.get("brokers")
	if len(brokers.items()) == 0 {
		brokers.refuse("lists no broker; add one, as in [{id: 0}]")
	}
	if len(brokers.items()) > api.MaxNodes {
		brokers.refuse("lists more than the %d nodes that a cluster may have; split it into several", api.MaxNodes)
		return
	}
	k.spec.Pools = map[string]api.Pool{}
	k.trace(k.path+".pools", brokers)
	var pools []*brokerPool
	alike := map[string]*brokerPool{}
	for _, broker := range brokers.items() {
		group, layers := layersOf(broker, spec.get("brokerConfigGroups"))
		pool, env := poolOf(layers), variablesOf(slices.Concat([]*field{spec}, layers))
		likeness := model.Digest([]any{group, pool, valuesOf(env)})
		if alike[likeness] == nil {
			alike[likeness] = &brokerPool{name: unique(k.spec.Pools, toLabel(group), toLabel(group+"-id"+broker.get("id").peek())), pool: pool, env: env}
			pools = append(pools, alike[likeness])
			k.spec.Pools[alike[likeness].name] = pool
		}
		p := alike[likeness]
		p.brokers = append(p.brokers, broker)
		p.settings = append(p.settings, slices.Concat(kafkaSettings(broker.get("readOnlyConfig")), kafkaSettings(topmost(layers, "config"))))
		broker.get("brokerConfig").opened = true // Each of its fields has a reason of its own.
		broker.get("id").change("it is the node %s-%d, and gets a new id", p.name, len(p.brokers))
	}
	for _, p := range pools {
		k.addPool(p)
	}
	for _, group := range spec.get("brokerConfigGroups").pairs() {
		if !group.opened {
			group.drop("no broker takes anything from it that a node can use")
		}
	}
	k.addControllers(spec)
}

// layersOf returns the name of a broker's group, and the settings of that and then its own.
func layersOf(broker, groups *field) (string, []*field) {
	reference := broker.get("brokerConfigGroup")
	name := reference.text()
	if name == "" {
		return "brokers", []*field{broker.get("brokerConfig")}
	}
	if !slices.Contains(groups.pairs(), groups.get(name)) {
		reference.refuse("brokerConfigGroups has no group %q; define it there", name)
	}
	if name == "default" {
		return "brokers", []*field{groups.get(name), broker.get("brokerConfig")}
	}
	return name, []*field{groups.get(name), broker.get("brokerConfig")}
}

// topmost returns a field from the last layer that sets it.
func topmost(layers []*field, key string) *field {
	found := layers[0].get(key)
	for _, layer := range layers[1:] {
		if layer.get(key).isSet() {
			found = layer.get(key)
		}
	}
	return found
}

func poolOf(layers []*field) api.Pool {
	pool := api.Pool{Volumes: map[string]api.Volume{}}
	for _, role := range topmost(layers, "processRoles").items() {
		pool.Roles = append(pool.Roles, role.text())
	}
	if slices.Sort(pool.Roles); len(pool.Roles) == 0 {
		pool.Roles = []string{brokerRole}
	}
	for _, key := range []string{"kafkaHeapOpts", "kafkaJvmPerfOpts"} {
		readJavaOptions(topmost(layers, key), &pool)
	}
	mounts := map[string]string{}
	for _, layer := range layers {
		layer.get("image").drop("every node runs the cluster's version")
		for _, storage := range layer.get("storageConfigs").items() {
			mount := storage.get("mountPath")
			if !slices.Contains(pool.Roles, brokerRole) {
				storage.drop("a controller keeps its metadata in its own volume")
				continue
			}
			if mounts[mount.required()] == "" {
				mounts[mount.peek()] = unique(pool.Volumes, toLabel(mount.peek()))
			}
			name := mounts[mount.peek()]
			pool.Volumes[name] = api.Volume{}
			mount.change("it is the volume %s, in the node's own folder; give that a path to put it on a disk", name)
			size := storage.get("pvcSpec", "resources", "requests", "storage")
			size.drop("only a cloud makes disks; on one, give the volume %s size: %s", name, size.peek())
		}
	}
	return pool
}

func variablesOf(layers []*field) (entries []entry) {
	for _, layer := range layers {
		for _, item := range layer.get("envs").items() {
			if name := item.get("name").peek(); item.get("valueFrom").isSet() || looksSecret(name) || looksSecret(item.get("value").peek()) {
				item.drop("%s comes from Kubernetes or may hold a secret, and a pool's env is shown in plans", name)
			} else {
				entries = append(entries, entry{item.get("name").required(), item.get("value").text(), item})
			}
		}
	}
	return entries
}

func valuesOf(entries []entry) map[string]string {
	values := map[string]string{}
	for _, e := range entries {
		values[e.key] = e.value
	}
	return values
}

// addPool gives the pool the settings that all its brokers share, and each node the rest.
func (k *kafkaDraft) addPool(p *brokerPool) {
	path, pool := k.path+".pools."+p.name, p.pool
	k.trace(path, p.brokers[0])
	shared := valuesOf(p.settings[0])
	for _, settings := range p.settings {
		own := valuesOf(settings)
		maps.DeleteFunc(shared, func(key, value string) bool { found, set := own[key]; return !set || found != value })
	}
	var common []entry
	pool.Nodes = map[string]api.Tuning{}
	for i, settings := range p.settings {
		var own []entry
		for _, e := range settings {
			if _, isShared := shared[e.key]; isShared {
				common = append(common, e)
			} else {
				own = append(own, e)
			}
		}
		if node := p.name + "-" + strconv.Itoa(i+1); len(own) > 0 {
			pool.Nodes[node] = api.Tuning{Config: k.offer(path+".nodes."+node+".config", own)}
		}
	}
	pool.Count, pool.Config, pool.Env = len(p.brokers), k.offer(path+".config", common), k.offer(path+".env", p.env)
	if pool.Heap == "" && slices.Contains(pool.Roles, brokerRole) {
		p.brokers[0].change("the pool %s gets Drover's default heap, where Koperator gave 2Gi; to keep that, set its heap", p.name)
	}
	k.spec.Pools[p.name] = pool
}

// addControllers puts a quorum in ZooKeeper's place.
func (k *kafkaDraft) addControllers(spec *field) {
	const quorum = 3
	spec.get("kRaft").settle()
	spec.get("zkPath").drop("Kafka 4 runs without ZooKeeper")
	brokers := 0
	for _, pool := range k.spec.Pools {
		if brokers += pool.Count; slices.Contains(pool.Roles, controllerRole) {
			spec.get("zkAddresses").drop("Kafka 4 runs without ZooKeeper")
			return
		}
	}
	name, count := unique(k.spec.Pools, "controllers"), quorum
	if brokers == 1 {
		count = 1
	}
	k.spec.Pools[name] = api.Pool{Count: count, Roles: []string{controllerRole}}
	spec.get("zkAddresses").change("Kafka 4 runs without ZooKeeper, so the pool %s takes its place", name)
}
