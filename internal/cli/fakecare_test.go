package cli

import (
	"context"

	"github.com/drover/drover/api"
)

func (f *fake) Hold(context.Context, string, api.HoldRequest) (api.Hold, error) {
	return api.Hold{}, nil
}

func (f *fake) Unhold(context.Context, string) error { return nil }

func (f *fake) SetUpkeep(_ context.Context, cluster string, request api.UpkeepRequest) (api.Upkeep, error) {
	return api.Upkeep{State: request.State, Operation: f.begin(cluster, false).ID}, nil
}
