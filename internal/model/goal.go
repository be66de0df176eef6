package model

import "github.com/drover/drover/api"

// A View is all that is known of a cluster at one moment. Those who are given one do not change it.
type View struct {
	ID, Name string
	Target   Target
	State    State
	Facts    Facts
}

// A Pass is what the planner settles for all kinds alike before it asks for a goal.
type Pass struct {
	// Nodes are the target's, then those on their way out. Each needs its members in the goal.
	Nodes []Node
	// Trust is what bundles must use in this pass.
	Trust Trust
}

// Rules are the pure half of a driver.
type Rules interface {
	// Complete fills in the kind's defaults and checks a spec without the network. Paths are
	// relative to the spec. It leaves its argument as it was.
	Complete(spec api.Spec) (api.Spec, []api.Problem)
	// Goal returns the next resting state. An *api.Error refuses the target. It must come out
	// the same while members are only staged, restarted or reloaded towards it.
	Goal(view *View, pass Pass) (Goal, error)
}

// A Goal is the next resting state of a cluster.
type Goal struct {
	// Roles are in the order in which they start and change.
	Roles     []Role
	Members   []Member
	Resources []Resource
	// Marks are stored in State.Marks once the goal is met, and so can select the next pass.
	Marks map[string]string
	// Hold keeps members on the bundles that they have until the Before resources are met.
	Hold bool
	// Floor, if set, says what reaching the target must take back that an undo may not.
	Floor string
	// NoBackups is set by a kind that cannot be restored, so that no remedy says to.
	NoBackups bool
	// Chores names the upkeep that the kind offers.
	Chores []string
}

// A Role says how its members join, change and leave.
type Role struct {
	Name string
	// Quorum members vote. They join by promotion, leave before they stop, and go one at a time.
	Quorum bool
	// Admit means that a joiner needs a seat as a learner before it starts.
	Admit bool
	// HandOver means that a leader can pass on its lead before it stops.
	HandOver bool
	// Registers means that a member takes a seat by itself, which is cleared after it stops.
	Registers bool
	// DrainToRestart and DrainToRemove ask for a drain first.
	DrainToRestart, DrainToRemove bool
	// Drains, if set, is the most members that are drained for removal at once.
	Drains int
	// Keep is how many of its members must serve at all times, where any one can stand in for another.
	Keep int
	// Serial members change one at a time, whatever the guards allow.
	Serial bool
	// Needs is what a member waits for before its first start. With nil it is all earlier roles.
	Needs *Needs
}

// Needs are what must be there before a member first starts.
type Needs struct {
	// Roles must serve: through the member on the same node if there is one, or else anywhere.
	Roles []string
	// Resources, of the phase Before, must have been ensured.
	Resources []string
}

// A Member is a process that should exist.
type Member struct {
	ID     MemberID
	Roles  []string
	Bundle Bundle
	// Chores names the upkeep in Target.Chores that takes this member out of service while it runs.
	Chores []string
	// InPlace says that the restart that is due takes nothing from clients, so that no drain comes
	// before it and no guard holds it up.
	InPlace bool
	// Uninformed says that it knows too few of the voters that stay until it runs this bundle. No
	// healthy voter leaves before that, or, if the member is leaving too, before it has stopped.
	Uninformed bool
	// Scripted is set for software that Drover knows only through hooks. Its marks say what it cannot
	// be asked: whether it has joined, left, drained or reloaded. Its live files hold settings that need
	// a restart too, so they are not reloaded while one is due.
	Scripted bool
	// Reloads says that the driver has a part in a reload, which the member may refuse.
	Reloads bool
	// Published is set if clients find it in DNS. While it runs it is then drained before it goes.
	Published bool
	// Memory is the least that it needs, in bytes.
	Memory int64
}

// A Phase says when a resource is ensured.
type Phase string

// The phases, in order.
const (
	// AtOnce, whatever else is under way, for what makes clients fail until it is done.
	AtOnce Phase = "at-once"
	// Before members are added or changed.
	Before Phase = "before"
	// Between the changing and the removing of members.
	Between Phase = "between"
	// After all else.
	After Phase = "after"
)

// BackupResource is the kind of resource that the engine ensures itself, by taking a backup.
const BackupResource = "backup"

// A Resource is anything but a member that is kept in step.
type Resource struct {
	// ID is unique in the cluster, and is shown to people.
	ID   string `json:"id"`
	Kind string `json:"kind"`
	// Digest differs when the resource must be ensured again. It is never empty in a goal.
	Digest string `json:"digest"`
	Phase  Phase  `json:"phase"`
	Reason string `json:"reason,omitempty"`
	// DependsOn lists resources that are ensured before this one, and deleted after it.
	DependsOn []string `json:"dependsOn,omitempty"`
	// Parts is the driver's note of what it sets, from which a later goal knows what to take back.
	Parts []string `json:"parts,omitempty"`
	// DeleteEarly lets a dropped resource go before members change. Any other stays until all
	// that may take over from it is in use.
	DeleteEarly bool `json:"deleteEarly,omitempty"`
	// Outside marks one that another service holds. A restore leaves it, and it is deleted with the cluster.
	Outside bool `json:"outside,omitempty"`
	// Task marks work that leaves nothing to delete when the goal drops it.
	Task       bool     `json:"task,omitempty"`
	EnsureRisk api.Risk `json:"ensureRisk,omitempty"`
	DeleteRisk api.Risk `json:"deleteRisk,omitempty"`
}
