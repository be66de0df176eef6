//go:build e2e

package kafka_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

// Throttles. At the slow ones, moving the ballast takes minutes.
const (
	slow, slowBytes     = "32Ki", 32 << 10
	slower, slowerBytes = "16Ki", 16 << 10
	fast                = "100Mi"
)

const (
	ballast        = "ballast"
	ballastRecords = 64
	balancerPort   = 19098
)

// Drover and brokers are killed in the middle of changes to a cluster of combined nodes, under traffic.
func TestCrash(t *testing.T) {
	c := described(t, combined(3))
	c.Spec.Kafka.Topics[ballast] = api.Topic{Partitions: 4, Replicas: 3}
	c.Spec.Kafka.Listeners = map[string]api.Listener{
		"clients": {Port: 9092}, "outside": {Port: outsidePort, Advertise: fmt.Sprint("{address}:", balancerPort)},
	}
	c.create()
	c.loadBallast()
	c.startTraffic()

	c.stage("CancelInMidMove", cancelInMidMove)
	c.stage("KillDroverInMidMove", killDroverInMidMove)
	c.stage("KillDrainingBroker", killDrainingBroker)
	c.stage("KillBystanderInMidRoll", killBystander)
	c.stage("RollbackBeforeFinalize", rollBackUpgrade)
	c.stage("WaitForLaggard", waitForLaggard)
	c.stage("WaitForBalancer", waitForBalancer)
	c.stage("OneReplicaTopic", restartWithOneReplica)
	c.stage("NothingLost", func(c *cluster) {
		requireNothingLost(c)
		offsets := c.access().Kcat(c.T, "", "-C", "-t", ballast, "-e", "-q", "-f", `%o\n`)
		harness.Equal(c.Home, "records of ballast", len(offsets), ballastRecords)
	})
}

// loadBallast writes enough that a throttle bites: Kafka lets the first megabyte of a partition through regardless.
func (c *cluster) loadBallast() {
	c.T.Helper()
	values := make([]string, ballastRecords)
	for i := range values {
		noise := make([]byte, 400<<10)
		_, _ = rand.Read(noise) // It never fails.
		values[i] = string(noise)
	}
	harness.Must(c.T, c.access().Send(c.T, ballast, values...))
}

// startMove applies the spec with a slow throttle, and returns once ballast is on its way.
func (c *cluster) startMove() *harness.Command {
	c.T.Helper()
	command, admin := c.Start(c.Applying("--throttle", slow)...), c.admin()
	command.Await(`step \d+ of \d+: (drain|ensure)`)
	harness.Eventually(c.T, func() error {
		if !slices.ContainsFunc(admin.partitions(ballast), func(p kafkaclient.Partition) bool { return len(p.Replicas) > 3 }) {
			return errors.New("no ballast is moving")
		}
		return nil
	})
	c.awaitThrottle(slowBytes)
	return command
}

// awaitThrottle waits until the rate is set on brokers, and no other is.
func (c *cluster) awaitThrottle(rate int) {
	c.T.Helper()
	admin := c.admin()
	harness.Eventually(c.T, func() error {
		rates := slices.DeleteFunc(admin.throttles(), func(entry string) bool { return !strings.Contains(entry, "throttled.rate=") })
		if len(rates) == 0 || slices.ContainsFunc(rates, func(entry string) bool { return !strings.HasSuffix(entry, fmt.Sprint("=", rate)) }) {
			return fmt.Errorf("the throttles are %q, want %d", rates, rate)
		}
		return nil
	})
}

// A move shows its progress, takes a new throttle and lets a live setting pass. Canceling it leaves nothing behind.
func cancelInMidMove(c *cluster) {
	c.Resize("main", 5)
	first := c.startMove()
	status := c.kafka()
	if moves := status.Moves; moves == nil || moves.Partitions == 0 || moves.BytesLeft == 0 || moves.Estimate <= 0 || moves.Throttle != slowBytes {
		c.T.Errorf("the status of the moves is %+v", moves)
	}
	if !slices.ContainsFunc(status.Brokers, func(b api.BrokerStatus) bool { return b.State == "filling" && b.BytesLeft > 0 }) {
		c.T.Errorf("no broker is filling: %+v", status.Brokers)
	}

	c.Do("throttle", slower)
	c.awaitThrottle(slowerBytes)

	c.Set(liveSetting, "86400000")
	second, admin := c.Start(c.Applying()...), c.admin()
	admin.awaitSetting(liveSetting, "86400000", admin.brokerIDs()...)
	harness.Equal(c.Home, "the move is still going on", admin.moving() > 0, true)

	c.Run("operation", "cancel", c.Name)
	first.Wait().Complains(harness.Failed, "canceled")
	second.Wait().Complains(harness.Failed, "canceled")
	admin.requireStill()
}

// The next command finishes a move that a killed one left, and removes its throttle.
func killDroverInMidMove(c *cluster) {
	pids := c.PIDs()
	c.Resize("main", 5)
	c.startMove().Kill().Exits(harness.Killed)
	harness.Equal(c.Home, "the move is still going on", c.admin().moving() > 0, true)
	harness.Equal(c.Home, "shown as interrupted", c.Status().Operation.Interrupted, true)
	operations := len(c.Operations())

	c.Apply("--throttle", fast)
	harness.Equal(c.Home, "operations", len(c.Operations()), operations)
	c.admin().requireSpread()
	c.requireConverged()
	c.RequireUntouched(pids)
}

// A broker that dies while it drains is brought back, and goes only once it is empty. Since the
// nodes are combined, the quorum shrinks with them.
func killDrainingBroker(c *cluster) {
	c.reach("main", 5)
	stayers := harness.Except(c.PIDs(), "main-4", "main-5")
	c.Resize("main", 3)
	shrinking := c.startMove()
	victim := slices.MaxFunc(c.kafka().Brokers, func(a, b api.BrokerStatus) int { return int(drainLeft(a) - drainLeft(b)) })
	harness.Equal(c.Home, "state of "+victim.Node, victim.State, "draining")
	node := c.Node(victim.Node)
	c.Crash(node)
	c.Find("is "+node.Name+", running again", func(now api.NodeStatus) bool {
		return now.Name == node.Name && now.Members[0].PID != 0 && now.Members[0].PID != node.Members[0].PID
	})

	c.Do("throttle", fast)
	shrinking.Wait().Exits(harness.Done)
	c.requireConverged()
	c.RequireUntouched(stayers)
}

func drainLeft(broker api.BrokerStatus) int64 {
	if broker.State != "draining" {
		return 0
	}
	return broker.BytesLeft
}

// A node that has yet to be upgraded dies while the canary is down. It is brought back, and the roll ends.
func killBystander(c *cluster) {
	c.useVersion(newer)
	nodes, level := c.Status().Nodes, c.admin().metadataLevel()
	roll := c.Start(c.Applying()...)
	canary := roll.Await(begins("restart"))[1]
	c.traffic.Excuse(c.T)
	c.Crash(nodes[slices.IndexFunc(nodes, func(node api.NodeStatus) bool { return node.Name != canary })])
	roll.Wait().Exits(harness.Done)
	c.requireConverged()
	harness.Equal(c.Home, "metadata.version", c.admin().metadataLevel(), level)
}

// Until it is finalized, an upgrade can be taken back. Combined nodes roll singly, also after some have left.
func rollBackUpgrade(c *cluster) {
	if c.Spec.Version != newer {
		c.useVersion(newer)
		c.Apply()
	}
	pids := c.PIDs()
	c.Do("rollback")
	c.Spec.Version = usual
	c.admin().requirePreferredLeaders()
	batches := c.restartBatches()
	requireSame(c.T, "restarts", slices.Concat(batches...), slices.Collect(maps.Keys(pids)))
	harness.Equal(c.Home, "batches", len(batches), len(pids))
	c.Apply()
	c.requireConverged()
}

// While one broker is behind, another's restart waits and names a partition. It then goes on unaided.
func waitForLaggard(c *cluster) {
	pids := c.PIDs()
	followers := slices.Sorted(maps.Keys(harness.Except(pids, c.activeController())))
	laggard, id, admin := followers[0], c.ids(followers[0])[0], c.admin()
	c.Signal(pids[laggard], syscall.SIGSTOP)
	defer func() { _ = syscall.Kill(pids[laggard], syscall.SIGCONT) }() // It runs already, unless the test has failed.
	harness.Eventually(c.T, func() error {
		if slices.ContainsFunc(admin.partitions(orders), func(p kafkaclient.Partition) bool { return slices.Contains(p.ISR, id) }) {
			return fmt.Errorf("%s is still in sync", laggard)
		}
		return nil
	})
	harness.Equal(c.Home, "under-replicated partitions are shown", len(c.kafka().UnderReplicated) > 0, true)

	restart := c.Start(c.Doing("restart", followers[1])...)
	restart.Await(`waiting.* to restart ` + followers[1] + `.*(orders|ballast|__consumer_offsets)/\d+.*` + laggard)
	harness.Eventually(c.T, func() error {
		if state := c.Operations()[0].State; state != api.OperationWaiting {
			return fmt.Errorf("the operation is %s, want waiting", state)
		}
		return nil
	})
	c.RequireUntouched(pids)
	c.Signal(pids[laggard], syscall.SIGCONT)
	restart.Wait().Exits(harness.Done)
	c.requireConverged()
	c.RequireRestarted(map[string]int{followers[1]: pids[followers[1]]})
}

// A balancer is slow to take a restarted broker back. The next one stays up until it has.
func waitForBalancer(c *cluster) {
	pids, nodes, drop := c.PIDs(), c.Status().Nodes, map[string]func(){}
	admit := func(node api.NodeStatus) {
		drop[node.Name] = forward(c.T, fmt.Sprint(node.Address, ":", balancerPort), fmt.Sprint(node.Address, ":", outsidePort))
	}
	for _, node := range nodes {
		admit(node)
	}
	roll := c.Start(c.Doing("restart")...)
	canary := roll.Await(begins("restart"))[1]
	drop[canary]()
	roll.Await(`waiting.*advertised address`)
	c.RequireUntouched(harness.Except(pids, canary))
	admit(c.Node(canary))
	roll.Wait().Exits(harness.Done)
	c.RequireRestarted(pids)
	c.requireConverged()
}

// A topic with fewer replicas than its minimum can never pass the guard. It is a risk by name, and
// with consent the restart goes ahead.
func restartWithOneReplica(c *cluster) {
	admin, pids := c.admin(), c.PIDs()
	admin.createTopic("lonely", c.ids("main-1"))
	c.Try(c.Doing("restart", "main-1")...).Exits(harness.Consent).Says("outage", "lonely")
	c.RequireUntouched(pids)
	c.Do("restart", "main-1", "--allow", "outage")
	c.RequireRestarted(map[string]int{"main-1": pids["main-1"]})
	c.requireConverged()
	admin.deleteTopic("lonely")
}
