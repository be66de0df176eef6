package driver

import (
	"context"

	"github.com/drover/drover/internal/model"
)

// Gauge is implemented by the sessions of kinds that can tell how many nodes their work needs.
// The view has no facts.
type Gauge interface {
	// Waiting is cheap. It returns a digest of the work that has no place to run, or nothing.
	Waiting(ctx context.Context, view *model.View) (string, error)
	// Load reads all the work and all the nodes.
	Load(ctx context.Context, view *model.View, hints LoadHints) (Load, error)
}

// LoadHints are what the cluster cannot show.
type LoadHints struct {
	// Sizes is the last Load's.
	Sizes map[string]string
	// Troubled pools could not grow lately, so any other that would do comes first.
	Troubled map[string]bool
}

// A Load says what the pools that autoscale lack, and what they can spare.
type Load struct {
	Shortages []Shortage
	// Unhelped, if set, describes work that waits, and that no new node would take.
	Unhelped string
	// Idle nodes could each go, were it alone. The emptiest comes first.
	Idle []IdleNode
	// Sizes holds the driver's note of what each pool's nodes are like, for when it has none.
	Sizes map[string]string
}

// A Shortage is work that waits for a pool to grow.
type Shortage struct {
	Pool string
	// Nodes is how many more it needs, within its bounds. It is zero if the pool is at its most.
	Nodes  int
	Reason string
}

// An IdleNode has little work, and that would fit elsewhere.
type IdleNode struct {
	Node, Pool string
	// Use describes its work.
	Use string
	// Keeps, if set, says why it must stay all the same.
	Keeps string
	// Last is set if no other node takes work. It then has none, so its going interrupts nobody.
	Last bool
}
