//go:build e2e

package etcd_test

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// createdWithDefaults returns a running cluster whose manifest tunes nothing.
func createdWithDefaults(t *testing.T, members int) *cluster {
	t.Helper()
	c := described(t, members)
	c.Spec.Update = api.Update{}
	c.AsPlanned(c.Applying()...)
	c.requireConverged()
	return c
}

// applySmoothly applies the spec, which must go as planned, leave no gap, and converge.
func (tr *traffic) applySmoothly(what string) {
	c := tr.cluster
	c.T.Helper()
	tr.Smoothly(what, func() { c.AsPlanned(c.Applying()...) })
	c.requireConverged()
}

// The changes that every cluster meets cost a busy client no write and no second of service.
func TestLifecycleEverydayChanges(t *testing.T) {
	c := createdWithDefaults(t, 3)
	traffic := c.startTraffic()

	founders := c.PIDs()
	c.Resize("main", 5)
	traffic.applySmoothly("3 to 5")
	c.RequireUntouched(founders)

	c.Set(setting, "20000")
	traffic.applySmoothly("a setting")
	harness.Equal(c.Home, "restarts for one setting", len(c.Launches(c.Operations()[0].ID)), 5)

	c.useVersion(newest)
	traffic.applySmoothly("an upgrade")

	// Every member has run the new minor, so this takes etcd's downgrade procedure.
	traffic.Smoothly("a rollback", func() { c.AsPlanned(c.Doing("rollback")...) })
	c.Spec.Version = usual
	c.requireConverged()

	stayers := harness.Except(c.PIDs(), "main-4", "main-5")
	c.Resize("main", 3)
	traffic.applySmoothly("5 to 3")
	c.RequireUntouched(stayers)
	traffic.Finish()
}

// A single member grows to three and back with no consent, no restart and no gap.
func TestLifecycleOneToThreeToOne(t *testing.T) {
	c := createdWithDefaults(t, 1)
	traffic, founder := c.startTraffic(), c.PIDs()
	c.Resize("main", 3)
	traffic.applySmoothly("1 to 3")
	c.Resize("main", 1)
	traffic.applySmoothly("3 to 1")
	c.RequireUntouched(founder)

	// With one member, a restart cannot be hidden from clients.
	c.Set(setting, "20000")
	c.Try(c.Applying()...).Complains(harness.Consent, "--allow outage")
	c.RequireUntouched(founder)
	c.Apply("--allow", "outage")
	c.requireConverged()
	traffic.Finish()
}

// A jump of two minors, which etcd cannot take, goes through the one between, in both directions.
func TestLifecycleHops(t *testing.T) {
	c := described(t, 3)
	c.Spec.Update = api.Update{}
	c.useVersion(oldest)
	c.Apply()
	traffic := c.startTraffic()
	for _, version := range []string{newest, oldest} {
		c.useVersion(version)
		traffic.applySmoothly("to " + version)
		harness.Equal(c.Home, "restarts for two hops", len(c.Launches(c.Operations()[0].ID)), 6)
	}
	traffic.Finish()
}

// Restarts, work on a host and a replacement leave no gap, even when they hit the leader.
func TestLifecycleUpkeep(t *testing.T) {
	c := createdWithDefaults(t, 3)
	traffic := c.startTraffic()
	smoothly := func(command string, args ...string) {
		t.Helper()
		traffic.Smoothly(command, func() { c.AsPlanned(c.Doing(command, args...)...) })
	}

	pids := c.PIDs()
	smoothly("restart")
	c.RequireRestarted(pids)

	pids, node := c.PIDs(), c.leader().Name
	smoothly("restart", node)
	c.RequireRestarted(map[string]int{node: pids[node]})
	c.RequireUntouched(harness.Except(pids, node))

	pids, node = c.PIDs(), c.leader().Name
	smoothly("node out", node)
	c.Apply()
	out := c.Node(node)
	harness.Equal(c.Home, "a node that is out, after an apply", out.Out && out.Members[0].State == "stopped", true)
	c.Try(c.Doing("node out", c.follower().Name, "--timeout", "2s")...).Complains(harness.Waiting, "drover node in coord "+node)
	c.RequireUntouched(harness.Except(pids, node))
	second := c.Find("is also to go out", func(n api.NodeStatus) bool { return n.Out && n.Name != node }).Name
	c.Do("node in", second, "--detach")
	traffic.Smoothly("node in", func() { c.Do("node in", node) })
	c.requireConverged()
	c.RequireUntouched(harness.Except(pids, node))

	pids, node = c.PIDs(), c.leader().Name
	smoothly("replace", node)
	c.requireConverged()
	c.Node("main-4")
	c.RequireUntouched(harness.Except(pids, node))
	traffic.Finish()
}

// A member that starts well before it serves must not let the roll go on to the next.
func TestLifecycleSlowStarters(t *testing.T) {
	c := described(t, 3)
	c.useScript("sleep 2; exec '" + c.program(usual) + `' "$@"`)
	c.Apply()
	traffic := c.startTraffic()
	c.Set(setting, "20000")
	traffic.applySmoothly("a roll of slow starters")
	traffic.Finish()
}

// Renaming a pool replaces every member. The plan says so, and the data moves first.
func TestLifecyclePoolRename(t *testing.T) {
	c := createdWithDefaults(t, 3)
	traffic := c.startTraffic()
	c.Spec.Pools = map[string]api.Pool{"voters": {Count: 3}}
	plan := c.Plan()
	harness.Equal(c.Home, "nodes that the plan removes", len(plan.Removes), 3)

	// A client that does not follow the membership would be left with no address.
	c.Try(c.Applying()...).Complains(harness.Consent, "--allow outage").Says("drover env coord")
	traffic.Smoothly("a rename", func() { c.AsPlanned(c.Applying("--allow", "outage")...) })
	c.requireNodes("voters-1", "voters-2", "voters-3")
	c.requireConverged()
	traffic.Finish()
}
