//go:build e2e

package autoscale_test

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

// A repeated and flapping alert adds one broker, none passes max, and clients notice nothing.
func TestKafka(t *testing.T) {
	kafkaclient.NeedKcat(t)
	pool := func(role string) api.Pool {
		return api.Pool{Roles: []string{role}, Heap: "256Mi", JVMOptions: []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"}}
	}
	control, data := pool("controller"), pool("broker")
	control.Count, data.Autoscale = 1, &api.Autoscale{Min: 3, Max: 5}
	s := create(t, "events", api.Spec{
		Kind: "kafka", Version: "4.2.2", Source: &api.Source{Kind: api.SourceRegistry}, Pools: map[string]api.Pool{"control": control, "data": data},
		Config: map[string]string{
			"min.insync.replicas": "2", "offsets.topic.num.partitions": "3", "group.initial.rebalance.delay.ms": "0", "log.cleaner.dedupe.buffer.size": "4194304",
		},
		Kafka: &api.Kafka{Topics: map[string]api.Topic{kafkaclient.Orders: {Partitions: 4, Replicas: 3}}},
	})
	traffic := kafkaclient.StartTraffic(s.Cluster)

	const crowded = "PartitionCountHigh"
	start := time.Now()
	flap := func() {
		s.alert(crowded, "upScale", "firing", start, api.AlertRepeated)
		s.alert(crowded, "upScale", "resolved", start, api.AlertResolved)
		start = time.Now()
		s.alert(crowded, "upScale", "firing", start, api.AlertRepeated)
	}
	s.alert(crowded, "upScale", "firing", start, api.AlertAccepted)
	s.decides("adding a node to data, because")
	flap()
	s.server.Restart()
	flap()
	s.does("adding a node to data, because")
	flap()
	traffic.Check(t)

	// With the cool-down out of the way, only the bounds and the memory of the alert hold.
	data.Autoscale.Max, data.Autoscale.Cooldown = 4, "1s"
	s.Apply()
	s.alert("BrokerOverLoaded", "upScale", "firing", start, api.AlertAccepted)
	s.decides("may not pass its max of 4")
	s.alert(crowded, "upScale", "firing", start, api.AlertRepeated)
	s.requireNodes("data", "data-1 data-2 data-3 data-4")
	harness.Equal(s.Home, "brokers added", len(s.decisions("adding a node to data, because")), 1)

	s.alert("BrokerOverLoaded", "upScale", "resolved", start, api.AlertResolved)
	s.alert(crowded, "upScale", "resolved", start, api.AlertResolved)
	s.alert("PartitionCountLow", "downScale", "firing", time.Now(), api.AlertAccepted)
	s.does("removing a node from data, because")
	s.requireNodes("data", "data-1 data-2 data-3")
	traffic.Check(t)
	traffic.RequireNothingLost(s.Cluster)
	s.Do("destroy")
}
