package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/model"
)

const (
	defaultPool  = "main"
	defaultCount = 3

	brokerHeap, controllerHeap = "1Gi", "512Mi"
	leastHeapMiB               = 128
)

// A review collects the problems of one spec.
type review struct{ driver.Review }

// Complete fills in the default pool, roles, heap, volumes and listener, and checks what can be
// checked offline. Whether Kafka likes a setting's value is left for Kafka to say.
func (*Driver) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	var r review
	r.checkVersion(spec.Version)
	r.checkSettings("config", spec.Config)

	spec.Pools = maps.Clone(spec.Pools)
	if len(spec.Pools) == 0 {
		spec.Pools = map[string]api.Pool{defaultPool: {Count: defaultCount}}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Pools)) {
		spec.Pools[name] = r.completePool("pools."+name, spec.Pools[name])
	}
	r.checkLayout(spec.Pools)
	spec.Kafka = completeListeners(spec.Kafka)
	r.checkListeners(spec)
	return spec, append(r.Problems, catalog.Check(spec)...)
}

func (r *review) checkVersion(text string) {
	version, err := model.ParseVersion(text)
	switch {
	case err != nil:
		r.Refuse("version", "%v", err)
	case version.Series().Compare(series(oldestMinor)) < 0:
		r.Refuse("version", "Kafka %s is too old; use %s or newer", version, series(oldestMinor))
	case version.Major != major:
		r.Refuse("version", "Drover cannot run Kafka %s; the newest that it is tested with is %s", version, series(newestMinor))
	case version.Minor > newestMinor:
		r.Warn("version", "Kafka %s is newer than %s, the newest that Drover is tested with", version.Series(), series(newestMinor))
	}
}

func (r *review) completePool(path string, pool api.Pool) api.Pool {
	roles := []string{Broker, Controller}
	for i, role := range pool.Roles {
		if !slices.Contains(roles, role) {
			r.Refuse(fmt.Sprintf("%s.roles.%d", path, i), "Kafka has no role %q; %s", role, model.Suggest(role, roles))
		}
	}
	if len(pool.Roles) > 0 {
		// Nodes are replaced when their roles differ, so the order in the file must not count.
		roles = slices.Compact(slices.Sorted(slices.Values(pool.Roles)))
	}
	pool.Roles = roles
	pool.Volumes = r.completeVolumes(path+".volumes", pool)

	if pool.Heap == "" {
		pool.Heap = controllerHeap
		if slices.Contains(roles, Broker) {
			pool.Heap = brokerHeap
		}
	}
	if size, ok := heapMiB(pool.Heap); !ok {
		r.Refuse(path+".heap", "%q is not a heap size; write a whole number of Mi or Gi, such as 512Mi or 6Gi", pool.Heap)
	} else if size < leastHeapMiB {
		r.Refuse(path+".heap", "Kafka cannot run in %s; give it at least %dMi", pool.Heap, leastHeapMiB)
	}
	r.checkJVMOptions(path+".jvmOptions", pool.JVMOptions)
	r.checkSettings(path+".config", pool.Config)
	for _, node := range slices.Sorted(maps.Keys(pool.Nodes)) {
		r.checkSettings(path+".nodes."+node+".config", pool.Nodes[node].Config)
	}
	for _, name := range []string{"KAFKA_HEAP_OPTS", "KAFKA_JVM_PERFORMANCE_OPTS", "KAFKA_OPTS"} {
		if _, set := pool.Env[name]; set {
			r.Refuse(path+".env."+name, "only Kafka's start script reads this, and Drover runs Java itself; use heap and jvmOptions")
		}
	}
	return pool
}

func (r *review) completeVolumes(path string, pool api.Pool) map[string]api.Volume {
	volumes := map[string]api.Volume{metadataVolume: {}}
	maps.Copy(volumes, pool.Volumes)
	data := dataVolumes(volumes)
	switch {
	case slices.Contains(pool.Roles, Broker) && len(data) == 0:
		volumes[defaultVolume] = api.Volume{}
	case !slices.Contains(pool.Roles, Broker) && len(data) > 0:
		r.Refuse(path+"."+data[0], "a controller keeps only metadata; name its one volume %q", metadataVolume)
	}
	return volumes
}

// heapMiB reads Kubernetes's way of writing a size, and Java's.
func heapMiB(text string) (int, bool) {
	digits := strings.TrimRight(text, "MGmgiB")
	number, err := strconv.ParseUint(digits, 10, 20)
	switch text[len(digits):] {
	case "Mi", "MiB", "M", "m":
		return int(number), err == nil
	case "Gi", "GiB", "G", "g":
		return int(number) << 10, err == nil
	}
	return 0, false
}

func (r *review) checkJVMOptions(path string, options []string) {
	for i, option := range options {
		at := path + "." + strconv.Itoa(i)
		name, _, _ := strings.Cut(option, "=")
		switch {
		case !strings.HasPrefix(option, "-") || strings.ContainsAny(option, "\x00\n") || strings.Contains(option, " -"):
			r.Refuse(at, "%q is not one option; give each its own entry, with any value after an = sign", option)
		case strings.HasPrefix(option, "-Xmx"):
			r.Refuse(at, "set the size of the heap with the pool's heap field")
		case slices.Contains([]string{"-cp", "-classpath", "--class-path", "-jar", "-m", "--module"}, name):
			r.Refuse(at, "Drover chooses what Java runs; to add libraries, give the cluster a source that has them in libs")
		}
	}
}

func (r *review) checkLayout(pools map[string]api.Pool) {
	path := "pools"
	for name := range pools {
		if len(pools) == 1 {
			path = "pools." + name + ".count"
		}
	}
	controllers := countRole(pools, Controller)
	switch {
	case controllers == 0:
		r.Refuse(path, "Kafka needs at least 1 node with the role controller, and 3 to survive a failure")
	case controllers%2 == 0:
		r.Warn(path, "%d controllers survive no more failures than %d; use an odd number", controllers, controllers-1)
	}
	if countRole(pools, Broker) == 0 {
		r.Refuse(path, "Kafka needs at least 1 node with the role broker; to remove the cluster, use drover destroy")
	}
	r.checkRacks(pools)
	r.Add(driver.CheckVoters(pools, Controller)...)
}

// checkRacks warns of brokers without a zone among brokers that have one.
func (r *review) checkRacks(pools map[string]api.Pool) {
	var with, without string
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		switch pool := pools[name]; {
		case pool.Count <= 0 || !slices.Contains(pool.Roles, Broker):
		case len(pool.Zones) > 0:
			with = name
		default:
			without = name
		}
	}
	if with != "" && without != "" {
		r.Warn("pools."+without, "its brokers have no zone and those of %s do, so Kafka takes them for one more rack; give it zones", with)
	}
}

func countRole(pools map[string]api.Pool, role string) int {
	total := 0
	for _, pool := range pools {
		if slices.Contains(pool.Roles, role) {
			total += max(pool.Count, 0)
		}
	}
	return total
}

func completeListeners(given *api.Kafka) *api.Kafka {
	var kafka api.Kafka
	if given != nil {
		kafka = *given
	}
	kafka.Listeners = maps.Clone(kafka.Listeners)
	if len(kafka.Listeners) == 0 {
		kafka.Listeners = map[string]api.Listener{defaultListener: {Port: defaultPort}}
	}
	for name, l := range kafka.Listeners {
		l.Security = cmp.Or(l.Security, api.SecurityMTLS)
		kafka.Listeners[name] = l
	}
	return &kafka
}

func (r *review) checkListeners(spec api.Spec) {
	taken := map[int]string{controllerPort: "the controllers", replicationPort: "replication between brokers"}
	claim := func(path, user string, port int) {
		switch {
		case port < 1 || port > highestPort:
			r.Refuse(path, "%d is not a port; choose one from 1 to %d, such as %d", port, highestPort, defaultPort)
		case taken[port] != "":
			r.Refuse(path, "port %d is used by %s; choose another", port, taken[port])
		default:
			taken[port] = user
		}
	}
	for _, l := range listenersOf(spec) {
		path := "kafka.listeners." + l.name
		claim(path+".port", "listener "+l.name, l.Port)
		r.checkListener(path, l, spec)
	}
	if metrics := spec.Metrics; metrics != nil && taken[metrics.Port] != "" {
		claim("metrics.port", "metrics", metrics.Port)
	}
}

func (r *review) checkListener(path string, l listener, spec api.Spec) {
	switch {
	case l.name == controllerListener || l.name == replicationListener:
		r.Refuse(path, "nodes speak to each other on a listener named %q; choose another name", l.name)
	case !isHostName(l.name) || strings.Contains(l.name, ".") || l.name != strings.ToLower(l.name):
		r.Refuse(path, "%q is not a name; use lower-case letters, digits and inner hyphens", l.name)
	}
	kinds := []string{string(api.SecurityPlaintext), string(api.SecurityTLS), string(api.SecurityMTLS), string(api.SecuritySCRAM)}
	if !slices.Contains(kinds, string(l.Security)) {
		r.Refuse(path+".security", "%q is not a kind of listener; %s", l.Security, model.Suggest(string(l.Security), kinds))
	}
	if l.anonymous() && len(spec.Kafka.Users) > 0 && anonymousIsSuper(spec) {
		r.Warn(path+".security", "anyone who reaches this listener may do anything, whatever the users' grants; to limit that, declare a user with the principal %s", anonymous)
	}
	if l.Advertise == "" {
		return
	}
	if template, err := parseAdvertise(l.Advertise); err != nil {
		r.Refuse(path+".advertise", "%v", err)
	} else if template.shared() && countRole(spec.Pools, Broker) > 1 {
		r.Refuse(path+".advertise", "clients connect to each broker, so each needs an address of its own; use {node}, {id} or a port such as {19000+id}")
	}
}
