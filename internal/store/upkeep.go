package store

import (
	"cmp"
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// SetUpkeep stores where a cluster's upkeep stands.
func (t *Tx) SetUpkeep(ctx context.Context, clusterID string, upkeep api.Upkeep) error {
	if err := t.uncount(ctx, clusterID); err != nil {
		return err
	}
	if upkeep.State == api.UpkeepNone && upkeep.LastFailure == nil {
		return t.exec(ctx, `DELETE FROM upkeep WHERE cluster_id = $1`, clusterID)
	}
	return t.exec(ctx, `INSERT INTO upkeep (cluster_id, state, data) VALUES ($1, $2, $3)
		ON CONFLICT (cluster_id) DO UPDATE SET state = excluded.state, data = excluded.data`, clusterID, string(upkeep.State), toJSON(upkeep))
}

// concludeUpkeep ends the upkeep that an ended operation carried. Only its own operation's failure is upkeep's.
func (t *Tx) concludeUpkeep(ctx context.Context, record model.Record, upkeep api.Upkeep) error {
	operation := record.Operation
	if upkeep.Operation != operation.ID && !operation.Upkeep {
		return nil
	}
	if upkeep.Operation == operation.ID {
		upkeep = api.Upkeep{State: api.UpkeepNone, LastFailure: upkeep.LastFailure}
	}
	switch task := api.UpkeepTask(operation.Type); {
	case !operation.Upkeep:
	case operation.State != api.OperationSucceeded:
		cause := cmp.Or(operation.Error, api.Errorf(api.CodeFailed, "it was %s", operation.State))
		upkeep.LastFailure = &api.UpkeepFailure{Task: task, Time: operation.Finished, Operation: operation.ID, Error: cause}
	case upkeep.LastFailure != nil && upkeep.LastFailure.Task == task:
		upkeep.LastFailure = nil
	}
	return t.SetUpkeep(ctx, record.Cluster.ID, upkeep)
}
