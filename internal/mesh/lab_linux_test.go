package mesh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

const patience = 90 * time.Second

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "agent" {
		os.Exit(Main(os.Args[3:]))
	}
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

// A space is a thread with a network and a /run of its own, which end with the test.
type space struct {
	t     testing.TB
	calls chan func()
	tid   int
}

func newSpace(t testing.TB) *space {
	t.Helper()
	_, errTool := exec.LookPath("ip")
	testenv.Need(t, errTool == nil, "the test needs ip")
	s := &space{t: t, calls: make(chan func())}
	go func() {
		runtime.LockOSThread()
		for call := range s.calls {
			call()
		}
	}()
	t.Cleanup(func() { close(s.calls) })
	err := s.inside(func() error {
		s.tid = unix.Gettid()
		if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS | unix.CLONE_NEWNET); err != nil {
			return err
		}
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return err
		}
		return unix.Mount("tmpfs", "/run", "tmpfs", 0, "")
	})
	testenv.Need(t, err == nil, "namespaces need root")
	s.run("ip link set lo up")
	return s
}

func (s *space) inside(do func() error) error {
	result := make(chan error)
	s.calls <- func() { result <- do() }
	return <-result
}

func (s *space) run(format string, args ...any) string {
	s.t.Helper()
	script := fmt.Sprintf(format, args...)
	var output []byte
	if err := s.inside(func() (err error) { output, err = exec.Command("sh", "-ec", script).CombinedOutput(); return err }); err != nil {
		s.t.Fatalf("%s: %v: %s", script, err, output)
	}
	return string(output)
}

// A lab is a router, which has a subnet for each host.
type lab struct {
	*space
	hosts int
}

func newLab(t testing.TB) *lab {
	l := &lab{space: newSpace(t)}
	tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
	testenv.Need(t, err == nil && tun.Close() == nil, "the test needs /dev/net/tun")
	l.run("echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding")
	return l
}

// A host has a key, and echoes on port 7. Host N is 192.0.N.2 to the router.
type host struct {
	*space
	folder Folder
	peer   model.Peer
}

func (l *lab) host() *host {
	l.t.Helper()
	l.hosts++
	h := &host{space: newSpace(l.t), folder: Folder(filepath.Join(l.t.TempDir(), "mesh"))}
	l.run("ip link add host%d up type veth peer eth0 netns %d; ip address add 192.0.%[1]d.1/24 dev host%[1]d", l.hosts, h.tid)
	h.run("ip address add 192.0.%d.2/24 dev eth0; ip link set eth0 addrgenmode none; ip link set eth0 up; ip route add default via 192.0.%[1]d.1", l.hosts)
	must(l.t, h.folder.MakeKey())
	h.peer = model.Peer{Node: fmt.Sprint("n", l.hosts), Key: h.facts().Key, Address: fmt.Sprintf("192.0.%d.2", l.hosts)}
	h.serve(":7", testenv.Echo)
	l.t.Cleanup(h.remove)
	return h
}

func (s *space) serve(address string, handle func(net.Conn)) {
	s.t.Helper()
	var listener net.Listener
	must(s.t, s.inside(func() (err error) { listener, err = net.Listen("tcp", address); return err }))
	testenv.Serve(s.t, listener, handle)
}

func (h *host) remove() {
	h.t.Helper()
	must(h.t, h.inside(func() error { return h.folder.Remove(context.Background()) }))
}

func (h *host) facts() (facts model.MeshFacts) {
	_ = h.inside(func() error { facts = h.folder.Facts(); return nil })
	return facts
}

// give does what an agent does.
func (h *host) give(mesh model.Mesh) error {
	return h.inside(func() error {
		program, err := os.Executable()
		if err := errors.Join(err, h.folder.Write(mesh), h.folder.Watch(program)); err != nil {
			return err
		}
		return h.folder.Await(context.Background(), model.Digest(mesh))
	})
}

func meshOf(carries bool, hosts ...*host) model.Mesh {
	mesh := model.Mesh{MeshSettings: model.MeshSettings{Port: 51820, Carries: carries}}
	for _, h := range hosts {
		mesh.Peers = append(mesh.Peers, h.peer)
	}
	return mesh
}

// join returns once each hears the others.
func join(carries bool, hosts ...*host) {
	t := hosts[0].t
	t.Helper()
	for _, h := range hosts {
		must(t, h.give(meshOf(carries, hosts...)))
	}
	for _, h := range hosts {
		eventually(t, h.peer.Node+" hears the others", func() bool { return len(h.facts().Silent) == 0 })
	}
}

// kill ends those that hold the locks, and returns the last one's PID.
func (h *host) kill(locks ...string) {
	h.t.Helper()
	for _, lock := range locks {
		var pid int
		must(h.t, h.inside(func() error {
			if pid = holder(lock); pid <= 0 {
				return errors.New("nothing holds " + lock)
			}
			return unix.Kill(pid, unix.SIGKILL)
		}))
		eventually(h.t, "it has ended", func() bool { return h.holder(lock) != pid })
	}
}

func (h *host) holder(lock string) (pid int) {
	_ = h.inside(func() error { pid = holder(lock); return nil })
	return pid
}

func (s *space) dial(address string, port int) (conn net.Conn) {
	s.t.Helper()
	must(s.t, s.inside(func() (err error) {
		conn, err = net.DialTimeout("tcp", net.JoinHostPort(address, fmt.Sprint(port)), patience)
		return err
	}))
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

// echo sends enough of a marker to need packets of the largest size.
func echo(t testing.TB, conn net.Conn, marker string) {
	t.Helper()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	data := []byte(strings.Repeat(marker, 2000))
	_, err := conn.Write(data)
	must(t, err)
	_, err = io.ReadFull(conn, data)
	must(t, err)
}

// A capture holds all that has passed the router.
type capture struct {
	socket int
	data   []byte
}

func (l *lab) capture() *capture {
	l.t.Helper()
	const allProtocols = 0x0300 // ETH_P_ALL, in the network's order.
	c := &capture{}
	must(l.t, l.inside(func() (err error) {
		if c.socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, allProtocols); err != nil {
			return err
		}
		return unix.SetsockoptInt(c.socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20)
	}))
	l.t.Cleanup(func() { unix.Close(c.socket) })
	return c
}

func (c *capture) shows(marker string) bool {
	for buffer := make([]byte, 1<<17); ; {
		n, err := unix.Read(c.socket, buffer)
		if err != nil {
			return bytes.Contains(c.data, []byte(marker))
		}
		c.data = append(c.data, buffer[:n]...)
	}
}
