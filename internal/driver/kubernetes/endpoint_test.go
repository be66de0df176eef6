package kubernetes

import (
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// moving are the actions that tell a move's story.
func moving() []model.Action {
	return []model.Action{model.CreateMachine, model.Restart, model.EnsureResource, model.DeleteMachine}
}

func (r *rig) listensOn(id model.MemberID, address string) bool {
	return strings.Contains(r.bundles[id].Live[0].Text, "bind ipv4@"+address)
}

func TestANewBalancerIsInTheCertificatesBeforeItIsProvenAndPublished(t *testing.T) {
	r := created(t, specOf("1.34.3", 3, 1))
	equal(t, "the first endpoint", r.published(), "192.0.2.1:6443")
	issuer := r.flag("control-1/apiserver", "service-account-issuer")
	balance(&r.spec, 443)
	r.until = ensures(proofResource)
	equal(t, "risks", risks(r.apply()), "[]")
	equal(t, "named before the proof", r.presents("192.0.2.5"), true)
	equal(t, "published before the proof", r.published(), "192.0.2.1:6443")
	r.run()
	equal(t, "steps", r.story(moving()...), "create edge-1, ensure balancer, ensure endpoint, ensure cluster-info, ensure endpoint-grace")
	equal(t, "published", r.published(), "192.0.2.5:443")
	equal(t, "the tokens' issuer", r.flag("control-1/apiserver", "service-account-issuer"), issuer)
	equal(t, "a second apply", r.apply().Action, api.PlanNone)
}

func TestTheOldEndpointServesUntilTheGraceIsOver(t *testing.T) {
	const old, steps = "192.0.2.4:443", "ensure endpoint, ensure cluster-info, ensure endpoint-grace"
	for name, test := range map[string]struct {
		edit                    func(*api.Spec)
		published, risks, story string
	}{
		"its port changes": {func(s *api.Spec) { balance(s, 8443) }, "192.0.2.4:8443", "[]", "ensure balancer, " + steps},
		"its entry goes":   {func(s *api.Spec) { s.Balancers = nil }, "192.0.2.1:6443", "[outage]", steps},
		"its pool goes":    {func(s *api.Spec) { s.Balancers = nil; delete(s.Pools, "edge") }, "192.0.2.1:6443", "[]", steps + ", delete edge-1"},
		"a name takes over": {func(s *api.Spec) { s.Balancers, s.Kubernetes.Endpoint = nil, "api.example.com:6443" },
			"api.example.com:6443", "[]", steps},
	} {
		t.Run(name, func(t *testing.T) {
			spec := specOf("1.34.3", 3, 0)
			balance(&spec, 443)
			r := created(t, spec)
			test.edit(&r.spec)
			r.until = ensures(graceResource)
			equal(t, "risks", risks(r.apply()), test.risks)
			equal(t, "published in the grace", r.published(), test.published)
			equal(t, "the old one serves", r.listensOn("edge-1/balancer", old) && r.presents("192.0.2.4"), true)
			r.run()
			equal(t, "steps", r.story(moving()...), test.story)
			equal(t, "the old one is left", r.facts.Members["edge-1/balancer"].Health == model.Healthy && r.listensOn("edge-1/balancer", old), false)
			equal(t, "a second apply", r.apply().Action, api.PlanNone)
		})
	}
}

func TestAFailedProofDeletesNothing(t *testing.T) {
	r := created(t, specOf("1.34.3", 3, 0))
	r.spec.Pools["next"] = r.spec.Pools["control"]
	delete(r.spec.Pools, "control")
	r.until = ensures(proofResource)
	r.apply()
	equal(t, "what was given up", r.story(model.Leave, model.Stop, model.DeleteMachine), "")
	equal(t, "published", r.published(), "192.0.2.1:6443")
	r.run()
	equal(t, "published", r.published(), "192.0.2.4:6443")
	equal(t, "restarts", r.story(model.Restart), "")
	equal(t, "machines", len(r.view().State.Machines), 3)
}

func TestReplacingTheEndpointsNodeMovesItFirst(t *testing.T) {
	r := created(t, specOf("1.34.3", 3, 0))
	equal(t, "risks of another node", risks(r.command(api.VerbReplace, "control-3")), "[]")
	equal(t, "its steps", r.story(moving()...), "create control-4, delete control-3")
	r.command(api.VerbReplace, "control-1")
	equal(t, "steps", r.story(moving()...), "create control-5, ensure endpoint, ensure cluster-info, ensure endpoint-grace, delete control-1")
	equal(t, "published", r.published(), "192.0.2.2:6443")
}

func TestSecondThoughtsKeepEveryEndpointThatClientsMayHold(t *testing.T) {
	spec := specOf("1.34.3", 1, 0)
	spec.Kubernetes.Endpoint = "a.example.com:6443"
	r := created(t, spec)
	for _, next := range []string{"b", "c", "a"} {
		r.spec.Kubernetes.Endpoint, r.until = next+".example.com:6443", ensures(graceResource)
		r.apply()
		equal(t, "published", r.published(), r.spec.Kubernetes.Endpoint)
		equal(t, "a and b are named", r.presents("a.example.com") && r.presents("b.example.com"), true)
	}
	r.run()
	equal(t, "only a is named", r.presents("a.example.com") && !r.presents("b.example.com") && !r.presents("c.example.com"), true)
}

func TestRestartingTheEndpointIsAnOutageUnlessABalancerStandsInFront(t *testing.T) {
	r := created(t, specOf("1.34.3", 3, 0))
	equal(t, "another node", risks(r.command(api.VerbRestart, "control-2")), "[]")
	r.spec.Config["apiserver.v"] = "2"
	p := r.apply()
	if equal(t, "the endpoint", risks(p), "[outage]"); len(p.Reasons) != 1 || !strings.Contains(p.Reasons[0].Reason, "API endpoint") {
		t.Errorf("the reasons are %v", p.Reasons)
	}
	balance(&r.spec, 443)
	r.apply()
	r.spec.Config["apiserver.v"] = "3"
	equal(t, "behind a balancer", risks(r.apply()), "[]")
}

func TestANewNameReachesEveryServerWithoutARestart(t *testing.T) {
	r := created(t, specOf("1.34.3", 3, 0))
	r.spec.TLS = &api.TLS{Names: []string{"forgotten.example.com"}}
	r.apply()
	equal(t, "steps", r.story(model.Restart, model.Reload), "reload apiserver x3")
	equal(t, "named", r.presents("forgotten.example.com"), true)
}

func TestEnvAvoidsAnEndpointThatIsDown(t *testing.T) {
	r := created(t, specOf("1.34.3", 3, 0))
	r.facts.Members["control-1/apiserver"] = model.MemberFacts{Process: model.Process{State: model.ProcessSwitching}}
	equal(t, "while it restarts", r.published(), "192.0.2.1:6443")
	delete(r.facts.Members, "control-1/apiserver")
	equal(t, "while its machine is away", r.published(), "192.0.2.2:6443")
}

func TestEnvPrefersAnotherBalancerToAControlNode(t *testing.T) {
	spec := balanced("1.34.3", 0)
	spec.Pools["edge"] = pool(2, api.BalancerRole)
	r := created(t, spec)
	r.command(api.VerbNodeOut, "edge-1")
	equal(t, "while the endpoint is out", r.published(), "192.0.2.5:443")
}
