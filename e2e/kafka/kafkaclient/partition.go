//go:build e2e

package kafkaclient

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/e2e/harness"
)

// A Partition is named TOPIC/NUMBER.
type Partition struct {
	Name, Topic string
	kmsg.MetadataResponseTopicPartition
}

// PartitionsOf lists those of all topics.
func PartitionsOf(metadata *kmsg.MetadataResponse) (all []Partition) {
	for _, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			all = append(all, Partition{fmt.Sprint(*topic.Topic, "/", p.Partition), *topic.Topic, p})
		}
	}
	return all
}

// AwaitInSync waits until every partition has so many replicas, all in sync.
func (a Access) AwaitInSync(t testing.TB, replicas int) {
	t.Helper()
	client := a.Connect(t)
	defer client.Close()
	ctx := Bounded(t)
	harness.Eventually(t, func() error {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, p := range PartitionsOf(metadata) {
			if len(p.Replicas) != replicas || len(p.ISR) != replicas {
				return fmt.Errorf("%s has %v of %v in sync, want %d", p.Name, p.ISR, p.Replicas, replicas)
			}
		}
		return nil
	})
}
