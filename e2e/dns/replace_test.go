//go:build e2e

package dns_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	wire "github.com/miekg/dns"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func TestShortReplacingABalancerFailsNoClient(t *testing.T) {
	c, server, _ := inBind(t, 1)
	requireOrder(t, c.AsPlanned(c.Applying()...), "ensure balancer/front/edge-1:2379", "ensure dns/"+name)
	c.RequireNothingToDo()
	harness.Equal(c.Home, "the addresses", server.values(name, wire.TypeA), addressesOf(c, "edge-1"))
	harness.Equal(c.Home, "env", c.Env()["ETCDCTL_ENDPOINTS"], "https://"+name+":2379")
	harness.Equal(c.Home, "the status", strings.Join(c.Status().Endpoints["dns/front"], ","), name+":2379")

	// The second keeps its answer too long, and so shows that the first would notice an early stop.
	honest, stubborn := startClient(c, server, 0), startClient(c, server, time.Hour)
	plan := c.AsPlanned(c.Doing("replace", "edge-1")...)
	requireOrder(t, plan, "start edge-2", "ensure dns/"+name, "drain edge-1", "stop edge-1", "delete edge-1")
	harness.Equal(c.Home, "warnings and risks", len(plan.Warnings)+len(plan.Risks), 0)
	honest.finish()
	stubborn.fails()
	harness.Equal(c.Home, "the addresses", server.values(name, wire.TypeA), addressesOf(c, "edge-2"))
	c.RequireNothingToDo()

	c.Do("destroy")
	harness.Equal(c.Home, "what is left", server.values(name, wire.TypeA)+server.values(note, wire.TypeTXT), "")
	if strings.Contains(c.Transcript(), server.key) {
		t.Error("the key was printed")
	}
}

func TestKilledAtEveryStep(t *testing.T) {
	c, server, _ := inBind(t, 1)
	random := harness.Random(t)
	c.KillThroughout(random, c.Applying()...)
	client := startClient(c, server, 0)

	// The balancer moves to new nodes.
	front := c.Spec.Balancers["front"]
	front.Pool, c.Spec.Pools["rim"] = "rim", c.Spec.Pools["edge"]
	c.Spec.Balancers["front"] = front
	delete(c.Spec.Pools, "edge")
	c.KillThroughout(random, c.Applying()...)
	client.finish()
	harness.Equal(c.Home, "the addresses", server.values(name, wire.TypeA), addressesOf(c, "rim-1"))
	c.RequireNothingToDo()
}

func TestALoweredTTLIsServedOutAcrossACrash(t *testing.T) {
	c, server, dns := inBind(t, 1)
	dns.TTL = "25s"
	c.Apply()
	client := startClient(c, server, 0)
	dns.TTL = "1s"
	lowered := time.Now()
	c.Apply()

	replacing := c.Start(c.Doing("replace", "edge-1")...)
	replacing.Await(`serves for \d+s more`)
	c.Run("why", c.Name).Says("drain edge-1", "s more, until the answers that resolvers hold have expired")
	replacing.Kill()
	c.Apply()
	if took := time.Since(lowered); took < 25*time.Second {
		t.Errorf("edge-1 went %s after an answer that was good for 25s", took)
	}
	client.finish()
}

func TestABalancerIsWithdrawnBeforeItStops(t *testing.T) {
	c, server, _ := inBind(t, 2)
	c.Apply()
	client := startClient(c, server, 0)
	leads := func(nodes ...string) {
		t.Helper()
		client.goesOn()
		harness.Equal(c.Home, "the addresses", server.values(name, wire.TypeA), addressesOf(c, nodes...))
	}
	requireOrder(t, c.AsPlanned(c.Doing("node out", "edge-1")...), "drain edge-1", "stop edge-1")
	leads("edge-2")
	c.AsPlanned(c.Doing("node in", "edge-1")...)
	leads("edge-1", "edge-2")
	requireOrder(t, c.AsPlanned(c.Doing("restart", "edge-2")...), "drain edge-2", "restart edge-2", "resume edge-2")
	leads("edge-1", "edge-2")

	// The old pool stays, and only its port closes.
	front := c.Spec.Balancers["front"]
	front.Pool, c.Spec.Pools["rim"] = "rim", c.Spec.Pools["edge"]
	c.Spec.Balancers["front"] = front
	c.AsPlanned(c.Applying()...)
	leads("rim-1", "rim-2")
	c.Resize("rim", 1)
	c.AsPlanned(c.Applying()...)
	leads("rim-1")
	c.RequireNothingToDo()
	client.finish()

	c.Do("stop")
	c.AsPlanned(c.Doing("start")...)
	startClient(c, server, 0).finish()
}

func TestAServerWithdrawsADeadBalancer(t *testing.T) {
	c, server, _ := inBind(t, 2)
	c.Spec.Repair = &api.Repair{Mode: "restart", After: "1h"}
	c.Apply()
	both, survivor := addressesOf(c, "edge-1", "edge-2"), addressesOf(c, "edge-2")
	await := func(want string) {
		t.Helper()
		harness.Eventually(t, func() error {
			if got := server.values(name, wire.TypeA); got != want {
				return fmt.Errorf("%s leads to %s, want %s", name, got, want)
			}
			return nil
		})
	}
	mend := c.Break(c.Node("edge-1"), 2379)
	c.StartServer("--monitor-interval", "500ms")
	await(survivor)
	mend()
	await(both)
}
