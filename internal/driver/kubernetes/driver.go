// Package kubernetes is the driver for Kubernetes. It runs the control plane, and composes it with
// etcd, the workers and the balancers.
package kubernetes

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
)

// The members of a control node, besides etcd. Each has the role of its own name, which is also
// the prefix of its settings.
const (
	apiServer         = "apiserver"
	controllerManager = "controller-manager"
	scheduler         = "scheduler"
)

const (
	apiPort               = 6443
	controllerManagerPort = 10257
	schedulerPort         = 10259
)

// A Driver runs Kubernetes. It is a driver.Driver, a driver.Backups and a driver.Administered.
type Driver struct{ etcd *etcd.Driver }

// New returns the driver.
func New() *Driver { return &Driver{etcd: etcd.New()} }

// Packages says how Kubernetes is obtained, and all that runs beside it.
func (d *Driver) Packages() []artifact.Package {
	return slices.Concat(software.Packages(), d.etcd.Packages(), []artifact.Package{haproxy.Package()})
}

func isControl(n model.Node) bool { return slices.Contains(n.Roles, node.ControlPlane) }

func byOrdinal(a, b model.Node) int { return cmp.Compare(a.Ordinal, b.Ordinal) }

func controlNodes(nodes []model.Node) []model.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n model.Node) bool { return !isControl(n) })
}

// allNodes returns the target's nodes and then those on their way out, as a pass has them.
func allNodes(view *model.View) []model.Node {
	wanted := make(map[string]bool, len(view.Target.Nodes))
	for _, n := range view.Target.Nodes {
		wanted[n.Name] = true
	}
	var leaving []model.Node
	for name, machine := range view.State.Machines {
		if !wanted[name] {
			leaving = append(leaving, machine.Node)
		}
	}
	slices.SortFunc(leaving, byOrdinal)
	return slices.Concat(view.Target.Nodes, leaving)
}

func stays(view *model.View, name string) bool {
	return slices.ContainsFunc(view.Target.Nodes, func(n model.Node) bool { return n.Name == name })
}

// addressesOf stands in for those of a machine that has yet to be made, as a forecast does.
func addressesOf(view *model.View, name string) driver.Addresses {
	return cmp.Or(driver.AddressesOf(view, name), driver.OneAddress(name+".invalid"))
}

func addressOf(view *model.View, name string) string { return addressesOf(view, name).Own }

func serverAddress(view *model.View, name string) string {
	return driver.HostPort(addressOf(view, name), apiPort)
}

// restoring reports whether the members' data is about to be set aside for a backup.
func restoring(view *model.View) bool { return view.Target.Restore.Generation != view.State.Generation }

var (
	_ driver.Driver       = (*Driver)(nil)
	_ driver.Backups      = (*Driver)(nil)
	_ driver.Administered = (*Driver)(nil)
)
