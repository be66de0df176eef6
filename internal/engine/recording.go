package engine

import (
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// finalKeepers bounds the machines that get the record of an operation's end, as its size grows with their number.
const finalKeepers = 128

// A recording is an operation's journal and world. It leaves the cluster's record on its machines
// ahead of each change, so that they always know as much as a takeover needs.
type recording struct {
	loop.Journal
	*world.World
	// sealer is the journal at the bottom.
	sealer *store.Journal

	// record is the journal's, and kept marks the last that the machines took.
	record   model.Record
	kept     [2]int64
	sequence int
}

func (r *recording) Load(ctx context.Context) (record model.Record, err error) {
	r.record, err = r.Journal.Load(ctx)
	return r.record, err
}

// Save tells the machines of an end first, since the process may not outlive it.
func (r *recording) Save(ctx context.Context, serial int64, record model.Record, events []api.Event) error {
	r.record = record
	if operation := record.Operation; operation != nil && (operation.State.Ended() || operation.State == api.OperationPaused) {
		r.keep(ctx, finalKeepers)
	}
	return r.Journal.Save(ctx, serial, record, events)
}

// Do writes no record for steps that are only repeated, or only stage.
func (r *recording) Do(ctx context.Context, view *model.View, goal *model.Goal, steps []model.Step) []loop.Result {
	position := [2]int64{r.record.Cluster.Target.Serial, int64(r.record.Operation.Step)}
	changes := slices.ContainsFunc(steps, func(step model.Step) bool { return step.Action != model.Stage })
	if changes && position != r.kept && r.keep(ctx, world.Keepers) {
		r.kept = position
	}
	return r.World.Do(ctx, view, goal, steps)
}

func (r *recording) keep(ctx context.Context, limit int) bool {
	return r.KeepRecord(ctx, r.record.Cluster.State, limit, func() ([]byte, error) {
		r.sequence++
		return r.sealer.SealDossier(ctx, r.record, r.sequence)
	})
}
