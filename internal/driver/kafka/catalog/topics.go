package catalog

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The notes in a topic's ledger.
const (
	// notePartitions is the declared count.
	notePartitions = "partitions"
	// noteResize is there until a change of replicas has ended, with the fewest that there were.
	noteResize = "resize"
)

// A shape is a topic's count of partitions, and the fewest and most replicas that one has.
type shape struct{ partitions, fewest, most int }

func (s shape) hasReplicas(replicas int) bool { return s.fewest == replicas && s.most == replicas }

func (s shape) String() string { return fmt.Sprintf("%d %d %d", s.partitions, s.fewest, s.most) }

func shapeKey(topic string) string { return "catalog/topic/" + topic }

func observedShape(view *model.View, topic string) (s shape, exists bool) {
	_, err := fmt.Sscan(view.Facts.Values[shapeKey(topic)], &s.partitions, &s.fewest, &s.most)
	return s, err == nil
}

// shapeOf counts a partition that is moving with the replicas that it will end with.
func shapeOf(topic kmsg.MetadataResponseTopic, moving map[int32]int) shape {
	s := shape{partitions: len(topic.Partitions), fewest: math.MaxInt32}
	for _, partition := range topic.Partitions {
		replicas := cmp.Or(moving[partition.Partition], len(partition.Replicas))
		s.fewest, s.most = min(s.fewest, replicas), max(s.most, replicas)
	}
	return s
}

func topicResources(view *model.View, brokers int, early model.Phase) ([]model.Resource, error) {
	var resources []model.Resource
	var refusals []string
	topics, keys, oldest := declared(view.Target.Spec).Topics, topicKeys(), oldestMinor(view)
	for _, name := range sortedKeys(topics) {
		if why := cmp.Or(tooManyReplicas(name, topics[name], brokers), tooFewPartitions(view, name, topics[name])); why != "" {
			refusals = append(refusals, why)
		}
		phase := early
		for key := range topics[name].Config {
			if keys[key] > oldest {
				phase = model.Between // The upgrade that brings the key goes first.
			}
		}
		resources = append(resources, topicResource(view, name, topics[name], phase))
	}
	if len(refusals) > 0 {
		return nil, api.Errorf(api.CodeInvalid, "%s", strings.Join(refusals, "\n"))
	}
	return resources, nil
}

func tooManyReplicas(name string, topic api.Topic, brokers int) string {
	if topic.Replicas <= brokers {
		return ""
	}
	return fmt.Sprintf("topic %s has %s, and the cluster would have %s; keep more brokers, or lower its replicas",
		name, count(topic.Replicas, "replica"), count(brokers, "broker"))
}

// tooFewPartitions refuses only a count that is newly declared. A topic that somebody else grew
// cannot be mended, and must not stand in the way of all other work.
func tooFewPartitions(view *model.View, name string, topic api.Topic) string {
	stored := view.State.Resources[idOf(kindTopic, name)]
	note, _ := ledger(stored.Parts).lookup(verbNote, notePartitions)
	was, _ := strconv.Atoi(note)
	live, _ := observedShape(view, name)
	if view.Facts.Values[topicsRead] == "" && stored.Digest != "" {
		live.partitions = was
	}
	if was == topic.Partitions || live.partitions <= topic.Partitions {
		return ""
	}
	return fmt.Sprintf("topic %s has %d partitions, and Kafka cannot shrink it to %d; declare at least %d, or a new topic",
		name, live.partitions, topic.Partitions, live.partitions)
}

func topicResource(view *model.View, name string, topic api.Topic, early model.Phase) model.Resource {
	id, digest := idOf(kindTopic, name), model.Digest(topic)
	stored := view.State.Resources[id]
	live, exists := observedShape(view, name)
	parts := newLedger(stored, topic.Config).with(verbNote, notePartitions, strconv.Itoa(topic.Partitions))
	dropped := slices.DeleteFunc(parts.former(), func(key string) bool { _, had := parts.lookup(verbHad, key); return !had })
	reason := topicReason(topic, live, exists, stored.ID != "", dropped)

	had := resizingFrom(stored, live, topic)
	resizing := had > 0
	if resizing {
		parts = parts.with(verbNote, noteResize, strconv.Itoa(had))
	}
	if resizing && had < topic.Replicas {
		parts = parts.with(verbTried, minInSync, strconv.Itoa(had)) // See configureForResize.
	}
	// Settings alone go first, for they may be what lets a roll proceed. New replicas wait for new brokers.
	phase := model.Between
	if exists && !resizing && live.partitions >= topic.Partitions {
		phase = early
	}
	return model.Resource{
		ID: id, Kind: kindTopic, Digest: digest, Phase: phase, Parts: parts,
		Reason: reasonFor(view, id, digest, reason), DeleteRisk: api.RiskDataLoss,
	}
}

// resizingFrom returns the fewest replicas that a partition had when a change of replicas began,
// or zero if none is due. The change is not over when the last move is: its throttles must go too.
func resizingFrom(stored model.Resource, live shape, topic api.Topic) int {
	note, _ := ledger(stored.Parts).lookup(verbNote, noteResize)
	switch had, unfinished := parseSize(note); {
	case unfinished && stored.Digest == "":
		return min(had, cmp.Or(live.fewest, had))
	case live.hasReplicas(topic.Replicas):
		return 0
	}
	return live.fewest
}

// oldestMinor returns the oldest minor of Kafka 4 that a member may be running.
func oldestMinor(view *model.View) int {
	oldest := math.MaxInt
	for _, marks := range view.State.Members {
		if version, err := model.ParseVersion(marks.Version); err == nil && version.Major == 4 {
			oldest = min(oldest, version.Minor)
		}
	}
	return oldest
}

func topicReason(topic api.Topic, live shape, exists, ours bool, dropped []string) string {
	var words []string
	switch {
	case !exists:
		words = append(words, count(topic.Partitions, "partition")+" of "+count(topic.Replicas, "replica"))
	case !ours:
		words = append(words, "it exists, and is taken over")
	}
	if exists && live.partitions < topic.Partitions {
		words = append(words, fmt.Sprintf("partitions %d to %d", live.partitions, topic.Partitions))
	}
	if exists && !live.hasReplicas(topic.Replicas) {
		from := live.fewest
		if from == topic.Replicas {
			from = live.most
		}
		words = append(words, fmt.Sprintf("replicas %d to %d", from, topic.Replicas))
	}
	for _, key := range sortedKeys(topic.Config) {
		words = append(words, key+"="+topic.Config[key])
	}
	for _, key := range dropped {
		words = append(words, key+" is reset")
	}
	return cmp.Or(strings.Join(words, ", "), "it is declared")
}
