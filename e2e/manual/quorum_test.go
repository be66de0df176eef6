//go:build e2e

package manual_test

import (
	"os"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kubernetes/kubeclient"
)

const emergencies = "docs/emergencies.md"

// loseMajority destroys the machines of main-1 and main-2.
func loseMajority(c *harness.Cluster) {
	c.T.Helper()
	for _, node := range []api.NodeStatus{c.Node("main-1"), c.Node("main-2")} {
		c.Crash(node)
		harness.Must(c.T, os.RemoveAll(node.Folder))
	}
}

func TestQuorumComesBackWithItsData(t *testing.T) {
	c := quickstart(t)
	c.Crash(c.Node("main-1"))
	c.Crash(c.Node("main-2"))
	follow(c, emergencies, "Emergencies").Says("unavailable", "dead")
	follow(c, emergencies, "A majority has its data")
	requireWhole(c)
}

func TestShortQuorumIsRestoredFromASurvivor(t *testing.T) {
	c := quickstart(t)
	survivor := c.Node("main-3")
	requireWhole(c)
	loseMajority(c)
	follow(c, emergencies, "Emergencies").Says("unavailable", "backup restore")
	follow(c, emergencies, "From a survivor")
	requireWhole(c)
	if kept, _ := os.ReadDir(survivor.Folder + "/members/etcd/aside"); len(kept) == 0 {
		t.Error("the survivor's former data was not set aside")
	}
}

func TestQuorumIsRestoredFromASurvivorsDisk(t *testing.T) {
	c := quickstart(t)
	requireWhole(c)
	loseMajority(c)
	c.Kill(c.Node("main-3").Members[0].PID)
	follow(c, emergencies, "From a survivor's disk")
	requireWhole(c)
}

func TestQuorumIsRestoredFromTheNewestBackup(t *testing.T) {
	c := quickstart(t)
	for _, value := range []string{"too early", "hello"} {
		etcdclient.For(c).Put(t, "greeting", value)
		etcdclient.For(c).RequireValue(t, "greeting", value)
		c.Run("backup", "create", c.Name)
	}
	etcdclient.For(c).Put(t, "greeting", "too late")
	loseMajority(c)
	follow(c, emergencies, "From an earlier backup")
	requireWhole(c)
}

func TestQuorumOfAPackageIsRestored(t *testing.T) {
	for name, test := range map[string]struct{ tool, version, write, read string }{
		"zookeeper": {"mvn", "3.8.7", "create /greeting hello", "get /greeting"},
		"valkey":    {"micromamba", "9.0.3", "set greeting hello", "get greeting"},
	} {
		t.Run(name, func(t *testing.T) {
			need(t, test.tool)
			c := described(t)
			c.Spec.Kind, c.Spec.Package, c.Spec.Version = "app", &api.PackageRef{Name: name}, test.version
			c.Fetch(c.Spec)
			c.Run(applying(c)...)
			c.Run("run", c.Name, "cli", "command="+test.write)
			c.Run("backup", "create", c.Name)
			loseMajority(c)
			follow(c, emergencies, "From an earlier backup")
			harness.Equal(c.Home, "health", c.Status().Health, api.Healthy)
			c.Run("run", c.Name, "cli", "command="+test.read).Says("hello")
		})
	}
}

func TestQuorumOfKubernetesIsRestored(t *testing.T) {
	need(t, "micromamba")
	c := described(t)
	c.Spec.Kind, c.Spec.Version = "kubernetes", "1.34.3"
	c.Fetch(c.Spec)
	c.Setenv("kubectl", kubeclient.Kubectl(t, c.Spec.Version))
	c.Run(applying(c)...)
	const kubectl = `eval "$(drover env coord)"; HOME=$PWD "$kubectl" `
	c.Type(kubectl + "create secret generic greeting --from-literal text=hello")
	loseMajority(c)
	follow(c, emergencies, "From a survivor")
	harness.Equal(c.Home, "health", c.Status().Health, api.Healthy)
	c.Type(kubectl + "get secret greeting -o go-template='{{.data.text|base64decode}}'").Says("hello")
}

func TestAStuckOperationEndsOnceItsNodeIsReplaced(t *testing.T) {
	c := quickstart(t)
	c.Break(c.Node("main-2"), 2380)
	others := harness.Except(c.PIDs(), "main-2")
	restart := c.Start(c.Doing("restart")...)
	restart.Await(`(?i)wait.*main-2|main-2.*(wait|in use)`)
	restart.Kill()
	follow(c, emergencies, "Emergencies").Says("interrupted", "main-2")
	c.RequireUntouched(others)
	follow(c, emergencies, "An operation is stuck")
	requireWhole(c)
	c.RequireRestarted(others)
}
