package provider

import (
	"context"

	"github.com/drover/drover/internal/model"
)

// A Prober can try the network from a host that has no agent yet.
type Prober interface {
	// Silent reports whether it is sure that nothing answers the machine's host at a TCP address.
	// A refusal is an answer.
	Silent(ctx context.Context, from model.Machine, address string) bool
}
