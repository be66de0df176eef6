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

// Wipe frees space before it needs any, so it works on a full disk.
// The fence goes last, so a wipe that is cut short leaves what remains fenced.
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
	if err := a.endMembers(ctx); err != nil {
		return a.explain(err)
	}
	if err := a.mesh().Remove(ctx); err != nil {
		return a.explain(err)
	}
	return a.explain(a.removeAll(volumePaths))
}

// endMembers leaves no process of the machine's, and nothing that would start one.
func (m machine) endMembers(ctx context.Context) error {
	if err := m.backend.uninstall(); err != nil {
		return err
	}
	if err := m.killUntilNone(ctx, m.supervisedProcesses); err != nil {
		return err
	}
	if err := m.cleanUpAll(ctx); err != nil {
		return err
	}
	return m.killUntilNone(ctx, m.leftovers)
}

func (m machine) removeAll(volumePaths []string) error {
	kept, _ := m.ledger().read() // A damaged ledger must not make the machine immortal.
	for _, owned := range kept.Owns {
		if err := owned.remove(); err != nil {
			return err
		}
	}
	for _, path := range append(m.volumeRoots(volumePaths), m.path(membersDir), m.path(artifactsDir)) {
		if err := unmountAndRemove(path); err != nil {
			return err
		}
	}
	if m.hostMode {
		// The ledger may have gone with the folder, and the keys must not outlive the machine.
		if err := errors.Join(m.detachKeys(append(kept.Logins, loginName())), hostUsers().removeAll(m.id)); err != nil {
			return err
		}
	}
	if err := emptyFolder(m.dir, filepath.Base(m.fence().file(0)), filepath.Base(m.fence().file(1))); err != nil {
		return err
	}
	if mounted(m.dir) {
		return emptyFolder(m.dir) // The user gave the folder a disk of its own.
	}
	return removeTree(m.dir)
}

// admitWipe lets a machine with a damaged fence be deleted, since replacing it is the only cure.
func (a agent) admitWipe() error {
	if _, err := a.fence().read(); api.HasCode(err, api.CodeFailed) {
		return nil
	}
	_, err := a.admit()
	return explain(err)
}

// killUntilNone kills what find returns, in that order, until it returns nothing.
func (m machine) killUntilNone(ctx context.Context, find func() []process) error {
	for doomed := find(); len(doomed) > 0; doomed = find() {
		for _, target := range doomed {
			target.signal(syscall.SIGKILL)
		}
		for slices.ContainsFunc(doomed, process.alive) {
			if !pause(ctx, 2*time.Millisecond) {
				return api.Errorf(api.CodeUnavailable, "a process of the machine in %s has not ended", m.dir)
			}
		}
	}
	return nil
}

// supervisedProcesses returns the supervisors and their members, with the group of each that is no parent.
func (m machine) supervisedProcesses() []process {
	var found []process
	members, _ := m.members()
	groups := map[int]bool{}
	for _, member := range members {
		if pid, held := member.supervisorPID(); held && pid > 1 {
			if supervisor := inspect(pid); !supervisor.dead {
				found = append(found, supervisor.process)
			}
		}
		last, _ := member.status().read()
		if live := member.liveProcess(last); live.PID != 0 {
			found, groups[live.PID] = append(found, live), !last.Parent
		}
	}
	if len(groups) > 0 {
		for _, child := range selectProcesses(func(pid int) bool { return groups[inspect(pid).group] }) {
			found = append(found, child.process)
		}
	}
	return found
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
