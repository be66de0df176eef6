//go:build e2e

package kafka_test

import (
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// A broker's replicas go to the one that takes its place, and nobody else restarts.
func replaceBroker(c *cluster) {
	pids, old := c.PIDs(), c.broker("data-2").ID
	c.Do("replace", "data-2")
	c.requireConverged()
	c.admin().requireSpread()
	c.RequireUntouched(harness.Except(pids, "data-2"))
	harness.Equal(c.Home, "the old id is registered", slices.Contains(c.admin().registered(), old), false)
}

// A topic that someone piled on three of six brokers is spread by rebalance, with its records.
func rebalance(c *cluster) {
	c.reach("data", 6)
	admin, values := c.admin(), numbered("piled", 100)
	admin.createTopic("piled", slices.Repeat([][]int32{c.ids("data-1", "data-2", "data-3")}, 6)...)
	defer admin.deleteTopic("piled")
	harness.Must(c.T, c.access().Send(c.T, "piled", values...))
	c.Do("rebalance")
	c.requireConverged()
	admin.requireSpread()
	requireSame(c.T, "the piled records", c.access().ReadAll(c.T, "piled"), values)
}

// A declared topic gains and loses replicas, and keeps its records.
func changeReplicas(c *cluster) {
	c.reach("data", 6)
	values := numbered("copied", 100)
	for i, replicas := range []int{3, 5, 3} {
		c.Spec.Kafka.Topics["copied"] = api.Topic{Partitions: 2, Replicas: replicas}
		c.Apply()
		c.admin().awaitPartitions("copied", 2)
		c.requireConverged()
		for _, partition := range c.admin().partitions("copied") {
			harness.Equal(c.Home, "replicas", len(partition.Replicas), replicas)
		}
		if i == 0 {
			harness.Must(c.T, c.access().Send(c.T, "copied", values...))
		}
	}
	requireSame(c.T, "the copied records", c.access().ReadAll(c.T, "copied"), values)
	delete(c.Spec.Kafka.Topics, "copied")
	c.Apply("--allow", "data-loss")
}

// Topics with fewer replicas than their minimum grow in one apply, though each waits for its own step.
func growThinTopics(c *cluster) {
	c.traffic.Excuse(c.T) // The watcher does not know that their minimum is lowered meanwhile.
	names, values := numbered("thin", 6), numbered("kept", 100)
	for _, replicas := range []int{1, 3} {
		for _, name := range names {
			c.Spec.Kafka.Topics[name] = api.Topic{Partitions: 1, Replicas: replicas, Config: map[string]string{"min.insync.replicas": "2"}}
		}
		c.Apply()
		for _, name := range names {
			c.admin().awaitPartitions(name, 1)
			harness.Equal(c.Home, "replicas", len(c.admin().partitions(name)[0].Replicas), replicas)
			if replicas == 1 {
				harness.Must(c.T, c.access().Send(c.T, name, values...))
			}
		}
	}
	c.requireConverged()
	for _, name := range names {
		requireSame(c.T, "the records of "+name, c.access().ReadAll(c.T, name), values)
		delete(c.Spec.Kafka.Topics, name)
	}
	c.Apply("--allow", "data-loss")
}

// Every node is new. The old brokers know only the old controllers, which must outlast their drains.
func swapPools(c *cluster) {
	old := c.PIDs()
	c.Spec.Pools = map[string]api.Pool{"quorum": smallPool(3, "controller"), "store": smallPool(3, "broker")}
	c.Try(c.Applying()...).Says("none of those remains")
	c.Apply("--allow", "outage") // Only clients that start later need the new addresses.
	c.requireConverged()
	for node := range c.PIDs() {
		if _, kept := old[node]; kept {
			c.T.Errorf("%s is still there", node)
		}
	}
}
