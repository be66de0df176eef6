package node

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
)

const (
	lowerAndDigits = "abcdefghijklmnopqrstuvwxyz0123456789"
	alphanumerics  = lowerAndDigits + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	keyAdvice      = "write NAME or DOMAIN/NAME, where NAME has at most 63 letters, digits, dashes, dots and underscores, and neither starts nor ends with a sign"
	valueAdvice    = "use at most 63 letters, digits, dashes, dots and underscores, and neither start nor end with a sign"
)

// Prefixes lists the prefixes of the config keys that Check answers for, without their dots.
func Prefixes() []string { return []string{Kubelet, KubeProxy, CoreDNS} }

type review struct {
	driver.Review
	domain string
}

func sortedKeys[V any](of map[string]V) []string { return slices.Sorted(maps.Keys(of)) }

// Check checks all that only workers use: the settings under Prefixes, what pools put on their
// Nodes, images and the proxy. Paths are relative to the spec.
func Check(spec api.Spec) []api.Problem {
	own := cmp.Or(spec.Kubernetes, &api.Kubernetes{})
	r := &review{domain: cmp.Or(own.Domain, "cluster.local")}
	r.checkSettings("config", spec.Config)
	for _, name := range sortedKeys(spec.Pools) {
		path, pool := "pools."+name, spec.Pools[name]
		r.checkSettings(path+".config", pool.Config)
		for _, node := range sortedKeys(pool.Nodes) {
			r.checkSettings(path+".nodes."+node+".config", pool.Nodes[node].Config)
		}
		r.checkPool(path, pool)
	}
	if own.Images != nil {
		r.checkImages("kubernetes.images", *own.Images)
	}
	if own.Proxy != nil {
		r.checkProxy("kubernetes.proxy", *own.Proxy)
	}
	return r.Problems
}

func (r *review) checkSettings(path string, settings map[string]string) {
	for _, key := range sortedKeys(settings) {
		var err error
		switch prefix, name, _ := strings.Cut(key, "."); prefix {
		case Kubelet:
			err = setKubelet(kube.Object{}, name, settings[key])
			if field, _, _ := strings.Cut(name, "."); err == nil && kubeletFields()[field] == unlisted {
				r.Warn(path+"."+key, "Drover does not know the kubelet setting %q, and passes it on; a kubelet that lacks it ignores it", name)
			}
		case KubeProxy:
			err = checkKubeProxy(name, settings[key])
		case CoreDNS:
			err = checkCoreDNS(name, settings[key], r.domain)
		}
		if err != nil {
			r.Refuse(path+"."+key, "%v", err)
		}
	}
}

func (r *review) checkPool(path string, pool api.Pool) {
	if len(pool.Roles) > 0 && !slices.Contains(pool.Roles, Worker) && len(pool.Labels)+len(pool.Annotations)+len(pool.Taints) > 0 {
		r.Warn(path, "only workers have Node objects, so this pool's labels, annotations and taints do nothing")
	}
	for _, key := range sortedKeys(pool.Labels) {
		r.checkPair(path+".labels."+key, key, pool.Labels[key])
		if slices.Contains([]string{poolLabel, "kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/arch"}, key) {
			r.Refuse(path+".labels."+key, "every Node gets this label by itself; remove it")
		}
	}
	size := 0
	for _, key := range sortedKeys(pool.Annotations) {
		r.checkPair(path+".annotations."+key, key, "")
		if strings.HasPrefix(key, ownPrefix) {
			r.Refuse(path+".annotations."+key, "the prefix %s is Drover's own; choose another", ownPrefix)
		}
		size += len(key) + len(pool.Annotations[key])
	}
	if size > 200<<10 {
		r.Refuse(path+".annotations", "they hold more than the 200 KiB that a Node has room for; shorten them")
	}
	effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	for i, taint := range pool.Taints {
		at := path + ".taints." + strconv.Itoa(i)
		r.checkPair(at, taint.Key, taint.Value)
		switch {
		case !slices.Contains(effects, taint.Effect):
			r.Refuse(at+".effect", "%q is not an effect; choose from %s", taint.Effect, strings.Join(effects, ", "))
		case strings.HasPrefix(taint.Key, ownPrefix):
			r.Refuse(at+".key", "the prefix %s is Drover's own; choose another", ownPrefix)
		case strings.HasPrefix(taint.Key, "node.kubernetes.io/"):
			r.Refuse(at+".key", "Kubernetes sets and clears the taints under node.kubernetes.io by itself; choose another key")
		case slices.ContainsFunc(pool.Taints[:i], func(other api.Taint) bool { return other.Key == taint.Key && other.Effect == taint.Effect }):
			r.Refuse(at, "an earlier taint has the same key and effect; remove one")
		}
	}
}

func (r *review) checkPair(path, key, value string) {
	domain, name, qualified := strings.Cut(key, "/")
	if !qualified {
		name = key
	}
	if qualified && !isSubdomain(domain) || !isWord(name, alphanumerics, "-_.") {
		r.Refuse(path, "%q is not a key that Kubernetes takes; %s", key, keyAdvice)
	}
	if value != "" && !isWord(value, alphanumerics, "-_.") {
		r.Refuse(path, "%q is not a value that Kubernetes takes; %s", value, valueAdvice)
	}
}

// isWord reports whether text is 1 to 63 letters, with signs only between them.
func isWord(text, letters, signs string) bool {
	return text != "" && len(text) <= 63 && strings.Trim(text, letters+signs) == "" && strings.Trim(text, signs) == text
}

func isSubdomain(text string) bool {
	return len(text) <= 253 && !slices.ContainsFunc(strings.Split(text, "."), func(part string) bool { return !isWord(part, lowerAndDigits, "-") })
}

func isRegistry(text string) bool {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return isSubdomain(text)
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil && isSubdomain(host)
}

func (r *review) checkImages(path string, images api.Images) {
	if strings.Trim(images.Pause, alphanumerics+"-_./:@") != "" {
		r.Refuse(path+".pause", "%q is not the name of an image; write it as REGISTRY/NAME:TAG", images.Pause)
	}
	for _, registry := range sortedKeys(images.Mirrors) {
		at, mirrors := path+".mirrors."+registry, images.Mirrors[registry]
		switch {
		case !isRegistry(registry):
			r.Refuse(at, "%q is not a registry; write its host as images name it, with any port, such as registry.example:5000", registry)
		case len(mirrors) == 0:
			r.Refuse(at, "the list is empty; give a mirror's URL, or remove the registry")
		}
		for i, mirror := range mirrors {
			r.checkURL(at+"."+strconv.Itoa(i), mirror)
			if slices.Contains(mirrors[:i], mirror) {
				r.Refuse(at+"."+strconv.Itoa(i), "it is in the list already; remove one")
			}
		}
	}
	for _, name := range sortedKeys(images.Archives) {
		switch at, source := path+".archives."+name, images.Archives[name]; {
		case !isWord(name, lowerAndDigits, "-") || len(name) > 40:
			r.Refuse(at, "%q cannot name an archive; use up to 40 lower-case letters, digits and dashes", name)
		case source == nil || source.Path == "" && source.URL == "":
			r.Refuse(at, "an archive comes from a file; write {path: FILE} or {url: URL, sha256: SUM}")
		}
	}
}

// checkURL never repeats the text, which may hold a password.
func (r *review) checkURL(path, text string) {
	switch address, err := url.Parse(text); {
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		r.Refuse(path, "it is not a URL that starts with http:// or https://; write one such as https://host.example:3128")
	case strings.Contains(text, "@"): // A password with # or / in it parses as something else.
		r.Refuse(path, "a user or password here would show in plans and in history; let the hosts in by their addresses instead")
	}
}

func (r *review) checkProxy(path string, proxy api.Proxy) {
	if proxy.HTTP != "" {
		r.checkURL(path+".http", proxy.HTTP)
	}
	if proxy.HTTPS != "" {
		r.checkURL(path+".https", proxy.HTTPS)
	}
	for i, name := range proxy.NoProxy {
		if name == "" || strings.Trim(name, alphanumerics+"-_./:*[]") != "" {
			r.Refuse(path+".noProxy."+strconv.Itoa(i), "%q is not one name, address or network; write each as an entry of its own, such as .corp.example or 10.0.0.0/8", name)
		}
	}
}
