package model

import (
	"time"

	"github.com/drover/drover/api"
)

// A Rollout is where one stands. Its size does not depend on the number of its targets.
type Rollout struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Project string `json:"project"`
	// Wide is set if it may reach into other projects.
	Wide bool `json:"wide,omitempty"`
	// Change sums up what it does, and Undoes names the rollout that it rolls back.
	Change string   `json:"change"`
	Undoes string   `json:"undoes,omitempty"`
	By     string   `json:"by,omitempty"`
	Allow  []string `json:"allow,omitempty"`

	Created time.Time `json:"created"`
	// Scheduled is set if it was to start later. Its targets are then selected again.
	Scheduled time.Time `json:"scheduled,omitzero"`
	Started   time.Time `json:"started,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
	// Outcome is set once it has ended.
	Outcome api.RolloutState `json:"outcome,omitempty"`
	Paused  api.Obstacle     `json:"paused,omitempty"`
	Cancel  Cancellation     `json:"cancel,omitempty"`

	IgnoresWindows bool `json:"ignoresWindows,omitempty"`
	Budget         int  `json:"budget,omitempty"`
	// Tolerated is how many failures a person has seen and gone on from.
	Tolerated int `json:"tolerated,omitempty"`
	// Wary makes it change one target at a time, until that has worked.
	Wary bool `json:"wary,omitempty"`

	Waves []Wave `json:"waves"`
	// Wave is the index of the present one.
	Wave int `json:"wave"`
	// Worked is the time that the Changed targets took in all.
	Worked  time.Duration `json:"worked,omitempty"`
	Changed int           `json:"changed,omitempty"`
	// Notifies is set if it has webhooks, and Notices counts its notifications.
	Notifies bool `json:"notifies,omitempty"`
	Notices  int  `json:"notices,omitempty"`

	// Attended is until when a process has promised to run it. The store sets it as it reads.
	Attended time.Time `json:"-"`
}

// A Cancellation says how what is running is to end.
type Cancellation string

// The ways to cancel.
const (
	// CancelGently lets an operation finish or undo itself, unless it is stuck.
	CancelGently Cancellation = "gently"
	// CancelNow ends an operation after its present steps.
	CancelNow Cancellation = "now"
)

// A Wave is where one group of a rollout's targets stands.
type Wave struct {
	Parallel int          `json:"parallel"`
	Soak     api.Duration `json:"soak,omitempty"`
	Approval bool         `json:"approval,omitempty"`
	Gated    bool         `json:"gated,omitempty"`
	Counts   api.Tally    `json:"counts"`

	// Asked is set once its need of approval was announced.
	Asked      bool   `json:"asked,omitempty"`
	Approved   bool   `json:"approved,omitempty"`
	ApprovedBy string `json:"approvedBy,omitempty"`
	// Passed is set once its gate has, and until then Refusal says why not.
	Passed  bool   `json:"passed,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	// Changed is set once it has changed a cluster, and so has something to soak.
	Changed   bool      `json:"changed,omitempty"`
	SoakUntil time.Time `json:"soakUntil,omitzero"`
	Soaked    bool      `json:"soaked,omitempty"`
}

// A RolloutTarget is an api.RolloutTarget with what only the rollout needs.
type RolloutTarget struct {
	api.RolloutTarget
	ClusterID string `json:"clusterId"`
	// Retry puts it before those that have had no turn, and Urgent frees it from windows.
	Retry  bool `json:"retry,omitempty"`
	Urgent bool `json:"urgent,omitempty"`
	// Due is when to look at a waiting target again, or when a running backup counts as given up.
	Due          time.Time    `json:"due,omitzero"`
	WaitingSince time.Time    `json:"waitingSince,omitzero"`
	Cancel       Cancellation `json:"cancel,omitempty"`
	// Withdrawals is its operation's count when that was submitted.
	Withdrawals int `json:"withdrawals,omitempty"`
	// Touched is set once the rollout has done anything to the cluster.
	Touched bool `json:"touched,omitempty"`
	// From and To are the revisions before and after the change, or those of the change to undo.
	From int `json:"from,omitempty"`
	To   int `json:"to,omitempty"`
	// Cause is its error in words that name no cluster or node.
	Cause string `json:"cause,omitempty"`
}

// A Receiver is one webhook of one rollout. Its deliveries are numbered from 1, and end in order.
type Receiver struct {
	ID      string `json:"id"`
	Rollout string `json:"rollout"`
	// URL is only the origin if there is an Address, which is the ref of the whole.
	URL     string `json:"url"`
	Address string `json:"address,omitempty"`
	// Secret is the ref of the key to sign with, if there is one.
	Secret    string `json:"secret,omitempty"`
	Queued    int    `json:"queued"`
	Delivered int    `json:"delivered"`
	Failed    int    `json:"failed"`
	Error     string `json:"error,omitempty"`
	// Due is when to send next. It is unset while nothing is pending.
	Due time.Time `json:"due,omitzero"`
}

// Ended counts the deliveries that need no more attempts.
func (r Receiver) Ended() int { return r.Delivered + r.Failed }
