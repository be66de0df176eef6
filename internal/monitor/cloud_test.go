package monitor

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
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
