package api

import (
	"context"
	"time"
)

// A Hold stops repair, autoscaling, rollouts and all upkeep that can wait. Commands still work.
type Hold struct {
	Since time.Time `json:"since"`
	// Until is zero for a hold that lasts until it is lifted.
	Until  time.Time `json:"until,omitzero"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
}

// Lasts reports whether there is a hold at that time.
func (h *Hold) Lasts(now time.Time) bool {
	return h != nil && (h.Until.IsZero() || now.Before(h.Until))
}

// A HoldRequest asks for a hold, in place of any that the cluster has.
type HoldRequest struct {
	// For is empty for a hold that lasts until it is lifted.
	For    Duration `json:"for,omitempty"`
	Reason string   `json:"reason,omitempty"`
}

// UpkeepState says where maintenance by the service's operator stands.
type UpkeepState string

// The states of upkeep.
const (
	UpkeepNone UpkeepState = "none"
	// UpkeepPending has been announced, and has not begun.
	UpkeepPending UpkeepState = "pending"
	// UpkeepPlanned is under way, as was announced.
	UpkeepPlanned UpkeepState = "planned"
	// UpkeepUnplanned is under way, and could not wait for a window.
	UpkeepUnplanned UpkeepState = "unplanned"
	// UpkeepActionNeeded cannot go on until the cluster's user does something.
	UpkeepActionNeeded UpkeepState = "action-needed"
)

// UpkeepTask names a piece of upkeep.
type UpkeepTask string

// The tasks of upkeep.
const (
	UpkeepCertificates UpkeepTask = "renew-certificates"
	UpkeepAgent        UpkeepTask = "upgrade-agent"
	UpkeepDefragment   UpkeepTask = "defragment"
)

// Upkeep is maintenance of a cluster by the service's operator.
type Upkeep struct {
	State UpkeepState `json:"state"`
	Task  UpkeepTask  `json:"task,omitempty"`
	// Reason says why it is wanted, or what the user must do.
	Reason string `json:"reason,omitempty"`
	// By names the admin who asked. It is empty for what Drover wants by itself.
	By string `json:"by,omitempty"`
	// Announced is set if an admin asked, so that it stands until it is done or called off.
	Announced bool `json:"announced,omitempty"`
	// NotBefore is the earliest that pending upkeep begins.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Operation is the one that carries it out.
	Operation string `json:"operation,omitempty"`
	// LastFailure stays until the same task succeeds.
	LastFailure *UpkeepFailure `json:"lastFailure,omitempty"`
}

// An UpkeepFailure is kept apart from the cluster's own state.
type UpkeepFailure struct {
	Task      UpkeepTask `json:"task"`
	Time      time.Time  `json:"time"`
	Operation string     `json:"operation,omitempty"`
	Error     *Error     `json:"error"`
}

// An UpkeepRequest is an admin's.
type UpkeepRequest struct {
	// State is pending to announce the task for the cluster's next window, unplanned to start it
	// now, action-needed to ask something of the user, and none to call any of those off.
	State     UpkeepState `json:"state"`
	Task      UpkeepTask  `json:"task,omitempty"`
	Reason    string      `json:"reason,omitempty"`
	NotBefore time.Time   `json:"notBefore,omitzero"`
}

// A RepairStatus is the monitor's latest word on a broken cluster.
type RepairStatus struct {
	Node    string `json:"node,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Care is what the engine offers on holds and upkeep, and Client calls.
type Care interface {
	Hold(ctx context.Context, cluster string, request HoldRequest) (Hold, error)
	// Unhold is no error on a cluster that has no hold.
	Unhold(ctx context.Context, cluster string) error
	SetUpkeep(ctx context.Context, cluster string, request UpkeepRequest) (Upkeep, error)
}

// The events of the monitor.
const (
	// EventHealth follows a change in a cluster's health or drift.
	EventHealth EventType = "health"
	// EventRepair says what is done about a broken node, or why nothing is.
	EventRepair EventType = "repair"
	EventHold   EventType = "hold"
	EventUpkeep EventType = "maintenance"
)
