// Package cloud makes a provider out of a cloud's API: it adds what all clouds have in common,
// which is cloud-init, host keys, SSH and file systems.
package cloud

import (
	"context"
	"errors"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// The tags, or labels, that go on each thing in the call that creates it.
const (
	TagInstallation = "drover-installation"
	TagCluster      = "drover-cluster"
	TagMachine      = "drover-machine"
	TagGrounds      = "drover-grounds"
	TagVolume       = "drover-volume"
)

// ErrAbsent means that the cloud shows no such machine. Reads can lag, so that is not proof.
var ErrAbsent = errors.New("the cloud does not show the machine")

// An Account is where a call goes, and for whom. The secrets in Config have their values.
type Account struct {
	Config       api.Provider
	Installation string
}

// A Cloud is one provider's API. It is safe for concurrent use, and making one does no I/O.
//
// Each call can be repeated after a crash at any point, rides out throttling and lagging reads,
// and returns when the cloud has finished. Errors are *api.Error, name the cloud and hold no secret:
// CodeUnavailable is worth retrying, and any other is for a person to correct.
type Cloud interface {
	Abilities(config api.Provider) provider.Abilities
	// Check says why the cloud cannot make such a machine, and returns its OS/ARCH. It changes nothing.
	Check(ctx context.Context, account Account, zone string, shape model.Shape) (platform string, err error)

	// EnsureGrounds and DeleteGrounds are as in provider.OnDemand. loginKey is a line of authorized_keys.
	EnsureGrounds(ctx context.Context, account Account, grounds model.Grounds, loginKey string) error
	DeleteGrounds(ctx context.Context, account Account, grounds model.Grounds) error

	// Ensure makes the machine with its disks attached, or finds and completes it. It then runs.
	Ensure(ctx context.Context, account Account, order Order) (Instance, error)
	// Find answers provider.ErrGone if the cloud says that the machine was deleted, or else ErrAbsent.
	Find(ctx context.Context, account Account, ref Ref) (Instance, error)
	// Reshape brings the type, the sizes of the disks and the power to the shape.
	Reshape(ctx context.Context, account Account, ref Ref, shape model.Shape) (Instance, error)
	// Delete removes the machine and its disks, however little of them there is.
	Delete(ctx context.Context, account Account, ref Ref) error

	// Inventory and Sweep are as in provider.OnDemand.
	Inventory(ctx context.Context, account Account) ([]api.CloudItem, error)
	Sweep(ctx context.Context, account Account, item api.CloudItem) error
}

// A ZoneChecker is a Cloud in which not all zones can share a network.
type ZoneChecker interface {
	// CheckZones says why these cannot. It changes nothing.
	CheckZones(ctx context.Context, account Account, zones []string) error
}

// A Ref names a machine.
type Ref struct {
	// ClusterID and Grounds are model.Grounds' ClusterID and Name.
	ClusterID, Grounds string
	// ID is model.Machine's.
	ID string
	// CloudID is Instance.ID, once that is on record. It finds a machine that has lost its tags.
	CloudID string
}

// Untagged is the error for a machine that exists and lacks its tags, which is neither gone nor Drover's to change.
func (r Ref) Untagged(installation string) *api.Error {
	return api.Errorf(api.CodeFailed, "the machine %s (%s) exists, and has lost Drover's tags", r.ID, r.CloudID).
		WithRemedy("Give it back %s=%s, %s=%s and %s=%s, or delete it yourself.",
			TagInstallation, installation, TagCluster, r.ClusterID, TagMachine, r.ID)
}

// An Order asks for a machine. It is the same each time that it is repeated, unless the manifest was corrected.
type Order struct {
	Ref
	// Node is its name in the cluster. Zone is empty if the pool names none.
	Node, Zone string
	Shape      model.Shape
	// UserData is a cloud-config document. It holds a private key.
	UserData string
	// LoginKey is as in EnsureGrounds.
	LoginKey string
}

// An Instance is a machine as the cloud shows it.
type Instance struct {
	// ID is the cloud's own.
	ID, Zone, Type string
	Running        bool
	// Private carries the cluster's traffic. Public may be empty, and Translated is as in model.Location.
	Private, Public string
	Translated      bool
	// SSH is ADDRESS[:PORT]. By default it is Public, or else Private.
	SSH string
	// Disks are by the name of their volume.
	Disks map[string]Attachment
}

// An Attachment is a disk as its machine sees it.
type Attachment struct {
	GiB int
	// Devices are the paths at which it may appear. The first that exists is used.
	Devices []string
}
