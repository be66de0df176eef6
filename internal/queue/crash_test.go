package queue

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	ossignal "os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const (
	childHome     = "DROVER_TEST_QUEUE_HOME"
	childDatabase = "DROVER_TEST_QUEUE_DATABASE"
	// childServes makes the child a server, and names the cluster whose operation kills it, if any.
	childServes = "DROVER_TEST_QUEUE_SERVES"
)

func TestMain(m *testing.M) {
	home := site{os.Getenv(childHome), os.Getenv(childDatabase)}
	poison, serves := os.LookupEnv(childServes)
	switch {
	case home.home == "":
		m.Run()
		return
	case serves:
		go serveAsChild(home, poison)
	default:
		p := newProcess(home, nil)
		p.submit(os.Args[1:]...)
		for range os.Args[1:] {
			<-p.jobs
		}
		fmt.Println("working")
	}
	ok(io.ReadAll(os.Stdin))
}

// serveAsChild prints what it begins. For each SIGCONT, each operation prints whether it may act.
func serveAsChild(home site, poison string) {
	p := newProcess(home, func(ctx context.Context, job Job) error {
		if job.Cluster == poison {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		woken := make(chan os.Signal, 1)
		ossignal.Notify(woken, syscall.SIGCONT)
		fmt.Println("working")
		<-woken
		held := job.Held()
		record := model.Record{Cluster: model.Cluster{ID: job.ClusterID, Name: job.Cluster}}
		fmt.Println("held:", held == nil, "saved:", job.Journal.Save(context.WithoutCancel(ctx), 1, record, nil) == nil)
		return held
	}, func(q *Queue) { q.longestTrial = shortestTrial })
	go func() { must(p.Serve(context.Background())) }()
	for p.Replicas() == 0 {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("serving")
}

// A child is a real process.
type child struct {
	*exec.Cmd
	output *bufio.Reader
}

func launch(tb testing.TB, home site, env []string, args ...string) child {
	c := child{Cmd: exec.Command(os.Args[0], args...)}
	c.Env, c.Stderr = append(append(os.Environ(), env...), childHome+"="+home.home, childDatabase+"="+home.database), os.Stderr
	ok(c.StdinPipe())
	c.output = bufio.NewReader(ok(c.StdoutPipe()))
	must(c.Start())
	tb.Cleanup(c.kill)
	return c
}

func (c child) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}

func (c child) line() string { return strings.TrimSpace(ok(c.output.ReadString('\n'))) }

// spawn returns once a command is at work on the clusters. The result sends it SIGKILL.
func spawn(t *testing.T, home site, clusters ...string) (kill func()) {
	c := launch(t, home, nil, clusters...)
	equal(t, c.line(), "working")
	return c.kill
}

func spawnServer(tb testing.TB, home site) child {
	c := launch(tb, home, []string{childServes + "="})
	equal(tb, c.line(), "serving")
	return c
}

func (p *process) setCrashes(t *testing.T, id string, crashes int) {
	must(p.db.Update(t.Context(), func(tx *store.Tx) error { return tx.SetCrashes(t.Context(), id, crashes) }))
}

func TestFollowerTakesOverOnlyWhatItWasAsked(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	kill := spawn(t, home, "coord", "bystander")
	p := start(t, home, nil)
	id := p.submit("coord")
	before := p.tenure(id)
	equal(t, before.Owner == p.runner.lease.ID || p.operation(id).Interrupted, false)

	kill()
	job := receive(t, p.jobs)
	equal(t, job.Operation, id)
	equal(t, job.Epoch > before.Epoch, true)
	equal(t, p.tenure(id).Crashes, 1)
	eventually(t, "the dead process's leavings are gone", func() bool {
		return p.count("river_job") == 1 && p.count("river_queue") == 1 && p.leases(home) == 1
	})
	equal(t, ok(p.db.Record(t.Context(), "bystander")).Operation.Interrupted, true)
	equal(t, len(p.jobs), 0)
}

func TestOneOfTwoFollowersTakesOver(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	kill := spawn(t, home, "coord")
	a, b := start(t, home, end(api.OperationSucceeded)), start(t, home, end(api.OperationSucceeded))
	id := a.submit("coord")
	b.submit("coord")
	kill()
	equal(t, a.finish(t, id).State, api.OperationSucceeded)
	equal(t, b.finish(t, id).State, api.OperationSucceeded)
	equal(t, len(a.jobs)+len(b.jobs), 1)
}

func TestLastDeathFailsTheOperation(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	kill := spawn(t, home, "coord")
	p := start(t, home, nil)
	id := p.submit("coord")
	p.setCrashes(t, id, maxCrashes-1)
	kill()
	failedWith(t, p.finish(t, id), "died")
	equal(t, len(p.jobs), 0)
}

func TestPersonResumesAnyNumberOfTimes(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	p := start(t, home, nil)
	for range maxCrashes + 1 {
		spawn(t, home, "coord")()
		eventually(t, "its lease is over", func() bool { return ok(p.db.Record(t.Context(), "coord")).Operation.Interrupted })
	}
	id := ok(p.db.Record(t.Context(), "coord")).Operation.ID
	p.setCrashes(t, id, maxCrashes-1)
	equal(t, p.submit("coord"), id)
	receive(t, p.jobs)
	equal(t, p.tenure(id).Crashes, 0)
	equal(t, p.count("operation"), 1)
}
