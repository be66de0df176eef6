package agent

import (
	"context"
	"fmt"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/mesh"
	"github.com/drover/drover/internal/model"
)

var _ host.Mesher = agent{}

func (m machine) mesh() mesh.Folder { return mesh.Folder(m.path("mesh")) }

// Mesh implements host.Mesher.
func (a agent) Mesh(context.Context) (model.Mesh, error) {
	if _, err := a.admitRead(); err != nil {
		return model.Mesh{}, explain(err)
	}
	held, err := a.mesh().Read()
	return held, explain(disk.UnlessMissing(err))
}

// MakeMeshKey implements host.Mesher.
func (a agent) MakeMeshKey(ctx context.Context) error { return a.changeMesh(ctx, a.mesh().MakeKey) }

// ChangeMesh implements host.Mesher.
func (a agent) ChangeMesh(ctx context.Context, change model.MeshChange) error {
	return a.changeMesh(ctx, func() error {
		held, _ := a.mesh().Read() // One that is damaged is no base, and is replaced whole.
		if change.Base != "" && change.Base != model.Digest(held) {
			return api.Errorf(api.CodeUnavailable, "the machine's mesh is not the one that was last seen there")
		}
		next := held.With(change)
		if err := a.keepProgram(); err != nil {
			return err
		}
		if err := a.mesh().Write(next); err != nil {
			return err
		}
		if err := a.backend.keepMesh(a.machine); err != nil {
			return err
		}
		return a.mesh().Await(ctx, model.Digest(next))
	})
}

// LeaveMesh implements host.Mesher.
func (a agent) LeaveMesh(ctx context.Context) error {
	return a.changeMesh(ctx, func() error {
		if err := a.backend.dropMesh(); err != nil {
			return err
		}
		return a.mesh().Remove(ctx)
	})
}

func (a agent) changeMesh(ctx context.Context, do func() error) error {
	if !a.hostMode {
		return api.Errorf(api.CodeInvalid, "the machine in %s is a folder on this computer, which can have no mesh", a.dir).
			WithRemedy("Give this pool hosts of its own, or remove network.")
	}
	return a.change(ctx, do)
}

func (detached) keepMesh(m machine) error { return m.mesh().Watch(m.path(selfPath)) }

func (detached) dropMesh() error { return nil }

// meshUnit is no member's, since plainName leaves no such underscore.
func (s systemd) meshUnit() string { return s.prefix() + "_mesh.service" }

func (s systemd) keepMesh(m machine) error {
	text, err := meshUnitText(s.machine, m)
	if err == nil {
		err = s.put(s.meshUnit(), text, m.path("mesh", loadedLink))
	}
	if err != nil || mesh.Running() {
		return err
	}
	return systemctl("start", "--no-block", "--", s.meshUnit())
}

func (s systemd) dropMesh() error {
	if !exists(s.dir + "/" + s.meshUnit()) {
		return nil
	}
	return s.remove([]string{s.meshUnit()})
}

// meshUnitText orders it before the target that members come after, so at a shutdown they can
// still say goodbye. At a boot their supervisors wait for it.
func meshUnitText(id string, m machine) (string, error) {
	program, err := unitProgram(m)
	return unitHeading(id) + fmt.Sprintf(`[Unit]
Description=Drover mesh
After=network.target
Before=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=%s drover agent %s %s %s
Restart=always
RestartPreventExitStatus=0
RestartSec=200ms
StandardOutput=null
StandardError=journal

[Install]
WantedBy=multi-user.target
`, program, mesh.Word, mesh.KeepWord, quoteUnit(strings.ReplaceAll(string(m.mesh()), "$", "$$"))), err
}
