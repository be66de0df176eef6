//go:build e2e

package kubernetes_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

// Workers that serve an application go through what an operator does, or suffers.
func TestWorkerUpkeep(t *testing.T) {
	p := newShop(t, newerRelease, smallPools(2))
	p.Apply()
	p.openShop()

	p.stage("a budget holds a drain until it is relaxed", p.blockDrain)
	p.stage("a worker reboots", func() {
		boot := func() string {
			return p.Run("ssh", p.Name, "work-2", "--", "cat /proc/sys/kernel/random/boot_id").Stdout
		}
		before := boot()
		p.underLoad(func() { p.Do("restart", "work-2", "--reboot") })
		harness.Equal(p.Home, "it is the same boot", boot() == before, false)
		p.requireWorkers("node/work-1\nnode/work-2")
		p.requireServiceAcrossNodes()
	})
	p.stage("the CA rotates", func() {
		old := p.kubeconfig()
		p.underRequests(func() {
			p.Do("rotate-certificates", "--ca", "--allow", "outage")
			p.Do("rotate-certificates", "--finish", "--allow", "outage")
		})
		if _, err := p.tryKubectl(old, "get", "namespaces"); err == nil {
			p.T.Error("the old CA's kubeconfig still works")
		}
		p.requireServiceAcrossNodes()
	})
	p.stage("it stops and starts", func() {
		p.Do("stop")
		for _, node := range p.Status().Nodes {
			left := p.Run("ssh", p.Name, node.Name, "--", "cat /proc/[0-9]*/comm | grep -E '^(web|containerd|coredns|kube|haproxy|etcd)' || true")
			harness.Equal(p.Home, "what runs on "+node.Name, left.Stdout, "")
		}
		p.Do("start")
		p.requireSettled()
		p.awaitShop()
		p.requireServiceAcrossNodes()
	})
	p.stage("a dead worker is replaced", func() {
		p.spreadShop()
		p.loseHost("work-1")
		p.Do("replace", "work-1")
		p.requireSettled()
		p.requireWorkers("node/work-2\nnode/work-3")
		harness.Eventually(p.T, func() error {
			if pods := fmt.Sprint(p.shopPods()); strings.Contains(pods, "work-1") {
				return fmt.Errorf("the pods are on %s", pods)
			}
			return nil
		})
		p.awaitShop()
		p.requireServiceAcrossNodes()
	})
	p.stage("destroy", func() { p.leavesNothing(func() { p.Do("destroy") }) })
}

func (p *plane) blockDrain() {
	p.spreadShop()
	p.kubectl("patch", "poddisruptionbudget/shop", `--patch={"spec": {"minAvailable": 2}}`)
	p.kubectl("wait", "poddisruptionbudget/shop", "--for=jsonpath={.status.desiredHealthy}=2", "--timeout=3m", "--request-timeout=3m")
	before := p.shopPods()
	p.underLoad(func() {
		restart := p.Start(p.Doing("restart", "work-1")...)
		restart.AwaitOutput("budget default/shop")
		pod := restart.Await(`waiting.*pod default/(shop-[-\w]+)`)[1]
		harness.Equal(p.Home, "the node of the pod that it names", before[pod], "work-1")
		p.Run("why", p.Name).Says("default/"+pod, "budget default/shop")
		harness.Equal(p.Home, "the pods have stayed", maps.Equal(p.shopPods(), before), true)

		p.kubectl("patch", "poddisruptionbudget/shop", `--patch={"spec": {"minAvailable": 1}}`)
		restart.Wait().Exits(harness.Done)
		harness.Equal(p.Home, "the node of the evicted pod", p.shopPods()[pod], "")
	})
	p.requireWorkers("node/work-1\nnode/work-2")
}
