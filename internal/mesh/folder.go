// Package mesh keeps one machine's part of a cluster's WireGuard mesh.
//
// The mesh carries the nodes' own addresses, by policy routing, so no member needs to know of it.
// A keeper process sets it up and mends it, and does the encrypting where the kernel cannot.
package mesh

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// Device names the tunnel on each machine.
const Device = "drover.wg"

// In a Folder.
const (
	keyName  = "key"
	meshName = "mesh.json"
	logName  = "log"
)

// What holds for one boot is kept where a reboot clears it, and a full disk does not matter.
const (
	runDir       = "/run/drover-mesh"
	statusFile   = runDir + "/status"
	keeperLock   = runDir + "/keeper.lock"
	watcherLock  = runDir + "/watcher.lock"
	loosenedFile = runDir + "/loosened"
)

// A Folder holds a machine's private key and what it was told. One process at a time may change it.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Exists reports whether the machine has any part in a mesh.
func (f Folder) Exists() bool {
	_, err := os.Stat(string(f))
	return err == nil
}

// MakeKey gives the machine a key, unless it has one.
func (f Folder) MakeKey() error {
	if _, err := f.key(); err == nil {
		return nil
	}
	key, err := wgtypes.GeneratePrivateKey()
	if err != nil {
		return err
	}
	if err := os.Mkdir(string(f), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(replace(f.path(keyName), []byte(key.String()+"\n"), true), disk.Flush(filepath.Dir(string(f))))
}

func (f Folder) key() (wgtypes.Key, error) {
	text, err := os.ReadFile(f.path(keyName))
	if err != nil {
		return wgtypes.Key{}, err
	}
	key, err := wgtypes.ParseKey(strings.TrimSpace(string(text)))
	if err != nil {
		return key, fmt.Errorf("%s is damaged", f.path(keyName)) // The cause might quote it.
	}
	return key, nil
}

// Read returns the mesh that the machine was last given, or fs.ErrNotExist.
func (f Folder) Read() (mesh model.Mesh, err error) {
	data, err := os.ReadFile(f.path(meshName))
	if err == nil {
		err = json.Unmarshal(data, &mesh)
	}
	return mesh, err
}

// Write durably gives the machine a mesh. It takes effect once the keeper is woken.
func (f Folder) Write(mesh model.Mesh) error {
	data, err := json.Marshal(mesh)
	if err != nil {
		return err
	}
	return replace(f.path(meshName), data, true)
}

// A status is the keeper's last word.
type status struct {
	model.MeshFacts
	PID int `json:"pid"`
	// Tried is the digest of the mesh that Problem is about.
	Tried string `json:"tried,omitempty"`
}

func readStatus() (last status) {
	data, _ := os.ReadFile(statusFile)
	_ = json.Unmarshal(data, &last) // With none, no keeper has run since the boot.
	return last
}

func liveStatus() (status, bool) {
	last := readStatus()
	return last, last.PID != 0 && holder(keeperLock) == last.PID
}

// Facts says how the machine's part stands.
func (f Folder) Facts() model.MeshFacts {
	key, err := f.key()
	if err != nil {
		return model.MeshFacts{}
	}
	last, live := liveStatus()
	facts := last.MeshFacts
	if !live {
		facts = model.MeshFacts{}
	}
	if facts.Key = key.PublicKey().String(); facts.Digest != "" {
		return facts
	}
	mesh, err := f.Read()
	if facts.Carries = last.Carries || mesh.Carries; err == nil && !live {
		facts.Problem = "the process that keeps its tunnel is not running"
	}
	return facts
}

// Lacking fails while a member's traffic should take the tunnel and might not, as after a boot.
func (f Folder) Lacking() error {
	if !f.Exists() {
		return nil
	}
	last := readStatus()
	if mesh, err := f.Read(); last.Carries || errors.Is(err, fs.ErrNotExist) || err == nil && !mesh.Carries {
		return nil
	}
	if last.Problem != "" {
		return errors.New("the mesh is not up: " + last.Problem)
	}
	return errors.New("the mesh is not up yet")
}

// replace changes a file in one step.
func replace(path string, data []byte, durable bool) error {
	next := path + ".new"
	err := os.WriteFile(next, data, 0o600)
	if err == nil && durable {
		err = disk.Flush(next)
	}
	if err == nil {
		err = os.Rename(next, path)
	}
	if err == nil && durable {
		err = disk.Flush(filepath.Dir(path))
	}
	return err
}
