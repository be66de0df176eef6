package provider

import (
	"context"

	"github.com/drover/drover/internal/model"
)

// An Inspector is a provider on demand that can show what someone has changed in its cloud.
type Inspector interface {
	// Inspect changes nothing, and takes no more requests for many machines than for one.
	Inspect(ctx context.Context, grounds model.Grounds) (Sight, error)
}

// A Sight is a cluster's grounds and machines as their cloud has them now. The zero value shows nothing amiss.
type Sight struct {
	NoFirewall bool
	// Open is what the firewall lets in, and Wanted what its rules ask for, each as "tcp 22 from 0.0.0.0/0".
	Open, Wanted []string
	// Machines are by the cloud's ID.
	Machines map[string]SeenMachine
}

// A SeenMachine is one machine's part of a Sight.
type SeenMachine struct {
	Type string
	// Bare is set if the cluster's firewall does not apply to it.
	Bare bool
}
