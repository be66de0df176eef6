//go:build e2e

package manual_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		testenv.Need(t, err == nil, program+" is not installed")
	}
}

// described returns the README's cluster before it is applied. It does not wait for members to settle.
func described(t *testing.T) *harness.Cluster {
	t.Helper()
	need(t, "jq")
	c := &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry},
		Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: 3}},
	}}
	c.Fetch(c.Spec)
	return c
}

// applying writes the manifest under the name that the pages give it, and returns the arguments that apply it.
func applying(c *harness.Cluster) []string {
	c.T.Helper()
	file := c.Manifest("quickstart", map[string]api.Spec{c.Name: c.Spec})
	harness.Must(c.T, os.Rename(c.Path(file), c.Path("quickstart.yaml")))
	return []string{"apply", "-f", "quickstart.yaml", "--yes"}
}

// quickstart returns the README's cluster, with a key in it.
func quickstart(t *testing.T) *harness.Cluster {
	t.Helper()
	return started(described(t))
}

// onHosts is quickstart with a node on each host.
func onHosts(t *testing.T, l *lab.Lab, hosts ...*lab.Host) *harness.Cluster {
	t.Helper()
	c := described(t)
	c.HideSSH()
	c.Providers = map[string]api.Provider{"rack": l.Provider(hosts...)}
	c.Spec.Pools["main"] = api.Pool{Count: len(hosts), Provider: "rack"}
	return started(c)
}

func started(c *harness.Cluster) *harness.Cluster {
	c.T.Helper()
	c.Run(applying(c)...)
	etcdclient.For(c).Put(c.T, "greeting", "hello")
	return c
}

// requireWhole fails unless the cluster is at rest, and each member has the key.
func requireWhole(c *harness.Cluster) {
	c.T.Helper()
	etcdclient.RequireVoters(c, c.RequireAtRest().Nodes)
	etcdclient.For(c).RequireValue(c.T, "greeting", "hello")
}

// follow types the commands under a heading of a page.
func follow(c *harness.Cluster, page, heading string) harness.Result {
	c.T.Helper()
	return c.Type(c.Blocks(checkout+page, heading)...)
}
