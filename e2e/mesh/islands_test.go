//go:build e2e && linux

package mesh_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

func TestShortRefusals(t *testing.T) {
	spec := etcdSpec(api.WireGuard)
	spec.Pools = map[string]api.Pool{"a": {Count: 2, Provider: "east"}, "b": {Count: 1, Provider: "west"}}
	c := onIslands(t, "coord", spec)
	c.Plan()

	c.Spec.Network = ""
	c.Try(c.Applying()...).Complains(harness.BadInput, "pools.b.provider", "east and west have no route between them", "network: wireguard")

	c.Spec.Network = api.WireGuard
	c.Providers["west"] = api.Provider{Kind: api.SandboxProvider, Subnet: "10.128.0.0/10"}
	c.Try(c.Applying()...).Complains(harness.BadInput, "overlap")

	c.Spec.Pools = nil
	c.Try(c.Applying()...).Complains(harness.BadInput, "network", "a local node")
	c.RequireEmpty()
}

// Brokers on two networks replicate, and lose nothing when one reboots.
func TestKafkaAcrossTwoNetworks(t *testing.T) {
	kafkaclient.NeedKcat(t)
	pool := func(count int, provider string) api.Pool {
		return api.Pool{
			Count: count, Provider: provider, Roles: []string{"controller", "broker"}, Heap: "256Mi",
			JVMOptions: []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"},
		}
	}
	c := onIslands(t, "events", api.Spec{
		Kind: "kafka", Version: "4.2.2", Source: &api.Source{Kind: api.SourceRegistry}, Update: api.Update{Settle: "0s"},
		Network: api.WireGuard, Pools: map[string]api.Pool{"a": pool(2, "east"), "b": pool(1, "west")},
		Config: map[string]string{
			"min.insync.replicas": strconv.Itoa(kafkaclient.MinInSync), "offsets.topic.num.partitions": "6",
			"group.initial.rebalance.delay.ms": "0", "log.cleaner.dedupe.buffer.size": "4194304",
		},
		Kafka: &api.Kafka{Topics: map[string]api.Topic{kafkaclient.Orders: {Partitions: 6, Replicas: 3}}},
	})
	c.Patience = 12 * time.Minute
	c.Apply()
	wire, traffic := tap(t, hostOf(c, "b-1")), kafkaclient.StartTraffic(c)
	c.Do("restart", "b-1", "--reboot")
	kafkaclient.For(c).AwaitInSync(t, 3)
	traffic.RequireNothingLost(c)
	wire.requireSealed(c.Status().Nodes)
}
