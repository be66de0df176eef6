//go:build e2e

package ssh_test

import (
	"crypto/ed25519"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/testenv"
)

func TestProviderOnHardenedHostsBehindABastion(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	bastion := r.lab.Host(lab.Options{Name: "bastion"})
	hardened := []string{"/tmp", "/var/tmp", "/dev/shm"}
	hosts := []*lab.Host{
		r.lab.Host(lab.Options{Behind: bastion, NoExec: hardened, Systemd: true, ClusterAddress: true}),
		r.lab.Host(lab.Options{Behind: bastion, NoExec: hardened, ClusterAddress: true}),
		r.lab.Host(lab.Options{Behind: bastion, NoExec: hardened, Minimal: true, ClusterAddress: true}),
	}
	// No upload can be staged in a shared folder here, under any user, as with fs.protected_regular.
	hosts[1].Run(`mount -o remount,bind,ro /tmp; echo 'Defaults umask=0077, use_pty' >/etc/sudoers.d/strict
		echo 'printf "Welcome"; echo grumble >&2' >/home/deploy/.bashrc`)
	r.use(hosts...)
	r.remember(bastion)
	r.edit(func(p *api.Provider) { p.KnownHosts = "" })

	r.apply().Exits(harness.Consent).Says(ssh.FingerprintSHA256(bastion.Key))
	r.requireClean(hosts...)
	r.apply("--accept-host-keys").Exits(0)
	pinned := map[string]string{}
	for _, key := range harness.JSON[api.HostList](r.Home, "host", "list").Keys {
		pinned[key.Host] = key.Fingerprint
	}
	for _, host := range append(hosts, bastion) {
		harness.Equal(r.Home, "the pin of "+host.Address, pinned[host.Address], ssh.FingerprintSHA256(host.Key))
	}
	for _, host := range hosts {
		node := r.nodeOn(host)
		harness.Equal(r.Home, "the address of "+node.Name, node.Address, host.ClusterAddress)
		r.Try("ssh", r.Name, node.Name, "--", "uname -n; exit 7").Exits(7).Says(host.Options.Name)
	}

	before := r.PIDs()
	r.apply().Exits(0)
	r.RequireUntouched(before)
	r.Set("snapshot-count", "5000")
	r.apply().Exits(0)
	r.RequireRestarted(before)
	r.Do("destroy")
	r.requireClean(append(hosts, bastion)...)
}

func TestProviderPreflightNamesEveryProblemAndChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	noSudo, noExec := r.lab.Host(lab.Options{}), r.lab.Host(lab.Options{NoExec: []string{"/var/lib"}})
	lacksSudo, small := r.lab.Host(lab.Options{Minimal: true}), r.lab.Host(lab.Options{Disks: map[string]int{"/var/lib/drover": 16}})
	busy := r.lab.Host(lab.Options{})
	busy.Run("/usr/sbin/sshd -p 2379 -o PidFile=none; mkdir /var/lib/drover; touch /var/lib/drover/old")
	r.use(noSudo, lacksSudo, noExec, small, busy)
	entries := r.Providers[rack].AllHosts()
	entries[0].User, entries[1].User, entries[2].ClusterAddress = lab.PlainUser, lab.SudoUser, "192.0.2.1"

	r.apply().Complains(harness.Failed,
		"guest cannot use sudo on host "+noSudo.Address+": sudo: a password is required",
		"deploy cannot use sudo on host "+lacksSudo.Address,
		noExec.Address+" cannot run programs from /var/lib/drover: /var/lib is mounted noexec",
		"use one that it has: "+noExec.Address,
		small.Address+" has only",
		"port 2379 is in use on host "+busy.Address,
		`not empty: it holds "old"`)
	r.requireClean(noSudo, lacksSudo, noExec)
	r.RequireEmpty()
}

func TestProviderARebuiltHostIsRefusedUntilItsKeyIsForgotten(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	hosts := r.lab.Hosts(3, lab.Options{Minimal: true})
	r.use(hosts...)
	r.edit(func(p *api.Provider) { p.KnownHosts = "" })
	r.apply("--accept-host-keys").Exits(0)
	rebuilt := hosts[2]
	node := r.nodeOn(rebuilt)
	old := ssh.FingerprintSHA256(rebuilt.Key)
	rebuilt.Rebuild()
	r.remember(rebuilt)

	r.Try("ssh", r.Name, node.Name, "--", "true").Says(rebuilt.Address+" has changed", old, ssh.FingerprintSHA256(rebuilt.Key), "host forget-key "+rebuilt.Address)
	r.Try("status", r.Name).Says("has changed")
	r.Run("host", "forget-key", rebuilt.Address)
	r.Do("replace", node.Name, "--accept-host-keys")
	r.Find("is new on it", func(other api.NodeStatus) bool { return other.Host == rebuilt.Address && other.Name != node.Name })
}

// startAgent gives the user an ssh-agent with more strangers' keys than sshd allows tries.
func (r *rig) startAgent() {
	ring := agent.NewKeyring()
	for range 8 {
		_, key, err := ed25519.GenerateKey(nil)
		harness.Must(r.T, err)
		harness.Must(r.T, ring.Add(agent.AddedKey{PrivateKey: key}))
	}
	listener, err := net.Listen("unix", r.Path("agent"))
	harness.Must(r.T, err)
	r.Setenv("SSH_AUTH_SOCK", r.Path("agent"))
	testenv.Serve(r.T, listener, func(conn net.Conn) { _ = agent.ServeAgent(ring, conn) })
}

func TestProviderANamedKeyComesBeforeTheAgents(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	host := r.lab.Host(lab.Options{})
	r.use(host)
	r.startAgent()
	r.Try("plan", "-f", r.File()).Exits(0)
	r.edit(func(p *api.Provider) { p.Key = nil })
	r.Try("plan", "-f", r.File()).Complains(harness.Failed, "cannot log in to host "+host.Address, "allows no more tries")

	r.Write(".ssh/config", fmt.Appendf(nil, "Host db\n HostName %s\n User deploy\n IdentityFile %s\n UserKnownHostsFile %s\n", host.Address, r.lab.KeyFile, r.lab.KnownHosts))
	r.Providers[rack] = api.Provider{Kind: api.SSHProvider}.WithHosts(api.Host{Address: "db"})
	r.Try("plan", "-f", r.File()).Exits(0).Says("db")
}

func TestProviderACutUploadAndAnUpgradeOfTheAgent(t *testing.T) {
	r := newRig(t)
	host := r.lab.Host(lab.Options{Systemd: true, Disks: map[string]int{"/mnt/data": 400}})
	proxy := host.Proxy(0)
	r.use(host)
	r.edit(func(p *api.Provider) { p.Folder = "/mnt/data/drover" })
	r.Providers[rack] = r.Providers[rack].WithHosts(proxy.Entry())
	proxy.CutAfter(5 << 20)
	r.apply().Exits(0)
	harness.Equal(r.Home, "cuts", proxy.Cuts(), 1)
	agents := func() string { return host.Run("ls -A /mnt/data/drover/agent") }
	first, pids := agents(), r.PIDs()

	connections := proxy.Connections()
	r.apply().Exits(0)
	harness.Equal(r.Home, "connections for an unchanged apply", proxy.Connections()-connections, 1)

	newer := r.Write("newer", append(r.Read(os.Getenv("DROVER_E2E_PROGRAM")), "newer"...))
	t.Setenv("DROVER_E2E_PROGRAM", newer)
	r.Status()
	harness.Equal(r.Home, "the agent after a reader", agents(), first)
	r.Spec.SSHKeys = []string{strings.TrimSpace(string(ssh.MarshalAuthorizedKey(host.Key)))}
	r.apply().Exits(0)
	if now := agents(); now == first || len(strings.Fields(now)) != 1 {
		t.Errorf("the agents are %q, and were %q", now, first)
	}
	r.RequireUntouched(pids)

	t.Setenv("DROVER_E2E_PROGRAM", r.Write("newest", append(r.Read(newer), "newest"...)))
	free := host.Fill("/mnt/data")
	r.Do("destroy")
	free()
	r.requireClean(host)
}

func TestProviderAnotherInstallationsHostIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	host := r.lab.Host(lab.Options{Minimal: true})
	r.use(host)
	r.edit(func(p *api.Provider) { p.Folder = "/srv/new/drover" })
	r.apply().Exits(0)
	pids := r.PIDs()

	r.Setenv("DROVER_HOME", r.Path("other"))
	r.edit(func(p *api.Provider) { p.Folder = "" })
	r.apply().Complains(harness.Failed, host.Address+" is claimed by another installation")
	r.Try("host", "release", "-f", r.File(), host.Address, "--yes").Complains(harness.Failed, "another installation")
	r.Setenv("DROVER_HOME", r.Dir)
	r.RequireUntouched(pids)
	r.Do("destroy")
	r.requireClean(host)
}

func TestProviderAnAbandonedHostIsReleased(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	host := r.lab.Host(lab.Options{Systemd: true, Disks: map[string]int{"/mnt/data": 200}})
	r.use(host)
	r.Spec.Pools["main"] = api.Pool{Count: 1, Provider: rack, Volumes: map[string]api.Volume{"data": {Path: "/mnt/data"}}}
	r.apply().Exits(0)
	pids := r.PIDs()
	r.Try("host", "release", "-f", r.File(), host.Address, "--yes").Says("holds main-1")
	r.RequireUntouched(pids)
	r.Do("destroy", "--abandon")
	r.apply().Complains(harness.Failed, host.Address+" is claimed for the machine", "host release")
	r.Run("host", "release", "-f", r.File(), host.Address, "--yes")
	r.requireClean(host)
}

func TestProviderThirtyHostsShareADistantBastion(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	bastion := r.lab.Host(lab.Options{Minimal: true})
	proxy := bastion.Proxy(100 * time.Millisecond)
	hosts := r.lab.Hosts(30, lab.Options{Minimal: true, Behind: bastion})
	r.list(hosts...)
	clusters := map[string]api.Spec{}
	r.Spec.Pools["main"] = api.Pool{Count: 3, Provider: rack}
	for i := range hosts {
		r.Providers[rack].AllHosts()[i].Bastion = lab.PlainUser + "@" + proxy.Entry().Address
		clusters[fmt.Sprint("coord", i/3)] = r.Spec
	}
	r.Run("plan", "-f", r.File())
	r.Run("plan", "-f", r.Manifest(r.Name, clusters)).Says(hosts[29].Address)
	harness.Equal(r.Home, "connections to the bastion for two plans", proxy.Connections(), 2)
}
