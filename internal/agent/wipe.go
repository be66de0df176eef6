package agent

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// Wipe writes nothing, so it works on a full disk. The fence goes last, so a wipe that is cut
// short leaves what remains fenced.
func (a agent) Wipe(ctx context.Context, volumePaths []string) error {
	if err := a.checkMayChange(); err != nil {
		return err
	}
	held, err := a.lock(ctx)
	switch {
	case err == nil:
		defer held.release()
		if err := a.admitWipe(); err != nil {
			return err
		}
	case !errors.Is(err, host.ErrNoFolder):
		return explain(err)
	}
	if err := a.killAll(ctx); err != nil {
		return err
	}
	for _, path := range append(a.volumeRoots(volumePaths), a.path(membersDir), a.path(artifactsDir), a.dir) {
		if err := removeTree(path); err != nil {
			return explain(err)
		}
	}
	return nil
}

// admitWipe lets a machine with a damaged fence be deleted, since replacing it is the only cure.
func (a agent) admitWipe() error {
	if _, err := a.fence().read(); api.HasCode(err, api.CodeFailed) {
		return nil
	}
	_, err := a.admit()
	return explain(err)
}

// killAll ends the machine's supervisors and members, and all that they started.
func (m machine) killAll(ctx context.Context) error {
	var doomed []process
	members, _ := m.members()
	for _, member := range members {
		if last, err := member.status().read(); err == nil {
			doomed = append(doomed, last.Process)
		}
	}
	for {
		for _, found := range m.processes() {
			doomed = append(doomed, found.process)
		}
		if len(doomed) == 0 {
			return nil
		}
		for _, target := range doomed {
			target.signalGroup(syscall.SIGKILL)
		}
		for slices.ContainsFunc(doomed, process.alive) {
			if !pause(ctx, 2*time.Millisecond) {
				return api.Errorf(api.CodeUnavailable, "a process of the machine in %s has not ended", m.dir)
			}
		}
		doomed = nil
	}
}

// volumeRoots returns the machine's folders under the paths given, and any others that its
// members link into.
func (m machine) volumeRoots(paths []string) []string {
	var roots []string
	for _, path := range paths {
		roots = append(roots, filepath.Join(path, m.volumeRoot()))
	}
	members, _ := m.members()
	for _, member := range members {
		for _, folder := range member.volumeFolders() {
			volumes := filepath.Dir(folder)
			if root := filepath.Dir(filepath.Dir(volumes)); filepath.Base(volumes) == model.VolumesDir && filepath.Base(root) == m.volumeRoot() {
				roots = append(roots, root)
			}
		}
	}
	return roots
}
