package world

import (
	"context"
	"time"

	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// AgentOutdated reports whether a machine that was reached has an agent that an operation would replace.
func (w *World) AgentOutdated() bool {
	w.links.mu.Lock()
	defer w.links.mu.Unlock()
	for _, agent := range w.links.open {
		if _, outdated := agent.(provider.Outdated); outdated {
			return true
		}
	}
	return false
}

// SignerExpires returns the time past which no certificate of the cluster can last.
func (w *World) SignerExpires(ctx context.Context, view *model.View) (time.Time, error) {
	ca, err := w.ring.CA(ctx, keys.Present(view).Signer)
	if err != nil {
		return time.Time{}, err
	}
	return ca.NotAfter(), nil
}
