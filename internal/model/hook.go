package model

import "time"

// HookResource is the kind of resource that is ensured by a hook, which has a time limit of its own.
const HookResource = "hook"

// A Hook is one run of a package's script beside a member.
type Hook struct {
	// Name says what it is, such as "the join hook".
	Name   string `json:"name"`
	Script string `json:"script"`
	// Env is laid over the environment that the member was started with.
	Env   map[string]string `json:"env,omitempty"`
	Limit time.Duration     `json:"limit"`
	// Changes marks one that only the cluster's owner may run.
	Changes bool `json:"changes,omitempty"`
}

// NotYetStatus is the exit status with which a script asks to be run again.
const NotYetStatus = 75

// An Outcome is how a hook ended.
type Outcome struct {
	// Status is its exit status, or -1 if it was ended.
	Status int `json:"status"`
	// Failure says what went wrong, and is empty for status 0.
	Failure string `json:"failure,omitempty"`
	// Output is the end of what it printed.
	Output string `json:"output,omitempty"`
}

// A DrainMark says how far a member's drain has got.
type DrainMark string

// The marks of a drain. With none, the member is not drained.
const (
	DrainBegun DrainMark = "begun"
	DrainDone  DrainMark = "done"
	// DrainFinal follows the drain before a removal.
	DrainFinal DrainMark = "final"
)
