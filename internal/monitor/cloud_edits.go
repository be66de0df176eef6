package monitor

import (
	"context"
	"fmt"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
)

// A cloud limits requests, so it is seldom asked, and a little more often once it has shown an edit.
const (
	inspectEvery       = time.Hour
	inspectEditedEvery = 5 * time.Minute
)

// inspectClouds counts what was changed by hand in a cloud as drift.
func (v *visit) inspectClouds(ctx context.Context) {
	w := v.watch
	if v.record.Operation != nil || len(v.record.Cluster.State.Grounds) == 0 {
		return
	}
	// Drift that another process stored must not seem to have ended.
	if w.inspectAt.IsZero() && !v.condition.Drifted {
		w.inspectAt = w.slot(v.now, inspectEvery)
	}
	if !v.now.Before(w.inspectAt) {
		if edits, err := v.engine.CloudEdits(ctx, &v.record.Cluster); err != nil {
			v.complain(ctx, "the monitor could not inspect a cloud", err, "project", w.project, "cluster", w.name)
		} else {
			w.edited = wordOn(edits, w.name)
		}
		if w.inspectAt = w.slot(v.now, inspectEvery); w.edited != nil {
			w.inspectAt = v.now.Add(inspectEditedEvery)
		}
	}
	v.lookAgain(w.inspectAt)
	v.found.Drifted = v.found.Drifted || w.edited != nil
}

func wordOn(edits []engine.CloudEdit, cluster string) *api.RepairStatus {
	if len(edits) == 0 {
		return nil
	}
	word := &api.RepairStatus{Node: edits[0].Node, Message: engine.EditedByHand + edits[0].What, Remedy: edits[0].Remedy}
	if len(edits) > 1 {
		word.Message += fmt.Sprintf("; drover why %s lists all %d changes", cluster, len(edits))
	}
	return word
}
