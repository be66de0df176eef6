package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

func (r *rig) changes(on *link) map[string]error {
	return map[string]error{
		"push":      on.Push(r.ctx, r.software),
		"stage":     on.Stage(r.ctx, "app", r.bundle("v2", idle)),
		"start":     on.Start(r.ctx, "app", host.Start{}),
		"reload":    on.Reload(r.ctx, "app", "v1"),
		"stop":      on.Stop(r.ctx, "app"),
		"set aside": on.SetAside(r.ctx, "app", 1),
		"wipe":      on.Wipe(r.ctx, nil),
	}
}

func TestFenceRefusesAllButTheNewestOwner(t *testing.T) {
	r := newRig(t)
	app := r.run(r.bundle("v1", idle))
	r.connect(2).Close()
	old := r.changes(r.link)
	old["hello"] = r.Hello(r.ctx)
	_, old["dial"] = r.Dial(r.ctx, echoServer(t))
	for call, err := range old {
		if !errors.Is(err, model.ErrFenced) {
			t.Errorf("%s under an old epoch: %v", call, err)
		}
	}
	for _, err := range r.changes(r.connect(0)) {
		refused(t, err, api.CodeInternal, "epoch")
	}
	stranger := r.dial(host.Claim{Cluster: "c2", Epoch: 9}, nil)
	foreign := r.changes(stranger)
	_, foreign["members"] = stranger.Members(r.ctx)
	for _, err := range foreign {
		refused(t, err, api.CodeFailed, "belongs to cluster c1")
	}
	r.untouched(app)
}

func echoServer(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	testenv.Serve(t, listener, testenv.Echo)
	return listener.Addr().String()
}

func echoes(conn net.Conn) bool {
	_, err := conn.Write([]byte("ping"))
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 4))
	}
	return err == nil
}

func TestTunnelsCloseWhenTheEpochRises(t *testing.T) {
	r := newRig(t)
	address := echoServer(t)
	open := func(on *link) net.Conn {
		conn, err := on.Dial(r.ctx, address)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		equal(t, "echoes", echoes(conn), true)
		return conn
	}
	busy, quiet, readers := open(r.link), open(r.link), open(r.connect(0))
	r.connect(2)
	equal(t, "the old owner gets through", echoes(busy), false)
	_, err := quiet.Read(make([]byte, 1))
	equal(t, "the idle tunnel", err, io.EOF)
	equal(t, "a reader gets through", echoes(readers), true)
}

func TestReadsNeverWaitAndAbandonedChangesNeverLand(t *testing.T) {
	r := newRig(t)
	app := r.run(r.bundle("v1", idle))
	held, err := r.machine().lock(r.ctx)
	must(t, err)
	r.untouched(app)
	_, err = r.connect(0).Members(r.ctx)
	must(t, err)
	brief, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	refused(t, r.Stop(brief, "app"), api.CodeUnavailable)
	r.Close()
	must(t, r.agent.Wait())
	held.release()
	r.link = r.connect(1)
	r.untouched(app)
}

func TestAgentSurvivesCtrlCAndExitsWithItsInput(t *testing.T) {
	r := newRig(t)
	must(t, r.agent.Process.Signal(syscall.SIGINT))
	app := r.run(r.bundle("v1", idle))
	log, err := r.Logs(r.ctx, "app", 0, true)
	must(t, err)
	defer log.Close()
	_, err = r.Dial(r.ctx, echoServer(t))
	must(t, err)
	r.Close()
	must(t, r.agent.Wait())
	r.link = r.connect(0)
	r.untouched(app)
}

func TestDamagedFenceStopsAllButDeletion(t *testing.T) {
	r := newRig(t)
	for count := range int64(2) {
		must(t, os.WriteFile(r.machine().fence().file(count), []byte("rubbish"), 0o600))
	}
	refused(t, r.Hello(r.ctx), api.CodeFailed, "damaged")
	must(t, r.Wipe(r.ctx, nil))
	equal(t, "hello when wiped", r.Hello(r.ctx), host.ErrNoFolder)
	equal(t, "the folder came back", exists(r.machine().dir), false)
}

func TestRecordSurvivesAWriteCutAtAnyByte(t *testing.T) {
	stored := record[string]{path: filepath.Join(t.TempDir(), "record"), room: 16}
	previous := ""
	for count, value := range []string{"a", strings.Repeat("long", 20), "b", "c"} {
		file := stored.file(int64(count + 1))
		before, _ := os.ReadFile(file)
		must(t, stored.write(value))
		after, _ := os.ReadFile(file)
		before = append(before, strings.Repeat(" ", len(after))...)[:len(after)]
		for cut := range len(after) + 1 {
			must(t, os.WriteFile(file, append(after[:cut:cut], before[cut:]...), 0o600))
			got, err := stored.read()
			if err != nil || got != value && (got != previous || cut == len(after)) {
				t.Fatalf("writing %q over %q, cut at %d: read %q, %v", value, previous, cut, got, err)
			}
		}
		previous = value
	}
}

func TestRecordNeverGoesBackUnderAReader(t *testing.T) {
	stored := record[int]{path: filepath.Join(t.TempDir(), "record"), room: 64}
	const last = 3000
	written := make(chan error, 1)
	go func() {
		var err error
		for i := 1; i <= last && err == nil; i++ {
			err = stored.write(i)
		}
		written <- err
	}()
	for seen := 0; len(written) == 0; {
		got, err := stored.read()
		if err != nil || got < seen {
			t.Fatalf("read %d after %d: %v", got, seen, err)
		}
		seen = got
	}
	must(t, <-written)
}

func TestAFrozenAgentCannotActOnceItsOwnerHasReconnected(t *testing.T) {
	r := newRig(t)
	app := r.run(r.bundle("v1", idle))
	frozen := r.dial(host.Claim{Cluster: "c1", Epoch: 1, Connection: 1}, nil)
	must(t, frozen.Hello(r.ctx))
	must(t, frozen.agent.Process.Signal(syscall.SIGSTOP))
	// Until every thread has stopped, one could still read a call and take the machine's lock.
	_, err := syscall.Wait4(frozen.agent.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
	// The calls are not canceled, since the agent may act on them before it would read that.
	late := make(chan error)
	go func() { late <- frozen.Stop(r.ctx, "app") }()
	go func() { late <- frozen.Hello(r.ctx) }()

	r.link = r.dial(host.Claim{Cluster: "c1", Epoch: 1, Connection: 2}, nil)
	must(t, r.Hello(r.ctx))
	must(t, frozen.agent.Process.Signal(syscall.SIGCONT))
	for range 2 {
		err := <-late
		refused(t, err, api.CodeUnavailable, "newer connection")
		equal(t, "an answer counts as a broken connection", host.Broken(err), false)
	}
	r.untouched(app)
	r.stop()
	frozen.Close()
	equal(t, "a closed connection is broken", host.Broken(frozen.Hello(r.ctx)), true)
}
