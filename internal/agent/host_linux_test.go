//go:build e2e

package agent

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// fingerprint lists what a machine may change on a host outside /var/lib.
const fingerprint = `cat /etc/passwd /etc/group /etc/shadow /etc/gshadow; find /etc/systemd/system -name '*drover*'`

func TestHostMemberIsConfinedAndLeavesNothing(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *hostRig) {
		traits, err := h.Traits(h.ctx)
		must(t, err)
		equal(t, "traits", [3]bool{traits.Root, traits.Systemd, traits.Confined}, [3]bool{true, h.systemd, true})
		h.sh(`echo 'drover-other:x:321:321:mine:/:/bin/false' >> /etc/passwd; mkdir /var/lib/disk`)
		before := h.sh(fingerprint)

		h.run("other", h.bundle("secret", withData))
		bundle := h.bundle("v1", `echo "user $(id -un) $(id -G | wc -w) reads $(cat live/tls/key config/conf)"; echo scratch > pid
			for f in config/conf live/x software/app/run volumes/x ../desired.0 ../log.1 ../../other/volumes/data/x ../../../self/drover; do
				(echo x >> $f) 2>/dev/null && echo "WROTE $f"
			done
			for f in ../../other/live/tls/key ../../other/volumes/data/db ../desired.0 ../../../fence.1; do cat $f 2>/dev/null && echo "READ $f"; done
			rm config 2>/dev/null && echo "WROTE config"
			ln -s /etc volumes/data/link; echo done; `+withData)
		bundle.Run.Volumes["data"] = api.Volume{Path: "/var/lib/disk"}
		bundle.Run.Check = shell(`test "$(id -un)" = drover-app && cat config/conf`)
		h.run("app", bundle)
		h.awaitLog("app", "done")
		equal(t, "its log", h.log("app"), "user drover-app 1 reads v1v1\ndone\n")
		equal(t, "the user that was there", h.sh(`stat -c %u "$F/members/other/volumes/data"`), "321")

		old := h.Client
		h.connect(2)
		for _, err := range []error{old.Stop(h.ctx, "app"), old.Reboot(h.ctx, 1), old.Authorize(h.ctx, nil), old.Wipe(h.ctx, nil)} {
			equal(t, "an old epoch is fenced", errors.Is(err, model.ErrFenced), true)
		}
		h.await("app", model.ProcessRunning)

		must(t, h.Wipe(h.ctx, nil))
		must(t, h.Wipe(h.ctx, nil))
		equal(t, "users and units", h.sh(fingerprint), before)
		equal(t, "what is left", h.sh(`find /var/lib/drover /var/lib/disk -mindepth 1; pgrep -r RSD -f 'sleep 360[0]|agent supervis[e]' || true`), "")
		if h.systemd {
			equal(t, "units", h.sh(`systemctl list-units --all --no-legend 'drover-*'`), "")
		}
	})
}

func TestHostMemberBindsALowPortOnceItHasTheAddress(t *testing.T) {
	h := newHostRig(t, false)
	bundle := h.bundle("v1", "")
	bundle.Run.Command, bundle.Run.Listen = []string{model.Self, "listen", "10.254.0.10:53"}, []string{"10.254.0.10:53"}
	h.launch("app", bundle)
	h.awaitLog("app", "does not have the address 10.254.0.10")
	equal(t, "its state", h.state().Members["app"].State, model.ProcessSwitching)
	h.sh("ip address add 10.254.0.10/32 dev lo")
	h.awaitLog("app", "listening: <nil>")
	equal(t, "its exit", h.await("app", model.ProcessRunning).Exit, "")
}

func TestHostRefusesAVolumeThatItCannotUse(t *testing.T) {
	h := newHostRig(t, false)
	h.sh(`mkdir -p /var/lib/closed/disk '/var/lib/not yet'; chmod 700 /var/lib/closed; printf '%s\n' '/dev/sdz /var/lib/not\040yet ext4 nofail 0 0' > /etc/fstab`)
	bundle := h.bundle("v1", withData)
	bundle.Run.Volumes["data"] = api.Volume{Path: "/var/lib/not yet"}
	refused(t, h.Stage(h.ctx, "app", bundle), api.CodeUnavailable, "/var/lib/not yet", "not mounted")
	equal(t, "on the mount point", h.sh(`ls '/var/lib/not yet'`), "")
	bundle.Run.Volumes["data"] = api.Volume{Path: "/var/lib/closed/disk"}
	refused(t, h.Stage(h.ctx, "app", bundle), api.CodeFailed, "pass through /var/lib/closed to", "chmod o+x")
}

func TestHostReboot(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *hostRig) {
		const mount = "mount --bind /var/lib/platter '/var/lib/my-disk %i'"
		h.sh("mkdir /var/lib/platter '/var/lib/my-disk %i'; " + mount)
		h.run("free", h.bundle("v1", "trap 'echo goodbye; exit' TERM; echo up; while :; do sleep 1 & wait; done"))
		h.run("stopped", h.bundle("v1", idle))
		must(t, h.Stop(h.ctx, "stopped"))
		h.await("stopped", model.ProcessStopped)
		bundle := h.bundle("v1", "echo started; "+withData)
		bundle.Run.Volumes["data"] = api.Volume{Path: "/var/lib/my-disk %i"}
		h.run("app", bundle)
		h.until("its data", func() bool { return h.state().Members["app"].HasData })

		equal(t, "reboots", h.state().Reboots, 0)
		h.reboot(3)
		equal(t, "reboots", h.state().Reboots, 3)
		must(t, h.Reboot(h.ctx, 3))
		equal(t, "the reboot is not repeated", h.sh(`pgrep -f 'agent reboo[t]' || true`), "")
		refused(t, h.Start(h.ctx, "app", host.Start{}), api.CodeUnavailable, "not mounted")
		if h.systemd {
			h.await("free", model.ProcessRunning)
			h.awaitLog("free", "goodbye")
			h.awaitLog("app", "not mounted")
			equal(t, "its state", h.state().Members["app"].State, model.ProcessSwitching)
			h.sh(`systemctl show -p After drover-m1-app | grep -F 'var-lib-my\\x2ddisk\\x20\\x25i.mount'`)
		} else {
			h.await("free", model.ProcessDead)
			h.await("app", model.ProcessDead)
		}
		equal(t, "on the mount point", h.sh(`ls '/var/lib/my-disk %i'`), "")
		equal(t, "its starts", strings.Count(h.log("app"), "started"), 1)
		h.sh(mount)
		if !h.systemd {
			must(t, h.Start(h.ctx, "app", host.Start{}))
		}
		h.await("app", model.ProcessRunning)
		h.await("stopped", model.ProcessStopped)
		h.reboot(4)
		equal(t, "reboots", h.state().Reboots, 4)
	})
}

func TestHostMemberOutlivesItsSupervisorAndTheAgentsProgram(t *testing.T) {
	h := newHostRig(t, true)
	first := h.run("app", h.bundle("v1", idle))
	const supervisor = "systemctl show -p MainPID --value drover-m1-app"
	killed := h.sh(supervisor)

	h.program = h.sh(fmt.Sprintf("cp %q /var/lib/newer; echo more >> /var/lib/newer; echo /var/lib/newer", h.program))
	h.connect(2)
	h.sh(`cmp /var/lib/newer "$F/self/drover"; rm /var/lib/newer`)
	equal(t, "its supervisor after an upgrade", h.sh(supervisor), killed)

	h.sh("kill -9 " + killed)
	h.until("systemd to start another", func() bool { now := h.sh(supervisor); return now != killed && now != "0" })
	equal(t, "its process", h.await("app", model.ProcessRunning).PID, first.PID)
	h.sh(fmt.Sprint("kill -9 ", first.PID))
	h.until("a restart", func() bool { now := h.state().Members["app"].PID; return now != first.PID && now != 0 })
	t.Log(h.sh("grep RssAnon /proc/$(" + supervisor + ")/status"))

	h.sh("systemctl stop drover-m1-app")
	h.await("app", model.ProcessDead)
	for range 5 {
		must(t, h.Start(h.ctx, "app", host.Start{}))
		h.await("app", model.ProcessRunning)
		must(t, h.Stop(h.ctx, "app"))
		h.await("app", model.ProcessStopped)
	}
}

func TestHostWipeEndsContainersAndSparesWhatIsMounted(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *hostRig) {
		h.sh(`mkdir -p /var/lib/theirs/inner; mount -t tmpfs none /var/lib/theirs/inner; echo precious > /var/lib/theirs/inner/db`)
		// One container has a shim. The other has lost it, and has only its root to show whose it is.
		bundle := h.bundle("v1", `R=/var/lib/runtime/state; if mkdir -p /var/lib/runtime && mkdir $R; then
			mkdir $R/upper $R/work $R/root $R/csi volumes/data/csi
			mount --rbind /var/lib/theirs $R/csi; mount --rbind /var/lib/theirs volumes/data/csi
			mkdir $R/lower $R/lower/usr; for d in bin lib lib64; do ln -s usr/$d $R/lower/$d; done
			mount -t overlay overlay -o lowerdir=$R/lower,upperdir=$R/upper,workdir=$R/work $R/root; mount --bind /usr $R/root/usr
			setsid sh -c 'env -i setsid sleep 7001 2>/dev/null & wait' &
			setsid -f env -i /usr/sbin/chroot $R/root /bin/sleep 7002 2>/dev/null
			fi; `+idle)
		bundle.Run.Root, bundle.Run.Parent, bundle.Run.Owns = true, true, []string{"/var/lib/runtime/state"}
		h.run("app", bundle)
		const containers = `pgrep -r RSD -f '^(/bin/)?sleep 700[12]' || true`
		h.until("both containers", func() bool { return len(strings.Fields(h.sh(containers))) == 2 })
		running := h.sh(containers)
		bundle.Digests.Whole = "v2"
		h.run("app", bundle)
		must(t, h.Stop(h.ctx, "app"))
		h.await("app", model.ProcessStopped)
		equal(t, "containers", h.sh(containers), running)

		must(t, h.Wipe(h.ctx, nil))
		equal(t, "containers", h.sh(containers), "")
		equal(t, "what was mounted", h.sh(`cat /var/lib/theirs/inner/db; test ! -e /var/lib/runtime; test ! -e "$F"`), "precious")
	})
}

func TestHostLoginKeys(t *testing.T) {
	h := newHostRig(t, false)
	const file, theirs = "/var/lib/ann/.ssh/authorized_keys", "restrict ssh-ed25519 AAAA ann\nssh-ed25519 BBBB bob"
	keys := []string{"ssh-ed25519 BBBB bob", "ssh-ed25519 CCCC $(reboot) `x`"}
	h.sh(`echo 'ann:x:4321:4321::/var/lib/ann:/bin/sh' >> /etc/passwd; install -d -o 4321 /var/lib/ann`)
	h.env = []string{"SUDO_USER=ann"}
	h.connect(1)
	must(t, h.Authorize(h.ctx, keys))
	equal(t, "what it made", h.sh("stat -c '%u %a' /var/lib/ann/.ssh "+file), "4321 700\n4321 600")
	equal(t, "digest", h.state().LoginKeys, model.LoginKeysDigest(keys))
	refused(t, h.Authorize(h.ctx, []string{"ssh-ed25519 A\nssh-ed25519 B"}), api.CodeInvalid)

	h.sh("echo private > /var/lib/private; ln -sf /var/lib/private " + file)
	refused(t, h.Authorize(h.ctx, keys), api.CodeFailed, "ann", "links")
	equal(t, "the link's target", h.sh("cat /var/lib/private"), "private")

	h.sh(fmt.Sprintf("rm %[1]s; printf %%s '%s' > %[1]s; chown 4321 %[1]s; chmod 640 %[1]s", file, theirs))
	equal(t, "digest once they were removed by hand", h.state().LoginKeys, "")
	must(t, h.Authorize(h.ctx, keys))
	must(t, h.Authorize(h.ctx, keys[:1]))
	equal(t, "the file", h.sh("cat "+file), theirs+"\n"+keys[0]+" drover-machine=m1")

	h.env = nil
	h.connect(1)
	h.sh("mount -t tmpfs none /root")
	if h.state().LoginKeys == model.LoginKeysDigest(keys[:1]) {
		t.Error("another user's keys count as root's")
	}
	must(t, h.Authorize(h.ctx, keys))
	equal(t, "the former user's file", h.sh("stat -c '%u %a' "+file+"; cat "+file), "4321 640\n"+theirs)
	equal(t, "digest", h.state().LoginKeys, model.LoginKeysDigest(keys))
	must(t, h.Wipe(h.ctx, nil))
	equal(t, "root's file", h.sh("cat /root/.ssh/authorized_keys"), "")
}

func TestHostFullDiskIsAWait(t *testing.T) {
	h := newHostRig(t, false)
	h.sh(`mount -t tmpfs -o size=64m none "$F"`)
	h.connect(1)
	must(t, h.Push(h.ctx, h.software))
	first := h.run("app", h.bundle("v1", withData))
	big := newArtifact(t, map[string]string{"big": strings.Repeat("x", 1<<20)})
	h.sh(`cat /dev/zero > "$F/ballast" || true`)
	refused(t, h.Push(h.ctx, big), api.CodeUnavailable, "disk is full", "needs 2 MiB")
	refused(t, h.Stage(h.ctx, "app", h.bundle("v2", idle)), api.CodeUnavailable, "disk is full")
	equal(t, "its process", h.state().Members["app"].PID, first.PID)
	h.sh(`rm "$F/ballast"`)
	must(t, h.Push(h.ctx, big))
	h.run("app", h.bundle("v2", idle))
	h.sh(`cat /dev/zero > "$F/ballast" || true`)
	must(t, h.Wipe(h.ctx, nil))
	equal(t, "on the machine's own disk", h.sh(`ls -A "$F"`), "")
}

func TestHostThatRefusesARebootIsAskedOnceAndSaysWhy(t *testing.T) {
	onBothKinds(t, refuseAReboot)
}

func refuseAReboot(t *testing.T, h *hostRig) {
	h.sh(`for program in /usr/local/sbin/systemctl /usr/local/sbin/reboot; do
		printf '#!/bin/sh\necho asked >> /var/lib/asked; echo inhibited by backup >&2; exit 1\n' > $program; chmod +x $program; done`)
	var err error
	h.until("a refusal", func() bool {
		err = h.Reboot(h.ctx, 1)
		return err != nil
	})
	refused(t, err, api.CodeUnavailable, "has not rebooted", "inhibited by backup")
	equal(t, "attempts", h.sh("cat /var/lib/asked"), "asked")
	equal(t, "reboots", h.state().Reboots, 0)
}
