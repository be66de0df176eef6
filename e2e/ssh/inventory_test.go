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

// An inventory has a line for each file that Drover might leave, each account, and each process of Drover's.
type inventory []string

// takeInventory leaves out what the system itself changes as it runs.
const takeInventory = `
find /etc /home /root /srv /opt /mnt /usr/local /var/lib /tmp /var/tmp \
	\( -path /var/lib/systemd -o -path /var/lib/private -o -path /var/lib/sudo -o -name 'systemd-private-*' -o -name .pwd.lock \) -prune \
	-o -printf '%p %y %m %U:%G\n'
cksum /etc/passwd /etc/group /etc/shadow /etc/gshadow /root/.ssh/* /home/*/.ssh/*
find /proc -maxdepth 2 -name exe -lname '*drover*' -printf '%l runs\n' 2>/dev/null || true
[ ! -d /run/systemd/system ] || systemctl list-units --all --plain --no-legend 'drover*'`

func inventoryOf(host *lab.Host) inventory { return strings.Split(host.Run(takeInventory), "\n") }

// remember takes a host as it now is for one that Drover has not touched.
func (r *rig) remember(host *lab.Host) { r.pristine[host] = inventoryOf(host) }

func (a inventory) without(b inventory) inventory {
	rest := slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) })
	return rest[:min(len(rest), 12)]
}

// requireClean fails unless the hosts are as they were before Drover knew of them.
func (r *rig) requireClean(hosts ...*lab.Host) {
	r.T.Helper()
	for _, host := range hosts {
		// An agent ends a moment after Drover has hung up.
		harness.Eventually(r.T, func() error {
			was, now := r.pristine[host], inventoryOf(host)
			if gained, lost := now.without(was), was.without(now); len(gained)+len(lost) > 0 {
				return fmt.Errorf("%s has gained %q and lost %q", host.Address, gained, lost)
			}
			return nil
		})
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
