//go:build e2e

// Package hosts_test follows a new user through the commands for their own hosts.
package hosts_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// A shop has a manifest with etcd on three of its hosts, none of whose keys are known.
type shop struct {
	*harness.Home
	bastion *lab.Host
	hosts   []*lab.Host
	keyFile string
}

func newShop(t *testing.T) (*lab.Lab, *shop) {
	l := lab.New(t)
	s := &shop{bastion: l.Host(lab.Options{Minimal: true}), keyFile: l.KeyFile}
	s.hosts = append(l.Hosts(3, lab.Options{}), l.Host(lab.Options{Behind: s.bastion}))
	s.hosts[0], s.hosts[3] = s.hosts[3], s.hosts[0]
	s.Home = harness.New(t)
	s.Write("known_hosts", nil)
	s.write(lab.SudoUser)
	return l, s
}

func (s *shop) write(user string) {
	text := fmt.Sprintf("apiVersion: drover/v1\nname: shop\nproviders:\n  rack:\n    kind: ssh\n    user: %s\n    key: {file: %s}\n"+
		"    knownHosts: known_hosts\n    hosts:\n", user, s.keyFile)
	for _, host := range s.hosts {
		text += "      - address: " + host.Address + "\n"
		if bastion := host.Entry().Bastion; bastion != "" {
			text += "        bastion: " + bastion + "\n"
		}
	}
	s.Write("shop.yaml", []byte(text+"clusters:\n  coord:\n    kind: etcd\n    version: 3.6.17\n    update: {settle: 0s}\n"+
		"    pools: {main: {count: 3, provider: rack}}\n"))
}

func (s *shop) apply(flags ...string) harness.Result {
	return s.Try(append([]string{"apply", "-f", "shop.yaml", "--yes"}, flags...)...)
}

func (s *shop) states() string {
	byAddress := map[string]api.HostUse{}
	for _, host := range harness.JSON[api.HostList](s.Home, "host", "list").Hosts {
		byAddress[host.Address] = host.State
	}
	var states []string
	for _, host := range s.hosts {
		states = append(states, string(byAddress[host.Address]))
	}
	return strings.Join(states, " ")
}

func fingerprint(host *lab.Host) string { return ssh.FingerprintSHA256(host.Key) }

func TestFirstUseOfHosts(t *testing.T) {
	l, s := newShop(t)
	first, second := s.hosts[0], s.hosts[1]
	s.apply().Complains(3, "shop.yaml:10:9", fingerprint(s.bastion), fingerprint(second), "--accept-host-keys")
	s.Run("plan", "-f", "shop.yaml", "--accept-host-keys").Says(fingerprint(first), "main-1  takes "+first.Address)
	if _, err := os.Stat(s.Dir); !os.IsNotExist(err) {
		t.Fatalf("planning made a home: %v", err)
	}
	s.write(lab.PlainUser)
	s.apply("--accept-host-keys").Complains(1, "shop.yaml:10:9", "shop.yaml:12:9", "shop.yaml:13:9", "sudo")
	s.write(lab.SudoUser)
	s.apply("--accept-host-keys").Exits(0)
	s.Run("status", "coord").Says("HOST", first.Address)
	s.Run("host", "list").Says(fingerprint(s.bastion))
	harness.Equal(s.Home, "the hosts", s.states(), "in-use in-use in-use free")
	s.Try("ssh", "coord", first.Address, "--", "hostname; exit 5").Exits(5).Says(first.Options.Name)
	s.Run("node", "out", "coord", second.Address, "--yes")
	harness.Equal(s.Home, "the hosts", s.states(), "in-use out in-use free")
	s.Run("node", "in", "coord", second.Address, "--yes")

	// The hosts stop taking the stored key before the manifest names the next one.
	next, file := l.NewKey("next")
	for _, host := range append(s.hosts, s.bastion) {
		host.Run(fmt.Sprintf("for keys in /home/*/.ssh/authorized_keys; do echo '%s' >$keys; done", ssh.MarshalAuthorizedKey(next.PublicKey())))
	}
	s.keyFile = file
	s.write(lab.SudoUser)
	s.apply().Exits(0)
	harness.Equal(s.Home, "the health", harness.JSON[api.Status](s.Home, "status", "coord").Health, api.Healthy)

	s.Run("host", "forget-key", second.Address)
	s.apply().Complains(3, fingerprint(second))
	s.apply("--accept-host-keys").Exits(0)
	s.apply().Says("No changes")
}

func TestAHostLeftBehindIsReleased(t *testing.T) {
	_, s := newShop(t)
	lost := s.hosts[1]
	s.apply("--accept-host-keys").Exits(0)
	release := []string{"host", "release", "-f", "shop.yaml", lost.Address, "--yes"}
	s.Try(release...).Complains(2, "holds main-2")

	lost.PowerOff()
	s.Run("replace", "coord", lost.Address, "--yes", "--accept-host-keys")
	harness.Equal(s.Home, "the hosts", s.states(), "in-use stray in-use in-use")
	s.Run("status", "coord").Says(lost.Address)
	s.Run("host", "forget", "coord", lost.Address, "--yes")
	s.Run("destroy", "coord", "--yes")

	lost.PowerOn()
	s.apply().Complains(1, "host release")
	s.Run(release...).Says("is free")
	harness.Equal(s.Home, "what is left", lost.Run("find /var/lib -maxdepth 1 -name 'drover*'"), "")
	s.Run("plan", "-f", "shop.yaml")
}
