//go:build e2e

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Cut parts these hosts from the others and from this computer, without a word to either side.
// They still reach each other. It replaces any cut before it.
func (l *Lab) Cut(hosts ...*Host) {
	l.T.Helper()
	l.cut = hosts
	l.filter()
}

// Heal ends the cut.
func (l *Lab) Heal() {
	l.T.Helper()
	l.Cut()
}

// filter replaces the rules of the bridge, in the bridge's own namespace.
func (l *Lab) filter() {
	l.T.Helper()
	l.needProgram("nft")
	var rules strings.Builder
	rules.WriteString("table bridge lab\ndelete table bridge lab\ntable bridge lab {\nchain forward {\ntype filter hook forward priority 0\n")
	var ports []string
	for _, host := range l.cut {
		ports = append(ports, fmt.Sprintf("%q", host.Sandbox.Port()))
	}
	if len(ports) > 0 {
		// Addresses still resolve, so that a connection times out as it does across a router.
		fmt.Fprintf(&rules, "ether type arp accept\niifname {%s} oifname != {%[1]s} drop\niifname != {%[1]s} oifname {%[1]s} drop\n", strings.Join(ports, ","))
	}
	for _, host := range l.hosts {
		if bastion := host.Options.Behind; bastion != nil {
			fmt.Fprintf(&rules, "oifname %q iifname != %q tcp dport 22 drop\n", host.Sandbox.Port(), bastion.Sandbox.Port())
		}
	}
	rules.WriteString("}\n}\n")

	ctx, cancel := patiently()
	defer cancel()
	bridge, err := l.network.Bridge(ctx)
	l.must(err)
	defer bridge.Close()
	command := exec.CommandContext(ctx, "nsenter", "--net=/proc/self/fd/3", "nft", "-f", "-")
	command.Stdin, command.ExtraFiles = strings.NewReader(rules.String()), []*os.File{bridge}
	l.must(run(command))
}
