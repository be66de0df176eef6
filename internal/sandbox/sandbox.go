// Package sandbox makes hosts out of this computer's namespaces.
//
// Each host has a keeper, a process that stands for its hardware: it boots the host, boots it
// again after a reboot, and starts commands inside. The keepers of a Network live in the network
// namespace of its bridge. Nothing else holds that namespace or any mount, so whatever is killed,
// only folders and cgroups can be left, and both are on record before they are made.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/internal/disk"
)

// The names in a network's folder, and in a host's.
const (
	subnetFile = "subnet.json"
	hostsDir   = "hosts"

	recordFile  = "host.json"
	cgroupsFile = "cgroups.json"
	socketFile  = "keeper"
	logFile     = "log"
	layerDir    = "layer"
	workDir     = "work"
	rootDir     = "root"
	diskDir     = "disk"
)

// DiskPath is where a host sees its Disk.
const DiskPath = "/var/lib"

var (
	// ErrNoHost means that the host was never made whole, or that its removal has begun.
	ErrNoHost = errors.New("the host does not exist")
	// ErrDown means that the host exists and does not run.
	ErrDown = errors.New("the host is down")
)

// A Network is a set of hosts on one bridge. Several processes may use one Dir.
type Network struct {
	// Dir is absolute. It is made with the first host, and removed with the last.
	Dir string
	// Executable is run as `EXECUTABLE agent sandbox ...`. By default it is the running program.
	Executable string
}

// A Spec says what a host is like.
type Spec struct {
	// Name is its host name.
	Name string `json:"name"`
	// Root is the folder that it sees as / and never changes. By default it is this computer's.
	Root string `json:"root,omitempty"`
	// Systemd makes the root's systemd its first process.
	Systemd bool `json:"systemd,omitempty"`
	// Startup is a command that a host without systemd starts at each boot.
	Startup []string `json:"startup,omitempty"`
	// Hide lists folders that it sees as empty, besides the network's own.
	Hide []string `json:"hide,omitempty"`
	// Share lists folders of this computer that it can read, at the same paths.
	Share []string `json:"share,omitempty"`
	// SecondAddress gives it an address in the network's second subnet too.
	SecondAddress bool `json:"secondAddress,omitempty"`
	// Island, if set, is a /24 for it to be on, apart from all hosts that are not.
	Island netip.Prefix `json:"island,omitzero"`
	// TiedTo is a process with whose end the host loses power. By default it outlives all.
	TiedTo int `json:"tiedTo,omitempty"`
}

// A record is all that is fixed when a host is made. The host exists while its record does.
type record struct {
	Spec   Spec   `json:"spec"`
	Subnet subnet `json:"subnet"`
	Number byte   `json:"number"`
}

// A Host is a handle on one host. It holds nothing open.
type Host struct {
	network Network
	dir     string
	record  record
}

// Address is where this computer and the other hosts reach the host.
func (h *Host) Address() netip.Addr { return h.record.home().first(h.record.Number).Addr() }

// home is the subnet of the host's Address.
func (r record) home() subnet {
	if r.Spec.Island.IsValid() {
		return subnet{r.Spec.Island}
	}
	return r.Subnet
}

// SecondAddress is only reachable if the Spec asked for it.
func (h *Host) SecondAddress() netip.Addr { return h.record.Subnet.second(h.record.Number).Addr() }

// Port names the host's link on the bridge.
func (h *Host) Port() string { return h.record.port() }

func (r record) port() string { return fmt.Sprint("host", r.Number) }

// Disk is the folder that the host sees as DiskPath.
func (h *Host) Disk() string { return filepath.Join(h.dir, diskDir) }

// Layer holds the host's changes to its root. It may be written to only while the host is down.
func (h *Host) Layer() string { return filepath.Join(h.dir, layerDir) }

func (n Network) hostDir(id string) (string, error) {
	if id == "" || id[0] == '.' || strings.ContainsAny(id, "/\x00") {
		return "", fmt.Errorf("%q cannot be the ID of a host", id)
	}
	return filepath.Join(n.Dir, hostsDir, id), nil
}

// Host finds a host, or fails with ErrNoHost.
func (n Network) Host(id string) (*Host, error) {
	dir, err := n.hostDir(id)
	if err != nil {
		return nil, err
	}
	host := &Host{network: n, dir: dir}
	if err = readJSON(filepath.Join(dir, recordFile), &host.record); errors.Is(err, fs.ErrNotExist) {
		err = ErrNoHost
	}
	if err != nil {
		return nil, err
	}
	return host, nil
}

// List returns the IDs of the hosts, with those that are half made or half removed.
func (n Network) List() ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(n.Dir, hostsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		if entry.IsDir() && entry.Name()[0] != '.' {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// Create makes a host that is down, or finds the one with this ID whatever its Spec.
func (n Network) Create(ctx context.Context, id string, spec Spec) (*Host, error) {
	if host, err := n.Host(id); !errors.Is(err, ErrNoHost) {
		return host, err
	}
	unlock, err := lockDir(ctx, n.Dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if host, err := n.Host(id); !errors.Is(err, ErrNoHost) {
		return host, err
	}
	host := &Host{network: n, dir: filepath.Join(n.Dir, hostsDir, id), record: record{Spec: spec}}
	if err := erase(ctx, host.dir); err != nil {
		return nil, err
	}
	bridge, err := n.openBridge(ctx)
	if err != nil {
		return nil, err
	}
	defer bridge.Close()
	if host.record.Subnet, host.record.Number, err = n.takeNumber(); err != nil {
		return nil, err
	}
	if err := host.openIsland(bridge); err != nil {
		return nil, err
	}
	if err := host.makeFolders(); err != nil {
		return nil, err
	}
	if err := writeJSON(filepath.Join(host.dir, recordFile), host.record); err != nil {
		return nil, err
	}
	return host, host.startKeeper(bridge)
}

// Destroy cuts the host's power and removes it, and the network too if it was the last.
// One that does not exist counts as destroyed.
func (n Network) Destroy(ctx context.Context, id string) error {
	dir, err := n.hostDir(id)
	if err != nil {
		return err
	}
	// Without its record, nothing boots the host again.
	err = n.locked(ctx, func() error { return removeDurably(filepath.Join(dir, recordFile)) })
	if err != nil {
		return err
	}
	if err := erase(ctx, dir); err != nil {
		return err
	}
	return n.locked(ctx, n.removeIfEmpty)
}

// locked runs change while no other process changes the network.
func (n Network) locked(ctx context.Context, change func() error) error {
	unlock, err := lockDir(ctx, n.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	return errors.Join(change(), n.removeIfBare())
}

// removeIfBare removes the folder if taking the lock is all that made it.
func (n Network) removeIfBare() error {
	if entries, err := os.ReadDir(n.Dir); err != nil || len(entries) > 0 {
		return disk.UnlessMissing(err)
	}
	return os.Remove(n.Dir)
}

// erase removes all there is of a host that has no record.
func erase(ctx context.Context, dir string) error {
	if err := stopKeeper(ctx, dir); err != nil {
		return err
	}
	if err := removeRecordedCgroups(ctx, dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

func (n Network) removeIfEmpty() error {
	if ids, err := n.List(); err != nil || len(ids) > 0 {
		return errors.Join(err, n.closeIslands(ids))
	}
	var lease lease
	if err := readJSON(filepath.Join(n.Dir, subnetFile), &lease); disk.UnlessMissing(err) != nil {
		return err
	}
	if err := n.removeUplink(lease.Subnet); err != nil {
		return err
	}
	for _, name := range []string{hostsDir, subnetFile + draftSuffix, subnetFile} {
		if err := os.RemoveAll(filepath.Join(n.Dir, name)); err != nil {
			return err
		}
	}
	return nil
}
