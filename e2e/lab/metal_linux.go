//go:build e2e

package lab

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/internal/sandbox"
)

// cloudSettings keep cloud-init to the seed on the disk, and to modules that touch no hardware.
const cloudSettings = `datasource_list: [NoCloud]
network: {config: disabled}
cloud_init_modules: [users-groups, ssh]
cloud_config_modules: []
cloud_final_modules: []
`

// cloudBoot has the order of a cloud's image, in which sshd starts before cloud-init has finished.
const cloudBoot = `exec >>` + startLog + ` 2>&1
sh /var/lib/metal/hardware
mount -a
cloud-init init
mkdir -p /run/sshd
/usr/sbin/sshd -E /run/sshd.log
cloud-init modules --mode final
`

// Metal gives an emulated cloud real machines: sandbox hosts that run cloud-init, with loop
// devices for disks and nftables for a firewall. It is safe for concurrent use.
type Metal struct {
	lab  *Lab
	root string
	// anchor is never booted. It keeps the lab's network, and so its addresses, while there is no machine.
	anchor *sandbox.Host
	// book holds the state, to which each change brings the hosts.
	book backing.Memory

	mutex    sync.Mutex
	machines map[string]*machine
	loops    map[string]*loop
	numbered int
}

type machine struct {
	*sandbox.Host
	public netip.Addr
}

var _ backing.Backing = (*Metal)(nil)

// Metal returns a backing with no machines.
func (l *Lab) Metal() *Metal {
	l.T.Helper()
	m := &Metal{lab: l, machines: map[string]*machine{}, loops: map[string]*loop{}}
	// debootstrap does not follow the virtual package by which cloud-init needs the last.
	m.root = l.buildRoot(root{"cloud-1", "openssh-server,sudo,procps,iproute2,nftables,cloud-init,python3-cffi-backend"})
	ctx, cancel := patiently()
	defer cancel()
	var err error
	m.anchor, err = l.network.Create(ctx, "anchor", sandbox.Spec{Name: "anchor", Root: m.root, TiedTo: os.Getpid()})
	l.must(err)
	l.T.Cleanup(func() {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		for _, device := range m.loops {
			device.Close()
		}
	})
	return m
}

// Machines returns them by ID.
func (m *Metal) Machines() map[string]backing.Machine {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	all := m.book.Machines()
	for id, state := range all {
		state.Public = m.machines[id].public
		all[id] = state
	}
	return all
}

// Disks returns them by ID.
func (m *Metal) Disks() map[string]backing.Disk { return m.book.Disks() }

// Try runs a shell script on a machine as root, without SSH, and returns its trimmed output.
func (m *Metal) Try(id, script string) (string, error) {
	host, err := m.lab.network.Host(id)
	if err != nil {
		return "", err
	}
	return (&Host{Sandbox: host}).Try(script)
}

// nextAddress counts through the lab's second subnet, which the hosts otherwise leave alone.
func (m *Metal) nextAddress() netip.Addr {
	address := m.anchor.SecondAddress().As4()
	address[3] = byte(2 + m.numbered%250)
	m.numbered++
	return netip.AddrFrom4(address)
}

// Create implements backing.Backing.
func (m *Metal) Create(id string, spec backing.Spec) (netip.Addr, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	ctx, cancel := patiently()
	defer cancel()
	host, err := m.lab.network.Create(ctx, id, sandbox.Spec{Name: spec.Name, Root: m.root, Startup: []string{"sh", startScript}, TiedTo: os.Getpid()})
	if err == nil {
		_, err = m.book.Create(id, spec)
	}
	if err != nil {
		return netip.Addr{}, err
	}
	m.machines[id] = &machine{host, m.nextAddress()}
	return m.machines[id].public, errors.Join(
		writeFile(host.Layer(), startScript, cloudBoot),
		writeFile(host.Layer(), "etc/cloud/cloud.cfg.d/99-lab.cfg", cloudSettings),
		writeFile(host.Disk(), "cloud/seed/nocloud-net/meta-data", fmt.Sprintf("instance-id: %q\n", id)),
		writeFile(host.Disk(), "cloud/seed/nocloud-net/user-data", spec.UserData),
	)
}

func writeFile(top, name, content string) error {
	path := filepath.Join(top, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+".new", []byte(content), 0o644), os.Rename(path+".new", path))
}

// change edits the book, and then gives the machine the hardware that the book says.
func (m *Metal) change(id string, edit func() error) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if err := edit(); err != nil || m.machines[id] == nil {
		return err
	}
	state := m.book.Machines()[id]
	if err := writeFile(m.machines[id].Disk(), "metal/hardware", m.hardware(id, state)); err != nil || !state.On {
		return err
	}
	_, err := m.Try(id, "sh /var/lib/metal/hardware")
	return err
}

// hardware returns a script that sets up the machine's addresses, firewall and devices, and can be repeated.
func (m *Metal) hardware(id string, state backing.Machine) string {
	var script strings.Builder
	public := m.machines[id].public
	fmt.Fprintf(&script, "set -e\nexec 9>/run/hardware.lock\nflock 9\nip address replace %s/24 dev eth0\n", public)
	if state.Private.IsValid() {
		fmt.Fprintf(&script, "ip address replace %s dev eth0\n", state.Private)
	}
	script.WriteString("nft -f - <<END\ntable ip metal\ndelete table ip metal\ntable ip metal {\n")
	if state.Translated && state.Private.IsValid() {
		fmt.Fprintf(&script, "chain outside {\ntype nat hook prerouting priority -100\nip daddr %s dnat to %s\n}\n", public, state.Private.Addr())
	}
	if state.Filtered {
		script.WriteString("chain firewall {\ntype filter hook input priority 0; policy drop\niif lo accept\nct state established,related accept\n")
		// A cloud's firewall is outside the machine, and never sees what comes out of a tunnel.
		script.WriteString("iifname \"drover.wg\" accept\n")
		for _, opening := range state.Openings {
			script.WriteString(accepting(opening))
		}
		script.WriteString("}\n")
	}
	script.WriteString("}\nEND\n")
	disks := m.book.Disks()
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		if disk := disks[name]; disk.Machine == id {
			fmt.Fprintf(&script, "[ -e /dev/loop%d ] || mknod /dev/loop%[1]d b 7 %[1]d\nmkdir -p %s\nln -sf /dev/loop%[1]d %[3]s\n",
				m.loops[name].number, quote(filepath.Dir(disk.Device)), quote(disk.Device))
		}
	}
	return script.String()
}

func accepting(opening backing.Opening) (rules string) {
	match := ""
	switch {
	case opening.From > 0 && opening.Protocol != "icmp":
		match = fmt.Sprintf("%s dport %d-%d", opening.Protocol, opening.From, max(opening.From, opening.To))
	case opening.Protocol != "":
		match = "ip protocol " + opening.Protocol
	}
	for _, source := range opening.Sources {
		if source.Addr().Is4() {
			rules += fmt.Sprintf("ip saddr %s %s accept\n", source.Masked(), match)
		}
	}
	return rules
}

// Join implements backing.Backing.
func (m *Metal) Join(id string, private netip.Prefix) error {
	return m.change(id, func() error { return m.book.Join(id, private) })
}

// Filter implements backing.Backing.
func (m *Metal) Filter(id string, openings []backing.Opening) error {
	return m.change(id, func() error { return m.book.Filter(id, openings) })
}

// Renumber implements backing.Backing.
func (m *Metal) Renumber(id string) (address netip.Addr, err error) {
	err = m.change(id, func() error {
		if _, err := m.book.Renumber(id); err != nil {
			return err
		}
		address = m.nextAddress()
		m.machines[id].public = address
		return nil
	})
	return address, err
}

// PowerOn implements backing.Backing.
func (m *Metal) PowerOn(id string) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if err := m.book.PowerOn(id); err != nil {
		return err
	}
	ctx, cancel := patiently()
	defer cancel()
	return errors.Join(writeFile(m.machines[id].Disk(), "metal/hardware", m.hardware(id, m.book.Machines()[id])), m.machines[id].Boot(ctx))
}

// PowerOff implements backing.Backing.
func (m *Metal) PowerOff(id string) error {
	return m.change(id, func() error {
		if err := m.book.PowerOff(id); err != nil {
			return err
		}
		ctx, cancel := patiently()
		defer cancel()
		return m.machines[id].PowerOff(ctx)
	})
}

// Delete implements backing.Backing.
func (m *Metal) Delete(id string) error {
	return m.change(id, func() error {
		if err := m.book.Delete(id); err != nil {
			return err
		}
		delete(m.machines, id)
		ctx, cancel := patiently()
		defer cancel()
		return m.lab.network.Destroy(ctx, id)
	})
}
