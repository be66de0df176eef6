//go:build e2e

package balancer_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// hold opens one connection to etcd, and returns a check that it still works.
func hold(c *harness.Cluster, address string) (works func()) {
	c.T.Helper()
	conn, err := tls.Dial("tcp", address, clientTLS(c, c.Env()))
	harness.Must(c.T, err)
	c.T.Cleanup(func() { conn.Close() })
	reader := bufio.NewReader(conn)
	works = func() {
		c.T.Helper()
		harness.Must(c.T, conn.SetDeadline(time.Now().Add(retryLimit)))
		_, err := io.WriteString(conn, "GET /version HTTP/1.1\r\nHost: etcd\r\n\r\n")
		harness.Must(c.T, err)
		response, err := http.ReadResponse(reader, nil)
		harness.Must(c.T, err)
		harness.Must(c.T, response.Body.Close())
		harness.Equal(c.Home, "status on the held connection", response.StatusCode, http.StatusOK)
	}
	works()
	return works
}

func requireClosed(t *testing.T, address string) {
	t.Helper()
	harness.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return nil
		}
		conn.Close()
		return errors.New(address + " still listens")
	})
}

// Balancers are added, changed and deleted under a client, and nothing restarts.
func TestReloadsDropNoConnection(t *testing.T) {
	c := balancedEtcd(t, 3)
	front := c.Spec.Balancers["front"]
	delete(c.Spec.Pools, "edge")
	clear(c.Spec.Balancers)
	c.Apply()
	members := c.PIDs()

	c.Spec.Pools["edge"], c.Spec.Balancers["front"] = edge(1), front
	applied(c)
	c.RequireUntouched(members)
	address := addressOf(c, "edge-1", 2379)
	harness.Equal(c.Home, "endpoints", c.Env()["ETCDCTL_ENDPOINTS"], "https://"+address)
	harness.Equal(c.Home, "the balancer in the status", strings.Join(c.Status().Endpoints["balancer/front"], ","), address)

	all, writes, held := c.PIDs(), startWriter(c), hold(c, address)
	change := func(what string) {
		t.Helper()
		applied(c)
		c.RequireUntouched(all)
		writes.goesOn(what)
		held()
	}
	c.Spec.Balancers["second"] = named("client", 3379)
	change("adding a balancer")
	heldOnSecond := hold(c, addressOf(c, "edge-1", 3379))

	front.Sticky = true
	c.Spec.Balancers["front"], c.Spec.Balancers["second"] = front, named("client", 4379)
	change("changing two")
	hold(c, addressOf(c, "edge-1", 4379))
	requireClosed(t, addressOf(c, "edge-1", 3379))
	heldOnSecond()

	delete(c.Spec.Balancers, "second")
	change("deleting one")
	requireClosed(t, addressOf(c, "edge-1", 4379))

	c.Resize("main", 5)
	change("adding backends")
	writes.finish()

	delete(c.Spec.Pools, "edge")
	clear(c.Spec.Balancers)
	c.Try(c.Applying()...).Complains(harness.Consent, "--allow outage")
	applied(c, "--allow", "outage")
	harness.Equal(c.Home, "members in env", strings.Count(c.Env()["ETCDCTL_ENDPOINTS"], "https://"), 5)
	c.RequireUntouched(members)
	c.RequireAtRest()
}

// A client that knows only the balancer loses no write while all behind it changes.
func TestMembersChangeBehindIt(t *testing.T) {
	c := balancedEtcd(t, 3)
	applied(c)
	balancer, writes := map[string]int{"edge-1": c.PIDs()["edge-1"]}, startWriter(c)

	c.Set("snapshot-count", "20000")
	applied(c)
	writes.goesOn("a roll")

	c.Spec.Pools["next"] = api.Pool{Count: 3}
	delete(c.Spec.Pools, "main")
	applied(c)
	writes.goesOn("replacing every member")

	c.Resize("next", 1)
	applied(c)
	writes.goesOn("scaling in")
	c.RequireUntouched(balancer)
	writes.finish()
}

// The only balancer restarts with consent, and one of two without.
func TestGuardAndCommands(t *testing.T) {
	c := balancedEtcd(t, 1)
	c.Spec.Metrics = &api.Metrics{Port: 2381}
	applied(c)
	c.Try(c.Doing("restart", "edge-1")...).Complains(harness.Consent, "--allow outage")

	response, err := http.Get(c.Status().Endpoints["balancer-metrics"][0] + "/metrics")
	harness.Must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	harness.Equal(c.Home, "metrics of the backend", strings.Contains(string(metrics), `haproxy_server_status{proxy="front:2379",server="main-1",state="UP"} 1`), true)

	c.Resize("edge", 2)
	applied(c)
	writes := startWriter(c)
	c.Do("restart", "edge-1")
	writes.goesOn("a restart")
	c.Do("replace", "edge-2")
	writes.goesOn("a replacement")
	writes.finish()

	backup := harness.JSON[api.Backup](c.Home, "backup", "create", c.Name)
	c.Do("backup restore", backup.ID, "--allow", "data-loss,outage")
	c.Do("stop")
	c.Do("start")
	hold(c, addressOf(c, "edge-3", 2379))
	c.RequireNothingToDo()
}

// A port that is in use is refused before HAProxy is told of it.
func TestBusyPortDisturbsNothing(t *testing.T) {
	c := balancedEtcd(t, 1)
	applied(c)
	all, held := c.PIDs(), hold(c, addressOf(c, "edge-1", 2379))
	release := c.TakePort(c.Node("edge-1").Address, 3379)
	c.Spec.Balancers["second"] = named("client", 3379)
	c.Try(c.Applying()...).Complains(harness.Failed, "3379", "in use")
	held()
	release()
	c.Apply()
	hold(c, addressOf(c, "edge-1", 3379))
	c.RequireUntouched(all)
}

// An ordinary user's nodes can be both members and balancers, and Drover can be killed at any step.
func TestSharedNodesWithoutRoot(t *testing.T) {
	c := balancedEtcd(t, 1)
	c.Spec.Pools = map[string]api.Pool{"edge": {Count: 3, Roles: []string{"etcd", api.BalancerRole}}}
	c.Try(c.Applying()...).Complains(harness.BadInput, "balancers.front.port", "etcd's clients")
	c.Spec.Balancers["front"] = named("client", 3379)
	program := c.Write("software/etcd", c.Read(filepath.Join(fetched(c, "etcd"), "etcd")))
	c.Spec.Source = &api.Source{Kind: api.SourcePath, Path: program}
	c.DropRoot()
	c.Fetch(c.Spec)
	random := harness.Random(t)
	c.KillThroughout(random, c.Applying()...)
	writes := startWriter(c)
	c.KillThroughout(random, c.Doing("replace", "edge-1")...)
	writes.goesOn("a replacement")
	writes.finish()
	harness.Equal(c.Home, "balancers in env", strings.Count(c.Env()["ETCDCTL_ENDPOINTS"], ":3379"), 3)
	c.RequireNothingToDo()
}
