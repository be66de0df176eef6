//go:build e2e

package kubernetes_test

import (
	"testing"

	"github.com/drover/drover/e2e/harness"
)

// Drover is killed at each step or two of a cluster's life, and the same command is run again.
func TestCrashThroughout(t *testing.T) {
	p, random := newShop(t, olderRelease, smallPools(2)), harness.Random(t)
	p.KillThroughout(random, p.Applying()...)
	p.requireWorkers("node/work-1\nnode/work-2")
	p.openShop()

	p.stage("replace a worker", func() {
		before := p.processes()
		p.underLoad(func() { p.KillThroughout(random, p.Doing("replace", "work-1")...) })
		p.requireWorkers("node/work-2\nnode/work-3")
		p.requireRestarted(before)
	})
	p.stage("upgrade", func() {
		p.Spec.Version = newerRelease
		p.Fetch(p.Spec)
		// The only API server restarts, so writes have a gap.
		p.underRequests(func() { p.KillThroughout(random, p.Applying("--allow", "outage,irreversible")...) })
		p.requireWorkers("node/work-2\nnode/work-3")
		p.requireServiceAcrossNodes()
	})
	p.stage("destroy", func() { p.leavesNothing(func() { p.KillThroughout(random, p.Doing("destroy")...) }) })
}

// requireWorkers fails unless just these Nodes exist, none is left cordoned, and no host is left over.
func (p *plane) requireWorkers(nodes string) {
	p.T.Helper()
	harness.Equal(p.Home, "nodes", p.kubectl("get", "nodes", "--output=name"), nodes)
	harness.Equal(p.Home, "cordoned nodes", p.kubectl("get", "nodes", "--output=name", "--field-selector=spec.unschedulable=true"), "")
	p.requireNoSpareHost()
}
