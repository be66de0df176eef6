//go:build e2e

package balancer_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

func TestKafkaBootstrap(t *testing.T) {
	_, err := exec.LookPath("kcat")
	testenv.Need(t, err == nil, "this test needs kcat")
	c := &harness.Cluster{Home: harness.New(t), Name: "events", Spec: api.Spec{
		Kind: "kafka", Version: kafkaVersion, Update: api.Update{Settle: "0s"},
		Pools: map[string]api.Pool{
			"main": {Count: 1, Heap: "256Mi", JVMOptions: []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}},
			"edge": edge(1),
		},
		Kafka:     &api.Kafka{Topics: map[string]api.Topic{"orders": {Partitions: 1, Replicas: 1}}},
		Balancers: map[string]api.Balancer{"boot": named("bootstrap", 9092)},
	}}
	c.Patience = 4 * time.Minute
	c.Fetch(c.Spec)
	c.Apply()
	c.RequireNothingToDo()

	env, address := c.Env(), addressOf(c, "edge-1", 9092)
	harness.Equal(c.Home, "bootstrap servers", env["KAFKA_BOOTSTRAP_SERVERS"], address)
	harness.Equal(c.Home, "bootstrap in the status", c.Status().Kafka.Listeners["clients"].Bootstrap, address)
	kcat := func(input string, args ...string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), "kcat", append([]string{"-F", env["KCAT_CONFIG"], "-q", "-m", "30", "-t", "orders",
			"-X", "ssl.endpoint.identification.algorithm=https", "-X", "message.timeout.ms=30000"}, args...)...)
		command.Stdin = strings.NewReader(input)
		output, err := command.Output()
		harness.Must(t, err)
		return string(output)
	}
	kcat("hello\n", "-P")
	harness.Equal(c.Home, "what was consumed", kcat("", "-C", "-e"), "hello\n")
}
