//go:build e2e

// Package planted fills a database with simulated three-node clusters, for benchmarks.
package planted

import (
	"fmt"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
)

// Fleet creates c-00000 by an operation, and the rest as copies of it. It returns the first.
func Fleet(b *testing.B, machines *farm.Farm, options engine.Options, size int) model.Cluster {
	const batch = 500
	ctx := b.Context()
	e, err := engine.Open(ctx, options)
	harness.Must(b, err)
	defer e.Close()
	accepted, err := e.Submit(ctx, api.Submission{Request: api.Request{Manifest: farm.Manifest("c", 1)}})
	harness.Must(b, err)
	harness.Must(b, e.RunUntilIdle(ctx, []string{accepted.Operations[0].ID}))
	original, err := e.Store().Record(ctx, "c-00000")
	harness.Must(b, err)
	created, err := e.Store().Operation(ctx, accepted.Operations[0].ID)
	harness.Must(b, err)
	for from := 1; from < size; from += batch {
		var records []model.Record
		for i := from; i < min(from+batch, size); i++ {
			cluster, err := machines.Plant(ctx, original.Cluster, store.NewID(), fmt.Sprintf("c-%05d", i))
			harness.Must(b, err)
			operation := created
			operation.ID, operation.Cluster = store.NewID(), cluster.Name
			records = append(records, model.Record{Cluster: cluster, Operation: &operation})
		}
		harness.Must(b, e.Store().Update(ctx, func(tx *store.Tx) error {
			for _, record := range records {
				if err := tx.Save(ctx, record, nil); err != nil {
					return err
				}
			}
			return nil
		}))
	}
	return original.Cluster
}
