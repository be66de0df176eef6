//go:build e2e

// Package heal_test leaves a real server to look after real etcd, under a client that checks every write.
package heal_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// A watched cluster has a server that checks it every second.
type watched struct {
	*harness.Cluster
	server *harness.Server
}

func described(t *testing.T, mode string) *watched {
	t.Helper()
	w := &watched{Cluster: &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry}, Update: api.Update{Settle: "0s"},
		Repair: &api.Repair{Mode: mode, After: "2s"}, Pools: map[string]api.Pool{"main": {Count: 3}},
	}}}
	w.Fetch(w.Spec)
	return w
}

func (w *watched) create() *etcdclient.Traffic {
	w.T.Helper()
	w.server = w.StartServer("--monitor-interval", "1s")
	w.Apply()
	return etcdclient.StartTraffic(w.Cluster)
}

func (w *watched) finish(traffic *etcdclient.Traffic) {
	w.T.Helper()
	etcdclient.RequireVoters(w.Cluster, w.RequireAtRest().Nodes)
	traffic.Finish()
	w.Do("destroy")
}

// awaitSuccess waits until so many operations with the cause have succeeded.
func (w *watched) awaitSuccess(cause string, times int) {
	w.T.Helper()
	client := w.server.Client()
	harness.Eventually(w.T, func() error {
		operations, err := client.Operations(w.T.Context(), w.Name)
		operations = slices.DeleteFunc(operations, func(o api.Operation) bool { return o.Cause != cause || o.State != api.OperationSucceeded })
		if err == nil && len(operations) < times {
			err = fmt.Errorf("%q has succeeded %d times, want %d", cause, len(operations), times)
		}
		return err
	})
}

func (w *watched) awaitEvent(text string) {
	w.T.Helper()
	client := w.server.Client()
	harness.Eventually(w.T, func() error {
		events, err := client.Events(w.T.Context(), api.EventQuery{Cluster: w.Name})
		if err == nil && !slices.ContainsFunc(events, func(event api.Event) bool { return strings.Contains(event.Message, text) }) {
			err = fmt.Errorf("no event says %q", text)
		}
		return err
	})
}

func (w *watched) destroyMachine(node api.NodeStatus) {
	w.T.Helper()
	w.Crash(node)
	harness.Eventually(w.T, func() error { return os.RemoveAll(node.Folder) })
}

func TestShortADestroyedMachineIsReplacedWithNoHelp(t *testing.T) {
	w := described(t, "replace")
	w.Spec.Pools["main"] = api.Pool{Count: 3, Zones: []string{"a", "b", "c"}}
	traffic, lost := w.create(), w.Status().Nodes[1]
	others := harness.Except(w.PIDs(), lost.Name)
	traffic.AwaitWrite()
	w.destroyMachine(lost)
	w.awaitSuccess("repair: replace "+lost.Name, 1)
	added := w.Status().Nodes[2]
	harness.Equal(w.Home, "the new node", added.Name+" in "+added.Zone, "main-4 in "+lost.Zone)
	w.RequireUntouched(others)
	w.Run("events", w.Name).Says("health is degraded", lost.Name+" has lost its machine or its data, so it is replaced")
	w.finish(traffic)
}

func TestDeadAndFrozenMembersAreRestarted(t *testing.T) {
	w := described(t, "restart")
	traffic, nodes := w.create(), w.Status().Nodes
	w.Crash(nodes[0])
	w.awaitSuccess("repair: start main-1", 1)
	others := harness.Except(w.PIDs(), "main-3")
	w.Signal(nodes[2].Members[0].PID, syscall.SIGSTOP)
	w.awaitSuccess("repair: restart main-3", 1)
	w.RequireUntouched(others)
	w.finish(traffic)
}

func TestAHoldOutlastsTheServerAndStopsRepair(t *testing.T) {
	w := described(t, "replace")
	traffic := w.create()
	w.server.Kill()
	w.Direct()
	w.Do("hold", "--for", "4h", "--reason", "slow disks", "--allow", "outage").Says("coord is on hold until")
	w.Try("hold", w.Name, "--for", "soon").Complains(2, "not a duration")
	w.Try("hold", "cord").Complains(2, "coord")
	w.server.Start()
	w.server.Use()

	w.destroyMachine(w.Status().Nodes[0])
	w.awaitEvent("is not repaired: the cluster is on hold")
	w.Run("status", w.Name).Says("hold: until", "slow disks", "repair: main-1")
	w.Run("why", w.Name).Says("on hold", "drover unhold coord")
	w.Run("status").Says("on hold")
	harness.Equal(w.Home, "operations on hold", len(w.Operations()), 1)
	w.Do("unhold")
	w.awaitSuccess("repair: replace main-1", 1)
	w.finish(traffic)
}

func TestCertificatesAreRenewedAheadOfTime(t *testing.T) {
	w := described(t, "off")
	w.Setenv("DROVER_CERTIFICATE_LIFETIME", "45s")
	traffic := w.create()
	pids, first := w.PIDs(), w.Status().CertificatesExpire
	w.awaitSuccess("maintenance: renew-certificates", 2)
	harness.Equal(w.Home, "whether the first have expired", time.Now().After(first), true)
	for _, certificate := range etcdclient.For(w.Cluster).Presented(t) {
		harness.Equal(w.Home, "whether a member presents a valid certificate", certificate.NotAfter.After(time.Now()), true)
	}
	w.RequireUntouched(pids)
	traffic.Finish()
	w.Do("destroy")
}

func TestAnAdminsMaintenance(t *testing.T) {
	w := described(t, "off")
	traffic := w.create()
	w.Do("maintenance announce", "defragment", "--not-before", time.Now().Add(time.Hour).Format(time.RFC3339), "--reason", "yearly")
	w.Run("status", w.Name).Says("maintenance: pending, defragment, not before", "yearly")
	w.Try(w.Doing("maintenance start", "defrag")...).Complains(2, "defragment")
	w.Do("maintenance start", "defragment").Says("defragment succeeded")
	w.Run("events", w.Name).Says("planned maintenance (defragment) is under way: yearly")
	harness.Equal(w.Home, "maintenance afterwards", w.Status().Maintenance, nil)
	w.finish(traffic)
}
