package kubernetes

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

const nodeRestriction = "NodeRestriction"

// checkSettings checks each key's prefix, and the settings of this package's own members. Control
// says whether they apply to any control node.
func (r *review) checkSettings(path string, settings map[string]string, control bool) {
	ours := []string{apiServer, controllerManager, scheduler, etcd.Role}
	prefixes := slices.Concat(ours, node.Prefixes())
	for _, key := range sortedKeys(settings) {
		at := path + "." + key
		switch component, name, dotted := strings.Cut(key, "."); {
		case !dotted:
			r.Refuse(at, "%q names no component; write COMPONENT.NAME, such as apiserver.max-requests-inflight, with one of %s", key, strings.Join(prefixes, ", "))
		case !slices.Contains(prefixes, component):
			r.Refuse(at, "there is no component %q; %s", component, suggestComponent(component, prefixes))
		case !slices.Contains(ours, component):
		case !control:
			r.Refuse(at, "the pool's nodes run no %s; set it for the cluster, or for a pool with the role %s", component, node.ControlPlane)
		case component != etcd.Role:
			r.checkFlag(at, component, name, settings[key])
		}
	}
}

func suggestComponent(name string, choices []string) string {
	if bare := strings.TrimPrefix(name, "kube-"); slices.Contains(choices, bare) {
		name = bare
	}
	return model.Suggest(name, choices)
}

func (r *review) checkFlag(path, component, name, value string) {
	// Kubernetes reads an underscore in a flag as a dash, which would get past the list of owned ones.
	tidy := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(name, "- ")), "_", "-")
	switch instead := owned(component, name); {
	case tidy == "" || strings.Trim(tidy, "abcdefghijklmnopqrstuvwxyz0123456789-") != "":
		r.Refuse(path, "%q is not the name of a setting; use the program's flag names without the dashes in front", name)
	case tidy != name:
		r.Refuse(path, "%q is not the name of a setting; did you mean %q?", name, tidy)
	case instead != "":
		r.Refuse(path, "%s cannot be set: %s", name, instead)
	case strings.ContainsRune(value, 0):
		r.Refuse(path, "the value holds a NUL character, which cannot be passed to a program; remove it")
	case name == "disable-admission-plugins" && slices.Contains(strings.Split(value, ","), nodeRestriction):
		r.Refuse(path, "%s stays on, because it keeps a node from acting for others; take it off the list", nodeRestriction)
	}
}

// owned says what to do in place of a flag that Drover must control. It is empty for any other.
func owned(component, name string) string {
	switch name {
	case "bind-address", "advertise-address", "secure-port":
		return "members listen on their node's address, on their usual ports; for another address, use a balancer or kubernetes.endpoint"
	case "tls-cert-file", "tls-private-key-file", "cert-dir", "root-ca-file", "cluster-signing-cert-file", "cluster-signing-key-file",
		"kubelet-certificate-authority", "kubelet-client-certificate", "kubelet-client-key",
		"proxy-client-cert-file", "proxy-client-key-file", "requestheader-client-ca-file", "requestheader-allowed-names":
		return "Drover issues the certificates; use tls.names for more names, and tls.ca for your own CA"
	case "client-ca-file":
		return "use tls.ca for your own CA, and tls.trust to let in the clients of others"
	case "service-account-issuer", "service-account-key-file", "service-account-signing-key-file", "service-account-private-key-file":
		return "Drover keeps the key and the issuer, so that tokens stay valid through every change; remove it"
	case "etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "etcd-prefix", "etcd-servers-overrides":
		return "Drover runs etcd and backs it up; its settings are etcd.NAME"
	case "encryption-provider-config":
		return "Drover encrypts secrets with a key that it keeps with each backup; remove it"
	case "authorization-mode", "authorization-config":
		return "nodes and controllers need Node and RBAC authorization; remove it"
	case "anonymous-auth":
		return "balancers and workers check /readyz without credentials; remove it"
	case "service-cluster-ip-range":
		return "use " + servicePath
	case "cluster-cidr", "allocate-node-cidrs", "node-cidr-mask-size", "node-cidr-mask-size-ipv4":
		return "Drover gives each node a /24 of " + podPath
	case "kubeconfig", "master", "authentication-kubeconfig", "authorization-kubeconfig":
		return "the " + component + " calls the API server on its own node; remove it"
	case "leader-elect", "leader-elect-resource-name", "leader-elect-resource-namespace":
		return "only one " + component + " may act at a time, also while a node is replaced; remove it"
	case "version", "help", "write-config-to":
		return "the program would print and exit; to choose a release, use the cluster's version field"
	}
	return ""
}

// settingsOf returns the user's settings for one component of a node, without their prefix.
func settingsOf(target *model.Target, n model.Node, component string) map[string]string {
	pool := target.Pool(n.Pool)
	settings := withPrefix(target.Spec.Config, component)
	maps.Copy(settings, withPrefix(pool.Config, component))
	maps.Copy(settings, withPrefix(pool.Nodes[n.Name].Config, component))
	return settings
}

func withPrefix(settings map[string]string, component string) map[string]string {
	found := map[string]string{}
	for key, value := range settings {
		if name, ok := strings.CutPrefix(key, component+"."); ok {
			found[name] = value
		}
	}
	return found
}

// tuningOf returns the part of a spec that goes with a version: its source and its settings.
func tuningOf(spec api.Spec) api.Spec {
	tuning := api.Spec{Source: spec.Source, Config: spec.Config, Pools: map[string]api.Pool{}}
	for name, pool := range spec.Pools {
		tuning.Pools[name] = api.Pool{Config: pool.Config, Nodes: pool.Nodes}
	}
	return tuning
}

// settingsDigest changes with any of the spec's settings, and with nothing else.
func settingsDigest(spec api.Spec) string {
	tuning := tuningOf(spec)
	tuning.Source = nil
	maps.DeleteFunc(tuning.Pools, func(_ string, pool api.Pool) bool { return len(pool.Config)+len(pool.Nodes) == 0 })
	return model.Digest(tuning)
}

// tuned returns the view with another tuning in its spec.
func tuned(view *model.View, tuning api.Spec) *model.View {
	other := *view
	spec := &other.Target.Spec
	spec.Source, spec.Config, spec.Pools = tuning.Source, tuning.Config, maps.Clone(spec.Pools)
	for name, was := range tuning.Pools {
		if pool, kept := spec.Pools[name]; kept {
			pool.Config, pool.Nodes = was.Config, was.Nodes
			spec.Pools[name] = pool
		}
	}
	return &other
}
