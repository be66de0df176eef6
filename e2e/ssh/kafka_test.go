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

// Three unlike hosts without Java run Kafka through a roll, and through a replacement for which
// neither the replicas nor the new broker have anywhere else to go.
func TestKafkaRollAndReplaceWithNoSpareHost(t *testing.T) {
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
	traffic := kafkaclient.StartTraffic(r.Cluster)
	requireConverged := func() {
		t.Helper()
		status := r.RequireAtRest().Kafka
		harness.Equal(r.Home, "brokers", len(status.Brokers), 3)
		harness.Equal(r.Home, "voters", len(status.Quorum), 3)
		kafkaclient.For(r.Cluster).AwaitInSync(t, 3)
		r.RequireNothingToDo()
		traffic.Check(t)
	}
	requireConverged()

	pids := r.PIDs()
	r.Set("replica.fetch.wait.max.ms", "400")
	r.Apply()
	r.RequireRestarted(pids)
	requireConverged()

	pids, old := r.PIDs(), r.nodeOn(hosts[0]).Name
	r.Do("replace", old).Says("no spare host")
	harness.Equal(r.Home, "the node on the host", r.nodeOn(hosts[0]).Name, "main-4")
	r.RequireUntouched(harness.Except(pids, old))
	requireConverged()
	traffic.RequireNothingLost(r.Cluster)
}
