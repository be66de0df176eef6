//go:build e2e

package campaign_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
	"github.com/drover/drover/e2e/kubernetes/kubeclient"
	"github.com/drover/drover/e2e/ledger"
)

const (
	// voters names the pool that the edits resize, and whose hosts meet the faults.
	voters      = "main"
	fewestNodes = 3
	dataDisk    = "/mnt/data"
	// attempt bounds one write, so that a writer soon tries another member.
	attempt = 2 * time.Second
)

// A kind is what the campaign needs to know of a piece of software.
type kind struct {
	spec func(t testing.TB) api.Spec
	// versions are gone through in order, and then round again if the last is the first.
	versions []string
	// setting takes any number from 1000 up, and needs a restart.
	setting string
	verbs   []verb
	// most is the largest pool of voters, and stride the most steps from one fault to the next.
	most, stride int
	// port is open on a voter's host while it runs.
	port   int
	client func(c *harness.Cluster) ledger.Client
}

func kinds() map[string]kind {
	usual := []verb{configure, configure, resize, resize, upgrade, replace, restart, reboot}
	onDisk := map[string]api.Volume{"data": {Path: dataDisk}}
	return map[string]kind{
		"etcd": {
			spec: func(testing.TB) api.Spec {
				return api.Spec{Kind: "etcd", Pools: map[string]api.Pool{voters: {Volumes: onDisk}}}
			},
			versions: []string{"3.6.17", "3.7.4", "3.6.17"}, setting: "snapshot-count", verbs: append(usual, renew), most: 5, stride: 3, port: 2380,
			client: func(c *harness.Cluster) ledger.Client { return &etcdLedger{home: c.Home} },
		},
		"zookeeper": {
			spec: func(testing.TB) api.Spec {
				return api.Spec{Kind: "app", Package: new(api.ParsePackageRef("zookeeper")), Pools: map[string]api.Pool{voters: {Volumes: onDisk}}}
			},
			versions: []string{"3.8.7", "3.9.6"}, setting: "maxClientCnxns", verbs: usual, most: 5, stride: 3, port: 2181,
			client: func(*harness.Cluster) ledger.Client { return &ledger.ZooKeeper{} },
		},
		"kafka": {
			spec: kafkaSpec, versions: []string{"4.2.2", "4.3.2", "4.2.2"}, setting: "replica.fetch.wait.max.ms", verbs: append(usual, renew), most: 4, stride: 3, port: 9090,
			client: func(c *harness.Cluster) ledger.Client { return &kafkaLedger{cluster: c} },
		},
		"kubernetes": {
			spec: kubernetesSpec, versions: []string{"1.33.4", "1.34.3"}, setting: "etcd.snapshot-count", verbs: append(usual, renew), most: 4, stride: 8, port: 2380,
			client: func(c *harness.Cluster) ledger.Client { return &kubeLedger{t: c.T} },
		},
	}
}

func kafkaSpec(t testing.TB) api.Spec {
	kafkaclient.NeedKcat(t)
	return api.Spec{
		Kind: "kafka",
		Pools: map[string]api.Pool{voters: {
			Heap: "256Mi", JVMOptions: []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"},
			Volumes: map[string]api.Volume{"data": {Path: dataDisk}, "metadata": {Path: dataDisk}},
		}},
		Config: map[string]string{"min.insync.replicas": "2", "log.cleaner.dedupe.buffer.size": "4194304"},
		Kafka:  &api.Kafka{Topics: map[string]api.Topic{kafkaclient.Orders: {Partitions: 6, Replicas: 3}}},
	}
}

func kubernetesSpec(t testing.TB) api.Spec {
	return api.Spec{
		Kind: "kubernetes", Kubernetes: &api.Kubernetes{Images: images.Spec(t)},
		Pools: map[string]api.Pool{
			voters: {Roles: []string{"control-plane"}, Volumes: map[string]api.Volume{"data": {Path: dataDisk}}},
			"work": {Count: 1, Roles: []string{"worker"}},
			"edge": {Count: 1, Roles: []string{api.BalancerRole}},
		},
		Balancers: map[string]api.Balancer{"api": {Pool: "edge", Port: 6443, Target: api.BalancerTarget{Name: "api"}}},
	}
}

type etcdLedger struct {
	home   *harness.Home
	access etcdclient.Access
	client atomic.Pointer[clientv3.Client]
}

func (l *etcdLedger) Follow(env map[string]string) {
	l.access = etcdclient.From(l.home, env)
	if old := l.client.Swap(l.access.Connect(l.home.T)); old != nil {
		old.Close()
	}
}

func (l *etcdLedger) Put(key string) error {
	ctx, cancel := context.WithTimeout(context.Background(), attempt)
	defer cancel()
	_, err := l.client.Load().Put(ctx, "ledger/"+key, "")
	return err
}

// Keys returns those that every member has.
func (l *etcdLedger) Keys() (map[string]bool, error) {
	holders := map[string]int{}
	for _, endpoint := range l.access.Endpoints {
		answer := etcdclient.Call(l.home.T, l.access.Only(endpoint), func(ctx context.Context, client *clientv3.Client) (*clientv3.GetResponse, error) {
			return client.Get(ctx, "ledger/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
		})
		for _, entry := range answer.Kvs {
			holders[strings.TrimPrefix(string(entry.Key), "ledger/")]++
		}
	}
	keys := map[string]bool{}
	for key, count := range holders {
		keys[key] = count == len(l.access.Endpoints)
	}
	return keys, nil
}

func (l *etcdLedger) Close() { l.client.Load().Close() }

type kafkaLedger struct {
	cluster  *harness.Cluster
	access   kafkaclient.Access
	producer atomic.Pointer[kgo.Client]
}

func (l *kafkaLedger) Follow(map[string]string) {
	l.access = kafkaclient.For(l.cluster)
	next := l.access.Connect(l.cluster.T, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.MetadataMinAge(200*time.Millisecond))
	if old := l.producer.Swap(next); old != nil {
		old.Close()
	}
}

func (l *kafkaLedger) Put(key string) error {
	return l.producer.Load().ProduceSync(l.cluster.T.Context(), &kgo.Record{Topic: kafkaclient.Orders, Value: []byte(key)}).FirstErr()
}

func (l *kafkaLedger) Keys() (map[string]bool, error) {
	return ledger.SetOf(l.access.ReadAll(l.cluster.T, kafkaclient.Orders)), nil
}

func (l *kafkaLedger) Close() { l.producer.Load().Close() }

type kubeLedger struct {
	t      testing.TB
	client atomic.Pointer[kubeclient.Client]
}

func (l *kubeLedger) Follow(env map[string]string) {
	next, err := kubeclient.Read(env["KUBECONFIG"])
	harness.Must(l.t, err)
	if old := l.client.Swap(next); old != nil {
		old.HTTP.CloseIdleConnections()
	}
}

func (l *kubeLedger) Put(key string) error { return l.client.Load().Create(key) }

func (l *kubeLedger) Keys() (map[string]bool, error) {
	names, err := l.client.Load().Created()
	return ledger.SetOf(names), err
}

func (l *kubeLedger) Close() { l.client.Load().HTTP.CloseIdleConnections() }
