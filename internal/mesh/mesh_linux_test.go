package mesh

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

// hostState leaves out what the kernel changes by itself as a link comes up.
const hostState = `ip -o link | cut -d: -f2; ip -o address; ip rule; ip -6 rule; ip -4 route show table all; ls -A /run; grep . /proc/sys/net/ipv4/conf/*/rp_filter`

func TestAConnectionMovesInAndOutAndTheHostIsLeftAsItWas(t *testing.T) {
	for _, filter := range []int{0, 1} {
		t.Run(fmt.Sprint("rp_filter=", filter), func(t *testing.T) {
			l := newLab(t)
			a, b := l.host(), l.host()
			for _, h := range []*host{a, b} {
				h.run("echo %d >/proc/sys/net/ipv4/conf/all/rp_filter", filter)
			}
			wire, conn := l.capture(), a.dial(b.peer.Address, 7)
			before := a.run(hostState)
			says := func(marker string, plain bool) {
				t.Helper()
				if echo(t, conn, marker); wire.shows(marker) != plain {
					t.Fatalf("%s is seen on the wire: %t", marker, !plain)
				}
			}
			join(false, a, b)
			says("linked-", true)
			must(t, a.give(meshOf(true, a, b)))
			says("one-way-", true)
			must(t, b.give(meshOf(true, a, b)))
			says("both-ways-", false)
			join(false, a, b)
			says("moved-out-", true)
			a.remove()
			if says("removed-", true); a.run(hostState) != before || a.folder.Exists() {
				t.Errorf("the host was\n%s\nand is\n%s", before, a.run(hostState))
			}
		})
	}
}

func TestNothingIsSentInClearWhileTheTunnelIsDown(t *testing.T) {
	l := newLab(t)
	a, b := l.host(), l.host()
	join(true, a, b)
	wire, conn := l.capture(), a.dial(b.peer.Address, 7)
	tryUDP := func() {
		_ = a.inside(func() error {
			conn, err := net.Dial("udp", b.peer.Address+":7")
			if err == nil {
				defer conn.Close()
				_, err = conn.Write([]byte("secret-"))
			}
			return err
		})
	}
	for _, harm := range []string{"true", "ip link set " + Device + " down", "ip link delete " + Device} {
		a.kill(watcherLock, keeperLock)
		a.run("%s", harm)
		if tryUDP(); a.facts().Digest != "" || !a.facts().Carries {
			t.Errorf("with no keeper the facts are %+v", a.facts())
		}
		must(t, a.give(meshOf(true, a, b)))
		echo(t, conn, "secret-")
	}
	// These it gets over by itself.
	a.kill(keeperLock)
	echo(t, conn, "secret-")
	a.run("ip link delete %s", Device)
	echo(t, conn, "secret-")
	// A peer that has just left is not reached the plain way either.
	must(t, a.give(meshOf(true, a)))
	if tryUDP(); wire.shows("secret-") {
		t.Error("clear text was sent")
	}
	if a.remove(); !func() bool { tryUDP(); return wire.shows("secret-") }() {
		t.Error("the capture would not have shown it")
	}
}

func TestPeersComeAndGoBesideAConnection(t *testing.T) {
	l := newLab(t)
	a, b, c := l.host(), l.host(), l.host()
	join(true, a, b)
	conn, keeper := a.dial(b.peer.Address, 7), a.holder(keeperLock)
	must(t, a.give(meshOf(true, a, b, c)))
	if silent := a.facts().Silent; len(silent) != 1 || silent[0] != c.peer.Node {
		t.Errorf("silent are %v", silent)
	}
	join(true, a, b, c)
	echo(t, c.dial(a.peer.Address, 7), "new-")
	join(true, a, b)
	if echo(t, conn, "old-"); a.holder(keeperLock) != keeper {
		t.Error("the keeper was restarted")
	}
}

func TestPrivateAddressesAreReachedByOutwardOnes(t *testing.T) {
	for _, form := range []string{"10.%d.0.2", "fd00:%d::2"} {
		t.Run(form, func(t *testing.T) {
			l := newLab(t)
			a, b := l.host(), l.host()
			for i, h := range []*host{a, b} {
				h.peer.Outward, h.peer.Address, h.peer.Network = h.peer.Address, fmt.Sprintf(form, i+1), h.peer.Node
				h.run("ip address add %s dev eth0", h.peer.Address)
			}
			join(true, a, b)
			conn := a.dial(b.peer.Address, 7)
			echo(t, conn, "before-")

			b.run("ip address add 192.0.2.9/24 dev eth0; echo 1 >/proc/sys/net/ipv4/conf/eth0/promote_secondaries; ip address delete 192.0.2.2/24 dev eth0")
			b.peer.Outward = "192.0.2.9"
			join(true, a, b)
			echo(t, conn, "after-")
		})
	}
}

func TestTheTunnelHasTheNodesAddressAndASmallerMTU(t *testing.T) {
	l := newLab(t)
	a, b := l.host(), l.host()
	a.peer.Outward, a.peer.Address, a.peer.Network = a.peer.Address, "10.1.0.2", "far"
	a.run("ip address add 10.1.0.2 dev eth0")
	join(true, a, b)
	if held := a.run("ip -4 -o address show dev %s", Device); !strings.Contains(held, "10.1.0.2/32") {
		t.Errorf("the tunnel has %s", held)
	}
	if link := a.run("ip -o link show %s", Device); !strings.Contains(link, "mtu 1420") {
		t.Errorf("the tunnel is %s", link)
	}
}

func TestTheKernelEncryptsIfItCan(t *testing.T) {
	l := newLab(t)
	a := l.host()
	can := l.run("if ip link add trial type wireguard 2>/dev/null; then echo yes; fi") != ""
	must(t, a.give(meshOf(true, a)))
	if t.Logf("the kernel has WireGuard: %t", can); a.facts().Kernel != can {
		t.Errorf("the facts are %+v", a.facts())
	}
}

func TestSSHOutlastsABrokenMesh(t *testing.T) {
	l := newLab(t)
	a, b := l.host(), l.host()
	b.peer.LoginPort = 2222
	join(true, a, b)
	b.kill(watcherLock, keeperLock)
	for _, port := range []int{22, 2222} {
		b.serve(fmt.Sprint(":", port), testenv.Echo)
		echo(t, a.dial(b.peer.Address, port), "login-")
	}
}

func TestOneHostsSSHPortIsCarriedOnTheOthers(t *testing.T) {
	l := newLab(t)
	a, b, c := l.host(), l.host(), l.host()
	c.peer.LoginPort = 2222
	join(true, a, b, c)
	wire := l.capture()
	b.serve(":2222", testenv.Echo)
	for _, from := range []*host{a, c} {
		if echo(t, from.dial(b.peer.Address, 2222), "secret-"); wire.shows("secret-") {
			t.Fatalf("%s and %s talked in clear", from.peer.Node, b.peer.Node)
		}
	}
	if join(true, a, b); strings.Contains(a.run("ip rule"), "2222") {
		t.Error("a rule outlasts its peer")
	}
}

func TestMembersWaitForTheMeshAfterABoot(t *testing.T) {
	l := newLab(t)
	a, b := l.host(), l.host()
	must(t, a.inside(a.folder.Lacking))
	must(t, a.folder.Write(meshOf(true, a, b)))
	if a.inside(a.folder.Lacking) == nil {
		t.Error("a member could start before any route was there")
	}
	must(t, a.give(meshOf(true, a, b)))
	must(t, a.inside(a.folder.Lacking))
}

func TestFaultsAreNamed(t *testing.T) {
	l := newLab(t)
	a, b := l.host(), l.host()
	refused := func(mesh model.Mesh, want string) {
		t.Helper()
		if err := a.give(mesh); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	var taken net.PacketConn
	must(t, a.inside(func() (err error) { taken, err = net.ListenPacket("udp", ":51820"); return err }))
	refused(meshOf(true, a, b), "the UDP port 51820 is in use")
	taken.Close()
	refused(meshOf(true, b), "key is not among")
	a.run("ip address add %s dev lo", b.peer.Address)
	refused(meshOf(false, a, b), "subnets that do not overlap")
	a.run("ip address delete %s/32 dev lo", b.peer.Address)
	join(true, a, b)

	// A change that fails leaves traffic flowing, and shows that its undo has work to do.
	moved := meshOf(true, a, b)
	moved.Port = 4500
	must(t, a.inside(func() (err error) { taken, err = net.ListenPacket("udp", ":4500"); return err }))
	defer taken.Close()
	refused(moved, "the UDP port 4500 is in use")
	if echo(t, a.dial(b.peer.Address, 7), "still-"); a.facts().Digest != "" {
		t.Errorf("the facts are %+v", a.facts())
	}
	join(true, a, b)
}

func TestOnlyRootCanReadTheKey(t *testing.T) {
	l := newLab(t)
	a, b := l.host(), l.host()
	join(true, a, b)
	key, err := os.ReadFile(a.folder.path(keyName))
	must(t, err)
	if must(t, a.folder.MakeKey()); a.facts().Key != a.peer.Key {
		t.Error("the key was made again")
	}
	if open := a.run("find %s /run/* ! -type d -perm /077", a.folder); open != "" {
		t.Errorf("others can use %s", open)
	}
	if holders := a.run("grep -rlF '%s' %s %s", strings.TrimSpace(string(key)), a.folder, runDir); holders != a.folder.path(keyName)+"\n" {
		t.Errorf("the key is in %s", holders)
	}
}
