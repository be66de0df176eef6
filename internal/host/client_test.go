package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A fakeAgent has only the calls that these tests make.
type fakeAgent struct {
	Agent
	stop func(context.Context) error
	dial func() net.Conn
}

func (f fakeAgent) Stop(ctx context.Context, _ string) error { return f.stop(ctx) }

func (f fakeAgent) Dial(context.Context, string) (net.Conn, error) { return f.dial(), nil }

func (f fakeAgent) Logs(ctx context.Context, _ string, _ int, _ bool) (func(io.Writer) error, error) {
	return func(to io.Writer) error {
		_, err := to.Write([]byte("x"))
		<-ctx.Done()
		return err
	}, nil
}

// serveFake returns the client's end of a connection.
func serveFake(t *testing.T, fake fakeAgent) net.Conn {
	t.Helper()
	near, far := net.Pipe()
	served := make(chan error)
	go func() { served <- Serve(far, func(Claim) Agent { return fake }) }()
	t.Cleanup(func() {
		near.Close()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return near
}

func TestErrorsKeepTheirType(t *testing.T) {
	var fault error
	client := NewClient(serveFake(t, fakeAgent{stop: func(context.Context) error { return fault }}), Claim{}, nil)
	for _, sentinel := range []error{model.ErrFenced, ErrNoFolder} {
		fault = fmt.Errorf("stopping: %w", sentinel)
		if err := client.Stop(t.Context(), "app"); !errors.Is(err, sentinel) {
			t.Errorf("got %v, want %v", err, sentinel)
		}
	}
	fault = fmt.Errorf("stopping: %w", api.Errorf(api.CodeFailed, "no room").WithRemedy("Make some."))
	got := api.AsError(client.Stop(t.Context(), "app"))
	if got.Code != api.CodeFailed || got.Message != "stopping: no room" || got.Remedy != "Make some." {
		t.Errorf("got %#v", got)
	}
}

// A frozenPeer neither reads nor writes, and closing it interrupts nothing.
type frozenPeer struct{ thaw chan struct{} }

func (f frozenPeer) Read([]byte) (int, error)  { <-f.thaw; return 0, io.EOF }
func (f frozenPeer) Write([]byte) (int, error) { <-f.thaw; return 0, io.EOF }
func (f frozenPeer) Close() error              { return nil }

func TestFrozenAgentHoldsNoCallPastItsContext(t *testing.T) {
	peer := frozenPeer{make(chan struct{})}
	defer close(peer.thaw)
	client := NewClient(peer, Claim{}, nil)
	defer client.Close()
	big := Bundle{Files: map[string][]byte{"big": make([]byte, 1<<20)}}
	for name, call := range map[string]func(context.Context) error{
		"hello": client.Hello,
		"stage": func(ctx context.Context) error { return client.Stage(ctx, "app", big) },
		"push":  func(ctx context.Context) error { return client.send(ctx, Artifact{Dir: "."}, false) },
		"dial":  func(ctx context.Context) error { _, err := client.Dial(ctx, "nowhere"); return err },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if err := call(ctx); !api.HasCode(err, api.CodeUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: %v", name, err)
		}
		cancel()
	}
}

func TestCancelReachesTheAgent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	canceled := make(chan struct{})
	client := NewClient(serveFake(t, fakeAgent{stop: func(ctx context.Context) error {
		cancel()
		<-ctx.Done()
		close(canceled)
		return nil
	}}), Claim{}, nil)
	if err := client.Stop(ctx, "app"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-canceled
}

func TestBrokenConnectionIsUnavailable(t *testing.T) {
	conn := serveFake(t, fakeAgent{})
	client := NewClient(conn, Claim{}, nil)
	log, err := client.Logs(t.Context(), "app", 0, true)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	conn.Close()
	if _, err := io.ReadAll(log); !api.HasCode(err, api.CodeUnavailable) {
		t.Errorf("a log that was cut off: %v", err)
	}
	if err := client.Hello(t.Context()); !api.HasCode(err, api.CodeUnavailable) {
		t.Errorf("a later call: %v", err)
	}
}

func TestTunnelIsAWholeConnection(t *testing.T) {
	target, dialed := net.Pipe()
	client := NewClient(serveFake(t, fakeAgent{dial: func() net.Conn { return dialed }}), Claim{}, nil)
	ctx, cancel := context.WithCancel(t.Context())
	tunnel, err := client.Dial(ctx, "target")
	if err != nil {
		t.Fatal(err)
	}
	cancel()
	_ = tunnel.SetReadDeadline(time.Now())
	if _, err := tunnel.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline: %v", err)
	}
	sent := bytes.Repeat([]byte("0123456789"), 1<<20)
	go func() {
		_, _ = tunnel.Write(sent)
		tunnel.Close()
	}()
	if got, err := io.ReadAll(target); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes arrived: %v", len(got), len(sent), err)
	}
}

func TestAnotherProtocolIsRefusedByName(t *testing.T) {
	session, err := yamux.Client(serveFake(t, fakeAgent{}), sessionConfig())
	if err != nil {
		t.Fatal(err)
	}
	stream, err := session.OpenStream()
	if err != nil {
		t.Fatal(err)
	}
	answer, err := exchange(stream, request{Version: protocolVersion + 1, Verb: verbHello}, nil)
	if err != nil || !api.HasCode(answer.err(), api.CodeFailed) {
		t.Errorf("got %v, %v", answer.err(), err)
	}
}
