package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

const (
	defaultPool  = "control"
	defaultCount = 3
	dataVolume   = "data"
)

// A review collects the problems of one spec.
type review struct{ driver.Review }

// Complete fills in the default pool, roles and networks, and checks what can be checked offline.
// Whether a program knows a setting, and likes its value, is left for it to say.
func (d *Driver) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	var r review
	r.checkVersion(spec.Version)
	r.checkSettings("config", spec.Config, true)
	if spec.Kafka != nil {
		r.Refuse("kafka", "is for the kind kafka, and this cluster is of kind kubernetes")
	}
	spec.Pools = maps.Clone(spec.Pools)
	if len(spec.Pools) == 0 {
		spec.Pools = map[string]api.Pool{defaultPool: {Count: defaultCount}}
	}
	for _, name := range sortedKeys(spec.Pools) {
		spec.Pools[name] = r.completePool("pools."+name, spec.Pools[name])
	}
	spec.Kubernetes = withDefaults(spec.Kubernetes)
	r.checkNetworks(spec)
	r.checkEndpoint(spec.Kubernetes.Endpoint)
	r.checkMetrics(spec)
	r.checkAddons(spec.Kubernetes.Addons)
	if countOf(spec, node.ControlPlane) == 0 {
		r.Refuse("pools", "there is no control plane; give a pool the role %s and a count of 1, or of 3 to survive a failure", node.ControlPlane)
	} else {
		r.Add(d.checkDatastore(spec)...)
	}
	return spec, slices.Concat(r.Problems, balancers().Check(spec), node.Check(spec))
}

func (r *review) checkVersion(text string) {
	version, err := model.ParseVersion(text)
	switch {
	case err != nil:
		r.Refuse("version", "%q is not a version; write MAJOR.MINOR.PATCH or MAJOR.MINOR, such as 1.34.3", text)
	case version.Series().Compare(series(oldestMinor)) < 0:
		r.Refuse("version", "Kubernetes %s is too old; use %s or newer", version, series(oldestMinor))
	case version.Major != major:
		r.Refuse("version", "there is no Kubernetes %s; the newest that Drover is tested with is %s", version, series(newestMinor))
	case version.Minor > newestMinor:
		r.Warn("version", "Kubernetes %s is newer than %s, the newest that Drover is tested with", version.Series(), series(newestMinor))
	}
}

func (r *review) completePool(path string, pool api.Pool) api.Pool {
	if pool.Heap != "" {
		r.Refuse(path+".heap", "is for Java, which Kubernetes does not run on")
	}
	if len(pool.JVMOptions) > 0 {
		r.Refuse(path+".jvmOptions", "is for Java, which Kubernetes does not run on")
	}
	pool.Roles = r.completeRoles(path, pool)
	control := slices.Contains(pool.Roles, node.ControlPlane)
	if bounds := pool.Autoscale; control && bounds != nil && bounds.Min < bounds.Max {
		r.Refuse(path+".autoscale", "a control plane does not come and go with the load; give it a count, and autoscale a pool with roles: [%s]", node.Worker)
	}
	for _, name := range sortedKeys(pool.Volumes) {
		switch {
		case !control:
			r.Refuse(path+".volumes."+name, "only a control plane has a volume, for etcd's data; for pods, add storage as an add-on")
		case name != dataVolume:
			r.Refuse(path+".volumes."+name, "a control plane keeps etcd's data in one volume; name it %q", dataVolume)
		}
	}
	if control {
		pool.Volumes = map[string]api.Volume{dataVolume: pool.Volumes[dataVolume]}
	}
	r.checkSettings(path+".config", pool.Config, control)
	for _, name := range sortedKeys(pool.Nodes) {
		r.checkSettings(path+".nodes."+name+".config", pool.Nodes[name].Config, control)
	}
	return pool
}

// completeRoles gives a pool without roles all that its machines can have, but for balancer.
func (r *review) completeRoles(path string, pool api.Pool) []string {
	local := cmp.Or(pool.Provider, api.LocalProvider) == api.LocalProvider
	switch {
	case len(pool.Roles) > 0:
	case local:
		return []string{node.ControlPlane}
	default:
		return []string{node.ControlPlane, node.Worker}
	}
	known := []string{node.ControlPlane, node.Worker, api.BalancerRole}
	for i, role := range pool.Roles {
		switch at := fmt.Sprintf("%s.roles.%d", path, i); {
		case !slices.Contains(known, role):
			r.Refuse(at, "Kubernetes has no role %q; %s", role, model.Suggest(role, known))
		case role == node.Worker && local:
			r.Refuse(at, "a worker needs a host of its own, and local machines share this computer; give the pool provider: sandbox, or a provider of the kind ssh")
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(pool.Roles)))
}

func (r *review) checkEndpoint(endpoint string) {
	if endpoint == "" {
		return
	}
	host, port, err := net.SplitHostPort(endpoint)
	number, _ := strconv.ParseUint(port, 10, 16)
	address, notAddress := netip.ParseAddr(host)
	usable := notAddress == nil && address.Zone() == "" && !address.IsUnspecified() || notAddress != nil && isDNSName(host)
	if err != nil || !usable || number == 0 || strconv.FormatUint(number, 10) != port {
		r.Refuse("kubernetes.endpoint", "%q is not HOST:PORT; write it in lower case and with no scheme, such as api.example.com:6443", endpoint)
	}
}

// checkMetrics leaves etcd's own two ports to its driver.
func (r *review) checkMetrics(spec api.Spec) {
	if spec.Metrics == nil {
		return
	}
	taken := node.Ports()
	maps.Copy(taken, map[int]string{apiPort: apiServer, controllerManagerPort: controllerManager, schedulerPort: scheduler})
	if user := taken[spec.Metrics.Port]; user != "" {
		r.Refuse("metrics.port", "is for etcd's metrics, and %d is taken by %s; choose another port, such as 2381", spec.Metrics.Port, user)
	}
}

func (r *review) checkAddons(addons map[string]*api.Secret) {
	for _, name := range sortedKeys(addons) {
		switch path := "kubernetes.addons." + name; {
		case !isDNSName(name) || strings.Contains(name, "."):
			r.Refuse(path, "%q is not a name; use up to 63 lower-case letters, digits and dashes", name)
		case addons[name] == nil:
			r.Refuse(path, "has no content; write {file: PATH}")
		}
	}
}

// countOf counts the nodes that have a role.
func countOf(spec api.Spec, role string) int {
	total := 0
	for _, pool := range spec.Pools {
		if slices.Contains(pool.Roles, role) {
			total += min(max(pool.Count, 0), api.MaxNodes+1)
		}
	}
	return total
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
