package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// shapeOf returns what a new machine for the node would be like.
func shapeOf(cluster string, target *model.Target, node model.Node) model.Shape {
	if !target.Providers[node.Provider].OnDemand() {
		return model.Shape{}
	}
	pool := target.Pool(node.Pool)
	shape := model.Shape{Cluster: cluster, Forwards: target.Spec.Kind == "kubernetes"}
	if machine := pool.Machine; machine != nil {
		shape.Type, shape.Image, shape.DiskGiB = machine.Type, machine.ImageIn(node.Zone), gibibytes(machine.Disk)
	}
	for name, volume := range pool.Volumes {
		if volume.Size != "" {
			shape.Disks = copyOf(shape.Disks)
			shape.Disks[name] = model.Disk{GiB: gibibytes(volume.Size), Type: volume.Type}
		}
	}
	return shape
}

// gibibytes is zero for no size. The manifest's checks refuse one that is malformed.
func gibibytes(size api.Size) int {
	whole, _ := size.GiB()
	return whole
}

func typeOf(pool api.Pool) string {
	if pool.Machine == nil {
		return ""
	}
	return pool.Machine.Type
}

// PlatformKey names a machine type in Target.Platforms.
func PlatformKey(pool api.Pool) string { return providerOf(pool) + "/" + typeOf(pool) }

// mayResize reports whether the machine can take its pool's type in place.
func mayResize(target *model.Target, machine *model.Machine) bool {
	platform, known := target.Platforms[PlatformKey(target.Pool(machine.Node.Pool))]
	can := target.Abilities[machine.Node.Provider]
	return can.Resize && !slices.Contains(can.Unfit, resizeOf(target, machine)) && (!known || platform == machine.Location.Platform)
}

// keepsShape reports whether a machine is as its pool says, or can be made so in place. One that
// holds nothing yet is rather made anew, since nobody knows how far a failed request for it got.
func keepsShape(target *model.Target, state *model.State, machine model.Machine) bool {
	if !machine.Provider.OnDemand() {
		return true
	}
	have, want := machine.Confirmed(), shapeOf("", target, machine.Node)
	inUse := machine.Created && len(state.Founders) > 0
	grows := inUse && target.Abilities[machine.Node.Provider].GrowDisks
	return have.Image == want.Image && have.DiskGiB == want.DiskGiB && (have.Type == want.Type || inUse && mayResize(target, &machine)) &&
		maps.EqualFunc(have.Disks, want.Disks, func(have, want model.Disk) bool {
			return have.Type == want.Type && (have.GiB == want.GiB || grows || inUse && have.GiB > want.GiB)
		})
}

// grown returns the disks that a machine has, each at least as large as its pool says.
func grown(target *model.Target, machine *model.Machine) map[string]model.Disk {
	disks := maps.Clone(machine.Confirmed().Disks)
	if target.Abilities[machine.Node.Provider].GrowDisks && !refused(target, machine) {
		for name, disk := range disks {
			disk.GiB = max(disk.GiB, gibibytes(target.Pool(machine.Node.Pool).Volumes[name].Size))
			disks[name] = disk
		}
	}
	return disks
}

// learnClouds notes in the target what the engine knows of its providers.
func (d *draft) learnClouds() {
	for name, config := range d.target.Providers {
		if config.OnDemand() && d.ask.Abilities != nil {
			d.target.Abilities = copyOf(d.target.Abilities)
			can := d.ask.Abilities(config, d.resizesAt(name))
			// A cloud is asked only when a pool changes, so what it said then must last.
			known := slices.Concat(can.Unfit, d.cluster.Target.Abilities[name].Unfit)
			if len(known) > 0 {
				can.Unfit = slices.DeleteFunc(d.resizesAt(name), func(resize [2]string) bool { return !slices.Contains(known, resize) })
			}
			d.target.Abilities[name] = can
		}
	}
	if len(d.ask.Platforms) > 0 {
		d.target.Platforms = copyOf(d.target.Platforms)
		maps.Copy(d.target.Platforms, d.ask.Platforms)
	}
}

// resizesAt lists the changes of type that the target asks of a provider's machines.
func (d *draft) resizesAt(provider string) (resizes [][2]string) {
	for _, name := range sortedKeys(d.cluster.State.Machines) {
		machine := d.cluster.State.Machines[name]
		if resize := resizeOf(&d.target, &machine); machine.Node.Provider == provider && resize[0] != resize[1] && !slices.Contains(resizes, resize) {
			resizes = append(resizes, resize)
		}
	}
	return resizes
}

func resizeOf(target *model.Target, machine *model.Machine) [2]string {
	return [2]string{machine.Confirmed().Type, typeOf(target.Pool(machine.Node.Pool))}
}

// checkDisks refuses a volume that is asked to shrink. Going back to an earlier revision only
// leaves the disks as large as they are.
func (d *draft) checkDisks() error {
	warned := map[string]bool{}
	for _, node := range d.target.Nodes {
		disks := d.cluster.State.Machines[node.Name].Confirmed().Disks
		for _, name := range sortedKeys(disks) {
			path, size := "pools."+node.Pool+".volumes."+name+".size", d.target.Pool(node.Pool).Volumes[name].Size
			want := gibibytes(size)
			if want >= disks[name].GiB || want >= gibibytes(d.cluster.Target.Pool(node.Pool).Volumes[name].Size) || warned[path] {
				continue
			}
			text := fmt.Sprintf("the disk of %s has %s, and a disk cannot shrink to %s", node.Name, api.SizeOf(disks[name].GiB), size)
			if command := d.ask.Command; command == nil || command.Verb != api.VerbRollback {
				return invalid(path, text+"; keep its size, or rename the pool, which moves the data to new nodes")
			}
			warned[path] = true
			d.warn(path + ": " + text + ", so only new nodes get that size")
		}
	}
	return nil
}

// effectOnMachines describes a change to a pool's machines that is made in place.
func (d *draft) effectOnMachines(pool string, action model.Action) string {
	var names []string
	for _, node := range d.target.Nodes {
		if node.Pool == pool && slices.ContainsFunc(d.plan.Steps, func(step api.Step) bool { return step.Node == node.Name && step.Action == string(action) }) {
			names = append(names, node.Name)
		}
	}
	switch {
	case len(names) == 0:
		return ""
	case action == model.Resize:
		return "stops, resizes and starts " + list(names) + " in turn"
	}
	return "grows the disks of " + list(names) + "; a node restarts, in its turn, only if its kernel cannot grow one in use"
}
