package model

import "time"

// Facts are one observation of a cluster. Whatever is missing is unknown.
type Facts struct {
	// Machines are by node, and include the strays.
	Machines map[string]MachineFacts
	Members  map[MemberID]MemberFacts
	// Groups are by role, for the roles whose members hold seats. One is missing when no member
	// with a current view of it answered.
	Groups map[string]Group
	// Guards are the software's own. The planner adds those of quorums.
	Guards []Guard
	// Resources holds observed digests by ID. For one that is missing the stored digest stands.
	Resources map[string]string
	// Values are the driver's own observations, for its rules.
	Values map[string]string
	// Position is the furthest that any member's data has got, as in api.Backup.
	Position int64
	// Impaired is set when the cluster refuses some work although its members are healthy.
	Impaired bool
	// Warnings are for people to read in a status.
	Warnings []string
}

// MachineFacts say whether a machine answered.
type MachineFacts struct {
	Reachable bool
	// Gone is set when the provider is sure that the machine no longer exists.
	Gone bool
	// Off is set when it is known to be powered off.
	Off bool
	// Readdressed is set when it answered at another address than is on record.
	Readdressed bool
	// Problem says why it did not answer.
	Problem string
	// Reboots is the count of the last reboot that the machine was asked for and has done.
	Reboots int
	// LoginKeys is the LoginKeysDigest of those that Drover has attached.
	LoginKeys string
	Mesh      MeshFacts
}

// ProcessState is what a supervisor says of a member.
type ProcessState string

// The states of a member's process.
const (
	// ProcessUnknown: its machine did not answer.
	ProcessUnknown ProcessState = ""
	// ProcessAbsent: it was never started, or not since its data was set aside.
	ProcessAbsent ProcessState = "absent"
	// ProcessRunning: the process lives, whether or not it serves.
	ProcessRunning ProcessState = "running"
	// ProcessSwitching: a start, restart or stop was asked for and is under way, or the process
	// exited and is about to be started again.
	ProcessSwitching ProcessState = "switching"
	// ProcessStopped: it was stopped on request.
	ProcessStopped ProcessState = "stopped"
	// ProcessDead: it should run, but neither it nor its supervisor does.
	ProcessDead ProcessState = "dead"
	// ProcessCrashing: it keeps exiting soon after it starts.
	ProcessCrashing ProcessState = "crashing"
	// ProcessLost: it had data and has none, so nothing starts it.
	ProcessLost ProcessState = "lost"
)

// Health is what the software says of a member.
type Health string

// The degrees of a member's health. All but Healthy count as down in a guard.
const (
	HealthUnknown Health = ""
	Healthy       Health = "healthy"
	// Recovering members are busy with their data, and are never restarted.
	Recovering Health = "recovering"
	// Unhealthy members answer, and do not serve.
	Unhealthy Health = "down"
)

// Process is what a machine's agent knows of a member.
type Process struct {
	State ProcessState `json:"state"`
	// PID is the software's own process, and Uptime its age.
	PID    int           `json:"pid,omitempty"`
	Uptime time.Duration `json:"uptime,omitempty"`
	// Staged is the Digests.Whole of the bundle that is ready to be switched to.
	Staged string `json:"staged,omitempty"`
	// Restart and Live are the digests of the parts that it was last told to use.
	Restart string `json:"restart,omitempty"`
	Live    string `json:"live,omitempty"`
	// BundleVersion is the Version of the bundle that Restart belongs to.
	BundleVersion string `json:"bundleVersion,omitempty"`
	HasData       bool   `json:"hasData,omitempty"`
	// Note is that bundle's Run.Note.
	Note string `json:"note,omitempty"`
	// Renew and Expire are the earliest such times among the certificates in use.
	Renew  time.Time `json:"renew,omitzero"`
	Expire time.Time `json:"expire,omitzero"`
	// Exit says how it last ended unasked, and Log holds its last words then.
	Exit string `json:"exit,omitempty"`
	Log  string `json:"log,omitempty"`
	// LogBytes is the size of its log while it runs, for software that shows progress nowhere else.
	LogBytes int64 `json:"logBytes,omitempty"`
}

// MemberFacts are what was seen of one member.
type MemberFacts struct {
	Process Process

	// The driver observes these.
	Health Health
	// Version is what the running process reports.
	Version string
	// Detail says why it is not healthy.
	Detail string
	// Progress is any text that changes while an unhealthy member is getting somewhere.
	Progress string
	// Cordoned is set from the start of a drain until the member is resumed.
	Cordoned bool
	// Drained means that it can be restarted, and Empty that it can be removed.
	Drained, Empty bool
	// Obstacle says what a drain would wait for, and LastCopy what data its removal would destroy.
	Obstacle, LastCopy string
	// Scratch says what data a drain would discard, which its owner has declared to be temporary.
	Scratch string

	// The loop, which has a clock, sets these.
	// Settling: healthy, but for less than update.settle.
	Settling bool
	// Faltering: running, and seen healthy until a moment ago.
	Faltering bool
	// Stalled: running, unhealthy and without progress for update.timeout.
	Stalled bool
}

// A Seat is a member's place in its role's group.
type Seat string

// The seats.
const (
	NoSeat Seat = ""
	// Learner follows a quorum without a vote.
	Learner Seat = "learner"
	// Seated is a voter in a quorum, or a registered member elsewhere.
	Seated Seat = "seated"
)

// A Group is a role's membership, as the software sees it.
type Group struct {
	Seats  map[MemberID]Seat
	Leader MemberID
	// Strangers hold seats and belong to no node.
	Strangers []Stranger
}

// A Stranger holds a seat and belongs to no node. One that votes counts as down.
type Stranger struct {
	ID   string
	Seat Seat
	// Abandoned marks a learner that never ran, as a request that landed late leaves behind.
	Abandoned bool
	// Address is where its peers reach it, in the driver's own form. A joiner may have to name it.
	Address string
}

// A Guard holds while Need of its Members are healthy and not Behind.
type Guard struct {
	// Name says what is guarded. Consent waives a guard by its name.
	Name    string
	Members []MemberID
	// Behind are those of Members that do not count for now, however healthy.
	Behind []MemberID
	Need   int
}
