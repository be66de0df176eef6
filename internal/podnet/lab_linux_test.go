package podnet

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netns"

	"github.com/drover/drover/internal/testenv"
)

// A space is a network namespace with no name, which ends with the test.
type space struct {
	t      *testing.T
	handle netns.NsHandle
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onThread leaves the thread locked, so that it ends rather than be used again in another namespace.
func onThread(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- do()
	}()
	return <-result
}

func newSpace(t *testing.T) space {
	t.Helper()
	for _, tool := range []string{"ip", "bridge", "nft"} {
		_, err := exec.LookPath(tool)
		testenv.Need(t, err == nil, "the test needs "+tool)
	}
	s := space{t: t}
	err := onThread(func() (err error) { s.handle, err = netns.New(); return err })
	testenv.Need(t, err == nil, "network namespaces need root")
	t.Cleanup(func() { s.handle.Close() })
	s.run("ip link set lo up")
	return s
}

func (s space) inside(do func() error) error {
	return onThread(func() error {
		if err := netns.Set(s.handle); err != nil {
			return err
		}
		return do()
	})
}

func (s space) run(format string, args ...any) string {
	s.t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	var output []byte
	if err := s.inside(func() (err error) { output, err = exec.Command(words[0], words[1:]...).CombinedOutput(); return err }); err != nil {
		s.t.Fatalf("%v: %v: %s", words, err, output)
	}
	return string(output)
}

// attach joins a new space to this one, through which it reaches all else.
func (s space) attach(link, address, gateway string, mtu int) space {
	s.t.Helper()
	inner := newSpace(s.t)
	s.run("ip link add %s mtu %d up type veth peer eth0 mtu %[2]d netns /proc/%d/fd/%d", link, mtu, os.Getpid(), int(inner.handle))
	s.run("ip address add %s/24 dev %s", gateway, link)
	inner.run("ip address add %s/24 dev eth0", address)
	inner.run("ip link set eth0 up")
	inner.run("ip route add default via %s", gateway)
	return inner
}

// serve tells each client its address, and then echoes.
func (s space) serve(address string) {
	s.t.Helper()
	var listener net.Listener
	must(s.t, s.inside(func() (err error) { listener, err = net.Listen("tcp4", address); return err }))
	testenv.Serve(s.t, listener, func(conn net.Conn) {
		fmt.Fprintln(conn, conn.RemoteAddr().(*net.TCPAddr).IP)
		testenv.Echo(conn)
	})
}

func (s space) dial(address string, patience time.Duration) (conn net.Conn, err error) {
	err = s.inside(func() error { conn, err = net.DialTimeout("tcp4", address, patience); return err })
	return conn, err
}

// connect fails unless the server sees the client at an address.
func (s space) connect(address, seenAs string) net.Conn {
	s.t.Helper()
	conn, err := s.dial(address, 30*time.Second)
	must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	var seen string
	_, err = fmt.Fscanln(conn, &seen)
	if must(s.t, err); seen != seenAs {
		s.t.Fatalf("%s sees the client as %s, want %s", address, seen, seenAs)
	}
	return conn
}

// echo sends enough to need packets of the largest size.
func echo(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	data := make([]byte, 32<<10)
	_, err := conn.Write(data)
	must(t, err)
	_, err = io.ReadFull(conn, data)
	must(t, err)
}

// A host is a node with one pod.
type host struct {
	space
	pod    space
	config Config
	keeper *keeper
	log    *strings.Builder
}

func (h *host) write() {
	h.t.Helper()
	data, err := json.Marshal(h.config)
	must(h.t, err)
	must(h.t, os.WriteFile(h.keeper.path+".new", data, 0o600))
	must(h.t, os.Rename(h.keeper.path+".new", h.keeper.path))
}

// round returns what the keeper says that it changed.
func (h *host) round() string {
	h.t.Helper()
	h.write()
	h.log.Reset()
	must(h.t, h.inside(h.keeper.round))
	return h.log.String()
}

// newLab returns a router that knows no pod's address, and two hosts on subnets of their own.
// Host N is 192.0.N.2, and its pod 10.244.N.2.
func newLab(t *testing.T) (router space, a, b *host) {
	router = newSpace(t)
	must(t, router.inside(func() error { return turnOn(forwarding) }))
	router.serve(":7")
	peer := func(n int) Peer {
		return Peer{Address: fmt.Sprintf("192.0.%d.2", n), Range: netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", n))}
	}
	newHost := func(n, other int) *host {
		folder := t.TempDir()
		h := &host{space: router.attach(fmt.Sprint("host", n), peer(n).Address, fmt.Sprintf("192.0.%d.1", n), 1400), log: &strings.Builder{}}
		h.pod = h.attach("pod", fmt.Sprintf("10.244.%d.2", n), fmt.Sprintf("10.244.%d.1", n), 1350)
		h.pod.serve(":7")
		h.keeper = &keeper{path: filepath.Join(folder, "config"), folder: folder, log: log.New(h.log, "", 0)}
		h.config = Config{
			DNS: netip.MustParseAddr("10.96.0.10"), Pods: netip.MustParsePrefix("10.244.0.0/16"),
			Self: peer(n), Peers: []Peer{peer(other)}, Confined: true,
		}
		return h
	}
	return router, newHost(1, 2), newHost(2, 1)
}
