//go:build e2e

// Package service_test installs the server on a host with systemd, as docs/server.md says.
package service_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestTheGuideGivesAServerThatComesBackAndSparesItsMembers(t *testing.T) {
	h := harness.New(t)
	etcd := h.Fetch(api.Spec{Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry}})[0].Path
	shared := filepath.Dir(h.Write("deploy/drover.service", h.Read("../../deploy/drover.service")))
	program := os.Getenv("DROVER_E2E_PROGRAM")
	host := lab.New(t).Host(lab.Options{Systemd: true, Share: []string{shared, etcd, filepath.Dir(program)}})
	steps := regexp.MustCompile("(?s)## With systemd.*?```sh\n(.*?)```").FindSubmatch(h.Read("../../docs/server.md"))[1]
	printed := host.Run(fmt.Sprintf("set -e; mkdir -p /root/checkout/bin; cd /root/checkout; cp -r %s .; cp %s bin/drover; cp -r %s /opt/etcd; chmod -R a+rX /opt/etcd\n%s",
		shared, program, etcd, steps))
	token := printed[strings.LastIndexAny(strings.TrimSpace(printed), "\n")+1:]
	drover := "DROVER_SERVER=http://127.0.0.1:7420 DROVER_TOKEN=" + strings.TrimSpace(token) + " drover "
	until := func(script string) (output string) {
		t.Helper()
		harness.Eventually(t, func() (err error) {
			output, err = host.Try(script)
			return err
		})
		return output
	}
	until(drover + "whoami")
	host.Run(`echo '{"apiVersion": "drover/v1", "name": "demo", "clusters": {"coord": {"kind": "etcd", "version": "3.6.17", "source": {"path": "/opt/etcd"}}}}' |` +
		drover + "apply -f - --yes")
	healthy := drover + `status coord -o json >/root/status && grep -m1 '"health"' /root/status | grep -q '"healthy"' && grep '"pid"' /root/status`
	members := until(healthy)

	host.Run("systemctl restart drover")
	harness.Equal(h, "the members after a restart", until(healthy), members)
	host.Run("systemctl kill --kill-whom=main --signal=KILL drover")
	harness.Equal(h, "the members after a kill", until(healthy), members)
	host.Reboot()
	until(drover + "whoami")
}
