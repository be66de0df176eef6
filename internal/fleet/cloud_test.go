package fleet

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/sim/farm"
)

func TestARolloutCarriesANewImage(t *testing.T) {
	r := newRig(t, 2)
	cloud := farm.NewCloud(r.farm)
	r.options.Providers[api.EC2Provider] = cloud
	file := farm.Manifest("far", 2)
	file.Providers = map[string]api.Provider{"cloud": {Kind: api.EC2Provider}}
	for _, spec := range file.Clusters {
		spec.Pools["main"] = api.Pool{Count: 3, Provider: "cloud", Machine: &api.Machine{Type: "small", Image: "one"}}
	}
	r.apply(r.ctx, file)
	r.serve()
	// Every address changes, which is an outage for clients that have no balancer.
	r.start("image", "select: {include: [{name: far-.*}]}\nchange: {pools: {main: {machine: {image: two}}}}\nallow: [outage]")
	r.await("image", api.RolloutSucceeded, "", "succeeded succeeded")
	for cluster := range file.Clusters {
		servers := cloud.Servers(cluster)
		for _, node := range []string{"main-4", "main-5", "main-6"} {
			if shape := servers[node].Shape; len(servers) != 3 || shape.Image != "two" || shape.Type != "small" {
				t.Errorf("%s has %+v", cluster, servers)
			}
		}
	}
	for _, planned := range r.apply(r.ctx, file).Clusters {
		if planned.Action != api.PlanNone {
			t.Errorf("the unchanged file takes the image back: %+v", planned)
		}
	}
}
