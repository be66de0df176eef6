package model

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/drover/drover/api"
)

// A member runs in a folder of its own, so bundles use these relative paths and need no templates.
const (
	// ConfigDir holds Bundle.Files.
	ConfigDir = "config"
	// LiveDir holds Bundle.Live.
	LiveDir = "live"
	// BootDir holds Boot.Files.
	BootDir = "boot"
	// SoftwareDir holds a folder for each of Bundle.Software and Bundle.Tools, by its key.
	SoftwareDir = "software"
	// VolumesDir holds a folder for each of Bundle.Volumes, by its name.
	VolumesDir = "volumes"
)

// A Bundle is all that a member needs on its machine. It holds no secret: the engine fills
// those in as it stages.
type Bundle struct {
	// A change to any of these needs a restart.
	Version  string
	Software map[string]ArtifactRef
	Run      Run
	Files    []File
	// Restarts counts those asked for. The planner sets it.
	Restarts int

	// Live files are replaced under the running process.
	Live []File
	// Tools are staged for Boot.Init, and restart nothing.
	Tools map[string]ArtifactRef
	// Blanks are filled in the Text of Live, and in the member's Boot.
	Blanks []Blank `json:",omitempty"`
}

// Run describes a supervised process.
type Run struct {
	// Command is run without a shell. Its first word is a path from the member's folder, or Self.
	Command []string          `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	// Listen holds the ADDRESS:PORT pairs that it binds.
	Listen  []string              `json:"listen,omitempty"`
	Volumes map[string]api.Volume `json:"volumes,omitempty"`
	// DataPath exists once the member has data: a file, or a folder that is not empty.
	// It is empty for a member that keeps none.
	DataPath string `json:"dataPath,omitempty"`
	// StopTimeout is how long SIGTERM gets before SIGKILL.
	StopTimeout time.Duration `json:"stopTimeout,omitempty"`
	// ReloadSignal, such as "HUP", is sent after live files change.
	ReloadSignal string `json:"reloadSignal,omitempty"`
	// LiveListen is Listen for what the live files make it bind. A change to it needs no restart.
	LiveListen []string `json:"liveListen,omitempty"`
	// Check must accept a bundle before it counts as staged. It runs where the staged files are
	// at the paths that Command will find them.
	Check []string `json:"check,omitempty"`
	// Path lists folders, from the member's, that come first in its PATH.
	Path []string `json:"path,omitempty"`

	// Note is the driver's own. The agent reports that of the bundle in use.
	Note string `json:"note,omitempty"`

	// Root is for software that cannot run as an unprivileged user.
	Root bool `json:"root,omitempty"`
	// Parent is for software whose children, such as containers, must outlive a restart.
	Parent bool `json:"parent,omitempty"`
	// Cleanup commands take away what the process leaves on the machine. They run once it has been
	// stopped on request, and before the machine is wiped, but not in a restart.
	Cleanup [][]string `json:"cleanup,omitempty"`
	// Owns lists absolute paths that the software fills. Each must be missing or empty when it is
	// first staged, and is unmounted and removed with the machine.
	Owns []string `json:"owns,omitempty"`
}

// Self stands for Drover's own program on the machine, as the first word of a command.
const Self = "@drover"

// A File has exactly one of Text, Secrets, Trust, Certificate, Signer, CAKey and Key, except that Trust
// may be followed by Secrets, and that a Key may stand in a Text.
type File struct {
	Path string
	Text string `json:",omitempty"`
	// Trust writes these CAs' certificates, and Secrets these stored values, one after another.
	Trust   []Authority `json:",omitempty"`
	Secrets []string    `json:",omitempty"`
	// Certificate writes a new certificate to Path and its key, in PKCS #8, to Certificate.KeyPath.
	// If the two paths are the same, the file holds the key and then the certificate.
	Certificate *Certificate `json:",omitempty"`
	// Signer writes one CA's own certificate without its chain, and CAKey its private key.
	Signer *Authority `json:",omitempty"`
	CAKey  *Authority `json:",omitempty"`
	// Key is written alone, or in place of KeyField in Text.
	Key *Key `json:",omitempty"`
}

// KeyField stands for a file's Key in its Text.
const KeyField = "{{key}}"

// A KeyKind says what is generated for a Key.
type KeyKind string

// The kinds of key.
const (
	// SigningKey is an ECDSA P-256 private key in PEM.
	SigningKey KeyKind = "signing"
	// CipherKey is 32 random bytes in base64.
	CipherKey KeyKind = "cipher"
)

// A Key is a secret that Drover generates once, and that goes with the cluster's data: a backup
// keeps it, and a restore brings it back.
type Key struct {
	Name string
	Kind KeyKind
	// Backup is the ID of the backup that the data came from, if any.
	Backup string `json:",omitempty"`
}

// Key names one of the keys of the target's data.
func (t *Target) Key(name string, kind KeyKind) *Key {
	return &Key{Name: name, Kind: kind, Backup: t.Restore.Backup.ID}
}

// A Certificate asks for a leaf certificate.
type Certificate struct {
	KeyPath    string
	Signer     Authority
	CommonName string
	// Groups are the subject's organizations.
	Groups []string `json:",omitempty"`
	// Names are DNS names and IP addresses.
	Names          []string
	Server, Client bool
	// Renewals is Target.Renewals, so that asking for new certificates changes the bundle.
	Renewals int
}

// An ArtifactRef names software. BackupPackage names a backup instead, with its ID as the Version;
// its folder holds the one file BackupFile.
type ArtifactRef struct {
	Package string
	Version string
	// Source is nil when the default sources apply.
	Source *api.Source `json:",omitempty"`
	// Recipe fingerprints how it is obtained, where a spec has a say in that.
	Recipe string `json:",omitempty"`
}

// How a backup reaches a machine.
const (
	BackupPackage = "backup"
	BackupFile    = "backup"
)

// Boot is what a member is told each time that it is started. It is compared with nothing, so
// it can name the member's peers without their changes restarting it.
type Boot struct {
	// Args follow Run.Command.
	Args  []string          `json:"args,omitempty"`
	Files map[string][]byte `json:"files,omitempty"`
	// Init commands run first, in order, when the member has never had data. They start on empty
	// volumes, and again from the first if they were cut short.
	Init [][]string `json:"init,omitempty"`
	// Prepare commands run after Init, once for each time that they are sent, and wipe nothing.
	Prepare [][]string `json:"prepare,omitempty"`
	// Env is laid over Run.Env.
	Env map[string]string `json:"env,omitempty"`
	// InitHooks take the place of Init, for scripts that have limits.
	InitHooks []Hook `json:"initHooks,omitempty"`
	// Seeds, by path under VolumesDir, are written after Init if they are missing. The software may then change them.
	Seeds map[string][]byte `json:"seeds,omitempty"`
}

// Digests tell bundles apart by what a difference costs.
type Digests struct {
	Restart string `json:"restart"`
	Live    string `json:"live"`
	Whole   string `json:"whole"`
}

// Digests returns the bundle's. They are stored on machines, so a field that is added to a
// bundle must leave them alone while it is unset.
func (b Bundle) Digests() Digests {
	live, tools := b.Live, b.Tools
	b.Live, b.Tools, b.Run.LiveListen, b.Blanks = nil, nil, nil, nil
	digests := Digests{Restart: Digest(b), Live: Digest(live)}
	digests.Whole = Digest([]string{digests.Restart, digests.Live, Digest(tools)})
	return digests
}

// Digest returns a short fingerprint of plain data.
func Digest[T any](value T) string {
	sum := sha256.Sum256(mustMarshal(value))
	return hex.EncodeToString(sum[:12])
}

// Clone returns a deep copy of data that survives a trip through JSON.
func Clone[T any](value T) T {
	var clone T
	if err := json.Unmarshal(mustMarshal(value), &clone); err != nil {
		panic(err)
	}
	return clone
}

func mustMarshal[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only a type that is not plain data can get here.
	}
	return data
}
