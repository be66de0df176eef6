//go:build e2e

// Package rollout_test runs rollouts with the real drover on real etcd.
package rollout_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

const (
	usual  = "3.6.17"
	newest = "3.7.4"
	// bad is a setting that only etcd itself refuses.
	bad = "change: {config: {snapshot-cuont: 5}}\n"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// fleet applies a manifest of etcd clusters, and returns its path.
func fleet(h *harness.Home, clusters, members int) string {
	spec := api.Spec{
		Kind: "etcd", Version: usual, Source: &api.Source{Kind: api.SourceRegistry},
		Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: members}},
	}
	h.Fetch(spec)
	specs := map[string]api.Spec{}
	for i := range clusters {
		specs[fmt.Sprintf("db-%02d", i)] = spec
	}
	file := h.Manifest("fleet", specs)
	h.Run("apply", "-f", file, "--yes")
	return file
}

func starting(h *harness.Home, name, text string, flags ...string) []string {
	file := h.Write(name+".yaml", []byte("apiVersion: drover/v1\nrollout: "+name+"\nselect: {include: [{kind: etcd}, {kind: app}]}\n"+text))
	return append([]string{"rollout", "start", "-f", file}, flags...)
}

func show(h *harness.Home, name string) api.Rollout {
	return harness.JSON[api.Rollout](h, "rollout", "show", name)
}

// runs counts a rollout's operations by cluster.
func runs(h *harness.Home, name string) map[string]int {
	counts := map[string]int{}
	for _, operation := range harness.JSON[api.OperationList](h, "operation", "list").Operations {
		if operation.Cause == "rollout "+name {
			counts[operation.Cluster]++
		}
	}
	return counts
}

func requireOnce(h *harness.Home, name string, clusters int) {
	h.T.Helper()
	counts := runs(h, name)
	harness.Equal(h, "clusters that "+name+" reached", len(counts), clusters)
	for cluster, times := range counts {
		harness.Equal(h, "operations of "+name+" on "+cluster, times, 1)
	}
}

// requireRunning returns the members' process IDs.
func requireRunning(h *harness.Home, version string) (pids string) {
	h.T.Helper()
	harness.Eventually(h.T, func() error {
		pids = ""
		for _, cluster := range h.Clusters() {
			for _, node := range cluster.Nodes {
				if member := node.Members[0]; cluster.Health != api.Healthy || cluster.State != api.Ready || member.Version != version {
					return fmt.Errorf("%s is %s and %s, and %s runs %s", cluster.Name, cluster.State, cluster.Health, node.Name, member.Version)
				}
				pids += fmt.Sprint(node.Members[0].PID, " ")
			}
		}
		return nil
	})
	return pids
}

func TestShort(t *testing.T) { tour(harness.New(t)) }

func TestTheSameThroughAServer(t *testing.T) {
	h := harness.New(t)
	h.StartServer()
	tour(h)
}

// tour has a dry run, a bad setting, and a good one whose command is killed, and which is approved and rolled back.
func tour(h *harness.Home) {
	manifest := fleet(h, 2, 1)
	const good = "change: {config: {snapshot-count: 20000}}\nwaves: [{size: 1}, {size: rest, approval: true}]\n"
	h.Run(starting(h, "tune", good, "--dry-run")...).Says("Needs consent (2)", "outage")
	h.Try(starting(h, "tune", good)...).Complains(harness.Consent, "allow: [outage]")
	h.Try(starting(h, "typo", "change: {versoon: 3}\nwaves: [{size: 0%}]")...).Complains(harness.BadInput, "typo.yaml:4:10", "typo.yaml:5:10")

	h.Try(starting(h, "bad", bad+"allow: [outage]")...).Exits(harness.Failed).Says("failure budget", "snapshot-cuont")
	requireOnce(h, "bad", 1)
	h.Try("rollout", "retry", "bad", "db-00", "--now").Exits(harness.Failed)
	harness.Equal(h, "the attempts after a retry", show(h, "bad").Targets[0].Attempts, 2)
	h.Run("rollout", "cancel", "bad")

	tune := starting(h, "tune", good+"allow: [outage]")
	killed := h.Start(tune...)
	harness.Eventually(h.T, func() error {
		if len(runs(h, "tune")) == 0 {
			return errors.New("it has started no operation")
		}
		return nil
	})
	killed.Kill()
	h.Try(tune...).Exits(harness.Consent).Says("drover rollout approve tune")
	h.Try("rollout", "watch", "tune").Exits(harness.Consent)
	h.Run("rollout", "pause", "tune")
	harness.Equal(h, "the state after a pause", show(h, "tune").State, api.RolloutPaused)
	h.Run("rollout", "resume", "tune")
	h.Run("rollout", "approve", "tune", "--detach")
	h.Run("rollout", "watch", "tune").Says("has succeeded")
	requireOnce(h, "tune", 2)

	pids := requireRunning(h, usual)
	h.Run("apply", "-f", manifest, "--yes")
	harness.Equal(h, "the members after the old manifest", requireRunning(h, usual), pids)
	h.Run("rollout", "rollback", "tune").Says("has succeeded")
	h.Run("plan", "-f", manifest, "--check", "--overwrite")
}

func TestTwelveClustersThroughAKilledServer(t *testing.T) {
	const clusters = 12
	h := harness.New(t)
	h.Patience = harness.FetchPatience
	h.Fetch(api.Spec{Kind: "etcd", Version: newest, Source: &api.Source{Kind: api.SourceRegistry}})
	server := h.StartServer()
	manifest := fleet(h, clusters, 3)
	const waves = "waves: [{size: 1, soak: 2s}, {size: 25%, parallel: 2}, {size: rest, parallel: 4}]\n"

	h.Try(starting(h, "bad", bad+waves)...).Exits(harness.Failed)
	shown := show(h, "bad")
	harness.Equal(h, "the bad rollout's counts", shown.Counts, api.Tally{Failed: 1, Pending: clusters - 1})
	harness.Equal(h, "whether its cluster undid it", strings.Contains(shown.Targets[0].Reason, "undone"), true)
	requireOnce(h, "bad", 1)
	requireRunning(h, usual)
	h.Run("rollout", "cancel", "bad")

	h.Run(starting(h, "upgrade", "change: {version: "+newest+"}\n"+waves, "--detach")...)
	harness.Eventually(t, func() error {
		if counts := show(h, "upgrade").Counts; counts.Succeeded < 1 || counts.Running < 2 {
			return fmt.Errorf("the upgrade is at %+v", counts)
		}
		return nil
	})
	server.Kill()
	server.Start()
	h.Run("rollout", "watch", "upgrade").Says("12 succeeded")
	requireOnce(h, "upgrade", clusters)

	pids := requireRunning(h, newest)
	h.Run("apply", "-f", manifest, "--yes")
	harness.Equal(h, "the members after the old manifest", requireRunning(h, newest), pids)
	h.Run("status").Says("HEALTHY", newest)
}
