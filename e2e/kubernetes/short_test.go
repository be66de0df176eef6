//go:build e2e

package kubernetes_test

import (
	"testing"

	"github.com/drover/drover/e2e/harness"
)

// Pods answer through a balancer while their only worker is replaced, and destroy leaves nothing.
func TestShortLife(t *testing.T) {
	p := newShop(t, newerRelease, smallPools(1))
	p.Apply()
	p.openShop()

	p.underLoad(func() { p.Do("replace", "work-1") })
	harness.Equal(p.Home, "nodes", p.kubectl("get", "nodes", "--output=name"), "node/work-2")
	requireContains(t, "a pod's answer to a pod", p.kubectl("exec", "deployment/shop", "--", "/web", "fetch", "http://shop/"), "shop-")

	p.leavesNothing(func() { p.Do("destroy") })
}
