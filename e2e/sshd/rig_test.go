//go:build e2e

// Package sshd tests the ssh provider against Debian's openssh-server, through the drover program.
package sshd

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// The exit statuses of refusals.
const (
	failed       = 1
	needsConsent = 3
)

// A rig is a user with no SSH settings or agent, and an etcd cluster with a node on each host.
type rig struct {
	*harness.Cluster
	lab      *lab.Lab
	provider api.Provider
}

func newRig(t *testing.T) *rig {
	r := &rig{lab: lab.New(t)}
	r.Cluster = &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry}, Pools: map[string]api.Pool{"main": {Count: 1}},
	}}
	r.Fetch(r.Spec)
	cache, err := os.UserCacheDir()
	harness.Must(t, err)
	r.Setenv("XDG_CACHE_HOME", cache)
	r.Setenv("HOME", r.Root)
	r.Setenv("SSH_AUTH_SOCK", "")
	return r
}

func (r *rig) use(hosts ...*lab.Host) {
	r.provider = r.lab.Provider(hosts...)
	r.Spec.Pools["main"] = api.Pool{Count: len(hosts), Provider: "rack"}
}

func (r *rig) file() string { return r.manifest(map[string]api.Spec{r.Name: r.Spec}) }

func (r *rig) manifest(clusters map[string]api.Spec) string {
	text, err := json.Marshal(api.Manifest{
		APIVersion: api.Version, Name: r.Name, Providers: map[string]api.Provider{"rack": r.provider}, Clusters: clusters,
	})
	harness.Must(r.T, err)
	return r.Write("manifest.json", text)
}

func (r *rig) apply(flags ...string) harness.Result {
	r.T.Helper()
	return r.Try(append([]string{"apply", "-f", r.file(), "--yes"}, flags...)...)
}

// traces lists what Drover has put on a host.
func traces(host *lab.Host) string {
	return host.Run(`for path in /var/lib/drover* /srv/* /tmp/* /etc/systemd/system/drover* /mnt/*/drover*; do
		case $path in */systemd-private-*) ;; *) [ ! -e "$path" ] || echo "$path" ;; esac; done; grep drover /etc/passwd || true`)
}

func (r *rig) requireClean(hosts ...*lab.Host) {
	r.T.Helper()
	for _, host := range hosts {
		if left := traces(host); left != "" {
			r.T.Errorf("%s has %s", host.Options.Name, strings.Fields(left))
		}
	}
}
