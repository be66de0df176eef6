//go:build e2e

package etcd_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// requireOnlyTouched fails unless the newest operation restarted one node, and the others run as they did.
func (c *cluster) requireOnlyTouched(before map[string]int) (node string) {
	c.T.Helper()
	touched := slices.Compact(c.Launches(c.Operations()[0].ID))
	if len(touched) != 1 {
		c.T.Fatalf("the change reached %v, want one node", touched)
	}
	c.RequireUntouched(harness.Except(before, touched[0]))
	return touched[0]
}

// A setting that etcd refuses stops at the first member and is undone, with no gap in service.
// The error has etcd's own words, and the same file tries again.
func TestFailureRefusedSetting(t *testing.T) {
	const soon = 20 * time.Second
	c := createdWithDefaults(t, 3)
	traffic := c.startTraffic()
	for _, bad := range []struct{ name, value, words string }{
		{refusedSetting, refusedValue, refusal},
		{refusedSetting, refusedValue, refusal},
		{"snapshot-cuont", "5", "flag provided but not defined: -snapshot-cuont"},
		{setting, "many", `invalid value "many"`},
	} {
		pids := c.PIDs()
		c.Set(bad.name, bad.value)
		traffic.Smoothly("a refused "+bad.name, func() {
			if took := c.Try(c.Applying()...).Complains(harness.Failed, bad.words, "undone").Took; took > soon {
				t.Errorf("failing and undoing took %s", took)
			}
		})
		c.requireOnlyTouched(pids)
		c.Run("why", c.Name).Says(bad.words)
		c.Spec.Config = nil
		c.requireAtRest()
	}
	c.RequireNothingToDo()
	traffic.Finish()
}

// Good, bad, then good but different: the broken member is mended first, without having to
// answer, and the healthy ones are not touched until then.
func TestFailurePauseAndCorrect(t *testing.T) {
	t.Parallel()
	c := described(t, 3)
	c.Spec.Update.OnFailure = api.OnFailurePause
	c.Apply()
	traffic, pids := c.startTraffic(), c.PIDs()
	c.Set(refusedSetting, refusedValue)
	c.Try(c.Applying()...).Complains(harness.Failed, refusal, "paused")
	broken, paused := c.requireOnlyTouched(pids), c.Operations()[0]
	harness.Equal(c.Home, "state", paused.State, api.OperationPaused)
	harness.Equal(c.Home, "health", c.Status().Health, api.Degraded)
	c.Run("why", c.Name).Says(refusal, "drover rollback coord")

	c.Try("operation", "retry", paused.ID).Complains(harness.Failed, refusal)
	c.requireOnlyTouched(pids)

	earlier := len(c.Launches(paused.ID))
	c.Set(refusedSetting, "90")
	c.Apply()
	launches := c.Launches(paused.ID)[earlier:]
	if len(launches) != 3 || launches[0] != broken {
		t.Errorf("the correction went to %v, want %s and then the other two", launches, broken)
	}
	c.requireConverged()

	pids = c.PIDs()
	c.Set(refusedSetting, refusedValue)
	c.Try(c.Applying()...).Complains(harness.Failed, refusal)
	c.Do("rollback")
	c.requireOnlyTouched(pids)
	c.Set(refusedSetting, "90")
	c.requireConverged()
	traffic.Finish()
}

// A create that etcd refuses leaves machines on record, and destroy needs no healthy cluster.
func TestFailureOfCreate(t *testing.T) {
	t.Parallel()
	c := described(t, 3)
	c.Set(refusedSetting, refusedValue)
	c.Try(c.Applying()...).Complains(harness.Failed, refusal, "drover destroy coord")
	harness.Equal(c.Home, "machines", len(c.Machines()), 3)
	c.Do("destroy")
	c.RequireEmpty()
}

// A member that comes back on another version than it was given halts the upgrade, and is put
// back on the software that it had.
func TestFailureWrongVersionReturns(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic, pids, good := c.startTraffic(), c.PIDs(), c.Spec
	c.Spec.Version = newest
	c.useScript("exec '" + c.program(usual) + `' "$@"`)
	c.Try(c.Applying()...).Complains(harness.Failed, "was given version "+newest+" and reports "+usual, "undone")
	c.requireOnlyTouched(pids)
	c.Spec = good
	c.requireConverged()
	traffic.Finish()
}

// A member that starts and never serves fails the change once it has stalled for update.timeout.
func TestFailureStall(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic, pids, good := c.startTraffic(), c.PIDs(), c.Spec
	c.Spec.Update.Timeout = "3s"
	c.useScript("exec sleep 600")
	c.Try(c.Applying()...).Complains(harness.Failed, "no progress", "undone")
	c.requireOnlyTouched(pids)
	c.Spec = good
	c.requireConverged()
	traffic.Finish()
}

// A new manifest from another terminal takes the place of the one that is rolling.
func TestFailureNewApplyMidRoll(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	c.Spec.Update.Settle = "5s"
	c.Set(setting, "20000")
	first := c.Start(c.Applying()...)
	first.Await(memberChange("restart"))

	c.Spec.Update.Settle = "0s"
	c.Set(setting, "30000")
	c.Resize("main", 5)
	c.Apply()
	first.Wait().Exits(harness.Done)
	harness.Equal(c.Home, "operations", len(c.Operations()), 2)
	c.requireConverged()
	traffic.Finish()
}

// An upgrade that begins while a node is still joining ends with all on the new version.
func TestFailureUpgradeMidGrow(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	c.program(newest)
	c.Resize("main", 5)
	grow := c.Start(c.Applying()...)
	grow.Await(memberChanged("admit"))
	c.Spec.Version = newest
	c.Apply()
	grow.Wait().Exits(harness.Done)
	c.requireConverged()
	traffic.Finish()
}

// A member that has yet to be changed dies in mid-roll. It is brought back, and the roll ends.
func TestFailureBystanderDies(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	c.Spec.Update.Settle = "3s"
	c.Set(setting, "20000")
	pids := c.PIDs()
	roll := c.Start(c.Applying()...)
	first := roll.Await(memberChange("restart"))[1]
	c.Find("has come back", func(node api.NodeStatus) bool {
		return node.Name == first && node.Members[0].PID != pids[first] && node.Members[0].Health == "healthy"
	})
	c.Crash(c.follower(first))
	roll.Wait().Exits(harness.Done)
	c.requireConverged()
	traffic.Finish()
}

// A member's own supervisor brings it back after kill -9, with no Drover running.
func TestFailureMemberIsKilled(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic, pids, leader := c.startTraffic(), c.PIDs(), c.leader().Name
	c.Kill(pids[leader])
	c.awaitHealth(api.Healthy)
	c.RequireRestarted(map[string]int{leader: pids[leader]})
	c.RequireUntouched(harness.Except(pids, leader))
	c.requireConverged()
	traffic.Finish()
}

// A joiner that dies has no vote yet, so the quorum holds, and its seat is used again.
func TestFailureJoinerDies(t *testing.T) {
	c := createdWithDefaults(t, 1)
	traffic := c.startTraffic()
	c.Spec.Update.Settle = "4s"
	c.Resize("main", 2)
	traffic.Smoothly("a joiner's death", func() {
		grow := c.Start(c.Applying()...)
		c.Crash(c.joiner(grow))
		grow.Wait().Exits(harness.Done)
	})
	c.requireNodes("main-1", "main-2")
	c.requireConverged()
	traffic.Finish()
}

// joiner returns the next node that a command starts, while it is a running learner.
func (c *cluster) joiner(command *harness.Command) api.NodeStatus {
	c.T.Helper()
	name := command.Await(memberChange("start"))[1]
	return c.Find(fmt.Sprintf("is called %s and is a running learner", name), func(node api.NodeStatus) bool {
		return node.Name == name && node.Members[0].Learner && node.Members[0].PID != 0
	})
}
