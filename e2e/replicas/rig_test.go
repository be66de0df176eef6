//go:build e2e

// Package replicas_test runs three real servers on one PostgreSQL, and harms them while they roll
// real etcd clusters under a client that checks every write.
package replicas_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

type rig struct {
	*harness.Home
	postgres *testenv.Server
	database string
	servers  []*harness.Server
	clusters []*harness.Cluster
	traffic  []*etcdclient.Traffic
	// rolls counts the changes that each cluster has been given.
	rolls int
}

func newRig(t *testing.T, clusters int) *rig {
	// PostgreSQL comes first, so that it is still there when the home is cleaned up.
	r := &rig{postgres: testenv.StartPostgres(t)}
	r.database = r.postgres.Database(t)
	r.Home = harness.New(t)
	r.Setenv("DROVER_DATABASE", r.database)
	for i := range clusters {
		r.clusters = append(r.clusters, &harness.Cluster{Home: r.Home, Name: fmt.Sprint("coord-", i), Spec: api.Spec{
			Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry},
			Update: api.Update{Settle: "500ms"}, Pools: map[string]api.Pool{"main": {Count: 3}},
		}})
	}
	r.Fetch(r.clusters[0].Spec)
	for range 3 {
		r.servers = append(r.servers, r.StartServer())
	}
	r.awaitReplicas()
	r.finish(r.submit())
	for _, c := range r.clusters {
		r.traffic = append(r.traffic, etcdclient.StartTraffic(c))
	}
	return r
}

// ask reads one value from the database, which shows what no API does: who owns what.
func ask[T any](r *rig, query string, args ...any) (value T, err error) {
	conn, err := pgx.Connect(r.T.Context(), r.database)
	if err != nil {
		return value, err
	}
	defer conn.Close(r.T.Context())
	err = conn.QueryRow(r.T.Context(), query, args...).Scan(&value)
	return value, err
}

func (r *rig) await(condition string, args ...any) {
	r.T.Helper()
	harness.Eventually(r.T, func() error {
		met, err := ask[bool](r, `SELECT `+condition, args...)
		if err == nil && !met {
			err = fmt.Errorf("not yet %s, with %v", condition, args)
		}
		return err
	})
}

func (r *rig) count(rows string, args ...any) int {
	r.T.Helper()
	count, err := ask[int](r, `SELECT count(*) FROM `+rows, args...)
	harness.Must(r.T, err)
	return count
}

func (r *rig) awaitReplicas() {
	r.T.Helper()
	r.await(`count(*) = 3 FROM replica WHERE serves AND expires > extract(epoch FROM now()) * 1000`)
}

// submit applies every cluster's spec as one manifest, and returns their operations in order.
func (r *rig) submit() (operations []string) {
	r.T.Helper()
	specs := map[string]api.Spec{}
	for _, c := range r.clusters {
		specs[c.Name] = c.Spec
	}
	for _, operation := range harness.JSON[harness.Outcome](r.Home, "apply", "-f", r.Manifest("shop", specs), "--yes", "--detach").Operations {
		operations = append(operations, operation.ID)
	}
	harness.Equal(r.Home, "operations begun", len(operations), len(r.clusters))
	return operations
}

// roll begins a change that restarts every member, and returns once the first cluster is part of the way through.
func (r *rig) roll() []string {
	r.T.Helper()
	r.rolls++
	for _, c := range r.clusters {
		c.Set("snapshot-count", strconv.Itoa(20000+r.rolls))
	}
	operations := r.submit()
	r.await(`count(*) > 0 FROM event WHERE operation = $1 AND data::json #>> '{step,action}' = 'restart'`, operations[0])
	return operations
}

func (r *rig) finish(operations []string) {
	r.T.Helper()
	r.await(`count(*) = 0 FROM operation WHERE phase = 'active'`)
	for _, id := range operations {
		harness.Equal(r.Home, "state of "+id, harness.JSON[api.Operation](r.Home, "operation", "show", id).State, api.OperationSucceeded)
	}
}

// finishRoll also fails unless each member was restarted once.
func (r *rig) finishRoll(operations []string) {
	r.T.Helper()
	r.finish(operations)
	for i, c := range r.clusters {
		harness.Equal(r.Home, "restarts of "+c.Name, fmt.Sprint(slices.Sorted(slices.Values(c.Launches(operations[i])))), "[main-1 main-2 main-3]")
	}
}

// victim returns the server that runs an operation, and sends commands to another from now on.
func (r *rig) victim(operation string) *harness.Server {
	r.T.Helper()
	owner, err := ask[string](r, `SELECT owner FROM operation WHERE id = $1 AND phase = 'active'`, operation)
	harness.Must(r.T, err)
	at := slices.IndexFunc(r.servers, func(s *harness.Server) bool {
		return regexp.MustCompile(`joined as a replica.*` + owner).MatchString(s.Log())
	})
	if at < 0 {
		r.T.Fatalf("no server has the lease %q", owner)
	}
	r.servers[(at+1)%len(r.servers)].Use()
	return r.servers[at]
}

// smoothly fails if any cluster's client notices the change.
func (r *rig) smoothly(what string, change func()) {
	r.T.Helper()
	for _, traffic := range r.traffic {
		inner := change
		change = func() { traffic.Smoothly(what, inner) }
	}
	change()
}

func (r *rig) end() {
	r.T.Helper()
	for i, c := range r.clusters {
		r.traffic[i].Finish()
		c.RequireAtRest()
	}
	shown := r.Transcript()
	for _, s := range r.servers {
		shown += s.Log()
	}
	for _, c := range r.clusters {
		for _, pid := range c.PIDs() {
			shown += string(r.Read(fmt.Sprintf("/proc/%d/environ", pid)))
		}
	}
	harness.Equal(r.Home, "the database's password shows", strings.Contains(shown, testenv.PostgresPassword), false)
}
