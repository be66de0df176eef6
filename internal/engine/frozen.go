package engine

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/store"
)

// checkThawed refuses changes while the database awaits takeover, or one of the clusters does.
// Abandoning touches no machine, and is the way out for a cluster that cannot be taken over.
func checkThawed(ctx context.Context, db store.Reader, changes []*change) error {
	awaits, err := db.AwaitsTakeover(ctx)
	if err != nil {
		return err
	}
	frozen, err := db.Frozen(ctx)
	if err != nil {
		return err
	}
	for _, c := range changes {
		id := c.record.Cluster.ID
		abandons := c.ask.Command != nil && c.ask.Command.Verb == api.VerbAbandon
		if awaits || frozen[id] != "" && !abandons {
			return db.CheckMayAct(ctx, id)
		}
	}
	return nil
}
