package mesh

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/drover/drover/internal/model"
)

// BenchmarkThroughput sends one TCP stream between two hosts, by turns over their plain link and through the mesh.
func BenchmarkThroughput(b *testing.B) {
	const size, port = 512 << 20, 5001
	l := newLab(b)
	from, to := l.host(), l.host()
	to.serve(fmt.Sprint(":", port), func(conn net.Conn) { _, _ = io.CopyN(io.Discard, conn, size) })
	spent, block := map[bool]time.Duration{}, make([]byte, 1<<20)
	for b.Loop() {
		for _, carries := range []bool{false, true} {
			join(carries, from, to)
			conn, began := from.dial(to.peer.Address, port), time.Now()
			for range size / len(block) {
				_, err := conn.Write(block)
				must(b, err)
			}
			_, err := io.Copy(io.Discard, conn)
			must(b, err)
			spent[carries] += time.Since(began)
		}
	}
	for carries, name := range map[bool]string{false: "plain", true: "mesh"} {
		b.ReportMetric(float64(b.N)*size*8/1e6/spent[carries].Seconds(), name+"-Mbit/s")
	}
	b.ReportMetric(float64(spent[false])/float64(spent[true]), "mesh/plain")
	b.Logf("by the kernel: %t", from.facts().Kernel)
}

// BenchmarkAddPeer is what one machine does when a node joins a mesh of 20, and one of 200.
func BenchmarkAddPeer(b *testing.B) {
	l, sizes := newLab(b), []int{20, 200}
	hosts, meshes, keepers, spent := map[int]*host{}, map[int]model.Mesh{}, map[int]int{}, map[int]time.Duration{}
	for _, size := range sizes {
		hosts[size] = l.host()
		mesh := meshOf(true, hosts[size])
		for i := range size {
			key, err := wgtypes.GeneratePrivateKey()
			must(b, err)
			mesh.Peers = append(mesh.Peers, model.Peer{Node: fmt.Sprint("p", i), Key: key.PublicKey().String(), Address: fmt.Sprint("10.9.0.", i+1)})
		}
		must(b, hosts[size].give(mesh))
		meshes[size], keepers[size] = mesh, hosts[size].holder(keeperLock)
	}
	for b.Loop() {
		for _, size := range sizes {
			without := meshes[size]
			without.Peers = without.Peers[:size]
			must(b, hosts[size].give(without))
			began := time.Now()
			must(b, hosts[size].give(meshes[size]))
			spent[size] += time.Since(began)
		}
	}
	for _, size := range sizes {
		if hosts[size].holder(keeperLock) != keepers[size] {
			b.Fatal("a keeper was restarted")
		}
		b.ReportMetric(spent[size].Seconds()*1000/float64(b.N), fmt.Sprintf("ms/%d-nodes", size))
	}
	b.ReportMetric(float64(spent[200])/float64(spent[20]), "ratio")
}
