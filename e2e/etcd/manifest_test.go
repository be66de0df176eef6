//go:build e2e

package etcd_test

import (
	"crypto/tls"
	"encoding/json"
	"os"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
)

// What a command changed survives an apply of the old file, until the file is told to win.
func TestLifecycleOverrides(t *testing.T) {
	t.Parallel()
	c := created(t, 1)
	traffic := c.startTraffic()
	c.Do("scale", "main", "3")
	plan := c.Plan()
	harness.Equal(c.Home, "action", plan.Action, api.PlanNone)
	harness.Equal(c.Home, "overrides", len(plan.Overrides), 1)
	harness.Equal(c.Home, "override", plan.Overrides[0], api.Change{Path: "pools.main.count", From: "1", To: "3"})
	c.Try("plan", "-f", c.File(), "--check").Exits(harness.Differs).Says("--overwrite")

	c.Set(setting, "20000")
	c.Apply()
	c.requireNodes("main-1", "main-2", "main-3")

	c.Apply("--overwrite")
	c.requireConverged()
	c.Run("plan", "-f", c.File(), "--check")

	// Numbers are never used again.
	c.Do("scale", "main", "2")
	c.requireNodes("main-1", "main-4")
	traffic.Finish()
}

// A saved plan applies what was reviewed, and is refused once the cluster has moved on.
func TestLifecycleSavedPlans(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	pids := c.PIDs()
	c.Set(setting, "30000")
	c.Run("plan", "-f", c.File(), "--out", "old.plan")
	c.Set(setting, "20000")
	c.Run("plan", "-f", c.File(), "--out", "new.plan")
	c.RequireUntouched(pids)
	harness.Equal(c.Home, "operations after planning", len(c.Operations()), 1)

	c.Try("apply", "--plan", "new.plan").Complains(harness.Consent, "--yes")
	c.Run("apply", "--plan", "new.plan", "--yes")
	c.requireConverged()

	pids = c.PIDs()
	c.Try("apply", "--plan", "old.plan", "--yes").Complains(harness.Failed, "stale", "revision 2")
	c.RequireUntouched(pids)
	c.requireConverged()

	history := harness.JSON[struct{ Revisions []api.Revision }](c.Home, "history", c.Name).Revisions
	harness.Equal(c.Home, "revisions", len(history), 2)
	harness.Equal(c.Home, "the newest revision's setting", history[0].Spec.Config[setting], "20000")
	c.Do("rollback", "--to", "1")
	c.Spec.Config = nil
	c.requireConverged()
}

// An export says what is live, and its handover is enough to reach the cluster without Drover.
func TestLifecycleExport(t *testing.T) {
	t.Parallel()
	c := described(t, 1)
	c.Set(setting, "020000")
	c.Spec.Labels = map[string]string{"audited": "no"}
	c.Apply()
	c.Do("scale", "main", "3")
	c.put("kept", "yes")

	pids := c.PIDs()
	exported := c.Write("exported.yaml", []byte(c.Run("export", c.Name, "--handover", "handover").Stdout))
	c.Run("plan", "-f", exported, "--check")
	c.Run("apply", "-f", exported, "--yes")
	c.RequireUntouched(pids)

	var inventory struct{ Client map[string]string }
	harness.Must(t, json.Unmarshal(c.Read(c.Path("handover", c.Name, "inventory.json")), &inventory))
	for _, file := range []string{"ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"} {
		inventory.Client[file] = c.Path("handover", c.Name, inventory.Client[file])
	}
	etcdclient.From(c.Home, inventory.Client).RequireValue(t, "kept", "yes")
	_, err := tls.LoadX509KeyPair(c.Path("handover", c.Name, "ca", "1.crt"), c.Path("handover", c.Name, "ca", "1.key"))
	harness.Must(t, err)
}

// No way of deleting a protected cluster works until the manifest lifts the protection.
func TestLifecycleProtect(t *testing.T) {
	t.Parallel()
	c := described(t, 1)
	c.Spec.Protect = true
	c.Apply()
	pids := c.PIDs()
	c.Try(c.Doing("destroy")...).Complains(harness.BadInput, "protect: false")
	c.Try(c.Doing("destroy", "--keep", "1d")...).Complains(harness.BadInput, "protect: false")
	c.Try("destroy", "-f", c.File(), "--yes").Complains(harness.BadInput, "protect: false")
	dropped := c.Manifest(c.Name, map[string]api.Spec{"other": quickSpec(1)})
	c.Try("apply", "-f", dropped, "--yes", "--allow", "data-loss").Complains(harness.BadInput, "protect: false")

	c.Spec.Protect = false
	c.Apply()
	c.RequireUntouched(pids)
	c.Run("destroy", "-f", c.File(), "--yes")
	c.RequireEmpty()
}

// One cluster's failure neither stops nor hides the others of its manifest. The corrected file
// mends it, and dropping a cluster from the file needs consent and touches no other.
func TestLifecycleSeveralClusters(t *testing.T) {
	t.Parallel()
	first := described(t, 1)
	home := first.Home
	second, broken := named(home, "second", quickSpec(1)), named(home, "broken", quickSpec(3))
	apply := func(flags []string, clusters ...*cluster) harness.Result {
		specs := map[string]api.Spec{}
		for _, c := range clusters {
			specs[c.Name] = c.Spec
		}
		return home.Try(append([]string{"apply", "-f", home.Manifest("shop", specs), "--yes"}, flags...)...)
	}

	broken.Set(refusedSetting, refusedValue)
	apply(nil, first, second, broken).Complains(harness.Failed, refusal, "drover why broken").Says("coord is ready", "second is ready")
	harness.Equal(home, "the state of broken", broken.Status().State, api.Failed)
	first.put("kept", "yes")
	first.access().Only(second.access().Endpoints[0]).RequireRefused(t, "another cluster's client")
	pids := first.PIDs()

	broken.Spec.Config = nil
	apply(nil, first, second, broken).Exits(harness.Done)
	broken.requireAtRest()

	apply(nil, first, broken).Complains(harness.Consent, "--allow data-loss:second")
	apply([]string{"--allow", "data-loss:coord"}, first, broken).Exits(harness.Consent)
	second.requireAtRest()
	apply([]string{"--allow", "data-loss:second"}, first, broken).Exits(harness.Done)
	harness.Equal(home, "clusters", len(home.Clusters()), 2)
	first.requireAtRest()
	first.RequireUntouched(pids)
	first.requireValue("kept", "yes")
}

// Resizing one pool touches no other, and data on the user's own volume goes with its node.
func TestLifecyclePools(t *testing.T) {
	t.Parallel()
	c := described(t, 2)
	c.Write("disk/mine", []byte("not Drover's"))
	c.Spec.Pools["far"] = api.Pool{Count: 3, Volumes: map[string]api.Volume{"data": {Path: c.Path("disk")}}}
	c.Apply()
	traffic := c.startTraffic()
	harness.Equal(c.Home, "entries on the volume", c.entries("disk"), 4)

	stayers := harness.Except(c.PIDs(), "far-2", "far-3")
	c.Resize("far", 1)
	c.Apply()
	c.requireConverged()
	c.RequireUntouched(stayers)
	harness.Equal(c.Home, "entries on the volume", c.entries("disk"), 2)
	traffic.Finish()

	c.Do("destroy")
	harness.Equal(c.Home, "entries on the volume", c.entries("disk"), 1)
	harness.Equal(c.Home, "the user's own file", string(c.Read(c.Path("disk", "mine"))), "not Drover's")
}

func (c *cluster) entries(folder string) int {
	c.T.Helper()
	entries, err := os.ReadDir(c.Path(folder))
	harness.Must(c.T, err)
	return len(entries)
}
