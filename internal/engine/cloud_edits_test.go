package engine

import (
	"fmt"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/sim/farm"
)

func TestWhatWasChangedByHandInACloudIsNamedAndLeft(t *testing.T) {
	s := builtSky(t)
	cloud := &farm.EditedCloud{Cloud: s.cloud}
	s.check(s.Close())
	s.options.Providers[api.HetznerProvider] = cloud
	s.fixture = s.another()
	if why := must(s.Why(s.ctx, "c")); len(why.Waits) > 0 || why.Remedy != "" {
		t.Errorf("with no edit it says %+v", why)
	}

	nodes := s.healthy().Nodes
	cloud.Edit = func(sight *provider.Sight) {
		sight.Open = []string{"tcp 2380 from 0.0.0.0/0"}
		sight.Machines[nodes[0].CloudID] = provider.SeenMachine{Type: "huge"}
		sight.Machines[nodes[1].CloudID] = provider.SeenMachine{Type: "small", Bare: true}
	}
	edits := []string{"also admits tcp 2380 from 0.0.0.0/0", "no longer admits tcp 22", "main-1 has the type huge, and not small", "main-2 is no longer behind"}
	s.says(fmt.Sprint(must(s.Why(s.ctx, "c")).Waits), edits...)
	s.made()
	s.do(s.manifest())
	if calls := s.made(); calls != nil {
		t.Errorf("an unchanged apply made the calls %v", calls)
	}
	s.spec.Firewall = &api.Firewall{SSH: []string{"192.0.2.0/24"}}
	s.says(fmt.Sprint(must(s.Plan(s.ctx, s.manifest())).Clusters[0].Warnings), append(edits, "overwrites")...)

	s.refuse(api.CodeUnavailable, "it is down for "+goodToken, func(call farm.Call) bool { return call.Method == "Inspect" })
	s.says(must(s.Why(s.ctx, "c")).Remedy, "cannot be asked", "it is down for [redacted]")
	s.do(s.manifest())
}
