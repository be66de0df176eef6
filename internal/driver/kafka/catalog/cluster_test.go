package catalog_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/model"
)

func TestObserveAsksLittleHoweverMuchIsDeclared(t *testing.T) {
	r, _ := newFake(t, 3)
	r.spec.Config["log.roll.ms"] = "1000"
	r.spec.Kafka.Listeners["people"] = api.Listener{Security: api.SecuritySCRAM}
	for i := range 500 {
		r.createTopic(fmt.Sprint("t", i), 1, 2)
		r.spec.Kafka.Topics[fmt.Sprint("t", i)] = api.Topic{Partitions: 1, Replicas: 3, Config: settings{"retention.ms": "1"}}
		r.spec.Kafka.Users[fmt.Sprint("u", i)] = api.User{Grants: []api.TopicGrant{{Topic: "*", Access: "read"}}}
	}
	r.observe()
	equal(t, len(r.view.Facts.Resources), 1001)
	// One for each broker; moves, shapes and settings of topics; ACLs and passwords.
	equal(t, len(r.sent), 3+3+2)
}

func TestWhatCannotBeReadIsNoDrift(t *testing.T) {
	r, f := newFake(t, 3)
	r.spec.Config["log.roll.ms"] = "1000"
	r.spec.Kafka.Listeners["people"] = api.Listener{Security: api.SecuritySCRAM}
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 1, Replicas: 3, Config: settings{"retention.ms": "1"}}
	r.spec.Kafka.Users["billing"] = api.User{Grants: []api.TopicGrant{{Topic: "*", Access: "read"}}}
	r.apply("ensure setting", "ensure user", "ensure topic")
	f.topics["orders"][0] = 4
	for _, key := range []kmsg.Key{kmsg.DescribeConfigs, kmsg.DescribeACLs, kmsg.DescribeUserSCRAMCredentials, kmsg.ListPartitionReassignments} {
		f.deaf[key] = true
	}
	r.apply()
	equal(t, catalog.LiveSettings(r.view, r.catalog.Brokers[0]), "unknown")
	r.spec.Config["log.roll.ms"] = "2000"
	r.waits("did not answer")

	clear(f.deaf)
	clear(f.passwords)
	f.topics["orders"][0] = 3
	r.apply("ensure setting", "ensure user billing: it has no password")
}

func TestBrokerThatIsDown(t *testing.T) {
	r, f := newFake(t, 3)
	r.meddle("3", "log.roll.ms", "5")
	f.fenced["3"] = true
	r.spec.Config["log.roll.ms"] = "1000"
	r.apply("ensure setting log.roll.ms")
	r.spec.Pools["data"].Config["log.retention.ms"] = "2000"
	_, err := r.turn()
	must(t, err)
	r.waits("data-3 is down")
	equal(t, r.view.State.Resources["setting log.retention.ms on data-3"].Phase, model.Between)

	r.view.Target.Out = []string{"data-3"}
	r.apply("ensure setting log.retention.ms on data-3")
	r.view.Target.Out = nil
	clear(f.fenced)
	r.apply("ensure setting log.roll.ms: log.roll.ms is overridden with 5 on data-3", "ensure setting log.retention.ms on data-3")
	equal(t, r.inUse("3", "log.retention.ms"), "2000")

	r.catalog.Brokers, f.fenced["3"] = r.catalog.Brokers[:2], true
	r.apply("remove setting log.retention.ms on data-3")
}

func TestNothingWaitsForBrokersBeforeTheyStart(t *testing.T) {
	r, _ := newFake(t, 1)
	r.spec.Config["log.roll.ms"] = "1000"
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 1, Replicas: 1}
	r.spec.Kafka.Users["billing"] = api.User{}
	goal, err := catalog.Resources(r.view, r.catalog.Brokers)
	must(t, err)
	equal(t, len(goal), 3)
	for _, resource := range goal {
		equal(t, resource.Phase, model.Between)
		equal(t, catalog.Owns(resource), true)
	}
}

func TestNewKeysWaitForTheUpgrade(t *testing.T) {
	r, _ := newFake(t, 1)
	r.createTopic("orders", 1, 1)
	r.spec.Version, r.spec.Config["log.remote.copy.lag.ms"] = "4.4.0", "5"
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 1, Replicas: 1, Config: settings{"remote.copy.lag.ms": "5"}}
	for version, phase := range map[string]model.Phase{"4.3.2": model.Between, "4.4.0": model.Before} {
		r.view.State.Members = map[model.MemberID]model.MemberMarks{"data-1/kafka": {Version: version}}
		ensure, _, err := r.pending()
		must(t, err)
		equal(t, len(ensure), 2)
		equal(t, ensure[0].Phase, phase)
	}
}

func TestDifferenceThatSurvivesIsReportedWithItsKey(t *testing.T) {
	r, f := newFake(t, 2)
	r.spec.Config["log.roll.ms"], f.stuck["log.roll.ms"] = "1000", "7"
	r.fails(api.CodeFailed, "data-1 runs with log.roll.ms=7 although 1000 is stored")
	r.fails(api.CodeFailed, "log.roll.ms")
	equal(t, r.writes(), ":log.roll.ms=1000")
}

func TestReplicasThatMoveAreNoDrift(t *testing.T) {
	r, f := newFake(t, 4)
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 2, Replicas: 3}
	r.apply("ensure topic orders")
	f.topics["orders"][0], f.leaving["orders"] = 4, 1
	r.apply()
	// SetReplicas is unset: a setting must not wait for a move that is not its own.
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 2, Replicas: 3, Config: settings{"retention.ms": "5"}}
	r.apply("ensure topic orders")
	clear(f.leaving)
	ensure, _, err := r.pending()
	must(t, err)
	equal(t, ensure[0].Reason, "not every partition has 3 replicas")
}

func TestMoreReplicasKeepTheTopicWritable(t *testing.T) {
	for name, test := range map[string]struct {
		config        settings
		during, after string
	}{
		"the cluster's minimum": {nil, "1", "2"},
		"the topic's minimum":   {settings{"min.insync.replicas": "3"}, "1", "3"},
		"a minimum that is met": {settings{"min.insync.replicas": "1"}, "1", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			r, f := newFake(t, 3)
			r.meddle("", "min.insync.replicas", "2")
			r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 2, Replicas: 1}
			r.apply("ensure topic orders")
			calls := 0
			r.catalog.SetReplicas = func(_ context.Context, topic string, replicas int) error {
				equal(t, r.inUse(topic, "min.insync.replicas"), test.during)
				f.topics[topic] = slices.Repeat([]int{replicas}, len(f.topics[topic]))
				if calls++; calls < 3 {
					return model.NotYetf("copying")
				}
				return nil
			}
			r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 2, Replicas: 3, Config: test.config}
			r.waits("copying")
			r.waits("copying")
			r.apply("ensure topic orders")
			equal(t, calls, 3)
			equal(t, r.inUse("orders", "min.insync.replicas"), test.after)
			equal(t, len(f.dynamic["orders"]), len(test.config))
		})
	}
}

func TestAbandonedResizeRestoresTheMinimum(t *testing.T) {
	r, f := newFake(t, 3)
	r.meddle("", "min.insync.replicas", "2")
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 1, Replicas: 1}
	r.apply("ensure topic orders")
	r.catalog.SetReplicas = func(_ context.Context, _ string, replicas int) error {
		if replicas > 1 {
			return model.NotYetf("copying")
		}
		return nil
	}
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 1, Replicas: 3}
	r.waits("copying")
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 1, Replicas: 1}
	r.apply("ensure topic orders")
	equal(t, len(f.dynamic["orders"]), 0)
}

func TestKeysOfUnfinishedStepsAreStillTakenBack(t *testing.T) {
	r, f := newFake(t, 1)
	topics := r.spec.Kafka.Topics
	topics["orders"] = api.Topic{Partitions: 1, Replicas: 1, Config: settings{"retention.ms": "1"}}
	r.apply("ensure topic orders")
	f.deaf[kmsg.CreatePartitions] = true
	topics["orders"] = api.Topic{Partitions: 2, Replicas: 1, Config: settings{"retention.ms": "1", "segment.ms": "2"}}
	r.waits("adding partitions")
	f.deaf[kmsg.IncrementalAlterConfigs] = true
	topics["orders"] = api.Topic{Partitions: 1, Replicas: 1}
	r.waits("resetting retention.ms, resetting segment.ms")
	clear(f.deaf)
	r.apply("ensure topic orders")
	equal(t, len(f.dynamic["orders"]), 0)

	// What was taken back is no longer Drover's.
	r.meddle("orders", "segment.ms", "2")
	topics["orders"] = api.Topic{Partitions: 2, Replicas: 1}
	r.apply("ensure topic orders")
	equal(t, r.inUse("orders", "segment.ms"), "2")
}

func TestNewTopicWaitsForBrokersOrIsPlaced(t *testing.T) {
	r, f := newFake(t, 3)
	f.fenced["3"] = true
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 2, Replicas: 3}
	r.waits("creating topic orders")
	r.catalog.Place = func(_ context.Context, _ string, count, _ int) ([][]int32, error) {
		return slices.Repeat([][]int32{{1, 2, 3}}, count), nil
	}
	r.apply("ensure topic orders")
	equal(t, fmt.Sprint(f.topics["orders"]), "[3 3]")
}

func TestShrinkingIsRefusedWithoutAnAnswerToo(t *testing.T) {
	r, _ := newFake(t, 1)
	r.spec.Kafka.Topics["orders"] = api.Topic{Partitions: 4, Replicas: 1}
	r.apply("ensure topic orders")
	r.view.Facts, r.spec.Kafka.Topics["orders"] = model.Facts{}, api.Topic{Partitions: 2, Replicas: 1}
	_, err := catalog.Resources(r.view, r.catalog.Brokers)
	contains(t, fmt.Sprint(err), "topic orders has 4 partitions")
}
