package kafka

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

const (
	bootstrapServers = "controller.quorum.bootstrap.servers"
	// horizonMark, before a node's name, holds the newest controller that it was restarted to learn of.
	horizonMark = "horizon."
)

// Boot names the controllers, and formats a member that has never had data or has new volumes.
func (*Driver) Boot(view *model.View, member model.MemberID) (model.Boot, error) {
	machine, recorded := view.State.Machines[member.Node()]
	if !recorded {
		return model.Boot{}, api.Errorf(api.CodeInternal, "no machine is recorded for %s", member.Node())
	}
	node := machine.Node
	for _, controller := range toKnow(view, node) {
		if driver.AddressOf(view, controller.Name) == "" && !awaitsHost(view, controller) {
			return model.Boot{}, model.NotYetf("%s cannot start until %s has an address", node.Name, controller.Name)
		}
	}
	var controllers []string
	for _, controller := range only(existingNodes(view), isController) {
		controllers = append(controllers, driver.HostPort(driver.AddressOf(view, controller.Name), controllerPort))
	}
	servers := strings.Join(controllers, ",")
	boot := model.Boot{Args: []string{"--override", bootstrapServers + "=" + servers}, Files: map[string][]byte{}}

	format := func(file string, volumes []string, flags ...string) [][]string {
		settings := nodeSettings(node, driver.OneAddress(machine.Location.Address), nil, volumes)
		settings[bootstrapServers] = servers
		boot.Files[file] = []byte(settings.String())
		args := []string{"format", "--config=" + model.BootDir + "/" + file, "--cluster-id=" + clusterID(view)}
		if floor, known := metadataSeries(view); known {
			args = append(args, "--release-version="+floor.String())
		}
		return [][]string{java([]string{"-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}, "kafka.tools.StorageTool", append(args, flags...)...)}
	}
	volumes := volumesOf(view, node, staying(view)[node.Name])
	if !view.State.Members[member].HadData {
		boot.Init = format("format.properties", dataVolumes(volumes.mounted), quorumFlag(view, node))
	}
	// Only new volumes are named, so that an old one that has been wiped is never taken for new.
	if added := slices.DeleteFunc(volumes.added, func(name string) bool { _, in := volumes.mounted[name]; return !in }); len(added) > 0 {
		boot.Prepare = format("add-volumes.properties", added, "--ignore-formatted", "--no-initial-controllers")
	}
	return boot, nil
}

// quorumFlag gives the founding controllers one list of voters, and every other node none.
// Once a founder's machine is gone the list cannot be made again, and a late founder joins as
// any other controller does.
func quorumFlag(view *model.View, node model.Node) string {
	const joins = "--no-initial-controllers"
	if !isController(node) || !slices.Contains(view.State.Founders, memberOf(node.Name)) {
		return joins
	}
	var voters []string
	for _, founder := range view.State.Founders {
		machine := view.State.Machines[founder.Node()]
		if machine.Location.Address == "" {
			return joins
		}
		if isController(machine.Node) {
			voters = append(voters, fmt.Sprintf("%d@%s:%s", machine.Node.Ordinal, driver.HostPort(machine.Location.Address, controllerPort), founderDirectory(view, machine.Node)))
		}
	}
	return "--initial-controllers=" + strings.Join(voters, ",")
}

func founderDirectory(view *model.View, node model.Node) uuid {
	return deriveUUID(view, "directory "+strconv.Itoa(node.Ordinal))
}

// horizon is zero until a broker must be restarted to learn of new controllers, and then the id
// of the newest. A node without a vote finds the active controller only through those that it
// was told of at its start, so it must know more of them than the quorum can lose.
func horizon(view *model.View, node model.Node) int {
	founders := view.State.Founders
	if isController(node) || len(founders) == 0 {
		return 0
	}
	marked := markedHorizon(view, node)
	founded := slices.Contains(founders, memberOf(node.Name))
	controllers, known, newest := only(view.Target.Nodes, isController), 0, 0
	for _, controller := range controllers {
		newest = max(newest, controller.Ordinal)
		if controller.Ordinal <= max(marked, node.Ordinal) || founded && slices.Contains(founders, memberOf(controller.Name)) {
			known++
		}
	}
	if known > (len(controllers)-1)/2 {
		return marked
	}
	return newest
}

func markedHorizon(view *model.View, node model.Node) int {
	marked, _ := strconv.Atoi(view.State.Marks[horizonMark+node.Name])
	return marked
}

// toKnow returns the controllers that a node is taken to have been told of once it has started.
func toKnow(view *model.View, node model.Node) []model.Node {
	newest := max(node.Ordinal, horizon(view, node))
	return only(view.Target.Nodes, func(other model.Node) bool { return isController(other) && other.Ordinal <= newest })
}

// awaitsHost reports whether a node can have no address until an old one has gone.
func awaitsHost(view *model.View, node model.Node) bool {
	if node.Host == "" || driver.AddressOf(view, node.Name) != "" {
		return false
	}
	for _, machines := range []map[string]model.Machine{view.State.Machines, view.State.Strays} {
		for name, machine := range machines {
			if name != node.Name && machine.Node.Host == node.Host && !machine.Vacated {
				return true
			}
		}
	}
	return false
}

// acquaintance returns the lines of a broker's file that restart it when it must learn of
// controllers, and whether they have changed since the last pass.
func acquaintance(view *model.View, node model.Node) (lines string, changed bool) {
	if isController(node) {
		return "", false
	}
	newest := horizon(view, node)
	if newest > 0 {
		lines = "# Started knowing the controllers up to id " + strconv.Itoa(newest) + "\n"
	}
	changed = newest != markedHorizon(view, node)
	for _, controller := range toKnow(view, node) {
		if awaitsHost(view, controller) {
			lines, changed = lines+"# Started before controller "+strconv.Itoa(controller.Ordinal)+" had a host\n", true
		}
	}
	return lines, changed
}
