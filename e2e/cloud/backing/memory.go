package backing

import (
	"fmt"
	"maps"
	"net/netip"
	"sync"
)

// Memory is a Backing that runs nothing. Its zero value is empty and ready. Its public addresses
// are on loopback, so a test that dials one by mistake stays on this computer.
type Memory struct {
	mutex    sync.Mutex
	machines map[string]Machine
	disks    map[string]Disk
	numbered int
}

var _ Backing = (*Memory)(nil)

// A Machine is one as it stands.
type Machine struct {
	Spec
	Public   netip.Addr
	Private  netip.Prefix
	On       bool
	Filtered bool
	Openings []Opening
}

// A Disk is one as it stands. Machine is empty while it is detached.
type Disk struct {
	GiB             int
	Machine, Device string
}

// Machines returns them by ID.
func (m *Memory) Machines() map[string]Machine {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return maps.Clone(m.machines)
}

// Disks returns them by ID.
func (m *Memory) Disks() map[string]Disk {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return maps.Clone(m.disks)
}

func (m *Memory) nextAddress() netip.Addr {
	m.numbered++
	return netip.AddrFrom4([4]byte{127, 254, byte(m.numbered / 250), byte(m.numbered%250 + 1)})
}

// Create implements Backing.
func (m *Memory) Create(id string, spec Spec) (netip.Addr, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if _, exists := m.machines[id]; exists {
		return netip.Addr{}, fmt.Errorf("the machine %s exists", id)
	}
	if m.machines == nil {
		m.machines = map[string]Machine{}
	}
	m.machines[id] = Machine{Spec: spec, Public: m.nextAddress()}
	return m.machines[id].Public, nil
}

func (m *Memory) editMachine(id string, edit func(*Machine)) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	machine, exists := m.machines[id]
	if !exists {
		return fmt.Errorf("there is no machine %s", id)
	}
	edit(&machine)
	m.machines[id] = machine
	return nil
}

// Join implements Backing.
func (m *Memory) Join(id string, private netip.Prefix) error {
	return m.editMachine(id, func(machine *Machine) { machine.Private = private })
}

// PowerOn implements Backing.
func (m *Memory) PowerOn(id string) error {
	return m.editMachine(id, func(machine *Machine) { machine.On = true })
}

// PowerOff implements Backing.
func (m *Memory) PowerOff(id string) error {
	return m.editMachine(id, func(machine *Machine) { machine.On = false })
}

// Renumber implements Backing.
func (m *Memory) Renumber(id string) (address netip.Addr, err error) {
	err = m.editMachine(id, func(machine *Machine) {
		address = m.nextAddress()
		machine.Public = address
	})
	return address, err
}

// Filter implements Backing.
func (m *Memory) Filter(id string, openings []Opening) error {
	return m.editMachine(id, func(machine *Machine) { machine.Filtered, machine.Openings = true, openings })
}

// Delete implements Backing.
func (m *Memory) Delete(id string) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if _, exists := m.machines[id]; !exists {
		return fmt.Errorf("there is no machine %s", id)
	}
	delete(m.machines, id)
	for name, disk := range m.disks {
		if disk.Machine == id {
			m.disks[name] = Disk{GiB: disk.GiB}
		}
	}
	return nil
}

// CreateDisk implements Backing.
func (m *Memory) CreateDisk(id string, gib int) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if _, exists := m.disks[id]; exists {
		return fmt.Errorf("the disk %s exists", id)
	}
	if m.disks == nil {
		m.disks = map[string]Disk{}
	}
	m.disks[id] = Disk{GiB: gib}
	return nil
}

func (m *Memory) editDisk(id string, edit func(Disk) error) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	disk, exists := m.disks[id]
	if !exists {
		return fmt.Errorf("there is no disk %s", id)
	}
	return edit(disk)
}

// Attach implements Backing.
func (m *Memory) Attach(id, machine, device string) error {
	return m.editDisk(id, func(disk Disk) error {
		if _, exists := m.machines[machine]; !exists {
			return fmt.Errorf("there is no machine %s", machine)
		}
		if disk.Machine != "" && disk.Machine != machine {
			return fmt.Errorf("the disk %s is attached to %s", id, disk.Machine)
		}
		m.disks[id] = Disk{GiB: disk.GiB, Machine: machine, Device: device}
		return nil
	})
}

// Detach implements Backing.
func (m *Memory) Detach(id string) error {
	return m.editDisk(id, func(disk Disk) error {
		m.disks[id] = Disk{GiB: disk.GiB}
		return nil
	})
}

// GrowDisk implements Backing.
func (m *Memory) GrowDisk(id string, gib int) error {
	return m.editDisk(id, func(disk Disk) error {
		if gib < disk.GiB {
			return fmt.Errorf("the disk %s cannot shrink from %d to %d GiB", id, disk.GiB, gib)
		}
		disk.GiB = gib
		m.disks[id] = disk
		return nil
	})
}

// DeleteDisk implements Backing.
func (m *Memory) DeleteDisk(id string) error {
	return m.editDisk(id, func(disk Disk) error {
		if disk.Machine != "" {
			return fmt.Errorf("the disk %s is attached to %s", id, disk.Machine)
		}
		delete(m.disks, id)
		return nil
	})
}
