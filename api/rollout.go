package api

import (
	"encoding/json"
	"time"
)

// A RolloutSpec asks for one change across many clusters.
type RolloutSpec struct {
	APIVersion    string     `json:"apiVersion" doc:"Always drover/v1."`
	Name          string     `json:"rollout" doc:"Names the rollout."`
	Select        Selection  `json:"select" doc:"The clusters to change."`
	Change        Amendment  `json:"change" doc:"Fields to merge into each cluster's spec, or {task: TASK}."`
	Waves         []WaveSpec `json:"waves,omitempty" doc:"The order and pace. Default: one cluster, and then the rest one at a time."`
	FailureBudget string     `json:"failureBudget,omitempty" doc:"How many targets may fail before it pauses, as a count or a percentage. Default 0."`
	Windows       WindowRule `json:"windows,omitempty" doc:"Whether maintenance windows and blackouts bind it: respect (the default) or ignore."`
	Start         string     `json:"start,omitempty" doc:"When to begin, as RFC 3339. Default: at once."`
	Allow         []string   `json:"allow,omitempty" doc:"Accepted risks, each alone or as RISK:CLUSTER."`
	Notify        []Webhook  `json:"notify,omitempty" doc:"Where notifications go."`
}

// A Selection is the clusters that match an entry of Include, and none of Exclude.
type Selection struct {
	Include []Selector `json:"include" doc:"A cluster must match one of these."`
	Exclude []Selector `json:"exclude,omitempty" doc:"It must match none of these."`
}

// A Selector matches the clusters that fit all of its fields.
type Selector struct {
	Name     string            `json:"name,omitempty" doc:"A regular expression for the whole name."`
	Project  string            `json:"project,omitempty" doc:"A regular expression for the project. Without it an include means the rollout's own, and an exclude any."`
	Kind     string            `json:"kind,omitempty" doc:"The kind."`
	Version  string            `json:"version,omitempty" manifest:"version" doc:"A version, a minor such as 3.6, or a regular expression."`
	Provider string            `json:"provider,omitempty" doc:"A regular expression for the name or the kind of any node's provider."`
	Zone     string            `json:"zone,omitempty" doc:"A regular expression for any node's zone."`
	Labels   map[string]string `json:"labels,omitempty" doc:"Labels that it must all have."`
}

// A Task is work that changes no spec.
type Task string

// The tasks.
const (
	TaskRestart            Task = "restart"
	TaskReboot             Task = "reboot"
	TaskRotateCertificates Task = "rotate-certificates"
	TaskBackup             Task = "backup"
	TaskFinalize           Task = "finalize"
)

// An Amendment is a rollout's change: a JSON merge patch of a Spec, or {"task": TASK}.
type Amendment map[string]json.RawMessage

// Task returns the amendment's, which is empty for a patch.
func (a Amendment) Task() Task {
	var task Task
	_ = json.Unmarshal(a["task"], &task) // What is no text is no task.
	return task
}

// RestOfFleet is the size of a wave that takes all the targets that are left.
const RestOfFleet = "rest"

// A WaveSpec says how many targets go together, and how.
type WaveSpec struct {
	Size     string   `json:"size" doc:"A count, a percentage of all targets, or rest."`
	Parallel Share    `json:"parallel,omitempty" doc:"How many of them run at once, as a count or a percentage of the wave. Default 1."`
	Soak     Duration `json:"soak,omitempty" doc:"How long they must stay healthy afterwards."`
	Approval bool     `json:"approval,omitempty" doc:"Makes the wave wait for a person before it begins."`
	Gate     *Gate    `json:"gate,omitempty" doc:"An outside check that must pass before the wave begins."`
}

// A Gate is an outside check. It has either a URL, or a Prometheus server and a query.
type Gate struct {
	URL        string  `json:"url,omitempty" doc:"Passes when a GET of it answers 2xx."`
	Prometheus string  `json:"prometheus,omitempty" doc:"The address of a Prometheus server."`
	Query      string  `json:"query,omitempty" doc:"Passes when it gives at least one sample, and none is 0 or NaN."`
	Token      *Secret `json:"token,omitempty" doc:"Sent as a bearer token."`
}

// A WindowRule says whether maintenance windows bind a rollout.
type WindowRule string

// The rules for windows.
const (
	WindowsRespect WindowRule = "respect"
	WindowsIgnore  WindowRule = "ignore"
)

// A Webhook receives a rollout's notifications.
type Webhook struct {
	URL    string  `json:"webhook" doc:"The address to post to."`
	Secret *Secret `json:"secret,omitempty" doc:"The key with which each is signed."`
}

// RolloutState is where a rollout, one of its waves or one of its targets stands.
type RolloutState string

// The states. Only a target can be skipped.
const (
	RolloutPending   RolloutState = "pending"
	RolloutRunning   RolloutState = "running"
	RolloutWaiting   RolloutState = "waiting"
	RolloutPaused    RolloutState = "paused"
	RolloutSucceeded RolloutState = "succeeded"
	RolloutFailed    RolloutState = "failed"
	RolloutCanceled  RolloutState = "canceled"
	RolloutSkipped   RolloutState = "skipped"
)

// Ended reports whether nothing more happens unless a person retries.
func (s RolloutState) Ended() bool {
	return s == RolloutSucceeded || s == RolloutFailed || s == RolloutCanceled || s == RolloutSkipped
}

// An Obstacle is what keeps a rollout or a target from going on.
type Obstacle string

// What a rollout can wait for.
const (
	ObstacleStart    Obstacle = "start"
	ObstacleApproval Obstacle = "approval"
	ObstacleGate     Obstacle = "gate"
	ObstacleSoak     Obstacle = "soak"
	ObstacleTargets  Obstacle = "targets"
	ObstacleBudget   Obstacle = "failure-budget"
	ObstaclePause    Obstacle = "pause"
)

// What a target can wait for.
const (
	ObstacleWindow Obstacle = "window"
	ObstacleHold   Obstacle = "hold"
	ObstacleBusy   Obstacle = "busy"
)

// A Tally counts targets by state.
type Tally struct {
	Pending   int `json:"pending"`
	Waiting   int `json:"waiting"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Canceled  int `json:"canceled"`
	Skipped   int `json:"skipped"`
}

// Left counts those that have not ended.
func (t Tally) Left() int { return t.Pending + t.Waiting + t.Running }

// Total counts all.
func (t Tally) Total() int { return t.Left() + t.Succeeded + t.Failed + t.Canceled + t.Skipped }

// A Rollout is a RolloutSpec being carried out.
type Rollout struct {
	// ID tells apart rollouts that have had the same name.
	ID    string       `json:"id"`
	Name  string       `json:"name"`
	State RolloutState `json:"state"`
	// Change sums up what it does.
	Change string `json:"change"`
	// Undoes names the rollout that this one rolls back.
	Undoes string `json:"undoes,omitempty"`
	// WaitsFor and Reason say why it stands still, and Until for how long, if that is known.
	WaitsFor Obstacle  `json:"waitsFor,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Until    time.Time `json:"until,omitzero"`
	// Stalled is set if it waits for a gate that has refused, or for nothing but holds and windows.
	Stalled bool `json:"stalled,omitempty"`
	// Canceling is set while a canceled rollout's running targets come to rest.
	Canceling bool `json:"canceling,omitempty"`
	// Interrupted is set if it has work to do that no process is running.
	Interrupted bool      `json:"interrupted,omitempty"`
	By          string    `json:"by,omitempty"`
	Created     time.Time `json:"created"`
	Started     time.Time `json:"started,omitzero"`
	Finished    time.Time `json:"finished,omitzero"`
	// Estimate is the work and soaking that is left, without waits for people, gates and windows.
	Estimate      Duration `json:"estimate,omitempty"`
	Counts        Tally    `json:"counts"`
	FailureBudget int      `json:"failureBudget"`
	Allow         []string `json:"allow,omitempty"`
	Waves         []Wave   `json:"waves"`
	// Failures has the commonest cause first.
	Failures []FailureGroup `json:"failures,omitempty"`
	// Receivers has the state of each webhook.
	Receivers []Receiver `json:"receivers,omitempty"`
	// Targets are given only where they are asked for.
	Targets []RolloutTarget `json:"targets,omitzero"`
}

// A Wave is where one group of targets stands.
type Wave struct {
	// Number counts from 1.
	Number     int          `json:"wave"`
	State      RolloutState `json:"state"`
	Parallel   int          `json:"parallel"`
	Soak       Duration     `json:"soak,omitempty"`
	Approval   bool         `json:"approval,omitempty"`
	Approved   bool         `json:"approved,omitempty"`
	ApprovedBy string       `json:"approvedBy,omitempty"`
	Gated      bool         `json:"gated,omitempty"`
	Counts     Tally        `json:"counts"`
}

// A FailureGroup is the targets that failed alike.
type FailureGroup struct {
	Cause string `json:"cause"`
	Count int    `json:"count"`
	// Clusters names the first few.
	Clusters []string `json:"clusters"`
}

// A RolloutTarget is one cluster's part in a rollout.
type RolloutTarget struct {
	Cluster string       `json:"cluster"`
	Project string       `json:"project"`
	Wave    int          `json:"wave"`
	State   RolloutState `json:"state"`
	// Position is its place in the rollout's order, from 1.
	Position int      `json:"position"`
	WaitsFor Obstacle `json:"waitsFor,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	// Window is the one that it waits for, and MissedWindows counts those that shut before its turn.
	Window        *Opening `json:"window,omitempty"`
	MissedWindows int      `json:"missedWindows,omitempty"`
	// Operation is its latest, and Backup what the task backup made.
	Operation string    `json:"operation,omitempty"`
	Backup    string    `json:"backup,omitempty"`
	Attempts  int       `json:"attempts,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
	Error     *Error    `json:"error,omitempty"`
}

// A Prospect is what a rollout would do with a cluster.
type Prospect string

// The outcomes of a dry run.
const (
	ProspectChange  Prospect = "will-change"
	ProspectThere   Prospect = "already-there"
	ProspectConsent Prospect = "needs-consent"
	ProspectCannot  Prospect = "cannot"
)

// A RolloutPlan is a dry run.
type RolloutPlan struct {
	Name     string           `json:"name"`
	Change   string           `json:"change"`
	Outcomes map[Prospect]int `json:"outcomes"`
	Waves    []Wave           `json:"waves"`
	Targets  []PlannedTarget  `json:"targets"`
}

// A PlannedTarget is one cluster in a dry run.
type PlannedTarget struct {
	Cluster string   `json:"cluster"`
	Project string   `json:"project"`
	Wave    int      `json:"wave"`
	Outcome Prospect `json:"outcome"`
	Reason  string   `json:"reason,omitempty"`
	// Window is its next, unless nothing binds it.
	Window  *Opening `json:"window,omitempty"`
	Changes []Change `json:"changes,omitempty"`
	Steps   int      `json:"steps,omitempty"`
	Risks   []Risk   `json:"risks,omitempty"`
}

// A RolloutVerb is something that a person does to a rollout.
type RolloutVerb string

// The ways to steer a rollout.
const (
	RolloutPause    RolloutVerb = "pause"
	RolloutResume   RolloutVerb = "resume"
	RolloutApprove  RolloutVerb = "approve"
	RolloutCancel   RolloutVerb = "cancel"
	RolloutRetry    RolloutVerb = "retry"
	RolloutRollback RolloutVerb = "rollback"
)

// Steering holds the options of a RolloutVerb.
type Steering struct {
	Clusters []string `json:"clusters,omitempty" doc:"For cancel and retry: only these targets, each as NAME or PROJECT/NAME."`
	Now      bool     `json:"now,omitempty" doc:"For retry and rollback: wait for no window. For cancel: stop running operations after their present steps."`
	Wave     int      `json:"wave,omitempty" doc:"For approve: the wave. Default: the next that needs approval."`
	Allow    []string `json:"allow,omitempty" doc:"For rollback: more accepted risks."`
}

// A TargetQuery selects a rollout's targets. They come in its order.
type TargetQuery struct {
	State RolloutState
	// Cluster is NAME or PROJECT/NAME.
	Cluster string
	// After is a position, and a Limit of zero means all.
	After, Limit int
}

// A NotificationType says what happened to a rollout or to one of its clusters.
type NotificationType string

// The types of notification. Only a rollout pauses or awaits approval, and only a cluster is skipped.
const (
	NotifyScheduled NotificationType = "scheduled"
	NotifyStarted   NotificationType = "started"
	NotifyFinished  NotificationType = "finished"
	NotifyFailed    NotificationType = "failed"
	NotifyCanceled  NotificationType = "canceled"
	NotifySkipped   NotificationType = "skipped"
	NotifyPaused    NotificationType = "paused"
	NotifyApproval  NotificationType = "awaiting-approval"
)

// A Notification is the body that a webhook is sent.
type Notification struct {
	// ID is the same in every attempt.
	ID      string           `json:"id"`
	Type    NotificationType `json:"type"`
	Time    time.Time        `json:"time"`
	Rollout string           `json:"rollout"`
	Project string           `json:"project"`
	// Cluster is empty if it is about the rollout as a whole, which has Counts.
	Cluster   string   `json:"cluster,omitempty"`
	Wave      int      `json:"wave,omitempty"`
	Operation string   `json:"operation,omitempty"`
	Window    *Opening `json:"window,omitempty"`
	Reason    string   `json:"reason,omitempty"`
	Counts    *Tally   `json:"counts,omitempty"`
}

// DeliveryState is where a notification stands with one receiver.
type DeliveryState string

// The states of a delivery.
const (
	DeliveryPending DeliveryState = "pending"
	DeliveryDone    DeliveryState = "delivered"
	DeliveryFailed  DeliveryState = "failed"
)

// A Delivery is one notification on its way to one receiver.
type Delivery struct {
	Notification
	// Webhook is the receiver's scheme and host, since a path may hold a token.
	Webhook  string        `json:"webhook"`
	State    DeliveryState `json:"state"`
	Attempts int           `json:"attempts"`
	Error    string        `json:"error,omitempty"`
}

// A Receiver sums up the deliveries to one webhook.
type Receiver struct {
	Webhook   string `json:"webhook"`
	Pending   int    `json:"pending"`
	Delivered int    `json:"delivered"`
	Failed    int    `json:"failed"`
	// Error is that of the last attempt.
	Error string `json:"error,omitempty"`
}
