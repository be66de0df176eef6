package agent

import (
	"time"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

const (
	// steadyAfter is how long a run must last to count as no crash.
	steadyAfter = 5 * time.Second
	// crashLimit is how many quick exits in a row make a crash loop.
	crashLimit = 3
)

// An order is what was last asked of a member.
type order string

const (
	// orderNone: it was never started, or not since its data was set aside.
	orderNone order = ""
	orderRun  order = "run"
	orderStop order = "stop"
)

// desired is what should be true of a member. Agents write it, and its supervisor makes it so.
type desired struct {
	Order order `json:"order"`
	// Serial grows with each start and stop. A process that was started under another must end.
	Serial int64 `json:"serial"`

	// ConfigFrom, LiveFrom and BootFrom name the folders under bundlesDir that are to be in use.
	ConfigFrom string `json:"configFrom,omitempty"`
	LiveFrom   string `json:"liveFrom,omitempty"`
	BootFrom   string `json:"bootFrom,omitempty"`
	// Bundle describes those in use, without their files.
	Bundle host.Bundle `json:"bundle,omitzero"`
	Boot   model.Boot  `json:"boot,omitzero"`

	// Rank is its place in the order in which the machine's members were first started.
	Rank int `json:"rank,omitempty"`

	// Life counts the times that the data was set aside, and Generation names the last of them.
	Life       int `json:"life,omitempty"`
	Generation int `json:"generation,omitempty"`
}

func (m member) desired() record[desired] {
	return record[desired]{path: m.path(desiredName), room: 4 << 10, durable: true}
}

// A phase is what a supervisor has running.
type phase string

const (
	phaseIdle         phase = ""
	phaseInitializing phase = "initializing"
	phasePreparing    phase = "preparing"
	phaseRunning      phase = "running"
	phaseCleaning     phase = "cleaning"
)

// status is what a supervisor has done. Only it writes this, and its successor goes on from it.
type status struct {
	// Serial is that of the order that the rest is about.
	Serial int64 `json:"serial"`
	Phase  phase `json:"phase,omitempty"`
	// Process has no PID between the decision to start it and the news that it started. Its Ticks
	// are then the earliest at which it can have.
	Process process `json:"process,omitzero"`
	// Started is on the clock of sinceBoot, and LogOffset is where the run's output begins.
	Started     time.Duration `json:"started,omitempty"`
	LogOffset   int64         `json:"logOffset,omitempty"`
	StopTimeout time.Duration `json:"stopTimeout,omitempty"`
	// Parent is set if the process is to be ended without its children.
	Parent bool `json:"parent,omitempty"`

	// Cleaned is the Serial of the last stop whose Cleanup commands have all been run.
	Cleaned int64 `json:"cleaned,omitempty"`
	// Wipes counts those that began to run them. A wipe writes it once the supervisor is dead.
	Wipes int `json:"wipes,omitempty"`
	// Initialized is the desired.BootFrom whose Init commands have all succeeded.
	Initialized string `json:"initialized,omitempty"`
	// Prepared is the same for Prepare commands.
	Prepared string `json:"prepared,omitempty"`
	// Crashes counts the quick exits in a row before this run.
	Crashes int    `json:"crashes,omitempty"`
	Exit    string `json:"exit,omitempty"`
	Log     string `json:"log,omitempty"`
}

func (m member) status() record[status] {
	return record[status]{path: m.path(statusName), room: 2 * lastWordsBytes}
}

// A sighting is all that was seen of a member at one time.
type sighting struct {
	want   desired
	status status
	// process is the live one of status.Phase, if any, and uptime its age.
	process    process
	uptime     time.Duration
	supervised bool
	data       dataState
	// unmounted is set if its data is missing only because a disk is not mounted.
	unmounted bool
	// halfReloaded is set if its live files were switched, and that is not on record.
	halfReloaded bool
}

// uncleaned reports whether a stop has Cleanup commands left to run.
func (s sighting) uncleaned() bool { return s.want.cleanupDue(s.status) }

func (s sighting) alive() bool { return s.process.PID != 0 }

// current reports whether the status is about the order that stands.
func (s sighting) current() bool {
	return s.want.Order == orderRun && s.status.Serial == s.want.Serial
}

// serving reports whether the member itself runs, as it was last told to.
func (s sighting) serving() bool {
	return s.alive() && s.current() && s.status.Phase == phaseRunning
}

// steady reports whether the recorded run has outlived the crashes before it, even if it has just ended.
func (s sighting) steady() bool { return s.status.Phase == phaseRunning && s.uptime >= steadyAfter }

func (s sighting) state() model.ProcessState {
	underWay := s.alive() || s.uncleaned() || s.supervised && s.want.Order == orderRun
	switch {
	case !s.alive() && s.data == dataLost && !s.unmounted:
		return model.ProcessLost
	case underWay && s.current() && s.status.Crashes >= crashLimit && !s.steady():
		return model.ProcessCrashing
	case s.serving():
		return model.ProcessRunning
	case underWay:
		return model.ProcessSwitching
	case s.want.Order == orderRun:
		return model.ProcessDead
	case s.want.Order == orderStop:
		return model.ProcessStopped
	}
	return model.ProcessAbsent
}

func (s sighting) report() model.Process {
	bundle := s.want.Bundle
	report := model.Process{
		State: s.state(), HasData: s.data == dataPresent || s.unmounted,
		Restart: bundle.Digests.Restart, Live: bundle.Digests.Live, BundleVersion: bundle.Version,
		Renew: bundle.Renew, Expire: bundle.Expire, Note: bundle.Run.Note,
	}
	if s.serving() {
		report.PID, report.Uptime = s.process.PID, s.uptime
	}
	if s.halfReloaded {
		report.Live = "" // It may have read either set, so it needs a reload whichever is wanted.
	}
	if s.current() && !s.steady() {
		report.Exit, report.Log = s.status.Exit, s.status.Log
	}
	return report
}
