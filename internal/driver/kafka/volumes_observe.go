package kafka

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

// readVolumes asks each broker that answered, and passes the test, for its volumes by name.
func (v *survey) readVolumes(ctx context.Context, test func(model.Node) bool) map[string]map[string]kmsg.DescribeLogDirsResponseDir {
	var all together.Group
	var mu sync.Mutex
	byNode := map[string]map[string]kmsg.DescribeLogDirsResponseDir{}
	for _, p := range v.probes {
		if !p.broker.ok() || !test(p.node) {
			continue
		}
		all.Go(func() {
			response, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, p.broker.link)
			if err != nil || response.ErrorCode != 0 || len(response.Dirs) == 0 {
				return
			}
			volumes := map[string]kmsg.DescribeLogDirsResponseDir{}
			for _, folder := range response.Dirs {
				volumes[path.Base(folder.Dir)] = folder
			}
			mu.Lock()
			defer mu.Unlock()
			byNode[p.node.Name] = volumes
		})
	}
	all.Wait()
	return byNode
}

// observeVolumes looks at the brokers whose volumes are changing.
func (v *survey) observeVolumes(ctx context.Context) {
	facts, stays := &v.view.Facts, staying(v.view)
	changing := func(node model.Node) bool {
		set := volumesOf(v.view, node, stays[node.Name])
		for id := range v.view.State.Resources {
			if strings.HasPrefix(id, volumeNote(node.Name, "")) {
				return true
			}
		}
		return len(set.draining)+len(set.emptied) > 0
	}
	for name, volumes := range v.readVolumes(ctx, changing) {
		var inUse []string
		for volume := range volumes {
			inUse = append(inUse, volume)
		}
		slices.Sort(inUse)
		facts.Values[volumesValue+name] = strings.Join(inUse, " ")
		node := v.view.State.Machines[name].Node
		set := volumesOf(v.view, node, stays[name])
		for _, volume := range slices.Concat(set.draining, set.emptied) {
			facts.Resources[emptyTask(name, volume)] = emptyDigest
			if v.inUse(node, volumes[volume]) {
				facts.Resources[emptyTask(name, volume)] = "in use"
			}
		}
	}
}

func contents(folder kmsg.DescribeLogDirsResponseDir) (replicas int, bytes int64) {
	for _, topic := range folder.Topics {
		for _, partition := range topic.Partitions {
			replicas, bytes = replicas+1, bytes+partition.Size
		}
	}
	return replicas, bytes
}

// inUse reports whether a volume has replicas. A failed one lists none, whatever is assigned to it.
func (v *survey) inUse(node model.Node, volume kmsg.DescribeLogDirsResponseDir) bool {
	replicas, _ := contents(volume)
	return replicas > 0 || volume.ErrorCode != 0 && v.holdings[idOf(node)].offline > 0
}

// doubtEmptiedVolumes keeps a volume from counting as empty on the strength of an earlier look.
func doubtEmptiedVolumes(view *model.View) {
	for _, node := range only(view.Target.Nodes, isBroker) {
		if slices.Contains(view.Target.Out, node.Name) {
			continue
		}
		for _, volume := range volumesOf(view, node, true).emptied {
			view.Facts.Resources[emptyTask(node.Name, volume)] = "not seen"
		}
	}
}
