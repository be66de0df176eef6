package kubernetes

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestABalancersNameIsTheEndpoint(t *testing.T) {
	spec := specOf("1.34.3", 3, 0)
	balance(&spec, 443)
	r := created(t, spec)
	front := r.spec.Balancers["api"]
	front.DNS = &api.DNS{Name: "API.example.com.", Zone: "example.com", Route53: &api.Route53{}}
	r.spec.Balancers["api"] = front
	r.spec.Balancers["web"] = api.Balancer{
		Pool: "edge", Port: 80, Target: api.BalancerTarget{Pools: []string{"control"}, Port: 30080},
		DNS: &api.DNS{Name: "www.example.com", Zone: "example.com", Manual: true},
	}
	r.until = ensures(proofResource)
	equal(t, "risks", risks(r.apply()), "[]")
	equal(t, "named before the proof", r.presents("api.example.com"), true)
	equal(t, "a name that does not lead to the API", r.presents("www.example.com"), false)
	equal(t, "published before the proof", r.published(), "192.0.2.4:443")
	r.run()
	equal(t, "steps", r.story(moving()...), "ensure balancer, ensure dns x2, ensure endpoint, ensure cluster-info, ensure endpoint-grace")
	equal(t, "published", r.published(), "api.example.com:443")
	equal(t, "where it is proven", endpoint{address: r.published()}.fromInside(r.view()), "192.0.2.4:443")

	equal(t, "risks", risks(r.command(api.VerbReplace, "edge-1")), "[]")
	equal(t, "steps", r.story(append(moving(), model.Drain)...), "create edge-2, ensure balancer x2, ensure dns, drain balancer, delete edge-1")

	r.spec.Pools["edge"] = pool(2, api.BalancerRole)
	r.apply()
	r.record.Cluster.Target.Reboots = map[string]int{"edge-2": 1}
	r.record.Operation, r.done = &model.Operation{}, nil
	r.until = func(step model.Step) bool { return step.Action == model.Reboot }
	r.run()
	equal(t, "before a reboot", r.story(), "drain balancer, stop balancer")
}
