//go:build e2e

package etcd_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// Most of these tests kill Drover throughout one change and repeat its command, and then kill it
// once in another and apply a different manifest.

// A create that is killed, even before its home has a database, makes each machine once.
func TestCrashCreate(t *testing.T) {
	t.Parallel()
	random := harness.Random(t)
	described(t, 3) // Another home fetches the software, so that this one starts without a database.
	c := named(harness.New(t), "coord", quickSpec(3))
	c.KillThroughout(random, c.Applying()...)
	c.requireNodes("main-1", "main-2", "main-3")
	c.requireConverged()

	for _, members := range []int{1, 3, 5} {
		c.Do("destroy")
		c.Spec = quickSpec(3)
		c.KillMidway(random, c.Applying()...)
		c.Resize("main", members)
		c.Set(setting, "20000")
		c.Apply("--allow", "outage")
		c.requireConverged()
		c.put("key", "value")
	}
}

// A grow that is killed leaves no learner behind, whether it goes on or is taken back.
func TestCrashGrow(t *testing.T) {
	t.Parallel()
	c, random := created(t, 3), harness.Random(t)
	traffic, founders := c.startTraffic(), c.PIDs()
	for range 2 {
		c.Resize("main", 5)
		c.KillMidway(random, c.Applying()...)
		c.Resize("main", 3)
		c.Apply()
		c.requireConverged()
	}
	c.Resize("main", 5)
	c.KillThroughout(random, c.Applying()...)
	c.requireConverged()
	c.RequireUntouched(founders)
	traffic.Finish()
}

// A roll that is killed goes on where it was, or turns to a newer manifest.
func TestCrashRoll(t *testing.T) {
	t.Parallel()
	c, random := created(t, 3), harness.Random(t)
	traffic := c.startTraffic()
	c.Set(setting, "20000")
	c.KillThroughout(random, c.Applying()...)
	c.requireConverged()
	for _, node := range c.Status().Nodes {
		harness.Equal(c.Home, "runs of "+node.Name, c.runs(node.Name), 2)
	}

	for _, next := range []string{"20000", "40000"} {
		c.Set(setting, "30000")
		c.KillMidway(random, c.Applying()...)
		c.Set(setting, next)
		c.Apply()
		c.requireConverged()
	}
	traffic.Finish()
}

// runs counts how often etcd has started on a node.
func (c *cluster) runs(node string) (runs int) {
	c.T.Helper()
	for _, line := range harness.JSON[struct{ Lines []string }](c.Home, "logs", c.Name, node).Lines {
		if strings.Contains(line, `"msg":"starting an etcd server"`) {
			runs++
		}
	}
	return runs
}

// An upgrade or a downgrade that is killed can be finished, or turned round.
func TestCrashUpgrade(t *testing.T) {
	t.Parallel()
	c, random := created(t, 3), harness.Random(t)
	traffic := c.startTraffic()
	for _, versions := range [][2]string{{newest, usual}, {usual, newest}} {
		c.useVersion(versions[0])
		c.KillMidway(random, c.Applying()...)
		c.useVersion(versions[1])
		c.Apply()
		c.requireConverged()

		c.useVersion(versions[0])
		c.KillThroughout(random, c.Applying()...)
		c.requireConverged()
	}
	traffic.Finish()
}

// A replacement that is killed around each of its steps ends with the same members.
func TestCrashReplace(t *testing.T) {
	t.Parallel()
	c, random := created(t, 3), harness.Random(t)
	traffic, pids := c.startTraffic(), c.PIDs()
	c.KillThroughout(random, c.Doing("replace", "main-2")...)
	c.requireNodes("main-1", "main-3", "main-4")
	c.requireConverged()
	c.RequireUntouched(harness.Except(pids, "main-2"))

	c.KillMidway(random, c.Doing("replace", "main-1")...)
	c.Set(setting, "20000")
	c.Apply()
	c.requireNodes("main-3", "main-4", "main-5")
	c.requireConverged()
	traffic.Finish()
}

// A shrink that is killed is finished, or makes up for the members that have gone.
func TestCrashShrink(t *testing.T) {
	t.Parallel()
	c, random := created(t, 5), harness.Random(t)
	traffic, stayers := c.startTraffic(), harness.Except(c.PIDs(), "main-4", "main-5")
	c.Resize("main", 3)
	c.KillMidway(random, c.Applying()...)
	c.Resize("main", 5)
	c.Apply()
	c.requireConverged()

	c.Resize("main", 3)
	c.KillThroughout(random, c.Applying()...)
	c.requireConverged()
	c.RequireUntouched(stayers)
	traffic.Finish()
}

// A restore that is killed never mixes members of the old data with members of the new.
func TestCrashRestore(t *testing.T) {
	t.Parallel()
	c, random := created(t, 3), harness.Random(t)
	traffic := c.startTraffic()
	traffic.Halt()
	restore := c.Doing("backup restore", c.backup().ID, "--allow", "data-loss")

	seen := c.put("later", "yes")
	c.KillThroughout(random, restore...)
	c.requireRestored(traffic, seen)

	seen = c.put("later", "yes")
	c.KillMidway(random, restore...)
	c.Set(setting, "20000")
	c.Apply()
	c.requireRestored(traffic, seen)
}

// A destroy that is killed is finished by the next one, or by an apply, which then starts afresh.
func TestCrashDestroy(t *testing.T) {
	t.Parallel()
	c, random := created(t, 3), harness.Random(t)
	c.put("old", "yes")
	c.KillMidway(random, c.Doing("destroy")...)
	c.Apply()
	c.requireConverged()
	c.requireValue("old", "")

	c.KillThroughout(random, c.Doing("destroy")...)
	c.RequireEmpty()

	// Whatever a create had made before it was killed can be destroyed.
	for range 3 {
		c.KillMidway(random, c.Applying()...)
		c.Do("destroy")
		c.RequireEmpty()
	}
}

// A change of CA that is killed never leaves members that refuse each other.
func TestCrashRotation(t *testing.T) {
	t.Parallel()
	c, random := created(t, 3), harness.Random(t)
	traffic, old := c.startTraffic(), c.access()
	c.KillThroughout(random, c.Doing("rotate-certificates", "--ca")...)
	traffic.Reconfigure()
	c.KillThroughout(random, c.Doing("rotate-certificates", "--finish")...)
	c.requireConverged()
	old.RequireRefused(t, "a client of the old CA")
	traffic.Finish()
}

// Ctrl-C leaves the members running, and prints a command that resumes the work.
func TestCrashCtrlC(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	c.Spec.Update.Settle = "1s"
	c.Set(setting, "20000")
	for _, args := range [][]string{c.Applying(), c.Doing("restart")} {
		pids := c.PIDs()
		command := c.Start(args...)
		command.Await(memberChange("restart"))
		result := command.Interrupt().Complains(harness.Interrupted, "To resume: ")
		traffic.AwaitWrite()
		harness.Equal(c.Home, "shown as interrupted", c.Status().Operation.Interrupted, true)
		c.Run("why", c.Name).Says("drover operation retry")

		_, advice, _ := strings.Cut(result.Stderr, "To resume: ")
		c.Run(append(strings.Fields(advice)[1:], "--yes")...)
		c.RequireRestarted(pids)
		c.requireConverged()
	}
	harness.Equal(c.Home, "operations", len(c.Operations()), 3)
	traffic.Finish()
}

// A cancel from another terminal keeps every machine on record. A retry uses them, and nothing
// that was canceled is in the way of the next change.
func TestCrashCancelAndRetry(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	c.Spec.Update.Settle = "2s"
	c.Resize("main", 5)
	grow := c.Start(c.Applying()...)
	grow.Await(memberChange("admit"))
	c.Run("operation", "cancel", c.Name)
	grow.Wait().Complains(harness.Failed, "canceled")
	canceled, machines := c.Operations()[0], c.Machines()
	harness.Equal(c.Home, "state", canceled.State, api.OperationCanceled)
	c.RequireNoStrays()

	c.Run("operation", "retry", canceled.ID, "--yes")
	c.requireConverged()
	harness.Equal(c.Home, "the same machines", slices.Equal(c.Machines(), machines), true)

	c.Set(setting, "20000")
	roll := c.Start(c.Applying()...)
	roll.Await(memberChange("restart"))
	roll.Kill()
	c.Run("operation", "cancel", c.Name)
	c.Spec.Config, c.Spec.Update.Settle = nil, "0s"
	c.Apply()
	c.requireConverged()
	traffic.Finish()
}

// Two commands wait for one operation. When the one that runs it is killed, the other finishes it.
func TestCrashWithSecondCommand(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	c.Spec.Update.Settle = "2s"
	c.Set(setting, "20000")
	first := c.Start(c.Applying()...)
	first.Await(memberChange("restart"))
	second := c.Start(c.Applying()...)
	second.AwaitProgress(1)
	first.Kill()
	second.Wait().Exits(harness.Done)
	c.requireConverged()
	traffic.Finish()
}
