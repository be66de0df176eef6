//go:build e2e

package manual_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

const leaving = "docs/leaving.md"

type inventory struct {
	Client map[string]string
	Nodes  []struct {
		Address, Folder string
		Members         []string
	}
}

// abandon returns what was handed over, and a client that has nothing else.
func abandon(c *harness.Cluster) (list inventory, via etcdclient.Access) {
	c.T.Helper()
	follow(c, leaving, "Hand over and abandon")
	harness.Equal(c.Home, "clusters", len(c.Clusters()), 0)
	folder := c.Path("handover", c.Name)
	harness.Must(c.T, json.Unmarshal(c.Read(folder+"/inventory.json"), &list))
	harness.Equal(c.Home, "nodes", len(list.Nodes), 3)
	for name, value := range list.Client {
		if strings.HasPrefix(value, "client/") {
			list.Client[name] = filepath.Join(folder, value)
		}
	}
	return list, etcdclient.From(c.Home, list.Client)
}

// requireServing fails unless each member takes a write, and has those made before.
func requireServing(t *testing.T, via etcdclient.Access, stage string) {
	t.Helper()
	for _, endpoint := range via.Endpoints {
		via.Only(endpoint).Put(t, stage, endpoint)
		via.RequireValue(t, stage, endpoint)
	}
	via.RequireValue(t, "greeting", "hello")
}

func TestLeavingLocalMachines(t *testing.T) {
	need(t, "lslocks", "setsid")
	c := quickstart(t)
	t.Cleanup(func() { harness.Must(t, errors.Join(c.KillAll(), os.RemoveAll(c.Dir+"/machines"))) }) // Drover no longer will.
	before := c.PIDs()
	list, via := abandon(c)
	steps := slices.Concat(c.Blocks(checkout+leaving, "Write its start script"), c.Blocks(checkout+leaving, "Without systemd"))
	for _, node := range list.Nodes {
		c.Setenv("member", filepath.Join(node.Folder, "members", node.Members[0]))
		c.Type(steps...)
		requireServing(t, via, node.Address)
	}
	left := c.Processes()
	harness.Equal(c.Home, "processes", len(left), 3)
	for _, process := range left {
		harness.Equal(c.Home, "program", filepath.Base(process.Args[0]), "etcd")
		for node, pid := range before {
			if process.PID == pid {
				t.Errorf("%s still has the process that Drover started", node)
			}
		}
	}
}

// lend copies a program that hosts lack into a folder, with its libraries.
func lend(t *testing.T, program string) string {
	t.Helper()
	folder := t.TempDir()
	const script = `program=$(command -v "$0"); cp "$program" $(ldd "$program" | awk '$2 == "=>" && $1 !~ /^lib[cm][.]/ { print $3 }') "$1"`
	if output, err := exec.CommandContext(t.Context(), "sh", "-ec", script, program, folder).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return folder
}

func TestLeavingHostsWithSystemd(t *testing.T) {
	need(t, "jq")
	l := lab.New(t)
	jq := lend(t, "jq")
	hosts := l.Hosts(3, lab.Options{Systemd: true, Share: []string{jq}})
	c := onHosts(t, l, hosts...)
	list, via := abandon(c)
	steps := slices.Concat(c.Blocks(checkout+leaving, "Write its start script"), c.Blocks(checkout+leaving, "With systemd"))
	for _, node := range list.Nodes {
		host := hosts[slices.IndexFunc(hosts, func(host *lab.Host) bool { return host.ClusterAddress == node.Address })]
		host.Run(fmt.Sprintf("jq() { LD_LIBRARY_PATH=%[1]s %[1]s/jq \"$@\"; }\nmember=%s/members/%s\n%s", jq, node.Folder, node.Members[0], strings.Join(steps, "")))
		host.Run("cd " + node.Folder + "; rm -r self ../agent")
		requireServing(t, via, node.Address)
		if running := host.Run(`find /proc -maxdepth 2 -name exe -lname '*/self/drover*' 2>/dev/null || true`); strings.TrimSpace(running) != "" {
			t.Errorf("Drover still runs on %s: %s", host.Address, running)
		}
	}
	hosts[0].Reboot()
	requireServing(t, via, "rebooted")
}
