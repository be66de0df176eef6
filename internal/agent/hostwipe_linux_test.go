//go:build e2e

package agent

import (
	"testing"

	"github.com/drover/drover/api"
)

func TestHostWipeSparesAContainerWithAMembersNumber(t *testing.T) {
	h := newHostRig(t, false)
	contain := func(user, seconds string) {
		h.sh("setsid -f /usr/sbin/chroot --userspec=" + user + ":" + user + " /var/lib/box /bin/sleep " + seconds + " >/dev/null 2>&1")
		h.until("the container", func() bool { return h.sh("pgrep -u "+user+" -fx '/bin/sleep "+seconds+"' || true") != "" })
	}
	h.sh(`mkdir -p /var/lib/box/usr; mount --bind /usr /var/lib/box/usr; for d in bin lib lib64; do ln -s usr/$d /var/lib/box/$d; done`)
	contain("899", "7003")
	h.run("app", h.bundle("v1", idle))
	equal(t, "the member's user", h.sh("id -u drover-app"), "898")
	contain("898", "7004")
	must(t, h.Wipe(h.ctx, nil))
	equal(t, "containers", h.sh(`pgrep -c -r RSD -f '^/bin/sleep 700[34]' || true`), "2")
}

func TestHostWipeDetachesKeysWithoutTheFolder(t *testing.T) {
	h := newHostRig(t, false)
	must(t, h.Authorize(h.ctx, []string{"ssh-ed25519 BBBB bob"}))
	h.sh(`rm -r "$F"`)
	must(t, h.Wipe(h.ctx, nil))
	equal(t, "root's keys", h.sh("cat /root/.ssh/authorized_keys"), "")
}

func TestHostOwnsNothingOnADiskThatItHasNotSeen(t *testing.T) {
	h := newHostRig(t, false)
	h.sh(`mkdir -p /var/lib/late /var/lib/platter/bin; echo precious > /var/lib/platter/bin/theirs; touch /etc/systemd/system/var-lib-late.mount`)
	bundle := h.bundle("v1", idle)
	bundle.Run.Owns = []string{"/var/lib/late/bin"}
	refused(t, h.Stage(h.ctx, "app", bundle), api.CodeUnavailable, "/var/lib/late/bin", "not mounted")
	h.sh(`ln -sf /dev/null /etc/systemd/system/var-lib-late.mount`)
	must(t, h.Stage(h.ctx, "app", bundle))
	h.sh(`mount --bind /var/lib/platter /var/lib/late`)
	must(t, h.Wipe(h.ctx, nil))
	equal(t, "on the disk", h.sh("cat /var/lib/late/bin/theirs"), "precious")
}
