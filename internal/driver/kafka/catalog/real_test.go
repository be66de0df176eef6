//go:build e2e && linux

package catalog_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver/kafka"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/driver/kafka/move"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
	"github.com/drover/drover/internal/testenv"
)

const brokerSettings = `process.roles=broker,controller
node.id=1
listeners=ADMIN://%s,PEOPLE://%s,CLIENTS://%s,CONTROLLER://%[4]s
controller.quorum.bootstrap.servers=%[4]s
controller.listener.names=CONTROLLER
inter.broker.listener.name=ADMIN
listener.security.protocol.map=ADMIN:PLAINTEXT,CONTROLLER:PLAINTEXT,PEOPLE:SASL_PLAINTEXT,CLIENTS:SSL
listener.name.people.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.people.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location=node.pem
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
ssl.client.auth=required
ssl.principal.mapping.rules=%s
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
log.dirs=data
log.cleaner.dedupe.buffer.size=8388608
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
`

// A broker is one real combined node.
type broker struct {
	t                      *testing.T
	dir, libs, version     string
	admin, people, clients string
	ca                     *pki.CA
	process                *exec.Cmd
}

func TestRealBroker(t *testing.T) {
	for _, version := range kafka.New().Packages()[0].Known {
		t.Run(version, func(t *testing.T) {
			b := newBroker(t, version)
			t.Run("tables", func(t *testing.T) { compareTables(t, b.rig(t)) })
			for _, name := range slices.Sorted(maps.Keys(scenarios())) {
				t.Run(name, func(t *testing.T) { scenarios()[name](t, b.rig(t)) })
			}
			t.Run("access", b.access)
			t.Run("restart", b.restart)
		})
	}
}

// compareTables holds the catalog's keys to those that the broker has, in both directions.
func compareTables(t *testing.T, r *rig) {
	version, err := model.ParseVersion(r.spec.Version)
	must(t, err)
	for _, entry := range r.describe("1") {
		key := entry.Name
		since, live := catalog.LiveSince(key)
		fromStart := slices.ContainsFunc([]string{"ssl.", "sasl.", "listener", "principal.", "metric.reporters", "config.providers"},
			func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		if want := !entry.ReadOnly && !fromStart && !move.Sets(key); live != want || since > version.Minor {
			t.Errorf("%s: live is %v from 4.%d, want %v", key, live, since, want)
		}
		if size := catalog.DefaultThreads(key); size > 0 && fmt.Sprint(size) != text(entry.Value) {
			t.Errorf("%s: the default is %s, not %d", key, text(entry.Value), size)
		}
	}
	r.createTopic("keys", 1, 1)
	keys := catalog.TopicKeys()
	for _, entry := range r.describe("keys") {
		if since := keys[entry.Name]; !move.Sets(entry.Name) && (since == 0 || since > version.Minor) {
			t.Errorf("topics have %s, which the table gives from 4.%d", entry.Name, since)
		}
		delete(keys, entry.Name)
	}
	for key, since := range keys {
		if since <= version.Minor && !strings.HasPrefix(key, "internal.") {
			t.Errorf("topics have no %s", key)
		}
	}
}

// access shows that grants give what clients need and no more, by password and by certificate.
func (b *broker) access(t *testing.T) {
	r := b.rig(t)
	r.spec.Kafka.Listeners["people"] = api.Listener{Security: api.SecuritySCRAM}
	r.spec.Kafka.Topics["pay.in"] = api.Topic{Partitions: 1, Replicas: 1}
	users := r.spec.Kafka.Users
	users["writer"] = api.User{Password: &api.Secret{Ref: "one"}, Grants: []api.TopicGrant{{Topic: "pay.", Pattern: "prefixed", Access: "write"}}}
	users["reader"] = api.User{Grants: []api.TopicGrant{{Topic: "pay.in", Access: "read", Group: "bill"}}}
	r.apply("ensure user reader", "ensure user writer", "ensure topic pay.in")

	byPassword := func(user, password string, more ...kgo.Opt) *kgo.Client {
		return connect(t, b.people, append(more, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))...)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	produce := func(client *kgo.Client) error {
		return client.ProduceSync(ctx, &kgo.Record{Topic: "pay.in", Value: []byte("paid")}).FirstErr()
	}
	must(t, produce(byPassword("writer", "marker-one")))
	must(t, produce(connect(t, b.clients, kgo.DialTLSConfig(b.certificate(t, "writer")))))
	equal(t, produce(connect(t, b.clients, kgo.DialTLSConfig(b.certificate(t, "reader")))) != nil, true)
	consume := func(group string) kgo.Fetches {
		return byPassword("reader", "marker-kafka-user-reader", kgo.ConsumerGroup(group), kgo.ConsumeTopics("pay.in")).PollFetches(ctx)
	}
	equal(t, len(consume("billing").Records()), 2)
	equal(t, errors.Is(consume("other").Err(), kerr.GroupAuthorizationFailed), true)

	users["writer"] = api.User{Password: &api.Secret{Ref: "two"}, Grants: users["writer"].Grants}
	r.apply("ensure user writer")
	eventually(t, "the new password", func() bool { return byPassword("writer", "marker-two").Ping(ctx) == nil })
	equal(t, byPassword("writer", "marker-one").Ping(ctx) != nil, true)
}

// restart shows that live settings, with thread pools as large as they may be, outlast a restart.
func (b *broker) restart(t *testing.T) {
	r := b.rig(t)
	r.spec.Config = settings{"num.io.threads": "16", "num.network.threads": "6", "log.cleaner.threads": "2", "log.retention.ms": "999999999"}
	r.apply("ensure setting", "ensure setting", "ensure setting", "ensure setting")
	b.stop(syscall.SIGTERM)
	b.start()
	r.apply()
	equal(t, catalog.LiveSettings(r.view, r.catalog.Brokers[0]), "in-sync")
}

func newBroker(t *testing.T, version string) *broker {
	_, err := exec.LookPath("java")
	testenv.Need(t, err == nil, "needs java")
	ref := model.ArtifactRef{Package: "kafka", Version: version, Source: &api.Source{Kind: api.SourceRegistry}}
	shared, err := os.UserCacheDir()
	must(t, err)
	cache := artifact.New(cmp.Or(os.Getenv("DROVER_CACHE"), filepath.Join(shared, "drover")), "", artifact.Options{})
	entry, err := cache.Fetch(t.Context(), kafka.New().Packages()[0], ref, runtime.GOOS+"/"+runtime.GOARCH, "", nil)
	must(t, err)
	addresses := freeAddresses(t, 4)
	b := &broker{t: t, dir: t.TempDir(), libs: filepath.Join(entry.Dir, "libs", "*"), version: version, admin: addresses[0], people: addresses[1], clients: addresses[2]}
	b.ca, err = pki.NewCA("test", time.Now(), rand.Reader)
	must(t, err)
	node, err := b.ca.Issue(pki.Request{CommonName: "node", Names: []string{"127.0.0.1"}, Server: true, Client: true}, time.Now(), rand.Reader)
	must(t, err)
	for name, content := range map[string][]byte{
		"ca.pem": b.ca.CertPEM(), "node.pem": slices.Concat(node.Key, node.Cert),
		"server.properties": fmt.Appendf(nil, brokerSettings, b.admin, b.people, b.clients, addresses[3], catalog.PrincipalRules),
	} {
		must(t, os.WriteFile(filepath.Join(b.dir, name), content, 0o600))
	}
	if output, err := b.java("kafka.tools.StorageTool", "format", "--standalone", "-t", "MkU3OEVBNTcwNTJENDM2Qk", "-c", "server.properties").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Cleanup(func() { b.stop(syscall.SIGKILL) })
	b.start()
	return b
}

func (b *broker) java(words ...string) *exec.Cmd {
	command := exec.Command("java", append([]string{"-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", b.libs}, words...)...)
	command.Dir, command.SysProcAttr = b.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func (b *broker) start() {
	b.process = b.java("kafka.Kafka", "server.properties")
	b.process.Stdout, b.process.Stderr = b.t.Output(), b.t.Output()
	must(b.t, b.process.Start())
	client := connect(b.t, b.admin)
	defer client.Close()
	eventually(b.t, "the broker to serve", func() bool {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(b.t.Context(), client)
		return err == nil && len(metadata.Brokers) == 1
	})
}

func (b *broker) stop(signal syscall.Signal) {
	if b.process != nil && b.process.Process != nil {
		_ = b.process.Process.Signal(signal)
		_ = b.process.Wait()
	}
}

func (b *broker) rig(t *testing.T) *rig { return newRig(t, connect(t, b.admin), b.version, 1) }

func (b *broker) certificate(t *testing.T, name string) *tls.Config {
	leaf, err := b.ca.Issue(pki.Request{CommonName: name, Client: true}, time.Now(), rand.Reader)
	must(t, err)
	pair, err := tls.X509KeyPair(leaf.Cert, leaf.Key)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(b.ca.CertPEM())
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}
}

func connect(t *testing.T, address string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(address))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func freeAddresses(t *testing.T, count int) []string {
	var addresses []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}
