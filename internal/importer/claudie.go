package importer

import (
	"cmp"
	"maps"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A claudie is one InputManifest. Its providers, pools and roles are by name.
type claudie struct {
	*draft
	providers, dynamic, static, roles map[string]*field
}

// A kubeDraft is one of its clusters.
type kubeDraft struct {
	*claudie
	path string
	spec api.Spec
	// made holds the pools with Nodes that each of Claudie's has become.
	made map[string][]string
}

func (d *draft) addClaudie(object *field) {
	spec, name := object.get("spec"), object.get("metadata", "name")
	if d.manifest.Name == "" {
		d.manifest.Name = labelFor(name.required(), name)
	} else {
		name.drop("its clusters join the manifest %s", d.manifest.Name)
	}
	c := &claudie{
		draft: d, providers: byName(spec.get("providers")), roles: byName(spec.get("loadBalancers", "roles")),
		dynamic: byName(spec.get("nodePools", "dynamic")), static: byName(spec.get("nodePools", "static")),
	}
	clusters := map[string]*kubeDraft{}
	for _, cluster := range spec.get("kubernetes", "clusters").items() {
		clusters[cluster.get("name").required()] = c.readCluster(cluster)
	}
	if len(clusters) == 0 {
		spec.get("kubernetes", "clusters").refuse("lists no cluster, so there is nothing to import; add one")
	}
	for _, front := range spec.get("loadBalancers", "clusters").items() {
		if k, found := resolve(front.get("targetedK8s"), "cluster", clusters); found {
			k.readFront(front)
		}
	}
	for _, k := range clusters {
		d.manifest.Clusters[strings.TrimPrefix(k.path, "clusters.")] = k.spec
	}
	for _, defined := range []map[string]*field{c.providers, c.dynamic, c.static, c.roles} {
		for name, definition := range defined {
			if !definition.opened && !definition.settled {
				definition.drop("nothing in the manifest uses %s", name)
			}
		}
	}
}

// resolve follows a reference by name.
func resolve[V any](reference *field, what string, defined map[string]V) (V, bool) {
	found, ok := defined[reference.required()]
	if !ok {
		reference.refuse("there is no %s %q; %s", what, reference.peek(), model.Suggest(reference.peek(), slices.Sorted(maps.Keys(defined))))
	}
	return found, ok
}

func (c *claudie) readCluster(cluster *field) *kubeDraft {
	path := c.claimCluster(cluster.get("name").required(), cluster.get("name"))
	version := cluster.get("version")
	k := &kubeDraft{claudie: c, path: path, made: map[string][]string{}, spec: api.Spec{
		Kind: "kubernetes", Version: c.version("kubernetes", version.required(), version), Network: api.WireGuard,
		Pools: map[string]api.Pool{}, Balancers: map[string]api.Balancer{},
	}}
	c.trace(path+".version", version)
	c.trace(path+".pools", cluster.get("pools"))
	cluster.get("network").drop("the mesh carries the nodes' own addresses, and needs no range")
	for _, reference := range cluster.get("pools", "control").items() {
		k.addPool(reference, "control")
	}
	for _, reference := range cluster.get("pools", "compute").items() {
		k.addPool(reference, "compute")
	}
	k.readProxy(cluster.get("installationProxy"))
	k.widenPodNetwork(cluster.get("pools"))
	return k
}

// widenPodNetwork gives a /24 to each of more nodes than the default network has room for.
func (k *kubeDraft) widenPodNetwork(pools *field) {
	const nodeBits, defaultRoom = 24, 256
	nodes := 0
	for _, pool := range k.spec.Pools {
		if nodes += pool.Count; pool.Autoscale != nil {
			nodes += pool.Autoscale.Max
		}
	}
	if nodes <= defaultRoom || nodes > api.MaxNodes {
		return
	}
	k.spec.Kubernetes = cmp.Or(k.spec.Kubernetes, &api.Kubernetes{})
	k.spec.Kubernetes.PodNetwork = netip.PrefixFrom(netip.MustParseAddr("10.244.0.0"), nodeBits-bits.Len(uint(nodes))).Masked().String()
	pools.part("podNetwork").change("the pools may reach %d nodes, so the pods' network is %s", nodes, k.spec.Kubernetes.PodNetwork)
}

// addPool makes a pool from one of Claudie's, which are patterns that each use copies. It returns its name.
func (k *kubeDraft) addPool(reference *field, use string) (string, bool) {
	definition, static := k.static[reference.required()]
	if !static {
		var found bool
		if definition, found = resolve(reference, "node pool", k.dynamic); !found {
			return "", false
		}
	}
	given := definition.get("name")
	label := labelFor(given.text(), given)
	name := unique(k.spec.Pools, label, label+"-"+use)
	if name != label {
		reference.change("this use of the pool is called %s", name)
	}
	path := k.path + ".pools." + name
	k.trace(path, definition)
	var pool api.Pool
	if static {
		pool = k.staticPool(definition)
	} else {
		pool = k.dynamicPool(definition, use == api.BalancerRole)
	}
	switch use {
	case api.BalancerRole:
		pool.Roles = []string{api.BalancerRole}
		for _, key := range []string{"labels", "annotations", "taints"} {
			definition.get(key).drop("the pool %s only runs balancers, and has no Node objects", name)
		}
	case "control":
		// As in Claudie, they are Nodes that take no ordinary pods.
		pool.Roles = []string{"control-plane", "worker"}
		k.readNodeFields(definition, path, &pool)
		if reserved := (api.Taint{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}); !slices.Contains(pool.Taints, reserved) {
			pool.Taints = append(pool.Taints, reserved)
		}
	default:
		pool.Roles = []string{"worker"}
		k.readNodeFields(definition, path, &pool)
	}
	if use != api.BalancerRole {
		k.made[given.peek()] = append(k.made[given.peek()], name)
	}
	if pool.Autoscale != nil && use != "compute" {
		pool.Autoscale, pool.Count = nil, max(pool.Autoscale.Min, 1)
		definition.get("autoscaler").change("only workers scale by themselves, so the pool %s has a count of %d", name, pool.Count)
	}
	k.spec.Pools[name] = pool
	return name, true
}

func (k *kubeDraft) readNodeFields(definition *field, path string, pool *api.Pool) {
	pool.Labels = k.offer(path+".labels", entriesOf(definition.get("labels")))
	pool.Annotations = k.offer(path+".annotations", entriesOf(definition.get("annotations")))
	for i, taint := range definition.get("taints").items() {
		pool.Taints = append(pool.Taints, api.Taint{Key: taint.get("key").required(), Value: taint.get("value").text(), Effect: taint.get("effect").required()})
		k.trace(path+".taints."+strconv.Itoa(i), taint)
	}
}

// readProxy follows Claudie, whose default mode uses the proxy only with machines at Hetzner.
func (k *kubeDraft) readProxy(proxy *field) {
	mode, endpoint := proxy.get("mode").oneOf("default", "on", "off"), proxy.get("endpoint")
	atHetzner := slices.ContainsFunc(slices.Collect(maps.Values(k.spec.Pools)), func(pool api.Pool) bool {
		return k.manifest.Providers[pool.Provider].Kind == api.HetznerProvider
	})
	switch {
	case mode == "off" || mode == "default" && !atHetzner:
		for _, key := range []string{"endpoint", "noProxy"} {
			proxy.get(key).drop("the mode leaves the proxy unused")
		}
	case endpoint.peek() == "":
		proxy.drop("it stood for Claudie's public proxy; to pull images through one, set kubernetes.proxy")
	case strings.Contains(endpoint.peek(), "@"):
		proxy.drop("its endpoint holds a password, which plans would show; set kubernetes.proxy without one")
	default:
		direct := strings.FieldsFunc(proxy.get("noProxy").text(), func(r rune) bool { return r == ',' || r == ' ' })
		k.spec.Kubernetes = &api.Kubernetes{Proxy: &api.Proxy{HTTP: endpoint.text(), HTTPS: endpoint.text(), NoProxy: direct}}
		k.trace(k.path+".kubernetes.proxy", proxy)
	}
}
