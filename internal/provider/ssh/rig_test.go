package ssh

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/agent"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// TestMain makes the tests' own program the agent. That runs on this computer, and so never in host mode.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "agent" {
		os.Exit(agent.Main(slices.DeleteFunc(os.Args[2:], func(word string) bool { return word == "--host" })))
	}
	os.Exit(m.Run())
}

type pins map[string]string

func (p pins) Pinned(_ context.Context, host string) (string, error) { return p[host], nil }

// A rig is a user with a home and a key, and one host whose key is pinned.
type rig struct {
	t *testing.T
	*Provider
	options Options
	env     map[string]string
	pins    pins
	key     ed25519.PrivateKey
	signer  ssh.Signer
	server  *server
	// disk stands for the host's, and holds the claim and the folder.
	disk   string
	config api.Provider
	host   api.Host
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, env: map[string]string{}, pins: pins{}, disk: t.TempDir()}
	must(t, os.Chmod(filepath.Dir(r.disk), 0o755))
	must(t, os.Chmod(r.disk, 0o755))
	r.key, r.signer = newKey(t)
	r.server = r.pinnedServer()
	r.host = api.Host{Address: r.server.address}
	r.config = api.Provider{Kind: api.SSHProvider, User: "ops", Key: &api.Secret{Value: privateText(t, r.key, "")}, Folder: filepath.Join(r.disk, "srv", "drover")}
	r.options = Options{Installation: installation("home1"), HostKeys: r.pins, Home: t.TempDir(), Getenv: func(name string) string { return r.env[name] }}
	r.restart()
	return r
}

func installation(id string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return id, nil }
}

func (r *rig) pinnedServer() *server {
	s := newServer(r.t, r.signer.PublicKey())
	r.pins[s.keyName()] = keyText(s.hostKeys[0].PublicKey())
	return s
}

// restart stands for a new process.
func (r *rig) restart() {
	p := New(r.options)
	p.claimPath, r.Provider = filepath.Join(r.disk, "claim"), p
	r.t.Cleanup(func() { p.Close() })
}

func (r *rig) machine() model.Machine {
	return model.Machine{ID: "coord-main-1-c1", Node: model.Node{Name: "main-1"}, Provider: r.config.WithHosts(r.host)}
}

func (r *rig) create() model.Machine {
	r.t.Helper()
	machine := r.machine()
	location, err := r.Ensure(r.t.Context(), machine)
	must(r.t, err)
	machine.Created, machine.Location = true, location
	return machine
}

func (r *rig) connect(machine model.Machine, epoch int64) host.Host {
	r.t.Helper()
	agent, err := r.Connect(r.t.Context(), machine, owner(epoch))
	must(r.t, err)
	r.t.Cleanup(func() { agent.Close() })
	_, err = agent.Members(r.t.Context())
	must(r.t, err)
	return agent
}

// reach logs in and reads the claim.
func (r *rig) reach() error {
	_, err := r.List(r.t.Context(), r.config.WithHosts(r.host))
	return err
}

func (r *rig) preflight(demand model.Demand) provider.Report {
	if demand.Machine.ID == "" {
		demand.Machine = r.machine()
	}
	return r.Preflight(r.t.Context(), "c1", demand)
}

// write makes a file in the user's .ssh, and returns its path.
func (r *rig) write(name, text string) string {
	return writeFile(r.t, filepath.Join(r.options.Home, ".ssh", name), text)
}

// files lists all that is on the host's disk.
func (r *rig) files() []string {
	var names []string
	must(r.t, fs.WalkDir(os.DirFS(r.disk), ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	return names[1:]
}

func (r *rig) wantFiles(want ...string) {
	r.t.Helper()
	if got := r.files(); !slices.Equal(got, want) {
		r.t.Errorf("the host has %q, and should have %q", got, want)
	}
}

func (r *rig) agents() []string {
	paths, _ := filepath.Glob(filepath.Join(r.config.Folder, "agent", "*"))
	return paths
}

func owner(epoch int64) host.Claim { return host.Claim{Cluster: "c1", Epoch: epoch} }

func writeFile(t *testing.T, path, text string) string {
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func privateText(t *testing.T, key ed25519.PrivateKey, passphrase string) []byte {
	block, err := ssh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	must(t, err)
	return pem.EncodeToMemory(block)
}

func keyText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks the code and the words of an error.
func wantError(t *testing.T, err error, code api.Code, words ...string) {
	t.Helper()
	if !api.HasCode(err, code) {
		t.Fatalf("got %v, and want an error of code %s", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func wantCount(t *testing.T, what string, got, want int32) {
	t.Helper()
	if got != want {
		t.Errorf("%d %s, and want %d", got, what, want)
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(45 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}
