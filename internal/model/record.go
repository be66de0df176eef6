package model

import (
	"errors"
	"time"

	"github.com/drover/drover/api"
)

// A Cluster is all that is stored about one.
type Cluster struct {
	// ID is never reused, unlike Name.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Project is set by the store as it reads.
	Project string `json:"-"`
	// Manifest is the name of its owner.
	Manifest  string        `json:"manifest"`
	Lifecycle api.Lifecycle `json:"lifecycle"`
	Target    Target        `json:"target"`
	State     State         `json:"state"`
	// Converged is the last target that was reached.
	Converged *Target `json:"converged,omitempty"`
	// Reprieve is the target before a deletion, which comes back if that is called off in time.
	Reprieve *Target `json:"reprieve,omitempty"`
	// LastRoll is when an operation that restarted members last succeeded.
	LastRoll time.Time `json:"lastRoll,omitzero"`
	// Applied is the file's spec in the last apply that succeeded.
	Applied *api.Spec `json:"applied,omitempty"`
}

// An Operation is an api.Operation with what only the engine needs.
type Operation struct {
	api.Operation
	Grant Grant `json:"grant"`
	// Goal is the spec that it was last asked to reach, which an undo does not change.
	Goal api.Spec `json:"goal"`
	// Trace names the span of the request that asked for it.
	Trace string `json:"trace,omitempty"`
	// Before is the state that the cluster was in when it began.
	Before api.Lifecycle `json:"before,omitempty"`
	// Rolls is set once it has restarted a member.
	Rolls bool `json:"rolls,omitempty"`
	// File becomes the cluster's Applied if the operation succeeds.
	File *api.Spec `json:"file,omitempty"`
}

// A Record is a cluster with its unfinished operation. The two change in one transaction.
//
// Saving one stores Target.Revision in the history if it is new, and marks Converged.Revision as
// converged. If the operation has succeeded and Target.Delete is set, the cluster is forgotten.
type Record struct {
	Cluster Cluster
	// Operation is nil if there is none.
	Operation *Operation
}

// ErrFenced means that a newer owner has the cluster, or that the operation was canceled.
var ErrFenced = errors.New("another process has taken over the cluster")

// ErrRetargeted means that the target changed after it was read.
var ErrRetargeted = errors.New("the cluster's target has changed")
