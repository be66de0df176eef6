package podnet

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestPodsKeepTheirAddressesAcrossARouter(t *testing.T) {
	_, a, b := newLab(t)
	a.round()
	b.round()
	echo(t, a.pod.connect("10.244.2.2:7", "10.244.1.2"))
	echo(t, b.pod.connect("10.244.1.2:7", "10.244.2.2"))
	echo(t, a.connect("10.244.2.2:7", "10.244.1.0"))
	echo(t, a.pod.connect("192.0.2.1:7", "192.0.1.2"))
	a.serve("10.96.0.10:53")
	echo(t, a.pod.connect("10.96.0.10:53", "10.244.1.2"))

	cni, err := os.ReadFile(cniFile(a.keeper.folder))
	if must(t, err); !strings.Contains(string(cni), `"mtu": 1350`) || !strings.Contains(string(cni), "10.244.1.0/24") {
		t.Errorf("the CNI settings are %s", cni)
	}
}

func TestARestartChangesNothing(t *testing.T) {
	_, a, b := newLab(t)
	a.round()
	b.round()
	inner, outer := a.pod.connect("10.244.2.2:7", "10.244.1.2"), a.pod.connect("192.0.2.1:7", "192.0.1.2")
	a.keeper = &keeper{path: a.keeper.path, folder: a.keeper.folder, log: a.keeper.log, warned: true}
	if changes := a.round(); changes != "" {
		t.Errorf("it did this:\n%s", changes)
	}
	// So many peers need several sets.
	a.config.Pods = netip.MustParsePrefix("10.240.0.0/12")
	for n := range peersInSet {
		pods := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 248 + byte(n>>8), byte(n)}), 24)
		a.config.Peers = append(a.config.Peers, Peer{Address: fmt.Sprintf("198.18.%d.%d", n>>8, n&255), Range: pods})
	}
	a.round()
	if changes := a.round(); changes != "" {
		t.Errorf("with more peers it did this again:\n%.500s", changes)
	}
	echo(t, inner)
	echo(t, outer)
}

func TestDriftIsRepaired(t *testing.T) {
	_, a, b := newLab(t)
	a.round()
	b.round()
	a.serve("10.96.0.10:53")
	for _, damage := range []string{
		"ip link delete drover.vx", "ip link set drover.vx down", "ip link set drover.vx address 02:00:00:00:00:01",
		"ip address flush dev drover.vx", "ip route delete 10.244.2.0/24", "ip neighbour delete 10.244.2.0 dev drover.vx",
		"bridge fdb replace 0e:d7:0a:f4:02:00 dev drover.vx dst 192.0.2.9 self", "ip address delete 10.96.0.10/32 dev lo",
		"nft flush ruleset", "nft flush chain ip drover leaving",
	} {
		t.Log(damage)
		a.run("%s", damage)
		a.round()
		echo(t, b.pod.connect("10.244.1.2:7", "10.244.2.2"))
		echo(t, a.pod.connect("192.0.2.1:7", "192.0.1.2"))
		echo(t, a.pod.connect("10.96.0.10:53", "10.244.1.2"))
	}
}

func TestOnlyPeersEnterTheTunnel(t *testing.T) {
	router, a, b := newLab(t)
	a.round()
	b.round()
	// The first host's range passes to another, and the first goes on sending.
	heir := router.attach("host3", "192.0.3.2", "192.0.3.1", 1400)
	a.config.Self.Address = "192.0.3.2"
	a.write()
	must(t, heir.inside(a.keeper.round))
	b.config.Peers[0].Address = "192.0.3.2"
	b.round()
	echo(t, heir.connect("10.244.2.2:7", "10.244.1.0"))

	received := func() string { return strings.Fields(strings.Split(b.run("ip -s link show drover.vx"), "\n")[3])[1] }
	b.config.Peers = nil
	b.round()
	before := received()
	if _, err := a.pod.dial("10.244.2.2:7", 200*time.Millisecond); err == nil || received() != before {
		t.Errorf("a former peer got through: %v", err)
	}
	if left := b.run("ip route show dev drover.vx") + b.run("bridge fdb show dev drover.vx"); left != "" {
		t.Errorf("this is left of it: %s", left)
	}
}

func TestCleanupTakesOnlyItsOwn(t *testing.T) {
	_, a, _ := newLab(t)
	a.run("nft add table ip theirs")
	a.run("ip address add 10.96.0.11/32 dev lo")
	a.run("ip link add theirs type vxlan id 7 dstport 4789")
	state := func() string {
		return a.run("ip -4 -o address") + a.run("ip -br link show type vxlan") + a.run("ip -br link show type bridge") + a.run("ip route") + a.run("nft list ruleset")
	}
	before := state()
	a.round()
	a.run("ip link add drover0 type bridge")
	for range 2 {
		must(t, a.inside(func() error { return cleanUp(a.keeper.folder) }))
	}
	if after := state(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	if _, err := os.Stat(cniFile(a.keeper.folder)); err == nil {
		t.Error("the CNI settings are left")
	}
}

func TestHealthFollowsAReload(t *testing.T) {
	const health = "127.0.0.1:80"
	_, a, _ := newLab(t)
	a.write()
	ctx, stop := context.WithCancel(t.Context())
	reload, ended := make(chan os.Signal, 1), make(chan error)
	go func() { ended <- a.inside(func() error { return a.keeper.run(ctx, health, reload) }) }()
	defer func() { stop(); must(t, <-ended) }()
	await := func(text string) {
		t.Helper()
		var answer []byte
		for began := time.Now(); !strings.Contains(string(answer), text); time.Sleep(10 * time.Millisecond) {
			if time.Since(began) > 30*time.Second {
				t.Fatalf("it answers %q, want %q", answer, text)
			}
			if conn, err := a.dial(health, time.Second); err == nil {
				fmt.Fprint(conn, "GET /healthz HTTP/1.0\r\n\r\n")
				answer, _ = io.ReadAll(conn)
				conn.Close()
			}
		}
	}
	await("200 OK")
	a.config.Self.Address = "192.0.1.9"
	a.write()
	reload <- syscall.SIGHUP
	await("no network interface has the node's address 192.0.1.9")
}

func TestAFirewallThatDropsForwardedPacketsIsNamed(t *testing.T) {
	_, a, b := newLab(t)
	b.round()
	a.run("nft add table ip filter")
	a.run("nft add chain ip filter FORWARD { type filter hook forward priority 0 ; policy drop ; }")
	if a.round(); !strings.Contains(*a.keeper.warning.Load(), "chain FORWARD in table filter") {
		t.Errorf("the warning is %q", *a.keeper.warning.Load())
	}
	a.run(`nft add rule ip filter FORWARD iifname "drover*" accept`)
	a.run(`nft add rule ip filter FORWARD oifname "drover*" accept`)
	if a.round(); *a.keeper.warning.Load() != "" {
		t.Errorf("after the remedy the warning is %q", *a.keeper.warning.Load())
	}
	echo(t, a.pod.connect("10.244.2.2:7", "10.244.1.2"))
}
