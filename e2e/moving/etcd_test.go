//go:build e2e

package moving_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver/etcd"
)

const oldEtcd, newEtcd = "3.5.37", "3.6.17"

func etcdClient(t *testing.T, endpoints string, config *tls.Config) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: strings.Split(endpoints, ","), TLS: config, Logger: zap.NewNop()})
	harness.Must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func TestEtcdMovesBySnapshot(t *testing.T) {
	need(t, "bash", "jq")
	c := &harness.Cluster{Home: harness.New(t), Name: "coord"}
	c.Fetch(api.Spec{Kind: "etcd", Version: newEtcd})
	const module = "go.etcd.io/etcd/etcdctl/v3"
	provide(c.Home, "etcdctl", filepath.Join(fetch(t, artifact.Package{
		Name: "etcdctl", Program: "etcdctl", VersionArgs: []string{"version"}, VersionPrefix: "etcdctl version:",
		Go: &artifact.GoModule{Path: module, Main: module},
	}, newEtcd), "etcdctl"))
	clients, peers := "http://"+freeAddress(t), "http://"+freeAddress(t)
	background(c.Home, "old.log", exec.Command(filepath.Join(fetch(t, etcd.New().Packages()[0], oldEtcd), "etcd"), "--name=old",
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=old="+peers))

	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	defer cancel()
	old := etcdClient(t, clients, nil)
	lease, err := old.Grant(ctx, 3600)
	harness.Must(t, err)
	_, err = old.Put(ctx, "leased", "\x00\xff", clientv3.WithLease(lease.ID))
	harness.Must(t, err)
	for i := range 200 {
		_, err := old.Put(ctx, fmt.Sprint("key/", i%150), fmt.Sprint(i))
		harness.Must(t, err)
	}
	before, err := old.Get(ctx, "", clientv3.WithFromKey())
	harness.Must(t, err)

	follow(c.Home, "etcd", strings.NewReplacer(), "OLD_ETCD="+clients).rest()

	env := c.Env()
	pair, err := tls.LoadX509KeyPair(env["ETCDCTL_CERT"], env["ETCDCTL_KEY"])
	harness.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.Read(env["ETCDCTL_CACERT"]))
	moved := etcdClient(t, env["ETCDCTL_ENDPOINTS"], &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}})
	after, err := moved.Get(ctx, "", clientv3.WithFromKey())
	harness.Must(t, err)
	harness.Equal(c.Home, "the number of keys", len(after.Kvs), 151)
	harness.Equal(c.Home, "the keys, with their revisions and leases", fmt.Sprint(after.Kvs), fmt.Sprint(before.Kvs))
	life, err := moved.TimeToLive(ctx, lease.ID)
	harness.Must(t, err)
	harness.Equal(c.Home, "the lease's time", life.GrantedTTL, 3600)
	watched := <-moved.Watch(ctx, "key/1", clientv3.WithRev(before.Header.Revision))
	if err := watched.Err(); !errors.Is(err, rpctypes.ErrCompacted) {
		t.Errorf("a watch from an old revision gave %v, want that it was compacted", err)
	}
	_, err = moved.Put(ctx, "new", "home")
	harness.Must(t, err)
	harness.Equal(c.Home, "health", c.Status().Health, api.Healthy)
	c.Run("plan", "-f", "coord.yaml", "--check")
}
