package manifest

import (
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestMeshFields(t *testing.T) {
	options := testOptions()
	options.ProviderKinds = []string{api.LocalProvider, api.SandboxProvider}
	hosted := map[string]api.Pool{"main": {Count: 3, Provider: api.SandboxProvider}}
	for want, spec := range map[string]api.Spec{
		"":                                 {Network: api.WireGuard, Mesh: &api.Mesh{Port: 4500, MTU: 1380}, Pools: hosted},
		`network: unknown network "wg0"`:   {Network: "wg0", Pools: hosted},
		"mesh: tunes a network":            {Mesh: &api.Mesh{Port: 4500}, Pools: hosted},
		"mesh.port: 65536 is not a port":   {Network: api.WireGuard, Mesh: &api.Mesh{Port: 65536}, Pools: hosted},
		"mesh.mtu: 900 is not a size":      {Network: api.WireGuard, Mesh: &api.Mesh{MTU: 900}, Pools: hosted},
		"network: a local node":            {Network: api.WireGuard},
		"network: a local node is a folde": {Network: api.WireGuard, Pools: map[string]api.Pool{"main": {Count: 3}}},
	} {
		spec.Kind, spec.Version = "etcd", "3.6.17"
		var got []string
		for _, problem := range Check(api.Manifest{APIVersion: api.Version, Name: "shop", Clusters: map[string]api.Spec{"a": spec}}, options) {
			got = append(got, strings.TrimPrefix(problem.Path, "clusters.a.")+": "+problem.Message)
		}
		if len(got) != min(len(want), 1) || want != "" && !strings.HasPrefix(got[0], want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
