package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

func TestDefaults(t *testing.T) {
	spec, problems := New().Complete(api.Spec{Kind: "kubernetes", Version: "1.34"})
	equal(t, "problems", len(problems), 0)
	equal(t, "the layout", fmt.Sprint(spec.Pools["control"].Count, spec.Pools["control"].Roles), "3 [control-plane]")
	again, _ := New().Complete(spec)
	equal(t, "completing twice", model.Digest(again), model.Digest(spec))

	given := api.Spec{Kind: "kubernetes", Version: "1.34.3", Kubernetes: &api.Kubernetes{}, Pools: map[string]api.Pool{"main": pool(3)}}
	before := model.Digest(given)
	spec, _ = New().Complete(given)
	equal(t, "roles on hosts", fmt.Sprint(spec.Pools["main"].Roles), "[control-plane worker]")
	equal(t, "the argument", model.Digest(given), before)
}

func TestEachFaultIsNamedOnceAtItsPlace(t *testing.T) {
	set := func(key, value string) func(*api.Spec) { return func(s *api.Spec) { s.Config[key] = value } }
	with := func(k api.Kubernetes) func(*api.Spec) { return func(s *api.Spec) { s.Kubernetes = &k } }
	work := func(p api.Pool) func(*api.Spec) {
		return func(s *api.Spec) {
			p.Count, p.Roles, p.Provider = 1, []string{node.Worker}, api.SandboxProvider
			s.Pools["work"] = p
		}
	}
	for _, test := range []struct {
		edit       func(*api.Spec)
		path, want string
	}{
		{func(s *api.Spec) { s.Version = "1.28.0" }, "version", "too old"},
		{func(s *api.Spec) { s.Version = "2.0.0" }, "version", "there is no Kubernetes"},
		{func(s *api.Spec) { s.Version = "1.35.0" }, "version", "warning: Kubernetes 1.35 is newer"},
		{func(s *api.Spec) { delete(s.Pools, "control") }, "pools", "no control plane"},
		{func(s *api.Spec) { s.Pools["control"] = pool(0, node.ControlPlane) }, "pools", "no control plane"},
		{func(s *api.Spec) { s.Pools["control"] = pool(2, node.ControlPlane) }, "pools.control.count", "warning: each control node"},
		{func(s *api.Spec) { s.Pools["work"] = pool(1, "workers") }, "pools.work.roles.0", `did you mean "worker"`},
		{func(s *api.Spec) { s.Pools["work"] = api.Pool{Count: 1, Roles: []string{node.Worker}} }, "pools.work.roles.0", "provider: sandbox"},
		{work(api.Pool{Heap: "1Gi"}), "pools.work.heap", "Java"},
		{work(api.Pool{Volumes: map[string]api.Volume{"data": {}}}), "pools.work.volumes.data", "add-on"},
		{work(api.Pool{Config: map[string]string{"scheduler.v": "2"}}), "pools.work.config.scheduler.v", "run no scheduler"},
		{work(api.Pool{Labels: map[string]string{"a b": "c"}}), "pools.work.labels.a b", ""},
		{work(api.Pool{Taints: []api.Taint{{Key: "a", Effect: "Never"}}}), "pools.work.taints.0.effect", ""},
		{with(api.Kubernetes{ServiceNetwork: "10.244.8.0/24"}), servicePath, "overlaps"},
		{with(api.Kubernetes{PodNetwork: "10.0.0.0/8"}), servicePath, "overlaps"},
		{with(api.Kubernetes{PodNetwork: "10.1.0.0/22"}), podPath, "for 4 nodes, and the cluster has 5"},
		{with(api.Kubernetes{PodNetwork: "10.1.2.3/16"}), podPath, "did you mean 10.1.0.0/16"},
		{with(api.Kubernetes{PodNetwork: "fd00::/48"}), podPath, "IPv6"},
		{with(api.Kubernetes{PodNetwork: "127.0.0.0/16"}), podPath, "cannot be routed"},
		{with(api.Kubernetes{ServiceNetwork: "10.1.0.0/30"}), servicePath, "too small"},
		{with(api.Kubernetes{ServiceNetwork: "lots"}), servicePath, "not a network"},
		{with(api.Kubernetes{Domain: "a {\nb"}), "kubernetes.domain", "not a DNS name"},
		{with(api.Kubernetes{CNI: "vxlam"}), "kubernetes.cni", `did you mean "vxlan"`},
		{with(api.Kubernetes{Endpoint: "https://api.example.com:6443"}), "kubernetes.endpoint", "HOST:PORT"},
		{with(api.Kubernetes{Endpoint: "api.example.com"}), "kubernetes.endpoint", "HOST:PORT"},
		{with(api.Kubernetes{Endpoint: "api.example.com:70000"}), "kubernetes.endpoint", "HOST:PORT"},
		{with(api.Kubernetes{Endpoint: "a b:1"}), "kubernetes.endpoint", "HOST:PORT"},
		{with(api.Kubernetes{Addons: map[string]*api.Secret{"My Disk": {}}}), "kubernetes.addons.My Disk", "not a name"},
		{set("max-requests-inflight", "1"), "config.max-requests-inflight", "names no component"},
		{set("kube-apiserver.v", "1"), "config.kube-apiserver.v", `did you mean "apiserver"`},
		{set("apiserver.etcd-servers", "x"), "config.apiserver.etcd-servers", "cannot be set"},
		{set("apiserver.etcd_servers", "x"), "config.apiserver.etcd_servers", `did you mean "etcd-servers"`},
		{set("apiserver.v=1 --x", "1"), "config.apiserver.v=1 --x", "not the name of a setting"},
		{set("apiserver.disable-admission-plugins", "A,NodeRestriction"), "config.apiserver.disable-admission-plugins", "stays on"},
		{set("scheduler.v", "\x00"), "config.scheduler.v", "NUL"},
		{set("etcd.data-dir", "/x"), "config.etcd.data-dir", "cannot be set"},
		{func(s *api.Spec) { s.Metrics = &api.Metrics{Port: 10250} }, "metrics.port", "kubelet"},
		{func(s *api.Spec) {
			s.Pools["control"] = pool(3, node.ControlPlane, api.BalancerRole)
			s.Balancers = map[string]api.Balancer{"api": {Pool: "control", Port: apiPort, Target: api.BalancerTarget{Name: apiTarget}}}
		}, "balancers.api.port", "the API server"},
	} {
		spec := specOf("1.34.3", 3, 2)
		test.edit(&spec)
		_, problems := New().Complete(spec)
		if len(problems) != 1 {
			t.Errorf("%s: the problems are %v", test.path, problems)
			continue
		}
		got := problems[0]
		if got.Warning {
			got.Message = "warning: " + got.Message
		}
		if got.Path != test.path || !strings.Contains(got.Message, test.want) || got.Warning != strings.HasPrefix(test.want, "warning") {
			t.Errorf("got %+v, want %q at %s", got, test.want, test.path)
		}
	}
}
