//go:build e2e

package ssh_test

import (
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

// An operator brings a key and known hosts that only their own command can read.
func TestLifecycleATenantUsesItsOwnHostsThroughAServer(t *testing.T) {
	r := newRig(t)
	bastion := r.lab.Host(lab.Options{Minimal: true})
	r.remember(bastion)
	host := r.lab.Host(lab.Options{Behind: bastion})
	r.use(host)
	known := r.Write("known_hosts", nil)
	r.edit(func(provider *api.Provider) { provider.KnownHosts = known })
	server := r.StartServer()
	operator := strings.TrimSpace(r.Run("token", "create", "deploy", "--role", "operator").Stdout)

	r.Setenv("DROVER_TOKEN", operator)
	refusal := r.apply()
	refusal.Complains(harness.Failed, "project change default --allow-address ")
	_, asked, _ := strings.Cut(refusal.Stderr, "--allow-address ")
	server.Use()
	r.Run("project", "change", "default", "--allow-address", strings.Fields(asked)[0])
	r.Setenv("DROVER_TOKEN", operator)
	r.apply().Complains(harness.Consent, "not known yet")

	r.Write("known_hosts", r.Read(r.lab.KnownHosts))
	r.Apply()
	harness.Must(t, os.Remove(known))
	server.Restart()
	r.Do("restart", "--allow", "outage")
	r.Try("ssh", r.Name, "main-1", "--", "uname -n; echo aside >&2; exit 7").Exits(7).Says(host.Options.Name)
	typed := strings.Repeat("a line of input\n", 100_000)
	r.Feed(typed, "ssh", r.Name, "main-1", "--", "wc -c").Says("1600000")

	r.Do("destroy")
	server.Stop()
	r.Direct()
	r.RequireEmpty()
}
