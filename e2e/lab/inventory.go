//go:build e2e

package lab

import (
	"fmt"
	"slices"
	"strings"
)

// An Inventory has a line for each file that Drover might leave, each account, and each process of Drover's.
type Inventory []string

// takeInventory leaves out what the system itself changes as it runs.
const takeInventory = `
find /etc /home /root /srv /opt /mnt /usr/local /var/lib /tmp /var/tmp \
	\( -path /var/lib/systemd -o -path /var/lib/private -o -path /var/lib/sudo -o -name 'systemd-private-*' -o -name .pwd.lock \) -prune \
	-o -printf '%p %y %m %U:%G\n'
cksum /etc/passwd /etc/group /etc/shadow /etc/gshadow /root/.ssh/* /home/*/.ssh/*
find /proc -maxdepth 2 -name exe -lname '*drover*' -printf '%l runs\n' 2>/dev/null || true
[ ! -d /run/systemd/system ] || systemctl list-units --all --plain --no-legend 'drover*'`

// Inventory returns what the host holds now.
func (h *Host) Inventory() Inventory { return strings.Split(h.Run(takeInventory), "\n") }

// Matches says how the host differs from an earlier inventory, if it does.
func (h *Host) Matches(was Inventory) error {
	now := h.Inventory()
	if gained, lost := now.without(was), was.without(now); len(gained)+len(lost) > 0 {
		return fmt.Errorf("%s has gained %q and lost %q", h.Address, gained, lost)
	}
	return nil
}

func (a Inventory) without(b Inventory) Inventory {
	rest := slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) })
	return rest[:min(len(rest), 12)]
}
