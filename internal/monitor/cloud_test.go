package monitor

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/sim/farm"
)

func TestInACloudAMachineIsPoweredOnOrReplacedOnceUnasked(t *testing.T) {
	r := newRig(t, Options{})
	cloud := farm.NewCloud(r.farm)
	r.options.Providers[api.EC2Provider] = cloud
	r.providers = map[string]api.Provider{"cloud": {Kind: api.EC2Provider}}
	spec := farm.Spec(3)
	spec.Pools["main"] = api.Pool{Count: 3, Provider: "cloud", Zones: []string{"a", "b", "c"}}
	r.create(spec, "c")

	cloud.Unplug("c", "main-2")
	r.breakAndWait()
	r.did("c", "repair: start main-2")
	equal(r, "the health", r.status("c").Health, api.Healthy)

	address := cloud.Cycle("c", "main-3")
	r.pass(time.Minute)
	r.did("c", "repair: locate main-3")
	equal(r, "the public address", r.status("c").Nodes[2].Public, address)

	r.pass(time.Minute)
	cloud.Terminate("c", "main-1")
	r.breakAndWait()
	r.did("c", "repair: replace main-1")
	r.breakAndWait()
	equal(r, "the nodes", r.nodes(), "main-2@b main-3@c main-4@a")
	created, _ := cloud.Bill()
	equal(r, "the machines ever made", created, 4)

	r.command(api.Command{Verb: api.VerbStop, Cluster: "c"})
	r.succeeds("c")
	r.breakAndWait()
	r.did("c", "stop")
}

func TestAFirewallThatWasEditedByHandIsDriftWithinAnHour(t *testing.T) {
	r := newRig(t, Options{})
	cloud, inspections := &farm.EditedCloud{Cloud: farm.NewCloud(r.farm)}, 0
	r.options.Providers[api.EC2Provider] = cloud
	r.providers = map[string]api.Provider{"cloud": {Kind: api.EC2Provider}}
	spec := farm.Spec(3)
	spec.Pools["main"] = api.Pool{Count: 3, Provider: "cloud"}
	r.create(spec, "c")
	cloud.Edit = func(*provider.Sight) { inspections++ }
	for range 12 {
		r.pass(10 * time.Minute)
	}
	equal(r, "it asked about once an hour", inspections >= 1 && inspections <= 3, true)
	equal(r, "drift", r.stored("c").Drifted, false)

	cloud.Edit = func(sight *provider.Sight) { sight.Open = append(sight.Open, "tcp 2380 from 0.0.0.0/0") }
	r.pass(inspectEvery)
	r.restartMonitor(Options{})
	r.pass(time.Minute)
	equal(r, "drift", r.stored("c").Drifted, true)
	r.told("c", "also admits tcp 2380", 1)
	r.told("c", "without drift", 0)
	why, err := r.engine.Why(r.ctx, "c")
	r.must(err)
	equal(r, "what why lists", len(why.Waits), 1)
	equal(r, "operations", len(r.operations("c")), 1)

	cloud.Edit = nil
	r.pass(2 * inspectEditedEvery)
	equal(r, "drift", r.stored("c").Drifted, false)
	equal(r, "the monitor's word", r.status("c").Repair, nil)
}
