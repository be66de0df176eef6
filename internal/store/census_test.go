package store

import (
	"testing"

	"github.com/drover/drover/api"
)

func TestAnOperationMarksTheCensusOnlyWhenItsCountChanges(t *testing.T) {
	s, ctx := open(t, newHome(t)), t.Context()
	journal := claim(t, s, save(t, s, newRecord("a")), "owner", 1)
	counted := func() api.Headcount {
		return ok(s.Census(ctx, api.OverviewQuery{Page: api.Page{Limit: 1}}, 1)).Alike["a"]
	}
	equal(t, counted().Busy, true)
	record := ok(journal.Load(ctx))
	for _, step := range []struct {
		operation api.OperationState
		cluster   api.Lifecycle
		marks     int
		concern   api.Concern
	}{
		{api.OperationRunning, api.Creating, 0, ""},
		{api.OperationRunning, api.Updating, 0, ""},
		{api.OperationWaiting, api.Updating, 1, api.ConcernWaiting},
		{api.OperationWaiting, api.Updating, 0, api.ConcernWaiting},
		{api.OperationRunning, api.Updating, 1, ""},
		{api.OperationFailed, api.Failed, 1, api.ConcernFailed},
	} {
		record.Operation.State, record.Cluster.Lifecycle = step.operation, step.cluster
		must(t, journal.Save(ctx, record.Cluster.Target.Serial, record, nil))
		equal(t, len(ok(list(ctx, s.Reader, scanValue[string], `SELECT cluster_id FROM uncounted`))), step.marks)
		equal(t, counted().Concern, step.concern)
		equal(t, counted().Busy, !step.operation.Ended())
	}
}
