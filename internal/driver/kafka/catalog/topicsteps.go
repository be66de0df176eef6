package catalog

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func (c Catalog) ensureTopic(ctx context.Context, view *model.View, name string, parts ledger) error {
	topic, ok := declared(view.Target.Spec).Topics[name]
	if !ok {
		return api.Errorf(api.CodeInternal, "topic %s is not declared", name)
	}
	shapes, err := c.readShapes(ctx, []string{name})
	if err != nil {
		return err
	}
	live, exists := shapes[name]
	if !exists {
		return c.createTopic(ctx, name, topic)
	}
	settings, err := c.readTopic(ctx, name, topic, parts)
	if err != nil {
		return err
	}
	// The settings go first: a rejected one must stop what cannot be taken back.
	_, resizing := parts.lookup(verbNote, noteResize)
	changes := settingChanges(topic, parts, settings)
	if resizing {
		err = c.configureForResize(ctx, name, topic, parts, settings, changes)
	} else {
		err = c.configureTopic(ctx, name, changes)
	}
	if err == nil && live.partitions < topic.Partitions {
		err = c.growTopic(ctx, name, live, topic)
	}
	if err != nil || !resizing {
		return err
	}
	if err := c.SetReplicas(ctx, name, topic.Replicas); err != nil {
		return err
	}
	if settings, err = c.readTopic(ctx, name, topic, parts); err != nil {
		return err
	}
	return c.configureTopic(ctx, name, settingChanges(topic, parts, settings))
}

func (c Catalog) readTopic(ctx context.Context, name string, topic api.Topic, parts ledger) (configs, error) {
	keys := slices.Concat(sortedKeys(topic.Config), parts.former(), []string{minInSync})
	found, err := c.describe(ctx, kmsg.ConfigResourceTypeTopic, map[string][]string{name: keys})
	return found[name], err
}

// settingChanges returns what sets the declared keys and resets those that Drover set before.
func settingChanges(topic api.Topic, parts ledger, settings configs) map[string]*string {
	changes := map[string]*string{}
	for key, want := range topic.Config {
		if !settings[key].ofTopic().is(want) {
			changes[key] = &want
		}
	}
	for _, key := range parts.former() {
		if present := settings[key].ofTopic(); present.set && parts.wrote(key, present.text) {
			changes[key] = nil
		}
	}
	return changes
}

// configureForResize makes the changes, but keeps min.insync.replicas at no more than the replicas
// that the topic had. Kafka caps it at a partition's replica count, and counts those that are
// still being copied: a higher one would fail writes until the copies had caught up.
func (c Catalog) configureForResize(ctx context.Context, name string, topic api.Topic, parts ledger, settings configs, changes map[string]*string) error {
	note, _ := parts.lookup(verbNote, noteResize)
	had, _ := strconv.Atoi(note)
	if had >= topic.Replicas {
		return c.configureTopic(ctx, name, changes)
	}
	if len(changes) > 0 {
		if err := c.submit(ctx, topicEdit(name, changes), true); err != nil {
			return err
		}
	}
	wanted, isDeclared := parseSize(topic.Config[minInSync])
	if isDeclared && wanted <= had {
		return c.configureTopic(ctx, name, changes)
	}
	changes = maps.Clone(changes)
	delete(changes, minInSync)
	own := settings[minInSync].ofTopic()
	if inUse, _ := parseSize(settings[minInSync].inUse().text); inUse > had && (isDeclared || !own.set || parts.wrote(minInSync, own.text)) {
		changes[minInSync] = &note
	}
	return c.configureTopic(ctx, name, changes)
}

func topicEdit(name string, changes map[string]*string) edit {
	return edit{kind: kmsg.ConfigResourceTypeTopic, name: name, owner: "topic " + name, values: changes}
}

func (c Catalog) configureTopic(ctx context.Context, name string, changes map[string]*string) error {
	if err := c.alter(ctx, topicEdit(name, changes)); err != nil || len(changes) == 0 {
		return err
	}
	return c.await(ctx, func() error {
		found, err := c.describe(ctx, kmsg.ConfigResourceTypeTopic, map[string][]string{name: sortedKeys(changes)})
		if err != nil {
			return err
		}
		for _, key := range sortedKeys(changes) {
			want, present := changes[key], found[name][key].ofTopic()
			if want == nil && present.set || want != nil && !present.mayBe(*want) {
				return model.NotYetf("Kafka accepted %s, but still shows %s as %s", topicEdit(name, map[string]*string{key: want}), key, present)
			}
		}
		return nil
	})
}

func (c Catalog) place(ctx context.Context, name string, partitions, replicas int) ([][]int32, error) {
	if c.Place == nil {
		return nil, nil
	}
	return c.Place(ctx, name, partitions, replicas)
}

func (c Catalog) createTopic(ctx context.Context, name string, topic api.Topic) error {
	placed, err := c.place(ctx, name, topic.Partitions, topic.Replicas)
	if err != nil {
		return err
	}
	wanted := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(topic.Partitions), ReplicationFactor: int16(topic.Replicas)}
	for number, brokers := range placed {
		wanted.NumPartitions, wanted.ReplicationFactor = -1, -1
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(number), Replicas: brokers})
	}
	for _, key := range sortedKeys(topic.Config) {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(topic.Config[key])})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return unanswered("creating topic "+name, err)
	}
	for _, result := range response.Topics {
		if err := outcome("creating topic "+name, result.ErrorCode, result.ErrorMessage); err != nil {
			return err
		}
	}
	return c.awaitPartitions(ctx, name, topic.Partitions)
}

func (c Catalog) growTopic(ctx context.Context, name string, live shape, topic api.Topic) error {
	wanted := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: int32(topic.Partitions)}
	// Kafka wants new partitions to have as many replicas as the others.
	placed, err := c.place(ctx, name, topic.Partitions-live.partitions, live.most)
	if err != nil {
		return err
	}
	for _, brokers := range placed {
		wanted.Assignment = append(wanted.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: brokers})
	}
	err = c.addPartitions(ctx, wanted)
	if waiting(err) && placed != nil {
		// While the others move or differ, only Kafka knows which count it goes by.
		wanted.Assignment = nil
		err = c.addPartitions(ctx, wanted)
	}
	if err != nil {
		return err
	}
	return c.awaitPartitions(ctx, name, topic.Partitions)
}

func (c Catalog) addPartitions(ctx context.Context, wanted kmsg.CreatePartitionsRequestTopic) error {
	what := "adding partitions to topic " + wanted.Topic
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return unanswered(what, err)
	}
	for _, result := range response.Topics {
		// The count is reached already if an earlier request landed.
		if result.ErrorCode != 0 && result.ErrorCode != kerr.InvalidPartitions.Code {
			return outcome(what, result.ErrorCode, result.ErrorMessage)
		}
	}
	return nil
}

// awaitPartitions waits until a topic shows at least so many partitions, or with zero is gone.
func (c Catalog) awaitPartitions(ctx context.Context, name string, partitions int) error {
	return c.await(ctx, func() error {
		shapes, err := c.readShapes(ctx, []string{name})
		if seen := shapes[name].partitions; err == nil && (seen < partitions || partitions == 0 && seen > 0) {
			return model.NotYetf("topic %s still shows %s", name, count(seen, "partition"))
		}
		return err
	})
}

func (c Catalog) deleteTopic(ctx context.Context, name string) error {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{name}, []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return unanswered("deleting topic "+name, err)
	}
	for _, result := range response.Topics {
		if result.ErrorCode != 0 && result.ErrorCode != kerr.UnknownTopicOrPartition.Code {
			return outcome("deleting topic "+name, result.ErrorCode, result.ErrorMessage)
		}
	}
	// A client that asks for the topic may make it anew at once, so its absence is not required.
	_ = c.awaitPartitions(ctx, name, 0)
	return nil
}
