package api

import "time"

// OperationState is where an operation stands.
type OperationState string

// The states of an operation.
const (
	OperationPending   OperationState = "pending"
	OperationRunning   OperationState = "running"
	OperationWaiting   OperationState = "waiting"
	OperationPaused    OperationState = "paused"
	OperationSucceeded OperationState = "succeeded"
	OperationFailed    OperationState = "failed"
	OperationCanceled  OperationState = "canceled"
)

// Ended reports whether the operation is over. A paused one is not: a person can resume it.
func (s OperationState) Ended() bool {
	return s == OperationSucceeded || s == OperationFailed || s == OperationCanceled
}

// An Operation moves one cluster to a revision.
type Operation struct {
	ID      string         `json:"id"`
	Cluster string         `json:"cluster"`
	State   OperationState `json:"state"`
	// Cause is what asked for it, such as "apply" or "replace main-2".
	Cause    string    `json:"cause"`
	Revision int       `json:"revision"`
	Created  time.Time `json:"created"`
	Finished time.Time `json:"finished,omitzero"`
	// Type is create, update or delete for a manifest's change, or else the command's verb.
	Type string `json:"type,omitempty"`
	// By names who last asked for it through a server.
	By string `json:"by,omitempty"`
	// Correlation finds that request, and the operation's own lines, in the server's log.
	Correlation string `json:"correlation,omitempty"`
	// Upkeep is set on work that the service's operator wants. Its failure does not fail the cluster.
	Upkeep bool `json:"upkeep,omitempty"`
	// Step counts the steps begun, and Steps all that are expected.
	Step  int `json:"step"`
	Steps int `json:"steps"`
	// Running holds the steps that have begun and not ended.
	Running []Progress `json:"running,omitempty"`
	Waits   []Wait     `json:"waits,omitempty"`
	// Undoing is set from the moment that a failed change starts to undo itself.
	Undoing bool   `json:"undoing,omitempty"`
	Error   *Error `json:"error,omitempty"`
	// Withdrawals counts the commands that joined it and took back what was asked before them.
	Withdrawals int `json:"withdrawals,omitempty"`
	// Interrupted is set on an unfinished operation that no process is running.
	Interrupted bool `json:"interrupted,omitempty"`
}

// Progress is a step under way.
type Progress struct {
	Number   int       `json:"number"`
	Action   string    `json:"action"`
	Node     string    `json:"node,omitempty"`
	Member   string    `json:"member,omitempty"`
	Resource string    `json:"resource,omitempty"`
	Reason   string    `json:"reason"`
	Started  time.Time `json:"started"`
	// Shares is set if Member is one of several on its node.
	Shares bool `json:"shares,omitempty"`
}

// A Wait says what an operation waits for, and the way out.
type Wait struct {
	Node string `json:"node,omitempty"`
	// For completes "waiting ...", as in "to restart main-3".
	For    string    `json:"for"`
	Reason string    `json:"reason"`
	Remedy string    `json:"remedy,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

// EventType classifies an event.
type EventType string

// The types of event.
const (
	EventAccepted    EventType = "accepted"
	EventStepStarted EventType = "step-started"
	EventStepDone    EventType = "step-done"
	EventStepFailed  EventType = "step-failed"
	EventWaiting     EventType = "waiting"
	EventNote        EventType = "note"
	EventUndoing     EventType = "undoing"
	// EventEnded follows an operation's success, failure, pause or cancellation.
	EventEnded EventType = "ended"
)

// An Event is one line of a cluster's story. IDs only grow.
type Event struct {
	ID        int64     `json:"id"`
	Time      time.Time `json:"time"`
	Cluster   string    `json:"cluster"`
	Operation string    `json:"operation,omitempty"`
	Type      EventType `json:"type"`
	Message   string    `json:"message"`
	// Step is set on the events of a step, with Steps as the number expected in all.
	Step  *Progress `json:"step,omitempty"`
	Steps int       `json:"steps,omitempty"`
}

// An EventQuery selects events. They come oldest first.
type EventQuery struct {
	Cluster string
	// Operations keeps only the events of these operations.
	Operations []string
	After      int64
	// Limit is the most to return. With Latest they are the newest ones, else the first after After.
	Limit  int
	Latest bool
	// Wait is how long to wait for an event if there is none yet.
	Wait time.Duration
}
