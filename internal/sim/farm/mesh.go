package farm

import (
	"context"
	"encoding/json"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

var _ host.Mesher = (*agent)(nil)

// A heldMesh is shared by the machines that hold it, so that a benchmark counts the engine's work
// and not theirs, which real machines do side by side.
type heldMesh struct {
	model.Mesh
	digest string
}

// sent counts what a message would take on the wire.
func sent[T any](f *Farm, message T) string {
	data, _ := json.Marshal(message) // Its types cannot fail.
	f.counts.MeshBytes += len(data)
	return string(data)
}

func (a *agent) Mesh(context.Context) (mesh model.Mesh, err error) {
	err = a.read(func(m *machine) error {
		mesh = a.farm.meshOf(m.mesh.Digest)
		sent(a.farm, mesh)
		return nil
	})
	return mesh, err
}

func (f *Farm) meshOf(digest string) model.Mesh {
	for _, held := range f.meshes {
		if held.digest == digest {
			return held.Mesh
		}
	}
	return model.Mesh{}
}

func (a *agent) MakeMeshKey(context.Context) error {
	const keyLength = 44
	return a.change(func(m *machine) { m.mesh.Key = (model.Digest(m.id) + model.Digest(m.address))[:keyLength] })
}

func (a *agent) ChangeMesh(_ context.Context, change model.MeshChange) (refusal error) {
	err := a.change(func(m *machine) {
		text := sent(a.farm, change)
		if change.Base != "" && change.Base != m.mesh.Digest {
			refusal = api.Errorf(api.CodeUnavailable, "the machine holds another mesh")
			return
		}
		if a.farm.meshes == nil {
			a.farm.meshes = map[string]heldMesh{}
		}
		next, known := a.farm.meshes[text]
		if !known {
			next.Mesh = a.farm.meshOf(change.Base).With(change)
			next.digest = model.Digest(next.Mesh)
			a.farm.meshes[text] = next
		}
		m.mesh.Digest, m.mesh.Carries = next.digest, next.Carries
	})
	if err != nil {
		return err
	}
	return refusal
}

func (a *agent) LeaveMesh(context.Context) error {
	return a.change(func(m *machine) { m.mesh = model.MeshFacts{} })
}

// Meshes returns the mesh that each of a cluster's nodes holds.
func (f *Farm) Meshes(cluster string) map[string]model.Mesh {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := map[string]model.Mesh{}
	for _, m := range f.machines {
		if m.cluster == cluster {
			held[m.node] = f.meshOf(m.mesh.Digest)
		}
	}
	return held
}
