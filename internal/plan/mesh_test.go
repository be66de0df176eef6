package plan

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/drover/drover/internal/model"
)

func TestWhereAPeerIsTried(t *testing.T) {
	for _, test := range []struct {
		host, public string
		far          []string
		login        int
	}{
		{"", "", []string{"10.0.0.1"}, 0},
		{"", "203.0.113.1", []string{"203.0.113.1", "10.0.0.1"}, 0},
		{"db.example.com:2222", "", []string{"10.0.0.1"}, 2222},
		{"127.0.0.1:2200", "", []string{"10.0.0.1"}, 2200},
		{"192.0.2.1", "", []string{"192.0.2.1", "10.0.0.1"}, 0},
		{"2001:db8::22", "", []string{"2001:db8::22", "10.0.0.1"}, 0},
		{"[2001:db8::1]:2222", "", []string{"2001:db8::1", "10.0.0.1"}, 2222},
	} {
		peer := peerOf(model.Machine{Node: model.Node{Provider: "here", Host: test.host}, Location: model.Location{Address: "10.0.0.1", Public: test.public}})
		far, near := peer.Ways(model.Peer{Network: "there"}), peer.Ways(peer)
		if !slices.Equal(far, test.far) || near[0] != "10.0.0.1" || peer.LoginPort != test.login {
			t.Errorf("%+v: from afar %v, from near by %v, with SSH on %d", test, far, near, peer.LoginPort)
		}
	}
}

func TestAChangeLeadsFromAnyMeshToAnyOther(t *testing.T) {
	meshes := rapid.Custom(func(t *rapid.T) model.Mesh {
		mesh := model.Mesh{MeshSettings: model.MeshSettings{Port: rapid.IntRange(1, 2).Draw(t, "port")}}
		for i, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "a", "b"}), 0, 6).Draw(t, "keys") {
			if key != "" {
				mesh.Peers = append(mesh.Peers, model.Peer{Node: fmt.Sprint("n", i), Key: key})
			}
		}
		return mesh
	})
	rapid.Check(t, func(t *rapid.T) {
		old, next := meshes.Draw(t, "old"), meshes.Draw(t, "next")
		for _, base := range []model.Mesh{old, {}} {
			if got := old.With(next.ChangeFrom(base)); model.Digest(got) != model.Digest(next) {
				t.Fatalf("from %+v it leads to %+v", base, got)
			}
		}
	})
}
