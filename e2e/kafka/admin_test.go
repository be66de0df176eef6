//go:build e2e

package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

// An admin asks and changes Kafka behind Drover's back.
type admin struct {
	t      testing.TB
	client *kgo.Client
	tools  *kadm.Client
}

func (c *cluster) admin() admin {
	c.T.Helper()
	client := c.access().Connect(c.T)
	return admin{t: c.T, client: client, tools: kadm.NewClient(client)}
}

// metadata is never from the client's cache.
func (a admin) metadata() *kmsg.MetadataResponse {
	a.t.Helper()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(kafkaclient.Bounded(a.t), a.client)
	harness.Must(a.t, err)
	return metadata
}

func (a admin) partitions(topic string) []kafkaclient.Partition {
	a.t.Helper()
	return slices.DeleteFunc(kafkaclient.PartitionsOf(a.metadata()), func(p kafkaclient.Partition) bool { return p.Topic != topic })
}

func (a admin) awaitPartitions(topic string, count int) {
	a.t.Helper()
	harness.Eventually(a.t, func() error {
		if found := len(a.partitions(topic)); found != count {
			return fmt.Errorf("%s has %d partitions, want %d", topic, found, count)
		}
		return nil
	})
}

// registered includes the brokers that are down.
func (a admin) registered() (ids []int) {
	a.t.Helper()
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	answer, err := request.RequestWith(kafkaclient.Bounded(a.t), a.client)
	harness.Must(a.t, err)
	harness.Must(a.t, kerr.ErrorForCode(answer.ErrorCode))
	for _, broker := range answer.Brokers {
		ids = append(ids, int(broker.NodeID))
	}
	return ids
}

func (a admin) voters() (ids []int) {
	a.t.Helper()
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	answer, err := request.RequestWith(kafkaclient.Bounded(a.t), a.client)
	harness.Must(a.t, err)
	harness.Must(a.t, kerr.ErrorForCode(answer.ErrorCode))
	for _, voter := range answer.Topics[0].Partitions[0].CurrentVoters {
		ids = append(ids, int(voter.ReplicaID))
	}
	return ids
}

func (a admin) metadataLevel() int16 {
	a.t.Helper()
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "test", "1"
	answer, err := request.RequestWith(kafkaclient.Bounded(a.t), a.client)
	harness.Must(a.t, err)
	for _, feature := range answer.FinalizedFeatures {
		if feature.Name == "metadata.version" {
			return feature.MaxVersionLevel
		}
	}
	a.t.Fatal("no metadata.version is finalized")
	return 0
}

// moving counts the partitions that are being reassigned.
func (a admin) moving() (count int) {
	a.t.Helper()
	answer, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(kafkaclient.Bounded(a.t), a.client)
	harness.Must(a.t, err)
	harness.Must(a.t, kerr.ErrorForCode(answer.ErrorCode))
	for _, topic := range answer.Topics {
		count += len(topic.Partitions)
	}
	return count
}

// settings returns, by broker id or topic, the settings in force.
func (a admin) settings() map[string][]kadm.Config {
	a.t.Helper()
	var ids []int32
	var names []string
	metadata := a.metadata()
	for _, broker := range metadata.Brokers {
		ids = append(ids, broker.NodeID)
	}
	for _, topic := range metadata.Topics {
		names = append(names, *topic.Topic)
	}
	brokers, err := a.tools.DescribeBrokerConfigs(kafkaclient.Bounded(a.t), ids...)
	harness.Must(a.t, err)
	topics, err := a.tools.DescribeTopicConfigs(kafkaclient.Bounded(a.t), names...)
	harness.Must(a.t, err)
	all := map[string][]kadm.Config{}
	for _, resource := range append(brokers, topics...) {
		harness.Must(a.t, resource.Err)
		all[resource.Name] = resource.Configs
	}
	return all
}

// awaitSetting waits until each of the brokers or topics has a value in force.
func (a admin) awaitSetting(key, want string, owners ...string) {
	a.t.Helper()
	harness.Eventually(a.t, func() error {
		all := a.settings()
		for _, owner := range owners {
			if !slices.ContainsFunc(all[owner], func(s kadm.Config) bool { return s.Key == key && s.MaybeValue() == want }) {
				return fmt.Errorf("%s of %s is not %s", key, owner, want)
			}
		}
		return nil
	})
}

func (a admin) brokerIDs() (ids []string) {
	a.t.Helper()
	for _, id := range a.registered() {
		ids = append(ids, fmt.Sprint(id))
	}
	return ids
}

// throttles lists, as OWNER KEY=VALUE, the throttles and cordons that have been set.
func (a admin) throttles() (found []string) {
	a.t.Helper()
	for owner, settings := range a.settings() {
		for _, s := range settings {
			set := s.Source != kmsg.ConfigSourceDefaultConfig && s.Source != kmsg.ConfigSourceStaticBrokerConfig
			if set && (strings.Contains(s.Key, ".throttled.") || strings.HasPrefix(s.Key, "replica.alter.log.dirs.io") || s.Key == "cordoned.log.dirs") {
				found = append(found, fmt.Sprintf("%s %s=%s", owner, s.Key, strings.TrimLeft(s.MaybeValue(), "0")))
			}
		}
	}
	return found
}

// requireStill fails unless nothing moves, nothing is throttled, and every replica is in sync.
// Nobody is at work, so the wait is only for the broker that answers to hear the last news.
func (a admin) requireStill() {
	a.t.Helper()
	if moving := a.moving(); moving > 0 {
		a.t.Fatalf("%d partitions are still moving", moving)
	}
	harness.Eventually(a.t, func() error {
		for _, p := range kafkaclient.PartitionsOf(a.metadata()) {
			if len(p.ISR) != len(p.Replicas) {
				return fmt.Errorf("%s has %v of %v in sync", p.Name, p.ISR, p.Replicas)
			}
		}
		if left := a.throttles(); len(left) > 0 {
			return fmt.Errorf("throttles are left behind: %q", left)
		}
		return nil
	})
}

// requirePreferredLeaders does not wait, since Kafka would in time elect them by itself.
func (a admin) requirePreferredLeaders() {
	a.t.Helper()
	for _, p := range kafkaclient.PartitionsOf(a.metadata()) {
		if p.Leader != p.Replicas[0] {
			a.t.Errorf("%s is led by %d, and its replicas are %v", p.Name, p.Leader, p.Replicas)
		}
	}
}

// requireSpread fails unless each partition spans three racks, and replica counts are within one of even in each rack.
func (a admin) requireSpread() {
	a.t.Helper()
	metadata := a.metadata()
	rackOf, replicas := map[int32]string{}, map[int32]int{}
	for _, broker := range metadata.Brokers {
		rackOf[broker.NodeID] = *broker.Rack
	}
	for _, p := range kafkaclient.PartitionsOf(metadata) {
		racks := map[string]bool{}
		for _, id := range p.Replicas {
			racks[rackOf[id]] = true
			replicas[id]++
		}
		if len(racks) != min(3, len(p.Replicas)) {
			a.t.Errorf("%s is on %v, in the racks %v", p.Name, p.Replicas, racks)
		}
	}
	for one, rack := range rackOf {
		for other := range rackOf {
			if rackOf[other] == rack && replicas[one] > replicas[other]+1 {
				a.t.Errorf("in rack %s, broker %d has %d replicas and broker %d has %d", rack, one, replicas[one], other, replicas[other])
			}
		}
	}
}

// createTopic makes an undeclared topic with one partition on each list of brokers.
func (a admin) createTopic(name string, placement ...[]int32) {
	a.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for number, replicas := range placement {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(number), Replicas: replicas})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{topic}
	answer, err := request.RequestWith(kafkaclient.Bounded(a.t), a.client)
	harness.Must(a.t, err)
	harness.Must(a.t, kerr.ErrorForCode(answer.Topics[0].ErrorCode))
	a.awaitPartitions(name, len(placement))
}

func (a admin) deleteTopic(name string) {
	a.t.Helper()
	_, err := a.tools.DeleteTopic(kafkaclient.Bounded(a.t), name)
	harness.Must(a.t, err)
	a.awaitPartitions(name, 0)
}

func (a admin) setOnBroker(id int, key, value string) {
	a.t.Helper()
	answers, err := a.tools.AlterBrokerConfigs(kafkaclient.Bounded(a.t), []kadm.AlterConfig{{Name: key, Value: &value}}, int32(id))
	harness.Must(a.t, err)
	harness.Must(a.t, answers[0].Err)
	a.awaitSetting(key, value, fmt.Sprint(id))
}

func (a admin) setOnTopic(topic, key, value string) {
	a.t.Helper()
	answers, err := a.tools.AlterTopicConfigs(kafkaclient.Bounded(a.t), []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
	harness.Must(a.t, err)
	harness.Must(a.t, answers[0].Err)
	a.awaitSetting(key, value, topic)
}

// requireError fails unless err is Kafka's wanted one.
func requireError(t testing.TB, what string, err error, want *kerr.Error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %s", what, err, want.Message)
	}
}
