package engine

import (
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestChangeRollbackAndHistory(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	f.do(file(specs{"a": f.spec("colour", "red")}))
	starts := f.machine("a", "main-1").starts
	if len(starts) != 2 || starts[0].NeedsData || !starts[1].NeedsData || !slices.Equal(starts[1].Boot.Args, []string{"main-1/toy"}) {
		t.Errorf("got %+v", starts)
	}
	f.do(commands(api.Command{Verb: api.VerbRollback, Cluster: "a"}))
	history := must(f.History(f.ctx, "a"))
	if len(history) != 3 || !history[0].Converged || len(history[0].Changes) != 1 || history[0].Changes[0].From != "red" {
		t.Errorf("got %+v", history)
	}
}

func TestOneClustersPanicLeavesTheOthersAlone(t *testing.T) {
	f := newFixture(t)
	accepted := must(f.Submit(f.ctx, api.Submission{Request: file(specs{"a": f.spec("panic", "yes"), "b": f.spec()})}))
	f.refused(f.ends(accepted.Operations[0].ID, api.OperationFailed).Error, api.CodeInternal, "the toy broke")
	f.ends(accepted.Operations[1].ID, api.OperationSucceeded)
	list := must(f.Clusters(f.ctx))
	if len(list) != 2 || !strings.Contains(strings.Join(list[0].Warnings, ""), "the toy broke") || list[1].Health != api.Healthy {
		t.Errorf("got %+v", list)
	}
}

func TestCancelFromAnotherProcessAndRetry(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	id := f.stall()
	other := f.another()
	for range 2 {
		if canceled := must(other.Cancel(f.ctx, id)); canceled.State != api.OperationCanceled {
			t.Errorf("got %+v", canceled)
		}
	}
	f.check(f.RunUntilIdle(f.ctx, nil))
	if why := must(f.Why(f.ctx, "a")); why.Operation == nil || why.Operation.ID != id {
		t.Errorf("got %+v", why)
	}
	f.unstall()
	f.ends(must(other.Retry(f.ctx, id, nil)).ID, api.OperationSucceeded)
	f.refused(second(f.Retry(f.ctx, id, nil)), api.CodeInvalid, "a later one")
}

func TestClosedEnginesOperationIsInterruptedAndResumed(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	id := f.stall()
	next := f.another()
	if must(next.Status(f.ctx, "a")).Operation.Interrupted {
		t.Error("a running operation is shown as interrupted")
	}
	f.check(f.Close())
	if status := must(next.Status(f.ctx, "a")); !status.Operation.Interrupted || status.Health != api.UnknownHealth {
		t.Errorf("got %+v", status)
	}
	f.unstall()
	if resumed := next.begin(file(specs{"a": f.spec("colour", "stalled")})); resumed != id {
		t.Errorf("%s began in place of %s", resumed, id)
	}
	next.ends(id, api.OperationSucceeded)
}

func TestDetachedOperationWaitsForARunner(t *testing.T) {
	f := newFixture(t)
	id := must(f.Submit(f.ctx, api.Submission{Request: file(specs{"a": f.spec()}), Detach: true})).Operations[0].ID
	f.refused(second(f.Access(f.ctx, "a", "")), api.CodeUnavailable, "drover why a")
	must(f.Status(f.ctx, "a"))
	cluster := must(f.store.Record(f.ctx, "a")).Cluster
	f.refused(second(f.ring(cluster).CA(f.ctx, cluster.Target.Trust.Signer)), api.CodeNotFound)
	f.check(f.another().RunUntilIdle(f.ctx, []string{id}))
	if operation := must(f.Operation(f.ctx, id)); operation.State != api.OperationSucceeded {
		t.Errorf("got %+v", operation)
	}
}

func TestMachineWithALaterEpochFailsTheOperation(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	f.editMachine("a", "main-2", func(m *toyMachine) { m.epoch = math.MaxInt64 })
	failed := f.ends(f.begin(file(specs{"a": f.spec("colour", "red")})), api.OperationFailed)
	f.refused(failed.Error, api.CodeFailed, "later epoch")
}

func TestBrokenConnectionIsRenewedAndAGoneMachineIsSeen(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	record := must(f.store.Record(f.ctx, "a"))
	reader := f.reader(toy{}, record.Cluster)
	defer reader.Close()
	must(reader.Observe(f.ctx, viewOf(record)))
	f.editMachine("a", "main-1", func(m *toyMachine) { m.broken++ })
	f.yard.with(func() { delete(f.yard.machines, record.Cluster.State.Machines["main-2"].ID) })
	facts := must(reader.Observe(f.ctx, viewOf(record)))
	if facts.Members["main-1/toy"].Health != model.Healthy || !facts.Machines["main-2"].Gone || len(facts.Members) != 1 {
		t.Errorf("got %+v", facts)
	}
}

func TestEndlessFetchGivesWay(t *testing.T) {
	for _, way := range []string{"new target", "cancel", "close"} {
		t.Run(way, func(t *testing.T) {
			f := newFixture(t)
			began, ended := make(chan struct{}, 100), make(chan struct{}, 100)
			var planned atomic.Bool
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !planned.Load() {
					return
				}
				began <- struct{}{}
				// A trickle, so that it never counts as stalled.
				for r.Context().Err() == nil && f.ctx.Err() == nil {
					_, _ = w.Write([]byte("x"))
					_ = http.NewResponseController(w).Flush()
					select {
					case <-r.Context().Done():
					case <-time.After(50 * time.Millisecond):
					}
				}
				ended <- struct{}{}
			}))
			t.Cleanup(server.Close)
			spec := f.spec()
			spec.Source = &api.Source{Kind: api.SourceURL, URL: server.URL + "/toy", SHA256: strings.Repeat("0", 64)}
			id := must(f.Submit(f.ctx, api.Submission{Request: file(specs{"a": spec}), Detach: true})).Operations[0].ID
			planned.Store(true)
			f.check(f.queue.Run(f.ctx, []string{id}))
			f.await(id, func(_ api.Operation, story []api.Event) bool {
				return slices.ContainsFunc(story, func(event api.Event) bool { return event.Type == api.EventNote })
			})
			<-began
			switch way {
			case "new target":
				f.another().do(file(specs{"a": f.spec()}))
			case "cancel":
				must(f.another().Cancel(f.ctx, id))
			default:
				f.check(f.Close())
			}
			<-ended
			f.check(f.ctx.Err())
		})
	}
}

func TestLastingTroubleReachesThoseWhoWait(t *testing.T) {
	f := newFixture(t)
	full := api.Errorf(api.CodeUnavailable, "the disk is full")
	f.troubles.set("stuck", full)
	f.refused(second(f.Events(f.ctx, api.EventQuery{Operations: []string{"stuck"}, Wait: time.Millisecond})), api.CodeUnavailable, "full")
	must(f.Events(f.ctx, api.EventQuery{Operations: []string{"other"}, Wait: time.Millisecond}))

	start, ids := time.Now(), []string{"other"}
	if f.troubles.lasting(ids, full, start) != nil || f.troubles.lasting(ids, full, start.Add(patience)) == nil {
		t.Error("the queue's trouble must be told once it lasts, and not before")
	}
}
