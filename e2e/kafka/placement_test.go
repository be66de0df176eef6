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
