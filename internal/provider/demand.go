package provider

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// OnDemand is implemented by providers that make machines in a cloud. Their Ensure makes the
// machine as its Shape says, on grounds that exist, and changes no machine that is already there.
//
// Each call can be repeated. One that waits on the cloud may answer *model.NotYet with the reason.
type OnDemand interface {
	// Abilities does no I/O.
	Abilities(config api.Provider) Abilities
	// EnsureGrounds makes them, or brings the firewall and zones in line.
	EnsureGrounds(ctx context.Context, grounds model.Grounds) error
	// DeleteGrounds removes them, even if they were only half made.
	DeleteGrounds(ctx context.Context, grounds model.Grounds) error
	// Reshape brings a machine to its Shape: its type, for which it powers off and on, the sizes of
	// its disks and their file systems, and its power. Unless that is off, the agent then answers.
	// In mid-change, when Had is set, one that runs and stays on gets the type only if it is Resizing.
	// The addresses may have changed. It answers ErrGone as Connect does.
	Reshape(ctx context.Context, machine model.Machine) (model.Location, error)
	// Inventory lists all that is tagged as this installation's.
	Inventory(ctx context.Context, config api.Provider) ([]api.CloudItem, error)
	// Sweep removes one item of the inventory. One that does not exist counts as removed.
	Sweep(ctx context.Context, config api.Provider, item api.CloudItem) error
}

// A Follower is a provider whose Connect finds a machine that has changed its address.
type Follower interface {
	// Moved does no I/O. It reports whether the machine was last reached elsewhere than at its
	// Location, which Reshape then brings up to date.
	Moved(machine model.Machine) bool
}

// Abilities say what Reshape can do. Anything else takes a new machine, but for power.
type Abilities struct {
	Resize, GrowDisks, Power bool
	// Fits, if set, says which changes of type Resize covers. It does no I/O, and the empty type is the default.
	// It may know that one does not fit only after a Check.
	Fits func(from, to string) bool
}
