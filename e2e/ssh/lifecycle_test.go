//go:build e2e

package ssh_test

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/testenv"
)

// smoothly makes a change, which must go as planned and leave no gap in service.
func (r *rig) smoothly(traffic *etcdclient.Traffic, what string, args []string) (plan api.ClusterPlan) {
	r.T.Helper()
	traffic.Smoothly(what, func() { plan = r.AsPlanned(args...) })
	return plan
}

// createWithDefaults is create with a manifest that tunes nothing.
func (r *rig) createWithDefaults(hosts ...*lab.Host) *etcdclient.Traffic {
	r.T.Helper()
	r.Spec.Update = api.Update{}
	return r.create(hosts...)
}

// The changes that every cluster meets cost a busy client no write and no second of service.
func TestLifecycleEverydayChanges(t *testing.T) {
	harness.New(t).Fetch(etcdSpec(newest))
	r := newRig(t)
	hosts := r.mixedHosts()
	traffic := r.createWithDefaults(hosts...)
	r.requireConverged()
	apply := func(what string) {
		t.Helper()
		r.smoothly(traffic, what, r.Applying())
		r.requireConverged()
	}

	founders := r.PIDs()
	r.Resize("main", 5)
	r.apply().Complains(harness.BadInput, "needs 5 hosts", "list more hosts")
	r.use(append(hosts, r.lab.Host(lab.Options{Zone: "a", Systemd: true}), r.lab.Host(lab.Options{Zone: "b", Minimal: true}))...)
	apply("3 to 5")
	r.RequireUntouched(founders)

	r.Set(setting, "20000")
	apply("a setting")
	r.Spec.Version = newest
	apply("an upgrade")

	r.Resize("main", 3)
	apply("5 to 3")
	r.requireOn(hosts...)

	pids, node := r.PIDs(), r.leader()
	r.smoothly(traffic, "replace", r.Doing("replace", node.Name))
	r.requireConverged()
	r.requireClean(r.hostOf(node))
	r.RequireUntouched(harness.Except(pids, node.Name))

	traffic.Finish()
	r.Do("destroy")
	r.RequireEmpty()
}

// Work on a host, reboots and a new CA leave no gap either.
func TestLifecycleUpkeep(t *testing.T) {
	r := newRig(t)
	hosts := r.mixedHosts()
	traffic := r.createWithDefaults(hosts...)

	// A node that is out stays so while its host is patched.
	patched := hosts[0]
	r.smoothly(traffic, "node out", r.Doing("node out", patched.Address))
	patched.Reboot()
	r.Apply()
	out := r.nodeOn(patched)
	harness.Equal(r.Home, "a node that is out, after a reboot", out.Out && out.Members[0].State == "stopped", true)
	r.smoothly(traffic, "node in", r.Doing("node in", patched.Address))
	r.requireConverged()

	boots := bootIDs(hosts)
	r.smoothly(traffic, "reboots", r.Doing("restart", "--reboot"))
	for host, id := range bootIDs(hosts) {
		harness.Equal(r.Home, host.Address+" has rebooted", id != boots[host], true)
	}
	r.requireConverged()

	old := etcdclient.For(r.Cluster)
	r.smoothly(traffic, "--ca", r.Doing("rotate-certificates", "--ca"))
	traffic.Reconfigure()
	r.smoothly(traffic, "--finish", r.Doing("rotate-certificates", "--finish"))
	old.TLS.RootCAs = etcdclient.For(r.Cluster).TLS.RootCAs
	old.RequireRefused(t, "a client of the old CA")
	r.requireConverged()
	traffic.Finish()
}

// A stop outlasts a reboot, and a backup brings the data back, also on hosts that were wiped.
func TestLifecycleStopAndRestore(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	hosts := r.mixedHosts()
	traffic := r.create(hosts...)
	traffic.Halt()
	backup := harness.JSON[api.Backup](r.Home, "backup", "create", r.Name)
	etcdclient.For(r.Cluster).Put(t, "later", "yes")

	r.Do("stop")
	hosts[0].Reboot()
	harness.Equal(r.Home, "members that run", len(r.PIDs()), 0)
	r.Do("start")
	r.requireConverged()
	etcdclient.For(r.Cluster).RequireValue(t, "later", "yes")

	restore := func() {
		t.Helper()
		r.Do("backup restore", backup.ID, "--allow", "data-loss")
		r.requireConverged()
		traffic.RequireAllIn(r.Cluster)
		etcdclient.For(r.Cluster).RequireValue(t, "later", "")
	}
	restore()
	r.Do("destroy")
	r.RequireEmpty()
	restore()
}

// Dropping a host and moving a pool are replacements that keep the service up.
func TestLifecycleMoves(t *testing.T) {
	r := newRig(t)
	hosts := r.mixedHosts()
	traffic := r.createWithDefaults(hosts...)
	move := func(what string, to []*lab.Host, flags ...string) string {
		t.Helper()
		plan := r.smoothly(traffic, what, r.Applying(flags...))
		r.requireOn(to...)
		r.requireConverged()
		traffic.Reconfigure()
		return strings.Join(plan.Warnings, "\n")
	}

	r.list(hosts[:2]...)
	r.apply().Complains(harness.BadInput, "needs 3 hosts", "list more hosts")
	hosts[2] = r.lab.Host(lab.Options{Zone: "c", Systemd: true})
	r.list(hosts...)
	move("dropping a host", hosts)

	node := r.leader()
	warnings := strings.Join(r.smoothly(traffic, "no spare host", r.Doing("replace", node.Host)).Warnings, "\n")
	harness.Equal(r.Home, "the plan says that there is no spare host", strings.Contains(warnings, "no spare host"), true)
	r.requireOn(hosts...)
	r.requireConverged()

	// A client that does not follow the membership would be left with no address.
	fast := r.lab.Hosts(3, lab.Options{Zone: "d", Minimal: true, Labels: map[string]string{"disk": "fast"}})
	r.list(append(hosts, fast...)...)
	r.editPool(func(pool *api.Pool) { pool.Hosts = map[string]string{"disk": "fast"} })
	r.apply().Complains(harness.Consent, "--allow outage")
	warnings = move("other hosts", fast, "--allow", "outage")
	harness.Equal(r.Home, "the plan warns of one zone: "+warnings, strings.Contains(warnings, "zone d"), true)

	delete(r.Providers, rack)
	r.listUnder("cage", hosts...)
	cage := r.Providers["cage"]
	cage.User, cage.Folder = lab.RootUser, "/opt/drover"
	r.Providers["cage"] = cage
	r.Spec.Pools["main"] = api.Pool{Count: 3, Provider: "cage"}
	move("another provider", hosts, "--allow", "outage")
	traffic.Finish()
}

// logsIn reports whether OpenSSH's own client gets in with nothing but this key.
func (r *rig) logsIn(host *lab.Host, user, keyFile string) bool {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), harness.Patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, "ssh", "-F", "none", "-i", keyFile, "-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none",
		"-o", "BatchMode=yes", "-o", "UpdateHostKeys=no", "-o", "UserKnownHostsFile="+r.lab.KnownHosts, user+"@"+host.Address, "true").CombinedOutput()
	if err != nil && !strings.Contains(string(output), "Permission denied") {
		r.T.Fatalf("ssh to %s: %v\n%s", host.Address, err, output)
	}
	return err == nil
}

// Login keys come and go without a restart, and a person can get a shell and read a log.
func TestLifecycleAccess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := exec.LookPath("ssh")
	testenv.Need(t, err == nil, "this test needs OpenSSH's client")
	users := map[*lab.Host]string{}
	hosts := append(r.lab.Hosts(2, lab.Options{Systemd: true}), r.lab.Host(lab.Options{Minimal: true}))
	users[hosts[0]], users[hosts[1]], users[hosts[2]] = lab.SudoUser, lab.SudoUser, lab.RootUser
	_, ann := r.lab.NewKey("ann")
	_, bob := r.lab.NewKey("bob")
	public := func(file string) string { return strings.TrimSpace(string(r.Read(file + ".pub"))) }
	// Bob has a line of his own on one host.
	hosts[0].Run("echo '" + public(bob) + " by hand' >>/home/deploy/.ssh/authorized_keys")
	requireLogins := func(forAnn, forBob bool) {
		t.Helper()
		for host, user := range users {
			harness.Equal(r.Home, "Ann gets into "+host.Address, r.logsIn(host, user, ann), forAnn)
			harness.Equal(r.Home, "Bob gets into "+host.Address, r.logsIn(host, user, bob), forBob || host == hosts[0])
		}
	}

	r.use(hosts...)
	r.Spec.SSHKeys = []string{public(ann) + " ann@desk"}
	r.Apply()
	pids := r.PIDs()
	requireLogins(true, false)
	r.editPool(func(pool *api.Pool) { pool.SSHKeys = []string{public(bob)} })
	r.AsPlanned(r.Applying()...)
	requireLogins(true, true)
	harness.Equal(r.Home, "Ann gets in as another user", r.logsIn(hosts[0], lab.RootUser, ann), false)
	r.editPool(func(pool *api.Pool) { pool.SSHKeys = nil })
	r.Apply()
	requireLogins(true, false)
	r.RequireUntouched(pids)
	r.requireConverged()

	for host, user := range users {
		node := r.nodeOn(host)
		r.Try("ssh", r.Name, node.Name, "--", "echo $USER@$(uname -n); exit 7").Exits(7).Says(user + "@" + host.Options.Name)
		r.Run("logs", r.Name, host.Address).Says("ready to serve client requests", node.Name)
		harness.Equal(r.Home, "the user of "+node.Name, host.Run(fmt.Sprintf("stat -c %%U /proc/%d", node.Members[0].PID)), "drover-etcd")
	}
	follower := r.Start("logs", r.Name, "main-1", "--lines", "1", "--follow")
	follower.AwaitOutput(".")
	r.Do("restart", "main-1")
	follower.AwaitOutput("received signal; shutting down")
	follower.Interrupt()

	r.Do("destroy")
	requireLogins(false, false)
}

// Two clusters of one manifest share a list of hosts, and one takes a host only once the other has left it.
func TestLifecycleSharedHosts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.use(r.lab.Hosts(4, lab.Options{Minimal: true})...)
	apply := func(coord, locks int) harness.Result {
		t.Helper()
		specs := map[string]api.Spec{}
		for name, count := range map[string]int{r.Name: coord, "locks": locks} {
			spec := etcdSpec(usual)
			spec.Pools["main"] = api.Pool{Count: count, Provider: rack}
			specs[name] = spec
		}
		return r.Try("apply", "-f", r.Manifest("shop", specs), "--yes")
	}
	apply(3, 3).Complains(harness.BadInput, "clusters.locks", "the cluster coord")
	r.RequireEmpty()
	apply(3, 1).Exits(harness.Done)
	locks := &harness.Cluster{Home: r.Home, Name: "locks"}
	traffic, other := etcdclient.StartTraffic(r.Cluster), etcdclient.StartTraffic(locks)
	r.Try(locks.Doing("scale", "main", "3")...).Complains(harness.BadInput, "the cluster coord")

	apply(1, 1).Exits(harness.Done)
	apply(1, 3).Exits(harness.Done)
	r.RequireNoStrays()
	traffic.Finish()
	other.Finish()
}

// What a manifest holds reaches a member as text, also by way of systemd and after a reboot.
func TestLifecycleHostileValues(t *testing.T) {
	t.Parallel()
	const (
		words  = `$(touch /tmp/ran) ` + "`touch /tmp/ran`" + ` ; ${HOME} %h %% "a" 'b' \ \x41 * # é`
		lines  = words + "\nExecStartPre=/bin/touch /tmp/ran\n[Service]\\"
		volume = `/mnt/$(touch ran) %h;"a" 'b' \x41 *`
	)
	r := newRig(t)
	host := r.lab.Host(lab.Options{Systemd: true, Disks: map[string]int{volume: 256}, Labels: map[string]string{"note": words}})
	r.use(host)
	r.Spec.Labels = map[string]string{"note": words}
	r.Set("host-whitelist", words)
	r.editPool(func(pool *api.Pool) {
		pool.Env, pool.Hosts = map[string]string{"NOTE": lines}, host.Options.Labels
		pool.Volumes = map[string]api.Volume{"data": {Path: volume}}
	})
	r.Apply()
	etcdclient.For(r.Cluster).Put(t, "kept", "yes")
	host.Reboot()
	r.awaitHealthy()

	r.requireConverged()
	etcdclient.For(r.Cluster).RequireValue(t, "kept", "yes")
	harness.Equal(r.Home, "the variable arrives whole", slices.Contains(r.processFile(r.nodeOn(host), "environ"), "NOTE="+lines), true)
	harness.Equal(r.Home, "the data is on the volume", strings.HasPrefix(host.Run("find /mnt -name db"), volume+"/drover-"), true)
	harness.Equal(r.Home, "what ran as a command", host.Run("find / /tmp /var/lib -xdev -name ran"), "")
}

// A bundle is all that a computer without a network or Go needs, for hosts without either.
func TestLifecycleAirGap(t *testing.T) {
	t.Parallel()
	near := harness.New(t)
	near.Patience = harness.FetchPatience
	r := newRig(t)
	r.use(r.mixedHosts()...)
	r.Spec.Version, near.Providers = newest, r.Providers
	bundle := near.Path("coord.bundle")
	near.Run("artifact", "bundle", "-f", near.Manifest(r.Name, map[string]api.Spec{r.Name: r.Spec}), "--from", r.Name+"="+usual, "--out", bundle)

	r.OwnCache()
	r.Setenv("PATH", r.Path("nothing"))
	r.Spec.Version = usual
	r.apply().Complains(harness.Failed, "cannot get etcd "+usual)
	r.Apply("--bundle", bundle)
	traffic := etcdclient.StartTraffic(r.Cluster)
	r.Spec.Version = newest
	r.Apply()
	r.requireConverged()
	traffic.Finish()
}
