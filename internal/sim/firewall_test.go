package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/catalogue"
	"github.com/drover/drover/internal/driver/app"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/driver/kafka"
	"github.com/drover/drover/internal/driver/kubernetes"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack/builtin"
	"github.com/drover/drover/internal/plan"
)

// founding returns all that creating a cluster in clouds would do, and the target of that.
func founding(t *testing.T, rules model.Rules, spec api.Spec) ([]model.Step, model.View) {
	t.Helper()
	return foundingOn(t, clouds(), rules, spec)
}

func foundingOn(t *testing.T, providers map[string]api.Provider, rules model.Rules, spec api.Spec) ([]model.Step, model.View) {
	t.Helper()
	cluster := model.Cluster{ID: "id", Name: "c"}
	proposal, err := plan.Propose(rules, model.Record{Cluster: cluster}, model.Facts{}, plan.Ask{File: &spec, Providers: providers, Abilities: abilities})
	if err != nil {
		t.Fatal(err)
	}
	view := model.View{ID: cluster.ID, Name: cluster.Name, Target: proposal.Target}
	prospect, err := plan.Forecast(rules, view)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Concat(prospect.Batches...), view
}

// wall words the last rules that the steps give the provider near.
func wall(t *testing.T, steps []model.Step) (text string) {
	for _, step := range steps {
		if step.Action != model.EnsureGrounds || step.Grounds.Name != "near" {
			continue
		}
		if first := step.Grounds.Rules[0]; !first.Members || first.Sources != nil {
			t.Errorf("the first rule is %+v", first)
		}
		var rules []string
		for _, rule := range step.Grounds.Rules[1:] {
			rules = append(rules, fmt.Sprintf("%d/%s %s", rule.Port, rule.Protocol, strings.Join(rule.Sources, ",")))
		}
		text = strings.NewReplacer("0.0.0.0/0", "anyone", "/tcp", "", ".invalid/32", "").Replace(strings.Join(rules, "; "))
	}
	return text
}

func TestAFirewallOpensOnlyWhatIsNeeded(t *testing.T) {
	near := func(count int, roles ...string) api.Pool {
		return api.Pool{Count: count, Roles: roles, Provider: "near"}
	}
	type pools = map[string]api.Pool
	metrics, listed := &api.Metrics{Port: 2381}, &api.Firewall{SSH: []string{"S"}, Clients: []string{"C"}, Scrapers: []string{"M"}}
	split := pools{"main": near(2), "other": {Count: 1, Provider: "far"}}
	etcdRules, kafkaRules := haproxy.Front(etcd.New()), haproxy.Front(kafka.New())
	for name, c := range map[string]struct {
		rules model.Rules
		spec  api.Spec
		want  string
	}{
		"by default nobody scrapes": {etcdRules, api.Spec{Kind: "etcd", Version: "3.6.17", Metrics: metrics, Pools: pools{"main": near(3)}}, "22 anyone; 2379 anyone"},
		"each list has its ports": {etcdRules, api.Spec{Kind: "etcd", Version: "3.6.17", Metrics: metrics, Firewall: listed, Pools: pools{"main": near(3)}},
			"22 S; 2379 C; 2381 M"},
		"nodes elsewhere reach what members bind": {etcdRules, api.Spec{Kind: "etcd", Version: "3.6.17", Firewall: listed, Pools: split},
			"22 S; 2379 C,other-1; 2380 other-1"},
		"with a mesh they reach only that": {etcdRules, api.Spec{Kind: "etcd", Version: "3.6.17", Firewall: listed, Network: api.WireGuard, Pools: split},
			"22 S; 2379 C; 51820/udp other-1"},
		"a listener without logins stays private, and so does its balancer": {kafkaRules, api.Spec{
			Kind: "kafka", Version: "4.2.2", Pools: pools{"main": near(3, "broker", "controller"), "edge": near(1, api.BalancerRole)},
			Kafka: &api.Kafka{Listeners: map[string]api.Listener{"open": {Port: 9092, Security: api.SecurityPlaintext}, "safe": {Port: 9093}}},
			Balancers: map[string]api.Balancer{
				"open": {Pool: "edge", Port: 19092, Target: api.BalancerTarget{Name: "open"}},
				"safe": {Pool: "edge", Port: 19093, Target: api.BalancerTarget{Name: "safe"}},
			},
		}, "22 anyone; 9092 10.42.0.0/16; 9093 anyone; 19092 10.42.0.0/16; 19093 anyone"},
		"Kubernetes shows its API and balancers": {kubernetes.New(), api.Spec{
			Kind: "kubernetes", Version: "1.33.4", Pools: pools{"control": near(1, "control-plane"), "work": near(2, "worker"), "edge": near(1, api.BalancerRole)},
			Balancers: map[string]api.Balancer{"web": {Pool: "edge", Port: 80, Target: api.BalancerTarget{Pools: []string{"work"}, Port: 30080}}},
		}, "22 anyone; 80 anyone; 6443 anyone"},
		"a package stays private": {haproxy.Front(app.New(catalogue.NewLibrary(builtin.FS).Find)),
			api.Spec{Kind: "app", Package: &api.PackageRef{Name: "valkey"}, Version: "9.1.0", Pools: pools{"main": near(3)}}, "22 anyone; 6379 10.42.0.0/16; 26379 10.42.0.0/16"},
	} {
		t.Run(name, func(t *testing.T) {
			steps, _ := founding(t, c.rules, c.spec)
			if got := wall(t, steps); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestPickedRangesOverlapNothingInTheCluster(t *testing.T) {
	steps, _ := founding(t, kubernetes.New(), api.Spec{
		Kind: "kubernetes", Version: "1.33.4", Kubernetes: &api.Kubernetes{PodNetwork: "10.42.0.0/15"},
		Pools: map[string]api.Pool{"control": {Count: 1, Roles: []string{"control-plane"}, Provider: "far"}, "work": {Count: 1, Roles: []string{"worker"}, Provider: "near"}},
	})
	subnets := map[string]string{}
	for _, step := range steps {
		if step.Grounds != nil {
			subnets[step.Grounds.Name] = step.Grounds.Subnet
		}
	}
	if !maps.Equal(subnets, map[string]string{"far": "10.44.0.0/16", "near": "10.45.0.0/16"}) {
		t.Errorf("it picked %v", subnets)
	}
}

func TestAVolumeWithASizeIsOnItsDiskWhateverTheSize(t *testing.T) {
	for _, c := range []struct {
		rules         model.Rules
		kind, version string
		roles         []string
	}{{etcd.New(), "etcd", "3.6.17", nil}, {kafka.New(), "kafka", "4.2.2", []string{"broker", "controller"}}} {
		_, view := founding(t, c.rules, api.Spec{Kind: c.kind, Version: c.version, Pools: map[string]api.Pool{
			"main": {Count: 3, Roles: c.roles, Provider: "near", Volumes: map[string]api.Volume{"data": {Size: "10Gi", Type: "fast"}}},
		}})
		goal, err := c.rules.Goal(&view, model.Pass{Nodes: view.Target.Nodes, Trust: view.Target.Trust})
		if err != nil || goal.Members[0].Bundle.Run.Volumes["data"] != (api.Volume{Path: model.DiskPath("data")}) {
			t.Errorf("%s: %v, %+v", c.kind, err, goal.Members)
		}
	}
}

func TestInTheUsersOwnNetworkOnlyBalancersArePublic(t *testing.T) {
	const private = " 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16"
	for _, c := range []struct {
		rules                       model.Rules
		kind, version, target, port string
		roles                       []string
	}{
		{haproxy.Front(etcd.New()), "etcd", "3.6.17", "client", "2379", nil},
		{haproxy.Front(kafka.New()), "kafka", "4.2.2", "bootstrap", "9092", nil},
		{kubernetes.New(), "kubernetes", "1.33.4", "api", "6443", []string{"control-plane"}},
	} {
		steps, _ := foundingOn(t, map[string]api.Provider{"near": {Kind: api.EC2Provider, Network: "vpc-1"}}, c.rules, api.Spec{
			Kind: c.kind, Version: c.version,
			Pools:     map[string]api.Pool{"main": {Count: 3, Roles: c.roles, Provider: "near"}, "edge": {Count: 1, Roles: []string{api.BalancerRole}, Provider: "near"}},
			Balancers: map[string]api.Balancer{"front": {Pool: "edge", Port: 443, Target: api.BalancerTarget{Name: c.target}}},
		})
		if got, want := wall(t, steps), "22 anyone; 443 anyone; "+c.port+private; got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", c.kind, got, want)
		}
	}
}
