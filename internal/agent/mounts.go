package agent

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// unescapeMount decodes a path in the kernel's table of mounts, or in fstab.
func unescapeMount(field string) string {
	if !strings.Contains(field, `\`) {
		return field
	}
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(field)
}

// mountPoints leaves out an automounter's traps, which stand where no disk is mounted yet.
func mountPoints() []string {
	table, _ := os.ReadFile("/proc/self/mounts")
	var points []string
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 2 && fields[2] != "autofs" {
			points = append(points, unescapeMount(fields[1]))
		}
	}
	return points
}

func mounted(path string) bool { return slices.Contains(mountPoints(), path) }

// plannedMounts returns the mount points in the text of an fstab.
func plannedMounts(fstab string) []string {
	var points []string
	for line := range strings.Lines(fstab) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0][0] != '#' && fields[1][0] == '/' {
			points = append(points, resolve(filepath.Clean(unescapeMount(fields[1]))))
		}
	}
	return points
}

// mountUnder returns the deepest of the points that holds path.
func mountUnder(path string, points []string) string {
	deepest := "/"
	for _, point := range points {
		if within(path, point) && len(point) > len(deepest) {
			deepest = point
		}
	}
	return deepest
}

// diskFor returns the mount point that path belongs on, by the kernel's table, fstab or a mount
// unit, and whether that is mounted.
func diskFor(path string) (point string, there bool) {
	_, _ = os.Stat(path + "/.") // This springs an automounter's trap.
	path = resolve(filepath.Clean(path))
	fstab, _ := os.ReadFile("/etc/fstab")
	points := append(mountPoints(), plannedMounts(string(fstab))...)
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		// One that is masked is a link to a device.
		if unit, err := os.Stat(filepath.Join(unitDir, mountUnit(dir))); err == nil && unit.Mode().IsRegular() {
			points = append(points, dir)
		}
	}
	point = mountUnder(path, points)
	return point, point == "/" || mounted(point)
}

// checkVolumePlaces fails unless each volume's path is there, on the disk where it belongs. On a
// host it remembers that disk, since an empty mount point looks like any other folder. It needs
// the machine's lock.
func (m machine) checkVolumePlaces(member member, run model.Run) error {
	if !m.hostMode {
		return checkVolumePaths(run)
	}
	if err := member.checkMounts(run); err != nil {
		return err
	}
	kept, err := m.ledger().read()
	if err != nil {
		return err
	}
	found := map[string]string{}
	for name, volume := range run.Volumes {
		if volume.Path == "" || kept.Mounts[volume.Path] != "" {
			continue
		}
		point, there := diskFor(volume.Path)
		if !there {
			return notMounted("volume "+name, point)
		}
		found[volume.Path] = point
	}
	if err := checkVolumePaths(run); err != nil || len(found) == 0 {
		return err
	}
	maps.Copy(found, kept.Mounts)
	kept.Mounts = found
	return m.ledger().write(kept)
}

// checkMounts fails if a volume is missing and the disk that it was on is not mounted.
func (m member) checkMounts(run model.Run) error {
	for _, name := range slices.Sorted(maps.Keys(run.Volumes)) {
		path := run.Volumes[name].Path
		if _, err := os.Stat(m.path(model.VolumesDir, name)); path == "" || err == nil {
			continue
		}
		kept, err := m.machine().ledger().read()
		if err != nil {
			return err
		}
		if point := kept.Mounts[path]; point != "" && point != "/" && !mounted(point) {
			return notMounted("volume "+name, point)
		}
	}
	return nil
}

func notMounted(what, point string) error {
	return api.Errorf(api.CodeUnavailable, "%s needs the disk at %s, which is not mounted", what, point).
		WithRemedy("Mount it, or replace the node.")
}
