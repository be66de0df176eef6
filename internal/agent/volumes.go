package agent

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// A volume with a path lives in PATH/drover-MACHINE/MEMBER/volumes/NAME, and the member's folder
// links to that.

// volumeRoot names the machine's folder inside a volume's path.
func (m machine) volumeRoot() string { return "drover-" + m.id }

// checkVolumePaths fails if a folder that the user named is missing. Drover never makes one,
// since it may be a disk that is not mounted.
func checkVolumePaths(run model.Run) error {
	for _, name := range slices.Sorted(maps.Keys(run.Volumes)) {
		path := run.Volumes[name].Path
		if path == "" {
			continue
		}
		info, err := os.Stat(path)
		if disk.UnlessMissing(err) != nil {
			return err
		}
		if err != nil || !info.IsDir() {
			return api.Errorf(api.CodeFailed, "volume %s needs the folder %s, which does not exist", name, path).
				WithRemedy("Mount its disk or make the folder, or correct the volume's path.")
		}
	}
	return nil
}

// makeVolumes makes the volumes that the member lacks. One that held data and has gone is left
// missing, so that the member does not start on an empty disk in its place.
func (m machine) makeVolumes(member member, run model.Run, data dataState) error {
	if data == dataLost {
		return nil
	}
	for name, volume := range run.Volumes {
		inside := filepath.Join(model.VolumesDir, name)
		if volume.Path == "" {
			if _, err := makeDirs(member.dir, inside); err != nil {
				return err
			}
			continue
		}
		link, outside := member.path(inside), filepath.Join(m.volumeRoot(), member.name(), inside)
		if exists(link) && resolve(link) != resolve(filepath.Join(volume.Path, outside)) {
			return api.Errorf(api.CodeFailed, "volume %s is in %s, and cannot move to %s", name, resolve(link), volume.Path).
				WithRemedy("Replace the node.")
		}
		if exists(link) && data == dataPresent {
			continue
		}
		if err := linkVolume(member, link, volume.Path, outside); err != nil {
			return err
		}
	}
	return nil
}

func linkVolume(m member, link, base, relative string) error {
	target, err := makeDirs(base, relative)
	if err != nil || exists(link) {
		return err
	}
	parent, err := makeDirs(m.dir, model.VolumesDir)
	if err != nil {
		return err
	}
	if err := os.Symlink(target, link); err != nil {
		return err
	}
	return disk.Flush(parent)
}

// checkVolumes fails unless the member's own folder on each volume is there.
func (m member) checkVolumes(run model.Run) error {
	for _, name := range slices.Sorted(maps.Keys(run.Volumes)) {
		path := m.path(model.VolumesDir, name)
		if _, err := os.Stat(path); err != nil {
			return api.Errorf(api.CodeFailed, "volume %s is missing from %s", name, resolve(path)).
				WithRemedy("Mount its disk, or replace the node.")
		}
	}
	return nil
}

// checkDisks fails if the member's folder or one of its volumes is on a full disk.
func (m member) checkDisks(unprivileged bool) error {
	for _, path := range append(m.volumeFolders(), m.dir) {
		if err := checkRoom(path, 0, unprivileged); err != nil {
			return err
		}
	}
	return nil
}

// volumeFolders returns where each of the member's volumes really is.
func (m member) volumeFolders() []string {
	entries, _ := os.ReadDir(m.path(model.VolumesDir))
	var folders []string
	for _, entry := range entries {
		path := m.path(model.VolumesDir, entry.Name())
		if target, err := os.Readlink(path); err == nil && filepath.IsAbs(target) {
			path = target
		}
		folders = append(folders, path)
	}
	return folders
}
