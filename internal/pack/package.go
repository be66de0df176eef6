// Package pack reads application packages, checks their settings and renders their templates.
package pack

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/drover/drover/api"
)

// ManifestName is the file at the top of a package's folder that describes it.
const ManifestName = "package.yaml"

// A Package is a checked folder of data and scripts. Nobody changes it once it is loaded.
type Package struct {
	APIVersion string `yaml:"apiVersion"`
	Name       string `yaml:"name"`
	// Version is the package's own, and not its software's.
	Version     string                     `yaml:"version"`
	Description string                     `yaml:"description"`
	Software    Software                   `yaml:"software"`
	Artifacts   Ordered[Artifact]          `yaml:"artifacts"`
	Settings    Schema                     `yaml:"settings"`
	Links       map[string]LinkRequirement `yaml:"links"`
	// Roles are in the order in which they start and change.
	Roles     Ordered[Role]        `yaml:"roles"`
	Endpoints map[string]Endpoint  `yaml:"endpoints"`
	Env       map[string]*Template `yaml:"env"`
	Example   string               `yaml:"example"`
	Actions   map[string]Action    `yaml:"actions"`

	// Digest names the Content, which holds every file by its path.
	Digest  string
	Content Content

	templates []*Template
}

// Ordered is a mapping whose order matters.
type Ordered[T any] struct {
	Names  []string
	ByName map[string]*T
}

// All yields the entries in order.
func (o Ordered[T]) All(yield func(string, *T) bool) {
	for _, name := range o.Names {
		if !yield(name, o.ByName[name]) {
			return
		}
	}
}

// A LinkRequirement describes a cluster that this one uses.
type LinkRequirement struct {
	// Kind is empty if any will do.
	Kind        string `yaml:"kind"`
	Optional    bool   `yaml:"optional"`
	Description string `yaml:"description"`
}

// A Role is one kind of process. A node has one member for each of its roles.
type Role struct {
	Count Count                `yaml:"count"`
	Guard Guard                `yaml:"guard"`
	Run   Command              `yaml:"run"`
	Env   map[string]*Template `yaml:"env"`
	// Ports render to numbers. One that is 0 is closed.
	Ports       Ordered[Template] `yaml:"ports"`
	Volumes     []string          `yaml:"volumes"`
	Files       map[string]*File  `yaml:"files"`
	TLS         bool              `yaml:"tls"`
	StopTimeout api.Duration      `yaml:"stopTimeout"`
	// ReloadSignal, such as HUP, is sent when files change under the running process.
	ReloadSignal string             `yaml:"reloadSignal"`
	Probes       Probes             `yaml:"probes"`
	Hooks        map[HookName]*Hook `yaml:"hooks"`
}

// Reloads reports whether a member can be told of new files.
func (r *Role) Reloads() bool { return r.ReloadSignal != "" || r.Hooks[Reload] != nil }

// MetricsPort names the port that a manifest's metrics.port sets.
const MetricsPort = "metrics"

// Count limits a role's members. Load fills in what was left out.
type Count struct {
	Min     *int `yaml:"min"`
	Max     int  `yaml:"max"`
	Default *int `yaml:"default"`
}

// A Guard says how many of a role's members stay up: one of the constants, or a number.
type Guard string

// The guards that have names.
const (
	AllButOne Guard = "all-but-one"
	Quorum    Guard = "quorum"
)

// A Command has Words, which are templates and run without a shell, or else a Script, which is no template.
type Command struct {
	Words  []*Template
	Script string
}

// A Change says what it costs to change a file or a setting.
type Change string

// The costs. Once is for files, and Never for settings.
const (
	ChangeRestart Change = "restart"
	ChangeReload  Change = "reload"
	ChangeOnce    Change = "once"
	ChangeNever   Change = "never"
)

// A File is written for each member of a role. Load fills in Text from the file that From names.
type File struct {
	Text   *Template `yaml:"text"`
	From   string    `yaml:"from"`
	Change Change    `yaml:"change"`
}

// Probes ask a running member how it is. Any may be nil.
type Probes struct {
	Ready   *Probe `yaml:"ready"`
	Health  *Probe `yaml:"health"`
	Leader  *Probe `yaml:"leader"`
	Version *Probe `yaml:"version"`
}

// A Probe runs a script, or else connects to a port. It passes if that works and the answer has Expect.
type Probe struct {
	Run     string         `yaml:"run"`
	Port    string         `yaml:"port"`
	Send    *Template      `yaml:"send"`
	HTTP    string         `yaml:"http"`
	TLS     bool           `yaml:"tls"`
	Expect  *regexp.Regexp `yaml:"expect"`
	Timeout api.Duration   `yaml:"timeout"`
}

const (
	defaultProbeLimit = 3 * time.Second
	longestProbeLimit = 20 * time.Second
	defaultHookLimit  = 2 * time.Minute
	longestHookLimit  = 24 * time.Hour
)

// Limit is how long the probe may take.
func (p *Probe) Limit() time.Duration { return p.Timeout.Or(defaultProbeLimit) }

// A HookName says when a hook runs.
type HookName string

// The hooks.
const (
	Prepare  HookName = "prepare"
	Init     HookName = "init"
	Join     HookName = "join"
	Reload   HookName = "reload"
	HandOver HookName = "handover"
	Drain    HookName = "drain"
	Resume   HookName = "resume"
	Leave    HookName = "leave"
	Upgrade  HookName = "upgrade"
	Backup   HookName = "backup"
	Restore  HookName = "restore"
)

// A Place says on which of a role's members a hook runs.
type Place string

// The places. With none, the hook runs where it does by default.
const (
	OnOne    Place = "one"
	OnLeader Place = "leader"
	OnAll    Place = "all"
)

// A Hook is a shell script. It is never a template: all that it is told comes in its environment.
type Hook struct {
	Run     string       `yaml:"run"`
	On      Place        `yaml:"on"`
	Timeout api.Duration `yaml:"timeout"`
}

// Limit is how long one run of the hook may take.
func (h *Hook) Limit() time.Duration { return h.Timeout.Or(defaultHookLimit) }

// An Action is a hook that people run by name.
type Action struct {
	Hook        `yaml:",inline"`
	Description string `yaml:"description"`
	Role        string `yaml:"role"`
	// Params gives the default of each value that it can be given.
	Params map[string]string `yaml:"params"`
}

// An Endpoint is where clients connect.
type Endpoint struct {
	Role   string `yaml:"role"`
	Port   string `yaml:"port"`
	Scheme string `yaml:"scheme"`
	// Leader leaves out all members but the one that leads.
	Leader bool `yaml:"leader"`
}

// RoleWith returns the first role that has a hook, or nothing.
func (p *Package) RoleWith(hook HookName) string {
	for name, role := range p.Roles.All {
		if role.Hooks[hook] != nil {
			return name
		}
	}
	return ""
}

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
