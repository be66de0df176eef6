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

// meshed is the kind with a mesh that comes, goes and changes its port.
func (k kind) meshed() kind {
	first := k.first
	toggle := func(random *rand.Rand, spec *api.Spec) {
		spec.Network, spec.Mesh = pick(random, "", api.WireGuard, api.WireGuard), nil
		if spec.Network != "" {
			spec.Mesh = pick(random, nil, nil, &api.Mesh{Port: 4500}, &api.Mesh{MTU: 1300})
		}
	}
	k.name, k.edits = k.name+"-mesh", append(slices.Clone(k.edits), toggle, toggle, toggle)
	k.first = func(random *rand.Rand) api.Spec {
		spec := first(random)
		toggle(random, &spec)
		return spec
	}
	return k
}

// onMesh returns three members of etcd at rest.
func onMesh(t *testing.T, network string) (trial, *Cluster, api.Spec) {
	run := trial{T: t, kind: etcdKind().onHosts(7), seed: 1}
	c := run.cluster()
	spec := inRack(api.Spec{Kind: "etcd", Version: "3.6.17", Network: network, Pools: map[string]api.Pool{"main": {Count: 3}}})
	run.converge(c, spec)
	return run, c, model.Clone(spec)
}

func (t trial) waitsFor(c *Cluster, text string) {
	t.Helper()
	c.Run(time.Minute)
	if _, why := c.Describe(); !c.Working() || !slices.ContainsFunc(why.Waits, func(wait api.Wait) bool { return strings.Contains(wait.Reason+wait.Remedy, text) }) {
		t.Fatalf("it does not wait with %q: %+v", text, why)
	}
}

func carriers(c *Cluster) (count int) {
	for _, m := range c.world.machines {
		if m.tunnel.held.Carries {
			count++
		}
	}
	return count
}

func TestAMeshComesAndGoesWithNoRestartAndNoRisk(t *testing.T) {
	run, c, spec := onMesh(t, "")
	for _, spec.Network = range []string{api.WireGuard, ""} {
		approved := run.succeed(c, file(model.Clone(spec)))
		if len(approved.Risks) > 0 || slices.ContainsFunc(approved.Steps, func(step api.Step) bool { return step.Action != "mesh" }) {
			t.Errorf("network %q: %+v", spec.Network, approved)
		}
		c.CheckReached()
	}
}

func TestAnotherMeshPortIsAnOutage(t *testing.T) {
	run, c, spec := onMesh(t, api.WireGuard)
	spec.Mesh = &api.Mesh{Port: 4500}
	if risks := run.succeed(c, file(spec)).Risks; !slices.Equal(risks, []api.Risk{api.RiskOutage}) {
		t.Errorf("the risks are %v", risks)
	}
	c.CheckReached()
}

func TestTrafficStaysWhereItIsUntilAllAreLinked(t *testing.T) {
	run, c, spec := onMesh(t, "")
	spec.Network, c.world.machines["main-2"].tunnel.walled = api.WireGuard, true
	run.submit(c, file(spec))
	run.waitsFor(c, "Let UDP pass both ways on port 51820")
	c.world.machines["main-2"].tunnel.walled = false
	c.Cut("main-3", 2*time.Minute)
	if run.waitsFor(c, "main-3 cannot be reached, and would be cut off"); carriers(c) > 0 {
		t.Error("traffic moved into a mesh that was not whole")
	}
	run.converge(c, spec)
}

func TestANodeThatIsDownHoldsUpNoOtherInTheMesh(t *testing.T) {
	run, c, spec := onMesh(t, api.WireGuard)
	resize(&spec, "main", 5)
	run.converge(c, model.Clone(spec))
	c.Cut("main-2", 5*time.Minute)
	run.submit(c, command(api.VerbReplace, "main-4"))
	c.Run(2 * time.Minute)
	if c.world.machines["main-4"] != nil || !c.world.serves(c.world.process("main-6/etcd")) {
		t.Error("the replacement waited for another node")
	}
	run.converge(c, spec)
}

func TestStatusAndWhyShowABrokenMesh(t *testing.T) {
	run, c, spec := onMesh(t, api.WireGuard)
	shows := func(text string) {
		t.Helper()
		status, why := c.Describe()
		if status.Health != api.Degraded || !strings.Contains(strings.Join(status.Warnings, "\n"), text) || !strings.Contains(why.Waits[0].Reason, text) {
			t.Fatalf("neither says %q:\n%+v\n%+v", text, status, why)
		}
	}
	tunnel := &c.world.machines["main-1"].tunnel
	tunnel.walled = true
	shows("main-1 does not hear from main-2, main-3")
	tunnel.walled, tunnel.up = false, false
	shows("the mesh on main-1 is down")
	run.succeed(c, command(api.VerbStart, ""))
	run.converge(c, spec)
}

func TestTheMeshFollowsAnOutwardAddress(t *testing.T) {
	run, c, spec := onMesh(t, api.WireGuard)
	moved := c.record.Cluster.State.Machines["main-2"]
	moved.Location.Public = "203.0.113.9"
	c.record.Cluster.State.Machines["main-2"] = moved
	run.converge(c, spec)
	for name, m := range c.world.machines {
		if peer := m.tunnel.held.Peers[1]; peer.Outward != "203.0.113.9" {
			t.Errorf("%s holds %+v", name, peer)
		}
	}
}

func TestANodeWithAnothersAddressStaysOutOfTheMesh(t *testing.T) {
	run, c, spec := onMesh(t, api.WireGuard)
	first := c.record.Cluster.State.Machines["main-1"]
	first.Location.Address = "main-4.test"
	c.record.Cluster.State.Machines["main-1"] = first
	resize(&spec, "main", 4)
	run.submit(c, file(spec))
	run.waitsFor(c, "main-4 and main-1 both have the address")
	run.succeed(c, command(api.VerbReplace, "main-4"))
	c.Calm()
	c.CheckReached()
}
