//go:build e2e

package recovery_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

// Drover is backed up, a cluster is scaled and upgraded, and Drover is restored and takes over.
func TestShort(t *testing.T) {
	c := described(t, 3)
	c.Fetch(spec(newest, 3))
	c.Apply()
	traffic := etcdclient.StartTraffic(c)
	c.Run("admin", "backup", "drover.backup").Says("1 cluster", "needs the key")
	c.Resize("main", 5)
	c.Apply()
	c.Spec.Version = newest
	c.Apply()
	pids := c.PIDs()

	c.Try("admin", "restore", "drover.backup").Complains(harness.Consent, "--yes")
	c.Run("admin", "restore", "drover.backup", "--yes").Says("admin takeover --dry-run")
	dry := c.Run("admin", "takeover", "--dry-run").Says("later changes", usual+" -> "+newest, "Nothing was changed")
	t.Log(dry.Stdout)
	for _, change := range [][]string{c.Applying(), c.Doing("restart"), c.Doing("destroy")} {
		c.Try(change...).Complains(harness.Failed, "restored", "admin takeover")
	}
	report := harness.JSON[api.Takeover](c.Home, "admin", "takeover")
	harness.Equal(c.Home, "result", report.Clusters[0].Result, api.TakeoverUpdated)
	requireUnharmed(c, pids)

	c.Resize("main", 3)
	c.Apply()
	traffic.Finish()
}

// A server's database is backed up as it runs, and restored into PostgreSQL. The server that
// starts on it repairs nothing until it has taken over.
func TestARestoredServerWaitsForTheTakeover(t *testing.T) {
	t.Parallel()
	database := testenv.Postgres(t) // It must outlast the home.
	c := described(t, 1)
	server := c.StartServer()
	c.Apply()
	c.Run("admin", "backup", "drover.backup")
	c.Try("admin", "restore", "drover.backup").Complains(harness.BadInput, "DROVER_SERVER")
	c.Resize("main", 3)
	c.Apply()
	pids := c.PIDs()
	traffic := etcdclient.StartTraffic(c)
	c.Direct()
	c.Try("admin", "restore", "drover.backup", "--yes").Complains(harness.Failed, "is working on the database")
	server.Stop()

	c.Setenv("DROVER_DATABASE", database)
	c.Run("admin", "restore", "drover.backup")
	c.StartServer()
	c.Try(c.Doing("restart")...).Complains(harness.Failed, "admin takeover")
	c.Run("admin", "takeover").Says("Took over 1 cluster", "revoked")
	requireUnharmed(c, pids)
	traffic.Finish()
}

func TestMovingToPostgres(t *testing.T) {
	t.Parallel()
	database := testenv.Postgres(t) // It must outlast the home.
	c := described(t, 3)
	c.Apply()
	pids, traffic := c.PIDs(), etcdclient.StartTraffic(c)
	c.Setenv("DROVER_DATABASE", database)
	c.Run("admin", "move").Says("1 cluster")
	c.Setenv("DROVER_DATABASE", "")
	c.Try(c.Doing("destroy")...).Complains(harness.Failed, "has moved to PostgreSQL")
	c.Setenv("DROVER_DATABASE", database)
	requireUnharmed(c, pids)
	c.Do("restart")
	traffic.Finish()
}

// The user's own CA puts refs into the spec and the bundles.
func TestRotatingTheKeyUnderAServerAndKills(t *testing.T) {
	t.Parallel()
	c := described(t, 3)
	own := harness.NewAuthority(t, "own")
	c.Spec.TLS = &api.TLS{CA: &api.CA{Cert: &api.Secret{File: c.Write("ca.crt", own.CertPEM)}, Key: &api.Secret{File: c.Write("ca.key", own.KeyPEM)}}}
	server := c.StartServer()
	c.Apply()
	pids, traffic := c.PIDs(), etcdclient.StartTraffic(c)
	c.Direct()
	began := time.Now()
	c.Run("admin", "rotate-key").Says("Encrypted", "retired-keys")
	whole, random := time.Since(began), harness.Random(t)
	for range 20 {
		rotation := c.Start("admin", "rotate-key")
		time.Sleep(time.Duration(random.Int64N(int64(whole)))) // It only picks the instant.
		rotation.Kill()
		harness.Equal(c.Home, "plan after a kill", c.Plan().Action, api.PlanNone)
	}
	c.Run("admin", "rotate-key")
	harness.Must(t, os.RemoveAll(filepath.Join(c.Dir, "retired-keys")))
	server.Use()
	requireUnharmed(c, pids)
	c.Do("restart")
	traffic.Finish()
}
