//go:build e2e

package heal_test

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

func TestAHostIsReplacedAndWipedAndAgentsAreUpgraded(t *testing.T) {
	l := lab.New(t)
	var hosts []*lab.Host
	for _, zone := range []string{"a", "b", "c", "a", "b"} {
		hosts = append(hosts, l.Host(lab.Options{Zone: zone}))
	}
	w := described(t, "replace")
	w.HideSSH()
	w.Providers = map[string]api.Provider{"rack": l.Provider(hosts...)}
	w.Spec.Pools["main"] = api.Pool{Count: 3, Provider: "rack"}
	traffic, lost := w.create(), hosts[1]

	lost.PowerOff()
	w.awaitSuccess("repair: replace main-2", 1)
	harness.Equal(w.Home, "the new node's host", w.Status().Nodes[2].Host, hosts[4].Address)
	lost.PowerOn()
	w.awaitSuccess("repair: wipe replaced hosts", 1)
	harness.Equal(w.Home, "what is left on the old host", lost.Run("find /var/lib -maxdepth 1 -name 'drover*'"), "")

	pids := w.PIDs()
	agents := "ls /var/lib/drover/agent"
	present := hosts[2].Run(agents)
	hosts[2].Run("mv /var/lib/drover/agent/drover-* /var/lib/drover/agent/drover-older")
	w.awaitSuccess("maintenance: upgrade-agent", 1)
	harness.Equal(w.Home, "the agents", hosts[2].Run(agents), present)
	w.RequireUntouched(pids)
	w.finish(traffic)
}
