package autoscale

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

func (r *rig) loaded(load driver.Load) { r.gauge.set(func() { r.gauge.load = load }) }

func short(nodes int) driver.Load {
	return driver.Load{Shortages: []driver.Shortage{{Pool: "main", Nodes: nodes, Reason: "pod web cannot be scheduled"}}}
}

func idle(node, keeps string) driver.Load {
	return driver.Load{Idle: []driver.IdleNode{{Node: node, Pool: "main", Use: "it has no pods", Keeps: keeps}}}
}

func TestPodsAddNodesAndThatVeryIdleNodeGoes(t *testing.T) {
	r := started(t, 9)
	r.loaded(short(2))
	r.pass(0)
	r.toldOnce("adding 2 nodes to main, because pod web cannot be scheduled")

	r.loaded(idle("main-2", ""))
	r.pass(0)
	r.pass(defaultIdleFor - time.Minute)
	r.loaded(driver.Load{})
	r.pass(time.Minute)
	r.loaded(idle("main-2", ""))
	r.pass(time.Minute)
	r.pass(defaultIdleFor - time.Minute)
	r.has(5)
	r.pass(time.Minute)
	r.has(4)
	equal(r, "main-2 stays", slices.ContainsFunc(r.record().Cluster.Target.Nodes, func(n model.Node) bool { return n.Name == "main-2" }), false)
	r.toldOnce("removing main-2, because it has been idle for 5m")

	r.loaded(idle("main-1", "it has the last copy"))
	r.pass(0)
	r.pass(defaultIdleFor)
	r.refuses("not removing main-1, though it has been idle for 5m: it has the last copy")
}

func TestALastWorkerCoversNoOtherRisk(t *testing.T) {
	n := need{action: api.RemoveNode, node: "work-1", last: true}
	reasons := []api.RiskReason{{Risk: api.RiskOutage, Reason: "no worker is left"}, {Risk: api.RiskOutage, Reason: "no balancer is left"}}
	for count, allowed := range map[int]bool{1: true, 2: false} {
		err := n.checkCost(api.Plan{Clusters: []api.ClusterPlan{{Removes: []string{"work-1"}, Reasons: reasons[:count]}}})
		if allowed != (err == nil) {
			t.Errorf("with %d risks: %v", count, err)
		}
	}
}

func TestANewNodeStaysForTheCooldown(t *testing.T) {
	r := newRig(t, 9)
	r.edit(func(pool *api.Pool) { pool.Autoscale.IdleFor = "1s" })
	r.apply(api.Request{})
	r.loaded(short(1))
	r.pass(0)
	r.loaded(idle("main-4", ""))
	r.pass(0)
	r.refuses("cools down")
	r.pass(defaultCooldown)
	r.has(3)
}

func TestPodsCallOffADrainThatWaits(t *testing.T) {
	r := started(t, 9)
	r.grow(1)
	r.gauge.stuck.Store(true)
	r.loaded(idle("main-4", ""))
	r.pass(0)
	r.look(defaultIdleFor + defaultCooldown)
	r.eventually("the drain has begun", func() bool { return len(r.record().Operation.Running)+len(r.record().Operation.Waits) > 0 })
	r.loaded(short(1))
	r.pass(0)
	r.toldOnce("calling off the removal of a node from main, because pod web")
	r.has(4)
	equal(r, "the newest node", r.record().Cluster.Target.Nodes[3].Name, "main-4")
}

func TestPodsThatGetNoNode(t *testing.T) {
	r := started(t, 9)
	r.loaded(driver.Load{Unhelped: "pod huge is too large"})
	r.refuses("not adding a node: pod huge is too large")
	r.loaded(short(0))
	r.refuses("may not pass its max of 9")
	r.limit(5)
	r.loaded(short(4))
	r.pass(0)
	r.has(5)
}

func TestAQuietClusterIsNotSurveyed(t *testing.T) {
	r := started(t, 9)
	for range 5 {
		r.pass(time.Hour)
	}
	equal(r, "small and full reads", [2]int{r.gauge.peeks, r.gauge.reads}, [2]int{5, 0})

	r.edit(func(pool *api.Pool) { pool.Count, pool.Autoscale = 3, nil })
	r.apply(api.Request{})
	r.pass(0)
	r.pass(0)
	listings, err := r.engine.Store().ScalingListings(r.ctx)
	r.must(err)
	equal(r, "clusters listed and reads without bounds", [2]int{len(listings), r.gauge.peeks}, [2]int{0, 5})
}
