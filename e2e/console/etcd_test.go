//go:build e2e

package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

const markup = `<img src=x onerror=alert(1)>`

func etcdManifest(snapshots int) string {
	return fmt.Sprintf(`apiVersion: drover/v1
name: shop
clusters:
  coord:
    kind: etcd
    version: 3.6.17
    source: registry
    labels: {team: "%s"}
    update: {settle: 1s}
    config: {snapshot-count: %d}
    pools:
      main: {count: 3, zones: [a, b, c]}
`, markup, snapshots)
}

func etcdCluster(h *harness.Home) *harness.Cluster { return &harness.Cluster{Home: h, Name: "coord"} }

func TestShortAChangeIsAppliedWatchedAndApproved(t *testing.T) {
	h := harness.New(t)
	server, coord := h.StartServer(), etcdCluster(h)
	h.Run("apply", "--yes", "-f", h.Write("shop.yaml", []byte(etcdManifest(10000))))
	viewer := strings.TrimSpace(h.Run("token", "create", "vera", "--role", "viewer").Stdout)
	b, before := newBrowser(t, server.URL), coord.PIDs()
	b.signIn(server.Token)
	b.reads("#cluster-coord", "team="+markup)
	b.press("coord")
	b.reads("#nodes", "Leader")

	b.press("Edit")
	b.fill("Manifest", etcdManifest(20000))
	b.press("Plan")
	b.reads("#plan", "config.snapshot-count")
	coord.RequireUntouched(before)
	b.press("Apply")
	b.until(`window.stays = true`)
	b.reads("#head", "Succeeded")
	b.until(`window.stays && document.querySelectorAll(".lane[id^=lane-main]").length === 3`)
	coord.RequireRestarted(before)

	before = coord.PIDs()
	_, err := server.Client().StartRollout(t.Context(), api.RolloutSpec{
		APIVersion: api.Version, Name: "restart", Select: api.Selection{Include: []api.Selector{{Kind: "etcd"}}},
		Change: api.Amendment{"task": []byte(`"restart"`)}, Waves: []api.WaveSpec{{Size: api.RestOfFleet, Approval: true}},
	})
	harness.Must(t, err)
	b.press("Sign out")
	b.signIn(viewer)
	b.open("/rollouts/restart")
	b.reads("#notes", "Wave 1 waits for approval")
	b.lacks("Approve", "Pause", "Cancel")
	b.open("/clusters/coord")
	b.lacks("Edit", "Scale", "Restart", "Replace", "Roll back", "Destroy")
	b.open("/change")
	b.fill("Manifest", etcdManifest(30000))
	b.press("Plan")
	b.reads("#plan", "Applying needs the role operator")
	b.lacks("Apply")
	coord.RequireUntouched(before)

	b.press("Sign out")
	b.signIn(server.Token)
	b.click(`document.querySelector("#attention li a")`)
	b.reads("#notes", "Wave 1 waits for approval")
	b.press("Approve")
	b.reads("#head", "Succeeded")
	coord.RequireRestarted(before)
	h.Run("destroy", "coord", "--yes")
}

func TestALocalHomeHasAConsole(t *testing.T) {
	h := harness.New(t)
	coord, running := etcdCluster(h), h.Start("console")
	link := running.AwaitOutput(`(http://127\.0\.0\.1:\d+)(/login\?key=\w+)\n`)
	b := newBrowser(t, link[1])
	b.open(link[2])
	b.reads("main", "No clusters yet")
	b.capture("empty")
	b.press("Paste a manifest")
	b.fill("Manifest", etcdManifest(10000))
	b.press("Plan")
	b.press("Apply")
	b.reads("#head", "Succeeded")
	harness.Equal(h, "the health", coord.Status().Health, api.Healthy)
	b.capture("etcd-operation")
	b.press("View cluster")
	b.reads("#nodes", "Leader")
	b.capture("etcd-cluster")
	b.open("/clusters/coord/logs")
	b.reads(".log", "ready to serve client requests")
	b.capture("etcd-logs")

	// A command changes the cluster while a plan is on the screen.
	b.open("/clusters/coord/scale")
	b.fill("Count", "5")
	b.press("Plan")
	h.Run("apply", "--yes", "-f", h.Write("shop.yaml", []byte(strings.Replace(etcdManifest(10000), "team:", "owner:", 1))))
	b.press("Apply")
	b.reads("[role=alert]", "the plan is stale")
	b.reads("#plan", "pools.main.count")
	harness.Equal(h, "the nodes", len(coord.Status().Nodes), 3)

	// Without a server, it still notices a member that dies.
	b.open("/")
	h.Crash(coord.Node("main-2"))
	b.reads("#attention", "main-2")

	b.open("/clusters/coord")
	b.press("Destroy")
	b.click(field("I accept the risk data-loss"))
	b.press("Apply")
	b.reads("#head", "Succeeded")
	b.open("/change")
	running.Interrupt().Exits(harness.Done)
	h.RequireEmpty()
}

func TestAPackagesFormMakesACluster(t *testing.T) {
	h := harness.New(t)
	server := h.StartServer()
	b := newBrowser(t, server.URL)
	b.signIn(server.Token)
	b.open("/packages/valkey")
	b.fill("Cluster name", "cache")
	b.fill("Nodes", "1")
	b.fill("password", "typed-in-the-form")
	b.press("Plan")
	b.reads("#plan", "1 to create")
	b.until(`!document.documentElement.outerHTML.includes("typed-in-the-form")`)
	b.capture("package-plan")
	b.press("Apply")
	b.reads("#head", "Succeeded")
	harness.Equal(h, "the password", (&harness.Cluster{Home: h, Name: "cache"}).Env()["VALKEY_PASSWORD"], "typed-in-the-form")
	h.Run("destroy", "cache", "--yes")
}
