package access_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/sim/farm"
)

func TestASearchForOrphansTakesNothingOfTheServersUnasked(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	var searches atomic.Int32
	s.cloud.Around = func(_ context.Context, call farm.Call, do func() error) error {
		if call.Method == "Inventory" || call.Method == "Sweep" {
			searches.Add(1)
		}
		return do()
	}
	operator, viewer := s.as(api.RoleOperator, "shop"), s.as(api.RoleViewer, "shop")
	spec := farm.Spec(1)
	spec.Pools["main"] = api.Pool{Count: 1, Provider: "cloud"}
	request := applying("coord", spec)
	request.Manifest.Providers = map[string]api.Provider{"cloud": {Kind: api.EC2Provider, Region: "eu-north-1"}}
	must(t, s.run(s.root.WithProject("shop"), request))
	searches.Store(0) // The admin's operation has checked which account it reaches.
	leaked := []api.CloudItem{{Kind: api.ItemVolume, ID: "disk", ClusterID: "unknown", MachineID: "old-main-1-unknown"}}
	s.cloud.Leak("eu-north-1", leaked[0])

	token := &api.Secret{Env: "TOKEN", Value: []byte("the tenant's own")}
	for flag, config := range map[string]api.Provider{
		"--allow-cloud":         request.Manifest.Providers["cloud"],
		"--allow-provider exec": {Kind: api.ExecProvider, Command: "/opt/machines"},
		"--allow-address":       {Kind: api.HetznerProvider, Token: token, Endpoint: s.URL},
	} {
		search := api.OrphanSearch{Providers: map[string]api.Provider{"given": config}}
		refused(t, errorOf(operator.Orphans(ctx, search)), api.CodeForbidden, "providers.given", flag)
		refused(t, errorOf(operator.RemoveOrphans(ctx, api.OrphanRemoval{OrphanSearch: search, Items: leaked})), api.CodeForbidden, flag)
	}
	own := api.OrphanSearch{Providers: map[string]api.Provider{"given": {Kind: api.HetznerProvider, Token: token}}}
	refused(t, errorOf(viewer.Orphans(ctx, own)), api.CodeForbidden)
	refused(t, errorOf(viewer.RemoveOrphans(ctx, api.OrphanRemoval{Items: leaked})), api.CodeForbidden)

	// Nor does the cluster that an admin made lend the tenant its way in.
	list, err := operator.RemoveOrphans(ctx, api.OrphanRemoval{Items: leaked})
	if must(t, err); len(list.Providers) > 0 || searches.Load() > 0 {
		t.Fatalf("it made %d calls, and answered %+v", searches.Load(), list)
	}
	must(t, errorOf(operator.Orphans(ctx, own)))
	s.allow("shop", api.Allowances{Cloud: true})
	list, err = operator.RemoveOrphans(ctx, api.OrphanRemoval{Items: leaked})
	if must(t, err); len(list.Orphans) != 1 || !list.Orphans[0].Removed {
		t.Errorf("once allowed, it answered %+v", list)
	}
}
