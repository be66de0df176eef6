//go:build e2e

package links_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

const consulExample = "../../examples/consul"

func TestShortConsulExampleIsUnder100Lines(t *testing.T) {
	paths, err := filepath.Glob(consulExample + "/*")
	harness.Must(t, err)
	lines := 0
	for _, path := range append(paths, consulExample+".yaml") {
		text, err := os.ReadFile(path)
		harness.Must(t, err)
		lines += bytes.Count(text, []byte("\n"))
	}
	if len(paths) == 0 || lines >= 100 {
		t.Errorf("the package's %d files and its manifest have %d lines", len(paths), lines)
	}
}

// newConsulHome holds a copy of the example's package, and has fetched its software.
func newConsulHome(t *testing.T) (h *harness.Home, manifest string) {
	_, err := exec.LookPath("micromamba")
	testenv.Need(t, err == nil, "the example needs micromamba")
	h = harness.New(t)
	h.Patience = harness.FetchPatience
	harness.Must(t, os.CopyFS(h.Path("consul"), os.DirFS(consulExample)))
	manifest = string(h.Read(consulExample + ".yaml"))
	h.Run("artifact", "fetch", "-f", h.Write("consul.yaml", []byte(manifest)))
	return h, manifest
}

func TestConsulExamplePassesPackageTest(t *testing.T) {
	h, _ := newConsulHome(t)
	h.Setenv("TMPDIR", t.TempDir())
	h.Run("package", "test", h.Path("consul")).
		Says("passed  write data", "passed  change a setting", "passed  scale out and in", "passed  replace a node", "passed  back up and restore", "passed  keep and recover")
}

// The only member has no peer to copy from, so its replacement is ready and empty.
func TestPackageTestSeesLostData(t *testing.T) {
	h := harness.New(t)
	h.Setenv("TMPDIR", t.TempDir())
	harness.Must(t, os.Mkdir(h.Path("forgetful"), 0o755))
	h.Write("forgetful/package.yaml", []byte(`apiVersion: drover/v1
name: forgetful
version: 0.1.0
software: {versions: [1.0.0]}
roles:
  server:
    count: {min: 1, max: 1}
    volumes: [data]
    run: exec sleep 600
    probes: {ready: "true"}
actions:
  test-write: {run: touch volumes/data/kept}
  test-read: {run: ls volumes/data/kept}
`))
	h.Try("package", "test", h.Path("forgetful")).Complains(1, "replace a node", "what test-write wrote cannot be read")
}

func TestConsulExampleKeepsItsData(t *testing.T) {
	h, manifest := newConsulHome(t)
	c := &harness.Cluster{Home: h, Name: "consul"}
	h.Run("apply", "-f", h.Path("consul.yaml"), "--yes")
	h.Run("run", c.Name, "put", "key=kept", "value=first")
	requireOnAll(c, 3)

	pids := c.PIDs()
	h.Run("apply", "-f", h.Write("consul.yaml", []byte(strings.Replace(manifest, "524288", "4096", 1))), "--yes")
	c.RequireRestarted(pids)
	requireOnAll(c, 3)

	for _, count := range []int{5, 3} {
		h.Run("scale", c.Name, "main", fmt.Sprint(count), "--yes")
		requireOnAll(c, count)
	}

	backup := harness.JSON[api.Backup](h, "backup", "create", c.Name)
	h.Run("run", c.Name, "put", "key=kept", "value=second")
	h.Run("run", c.Name, "get", "key=kept").Says("second")
	h.Run("backup", "restore", c.Name, backup.ID, "--allow", "data-loss", "--yes")
	requireOnAll(c, 3)

	h.Run("destroy", c.Name, "--yes")
	h.RequireEmpty()
}

// requireOnAll asks each member, with Consul's own client, for its own copy of the key and for the voters.
func requireOnAll(c *harness.Cluster, members int) {
	c.T.Helper()
	const want = "first"
	nodes := c.Status().Nodes
	harness.Equal(c.Home, "nodes", len(nodes), members)
	for _, node := range nodes {
		ask := func(args ...string) string {
			command := exec.CommandContext(c.T.Context(), filepath.Join(node.Folder, "members/server/software/consul/bin/consul"), args...)
			command.Env = []string{"CONSUL_HTTP_ADDR=" + node.Address + ":8500"}
			output, _ := command.CombinedOutput() // A failure shows in what is compared.
			return strings.TrimSpace(string(output))
		}
		harness.Eventually(c.T, func() error {
			value, peers := ask("kv", "get", "-stale", "kept"), ask("operator", "raft", "list-peers")
			if value != want || strings.Count(peers, " true ") != members {
				return fmt.Errorf("%s has %q, want %q with %d voters:\n%s", node.Name, value, want, members, peers)
			}
			return nil
		})
	}
}
