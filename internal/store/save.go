package store

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// A phase is as much of an operation's state as queries need.
type phase string

const (
	phaseActive phase = "active"
	phasePaused phase = "paused"
	phaseEnded  phase = "ended"
)

func phaseOf(state api.OperationState) phase {
	switch {
	case state.Ended():
		return phaseEnded
	case state == api.OperationPaused:
		return phasePaused
	default:
		return phaseActive
	}
}

// stops reports whether saving the record leaves its operation with nothing to run.
func stops(record model.Record) bool {
	return record.Operation != nil && phaseOf(record.Operation.State) != phaseActive
}

// Save stores a record, whose Cluster.ID must be set, from outside its operation's owner. If that
// ends or pauses the operation, the owner is fenced.
func (t *Tx) Save(ctx context.Context, record model.Record, events []api.Event) error {
	if stops(record) && record.Operation.State != api.OperationSucceeded {
		// A new epoch would make what a restored database has look newer than what the machines have.
		if err := t.CheckMayAct(ctx, record.Cluster.ID); err != nil {
			return err
		}
	}
	t.workChanged = true
	if err := t.save(ctx, record, events); err != nil || !stops(record) {
		return err
	}
	_, err := t.raiseEpoch(ctx, record.Cluster.ID)
	return err
}

// A recordText is a record as it is stored.
type recordText struct{ cluster, operation string }

func textOf(record model.Record) recordText {
	text := recordText{cluster: toJSON(&record.Cluster)}
	if record.Operation != nil {
		text.operation = operationText(*record.Operation)
	}
	return text
}

func operationText(operation model.Operation) string {
	operation.Interrupted = false
	return toJSON(&operation)
}

func (t *Tx) save(ctx context.Context, record model.Record, events []api.Event) error {
	return t.saveAs(ctx, record, textOf(record), events)
}

// saveAs is save for a caller that has made the text while no other writer had to wait.
func (t *Tx) saveAs(ctx context.Context, record model.Record, text recordText, events []api.Event) error {
	cluster, operation := &record.Cluster, record.Operation
	if err := t.saveCluster(ctx, cluster, text.cluster); err != nil {
		return err
	}
	if err := t.saveStanding(ctx, cluster); err != nil {
		return err
	}
	if err := t.enrolScaling(ctx, cluster); err != nil {
		return err
	}
	if err := t.saveLinks(ctx, cluster, stops(record)); err != nil {
		return err
	}
	if err := t.saveSummary(ctx, record); err != nil {
		return err
	}
	if err := t.uncountRecord(ctx, record); err != nil {
		return err
	}
	if err := t.saveRevision(ctx, cluster, stops(record)); err != nil {
		return err
	}
	if err := t.AddEvents(ctx, events); err != nil || operation == nil {
		return err
	}
	if err := t.saveOperation(ctx, cluster, operation, text.operation); err != nil {
		return err
	}
	if err := t.tallyOperation(ctx, operation); err != nil {
		return err
	}
	if operation.State == api.OperationSucceeded && cluster.Target.Delete {
		return t.Forget(ctx, cluster.ID)
	}
	return t.concludeCondition(ctx, record)
}

func (t *Tx) saveCluster(ctx context.Context, cluster *model.Cluster, data string) error {
	if cluster.ID == "" || cluster.Name == "" {
		return api.Errorf(api.CodeInternal, "cluster %q cannot be stored without an ID and a name", cluster.Name)
	}
	if err := t.useSecrets(ctx, cluster.ID, &cluster.Target.Spec); err != nil {
		return err
	}
	if err := t.useSecrets(ctx, cluster.ID, cluster.Applied); err != nil {
		return err
	}
	if err := t.holdSecrets(ctx, cluster.ID, ProviderSecrets(cluster.Target.Providers, cluster.State)); err != nil {
		return err
	}
	if t.unchanged(clusterKey, columnsOf(cluster)) {
		return t.exec(ctx, `UPDATE cluster SET data = $1 WHERE id = $2`, data, cluster.ID)
	}
	saved, err := t.change(ctx, `INSERT INTO cluster (id, project, name, manifest, serial, data) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (project, name) DO UPDATE SET manifest = excluded.manifest, serial = excluded.serial, data = excluded.data
		WHERE cluster.id = excluded.id`,
		cluster.ID, caller.Project(ctx), cluster.Name, cluster.Manifest, cluster.Target.Serial, data)
	if err == nil && !saved {
		return api.Errorf(api.CodeStale, "another cluster named %q was created meanwhile", cluster.Name).WithRemedy("Run the command again.")
	}
	return err
}

func (t *Tx) saveOperation(ctx context.Context, cluster *model.Cluster, operation *model.Operation, data string) error {
	if operation.ID == "" {
		return api.Errorf(api.CodeInternal, "an operation of %s cannot be stored without an ID", cluster.Name)
	}
	if err := t.useSecrets(ctx, cluster.ID, &operation.Goal); err != nil {
		return err
	}
	if err := t.useSecrets(ctx, cluster.ID, operation.File); err != nil {
		return err
	}
	phase := phaseOf(operation.State)
	// A journal has just found it active.
	if t.known != nil && phase == phaseActive {
		return t.exec(ctx, `UPDATE operation SET data = $1 WHERE id = $2`, data, operation.ID)
	}
	saved, err := t.change(ctx, `UPDATE operation SET phase = $1, data = $2,
		owner = CASE WHEN $1 = 'active' THEN owner ELSE '' END, job = CASE WHEN $1 = 'active' THEN job ELSE 0 END
		WHERE id = $3 AND cluster_id = $4 AND phase <> 'ended'`,
		phase, data, operation.ID, cluster.ID)
	if err == nil && !saved {
		saved, err = t.change(ctx, `INSERT INTO operation (id, project, cluster_id, cluster, phase, data)
			VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`, operation.ID, caller.Project(ctx), cluster.ID, cluster.Name, phase, data)
	}
	switch {
	case err != nil:
		return err
	case !saved:
		return api.Errorf(api.CodeStale, "operation %s has ended, or %s has another under way", operation.ID, cluster.Name).
			WithRemedy("Run the command again.")
	}
	t.copyDue = t.copyDue || phase != phaseActive
	return nil
}

// Forget drops a cluster at once, and cancels its unfinished operation. Its revisions, pins and
// secrets go with it; its operations, events and backups stay.
func (t *Tx) Forget(ctx context.Context, clusterID string) error {
	records, err := t.records(ctx, selectRecords+` AND c.id = $2`, caller.Project(ctx), clusterID)
	if err != nil || len(records) == 0 {
		return err
	}
	if record := records[0]; record.Operation != nil {
		operation := record.Operation
		operation.State, operation.Finished = api.OperationCanceled, t.store.now()
		operation.Running, operation.Waits = nil, nil
		ended := api.Event{Cluster: record.Cluster.Name, Operation: operation.ID, Type: api.EventEnded, Message: "canceled: the cluster was abandoned"}
		if err := t.save(ctx, record, []api.Event{ended}); err != nil {
			return err
		}
	}
	t.copyDue, t.workChanged = true, true
	if err := t.releasePackages(ctx, clusterID); err != nil {
		return err
	}
	if err := t.releaseSecrets(ctx, clusterID); err != nil {
		return err
	}
	if err := t.endSpan(ctx, clusterID, t.store.now().UnixMilli()); err != nil {
		return err
	}
	if err := t.uncount(ctx, clusterID); err != nil {
		return err
	}
	return t.exec(ctx, `DELETE FROM cluster WHERE id = $1`, clusterID)
}

// ClaimIdle raises the epoch of a cluster on which nothing runs, for work outside any operation.
// If an operation is active it fails with model.ErrFenced.
func (t *Tx) ClaimIdle(ctx context.Context, record model.Record) (int64, error) {
	if record.Operation != nil && !stops(record) {
		return 0, model.ErrFenced
	}
	if err := t.CheckMayAct(ctx, record.Cluster.ID); err != nil {
		return 0, err
	}
	return t.raiseEpoch(ctx, record.Cluster.ID)
}

// raiseEpoch keeps the epoch at or above the clock, so that it also passes those that machines
// have seen when the database has gone back to an older copy.
func (t *Tx) raiseEpoch(ctx context.Context, clusterID string) (int64, error) {
	epoch, _, err := first(ctx, t.Reader, scanValue[int64],
		`UPDATE cluster SET epoch = CASE WHEN epoch < $1 THEN $1 ELSE epoch + 1 END WHERE id = $2 RETURNING epoch`,
		t.store.now().UnixMilli(), clusterID)
	return epoch, err
}
