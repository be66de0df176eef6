package store

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

func TestNodeTimeIsExactWhateverIsRepeatedOrRolledBack(t *testing.T) {
	start := time.Date(2027, 1, 31, 22, 0, 0, 0, time.UTC)
	now := start
	at := func(hour int) time.Time { return start.Add(time.Duration(hour) * time.Hour) }
	db, err := Open(t.Context(), Options{Home: t.TempDir(), Database: testenv.Database(t), Now: func() time.Time { return now }})
	must(t, err)
	defer db.Close()
	ctx := t.Context()
	save := func(hour, nodes int, state api.Lifecycle, outcome error) {
		t.Helper()
		now = at(hour)
		cluster := model.Cluster{ID: "one", Name: "coord", Lifecycle: state}
		cluster.State.Machines = map[string]model.Machine{"ordered": {}, "wiped": {Created: true, Vacated: true}}
		for i := range nodes {
			cluster.State.Machines[fmt.Sprint(i)] = model.Machine{Created: true}
		}
		err := db.Update(ctx, func(tx *Tx) error { return errors.Join(tx.Save(ctx, model.Record{Cluster: cluster}, nil), outcome) })
		if !errors.Is(err, outcome) {
			t.Fatal(err)
		}
	}
	expect := func(from, to int, total, stopped time.Duration) {
		t.Helper()
		uses, err := db.Uses(ctx, at(from), at(to), false)
		must(t, err)
		if len(uses) != 1 || uses[0].Total != total.Milliseconds() || uses[0].Stopped != stopped.Milliseconds() {
			t.Errorf("hours %d to %d: got %+v, want %s of which %s stopped", from, to, uses, total, stopped)
		}
	}
	save(0, 3, api.Ready, nil)
	save(1, 9, api.Updating, errors.New("the process died"))
	save(3, 5, api.Updating, nil)
	save(4, 5, api.Ready, nil)
	save(5, 5, api.Stopped, nil)
	save(4, 2, api.Stopped, nil) // From a replica whose clock is behind.
	expect(0, 7, (3*3+5*2+2*2)*time.Hour, 4*time.Hour)
	now = at(8)
	must(t, db.Update(ctx, func(tx *Tx) error { return tx.Forget(ctx, "one") }))
	expect(-5, 2, 6*time.Hour, 0)
	expect(2, 100, (3+5*2+2*3)*time.Hour, 6*time.Hour)

	other := caller.In(ctx, "other")
	for all, want := range map[bool]int{false: 0, true: 1} {
		if uses, err := db.Uses(other, at(0), at(9), all); err != nil || len(uses) != want {
			t.Errorf("from another project, with all=%t: got %v, %v", all, uses, err)
		}
	}
}

func TestAClusterFromBeforeTheMetersIsMeteredFromTheirStart(t *testing.T) {
	ctx, now := t.Context(), time.Now().Truncate(time.Second)
	db, err := Open(ctx, Options{Home: t.TempDir(), Database: testenv.Database(t), Now: func() time.Time { return now }})
	must(t, err)
	defer db.Close()
	cluster := model.Cluster{ID: "one", Name: "coord", State: model.State{Machines: map[string]model.Machine{"main-1": {Created: true}}}}
	must(t, db.Update(ctx, func(tx *Tx) error {
		return errors.Join(tx.Save(ctx, model.Record{Cluster: cluster}, nil), tx.exec(ctx, `DELETE FROM standing`))
	}))
	must(t, db.StartMeters(ctx))
	if uses, err := db.Uses(ctx, now.Add(-time.Hour), now.Add(time.Second), false); err != nil || len(uses) != 1 || uses[0].Total != 1000 {
		t.Errorf("got %v, %v, want one node's second", uses, err)
	}
}
