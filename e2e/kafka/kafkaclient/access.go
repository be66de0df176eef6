//go:build e2e

// Package kafkaclient checks a Kafka cluster as its clients see it.
package kafkaclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

// deliveryTimeout is the Java producer's default for a send with all its retries.
const deliveryTimeout = 2 * time.Minute

// An Access is what a client made of `drover env` at one moment.
type Access struct {
	Servers        []string
	TLS            *tls.Config
	User, Password string
	// KcatConfig is the path of the file, which Drover may since have renewed.
	KcatConfig string
}

// For returns what drover env gives now, with these flags.
func For(c *harness.Cluster, flags ...string) Access {
	c.T.Helper()
	env := harness.JSON[map[string]string](c.Home, append([]string{"env", c.Name}, flags...)...)
	harness.Equal(c.Home, "Java clients get a protocol", bytes.Contains(c.Read(env["KAFKA_CLIENT_CONFIG"]), []byte("security.protocol")), true)
	settings := map[string]string{}
	for line := range strings.Lines(string(c.Read(env["KCAT_CONFIG"]))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[name] = value
	}
	a := Access{
		Servers: strings.Split(env["KAFKA_BOOTSTRAP_SERVERS"], ","), KcatConfig: env["KCAT_CONFIG"],
		User: settings["sasl.username"], Password: settings["sasl.password"],
	}
	if !strings.HasSuffix(strings.ToLower(settings["security.protocol"]), "ssl") {
		return a
	}
	a.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	harness.Equal(c.Home, "env gives a CA", a.TLS.RootCAs.AppendCertsFromPEM(c.Read(settings["ssl.ca.location"])), true)
	if path := settings["ssl.certificate.location"]; path != "" {
		certificate, err := tls.LoadX509KeyPair(path, settings["ssl.key.location"])
		harness.Must(c.T, err)
		a.TLS.Certificates = []tls.Certificate{certificate}
	}
	return a
}

// Connect returns a client with the library's defaults: an idempotent producer with acks=all.
func (a Access) Connect(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	options = append([]kgo.Opt{kgo.SeedBrokers(a.Servers...), kgo.RecordDeliveryTimeout(deliveryTimeout)}, options...)
	if a.TLS != nil {
		options = append(options, kgo.DialTLSConfig(a.TLS))
	}
	if a.User != "" {
		options = append(options, kgo.SASL(scram.Auth{User: a.User, Pass: a.Password}.AsSha512Mechanism()))
	}
	client, err := kgo.NewClient(options...)
	harness.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Bounded returns a context for one request.
func Bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

// Ping reports whether a broker lets the client in.
func (a Access) Ping(t testing.TB) error {
	t.Helper()
	client := a.Connect(t)
	defer client.Close()
	return client.Ping(Bounded(t))
}

// Send spreads the values over the partitions, and waits for their acknowledgement.
func (a Access) Send(t testing.TB, topic string, values ...string) error {
	t.Helper()
	client := a.Connect(t, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	defer client.Close()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	return client.ProduceSync(Bounded(t), records...).FirstErr()
}

// Receive reads a topic in a new consumer group until the value comes, or an error.
func (a Access) Receive(t testing.TB, topic, group, value string) error {
	t.Helper()
	client := a.Connect(t, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group))
	defer client.Close()
	for ctx := Bounded(t); ; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for _, record := range fetches.Records() {
			if string(record.Value) == value {
				return nil
			}
		}
	}
}

// NeedKcat skips a test that lacks it.
func NeedKcat(t testing.TB) {
	t.Helper()
	_, err := exec.LookPath("kcat")
	testenv.Need(t, err == nil, "these tests need kcat")
}

// Kcat runs with nothing but KCAT_CONFIG, and returns the lines that it prints.
func (a Access) Kcat(t testing.TB, input string, args ...string) []string {
	t.Helper()
	command := exec.CommandContext(Bounded(t), "kcat", args...)
	var complaints bytes.Buffer
	command.Env = append(os.Environ(), "KCAT_CONFIG="+a.KcatConfig)
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("kcat %v: %v\n%s", args, err, &complaints)
	}
	return strings.Fields(string(output))
}

// ReadAll has kcat read a topic from its beginning to its end.
func (a Access) ReadAll(t testing.TB, topic string) []string {
	t.Helper()
	// It ends once every partition's last fetch came back empty, which under a writer takes short fetches.
	return a.Kcat(t, "", "-C", "-t", topic, "-o", "beginning", "-e", "-q", "-X", "fetch.wait.max.ms=5")
}
