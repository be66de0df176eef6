//go:build e2e

package etcd_test

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// requireWaitFor fails unless why blames a node, and offers to replace it.
func (c *cluster) requireWaitFor(node string) {
	c.T.Helper()
	why := harness.JSON[api.Why](c.Home, "why", c.Name)
	if !slices.ContainsFunc(why.Waits, func(wait api.Wait) bool {
		return strings.Contains(wait.Reason, node) && strings.Contains(wait.Remedy, "drover replace coord "+node)
	}) {
		c.T.Fatalf("why does not offer to replace %s: %+v", node, why)
	}
	c.Run("why", c.Name).Says("drover replace coord " + node)
}

// With one of three down for good, a roll waits, says why, and never stops a second. Backups go
// on meanwhile, and a replace from another terminal gets it going again.
func TestFailureMemberDownForGood(t *testing.T) {
	for name, fail := range map[string]func(*cluster, api.NodeStatus){
		"crashing": func(c *cluster, node api.NodeStatus) {
			c.Break(node, peerPort)
			c.awaitMember(node.Name, "crashing")
		},
		"dead": func(c *cluster, node api.NodeStatus) {
			c.Crash(node)
			c.TakePort(node.Address, peerPort)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := created(t, 3)
			traffic, down := c.startTraffic(), c.follower()
			healthy := harness.Except(c.PIDs(), down.Name)
			fail(c, down)

			c.Set(setting, "20000")
			c.Try(c.Applying("--timeout", "8s")...).Complains(harness.Waiting, down.Name, "To resume: ")
			c.RequireUntouched(healthy)

			roll := c.Start(c.Applying()...)
			roll.Await("replace coord " + down.Name)
			c.requireWaitFor(down.Name)
			c.backup()
			traffic.AwaitWrite()
			c.RequireUntouched(healthy)

			c.Do("replace", down.Name)
			roll.Wait().Exits(harness.Done)
			c.Node("main-4")
			c.requireConverged()
			traffic.Finish()
		})
	}
}

// A member that hangs counts as down, so a roll restarts it before any other.
func TestFailureMemberHangs(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic, hung := c.startTraffic(), c.Node("main-3")
	c.Signal(hung.Members[0].PID, syscall.SIGSTOP)
	c.Set(setting, "20000")
	c.Apply()
	harness.Equal(c.Home, "the first to restart", c.Launches(c.Operations()[0].ID)[0], hung.Name)
	c.requireConverged()
	traffic.Finish()
}

// A roll that waits for a member goes on by itself when the member can come back.
func TestFailureMemberDownForAWhile(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic, down := c.startTraffic(), c.follower()
	healthy := harness.Except(c.PIDs(), down.Name)
	mend := c.Break(down, clientPort)
	c.awaitMember(down.Name, "crashing")
	roll := c.Start(c.Doing("restart")...)
	roll.Await("replace coord " + down.Name)
	c.RequireUntouched(healthy)
	mend()
	roll.Wait().Exits(harness.Done)
	c.RequireRestarted(healthy)
	c.requireNodes("main-1", "main-2", "main-3")
	c.requireConverged()
	traffic.Finish()
}

// A member whose data has vanished is never started blank, by its supervisor or by a command.
// An apply plans its replacement.
func TestFailureVanishedData(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic, lost := c.startTraffic(), c.follower()
	healthy := harness.Except(c.PIDs(), lost.Name)
	c.loseData(lost)
	c.awaitMember(lost.Name, "lost")
	c.requireWaitFor(lost.Name)

	for _, args := range [][]string{c.Doing("start"), c.Doing("restart", lost.Name), c.Doing("restart")} {
		c.Try(append(args, "--timeout", "3s")...).Complains(harness.Waiting, "never started blank", "replace coord "+lost.Name)
		c.RequireUntouched(healthy)
		if _, err := os.Stat(c.dataFolder(lost)); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("%s has been started blank: %v", lost.Name, err)
		}
	}
	harness.Equal(c.Home, "runs of "+lost.Name, c.runs(lost.Name), 1)

	harness.Equal(c.Home, "what the plan removes", strings.Join(c.Plan().Removes, " "), lost.Name)
	c.Apply().Says(lost.Name + " is replaced")
	c.Node("main-4")
	c.requireConverged()
	traffic.Finish()
}

// A machine that was removed by hand is replaced once, and is no obstacle to a destroy.
func TestFailureVanishedMachine(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	vanish := func(node api.NodeStatus) {
		c.Crash(node)
		harness.Must(t, os.RemoveAll(node.Folder))
	}
	traffic, gone := c.startTraffic(), c.leader()
	healthy := harness.Except(c.PIDs(), gone.Name)
	vanish(gone)
	traffic.AwaitWrite()
	c.Apply()
	c.Node("main-4")
	c.requireConverged()
	c.RequireUntouched(healthy)
	traffic.Finish()

	nodes := c.Status().Nodes
	vanish(nodes[0])
	c.Crash(nodes[1])
	c.Do("destroy")
	c.RequireEmpty()
}

// An old member and a joiner fail together, with the quorum intact. Replacing one does not block
// replacing the other.
func TestFailureOldMemberAndJoiner(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	c.Spec.Update.Settle = "5s"
	c.Resize("main", 4)
	grow := c.Start(c.Applying()...)
	joiner := c.joiner(grow)
	grow.Kill() // The joiner stays a learner.
	c.Find("has joined", func(node api.NodeStatus) bool { return node.Name == joiner.Name && node.Members[0].Health == "healthy" })
	old := c.follower()
	c.loseData(joiner)
	c.loseData(old)
	c.awaitMember(joiner.Name, "lost")
	c.awaitMember(old.Name, "lost")
	traffic.AwaitWrite()

	c.Spec.Update.Settle = "0s"
	c.Apply()
	c.Node("main-5")
	c.Node("main-6")
	c.requireConverged()
	traffic.Finish()
}

// Shrinking takes the dead member, and not a healthy one that the quorum needs.
func TestFailureShrinkTakesTheDead(t *testing.T) {
	t.Parallel()
	c := created(t, 4)
	traffic, pids := c.startTraffic(), c.PIDs()
	c.Break(c.Node("main-1"), peerPort)
	c.awaitMember("main-1", "crashing")
	c.Resize("main", 3)
	c.Apply()
	c.requireConverged()
	c.RequireUntouched(harness.Except(pids, "main-1"))
	traffic.Finish()
}
