package host

import (
	"context"

	"github.com/drover/drover/internal/model"
)

// A Mesher is a Host or an Agent that can give its machine a part in a mesh. No call carries a
// private key.
type Mesher interface {
	// Mesh returns the one that the machine was last given, or a zero one. It needs no epoch.
	Mesh(ctx context.Context) (model.Mesh, error)
	// MakeMeshKey gives the machine a key, unless it has one. State tells its public half.
	MakeMeshKey(ctx context.Context) error
	// ChangeMesh returns once the change is durable and in effect. It fails with
	// api.CodeUnavailable if the machine holds another mesh than the change's base.
	ChangeMesh(ctx context.Context, change model.MeshChange) error
	// LeaveMesh removes the tunnel and the key.
	LeaveMesh(ctx context.Context) error
}

const (
	verbMesh       verb = "mesh"
	verbMeshKey    verb = "mesh-key"
	verbChangeMesh verb = "change-mesh"
	verbLeaveMesh  verb = "leave-mesh"
)

var _ Mesher = (*Client)(nil)

// Mesh implements Mesher.
func (c *Client) Mesh(ctx context.Context) (model.Mesh, error) {
	answer, err := c.call(ctx, request{Verb: verbMesh}, nil)
	return answer.Held, err
}

// MakeMeshKey implements Mesher.
func (c *Client) MakeMeshKey(ctx context.Context) error { return c.do(ctx, request{Verb: verbMeshKey}) }

// ChangeMesh implements Mesher.
func (c *Client) ChangeMesh(ctx context.Context, change model.MeshChange) error {
	return c.do(ctx, request{Verb: verbChangeMesh, Mesh: change})
}

// LeaveMesh implements Mesher.
func (c *Client) LeaveMesh(ctx context.Context) error { return c.do(ctx, request{Verb: verbLeaveMesh}) }

func dispatchMesh(ctx context.Context, agent Agent, ask request) (model.Mesh, error) {
	mesher, ok := agent.(Mesher)
	switch {
	case !ok:
		return model.Mesh{}, unknownVerb(ask.Verb)
	case ask.Verb == verbMesh:
		return mesher.Mesh(ctx)
	case ask.Verb == verbMeshKey:
		return model.Mesh{}, mesher.MakeMeshKey(ctx)
	case ask.Verb == verbChangeMesh:
		return model.Mesh{}, mesher.ChangeMesh(ctx, ask.Mesh)
	}
	return model.Mesh{}, mesher.LeaveMesh(ctx)
}
