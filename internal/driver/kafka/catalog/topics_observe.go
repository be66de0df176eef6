package catalog

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// topicsRead is in Facts.Values when a topic that is not there does not exist.
const topicsRead = "catalog/topics"

func (c Catalog) observeTopics(ctx context.Context, view *model.View, metadata *kmsg.MetadataResponse, found *findings) {
	topics := declared(view.Target.Spec).Topics
	shapes, listed := map[string]shape{}, map[string]bool{}
	var doubtful []string
	for _, topic := range metadata.Topics {
		if topic.Topic == nil {
			continue
		}
		name := *topic.Topic
		if listed[name] = true; topic.ErrorCode != 0 || len(topic.Partitions) == 0 {
			continue
		}
		shapes[name] = shapeOf(topic, nil)
		if want, ours := topics[name]; ours && !shapes[name].hasReplicas(want.Replicas) {
			doubtful = append(doubtful, name)
		}
	}
	// A partition that is moving has extra replicas, which are no drift.
	settled, _ := c.readShapes(ctx, doubtful)
	for _, name := range doubtful {
		assumed := shape{shapes[name].partitions, topics[name].Replicas, topics[name].Replicas}
		shapes[name] = cmp.Or(settled[name], assumed)
	}
	found.values[topicsRead] = "yes"
	for name, s := range shapes {
		found.values[shapeKey(name)] = s.String()
	}
	settings := c.readTopicSettings(ctx, topics, shapes)
	for _, name := range sortedKeys(topics) {
		live, exists := shapes[name]
		if !listed[name] {
			found.drift[idOf(kindTopic, name)] = "it is declared, and does not exist"
		} else if how := topicDifference(topics[name], live, settings[name]); exists && how != "" {
			found.drift[idOf(kindTopic, name)] = how
		}
		if live.partitions > topics[name].Partitions {
			found.warnings = append(found.warnings, fmt.Sprintf("topic %s has %d partitions where %d are declared, and Kafka cannot shrink it",
				name, live.partitions, topics[name].Partitions))
		}
	}
}

// readTopicSettings returns the declared keys of those topics that exist and could be read.
func (c Catalog) readTopicSettings(ctx context.Context, topics map[string]api.Topic, shapes map[string]shape) map[string]configs {
	keys := map[string][]string{}
	for name, topic := range topics {
		if _, exists := shapes[name]; exists && len(topic.Config) > 0 {
			keys[name] = sortedKeys(topic.Config)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	settings, _ := c.describe(ctx, kmsg.ConfigResourceTypeTopic, keys)
	return settings
}

// topicDifference says how a topic departs from its declaration. Settings that are nil are unknown.
func topicDifference(topic api.Topic, live shape, settings configs) string {
	switch {
	case live.partitions < topic.Partitions:
		return fmt.Sprintf("it has %s, and should have %d", count(live.partitions, "partition"), topic.Partitions)
	case !live.hasReplicas(topic.Replicas):
		return fmt.Sprintf("not every partition has %s", count(topic.Replicas, "replica"))
	case settings == nil:
		return ""
	}
	for _, key := range sortedKeys(topic.Config) {
		if present := settings[key].ofTopic(); !present.mayBe(topic.Config[key]) {
			return fmt.Sprintf("%s is %s, and should be %s", key, present, topic.Config[key])
		}
	}
	return ""
}

// readShapes returns the shapes of those of the topics that exist, in two requests.
func (c Catalog) readShapes(ctx context.Context, names []string) (map[string]shape, error) {
	if len(names) == 0 {
		return nil, nil
	}
	// Moves are read first: one that ends between the two answers is then counted right.
	moving, err := c.readMoves(ctx)
	if err != nil {
		return nil, err
	}
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	metadata, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return nil, unanswered("its topics", err)
	}
	shapes := map[string]shape{}
	for _, topic := range metadata.Topics {
		switch {
		case topic.Topic == nil || topic.ErrorCode == kerr.UnknownTopicOrPartition.Code:
		case topic.ErrorCode != 0:
			return nil, outcome("reading topic "+*topic.Topic, topic.ErrorCode, nil)
		default:
			shapes[*topic.Topic] = shapeOf(topic, moving[*topic.Topic])
		}
	}
	return shapes, nil
}

// readMoves returns how many replicas each moving partition will end with.
func (c Catalog) readMoves(ctx context.Context) (map[string]map[int32]int, error) {
	response, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, c.Client)
	if err != nil {
		return nil, unanswered("moving replicas", err)
	}
	moving := map[string]map[int32]int{}
	for _, topic := range response.Topics {
		moving[topic.Topic] = map[int32]int{}
		for _, partition := range topic.Partitions {
			moving[topic.Topic][partition.Partition] = len(partition.Replicas) - len(partition.RemovingReplicas)
		}
	}
	return moving, outcome("listing the moving replicas", response.ErrorCode, response.ErrorMessage)
}
