package kafka

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	// metadataVolume holds the metadata log, so that any other volume can be taken away.
	metadataVolume = "metadata"
	defaultVolume  = "data"

	// workingDir is the member's folder. Kafka compares log folders by their absolute paths.
	workingDir = "/proc/self/cwd"

	// Before a broker's name: its volumes at the end of the last pass, those emptied in that
	// pass, and the volumes that its process is seen to use.
	volumesMark  = "volumes."
	emptiedMark  = "emptied."
	volumesValue = "volumes."

	emptyKind   = "empty"
	emptyDigest = "empty"
	pathPrefix  = "at "
)

func volumePath(name string) string { return workingDir + "/" + model.VolumesDir + "/" + name }

// dataVolumes names those that hold replicas, in order.
func dataVolumes(volumes map[string]api.Volume) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(volumes)), func(name string) bool { return name == metadataVolume })
}

func volumeNote(node, volume string) string { return "volume " + node + "/" + volume }

func emptyTask(node, volume string) string { return "empty volume " + node + "/" + volume }

// A volumeSet says where a node's volumes stand. A dropped volume takes two passes: the first
// empties it while it is still mounted, and the second restarts the broker without it.
type volumeSet struct {
	// mounted are those of this pass's bundle, and wanted those of the spec.
	mounted, wanted map[string]api.Volume
	// added have come since the last pass, draining are emptied in this one, and emptied were in the last.
	added, draining, emptied []string
}

func volumesOf(view *model.View, node model.Node, stays bool) volumeSet {
	set := volumeSet{wanted: model.Mounted(view.Target.Pool(node.Pool).Volumes)}
	machine, exists := view.State.Machines[node.Name]
	if !exists {
		set.mounted = set.wanted
		return set
	}
	var settled map[string]api.Volume
	if json.Unmarshal([]byte(view.State.Marks[volumesMark+node.Name]), &settled) != nil {
		settled = machine.Node.Volumes
	}
	if !stays {
		set.wanted = settled
	}
	set.mounted = map[string]api.Volume{}
	maps.Copy(set.mounted, notedVolumes(view, node.Name))
	maps.Copy(set.mounted, set.wanted)
	maps.Copy(set.mounted, settled)
	for _, name := range dataVolumes(set.mounted) {
		if _, old := settled[name]; !old {
			set.added = append(set.added, name)
		}
		if _, kept := set.wanted[name]; !kept && stays {
			set.draining = append(set.draining, name)
		}
	}
	for _, name := range strings.Fields(view.State.Marks[emptiedMark+node.Name]) {
		if _, back := set.mounted[name]; !back && stays {
			set.emptied = append(set.emptied, name)
		}
	}
	return set
}

// notedVolumes returns the volumes that a pass which never ended may have put to use. One that
// the broker is not using, or has not come up with, can go without being emptied.
func notedVolumes(view *model.View, node string) map[string]api.Volume {
	marks := view.State.Members[memberOf(node)]
	inUse, seen := view.Facts.Values[volumesValue+node]
	_, filled := view.State.Resources[fillTask]
	if !seen && !filled && (marks.Trial != 0 || marks.Failed) {
		return nil
	}
	volumes, prefix := map[string]api.Volume{}, volumeNote(node, "")
	for id, note := range view.State.Resources {
		name, ours := strings.CutPrefix(id, prefix)
		path, done := strings.CutPrefix(note.Digest, pathPrefix)
		if ours && done && (!seen || slices.Contains(strings.Fields(inUse), name)) {
			volumes[name] = api.Volume{Path: path}
		}
	}
	return volumes
}

// addVolumes adds what a staying broker's volumes need in this pass.
func (g *goal) addVolumes(node model.Node, set volumeSet) {
	wanted, _ := json.Marshal(set.wanted) // Plain data cannot fail.
	g.Marks[volumesMark+node.Name] = string(wanted)
	for _, name := range set.added {
		if volume, kept := set.wanted[name]; kept {
			g.add(task(volumeNote(node.Name, name), noteKind, model.Before, pathPrefix+volume.Path, "record the new volume before it gets data"))
		}
	}
	if len(set.draining) > 0 {
		g.Marks[emptiedMark+node.Name] = strings.Join(set.draining, " ")
	}
	for _, name := range set.draining {
		empty := task(emptyTask(node.Name, name), emptyKind, model.Between, emptyDigest, "its replicas move to the broker's other volumes")
		g.add(empty)
		if seen, ok := g.view.Facts.Resources[empty.ID]; ok && seen != emptyDigest || slices.Contains(set.added, name) && g.filling() {
			g.Floor = "replicas would have to move off volume " + name + " of " + node.Name
		}
	}
	// Kafka puts new partitions on the emptiest volume, so it is looked at again before each restart.
	for _, name := range set.emptied {
		empty := task(emptyTask(node.Name, name), emptyKind, model.Before, emptyDigest, "it has been given replicas since it was emptied")
		g.add(empty)
		g.Hold = g.Hold || due(g.view, empty)
	}
}

func (g *goal) filling() bool {
	_, begun := g.view.State.Resources[fillTask]
	return begun
}
