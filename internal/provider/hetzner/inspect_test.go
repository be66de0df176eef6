package hetzner_test

import (
	"fmt"
	"testing"

	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

func TestAnInspectionShowsWhatTheCloudHasNow(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	recorded, order := r.grounds, r.order(1)
	shows := func(want string) {
		t.Helper()
		sight, err := r.Cloud.(cloud.Inspector).Inspect(r.ctx, r.account, recorded)
		if must(t, err); fmt.Sprint(sight) != want {
			t.Errorf("got %v, want %s", sight, want)
		}
	}
	shows("{true [] [] map[]}")
	id := r.raise(order).ID
	shows("{false [tcp 22 from 0.0.0.0/0] [tcp 22 from 0.0.0.0/0] map[" + id + ":{cx23 false}]}")

	r.grounds.Rules, order.Shape.Type = []model.Rule{{Protocol: "udp", Sources: []string{"192.0.2.0/24"}}}, "cx33"
	must(t, r.ensureGrounds())
	must(t, r.reshape(order))
	shows("{false [udp 1-65535 from 192.0.2.0/24] [tcp 22 from 0.0.0.0/0] map[" + id + ":{cx33 false}]}")
}
