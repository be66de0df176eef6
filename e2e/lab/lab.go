//go:build e2e

// Package lab gives tests real SSH hosts: Debian's openssh-server on sandbox hosts, with no route
// out. It needs root, nft, and debootstrap the first time. All of a lab goes when its test ends.
package lab

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/sandbox"
	"github.com/drover/drover/internal/testenv"
)

// The users of each host, who all log in with the lab's key.
const (
	RootUser = "root"
	// SudoUser has sudo without a password, except on a Minimal host, which has no sudo.
	SudoUser = "deploy"
	// PlainUser has no sudo.
	PlainUser = "guest"
)

// patience bounds each wait.
const patience = 2 * time.Minute

// A Lab is one test's hosts, on one network. Only the test's own goroutine may use it.
type Lab struct {
	T testing.TB
	// KeyFile holds Key, which has no passphrase. Its public half is in KeyFile.pub.
	KeyFile string
	Key     ssh.Signer
	// KnownHosts is a file with the first key of each host and proxy.
	KnownHosts string

	dir     string
	network sandbox.Network
	hosts   []*Host
	cut     []*Host
	// proxies each stop one. They outlast cleanups that were added after the lab was made.
	proxies []func()
}

// New returns a lab with no hosts. Make it before a harness.Home, so that it outlasts that.
func New(t testing.TB) *Lab {
	t.Helper()
	testenv.Need(t, sandbox.Privileged(), "SSH hosts need root on Linux")
	dir, err := os.MkdirTemp("", "drover-lab-")
	l := &Lab{T: t, dir: dir, KeyFile: filepath.Join(dir, "key"), KnownHosts: filepath.Join(dir, "known_hosts")}
	l.must(err)
	l.network.Dir = filepath.Join(dir, "network")
	t.Cleanup(l.close)
	l.network.Executable = l.buildKeeper()
	l.Key, _ = l.NewKey("key")
	l.must(os.WriteFile(l.KnownHosts, nil, 0o600))
	return l
}

func (l *Lab) must(err error) {
	l.T.Helper()
	if err != nil {
		l.T.Fatal(err)
	}
}

// patiently does not follow the test's context, which has ended by the time that cleanups run.
func patiently() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), patience)
}

func (l *Lab) close() {
	for _, stop := range l.proxies {
		stop()
	}
	ctx, cancel := patiently()
	defer cancel()
	ids, err := l.network.List()
	errs := make([]error, len(ids))
	var all sync.WaitGroup
	for at, id := range ids {
		all.Go(func() { errs[at] = l.network.Destroy(ctx, id) })
	}
	all.Wait()
	if err := errors.Join(err, errors.Join(errs...), os.RemoveAll(l.dir)); err != nil {
		l.T.Errorf("cleaning up the lab: %v", err)
	}
}

// NewKey makes a key that no host accepts yet, and returns it with the path of its file.
func (l *Lab) NewKey(name string) (ssh.Signer, string) {
	l.T.Helper()
	signer, private := l.newKey()
	path := filepath.Join(l.dir, name)
	l.must(os.WriteFile(path, private, 0o600))
	l.must(os.WriteFile(path+".pub", ssh.MarshalAuthorizedKey(signer.PublicKey()), 0o644))
	return signer, path
}

func (l *Lab) newKey() (ssh.Signer, []byte) {
	l.T.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	l.must(err)
	signer, err := ssh.NewSignerFromKey(key)
	l.must(err)
	block, err := ssh.MarshalPrivateKey(key, "")
	l.must(err)
	return signer, pem.EncodeToMemory(block)
}

// trust makes the key the only one for the address in KnownHosts.
func (l *Lab) trust(address string, key ssh.PublicKey) {
	l.T.Helper()
	text, err := os.ReadFile(l.KnownHosts)
	l.must(err)
	var kept strings.Builder
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, knownhosts.Normalize(address)+" ") {
			kept.WriteString(line)
		}
	}
	kept.WriteString(knownhosts.Line([]string{address}, key) + "\n")
	l.must(os.WriteFile(l.KnownHosts, []byte(kept.String()), 0o600))
}

// Provider describes the hosts for a manifest.
func (l *Lab) Provider(hosts ...*Host) api.Provider {
	var entries []api.Host
	for _, host := range hosts {
		entries = append(entries, host.Entry())
	}
	provider := api.Provider{Kind: api.SSHProvider, User: SudoUser, Key: &api.Secret{File: l.KeyFile}, KnownHosts: l.KnownHosts}
	return provider.WithHosts(entries...)
}

// OpenProvider is Provider with the key's value, as the engine hands it to a provider.
func (l *Lab) OpenProvider(hosts ...*Host) api.Provider {
	l.T.Helper()
	key, err := os.ReadFile(l.KeyFile)
	l.must(err)
	provider := l.Provider(hosts...)
	provider.Key.Value = key
	return provider
}

// YAML is Provider as a manifest's whole providers section.
func (l *Lab) YAML(name string, hosts ...*Host) string {
	l.T.Helper()
	text, err := json.Marshal(l.Provider(hosts...))
	l.must(err)
	return fmt.Sprintf("providers:\n  %s: %s\n", name, text)
}
