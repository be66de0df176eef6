package etcd

import (
	"fmt"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

func TestClientsAreGivenThePublicAddress(t *testing.T) {
	const private, public = "10.42.0.1", "192.0.2.1"
	for name, c := range map[string]struct {
		location     model.Location
		network      string
		bound, given string
		names        []string
	}{
		"on an interface":     {model.Location{Address: private, Public: public}, "", "0.0.0.0", public, []string{private, public}},
		"translated":          {model.Location{Address: private, Public: public, Translated: true}, "", private, public, []string{private, public}},
		"in the user's own":   {model.Location{Address: private, Public: public}, "mine", private, private, []string{private}},
		"with no public side": {model.Location{Address: private}, "", private, private, []string{private}},
	} {
		view := servingView("3.6.17", "3.6.17", "3.6.17")
		view.Target.Spec.Metrics = &api.Metrics{Port: 2381}
		machine := view.State.Machines["main-1"]
		machine.Location, machine.Provider.Network = c.location, c.network
		view.State.Machines["main-1"] = machine
		bundle := goalOf(t, view).Members[0].Bundle
		for _, flag := range []string{
			"--listen-client-urls=https://" + c.bound + ":2379", "--advertise-client-urls=https://" + c.given + ":2379",
			"--listen-peer-urls=https://" + private + ":2380", "--listen-metrics-urls=http://" + private + ":2381",
		} {
			if !slices.Contains(bundle.Run.Command, flag) {
				t.Errorf("%s: %s is not in %q", name, flag, bundle.Run.Command)
			}
		}
		access, _ := New().Access(view, driver.Credentials{})
		got := fmt.Sprint(access.Variables["ETCDCTL_ENDPOINTS"], New().Endpoints(view)["metrics"], bundle.Live[0].Certificate.Names, bundle.Live[1].Certificate.Names)
		if want := fmt.Sprint(ClientURL(c.given), []string{metricsURL(private, 2381)}, c.names, []string{private}); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}
