//go:build e2e

package kafka_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

// A cluster adds what only Kafka can tell to the harness's.
type cluster struct {
	*harness.Cluster
	// traffic, once started, is checked after each stage.
	traffic *kafkaclient.Traffic
	// astray is set when a stage has failed, and may have left the cluster anywhere.
	astray bool
}

// smallPool spreads small, quickly started JVMs over three racks.
func smallPool(count int, roles ...string) api.Pool {
	return api.Pool{
		Count: count, Roles: roles, Zones: []string{"a", "b", "c"}, Heap: "256Mi",
		JVMOptions: []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"},
	}
}

func separate(brokers int) map[string]api.Pool {
	return map[string]api.Pool{"control": smallPool(3, "controller"), "data": smallPool(brokers, "broker")}
}

func combined(nodes int) map[string]api.Pool {
	return map[string]api.Pool{"main": smallPool(nodes, "controller", "broker")}
}

// described returns a cluster with the topic orders that has yet to be applied, in a home of its own.
func described(t testing.TB, pools map[string]api.Pool) *cluster {
	t.Helper()
	kafkaclient.NeedKcat(t)
	c := &cluster{Cluster: &harness.Cluster{Home: harness.New(t), Name: "events", Spec: api.Spec{
		Kind: "kafka", Version: usual, Source: &api.Source{Kind: api.SourceRegistry},
		Update: api.Update{Settle: "0s"}, Pools: pools,
		Config: map[string]string{
			"min.insync.replicas":              strconv.Itoa(kafkaclient.MinInSync),
			"offsets.topic.num.partitions":     "6",
			"group.initial.rebalance.delay.ms": "0",
			"log.cleaner.dedupe.buffer.size":   "4194304",
		},
		Kafka: &api.Kafka{Topics: map[string]api.Topic{orders: {Partitions: 12, Replicas: 3}}},
	}}}
	c.Patience = patience
	return c
}

// create fetches the software, which has a patience of its own, and applies the spec.
func (c *cluster) create() {
	c.T.Helper()
	c.Fetch(c.Spec)
	c.Apply()
	c.requireConverged()
}

// stage runs a subtest on the cluster. If the stage before failed, the spec that it began with is applied first.
func (c *cluster) stage(name string, body func(*cluster)) {
	parent := c.T.(*testing.T)
	parent.Run(name, func(t *testing.T) {
		before := cloneSpec(t, c.Spec)
		c.T = t
		defer func() {
			if c.astray = t.Failed(); c.astray {
				c.EndCommands()
				c.Dump()
				c.Spec = before
			}
			c.T = parent
		}()
		if c.astray {
			c.Apply("--overwrite", "--allow", "outage,data-loss", "--throttle", fast, "--timeout", "3m")
		}
		body(c)
		c.traffic.Check(t)
	})
}

func (c *cluster) useVersion(version string) {
	c.T.Helper()
	c.Spec.Version = version
	c.Fetch(c.Spec)
}

func (c *cluster) editPool(name string, edit func(*api.Pool)) {
	pool := c.Spec.Pools[name]
	edit(&pool)
	c.Spec.Pools[name] = pool
}

// reach resizes a pool unless an earlier stage has done so.
func (c *cluster) reach(pool string, count int) {
	c.T.Helper()
	if c.Spec.Pools[pool].Count != count {
		c.Resize(pool, count)
		c.Apply("--throttle", fast)
	}
}

// kafka returns the part of the status that only Kafka has.
func (c *cluster) kafka() api.KafkaStatus {
	c.T.Helper()
	status := c.Status().Kafka
	if status == nil {
		c.T.Fatal("the status says nothing of Kafka")
	}
	return *status
}

func (c *cluster) broker(node string) api.BrokerStatus {
	c.T.Helper()
	for _, broker := range c.kafka().Brokers {
		if broker.Node == node {
			return broker
		}
	}
	c.T.Fatalf("the status has no broker %s", node)
	return api.BrokerStatus{}
}

func (c *cluster) activeController() string {
	c.T.Helper()
	for _, voter := range c.kafka().Quorum {
		if voter.Leader {
			return voter.Node
		}
	}
	c.T.Fatal("the status shows no active controller")
	return ""
}

// poolPIDs returns the processes of one pool.
func (c *cluster) poolPIDs(pool string) map[string]int {
	c.T.Helper()
	pids := c.PIDs()
	maps.DeleteFunc(pids, func(node string, _ int) bool { return !strings.HasPrefix(node, pool+"-") })
	return pids
}

// requireConverged also asks Kafka itself. Its registered brokers and its voters must be exactly
// the nodes, with every replica in sync, nothing moving and no throttle set.
func (c *cluster) requireConverged() {
	c.T.Helper()
	status := c.RequireAtRest()
	if status.Kafka == nil {
		c.T.Fatal("the status says nothing of Kafka")
	}
	var brokers, voters []int
	for _, broker := range status.Kafka.Brokers {
		brokers = append(brokers, broker.ID)
		harness.Equal(c.Home, "settings and state of "+broker.Node,
			fmt.Sprint(broker.FileSettings, " ", broker.LiveSettings, " ", broker.State), "in-sync in-sync serving")
	}
	for _, voter := range status.Kafka.Quorum {
		voters = append(voters, voter.ID)
	}
	harness.Equal(c.Home, "brokers in the status", len(brokers), c.nodesWith("broker"))
	harness.Equal(c.Home, "voters in the status", len(voters), c.nodesWith("controller"))
	harness.Equal(c.Home, "under-replicated partitions", status.Kafka.UnderReplicatedCount, 0)

	admin := c.admin()
	requireSame(c.T, "registered brokers", admin.registered(), brokers)
	requireSame(c.T, "voters", admin.voters(), voters)
	admin.requireStill()
	c.RequireNothingToDo()
}

func (c *cluster) nodesWith(role string) (nodes int) {
	for _, pool := range c.Spec.Pools {
		if slices.Contains(pool.Roles, role) {
			nodes += pool.Count
		}
	}
	return nodes
}

// restartBatches returns the nodes that the newest operation restarted, grouping those that were down together.
func (c *cluster) restartBatches() (batches [][]string) {
	c.T.Helper()
	operation, open := c.Operations()[0].ID, map[string]bool{}
	for _, event := range harness.JSON[struct{ Events []api.Event }](c.Home, "events", c.Name).Events {
		if event.Operation != operation || event.Step == nil || event.Step.Action != "restart" {
			continue
		}
		switch node := event.Step.Node; event.Type {
		case api.EventStepStarted:
			if len(open) == 0 {
				batches = append(batches, nil)
			}
			open[node] = true
			batches[len(batches)-1] = append(batches[len(batches)-1], node)
		case api.EventStepDone, api.EventStepFailed:
			delete(open, node)
		default:
		}
	}
	return batches
}

// requireOutage fails unless the plan of the spec has that risk, for a reason that names the topic.
func (c *cluster) requireOutage(topic string) {
	c.T.Helper()
	reasons := c.Plan().Reasons
	if !slices.ContainsFunc(reasons, func(why api.RiskReason) bool {
		return why.Risk == api.RiskOutage && strings.Contains(why.Reason, topic)
	}) {
		c.T.Errorf("no outage names %s: %+v", topic, reasons)
	}
}

// begins matches the progress line that begins an action, and gives the node.
func begins(action string) string { return `step \d+ of \d+: ` + action + ` ([a-z]+-\d+)\S* \(` }
