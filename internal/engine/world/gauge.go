package world

import (
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// Gauge returns the driver's, ready for the view's machines, or nil if it has none.
func (w *World) Gauge(view *model.View) driver.Gauge {
	gauge, ok := w.session.(driver.Gauge)
	if ok {
		w.use(view)
		w.links.keepOnly(view.State)
	}
	return gauge
}
