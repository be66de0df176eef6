package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// A dataState says whether a member has data, and whether it should.
type dataState int

const (
	dataNever dataState = iota
	dataPresent
	dataLost
)

// hadData is the mark that the member's data has been seen. Each life has its own, so a reader
// that saw the data just before it was set aside cannot mark the next.
func (m member) hadData(want desired) string {
	return m.path(fmt.Sprintf("%s.%d", hadDataMark, want.Life))
}

// checkData looks for the member's data, and remembers it once seen. It needs no lock.
func (m member) checkData(want desired) dataState {
	path := want.Bundle.Run.DataPath
	if want.Order == orderNone {
		if staged, err := m.staged(); err == nil {
			path = staged.Run.DataPath
		}
	}
	if path == "" {
		return dataNever
	}
	// What Init commands have made is no data until they have all succeeded, and they may begin
	// or be cleared away while this looks.
	had, mark := exists(m.hadData(want)), m.path(initializingMark)
	present := !exists(mark) && holdsAnything(m.path(path)) && !exists(mark)
	switch {
	case present && !had:
		_ = setMark(m.hadData(want)) // It is tried again at every look.
		return dataPresent
	case present:
		return dataPresent
	case had:
		return dataLost
	}
	return dataNever
}

// discardHalfMade clears away what Init commands left when they were cut short. The member must
// never have had data.
func (m member) discardHalfMade(run model.Run) error {
	for name := range run.Volumes {
		if err := removeEntries(m.path(model.VolumesDir, name), nil); err != nil {
			return err
		}
	}
	if looseData(run) {
		if err := removeTree(m.path(run.DataPath)); err != nil {
			return err
		}
	}
	return m.clearInitializing()
}

// flushData makes what Init commands wrote survive a power cut, as the mark that it is whole will.
func (m member) flushData(run model.Run) error {
	paths := m.volumeFolders()
	if looseData(run) {
		paths = append(paths, m.path(run.DataPath))
	}
	for _, path := range paths {
		if err := disk.UnlessMissing(flushTree(path)); err != nil {
			return err
		}
	}
	return nil
}

// looseData reports whether the member keeps its data outside any volume.
func looseData(run model.Run) bool {
	return run.DataPath != "" && !strings.HasPrefix(filepath.Clean(run.DataPath), model.VolumesDir+"/")
}

// SetAside moves the data first and records that last, so a member that is caught between the
// two is lost, and repeating the call finishes the job.
func (a agent) SetAside(ctx context.Context, name string, generation int) error {
	return a.changeMember(ctx, name, func(m member, want desired) error {
		if want.Life > 0 && generation <= want.Generation {
			return nil
		}
		seen, err := a.sight(m)
		if err != nil {
			return err
		}
		if state := seen.state(); seen.alive() || state == model.ProcessSwitching || state == model.ProcessCrashing {
			return api.Errorf(api.CodeUnavailable, "the data in %s cannot be set aside until the member has stopped", m.dir)
		}
		run := want.Bundle.Run
		if staged, err := m.staged(); err == nil && want.Order == orderNone {
			run = staged.Run
		}
		if err := a.checkVolumePlaces(m, run); err != nil {
			return err
		}
		if _, err := makeDirs(a.dir, filepath.Join(membersDir, name)); err != nil {
			return err
		}
		if err := m.moveAside(run, generation, seen.data == dataPresent); err != nil {
			return err
		}
		if err := m.clearInitializing(); err != nil {
			return err
		}
		if err := m.desired().write(desired{Serial: want.Serial + 1, Life: want.Life + 1, Generation: generation}); err != nil {
			return err
		}
		return disk.UnlessMissing(os.Remove(m.hadData(want)))
	})
}

// moveAside renames each volume into asideDir on its own disk. What was set aside earlier goes
// only when real data takes its place, and not for the remains of a restore that failed.
func (m member) moveAside(run model.Run, generation int, supersedes bool) error {
	sources := map[string][]string{} // By the member's folder on their disk.
	if looseData(run) {
		sources[m.dir] = []string{m.path(run.DataPath)}
	}
	for _, volume := range m.volumeFolders() {
		base := filepath.Dir(filepath.Dir(volume))
		sources[base] = append(sources[base], volume)
	}
	for base, paths := range sources {
		var kept string
		for _, path := range paths {
			if !holdsAnything(path) {
				continue
			}
			var err error
			if kept == "" {
				if kept, err = newAside(base, generation); err != nil {
					return err
				}
			}
			if err := os.Rename(path, filepath.Join(kept, filepath.Base(path))); err != nil {
				return err
			}
			if err := disk.Flush(kept, filepath.Dir(path)); err != nil {
				return err
			}
		}
		if kept != "" && supersedes {
			if err := dropEarlierAsides(base, generation); err != nil {
				return err
			}
		}
	}
	return nil
}

func newAside(base string, generation int) (string, error) {
	parent, err := makeDirs(base, asideDir)
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, asidePrefix(generation))
}

func asidePrefix(generation int) string { return fmt.Sprintf("%d-", generation) }

// dropEarlierAsides keeps every folder of the generation, since a call that was cut short has
// some of its volumes in another.
func dropEarlierAsides(base string, generation int) error {
	parent, keep := filepath.Join(base, asideDir), map[string]bool{}
	entries, err := os.ReadDir(parent)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		keep[entry.Name()] = strings.HasPrefix(entry.Name(), asidePrefix(generation))
	}
	return removeEntries(parent, keep)
}
