//go:build e2e

package kafka_test

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

// A cluster with separate controllers goes through every planned change under traffic. No send
// fails, no acknowledged record is lost, and no partition falls below its minimum in-sync count.
func TestLifecycle(t *testing.T) {
	c := described(t, separate(3))
	c.editPool("data", func(pool *api.Pool) { pool.Volumes = map[string]api.Volume{"d1": {}} })
	c.create()
	c.startTraffic()

	c.stage("Grow", grow)
	c.stage("Status", showStatus)
	c.stage("LiveSetting", changeLiveSetting)
	c.stage("RestartSetting", changeRestartSetting)
	c.stage("Upgrade", upgrade)
	c.stage("ReplaceController", replaceController)
	c.stage("Rebalance", rebalance)
	c.stage("ChangeReplicas", changeReplicas)
	c.stage("GrowThinTopics", growThinTopics)
	c.stage("ShrinkRefused", refuseShrink)
	c.stage("Shrink", shrink)
	c.stage("AddVolume", addVolume)
	c.stage("RemoveVolume", removeVolume)
	c.stage("ReplaceBroker", replaceBroker)
	c.stage("Finalize", finalize)
	c.stage("SwapPools", swapPools)
	c.stage("NothingLost", requireNothingLost)
}

// New brokers take their share of what exists, and nobody restarts.
func grow(c *cluster) {
	pids := c.PIDs()
	c.Resize("data", 6)
	c.Apply()
	c.admin().requireSpread()
	c.requireConverged()
	c.RequireUntouched(pids)
}

// The status agrees with what Kafka says of itself.
func showStatus(c *cluster) {
	status, metadata := c.kafka(), c.admin().metadata()
	harness.Equal(c.Home, "cluster id", status.ClusterID, *metadata.ClusterID)
	harness.Equal(c.Home, "finalized", status.Finalized, true)
	harness.Equal(c.Home, "the active controller is one", strings.HasPrefix(c.activeController(), "control-"), true)
	clients := status.Listeners["clients"]
	harness.Equal(c.Home, "security", clients.Security, api.SecurityMTLS)
	requireSame(c.T, "bootstrap addresses", strings.Split(clients.Bootstrap, ","), c.access().Servers)

	replicas, leaders := map[int32]int{}, map[int32]int{}
	for _, p := range kafkaclient.PartitionsOf(metadata) {
		leaders[p.Leader]++
		for _, id := range p.Replicas {
			replicas[id]++
		}
	}
	var shown, actual []string
	for _, b := range metadata.Brokers {
		actual = append(actual, fmt.Sprintln(b.NodeID, *b.Rack, net.JoinHostPort(b.Host, fmt.Sprint(b.Port)), c.Spec.Version, replicas[b.NodeID], leaders[b.NodeID]))
	}
	for _, b := range status.Brokers {
		shown = append(shown, fmt.Sprintln(b.ID, b.Rack, b.Listeners["clients"], b.Version, b.Replicas, b.Leaders))
		harness.Equal(c.Home, "rack of "+b.Node, b.Rack, c.Node(b.Node).Zone)
		harness.Equal(c.Home, "address of "+b.Node, clients.Brokers[b.Node], b.Listeners["clients"])
		harness.Equal(c.Home, "volumes of "+b.Node, len(b.Volumes), 1)
		if v := b.Volumes[0]; v.Name != "d1" || v.State != "online" || v.Replicas != b.Replicas || v.UsedBytes <= 0 || v.FreeBytes <= 0 {
			c.T.Errorf("the volume of %s is %+v", b.Node, v)
		}
	}
	requireSame(c.T, "brokers", shown, actual)
	c.Run("status", c.Name).Says("data-1", "d1", "clients")
}

func changeLiveSetting(c *cluster) {
	pids := c.PIDs()
	c.Set(liveSetting, "86400000")
	c.requireConsequence(liveSetting, "live")
	c.AsPlanned(c.Applying()...)
	admin := c.admin()
	admin.awaitSetting(liveSetting, "86400000", admin.brokerIDs()...)
	c.requireConverged()
	c.RequireUntouched(pids)
}

// requireConsequence fails unless the plan says so beside the setting.
func (c *cluster) requireConsequence(setting, word string) {
	c.T.Helper()
	changes := c.Plan().Changes
	if !slices.ContainsFunc(changes, func(change api.Change) bool {
		return strings.Contains(change.Path, setting) && strings.Contains(change.Consequence, word)
	}) {
		c.T.Errorf("the plan does not say %q of %s: %+v", word, setting, changes)
	}
}

// A pool's setting restarts each of its brokers once: a canary, and then a rack at a time.
func changeRestartSetting(c *cluster) {
	controllers, brokers := c.poolPIDs("control"), c.poolPIDs("data")
	c.editPool("data", func(pool *api.Pool) { pool.Config = map[string]string{restartSetting: "400"} })
	c.requireConsequence(restartSetting, "restart")
	c.Apply()
	admin := c.admin()
	admin.requirePreferredLeaders()
	admin.awaitSetting(restartSetting, "400", admin.brokerIDs()...)
	c.requireConverged()
	c.RequireUntouched(controllers)
	c.RequireRestarted(brokers)

	batches := c.restartBatches()
	requireSame(c.T, "restarts", slices.Concat(batches...), slices.Collect(maps.Keys(brokers)))
	if len(batches) > 4 || len(batches[0]) != 1 {
		c.T.Errorf("the batches were %v, want a canary and at most three more", batches)
	}
	harness.Equal(c.Home, "the status has the last roll", c.Status().LastRoll.IsZero(), false)
	history := harness.JSON[struct{ Revisions []api.Revision }](c.Home, "history", c.Name).Revisions
	for node := range brokers {
		harness.Equal(c.Home, "the revision keeps the settings of "+node, strings.Contains(history[0].Settings[node], restartSetting+"=400"), true)
		harness.Equal(c.Home, "the one before keeps its own", strings.Contains(history[1].Settings[node], restartSetting+"=400"), false)
	}
}

// An upgrade rolls the controllers singly, the active one last, then the brokers, and finalizes nothing.
func upgrade(c *cluster) {
	c.useVersion(newer)
	pids, active, level := c.PIDs(), c.activeController(), c.admin().metadataLevel()
	c.Apply()
	c.admin().requirePreferredLeaders()
	c.requireConverged()
	harness.Equal(c.Home, "metadata.version", c.admin().metadataLevel(), level)
	harness.Equal(c.Home, "finalized", c.kafka().Finalized, false)

	batches := c.restartBatches()
	requireSame(c.T, "restarts", slices.Concat(batches...), slices.Collect(maps.Keys(pids)))
	for _, batch := range batches[:3] {
		if len(batch) != 1 || !strings.HasPrefix(batch[0], "control-") {
			c.T.Fatalf("the batches were %v, want the controllers first and singly", batches)
		}
	}
	harness.Equal(c.Home, "the last controller to restart", batches[2][0], active)
}

// The active controller is replaced by one with a new id, and nobody else restarts.
func replaceController(c *cluster) {
	pids, active, admin := c.PIDs(), c.activeController(), c.admin()
	used := append(admin.voters(), admin.registered()...)
	c.Do("replace", active)
	c.requireConverged()
	c.RequireUntouched(harness.Except(pids, active))
	for _, voter := range c.kafka().Quorum {
		if _, old := pids[voter.Node]; voter.Node == active || !old && slices.Contains(used, voter.ID) {
			c.T.Errorf("after replacing %s there is the voter %+v; the ids before were %v", active, voter, used)
		}
	}
}

// Shrinking below the replica count of a topic, declared or not, is refused before anything happens.
func refuseShrink(c *cluster) {
	c.reach("data", 6)
	admin, operations := c.admin(), len(c.Operations())
	c.Try(c.Doing("scale", "data", "2")...).Complains(harness.BadInput, orders)

	admin.createTopic("wide", c.ids("data-1", "data-2", "data-3", "data-4"))
	defer admin.deleteTopic("wide")
	c.Resize("data", 3)
	c.Try("plan", "-f", c.File()).Complains(harness.BadInput, "wide")
	c.Try(c.Applying("--allow", "outage,data-loss")...).Complains(harness.BadInput, "wide")
	c.Resize("data", 6)
	harness.Equal(c.Home, "operations", len(c.Operations()), operations)
}

func (c *cluster) ids(nodes ...string) (ids []int32) {
	c.T.Helper()
	for _, node := range nodes {
		ids = append(ids, int32(c.broker(node).ID))
	}
	return ids
}

// A topic that lives only on the brokers that leave is moved first, and their ids are unregistered.
func shrink(c *cluster) {
	c.reach("data", 6)
	leavers := []string{"data-4", "data-5", "data-6"}
	stayers, values := harness.Except(c.PIDs(), leavers...), numbered("stranded", 100)
	c.admin().createTopic("stranded", c.ids(leavers...))
	harness.Must(c.T, c.access().Send(c.T, "stranded", values...))

	c.Resize("data", 3)
	c.Apply()
	c.requireConverged()
	c.admin().requireSpread()
	c.RequireUntouched(stayers)
	requireSame(c.T, "the records that were on the leavers", c.access().ReadAll(c.T, "stranded"), values)
}

// A new volume takes its share of each broker's replicas.
func addVolume(c *cluster) {
	c.Spec.Pools["data"].Volumes["d2"] = api.Volume{}
	c.Apply()
	c.requireConverged()
	c.requireVolumes("d1", "d2")
}

// The volume that the brokers began with is emptied, and then goes.
func removeVolume(c *cluster) {
	if len(c.Spec.Pools["data"].Volumes) == 1 {
		addVolume(c)
	}
	delete(c.Spec.Pools["data"].Volumes, "d1")
	c.Apply()
	c.requireConverged()
	c.requireVolumes("d2")
}

// requireVolumes fails unless Kafka has just these on each broker, all in use.
func (c *cluster) requireVolumes(want ...string) {
	c.T.Helper()
	folders, err := c.admin().tools.DescribeAllLogDirs(kafkaclient.Bounded(c.T), nil)
	harness.Must(c.T, err)
	for _, broker := range c.kafka().Brokers {
		var shown, used []string
		for _, volume := range broker.Volumes {
			shown = append(shown, volume.Name)
			harness.Equal(c.Home, "state of "+volume.Name+" on "+broker.Node, volume.State, "online")
		}
		for path, folder := range folders[int32(broker.ID)] {
			at := slices.IndexFunc(want, func(name string) bool { return slices.Contains(strings.Split(path, "/"), name) })
			if at < 0 || len(folder.Topics) == 0 {
				c.T.Fatalf("%s has %d topics in %s, want some in each of %v", broker.Node, len(folder.Topics), path, want)
			}
			used = append(used, want[at])
		}
		requireSame(c.T, "volumes in the status of "+broker.Node, shown, want)
		requireSame(c.T, "log folders of "+broker.Node, used, want)
	}
}

// Neither the brokers nor the controller that were removed stand in the way of finalizing, and
// after it there is no way back.
func finalize(c *cluster) {
	if c.Spec.Version != newer {
		upgrade(c)
	}
	pids, level := c.PIDs(), c.admin().metadataLevel()
	c.Try("finalize", c.Name).Exits(harness.Consent).Says("irreversible", "no older Kafka can run")
	c.Do("finalize")
	if now := c.admin().metadataLevel(); now <= level {
		c.T.Errorf("metadata.version was %d and is %d", level, now)
	}
	harness.Equal(c.Home, "finalized", c.kafka().Finalized, true)

	c.Spec.Version = usual
	c.Try("plan", "-f", c.File()).Complains(harness.BadInput, usual, "finaliz")
	c.Try(c.Doing("rollback", "--to", "1")...).Complains(harness.BadInput, "finaliz")
	c.Spec.Version = newer
	c.requireConverged()
	c.RequireUntouched(pids)
}
