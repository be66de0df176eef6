// Package backing is where the emulators of clouds get their machines and disks.
package backing

import "net/netip"

// A Backing holds machines and disks under IDs that the emulator chooses: letters, digits and
// dashes. It is safe for concurrent use. It knows no cloud's rules, and fails only on what no
// cloud could do, such as an unknown ID or a smaller disk.
type Backing interface {
	// Create makes a machine that is off, and returns its public address.
	Create(id string, spec Spec) (netip.Addr, error)
	// Join gives it an address on a private network, such as 10.42.0.2/16. It may be running.
	Join(id string, private netip.Prefix) error
	// PowerOn returns before it has booted, as a cloud does. The first boot applies the user data.
	PowerOn(id string) error
	PowerOff(id string) error
	// Renumber gives a machine that is off a new public address.
	Renumber(id string) (netip.Addr, error)
	// Filter drops all that comes in and no opening allows, but for replies. Until it is called, nothing is dropped.
	Filter(id string, openings []Opening) error
	// Delete detaches its disks, and leaves them.
	Delete(id string) error

	CreateDisk(id string, gib int) error
	// Attach makes the disk appear at a path under /dev, now or at the next boot.
	Attach(disk, machine, device string) error
	Detach(disk string) error
	GrowDisk(id string, gib int) error
	DeleteDisk(id string) error
}

// A Spec says what a new machine is like.
type Spec struct {
	// Name is its host name.
	Name     string
	UserData string
	// Translated makes its public address lead to its private one, as on EC2.
	Translated bool
}

// An Opening lets packets in.
type Opening struct {
	// Protocol is tcp, udp or icmp. The empty one is all of them.
	Protocol string
	// From and To are the first and last port. Zero is every port.
	From, To int
	Sources  []netip.Prefix
}
