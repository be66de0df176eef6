package node

import (
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func requireProblem(t *testing.T, spec api.Spec, path, says string) {
	t.Helper()
	problems := Check(spec)
	if says == "" && len(problems) == 0 {
		return
	}
	if len(problems) != 1 || says == "" || problems[0].Path != path || !strings.Contains(problems[0].Message, says) {
		t.Errorf("%s: got %v, want %q", path, problems, says)
	}
}

func TestSettingsAreChecked(t *testing.T) {
	for _, test := range [][3]string{
		{"kubelet.maxPods", "200", ""},
		{"kubelet.maxPods", "many", "not a whole number"},
		{"kubelet.max-pods", "200", `did you mean "maxPods"`},
		{"kubelet.", "1", "not the name of a setting"},
		{"kubelet.readOnlyPort", "10255", "cannot be set"},
		{"kubelet.authentication.anonymous.enabled", "true", "cannot be set"},
		{"kubelet.evictionHard", "1Gi", "kubelet.evictionHard.KEY"},
		{"kubelet.maxPods.x", "1", "as a whole"},
		{"kubelet.featureGates.A", "yes", "true or false"},
		{"kubelet.logging", "", "JSON"},
		{"kubelet.fromTheFuture", "1", "passes it on"},
		{"kube-proxy.proxy-mode", "nftables", ""},
		{"kube-proxy.proxy-mode", "ipvs", "iptables or nftables"},
		{"kube-proxy.--v", "2", "without the dashes"},
		{"kube-proxy.cluster-cidr", "10.0.0.0/8", "kubernetes.podNetwork"},
		{"coredns.forward", "192.0.2.53, [2001:db8::1]:5353", ""},
		{"coredns.forward", "dns.test {", "not a resolver"},
		{"coredns.stub.corp.test", "192.0.2.53", ""},
		{"coredns.stub.local", "192.0.2.53", "own domain"},
		{"coredns.cahce", "5", `did you mean "cache"`},
		{"apiserver.anything", "1", ""},
	} {
		config := map[string]string{test[0]: test[1]}
		requireProblem(t, api.Spec{Config: config}, "config."+test[0], test[2])
		pools := map[string]api.Pool{"p": {Nodes: map[string]api.Tuning{"p-1": {Config: config}}}}
		requireProblem(t, api.Spec{Pools: pools}, "pools.p.nodes.p-1.config."+test[0], test[2])
	}
}

func TestPoolsAreChecked(t *testing.T) {
	taint := api.Taint{Key: "a", Effect: "NoSchedule"}
	for _, test := range []struct {
		pool       api.Pool
		path, says string
	}{
		{api.Pool{Labels: map[string]string{"node-role.kubernetes.io/gpu": ""}, Taints: []api.Taint{taint}}, "", ""},
		{api.Pool{Labels: map[string]string{"a": "b,c=d"}}, "labels.a", "not a value"},
		{api.Pool{Labels: map[string]string{"a/b/c": ""}}, "labels.a/b/c", "not a key"},
		{api.Pool{Labels: map[string]string{"kubernetes.io/hostname": "a"}}, "labels.kubernetes.io/hostname", "by itself"},
		{api.Pool{Annotations: map[string]string{"drover/drain": ""}}, "annotations.drover/drain", "Drover's own"},
		{api.Pool{Taints: []api.Taint{{Key: "a", Effect: "Never"}}}, "taints.0.effect", "not an effect"},
		{api.Pool{Taints: []api.Taint{taint, taint}}, "taints.1", "same key and effect"},
	} {
		requireProblem(t, api.Spec{Pools: map[string]api.Pool{"p": test.pool}}, "pools.p."+test.path, test.says)
	}
}

func TestImagesAndProxiesAreChecked(t *testing.T) {
	mirrors := func(registry string, urls ...string) api.Kubernetes {
		return api.Kubernetes{Images: &api.Images{Mirrors: map[string][]string{registry: urls}}}
	}
	for _, test := range []struct {
		own        api.Kubernetes
		path, says string
	}{
		{mirrors("a.test:5000", "https://b.test/v2/a"), "", ""},
		{mirrors("../a", "https://b.test"), "images.mirrors.../a", "not a registry"},
		{mirrors("a.test", "b.test"), "images.mirrors.a.test.0", "not a URL"},
		{api.Kubernetes{Images: &api.Images{Pause: "a b"}}, "images.pause", "not the name of an image"},
		{api.Kubernetes{Images: &api.Images{Archives: map[string]*api.Source{"a": {Kind: api.SourceRelease}}}}, "images.archives.a", "from a file"},
		{api.Kubernetes{Images: &api.Images{Archives: map[string]*api.Source{"../a": {Path: "a"}}}}, "images.archives.../a", "cannot name"},
		{api.Kubernetes{Proxy: &api.Proxy{HTTPS: "http://me:hush@b.test"}}, "proxy.https", "password"},
		{api.Kubernetes{Proxy: &api.Proxy{HTTPS: "http://me:12#hush@b.test"}}, "proxy.https", "password"},
		{api.Kubernetes{Proxy: &api.Proxy{NoProxy: []string{"a,b"}}}, "proxy.noProxy.0", "entry of its own"},
	} {
		requireProblem(t, api.Spec{Kubernetes: &test.own}, "kubernetes."+test.path, test.says)
	}
}
