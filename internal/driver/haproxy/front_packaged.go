package haproxy

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

type frontPackaged struct{ driver.Packaged }

func (p frontPackaged) Act(ctx context.Context, from driver.Session, view *model.View, call api.ActionCall) (api.ActionResult, error) {
	if wrapped, ok := from.(interface{ unwrap() driver.Session }); ok {
		from = wrapped.unwrap()
	}
	return p.Packaged.Act(ctx, from, hide(view), call)
}
