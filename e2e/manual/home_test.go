//go:build e2e

package manual_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

func remove(c *harness.Cluster, patterns ...string) {
	c.T.Helper()
	for _, pattern := range patterns {
		files, err := filepath.Glob(filepath.Join(c.Dir, pattern))
		harness.Must(c.T, err)
		for _, file := range files {
			harness.Must(c.T, os.Remove(file))
		}
	}
}

// requireInHand fails unless no member has restarted, and Drover can change the cluster again.
func requireInHand(c *harness.Cluster, pids map[string]int) {
	c.T.Helper()
	c.Run(applying(c)...)
	c.RequireUntouched(pids)
	c.Do("restart", "--allow", "outage")
	c.RequireRestarted(pids)
	requireWhole(c)
}

func TestDatabaseComesBackFromTheLastGoodCopy(t *testing.T) {
	c := quickstart(t)
	pids := c.PIDs()
	remove(c, "drover.db-*")
	c.Write("home/drover.db", []byte("This is no database, though it is long enough to have the header of one."))
	c.Try("status").Complains(harness.Failed, "is damaged")
	follow(c, emergencies, "From the last good copy").Says(c.Name)
	remove(c, "drover.db*", "damaged/*", "damaged")
	c.Try("status").Complains(harness.Failed, "is missing")
	follow(c, emergencies, "From the last good copy").Says(c.Name)
	requireInHand(c, pids)
}

func TestDatabaseComesBackFromABackup(t *testing.T) {
	c := quickstart(t)
	follow(c, "docs/recovery.md", "Back up")
	c.Do("replace", "main-1")
	pids := c.PIDs()
	harness.Must(t, os.Rename(c.Dir+"/secrets.key", c.Path("secrets.key")))
	remove(c, "drover.db*", "last-good.db")
	follow(c, "docs/recovery.md", "Restore and take over").Says("later changes", "main-4")
	follow(c, "docs/recovery.md", "Rotate the key")
	requireInHand(c, pids)
}

func TestDatabaseComesBackFromTheKeyAlone(t *testing.T) {
	c := quickstart(t)
	pids := c.PIDs()
	remove(c, "drover.db*", "last-good.db")
	c.Setenv("installation", "any")
	follow(c, emergencies, "From the key alone").Says("found")
	requireInHand(c, pids)
}

func TestDatabaseComesBackFromTheKeyAloneOnAHost(t *testing.T) {
	l := lab.New(t)
	host := l.Host(lab.Options{})
	c := onHosts(t, l, host)
	pids := c.PIDs()
	remove(c, "drover.db*", "last-good.db")
	c.Setenv("installation", host.Run(`sed -n 's/^installation.//p' /var/lib/drover.claim | tr -d '\n'`))
	follow(c, emergencies, "From the key alone").Says("found")
	requireInHand(c, pids)
}

func TestALostKeyLeadsToANewHome(t *testing.T) {
	c := quickstart(t)
	requireWhole(c)
	c.Run("backup", "create", c.Name)
	remove(c, "secrets.key")
	c.Try("env", c.Name).Complains(harness.Failed, "the key file", "is missing")
	old := c.Dir
	c.Setenv("old", old)
	blocks := c.Blocks(checkout+emergencies, "Drover's key is gone")
	c.Type(blocks[0])
	c.Type(blocks[1])
	c.Dir += "-new"
	c.Setenv("DROVER_HOME", c.Dir)
	requireWhole(c)
	left, _ := filepath.Glob(old + "/machines/coord-*")
	harness.Equal(c.Home, "machines in the old home", len(left), 0)
}

func TestANewCAShutsOutAStolenKey(t *testing.T) {
	c := quickstart(t)
	stolen := etcdclient.For(c)
	blocks := c.Blocks(checkout+"docs/security.md", "Change the CA")
	c.Type(blocks[0])
	renewed := etcdclient.For(c)
	stolen.RequireValue(t, "greeting", "hello")
	c.Type(blocks[1])
	renewed.RequireValue(t, "greeting", "hello")
	// With the new CAs, the refusal can only be the members'.
	stolen.TLS.RootCAs = renewed.TLS.RootCAs
	stolen.RequireRefused(t, "the stolen key")
}
