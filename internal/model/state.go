package model

import "strings"

// A MemberID is NODE/NAME: a process on a node.
type MemberID string

// NewMemberID names a member of a node.
func NewMemberID(node, name string) MemberID { return MemberID(node + "/" + name) }

// Node returns the name of the member's node.
func (id MemberID) Node() string {
	node, _, _ := strings.Cut(string(id), "/")
	return node
}

// Name returns the member's name on its machine.
func (id MemberID) Name() string {
	_, name, _ := strings.Cut(string(id), "/")
	return name
}

// State holds the marks: what the world cannot show, and so is stored.
type State struct {
	// Machines, by node, are recorded before the provider is called.
	Machines map[string]Machine       `json:"machines,omitempty"`
	Members  map[MemberID]MemberMarks `json:"members,omitempty"`
	// Strays, by node, are machines that left the cluster while their hosts were out of reach.
	// Each is wiped once it answers.
	Strays map[string]Machine `json:"strays,omitempty"`
	// Grounds, by provider, are recorded before the provider is called.
	Grounds map[string]Site `json:"grounds,omitempty"`
	// Founders start the cluster together. They are chosen once for each Generation.
	Founders []MemberID `json:"founders,omitempty"`
	// Generation is that of the last restore whose founders were chosen.
	Generation int `json:"generation,omitempty"`
	// Restoring is the generation of the last restore that began to set data aside.
	Restoring int `json:"restoring,omitempty"`
	// Life is the target's, once all of the former life is gone.
	Life int `json:"life,omitempty"`
	// Bootstrapped is set once a member has been seen to serve.
	Bootstrapped bool `json:"bootstrapped,omitempty"`
	// Trust is what every member is known to accept.
	Trust Trust `json:"trust"`
	// Narrowing is set while members have yet to drop a CA that Trust no longer has.
	Narrowing bool `json:"narrowing,omitempty"`
	// Resources, by ID, are recorded with no digest before they are first ensured.
	Resources map[string]Resource `json:"resources,omitempty"`
	// Mesh is what its machines were last told of their mesh.
	Mesh MeshSettings `json:"mesh,omitzero"`
	// Marks are the driver's own, from Goal.Marks.
	Marks map[string]string `json:"marks,omitempty"`
}

// MemberMarks is what is stored about one member.
type MemberMarks struct {
	// HadData is set once its data was seen. From then on it is never started without.
	HadData bool `json:"hadData,omitempty"`
	// Joined is set once it was seen with a full seat.
	Joined bool `json:"joined,omitempty"`
	// Generation is that of the restore for which its data was last set aside.
	Generation int `json:"generation,omitempty"`
	// Version and Given are the version and restart digest of the bundle that it was last given.
	Version string `json:"version,omitempty"`
	Given   string `json:"given,omitempty"`
	// Trial is the serial of the target that last started it, until it is seen to settle.
	// A member on trial that fails takes the change down with it.
	Trial int64 `json:"trial,omitempty"`
	// Proven is the serial under which it last passed its trial in the present pass.
	Proven int64 `json:"proven,omitempty"`
	// Failed is set when it fails its trial, until it is seen healthy.
	Failed bool `json:"failed,omitempty"`
	// Left, Drain and Reloading are kept for a Scripted member. Reloading is set until a reload has succeeded.
	Left      bool      `json:"left,omitempty"`
	Drain     DrainMark `json:"drain,omitempty"`
	Reloading bool      `json:"reloading,omitempty"`
	// Chores counts the upkeep done, as Target.Chores counts that asked for.
	Chores map[string]int `json:"chores,omitempty"`
}
