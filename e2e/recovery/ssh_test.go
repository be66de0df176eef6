//go:build e2e

package recovery_test

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

// Drover's computer is lost with its home. The backup knows only one of the cluster's hosts.
func TestANewHomeTakesOverSSHHosts(t *testing.T) {
	l := lab.New(t)
	hosts := []*lab.Host{l.Host(lab.Options{}), l.Host(lab.Options{}), l.Host(lab.Options{})}
	c := described(t, 1)
	c.HideSSH()
	c.Providers = map[string]api.Provider{"rack": l.Provider(hosts[0])}
	c.Spec.Pools["main"] = api.Pool{Count: 1, Provider: "rack"}
	c.Apply()
	c.Run("admin", "backup", "drover.backup", "--with-key")
	c.Providers["rack"] = l.Provider(hosts...)
	c.Resize("main", 3)
	c.Apply()
	pids, traffic := c.PIDs(), etcdclient.StartTraffic(c)

	c.Setenv("DROVER_HOME", c.Path("new-home"))
	c.Run("admin", "restore", "drover.backup")
	report := harness.JSON[api.Takeover](c.Home, "admin", "takeover")
	harness.Equal(c.Home, "result", report.Clusters[0].Result, api.TakeoverUpdated)
	requireUnharmed(c, pids)
	c.Do("restart")
	traffic.Finish()
	c.Do("destroy")

	c.Setenv("DROVER_HOME", c.Dir)
	c.Do("destroy", "--abandon")
}
