//go:build e2e

package recovery_test

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

// killEverLater kills a command a little later each time, until it gets to its end.
func killEverLater(c *harness.Cluster, between func(), args ...string) {
	c.T.Helper()
	for delay := 10 * time.Millisecond; ; delay += delay / 6 {
		command := c.Start(args...)
		time.Sleep(delay) // It only picks the instant.
		if result := command.Kill(); result.Status != harness.Killed {
			result.Exits(harness.Done)
			return
		}
		between()
	}
}

func TestARestoreATakeoverAndAMoveCanBeKilled(t *testing.T) {
	t.Parallel()
	database := testenv.Postgres(t) // It must outlast the home.
	c := described(t, 1)
	c.Apply()
	c.Run("admin", "backup", "drover.backup")
	c.Resize("main", 3)
	c.Apply()
	pids := c.PIDs()

	currentOrAwaiting := func() {
		if status := c.Status(); status.Revision != 2 {
			c.Try(c.Doing("restart")...).Complains(harness.Failed, "admin takeover")
		}
	}
	killEverLater(c, currentOrAwaiting, "admin", "restore", "drover.backup", "--yes")
	killEverLater(c, currentOrAwaiting, "admin", "takeover")
	requireUnharmed(c, pids)

	c.Setenv("DROVER_DATABASE", database)
	killEverLater(c, func() {
		moved := len(c.Clusters()) > 0
		c.Setenv("DROVER_DATABASE", "")
		if moved {
			c.Try(c.Doing("restart")...).Complains(harness.Failed, "PostgreSQL")
		}
		c.Setenv("DROVER_DATABASE", database)
	}, "admin", "move")
	harness.Equal(c.Home, "state", c.Status().State, api.Ready)
	requireUnharmed(c, pids)
	c.Do("restart")
}
