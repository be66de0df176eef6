//go:build e2e

package moving_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver/kafka"
)

const (
	oldKafka, newKafka, topic = "4.2.1", "4.2.2", "orders"

	oldBroker = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%s,CONTROLLER://%s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=old-data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
`
)

// classPath has the jars of a whole release: Drover's own recipe leaves out Connect and MirrorMaker.
func classPath(t *testing.T) string {
	whole := kafka.New().Packages()[0]
	whole.Name, whole.Release, whole.Maven.Without = "kafka-with-connect", nil, nil
	whole.Maven.Jars = append(whole.Maven.Jars, "org.apache.kafka:connect-runtime")
	mirror := artifact.Package{
		Name: "kafka-mirror-maker", Folder: &artifact.Folder{Mark: "libs/connect-mirror-{version}.jar", Keep: []string{"libs"}},
		Maven: &artifact.Maven{
			Jars: []string{"org.apache.kafka:connect-mirror"}, Extras: map[string]string{"org.apache.kafka:connect-mirror-client": "4.2.0"},
			Exact: true, Into: "libs",
		},
	}
	return filepath.Join(fetch(t, whole, oldKafka), "libs", "*") + ":" + filepath.Join(fetch(t, mirror, oldKafka), "libs", "*")
}

// startOldKafka starts one plain broker by hand, and provides the tools that a release has in bin.
func startOldKafka(t *testing.T, h *harness.Home) (address string) {
	java := []string{
		filepath.Join(fetch(t, artifact.Java(), artifact.JavaVersion), "bin", "java"), "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-cp", classPath(t),
	}
	provide(h, "java", java...)
	provide(h, "connect-mirror-maker.sh", h.Path("bin/java"), "org.apache.kafka.connect.mirror.MirrorMaker")
	provide(h, "kafka-consumer-groups.sh", h.Path("bin/java"), "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand")
	address = freeAddress(t)
	h.Write("old.properties", fmt.Appendf(nil, oldBroker, address, freeAddress(t)))
	background(h, "old.log", exec.Command("sh", "-c",
		"bin/java kafka.tools.StorageTool format -t MkU3OEVBNTcwNTJENDM2Qg -c old.properties && exec bin/java kafka.Kafka old.properties"))
	return address
}

func produce(ctx context.Context, t *testing.T, client *kgo.Client, from, to int) {
	t.Helper()
	var records []*kgo.Record
	for i := from; i < to; i++ {
		records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, "key-", i), Value: fmt.Append(nil, i)})
	}
	harness.Must(t, client.ProduceSync(ctx, records...).FirstErr())
}

// consume describes so many records or more, in an order that does not depend on the fetches.
func consume(ctx context.Context, t *testing.T, client *kgo.Client, count int) []string {
	t.Helper()
	var seen []string
	for len(seen) < count {
		fetches := client.PollFetches(ctx)
		harness.Must(t, fetches.Err())
		for _, record := range fetches.Records() {
			seen = append(seen, fmt.Sprintf("%s=%s in %d at %d", record.Key, record.Value, record.Partition, record.Timestamp.UnixMilli()))
		}
	}
	slices.Sort(seen)
	return seen
}

func TestKafkaMovesByMirrorMaker(t *testing.T) {
	need(t, "bash", "kcat")
	c := &harness.Cluster{Home: harness.New(t), Name: "events"}
	c.Fetch(api.Spec{Kind: "kafka", Version: newKafka})
	address := startOldKafka(t, c.Home)
	t.Cleanup(func() { showOnFailure(c.Home, "mirror.log") })
	// One node stands for three, to spare a small computer.
	guide := follow(c.Home, "Kafka", strings.NewReplacer("count: 3", "count: 1", "replicas: 3", "replicas: 1"), "OLD_KAFKA="+address)
	guide.next(1)

	ctx, cancel := context.WithTimeout(t.Context(), 4*harness.Patience)
	defer cancel()
	old, err := kgo.NewClient(kgo.SeedBrokers(address))
	harness.Must(t, err)
	defer old.Close()
	admin := kadm.NewClient(old)
	harness.Eventually(t, func() error { return old.Ping(ctx) })
	_, err = admin.CreateTopic(ctx, 3, 1, map[string]*string{"retention.ms": kadm.StringPtr("123456789")}, topic)
	harness.Must(t, err)
	ends := func() kadm.Offsets {
		listed, err := admin.ListEndOffsets(ctx, topic)
		harness.Must(t, err)
		return listed.Offsets()
	}
	// The first hundred have expired, so that no offset means the same on both sides.
	produce(ctx, t, old, -100, 0)
	deleted, err := admin.DeleteRecords(ctx, ends())
	harness.Must(t, err)
	harness.Must(t, deleted.Error())
	produce(ctx, t, old, 0, 300)
	harness.Eventually(t, func() error { return admin.CommitAllOffsets(ctx, "billing", ends()) })

	guide.next(1)
	moved := kafkaclient.For(c)
	inspector := kadm.NewClient(moved.Connect(t))
	harness.Eventually(t, func() error {
		listed, err := inspector.ListEndOffsets(ctx, topic)
		if err != nil {
			return err
		}
		return listed.Error()
	})
	reader := moved.Connect(t, kgo.ConsumeTopics(topic))
	copied := consume(ctx, t, reader, 300)
	produce(ctx, t, old, 300, 400)
	harness.Must(t, admin.CommitAllOffsets(ctx, "billing", ends()))
	guide.rest()

	source, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics(topic))
	harness.Must(t, err)
	defer source.Close()
	copied = slices.Sorted(slices.Values(append(copied, consume(ctx, t, reader, 100)...)))
	if original := consume(ctx, t, source, 400); !slices.Equal(copied, original) {
		t.Fatalf("the new cluster has\n%q\nand the old\n%q", copied, original)
	}
	configs, err := inspector.DescribeTopicConfigs(ctx, topic)
	harness.Must(t, err)
	harness.Equal(c.Home, "the topic's setting is kept", slices.ContainsFunc(configs[0].Configs, func(config kadm.Config) bool {
		return config.Key == "retention.ms" && config.MaybeValue() == "123456789"
	}), true)

	produce(ctx, t, kafkaclient.For(c, "--user", "shop").Connect(t), 400, 430)
	billing := kafkaclient.For(c, "--user", "billing").Connect(t, kgo.ConsumeTopics(topic), kgo.ConsumerGroup("billing"))
	if got, fresh := consume(ctx, t, billing, 30), consume(ctx, t, reader, 30); !slices.Equal(got, fresh) {
		t.Errorf("the group read\n%q\nwant only what is new:\n%q", got, fresh)
	}
	c.Run("plan", "-f", "events.yaml", "--check")
}
