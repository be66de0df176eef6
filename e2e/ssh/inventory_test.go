//go:build e2e

package ssh_test

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

// remember takes a host as it now is for one that Drover has not touched.
func (r *rig) remember(host *lab.Host) { r.pristine[host] = host.Inventory() }

// requireClean fails unless the hosts are as they were before Drover knew of them.
func (r *rig) requireClean(hosts ...*lab.Host) {
	r.T.Helper()
	for _, host := range hosts {
		// An agent ends a moment after Drover has hung up.
		harness.Eventually(r.T, func() error { return host.Matches(r.pristine[host]) })
	}
}

// checkHosts fails unless a node's host has that one machine, and every other host is clean.
func (r *rig) checkHosts(nodes []api.NodeStatus) {
	r.T.Helper()
	for host := range r.pristine {
		at := slices.IndexFunc(nodes, func(node api.NodeStatus) bool { return node.Address == host.ClusterAddress })
		switch {
		case r.lost[host]:
		case at < 0:
			r.requireClean(host)
		default:
			folder := nodes[at].Folder
			harness.Equal(r.Home, "the machines on "+host.Address, host.Run("ls -d "+path.Dir(folder)+"/*/members"), folder+"/members")
		}
	}
}

// processFile returns the words of a file in /proc of the node's first member.
func (r *rig) processFile(node api.NodeStatus, name string) []string {
	r.T.Helper()
	return strings.Split(r.hostOf(node).Run(fmt.Sprintf("cat /proc/%d/%s", node.Members[0].PID, name)), "\x00")
}
