//go:build e2e

package ssh_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

// newKafka returns a cluster under traffic, on three unlike hosts that have no Java.
func newKafka(t *testing.T) (*rig, *kafkaclient.Traffic) {
	t.Helper()
	r := newRigFor(t, "events", api.Spec{
		Kind: "kafka", Version: "4.2.2", Source: &api.Source{Kind: api.SourceRegistry}, Update: api.Update{Settle: "0s"},
		Pools: map[string]api.Pool{"main": {
			Count: 3, Roles: []string{"controller", "broker"}, Heap: "256Mi",
			JVMOptions: []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"},
		}},
		Config: map[string]string{
			"min.insync.replicas":              strconv.Itoa(kafkaclient.MinInSync),
			"offsets.topic.num.partitions":     "6",
			"group.initial.rebalance.delay.ms": "0",
			"log.cleaner.dedupe.buffer.size":   "4194304",
		},
		Kafka: &api.Kafka{Topics: map[string]api.Topic{kafkaclient.Orders: {Partitions: 6, Replicas: 3}}},
	})
	kafkaclient.NeedKcat(t)
	r.Patience = 12 * time.Minute
	hosts := r.mixedHosts()
	for _, host := range hosts {
		host.Run("! command -v java")
	}
	r.use(hosts...)
	r.Apply()
	return r, kafkaclient.StartTraffic(r.Cluster)
}

// requireKafkaWhole fails unless all three nodes vote and hold every partition, and every record is there.
func (r *rig) requireKafkaWhole(traffic *kafkaclient.Traffic) {
	r.T.Helper()
	status := r.RequireAtRest().Kafka
	harness.Equal(r.Home, "brokers", len(status.Brokers), 3)
	harness.Equal(r.Home, "voters", len(status.Quorum), 3)
	kafkaclient.For(r.Cluster).AwaitInSync(r.T, 3)
	r.RequireNothingToDo()
	traffic.RequireNothingLost(r.Cluster)
}

// A roll fails no send, and takes no partition below its minimum.
func TestKafkaRoll(t *testing.T) {
	r, traffic := newKafka(t)
	pids := r.PIDs()
	r.Set("replica.fetch.wait.max.ms", "400")
	r.Apply()
	r.RequireRestarted(pids)
	r.requireKafkaWhole(traffic)
}

// Neither the replicas nor the new broker have anywhere else to go, so the host is wiped first.
func TestKafkaReplaceWithNoSpareHost(t *testing.T) {
	r, traffic := newKafka(t)
	pids, old := r.PIDs(), r.Node("main-1")
	r.Do("replace", old.Name).Says("no spare host")
	harness.Equal(r.Home, "the host of the new node", r.Node("main-4").Host, old.Host)
	r.RequireUntouched(harness.Except(pids, old.Name))
	r.requireKafkaWhole(traffic)
}
