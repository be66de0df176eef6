// Package plan decides, without I/O, what happens to a cluster and in what order.
package plan

import (
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// An Ask is one request for one cluster. It has a File or a Command, or neither if the cluster
// was dropped from its manifest.
type Ask struct {
	// File is the manifest's spec, with every secret's Ref set and Value cleared.
	File      *api.Spec
	Manifest  string
	Providers map[string]api.Provider
	Overwrite bool
	// NewestPatch is the full version to use if File has no patch number and the cluster is not
	// on that minor already.
	NewestPatch string

	Command *api.Command
	// History is the cluster's revisions, newest first, for a rollback.
	History []api.Revision
	// Backup is for a restore. If the cluster does not exist, File is the backup's spec.
	Backup *api.Backup

	// Published holds each set of nodes whose addresses clients were given.
	Published [][]string
	Now       time.Time
}

// A Proposal is an ask worked out: what it would do, and what approving it grants.
type Proposal struct {
	Plan   api.ClusterPlan
	Target model.Target
	Grant  model.Grant
	// Artifacts are all that its steps would stage.
	Artifacts []model.ArtifactRef
}

// Propose works out an ask. For a cluster that does not exist, the record has only Cluster.Name
// and perhaps Cluster.ID. Its errors are *api.Error, with the paths of problems relative to the spec.
func Propose(rules model.Rules, record model.Record, facts model.Facts, ask Ask) (Proposal, error) {
	return Proposal{}, nil
}

// Accept returns the record with the proposal's target and grant, and the events to store with
// it. The record is the latest, read in the transaction that stores the result. An unfinished
// operation is joined; otherwise one is begun with the given ID, if there is work to do. It fails
// with model.ErrRetargeted if the proposal no longer fits, and must then be made again.
func Accept(record model.Record, proposal Proposal, operationID string, now time.Time) (model.Record, []api.Event, error) {
	return record, nil, nil
}

// Retry proposes to go on with the cluster's target, or with spec if an undo has left it.
func Retry(rules model.Rules, record model.Record, facts model.Facts, operation model.Operation, now time.Time) (Proposal, error) {
	return Proposal{}, nil
}

// Cancel ends the record's operation where it stands.
func Cancel(record model.Record, now time.Time) (model.Record, []api.Event) { return record, nil }

// Fail ends the record's operation for a reason outside the loop, such as its crashing too often.
func Fail(record model.Record, cause *api.Error, now time.Time) (model.Record, []api.Event) {
	return record, nil
}

// Describe returns a cluster's live state, all but its Endpoints, and what it waits for.
func Describe(rules model.Rules, record model.Record, facts model.Facts, now time.Time) (api.Status, api.Why) {
	return api.Status{}, api.Why{}
}

// Diff lists the fields that differ between two specs.
func Diff(from, to api.Spec) []api.Change { return nil }
