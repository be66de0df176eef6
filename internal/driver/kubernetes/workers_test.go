package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

func drains(step model.Step) bool { return step.Action == model.Drain }

func TestASwapDrainsOnlyAShareOfTheOldWorkersAtOnce(t *testing.T) {
	for share, want := range map[api.Share]int{"": 1, "50%": 2} {
		r := created(t, specOf("1.34.3", 1, 4))
		r.spec.Pools["fresh"], r.spec.Update.MaxParallel = r.spec.Pools["work"], share
		delete(r.spec.Pools, "work")
		batches, most := map[int]int{}, 0
		for _, step := range r.apply().Steps {
			if step.Action == string(model.Drain) {
				batches[step.Batch]++
				most = max(most, batches[step.Batch])
			}
		}
		equal(t, fmt.Sprintf("drained at once with %q", share), most, want)
		contains(t, r.story(model.EnsureResource, model.Drain), "ensure node x8, drain kubelet x4")
		equal(t, "a second apply", r.apply().Action, api.PlanNone)
	}
}

func TestAWorkerThatStaysAfterAllLosesItsTaint(t *testing.T) {
	r := created(t, specOf("1.34.3", 1, 4))
	before := r.view().State.Resources["node/work-3"].Digest
	r.spec.Pools["work"], r.until = pool(2, node.Worker), drains
	r.apply()
	equal(t, "it is tainted", r.view().State.Resources["node/work-3"].Digest != before, true)
	r.spec.Pools["work"] = pool(3, node.Worker)
	r.apply()
	equal(t, "its Node in the end", r.view().State.Resources["node/work-3"].Digest, before)
}

func TestRemovingTheLastWorkerThatServesIsAnOutage(t *testing.T) {
	for broken, want := range []string{"[outage]", "[outage]", "[]"} {
		r := created(t, specOf("1.34.3", 1, 2))
		for n := range broken {
			id := model.NewMemberID(fmt.Sprint("work-", n+1), node.Kubelet)
			facts := r.facts.Members[id]
			facts.Health, facts.Process.Uptime = model.Unhealthy, clientLifetime
			r.facts.Members[id] = facts
		}
		delete(r.spec.Pools, "work")
		equal(t, fmt.Sprint("risks with broken workers: ", broken), risks(r.apply()), want)
		equal(t, "machines", len(r.view().State.Machines), 1)
	}
}

func TestABalancerKeepsALeavingWorkerUntilItIsEmpty(t *testing.T) {
	spec := balanced("1.34.3", 2)
	spec.Balancers["web"] = api.Balancer{Pool: "edge", Port: 80, Target: api.BalancerTarget{Pools: []string{"work"}, Port: 30080}}
	r := created(t, spec)
	leaver := r.view().State.Machines["work-2"].Location.Address + ":30080"
	behind := func() bool {
		view := r.view()
		goal, err := New().Goal(view, model.Pass{Nodes: allNodes(view), Trust: view.State.Trust})
		must(t, err)
		at := slices.IndexFunc(goal.Members, func(m model.Member) bool { return m.ID == "edge-1/balancer" })
		return strings.Contains(goal.Members[at].Bundle.Live[0].Text, leaver)
	}
	r.spec.Pools["work"], r.until = pool(1, node.Worker), drains
	r.apply()
	equal(t, "while it is drained", behind(), true)
	r.until = func(step model.Step) bool { return step.Action == model.Stop && step.Member.Name() == node.KubeProxy }
	r.run()
	equal(t, "when its port closes", strings.Contains(r.bundles["edge-1/balancer"].Live[0].Text, leaver), false)
}

// A restarted kubelet takes its pods for unready, so all at once would leave Services empty.
func TestARenewalDrainsEachWorkerInTurn(t *testing.T) {
	r := created(t, specOf("1.34.3", 1, 2))
	equal(t, "risks", risks(r.command(api.VerbRotateCertificates, "")), "[]")
	const turn = "drain kubelet, restart kubelet@1.34.3, resume kubelet"
	equal(t, "steps", r.story(model.Drain, model.Restart, model.Resume), "restart api-proxy x2, "+turn+", "+turn)
}
