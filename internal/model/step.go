package model

import (
	"fmt"

	"github.com/drover/drover/api"
)

// An Action is one of the closed set of things that a step can do. Each can be repeated safely.
type Action string

// Actions on machines, done by a provider.
const (
	CreateMachine Action = "create"
	DeleteMachine Action = "delete"
)

// Actions in a cloud.
const (
	EnsureGrounds Action = "set-up"
	DeleteGrounds Action = "tear-down"
	// These bring a machine to Shape. Only Resize needs its members stopped.
	Resize    Action = "resize"
	GrowDisks Action = "grow"
	PowerOff  Action = "power-off"
	PowerOn   Action = "power-on"
	// Locate changes nothing, and learns the machine's addresses.
	Locate Action = "locate"
)

// Reshapes reports whether the action brings a machine to a step's Shape.
func (a Action) Reshapes() bool {
	return a == Resize || a == GrowDisks || a == PowerOff || a == PowerOn || a == Locate
}

// OnProvider reports whether a provider does the action.
func (a Action) OnProvider() bool {
	return a == CreateMachine || a == DeleteMachine || a == EnsureGrounds || a == DeleteGrounds || a.Reshapes()
}

// Actions on machines, done by an agent.
const (
	// Reboot reboots the machine unless it has done so for Count.
	Reboot Action = "reboot"
	// Authorize makes Keys the login keys that Drover has attached.
	Authorize Action = "authorize"
	// Weave gives the machine the part in the mesh that Mesh says.
	Weave Action = "mesh"
)

// Actions on processes, done by an agent. They return once the request is durable, and their
// outcome is observed.
const (
	// Stage puts a member's bundle on its machine, beside the one in use.
	Stage Action = "stage"
	// Start and Restart switch to the staged bundle, unless AsIs, and run it afresh.
	Start   Action = "start"
	Restart Action = "restart"
	// Reload switches to the staged bundle's live files.
	Reload Action = "reload"
	Stop   Action = "stop"
	// SetAside moves a stopped member's data out of the way, once for each restore.
	SetAside Action = "set-aside"
)

// Actions on the software, done by a driver.
const (
	// Admit gives Member a learner's seat in Role.
	Admit Action = "admit"
	// Promote gives it a vote.
	Promote Action = "promote"
	// MoveLeader passes Role's lead from Member to To.
	MoveLeader Action = "move-leader"
	// Drain moves work off Member, and with Final its data too.
	Drain Action = "drain"
	// Resume ends a drain.
	Resume Action = "resume"
	// Leave clears the seat in Role of Member, or of Stranger.
	Leave Action = "leave"
	// Maintain does Chore on Member.
	Maintain       Action = "maintain"
	EnsureResource Action = "ensure"
	DeleteResource Action = "remove"
)

// Actions on marks alone.
const (
	// Found chooses Founders.
	Found Action = "found"
	// SetTrust stores Trust.
	SetTrust Action = "set-trust"
	// EndPass stores Trust and Marks, and forgets the tasks that the goal has dropped.
	EndPass Action = "end-pass"
	// Forsake makes a machine a stray, Recall makes that a leaving machine again, and Forget drops it.
	Forsake Action = "forsake"
	Recall  Action = "recall"
	Forget  Action = "forget"
	// BeginLife forgets a former life.
	BeginLife Action = "begin-life"
)

// OnMarks reports whether the action changes nothing in the world.
func (a Action) OnMarks() bool {
	return a == Found || a == SetTrust || a == EndPass || a == BeginLife || a == Forsake || a == Recall || a == Forget
}

// A Step is one action with all that it needs.
type Step struct {
	Action Action
	Node   string
	Member MemberID
	Role   string
	Reason string

	To       MemberID
	Stranger string
	Chore    string
	Resource Resource
	Founders []MemberID
	Trust    Trust
	Marks    map[string]string
	Count    int
	Keys     []string
	Shape    Shape
	Grounds  *Grounds
	Mesh     *MeshOrder
	// Stray marks the deletion of a machine in State.Strays.
	Stray bool
	// Vacates marks the deletion of a machine that stays on record.
	Vacates bool
	// Tries marks a reload that puts its member on trial.
	Tries bool
	// Scripted is as in Member.
	Scripted bool
	// Shares is set if Member is one of several on its node.
	Shares bool
	// Version and Digest are those of the bundle that a start or restart runs.
	Version, Digest string
	// AsIs starts a member on the bundle that it has.
	AsIs bool
	// Final marks a step in the removal of a node.
	Final bool
	// Mends marks a step on a member that was broken before the change, which its failure
	// therefore does not condemn.
	Mends bool

	// Waives names the guards that the step breaks, and Risk is any other consent that it needs.
	Waives []string
	Risk   api.Risk
}

// A Grant is what a person approved. Steps may change freely inside it.
type Grant struct {
	// Destroy names the nodes, and Resources the risky resources, that may be given up.
	Destroy   []string `json:"destroy,omitempty"`
	Resources []string `json:"resources,omitempty"`
	// Waived names the guards that may break.
	Waived []string `json:"waived,omitempty"`
	// Restore is the generation for which data may be set aside.
	Restore int `json:"restore,omitempty"`
	// MaxMachines is the most that may exist at once.
	MaxMachines int `json:"maxMachines"`
}

// NotYet is the answer of a step that has nothing wrong with it and must be repeated.
type NotYet struct{ Reason string }

func (e *NotYet) Error() string { return e.Reason }

// NotYetf returns a NotYet.
func NotYetf(format string, args ...any) error { return &NotYet{Reason: fmt.Sprintf(format, args...)} }
