package store

import (
	"context"
	"runtime"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A passenger is a claimed operation with a change to save.
type passenger struct {
	journal *Journal
	record  model.Record
	ctx     context.Context
	cancel  context.CancelFunc
	err     error
}

func board(t *testing.T, s *Store, names ...string) []*passenger {
	var all []*passenger
	for i, name := range names {
		p := &passenger{journal: claim(t, s, save(t, s, newRecord(name)), "owner", int64(i+1))}
		p.record = ok(p.journal.Load(t.Context()))
		p.record.Cluster.State.Bootstrapped = true
		p.ctx, p.cancel = context.WithCancel(t.Context())
		all = append(all, p)
	}
	return all
}

// ride holds the writers' turn until all are in one convoy, in order, and meanwhile has run.
func ride(t *testing.T, s *Store, all []*passenger, meanwhile func()) {
	waiting := func() int {
		s.depot.mu.Lock()
		defer s.depot.mu.Unlock()
		if s.depot.forming == nil {
			return 0
		}
		return len(s.depot.forming.riders)
	}
	var saving sync.WaitGroup
	must(t, s.Update(t.Context(), func(*Tx) error {
		for i, p := range all {
			saving.Go(func() { p.err = p.journal.Save(p.ctx, 1, p.record, []api.Event{{Cluster: p.record.Cluster.Name}}) })
			for waiting() <= i {
				runtime.Gosched()
			}
		}
		meanwhile()
		return nil
	}))
	saving.Wait()
}

func stored(t *testing.T, s *Store, want ...string) {
	t.Helper()
	var changed []string
	for _, record := range ok(s.AllRecords(t.Context())) {
		if record.Cluster.State.Bootstrapped {
			changed = append(changed, record.Cluster.Name)
		}
	}
	equal(t, changed, want)
	equal(t, ok(list(t.Context(), s.Reader, scanValue[string], `SELECT cluster FROM event ORDER BY cluster`)), want)
}

func TestEachInAConvoyIsFencedByItself(t *testing.T) {
	s := open(t, newHome(t))
	all := board(t, s, "a", "claimed-again", "canceled", "retargeted", "gives-up", "z")
	ok(s.Claim(t.Context(), all[1].record.Operation.ID, 2))
	save(t, s, in(api.OperationCanceled, ok(s.Record(t.Context(), "canceled"))))
	retargeted := ok(s.Record(t.Context(), "retargeted"))
	retargeted.Cluster.Target.Serial++
	save(t, s, retargeted)
	ride(t, s, all, all[4].cancel)
	for i, want := range []error{nil, model.ErrFenced, model.ErrFenced, model.ErrRetargeted, context.Canceled, nil} {
		is(t, all[i].err, want)
	}
	stored(t, s, "a", "z")
}

func TestOneThatCannotBeStoredHoldsUpNoOther(t *testing.T) {
	s := open(t, newHome(t))
	all := board(t, s, "a", "nameless", "z")
	all[1].record.Cluster.Name = ""
	ride(t, s, all, func() {})
	refused(t, all[1].err, api.CodeInternal, "without an ID and a name")
	stored(t, s, "a", "z")
}

func TestAConvoyOutlastsItsDriver(t *testing.T) {
	s := open(t, newHome(t))
	all := board(t, s, "a", "b", "c")
	ride(t, s, all, all[0].cancel)
	is(t, all[0].err, context.Canceled)
	stored(t, s, "b", "c")
}
