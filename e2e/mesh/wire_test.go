//go:build e2e && linux

package mesh_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/sandbox"
)

// marker is what pods say to each other. The other kinds have TLS.
const marker = "plain-text-between-pods"

// A wire is the bridge between a test's hosts, and what has crossed it.
type wire struct {
	t      testing.TB
	bridge *os.File

	mu sync.Mutex
	// plain describes, by source and destination, the IPv4 packets that are not the mesh's.
	plain     map[[2]netip.Addr][]string
	tunnelled int
	marked    int
}

// tap watches the bridge of the host's network, from now on.
func tap(t testing.TB, host *sandbox.Host) *wire {
	t.Helper()
	running, err := host.Processes(t.Context())
	harness.Must(t, err)
	w := &wire{t: t, plain: map[[2]netip.Addr][]string{}}
	w.bridge, err = os.Open(fmt.Sprintf("/proc/%d/ns/net", running.Keeper))
	harness.Must(t, err)
	var socket int
	harness.Must(t, w.inside(func() (err error) {
		const allProtocols = 0x0300 // ETH_P_ALL, in the network's order.
		if socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, allProtocols); err != nil {
			return err
		}
		return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20)
	}))
	packets := os.NewFile(uintptr(socket), "tap")
	t.Cleanup(func() { _, _ = packets.Close(), w.bridge.Close() })
	go func() {
		for buffer := make([]byte, 1<<17); ; {
			n, err := packets.Read(buffer)
			if err != nil {
				return
			}
			w.note(buffer[:n])
		}
	}()
	return w
}

// inside leaves the thread locked, so that it ends rather than be used again in another namespace.
func (w *wire) inside(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Setns(int(w.bridge.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			err = do()
		}
		result <- err
	}()
	return <-result
}

func (w *wire) note(packet []byte) {
	const plainHeader, header = 0x45, 20
	if len(packet) < header+8 || packet[0] != plainHeader {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if bytes.Contains(packet, []byte(marker)) {
		w.marked++
	}
	switch protocol := packet[9]; {
	case protocol == unix.IPPROTO_UDP && binary.BigEndian.Uint16(packet[header+2:]) == api.DefaultMeshPort:
		w.tunnelled++
	case protocol == unix.IPPROTO_UDP || protocol == unix.IPPROTO_TCP:
		ends := [2]netip.Addr{netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:]))}
		w.plain[ends] = append(w.plain[ends], fmt.Sprintf("%s %v: %d bytes, % x",
			time.Now().Format(harness.Clock), ends, len(packet), packet[header:min(len(packet), header+14)]))
	}
}

func (w *wire) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.plain)
	w.tunnelled, w.marked = 0, 0
}

// seen counts the packets that took the tunnel and those with the marker, and lists those between nodes that went outside.
func (w *wire) seen(nodes []api.NodeStatus) (tunnelled int, plain []string, marked int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	isNode := func(address netip.Addr) bool {
		return slices.ContainsFunc(nodes, func(node api.NodeStatus) bool { return node.Address == address.String() })
	}
	for ends, packets := range w.plain {
		if isNode(ends[0]) && isNode(ends[1]) {
			plain = append(plain, packets...)
		}
	}
	return w.tunnelled, plain, w.marked
}

// requireSealed fails unless the nodes have talked, and only through the mesh.
func (w *wire) requireSealed(nodes []api.NodeStatus) {
	w.t.Helper()
	if tunnelled, plain, marked := w.seen(nodes); tunnelled == 0 || len(plain) > 0 || marked > 0 {
		w.t.Fatalf("%d packets took the tunnel, %d show the marker, and %d went outside:\n%s",
			tunnelled, marked, len(plain), strings.Join(plain[:min(len(plain), 20)], "\n"))
	}
}

// filter replaces the test's rules in one family's forward chain.
func (w *wire) filter(family, rules string) {
	w.t.Helper()
	command := exec.Command("nft", "-f", "-")
	command.Stdin = strings.NewReader(fmt.Sprintf(
		"table %[1]s test\ndelete table %[1]s test\ntable %[1]s test {\nchain forward {\ntype filter hook forward priority 0\n%s\n}\n}\n", family, rules))
	var output []byte
	if err := w.inside(func() (err error) { output, err = command.CombinedOutput(); return err }); err != nil {
		w.t.Fatalf("nft: %v: %s", err, output)
	}
}
