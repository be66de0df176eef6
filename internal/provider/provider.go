// Package provider says what a source of machines must do.
package provider

import (
	"context"
	"errors"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// ErrGone means that a machine surely no longer exists.
var ErrGone = errors.New("the machine no longer exists")

// ErrOff is the answer of Connect for a machine in a cloud that is powered off.
var ErrOff = errors.New("the machine is powered off")

// ClusterOf returns the ID of a machine's cluster, with which the machine's own ends.
func ClusterOf(machineID string) string { return machineID[strings.LastIndex(machineID, "-")+1:] }

// VolumePaths returns the folders outside its own in which a machine keeps volumes.
func VolumePaths(machine model.Machine) (paths []string) {
	for _, volume := range machine.Node.Volumes {
		if volume.Path != "" {
			paths = append(paths, volume.Path)
		}
	}
	return paths
}

// WithLastWords gives the error of an agent that went away what it wrote to standard error.
func WithLastWords(err error, words string) error {
	if words == "" || !api.HasCode(err, api.CodeUnavailable) || errors.Is(err, host.ErrNoFolder) {
		return err
	}
	explained := api.AsError(err)
	explained.Log = words
	return explained
}

// A Provider is one kind of source of machines. The secrets in what it is given have their values.
type Provider interface {
	// Check says at plan time why the provider cannot serve the pool, and returns the platform
	// of its machines.
	Check(ctx context.Context, config api.Provider, pool api.Pool) (platform string, err error)
	// Ensure makes the machine with this ID, or finds it.
	Ensure(ctx context.Context, machine model.Machine) (model.Location, error)
	// Connect reaches the machine's agent, and raises its epoch to the claim's.
	Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error)
	// Delete ends the machine's processes and removes it with its data, even if it was only
	// half made. One that does not exist counts as deleted.
	Delete(ctx context.Context, machine model.Machine, claim host.Claim) error
	// List returns the IDs of this installation's machines.
	List(ctx context.Context, config api.Provider) ([]string, error)
}

// A Homebound provider keeps its machines inside Drover's home, so a process with another home
// cannot reach them.
type Homebound interface{ InHome() }
