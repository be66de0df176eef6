package ssh

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	sshagent "golang.org/x/crypto/ssh/agent"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh/link"
	"github.com/drover/drover/internal/testenv"
)

// startAgent gives the user an ssh-agent with strangers' keys, and then these.
func (r *rig) startAgent(strangers int, keys ...ed25519.PrivateKey) {
	ring := sshagent.NewKeyring()
	for range strangers {
		stranger, _ := newKey(r.t)
		keys = slices.Insert(keys, 0, stranger)
	}
	for _, key := range keys {
		must(r.t, ring.Add(sshagent.AddedKey{PrivateKey: key}))
	}
	dir, err := os.MkdirTemp("", "agent") // The path of a socket must be short.
	must(r.t, err)
	r.env["SSH_AUTH_SOCK"] = filepath.Join(dir, "socket")
	listener, err := net.Listen("unix", r.env["SSH_AUTH_SOCK"])
	must(r.t, err)
	r.t.Cleanup(func() { os.RemoveAll(dir) })
	testenv.Serve(r.t, listener, func(conn net.Conn) { _ = sshagent.ServeAgent(ring, conn) })
}

func TestTheConfiguredKeyIsTriedFirst(t *testing.T) {
	r := newRig(t)
	r.startAgent(10)
	must(t, r.reach())
	if want := []string{"ops " + keyText(r.signer.PublicKey())}; !slices.Equal(r.server.offered, want) {
		t.Errorf("offered %q", r.server.offered)
	}
}

func TestTheUsersOwnKeysFollow(t *testing.T) {
	r := newRig(t)
	wrong, _ := newKey(t)
	r.config.Key.Value = privateText(t, wrong, "")
	r.env["SSH_AUTH_SOCK"] = filepath.Join(r.disk, "none")
	wantError(t, r.reach(), api.CodeFailed, r.host.Address, "as ops", "the provider's key", "ssh-agent does not answer")
	r.startAgent(2, r.key)
	must(t, r.reach())

	r.startAgent(0)
	r.write("id_ed25519", string(privateText(t, r.key, "")))
	must(t, r.reach())

	r.write("config", "IdentityFile "+r.write("locked", string(privateText(t, r.key, "sesame"))))
	wantError(t, r.reach(), api.CodeFailed, "locked cannot be used (it has a passphrase")
	r.startAgent(10, r.key)
	must(t, r.reach())
}

func TestABreakDuringTheLoginIsNoRefusal(t *testing.T) {
	r := newRig(t)
	r.server.change(func() { r.server.hangUpOnKeys = true })
	wantError(t, r.reach(), api.CodeUnavailable, r.host.Address)
}

func TestAPassphrase(t *testing.T) {
	r := newRig(t)
	r.config.Key.Value = bytes.ReplaceAll(privateText(t, r.key, "sesame"), []byte("\n"), []byte("\r\n"))
	_, err := r.Check(t.Context(), r.config, api.Pool{})
	wantError(t, err, api.CodeInvalid, "locked")
	r.config.Passphrase = &api.Secret{Value: []byte("barley")}
	_, err = r.Check(t.Context(), r.config, api.Pool{})
	if wantError(t, err, api.CodeInvalid, "does not unlock"); strings.Contains(err.Error(), "barley") {
		t.Error("the error holds the passphrase")
	}
	r.config.Passphrase.Value = []byte("sesame\n")
	must(t, r.reach())
}

func TestAnAliasThroughABastion(t *testing.T) {
	r := newRig(t)
	bastion := r.pinnedServer()
	r.write("work key", string(privateText(t, r.key, "")))
	r.write("hosts", r.server.keyName()+" "+r.pins[r.server.keyName()])
	delete(r.pins, r.server.keyName())
	r.write("config", fmt.Sprintf(`Host db1
  Port %s
  User dba
  ProxyJump gate
  UserKnownHostsFile ~/.ssh/hosts
Host gate
  Port %s
Host *
  HostName 127.0.0.1
  IdentityFile "~/.ssh/work key"
`, r.server.port(), bastion.port()))
	r.host.Address, r.config.User, r.config.Key = "db1", "", nil
	must(t, r.reach())
	if bastion.logins.Load() != 1 || !strings.HasPrefix(r.server.offered[0], "dba ") {
		t.Errorf("the bastion had %d logins, and the host saw %q", bastion.logins.Load(), r.server.offered)
	}
}

func TestHostsShareOneConnectionToTheirBastion(t *testing.T) {
	r := newRig(t)
	bastion := r.pinnedServer()
	bastion.turnAway.Store(2) // As sshd does past MaxStartups.
	var hosts []api.Host
	for range 30 {
		hosts = append(hosts, api.Host{Address: r.pinnedServer().address, Bastion: bastion.address})
	}
	_, err := r.List(t.Context(), r.config.WithHosts(hosts...))
	must(t, err)
	wantCount(t, "connections to the bastion", bastion.accepted.Load(), 3)
	bastion.cut()
	_, err = r.List(t.Context(), r.config.WithHosts(hosts...))
	must(t, err)
	wantCount(t, "logins at the bastion", bastion.logins.Load(), 2)
}

func TestABrokenOrSilentConnectionIsReplaced(t *testing.T) {
	r := newRig(t)
	r.pool = link.NewPool(link.Timing{KeepAlive: 300 * time.Millisecond})
	machine := r.create()
	for _, spoil := range []func(){r.server.cut, func() { r.server.deafBefore.Store(r.server.accepted.Load()) }} {
		agent := r.connect(machine, 1)
		spoil()
		_, err := agent.Members(t.Context())
		wantError(t, err, api.CodeUnavailable)
	}
	r.connect(machine, 1)
}

func TestIdleConnectionsClose(t *testing.T) {
	r := newRig(t)
	r.pool = link.NewPool(link.Timing{Idle: time.Millisecond})
	bastion := r.pinnedServer()
	r.host.Bastion = bastion.address
	r.connect(r.create(), 1).Close()
	until(t, "both connections to close", func() bool { return bastion.open.Load()+r.server.open.Load() == 0 })
}

func TestShell(t *testing.T) {
	r := newRig(t)
	var stdout, stderr bytes.Buffer
	status, err := r.Shell(t.Context(), r.machine(), provider.Session{
		Command: []string{"cat;", "echo", "oops", ">&2;", "exit 7"}, Stdin: strings.NewReader("hello"), Stdout: &stdout, Stderr: &stderr,
	})
	if status != 7 || err != nil || stdout.String() != "hello" || stderr.String() != "oops\n" {
		t.Errorf("got %d, %v, %q and %q", status, err, &stdout, &stderr)
	}

	keys, keyboard := io.Pipe()
	defer keyboard.Close()
	sizes := make(chan provider.Size, 1)
	sizes <- provider.Size{Columns: 'W', Rows: 'H'}
	ended := make(chan error)
	go func() {
		terminal := &provider.Terminal{Kind: "vt100", Size: provider.Size{Columns: 80, Rows: 24}, Resized: sizes}
		status, err = r.Shell(t.Context(), r.machine(), provider.Session{Stdin: keys, Terminal: terminal})
		ended <- err
	}()
	var asked []string
	until(t, "a terminal and its new size", func() bool {
		r.server.change(func() { asked = slices.Clone(r.server.terminal) })
		return len(asked) == 2
	})
	_, _ = io.WriteString(keyboard, "exit 3\n")
	must(t, <-ended)
	if status != 3 || !strings.Contains(asked[0], "vt100") || !strings.Contains(asked[1], `W\x00\x00\x00H`) {
		t.Errorf("the status is %d, and the requests %q", status, asked)
	}
}
