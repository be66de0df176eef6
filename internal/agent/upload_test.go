package agent

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/host"
)

// A wire counts what the client sends, and delays it by a round trip with a bounded amount on the way.
type wire struct {
	net.Conn
	roundTrip time.Duration
	sent      atomic.Int64
	// stallAt, unless zero, is the count of bytes from which nothing gets through.
	stallAt int64
	queue   chan packet
	closed  context.Context
}

type packet struct {
	data []byte
	due  time.Time
}

// sshWindow is what OpenSSH lets be on the way in one channel.
const sshWindow, packetSize = 2 << 20, 32 << 10

func (w *wire) Write(data []byte) (int, error) {
	if total := w.sent.Add(int64(len(data))); w.stallAt > 0 && total > w.stallAt {
		<-w.closed.Done()
		return 0, io.ErrClosedPipe
	}
	if w.roundTrip == 0 {
		return w.Conn.Write(data)
	}
	for chunk := range slices.Chunk(data, packetSize) {
		select {
		case w.queue <- packet{slices.Clone(chunk), time.Now().Add(w.roundTrip)}:
		case <-w.closed.Done():
			return 0, io.ErrClosedPipe
		}
	}
	return len(data), nil
}

func (w *wire) deliver() {
	for {
		select {
		case next := <-w.queue:
			time.Sleep(time.Until(next.due))
			_, _ = w.Conn.Write(next.data)
		case <-w.closed.Done():
			return
		}
	}
}

// over serves a machine in this process. A frame's header takes a place in the queue too.
func (w *wire) over(tb testing.TB, m machine) *host.Client {
	near, far := net.Pipe()
	w.Conn, w.queue, w.closed = near, make(chan packet, 2*sshWindow/packetSize), tb.Context()
	var served sync.WaitGroup
	served.Go(w.deliver)
	served.Go(func() { _ = host.Serve(far, func(claim host.Claim) host.Agent { return agent{m, claim} }) })
	client := host.NewClient(w, host.Claim{Cluster: "c1", Epoch: 1}, nil)
	tb.Cleanup(func() {
		client.Close()
		served.Wait()
	})
	return client
}

func TestASharedArtifactIsSentOnce(t *testing.T) {
	const size = 4 << 20
	artifact, link := newArtifact(t, map[string]string{"big": strings.Repeat("x", size)}), &wire{}
	m := machine{dir: t.TempDir()}
	client := link.over(t, m)
	faults := make(chan error)
	for range 4 {
		go func() { faults <- client.Push(t.Context(), artifact) }()
	}
	for range 4 {
		must(t, <-faults)
	}
	equal(t, "sent less than twice", link.sent.Load() < 2*size, true)
	equal(t, "digest", digested(t, m.artifact(artifact.Digest)).Digest, artifact.Digest)
}

func TestAFarHostGetsItCompressed(t *testing.T) {
	const size = 4 << 20
	artifact, link := newArtifact(t, map[string]string{"big": strings.Repeat("x", size)}), &wire{roundTrip: 30 * time.Millisecond}
	must(t, link.over(t, machine{dir: t.TempDir()}).Push(t.Context(), artifact))
	equal(t, "compressed", link.sent.Load() < size/10, true)
}

func TestACutUploadLeavesNothing(t *testing.T) {
	r := newRig(t)
	self, err := os.ReadFile(runningProgram)
	must(t, err)
	artifact := newArtifact(t, map[string]string{"big": string(self)})
	incoming := func() bool {
		return slices.ContainsFunc(names(t, r.machine().path(artifactsDir)), func(name string) bool { return strings.HasPrefix(name, incomingPrefix) })
	}
	client, pushed := (&wire{stallAt: 1 << 20}).over(t, r.machine()), make(chan error)
	go func() { pushed <- client.Push(r.ctx, artifact) }()
	r.until("the upload to begin", incoming)
	client.Close()
	equal(t, "the connection broke", host.Broken(<-pushed), true)
	r.until("it to be cleared away", func() bool { return !incoming() })

	// An agent that is killed leaves that to the next.
	must(t, os.Mkdir(r.machine().artifact(incomingPrefix+"1"), 0o700))
	r.connect(2)
	equal(t, "left", incoming(), false)
}

// BenchmarkPush sends this program.
func BenchmarkPush(b *testing.B) {
	self, err := os.ReadFile(runningProgram)
	artifact := host.Artifact{Dir: b.TempDir()}
	if err == nil {
		err = os.WriteFile(artifact.Dir+"/program", slices.Repeat(self, 4), 0o700)
	}
	if err == nil {
		artifact.Digest, err = host.TreeDigest(artifact.Dir)
	}
	if err != nil {
		b.Fatal(err)
	}
	for _, roundTrip := range []time.Duration{0, 100 * time.Millisecond} {
		b.Run(roundTrip.String(), func(b *testing.B) {
			b.SetBytes(int64(4 * len(self)))
			for b.Loop() {
				link := &wire{roundTrip: roundTrip}
				if err := link.over(b, machine{dir: b.TempDir()}).Push(b.Context(), artifact); err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(link.sent.Load())/float64(4*len(self)), "sent/byte")
			}
		})
	}
}
