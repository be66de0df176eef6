package store

import (
	"testing"

	"github.com/drover/drover/api"
)

func TestOldOperationsGoUnlessSomethingNeedsThem(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	former := save(t, s, in(api.OperationSucceeded, newRecord("coord")))
	forget(t, s, former)
	record := in(api.OperationSucceeded, newRecord("coord"))
	var ids []string
	must(t, s.Update(ctx, func(tx *Tx) (err error) {
		for ids = nil; len(ids) < keptOperations+4 && err == nil; ids = append(ids, record.Operation.ID) {
			record.Operation.ID = NewID()
			err = tx.Save(ctx, record, nil)
		}
		return err
	}))
	must(t, s.Update(ctx, func(tx *Tx) error { return tx.AddEvents(ctx, []api.Event{{Cluster: "coord", Operation: ids[1]}}) }))
	ok(s.DB().Exec(`INSERT INTO rollout_target VALUES ('up', 0, '', 'coord', 'running', 0, 0, 0, $1, '', '{}')`, ids[2]))
	tallies := ok(s.OperationTallies(ctx))

	must(t, s.PruneOperations(ctx))
	var oldest []string
	for _, operation := range ok(s.Operations(ctx, "coord", 0))[keptOperations-1:] {
		oldest = append(oldest, operation.ID)
	}
	equal(t, oldest, []string{ids[4], ids[2], ids[1], former.Operation.ID})
	equal(t, ok(s.OperationTallies(ctx)), tallies)
}
