//go:build e2e

package links_test

import "testing"

// The backup knows neither cluster, so the link and the package come from the machines alone.
func TestAConsumerStillFollowsAfterATakeover(t *testing.T) {
	e := newExample(t, 1)
	e.Run("token", "create", "first", "--role", "viewer")
	e.Run("admin", "backup", "drover.backup")
	e.Run("apply", "-f", e.file, "--yes")
	e.requireWorks()
	pids := e.jobs.PIDs()

	e.Run("admin", "restore", "drover.backup", "--yes")
	e.Run("admin", "takeover").Says("Took over 2 clusters")
	e.Try("destroy", "store", "--yes").Complains(2, "while it has consumers: jobs")
	e.Run("replace", "store", "main-1", "--yes", "--allow", "outage").Says("Followed")
	e.requireWorks()
	e.jobs.RequireUntouched(pids)
	e.Run("plan", "-f", e.file, "--check")
}
