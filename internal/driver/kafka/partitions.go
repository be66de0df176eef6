package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/model"
)

const minInSyncKey = "min.insync.replicas"

type partitionID struct {
	topic  string
	number int32
}

func (id partitionID) String() string { return id.topic + "/" + strconv.Itoa(int(id.number)) }

func (id partitionID) compare(other partitionID) int {
	return cmp.Or(cmp.Compare(id.topic, other.topic), cmp.Compare(id.number, other.number))
}

type reassignment = kmsg.ListPartitionReassignmentsResponseTopicPartition

// A layout is where every partition is, internal ones included, at one moment.
type layout struct {
	metadata *kmsg.MetadataResponse
	// minInSync is by topic.
	minInSync map[string]int
	moving    map[partitionID]reassignment
}

// readLayout asks one broker, and fails unless it gets the whole truth.
func readLayout(ctx context.Context, broker kmsg.Requestor) (*layout, error) {
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	l := &layout{minInSync: map[string]int{}, moving: map[partitionID]reassignment{}}
	var err error
	if l.metadata, err = kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker); err != nil {
		return nil, err
	}
	for _, topic := range l.metadata.Topics {
		if topic.Topic == nil || topic.ErrorCode != 0 {
			return nil, errors.Join(errors.New("a topic could not be described"), kerr.ErrorForCode(topic.ErrorCode))
		}
	}
	slices.SortFunc(l.metadata.Topics, func(a, b kmsg.MetadataResponseTopic) int { return cmp.Compare(*a.Topic, *b.Topic) })
	if err := l.readMinInSync(ctx, broker); err != nil {
		return nil, err
	}
	return l, l.readMoves(ctx, broker)
}

func (l *layout) readMinInSync(ctx context.Context, broker kmsg.Requestor) error {
	request, keys := kmsg.NewPtrDescribeConfigsRequest(), []string{minInSyncKey}
	for _, topic := range l.metadata.Topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: *topic.Topic, ConfigNames: keys,
		})
	}
	if len(request.Resources) == 0 {
		return nil
	}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	deleted := map[string]bool{}
	for _, topic := range response.Resources {
		deleted[topic.ResourceName] = topic.ErrorCode == kerr.UnknownTopicOrPartition.Code
		if topic.ErrorCode == 0 && len(topic.Configs) == 1 && topic.Configs[0].Value != nil {
			l.minInSync[topic.ResourceName], _ = strconv.Atoi(*topic.Configs[0].Value)
		}
	}
	l.metadata.Topics = slices.DeleteFunc(l.metadata.Topics, func(topic kmsg.MetadataResponseTopic) bool { return deleted[*topic.Topic] })
	for _, topic := range l.metadata.Topics {
		if l.minInSync[*topic.Topic] < 1 {
			return fmt.Errorf("the %s of topic %s could not be read", minInSyncKey, *topic.Topic)
		}
	}
	return nil
}

// readMoves asks only if some replica is out of sync, as one that is being added always is.
func (l *layout) readMoves(ctx context.Context, broker kmsg.Requestor) error {
	behind := false
	for _, partition := range l.each {
		behind = behind || len(partition.ISR) < len(partition.Replicas)
	}
	if !behind {
		return nil
	}
	request := kmsg.NewPtrListPartitionReassignmentsRequest()
	request.TimeoutMillis = int32(probeLimit.Milliseconds())
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			l.moving[partitionID{topic.Topic, partition.Partition}] = partition
		}
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

func (l *layout) each(yield func(partitionID, *kmsg.MetadataResponseTopicPartition) bool) {
	for _, topic := range l.metadata.Topics {
		for i := range topic.Partitions {
			if !yield(partitionID{*topic.Topic, topic.Partitions[i].Partition}, &topic.Partitions[i]) {
				return
			}
		}
	}
}

// lags reports whether a replica is out of sync, other than one that a move is still making.
func (l *layout) lags(id partitionID, partition *kmsg.MetadataResponseTopicPartition, broker int32) bool {
	return !slices.Contains(partition.ISR, broker) && !slices.Contains(l.moving[id].AddingReplicas, broker)
}

// A holding is what one broker has.
type holding struct {
	replicas, leaders int
	// offline counts those on a failed volume, which reports none.
	offline int
	// lagging are the partitions that it could catch up with, and has not.
	lagging []partitionID
}

func (l *layout) holdings() map[int32]holding {
	holdings := map[int32]holding{}
	for id, partition := range l.each {
		for _, broker := range partition.Replicas {
			held := holdings[broker]
			held.replicas++
			if slices.Contains(partition.OfflineReplicas, broker) {
				held.offline++
			}
			if partition.Leader == broker {
				held.leaders++
			}
			if partition.Leader >= 0 && l.lags(id, partition, broker) {
				held.lagging = append(held.lagging, id)
			}
			holdings[broker] = held
		}
	}
	return holdings
}

// copies returns each topic's largest replica count, as it will be once moves have ended.
func (l *layout) copies() map[string]int {
	copies := make(map[string]int, len(l.metadata.Topics))
	for id, partition := range l.each {
		copies[id.topic] = max(copies[id.topic], l.copiesOf(id, partition))
	}
	return copies
}

func (l *layout) copiesOf(id partitionID, partition *kmsg.MetadataResponseTopicPartition) int {
	if move, moving := l.moving[id]; moving {
		return len(move.Replicas) - len(move.RemovingReplicas)
	}
	return len(partition.Replicas)
}

// guards returns one for each distinct replica set, in-sync set and minimum, named after its
// first partition. A partition with no replica to spare is named after its topic, and shares a
// guard with no other topic's, so that consent to its outage covers that topic wherever it moves.
func (l *layout) guards(member func(broker int32) model.MemberID) []model.Guard {
	var guards []model.Guard
	var firsts []partitionID
	var key []byte
	var replicas []int32
	index := map[string]int{}
	for id, partition := range l.each {
		replicas = append(replicas[:0], partition.Replicas...)
		slices.Sort(replicas)
		// Kafka asks for no more in-sync replicas than a partition has.
		need := min(l.minInSync[id.topic], len(replicas))
		key = binary.AppendUvarint(binary.AppendUvarint(key[:0], uint64(len(replicas))), uint64(need))
		for _, broker := range replicas {
			key = strconv.AppendBool(binary.AppendVarint(key, int64(broker)), slices.Contains(partition.ISR, broker))
		}
		if need == len(replicas) {
			key = append(key, id.topic...)
		}
		if at, seen := index[string(key)]; seen {
			if id.compare(firsts[at]) < 0 {
				firsts[at] = id
			}
			continue
		}
		guard := model.Guard{Members: make([]model.MemberID, len(replicas)), Need: need}
		for i, broker := range replicas {
			if guard.Members[i] = member(broker); !slices.Contains(partition.ISR, broker) {
				guard.Behind = append(guard.Behind, guard.Members[i])
			}
		}
		index[string(key)], guards, firsts = len(guards), append(guards, guard), append(firsts, id)
	}
	for i := range guards {
		if guards[i].Need == len(guards[i].Members) {
			guards[i].Name = "topic " + firsts[i].topic
		} else {
			guards[i].Name = "partition " + firsts[i].String()
		}
	}
	slices.SortStableFunc(guards, func(a, b model.Guard) int { return cmp.Compare(a.Name, b.Name) })
	return guards
}
