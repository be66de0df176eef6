//go:build e2e && linux

package cloud_test

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/e2e/cloud/motoproxy"
	"github.com/drover/drover/e2e/harness"
)

// EC2 translates its public addresses, and gives new ones after a stop.
func TestAMeshJoinsTwoClouds(t *testing.T) {
	r := newRig(t, fakehetzner.Start, 1)
	near, far := r.Providers["cloud"], motoproxy.Start(t, r.metal, r.trap)
	r.use(far.Config)
	r.Providers = map[string]api.Provider{"cloud": near, "far": r.Providers["cloud"]}
	r.Spec.Pools["far"] = api.Pool{Count: 2, Provider: "far"}
	r.Try(r.Applying()...).Complains(harness.BadInput, "no route between them", "network: wireguard")

	r.Spec.Network = api.WireGuard
	r.Apply()
	r.RequireAtRest()
	r.RequireNothingToDo()
	r.fromOutside().Put(t, "greeting", "hello")

	r.Do("stop")
	r.Do("start")
	r.RequireAtRest()
	r.fromOutside().RequireValue(t, "greeting", "hello")

	r.Do("destroy")
	r.requireNoTrace()
	r.Subject = far
	r.requireNoTrace()
}
