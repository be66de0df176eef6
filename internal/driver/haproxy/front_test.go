package haproxy_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/driver/kafka"
	"github.com/drover/drover/internal/model"
)

func kinds() map[string]haproxy.Kind {
	return map[string]haproxy.Kind{"etcd": etcd.New(), "kafka": kafka.New()}
}

func plainSpec(kind string) api.Spec {
	return api.Spec{Kind: kind, Version: map[string]string{"etcd": "3.6.17", "kafka": "4.2.2"}[kind], Pools: map[string]api.Pool{"main": {Count: 3}}}
}

func balancedSpec(kind string) api.Spec {
	spec := plainSpec(kind)
	spec.Pools["edge"] = api.Pool{Count: 1, Roles: []string{haproxy.Role}}
	spec.Balancers = map[string]api.Balancer{
		"front": {Pool: "edge", Port: 7000, Target: api.BalancerTarget{Name: kinds()[kind].Targets(spec)[0]}},
	}
	return spec
}

// serving returns a cluster whose nodes exist and have joined. Those of edge come last.
func serving(t *testing.T, of driver.Driver, spec api.Spec) *model.View {
	t.Helper()
	spec, problems := of.Complete(spec)
	if slices.ContainsFunc(problems, func(p api.Problem) bool { return !p.Warning }) {
		t.Fatal(problems)
	}
	view := &model.View{ID: "id", Name: "c", Target: model.Target{Spec: spec}, State: model.State{
		Machines: map[string]model.Machine{}, Members: map[model.MemberID]model.MemberMarks{}, Resources: map[string]model.Resource{},
	}}
	for _, name := range []string{"main", "edge", "rim"} {
		for i := range spec.Pools[name].Count {
			pool, ordinal := spec.Pools[name], len(view.Target.Nodes)+1
			node := model.Node{Name: fmt.Sprint(name, "-", i+1), Pool: name, Ordinal: ordinal, Roles: pool.Roles, Volumes: pool.Volumes}
			view.Target.Nodes = append(view.Target.Nodes, node)
			view.State.Machines[node.Name] = model.Machine{Node: node, Created: true, Location: model.Location{Address: fmt.Sprint("10.0.0.", ordinal)}}
			view.State.Members[model.NewMemberID(node.Name, spec.Kind)] = model.MemberMarks{Joined: true}
		}
	}
	return view
}

func goalOf(t *testing.T, of driver.Driver, view *model.View) model.Goal {
	t.Helper()
	goal, err := of.Goal(view, model.Pass{Nodes: view.Target.Nodes})
	if err != nil {
		t.Fatal(err)
	}
	return goal
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func is[T any](value any) bool { _, ok := value.(T); return ok }

func TestWithoutBalancersNothingChanges(t *testing.T) {
	for name, kind := range kinds() {
		front := haproxy.Front(kind)
		view := serving(t, kind, plainSpec(name))
		same(t, "view", serving(t, front, plainSpec(name)), view)
		same(t, "goal", goalOf(t, front, view), goalOf(t, kind, view))
		same(t, "endpoints", front.Endpoints(view), kind.Endpoints(view))
		got, gotNodes := front.Access(view, driver.Credentials{})
		want, wantNodes := kind.Access(view, driver.Credentials{})
		same(t, "access", got, want)
		same(t, "nodes", gotNodes, wantNodes)
		same(t, "backups", is[driver.Backups](front), is[driver.Backups](kind))
		same(t, "administered", is[driver.Administered](front), is[driver.Administered](kind))
		same(t, "resting", is[driver.Rester](front.Open(nil)), is[driver.Rester](kind.Open(nil)))
	}
}

// prove records the listeners' tasks as done.
func prove(view *model.View, goal model.Goal) {
	for _, resource := range goal.Resources {
		if resource.Kind == haproxy.ListenerKind {
			view.State.Resources[resource.ID] = resource
		}
	}
}

func TestClientsAreSentOnlyToWhatIsProven(t *testing.T) {
	for name, kind := range kinds() {
		front := haproxy.Front(kind)
		view := serving(t, front, balancedSpec(name))
		given := func() string {
			access, nodes := front.Access(view, driver.Credentials{})
			return fmt.Sprint(access.Variables, nodes)
		}
		before, goal := model.Clone(*view), goalOf(t, front, view)
		same(t, "the view after a goal", model.Digest(*view), model.Digest(before))
		same(t, "members", len(goal.Members), 4)
		named := slices.ContainsFunc(slices.Concat(goal.Members[0].Bundle.Files, goal.Members[0].Bundle.Live), func(file model.File) bool {
			return file.Certificate != nil && slices.Contains(file.Certificate.Names, "10.0.0.4")
		})
		same(t, "a certificate names the balancer", named, true)
		same(t, "unproven in "+given(), strings.Contains(given(), "10.0.0.4"), false)

		prove(view, goal)
		same(t, "proven in "+given(), strings.HasSuffix(given(), "10.0.0.4:7000] [edge-1]"), true)

		moved := view.Target.Spec.Balancers["front"]
		moved.Port = 7001
		view.Target.Spec.Balancers["front"] = moved
		goal = goalOf(t, front, view)
		same(t, "ports during a move", goal.Members[3].Bundle.Run.LiveListen, []string{"127.0.0.1:10280", "10.0.0.4:7001", "10.0.0.4:7000"})
		same(t, "the old port in "+given(), strings.Contains(given(), ":7000"), true)
		prove(view, goal)
		same(t, "the new port in "+given(), strings.HasSuffix(given(), "10.0.0.4:7001] [edge-1]"), true)
	}
}

func TestFormerPoolsServeUntilAllElseIsDone(t *testing.T) {
	front, spec := haproxy.Front(etcd.New()), balancedSpec("etcd")
	spec.Pools["rim"] = spec.Pools["edge"]
	toPool := func(pool string, port int) api.Balancer {
		return api.Balancer{Pool: "edge", Port: 7000, Target: api.BalancerTarget{Pools: []string{pool}, Port: port}}
	}
	spec.Balancers["front"] = toPool("main", 80)
	view := serving(t, front, spec)
	backends := func() (former, wanted bool) {
		files := fmt.Sprint(goalOf(t, front, view).Members[3].Bundle.Live)
		return strings.Contains(files, "10.0.0.1:80 "), strings.Contains(files, "10.0.0.5:81 ")
	}
	prove(view, goalOf(t, front, view))

	view.Target.Spec.Balancers["front"] = toPool("rim", 81)
	goal := goalOf(t, front, view)
	same(t, "backends during the change", fmt.Sprint(backends()), "true true")
	same(t, "the task's phase", goal.Resources[len(goal.Resources)-1].Phase, model.After)
	same(t, "endpoints", front.Endpoints(view)["balancer/front"], []string{"10.0.0.4:7000"})
	prove(view, goal)
	same(t, "backends after it", fmt.Sprint(backends()), "false true")
}

func TestEachPoolInUseHasItsOwnGuard(t *testing.T) {
	front, spec := haproxy.Front(etcd.New()), balancedSpec("etcd")
	spec.Pools["rim"] = spec.Pools["edge"]
	goal := goalOf(t, front, serving(t, front, spec))
	same(t, "roles", goal.Roles[1:], []model.Role{{Name: "balancer"}, {Name: "edge balancer", Keep: 1}, {Name: "rim balancer"}})
	same(t, "a member's roles", goal.Members[3].Roles, []string{"balancer", "edge balancer"})
}

func TestRefusals(t *testing.T) {
	toPools := func(port int, pools ...string) api.BalancerTarget {
		return api.BalancerTarget{Pools: pools, Port: port}
	}
	for want, edit := range map[string]func(*api.Spec, *api.Balancer){
		"balancers.front.protocol: UDP is not supported":          func(_ *api.Spec, b *api.Balancer) { b.Protocol = "UDP" },
		`balancers.front.protocol: "http" is not`:                 func(_ *api.Spec, b *api.Balancer) { b.Protocol = "http" },
		`balancers.front.pool: there is no pool "egde"; did you`:  func(_ *api.Spec, b *api.Balancer) { b.Pool = "egde" },
		"balancers.front.pool: pool main does not have the role":  func(_ *api.Spec, b *api.Balancer) { b.Pool = "main" },
		"balancers.front.port: must be a port":                    func(_ *api.Spec, b *api.Balancer) { b.Port = 65536 },
		"use port 10280 for HAProxy's status":                     func(_ *api.Spec, b *api.Balancer) { b.Port = 10280 },
		"use port 7000 for HAProxy's metrics":                     func(s *api.Spec, _ *api.Balancer) { s.Metrics = &api.Metrics{Port: 7000} },
		"use port 7000 for balancer early":                        func(s *api.Spec, b *api.Balancer) { s.Balancers["early"] = *b },
		`no target "clients"; did you mean "client"?`:             func(_ *api.Spec, b *api.Balancer) { b.Target.Name = "clients" },
		"balancers.front.target: needs a name (client)":           func(_ *api.Spec, b *api.Balancer) { b.Target.Name = "" },
		"balancers.front.proxyProtocol: the target client cannot": func(_ *api.Spec, b *api.Balancer) { b.ProxyProtocol = true },
		"balancers.front.proxyProtocol: port 2379 of pool main":   func(_ *api.Spec, b *api.Balancer) { b.ProxyProtocol, b.Target = true, toPools(2379, "main") },
		`balancers.front.target.pools.1: there is no pool "mian"`: func(_ *api.Spec, b *api.Balancer) { b.Target = toPools(80, "main", "mian") },
		"balancers.front.target.port: must be a port":             func(_ *api.Spec, b *api.Balancer) { b.Target = toPools(0, "main") },
		"could go round for ever":                                 func(_ *api.Spec, b *api.Balancer) { b.Target = toPools(7000, "edge") },
		"pools: has only balancers":                               func(s *api.Spec, _ *api.Balancer) { delete(s.Pools, "main") },
		"pool edge has no nodes to listen on":                     func(s *api.Spec, _ *api.Balancer) { s.Pools["edge"] = api.Pool{Roles: []string{"balancer"}} },
		"pools.edge.heap: does not apply": func(s *api.Spec, _ *api.Balancer) {
			s.Pools["edge"] = api.Pool{Count: 1, Roles: []string{"balancer"}, Heap: "1Gi"}
		},
		`pools.main.roles.1: etcd has no role "worker"`: func(s *api.Spec, _ *api.Balancer) {
			s.Pools["main"] = api.Pool{Count: 3, Roles: []string{"balancer", "worker"}}
		},
		"the nodes of pool main use port 2380 for etcd's peers; cho": func(s *api.Spec, b *api.Balancer) {
			s.Pools["main"], b.Pool, b.Port = api.Pool{Count: 3, Roles: []string{"balancer", "etcd"}}, "main", 2380
		},
	} {
		spec := balancedSpec("etcd")
		balancer := spec.Balancers["front"]
		edit(&spec, &balancer)
		spec.Balancers["front"] = balancer
		_, problems := haproxy.Front(etcd.New()).Complete(spec)
		if len(problems) != 1 || !strings.Contains(problems[0].Path+": "+problems[0].Message, want) {
			t.Errorf("got %v, want %s", problems, want)
		}
	}
}
