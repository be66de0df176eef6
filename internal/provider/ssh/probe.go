package ssh

import (
	"context"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

var _ provider.Prober = (*Provider)(nil)

// Silent implements provider.Prober.
func (p *Provider) Silent(ctx context.Context, from model.Machine, address string) bool {
	s, err := p.onlyHost(ctx, from.Provider)
	return err == nil && p.pool.Unanswered(ctx, s.hops, address)
}
