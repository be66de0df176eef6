package queue

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/store"
)

const childHome = "DROVER_TEST_QUEUE_HOME"

func TestMain(m *testing.M) {
	if home := os.Getenv(childHome); home != "" {
		p := newProcess(home, nil)
		p.submit(os.Args[1:]...)
		for range os.Args[1:] {
			<-p.jobs
		}
		fmt.Println("working")
		ok(io.ReadAll(os.Stdin))
		return
	}
	m.Run()
}

// spawn returns once a real process is at work on the clusters. The result sends it SIGKILL.
func spawn(t *testing.T, home string, clusters ...string) (kill func()) {
	child := exec.Command(os.Args[0], clusters...)
	child.Env, child.Stderr = append(os.Environ(), childHome+"="+home), os.Stderr
	ok(child.StdinPipe())
	output := ok(child.StdoutPipe())
	must(child.Start())
	kill = func() {
		_ = child.Process.Kill()
		_ = child.Wait()
	}
	t.Cleanup(kill)
	equal(t, ok(bufio.NewReader(output).ReadString('\n')), "working\n")
	return kill
}

func (p *process) setCrashes(t *testing.T, id string, crashes int) {
	must(p.db.Update(t.Context(), func(tx *store.Tx) error { return tx.SetCrashes(t.Context(), id, crashes) }))
}

func TestFollowerTakesOverOnlyWhatItWasAsked(t *testing.T) {
	home := t.TempDir()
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
		return p.count("river_job") == 1 && p.count("river_queue") == 1 && len(ok(os.ReadDir(filepath.Join(home, "leases")))) == 1
	})
	equal(t, ok(p.db.Record(t.Context(), "bystander")).Operation.Interrupted, true)
	equal(t, len(p.jobs), 0)
}

func TestOneOfTwoFollowersTakesOver(t *testing.T) {
	home := t.TempDir()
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
	home := t.TempDir()
	kill := spawn(t, home, "coord")
	p := start(t, home, nil)
	id := p.submit("coord")
	p.setCrashes(t, id, maxCrashes-1)
	kill()
	failedWith(t, p.finish(t, id), "died")
	equal(t, len(p.jobs), 0)
}

func TestPersonResumesAnyNumberOfTimes(t *testing.T) {
	home := t.TempDir()
	for range maxCrashes + 1 {
		spawn(t, home, "coord")()
	}
	p := start(t, home, nil)
	id := ok(p.db.Record(t.Context(), "coord")).Operation.ID
	p.setCrashes(t, id, maxCrashes-1)
	equal(t, p.submit("coord"), id)
	receive(t, p.jobs)
	equal(t, p.tenure(id).Crashes, 0)
	equal(t, p.count("operation"), 1)
}
