package cloud

import (
	"context"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// An Inspector is a Cloud that can do the work of a provider.Inspector.
type Inspector interface {
	Inspect(ctx context.Context, account Account, grounds model.Grounds) (provider.Sight, error)
}

var _ provider.Inspector = (*Provider)(nil)

// Inspect implements provider.Inspector.
func (p *Provider) Inspect(ctx context.Context, grounds model.Grounds) (provider.Sight, error) {
	inspector, can := p.cloud.(Inspector)
	if !can {
		return provider.Sight{}, nil
	}
	account, err := p.account(ctx, grounds.Provider)
	if err != nil {
		return provider.Sight{}, err
	}
	return inspector.Inspect(ctx, account, grounds)
}
