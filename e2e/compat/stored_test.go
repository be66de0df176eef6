//go:build e2e

package compat_test

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

// Each archive in testdata/stored holds what one release left behind: a home with a stopped etcd
// and its backup, a token, Drover's own backup, and with PostgreSQL a dump. Their keys guard nothing else.
var store = flag.String("store", "", "add this build's archives to testdata/stored, under this name")

const dump = "postgres.sql"

func newCoord(t *testing.T) *harness.Cluster {
	return &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry}, Update: api.Update{Settle: "0s"},
		Config: map[string]string{"snapshot-count": "5000"}, Pools: map[string]api.Pool{"main": {Count: 1}},
	}}
}

func run(t *testing.T, words ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), words[0], words[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", words[0], err, output)
	}
}

func TestStore(t *testing.T) {
	if *store == "" {
		t.Skip("it only makes fixtures")
	}
	for _, database := range []string{"sqlite", "postgres"} {
		var url string
		if database == "postgres" {
			url = testenv.Postgres(t)
		}
		c := newCoord(t)
		c.Setenv("DROVER_DATABASE", url)
		c.Fetch(c.Spec)
		c.Apply()
		etcdclient.For(c).Put(t, "kept", "in the backup")
		c.Do("backup create")
		etcdclient.For(c).Put(t, "kept", "on the machine")
		c.Do("rotate-certificates")
		c.Do("stop")
		c.Write("token", []byte(c.Run("token", "create", "reader", "--role", "viewer", "--expires", "3650d").Stdout))
		c.Run("admin", "backup", "drover.backup", "--with-key")
		files := []string{"home", "token", "drover.backup"}
		if url != "" {
			run(t, testenv.PostgresProgram("pg_dump"), "--no-owner", "--file", c.Path(dump), url)
			files = append(files, dump)
		}
		// The software is not ours to keep, so only its folders are.
		run(t, append([]string{
			"tar", "-czf", "testdata/stored/" + *store + "-" + database + ".tgz", "--owner=0", "--group=0", "--numeric-owner", "-C", c.Root,
			"--exclude=home/machines/*/artifacts/*/*", "--exclude=home/clients", "--exclude=*.tmp",
		}, files...)...)
	}
}

func eachArchive(t *testing.T, check func(t *testing.T, c *harness.Cluster)) {
	archives, _ := filepath.Glob("testdata/stored/*.tgz")
	if len(archives) == 0 {
		t.Fatal("there is no archive")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			var url string
			if strings.HasSuffix(archive, "-postgres.tgz") {
				url = testenv.Postgres(t)
			}
			c := newCoord(t)
			run(t, "tar", "-xzf", archive, "--no-same-owner", "-C", c.Root)
			if url != "" {
				run(t, testenv.PostgresProgram("psql"), "--set=ON_ERROR_STOP=1", "--quiet", "--file", c.Path(dump), url)
				c.Setenv("DROVER_DATABASE", url)
			}
			software := c.Fetch(c.Spec)[0]
			folders, _ := filepath.Glob(c.Dir + "/machines/*/artifacts/*")
			for _, folder := range folders {
				harness.Must(t, os.CopyFS(folder, os.DirFS(software.Path)))
			}
			check(t, c)
		})
	}
}

func TestShortStoredHomesOpenWhole(t *testing.T) {
	eachArchive(t, func(t *testing.T, c *harness.Cluster) {
		harness.Equal(c.Home, "state", c.Status().State, api.Stopped)
		harness.Equal(c.Home, "operations", len(c.Operations()), 3)
		c.Do("start")
		etcdclient.For(c).RequireValue(t, "kept", "on the machine")
		c.RequireNothingToDo()

		backups := harness.JSON[struct{ Backups []api.Backup }](c.Home, "backup", "list", c.Name).Backups
		c.Do("backup restore", backups[0].ID, "--allow", "data-loss")
		etcdclient.For(c).RequireValue(t, "kept", "in the backup")

		c.StartServer()
		c.Setenv("DROVER_TOKEN", string(bytes.TrimSpace(c.Read(c.Path("token")))))
		c.Run("whoami").Says("reader")
	})
}

func TestShortStoredBackupsOfDroverRestore(t *testing.T) {
	eachArchive(t, func(t *testing.T, c *harness.Cluster) {
		c.Setenv("DROVER_DATABASE", "")
		lost, _ := filepath.Glob(c.Dir + "/*.*")
		for _, file := range lost {
			harness.Must(t, os.Remove(file))
		}
		c.Run("admin", "restore", "drover.backup", "--yes")
		c.Run("admin", "takeover")
		c.Do("start")
		etcdclient.For(c).RequireValue(t, "kept", "on the machine")
	})
}
