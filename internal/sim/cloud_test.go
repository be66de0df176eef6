package sim

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func clouds() map[string]api.Provider {
	return map[string]api.Provider{"near": {Kind: api.HetznerProvider}, "far": {Kind: api.EC2Provider}}
}

func eachPool(spec *api.Spec, edit func(*api.Pool)) {
	for name, pool := range spec.Pools {
		edit(&pool)
		spec.Pools[name] = pool
	}
}

// inCloud is the kind on machines that are made, resized and powered on demand.
func (k kind) inCloud() kind {
	first := k.first
	k.name, k.providers = k.name+"-cloud", clouds()
	k.first = func(random *rand.Rand) api.Spec {
		spec, image := first(random), pick(random, "new", busyImage)
		eachPool(&spec, func(pool *api.Pool) {
			pool.Provider, pool.Machine = "near", &api.Machine{Type: "small", Image: image}
			pool.Volumes = map[string]api.Volume{"data": {Size: "10Gi"}}
		})
		return spec
	}
	retype := func(random *rand.Rand, spec *api.Spec) {
		machineType := pick(random, "small", "medium", "large", foreignType)
		eachPool(spec, func(pool *api.Pool) { pool.Machine.Type = machineType })
	}
	k.edits = append(k.edits, retype, retype,
		func(random *rand.Rand, spec *api.Spec) {
			image, provider := pick(random, "new", "newer", busyImage), pick(random, "near", "near", "far")
			eachPool(spec, func(pool *api.Pool) { pool.Machine.Image, pool.Provider = image, provider })
		},
		func(_ *rand.Rand, spec *api.Spec) {
			eachPool(spec, func(pool *api.Pool) {
				size, _ := pool.Volumes["data"].Size.GiB()
				pool.Volumes["data"] = api.Volume{Size: api.SizeOf(size + 10)}
			})
		},
		func(random *rand.Rand, spec *api.Spec) {
			spec.Firewall = &api.Firewall{SSH: pick(random, nil, []string{"192.0.2.0/24"}, []string{"198.51.100.0/24"})}
		})
	return k
}

func (k kind) onDemand() bool { return k.providers["near"].OnDemand() }

// awaitsConsentToGrow reports whether a disk has turned out to grow only by an outage that no plan showed.
func (c *Cluster) awaitsConsentToGrow() bool {
	return slices.ContainsFunc(c.record.Operation.Waits, func(wait api.Wait) bool {
		return strings.HasPrefix(wait.For, "for consent") && c.record.Cluster.State.Machines[wait.Node].GrowsIdle
	})
}

func forEachCloudSeed(t *testing.T, check func(trial)) {
	forSeedsOf(t, []kind{etcdKind().inCloud(), streamKind().inCloud()}, check)
}

func retyped(spec api.Spec, machineType string) api.Spec {
	spec = model.Clone(spec)
	eachPool(&spec, func(pool *api.Pool) { pool.Machine.Type = machineType })
	return spec
}

func TestEachMachineIsResizedOnceWhateverTheFaults(t *testing.T) {
	forEachCloudSeed(t, func(t trial) {
		c, spec := t.cluster(), t.first(t.random)
		t.converge(c, spec)
		spec = retyped(spec, "large")
		c.Inject(8, 6)
		t.succeed(c, file(spec))
		t.converge(c, spec)
		for name, m := range c.world.machines {
			if m.resizes != 1 {
				t.Errorf("%s was resized %d times", name, m.resizes)
			}
		}
	})
}

func TestARefusedResizeLeavesEveryMemberServing(t *testing.T) {
	forEachCloudSeed(t, func(t trial) {
		c, spec := t.cluster(), t.first(t.random)
		t.converge(c, spec)
		scarce := retyped(spec, scarceType)
		scarce.Update.OnFailure = pick(t.random, api.OnFailurePause, api.OnFailureRollback)
		t.submit(c, file(scarce))
		if ended := c.Run(10 * time.Minute); !ended || c.Last.Error == nil {
			t.Fatalf("it ended (%v) as %s", ended, c.Last.State)
		}
		c.Calm()
		c.world.checkReached(c.record.Cluster.Converged)
		c.Inject(8, 6)
		t.submit(c, file(scarce))
		c.Run(10 * time.Minute)
		t.converge(c, spec)
	})
}

func TestStopPowersAllOffAndStartTakesWhatChangedMeanwhile(t *testing.T) {
	forEachCloudSeed(t, func(t trial) {
		c, spec := t.cluster(), t.first(t.random)
		t.converge(c, spec)
		c.Inject(4, 6)
		t.succeed(c, command(api.VerbStop, ""))
		c.Calm()
		t.succeed(c, command(api.VerbStop, "")) // It finds any member that a fault has brought back.
		for name, m := range c.world.machines {
			if !m.shape.Off {
				t.Errorf("%s is on", name)
			}
		}
		spec = t.edit(t.random, spec)
		t.succeed(c, file(spec))
		c.Inject(6, 6)
		t.succeed(c, command(api.VerbStart, ""))
		t.converge(c, spec)
	})
}
