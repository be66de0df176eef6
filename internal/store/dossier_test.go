package store

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestADossierFollowsItsJournal(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	record := save(t, s, newRecord("coord"))
	journal, id := claim(t, s, record, "owner", 1), record.Cluster.ID
	sequence := 0
	holds := func(record model.Record) {
		t.Helper()
		sequence++
		d := ok(s.OpenDossier(ctx, id, ok(journal.SealDossier(ctx, record, sequence))))
		equal(t, model.Record{Cluster: d.Cluster, Operation: d.Operation}, record)
		equal(t, [2]int64{d.Epoch, int64(d.Sequence)}, [2]int64{journal.Tenure().Epoch, int64(sequence)})
		equal(t, d.Revisions, ok(s.Revisions(ctx, id)))
		equal(t, d.Pins, ok(s.Pins(ctx, id)))
	}
	ok(s.Pin(ctx, id, "etcd", "first"))
	record = ok(journal.Load(ctx))
	holds(record)

	ok(s.Pin(ctx, id, "etcdutl", "second"))
	record.Cluster.State.Bootstrapped = true
	must(t, journal.Save(ctx, 1, record, nil))
	holds(record)

	record.Cluster.Target.Serial, record.Cluster.Target.Revision = 2, 2
	paused := in(api.OperationPaused, record)
	paused.Cluster.Project = record.Cluster.Project
	holds(paused)
	save(t, s, record)
	holds(ok(journal.Load(ctx)))
}
