package world

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

func (b batch) weave(ctx context.Context, step model.Step) error {
	return b.onAgent(ctx, step, func(ctx context.Context, agent host.Host) error {
		mesher, ok := agent.(host.Mesher)
		switch {
		case !ok:
			return api.Errorf(api.CodeInvalid, "the machine of %s can have no mesh", step.Node).WithRemedy("Give its pool another provider, or remove network.")
		case step.Mesh.Leave:
			return mesher.LeaveMesh(ctx)
		case step.Mesh.Mesh == nil:
			return mesher.MakeMeshKey(ctx)
		}
		change := b.meshChange(ctx, mesher, step)
		err := mesher.ChangeMesh(ctx, change)
		if change.Base != "" && api.HasCode(err, api.CodeUnavailable) && !host.Broken(err) {
			return mesher.ChangeMesh(ctx, step.Mesh.Mesh.ChangeFrom(model.Mesh{}))
		}
		return err
	})
}

// meshChange asks one machine for the mesh that all with its digest hold, and works out the
// difference once. Sending each the whole would grow with the square of their number.
func (b batch) meshChange(ctx context.Context, from host.Mesher, step model.Step) model.MeshChange {
	held := b.view.Facts.Machines[step.Node].Mesh.Digest
	change, _ := b.meshChanges.Get([2]string{held, step.Mesh.Digest}, func() (model.MeshChange, error) {
		var old model.Mesh
		if held != "" {
			ctx, cancel := context.WithTimeout(ctx, lookLimit)
			defer cancel()
			old, _ = from.Mesh(ctx) // Without it, the whole is sent.
		}
		return step.Mesh.Mesh.ChangeFrom(old), nil
	})
	return change
}
