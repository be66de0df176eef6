//go:build e2e

package ssh_test

import (
	"testing"

	"github.com/drover/drover/e2e/harness"
)

// A newcomer puts etcd on three unlike hosts, changes it, replaces a node and removes it all.
func TestShort(t *testing.T) {
	r := newRig(t)
	hosts := r.mixedHosts()
	traffic := r.create(hosts...)
	r.requireConverged()
	r.Run("ssh", r.Name, hosts[0].Address, "--", "uname -n").Says(hosts[0].Options.Name)

	pids := r.PIDs()
	r.Set(setting, "20000")
	r.Apply()
	r.RequireRestarted(pids)

	old := r.nodeOn(hosts[0]).Name
	r.Do("replace", hosts[0].Address).Says("no spare host")
	harness.Equal(r.Home, "the host still holds "+old, r.nodeOn(hosts[0]).Name == old, false)
	r.requireConverged()

	traffic.Finish()
	r.Do("destroy")
	r.RequireEmpty()
}
