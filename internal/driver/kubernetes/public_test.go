package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// publicize gives each machine an address in a /24, by its ordinal.
func (r *rig) publicize(subnet string, translated bool) {
	for name, machine := range r.record.Cluster.State.Machines {
		machine.Location.Public, machine.Location.Translated = fmt.Sprint(subnet, ".", machine.Node.Ordinal), translated
		r.record.Cluster.State.Machines[name] = machine
	}
}

func TestOnlyTheAPIIsPublic(t *testing.T) {
	for translated, bound := range map[bool]string{false: "0.0.0.0", true: "192.0.2.1"} {
		r := created(t, specOf("1.34.3", 3, 1))
		r.publicize("198.51.100", translated)
		r.apply()
		server := model.NewMemberID("control-1", apiServer)
		equal(t, "published", r.published(), "198.51.100.1:6443")
		equal(t, "where it is proven", publishedEndpoint(r.view()).fromInside(r.view()), "192.0.2.1:6443")
		equal(t, "bound", r.flag(server, "bind-address"), bound)
		equal(t, "for pods", r.flag(server, "advertise-address"), "192.0.2.1")
		equal(t, "certified", slices.Contains(r.bundles[server].Live[0].Certificate.Names, "198.51.100.1"), true)
		for id, bundle := range r.bundles {
			text := fmt.Sprint(bundle.Run.Command, bundle.Files)
			equal(t, string(id)+" is public", id.Name() != apiServer && strings.Contains(text, "198.51.100."), false)
		}
		equal(t, "etcd", r.flag(model.NewMemberID("control-1", "etcd"), "listen-client-urls"), "https://192.0.2.1:2379")
	}
}

func TestTheEndpointFollowsItsNodesPublicAddress(t *testing.T) {
	r := created(t, specOf("1.34.3", 3, 0))
	r.publicize("198.51.100", true)
	r.apply()
	r.command(api.VerbNodeOut, "control-1")
	r.command(api.VerbNodeIn, "control-1")
	before := r.published()
	r.publicize("203.0.113", true)
	equal(t, "risks", risks(r.apply()), "[]")
	equal(t, "steps", r.story(model.Restart, model.Reload, model.EnsureResource), "reload apiserver x3, ensure endpoint, ensure cluster-info, ensure endpoint-grace")
	equal(t, "published", r.published(), strings.Replace(before, "198.51.100", "203.0.113", 1))
}
