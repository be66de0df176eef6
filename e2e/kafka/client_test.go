//go:build e2e

package kafka_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/drover/drover/e2e/harness"
)

// deliveryTimeout is the Java producer's default for a send with all its retries.
const deliveryTimeout = 2 * time.Minute

// An access is what a client made of `drover env` at one moment.
type access struct {
	servers        []string
	tls            *tls.Config
	user, password string
	// kcatConfig is the path of the file, which Drover may since have renewed.
	kcatConfig string
}

// access takes the flags of env.
func (c *cluster) access(flags ...string) access {
	c.T.Helper()
	env := harness.JSON[map[string]string](c.Home, append([]string{"env", c.Name}, flags...)...)
	harness.Equal(c.Home, "Java clients get a protocol", bytes.Contains(c.Read(env["KAFKA_CLIENT_CONFIG"]), []byte("security.protocol")), true)
	settings := map[string]string{}
	for line := range strings.Lines(string(c.Read(env["KCAT_CONFIG"]))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[name] = value
	}
	a := access{
		servers: strings.Split(env["KAFKA_BOOTSTRAP_SERVERS"], ","), kcatConfig: env["KCAT_CONFIG"],
		user: settings["sasl.username"], password: settings["sasl.password"],
	}
	if !strings.HasSuffix(strings.ToLower(settings["security.protocol"]), "ssl") {
		return a
	}
	a.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	harness.Equal(c.Home, "env gives a CA", a.tls.RootCAs.AppendCertsFromPEM(c.Read(settings["ssl.ca.location"])), true)
	if path := settings["ssl.certificate.location"]; path != "" {
		certificate, err := tls.LoadX509KeyPair(path, settings["ssl.key.location"])
		harness.Must(c.T, err)
		a.tls.Certificates = []tls.Certificate{certificate}
	}
	return a
}

// connect returns a client with the library's defaults: an idempotent producer with acks=all.
func (a access) connect(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	options = append([]kgo.Opt{kgo.SeedBrokers(a.servers...), kgo.RecordDeliveryTimeout(deliveryTimeout)}, options...)
	if a.tls != nil {
		options = append(options, kgo.DialTLSConfig(a.tls))
	}
	if a.user != "" {
		options = append(options, kgo.SASL(scram.Auth{User: a.user, Pass: a.password}.AsSha512Mechanism()))
	}
	client, err := kgo.NewClient(options...)
	harness.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

// ping reports whether a broker lets the client in.
func (a access) ping(t testing.TB) error {
	t.Helper()
	client := a.connect(t)
	defer client.Close()
	return client.Ping(bounded(t))
}

func (a access) send(t testing.TB, topic string, values ...string) error {
	t.Helper()
	client := a.connect(t, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	defer client.Close()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	return client.ProduceSync(bounded(t), records...).FirstErr()
}

// receive reads a topic in a new consumer group until the value comes, or an error.
func (a access) receive(t testing.TB, topic, group, value string) error {
	t.Helper()
	client := a.connect(t, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group))
	defer client.Close()
	for ctx := bounded(t); ; {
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

// kcat runs with nothing but KCAT_CONFIG, and returns the lines that it prints.
func (a access) kcat(t testing.TB, input string, args ...string) []string {
	t.Helper()
	command := exec.CommandContext(bounded(t), "kcat", args...)
	var complaints bytes.Buffer
	command.Env = append(os.Environ(), "KCAT_CONFIG="+a.kcatConfig)
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("kcat %v: %v\n%s", args, err, &complaints)
	}
	return strings.Fields(string(output))
}

// readAll has kcat read a topic from its beginning to its end.
func (a access) readAll(t testing.TB, topic string) []string {
	t.Helper()
	return a.kcat(t, "", "-C", "-t", topic, "-o", "beginning", "-e", "-q")
}

func numbered(prefix string, count int) []string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprint(prefix, "-", i)
	}
	return values
}
