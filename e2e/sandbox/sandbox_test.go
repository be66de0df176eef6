//go:build e2e

// Package sandbox_test runs the real drover and real etcd on sandbox hosts.
package sandbox_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/sandbox"
	"github.com/drover/drover/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func etcdOn(provider string) api.Spec {
	return api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry},
		Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: 3, Provider: provider}},
	}
}

func TestWithoutRootThePlanIsRefused(t *testing.T) {
	home := harness.New(t)
	file := home.Manifest("coord", map[string]api.Spec{"coord": etcdOn(api.SandboxProvider)})
	home.DropRoot()
	home.Try("plan", "-f", file).Complains(harness.BadInput, "needs root", "sudo")
}

func TestEtcd(t *testing.T) { liveAndDie(t, api.SandboxProvider, nil) }

func TestEtcdUnderSystemd(t *testing.T) {
	testenv.Need(t, sandbox.FindSystemd("/") != "", "systemd is not installed")
	liveAndDie(t, "booted", map[string]api.Provider{"booted": {Kind: api.SandboxProvider, Systemd: true}})
}

func liveAndDie(t *testing.T, provider string, providers map[string]api.Provider) {
	testenv.Need(t, sandbox.Privileged(), "sandbox hosts need root")
	c := &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: etcdOn(provider)}
	c.Fetch(etcdOn(""))
	text, err := json.Marshal(api.Manifest{APIVersion: api.Version, Name: c.Name, Providers: providers, Clusters: map[string]api.Spec{c.Name: c.Spec}})
	harness.Must(t, err)
	apply := []string{"apply", "-f", c.Write("coord.json", text), "--yes"}
	network := sandbox.Network{Dir: filepath.Join(c.Dir, "sandbox")}

	killed := c.Start(apply...)
	killed.AwaitProgress(1)
	killed.Kill()
	c.Run(apply...)
	client := connect(c)
	writeAndCount(t, client, 1)
	c.Run("ssh", c.Name, "main-2", "--", "uname -n").Says("main-2")

	before := boots(t, network)
	c.Do("restart", "--reboot")
	for id, now := range boots(t, network) {
		if now.Init == before[id].Init {
			t.Errorf("%s has not rebooted", id)
		}
	}
	writeAndCount(t, client, 2)

	// As when this computer reboots. No client may dial while there is no route to the hosts.
	client.Close()
	traces := tracesOf(t, network)
	for _, processes := range boots(t, network) {
		harness.Must(t, syscall.Kill(processes.Keeper, syscall.SIGKILL))
	}
	c.Try("status", c.Name).Says("the sandbox host is down")
	c.Do("start")
	traces = append(traces, tracesOf(t, network)...)
	client = connect(c)
	writeAndCount(t, client, 3)

	client.Close()
	c.Do("destroy")
	for _, trace := range traces {
		harness.Eventually(t, func() error {
			if _, err := os.Stat(trace); err == nil {
				return fmt.Errorf("%s is left", trace)
			}
			return nil
		})
	}
	if strings.Contains(string(c.Read("/proc/self/mountinfo")), c.Root) {
		t.Error("a mount is left")
	}
}

func connect(c *harness.Cluster) *clientv3.Client {
	env := c.Env()
	pair, err := tls.LoadX509KeyPair(env["ETCDCTL_CERT"], env["ETCDCTL_KEY"])
	harness.Must(c.T, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.Read(env["ETCDCTL_CACERT"]))
	client, err := clientv3.New(clientv3.Config{
		Endpoints: strings.Split(env["ETCDCTL_ENDPOINTS"], ","), Logger: zap.NewNop(),
		TLS: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
	})
	harness.Must(c.T, err)
	c.T.Cleanup(func() { client.Close() })
	return client
}

// writeAndCount writes the key with this number, and requires all before it.
func writeAndCount(t *testing.T, client *clientv3.Client, number int64) {
	t.Helper()
	var got *clientv3.GetResponse
	harness.Eventually(t, func() (err error) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if _, err = client.Put(ctx, fmt.Sprint("key/", number), "kept"); err == nil {
			got, err = client.Get(ctx, "key/", clientv3.WithPrefix())
		}
		return err
	})
	if got.Count != number {
		t.Fatalf("there are %d keys, and %d were written", got.Count, number)
	}
}

func boots(t *testing.T, network sandbox.Network) map[string]sandbox.Processes {
	t.Helper()
	ids, err := network.List()
	if harness.Must(t, err); len(ids) != 3 {
		t.Fatalf("the hosts are %v", ids)
	}
	all := map[string]sandbox.Processes{}
	for _, id := range ids {
		host, err := network.Host(id)
		harness.Must(t, err)
		all[id], err = host.Processes(t.Context())
		harness.Must(t, err)
	}
	return all
}

// tracesOf asks the kernel for the paths of what the hosts are made of. A host's other
// processes cannot outlive its first.
func tracesOf(t *testing.T, network sandbox.Network) []string {
	t.Helper()
	traces := []string{network.Dir}
	for id, processes := range boots(t, network) {
		host, err := network.Host(id)
		harness.Must(t, err)
		traces = append(traces,
			fmt.Sprint("/proc/", processes.Keeper), fmt.Sprint("/proc/", processes.Init),
			fmt.Sprintf("/sys/class/net/drover%x", host.Address().AsSlice()[:3]))
		membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", processes.Init))
		harness.Must(t, err)
		for line := range strings.Lines(string(membership)) {
			_, path, _ := strings.Cut(strings.TrimSuffix(strings.TrimSpace(line), "/init.scope"), ":/")
			if strings.Contains(path, "drover-") {
				v1, _ := filepath.Glob("/sys/fs/cgroup/*/" + path)
				v2, _ := filepath.Glob("/sys/fs/cgroup/" + path)
				traces = append(append(traces, v1...), v2...)
			}
		}
	}
	for _, trace := range traces {
		_, err := os.Stat(trace)
		harness.Must(t, err)
	}
	return traces
}
