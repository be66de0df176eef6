package ssh

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
)

// A server is an SSH server on loopback that runs commands on this computer. Programs in its bin
// folder stand in for the host's own, so that it never reaches the real sudo.
type server struct {
	t       *testing.T
	address string
	bin     string

	logins, commands, open atomic.Int32
	// turnAway counts the connections still to be hung up on at once.
	turnAway atomic.Int32
	// budget, if positive, is the bytes to take before cutting the connection.
	budget atomic.Int64
	// All that arrives on the first deafBefore of the accepted connections is dropped.
	deafBefore, accepted atomic.Int32

	mu           sync.Mutex
	hostKeys     []ssh.Signer
	allowed      ssh.PublicKey
	offered      []string
	hangUpOnKeys bool
	// prelude runs in the login shell before each command, as an rc file does.
	prelude  string
	terminal []string
	conns    []net.Conn
	work     sync.WaitGroup
}

func newKey(t *testing.T) (ed25519.PrivateKey, ssh.Signer) {
	_, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	must(t, err)
	return private, signer
}

func newServer(t *testing.T, allowed ssh.PublicKey) *server {
	_, hostKey := newKey(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := &server{t: t, address: listener.Addr().String(), bin: t.TempDir(), hostKeys: []ssh.Signer{hostKey}, allowed: allowed}
	s.standIn("id", "echo 0")
	s.standIn("sudo", "echo 'sudo: a password is required' >&2; exit 1")
	s.standIn("sync", "")
	s.work.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.change(func() { s.conns = append(s.conns, conn) })
			s.work.Go(func() { s.serve(&faultyConn{conn, s, s.accepted.Add(1)}) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		s.cut()
		s.work.Wait()
	})
	return s
}

func (s *server) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *server) standIn(program, code string) {
	// A child forked while the file is open for writing would make it busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(s.t, os.WriteFile(filepath.Join(s.bin, program), []byte("#!/bin/sh\n"+code+"\n"), 0o755))
}

func (s *server) cut() {
	s.change(func() {
		for _, conn := range s.conns {
			conn.Close()
		}
	})
}

func (s *server) port() string {
	_, port, _ := net.SplitHostPort(s.address)
	return port
}

func (s *server) keyName() string { return "[127.0.0.1]:" + s.port() }

type faultyConn struct {
	net.Conn
	server *server
	number int32
}

func (f *faultyConn) Read(buffer []byte) (int, error) {
	for {
		n, err := f.Conn.Read(buffer)
		if f.server.budget.Load() > 0 && f.server.budget.Add(-int64(n)) <= 0 {
			f.Close()
			return 0, io.EOF
		}
		if err != nil || f.number > f.server.deafBefore.Load() {
			return n, err
		}
	}
}

func (s *server) serve(conn net.Conn) {
	defer conn.Close()
	if s.turnAway.Add(-1) >= 0 {
		return
	}
	config := &ssh.ServerConfig{
		BannerCallback: func(ssh.ConnMetadata) string { return "Authorized use only.\n" },
		PublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey) (_ *ssh.Permissions, err error) {
			s.change(func() {
				if s.hangUpOnKeys {
					conn.Close()
				}
				if s.offered = append(s.offered, meta.User()+" "+keyText(key)); keyText(key) != keyText(s.allowed) {
					err = errors.New("refused")
				}
			})
			return nil, err
		},
	}
	s.change(func() {
		for _, key := range s.hostKeys {
			config.AddHostKey(key)
		}
	})
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	s.logins.Add(1)
	s.open.Add(1)
	defer s.open.Add(-1)
	go ssh.DiscardRequests(requests)
	for asked := range channels {
		if asked.ChannelType() == "session" {
			s.work.Go(func() { s.session(asked) })
		} else {
			s.work.Go(func() { forward(asked) })
		}
	}
}

func forward(asked ssh.NewChannel) {
	var to struct {
		Host string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	if ssh.Unmarshal(asked.ExtraData(), &to) != nil || to.Host != "127.0.0.1" {
		_ = asked.Reject(ssh.Prohibited, "only loopback")
		return
	}
	far, err := net.Dial("tcp", net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port))))
	if err != nil {
		_ = asked.Reject(ssh.ConnectionFailed, "Connection refused")
		return
	}
	defer far.Close()
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() {
		_, _ = io.Copy(channel, far)
		channel.Close()
	}()
	_, _ = io.Copy(far, channel)
}

func (s *server) session(asked ssh.NewChannel) {
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	for request := range requests {
		_ = request.Reply(true, nil)
		switch request.Type {
		case "exec":
			s.work.Go(func() { s.run(channel, string(request.Payload[4:])) })
		case "shell":
			s.work.Go(func() { s.run(channel, "exec /bin/sh") })
		default:
			s.change(func() { s.terminal = append(s.terminal, fmt.Sprintf("%s %q", request.Type, request.Payload)) })
		}
	}
}

func (s *server) run(channel ssh.Channel, text string) {
	defer channel.Close()
	s.commands.Add(1)
	s.change(func() { text = s.prelude + "\n" + text })
	command := exec.Command("/bin/sh", "-c", text)
	command.Dir, command.SysProcAttr = s.bin, &syscall.SysProcAttr{Setpgid: true}
	command.Env = []string{"PATH=" + s.bin + ":/usr/bin:/bin", "SSH_CONNECTION=127.0.0.9 50000 127.0.0.1 " + s.port()}
	// The host's root is only played, so its folders belong to whoever runs the test.
	command.Env = append(command.Env, "SUDO_UID="+strconv.Itoa(os.Getuid()))
	command.Stdout, command.Stderr = channel, channel.Stderr()
	input, _ := command.StdinPipe()
	go func() {
		_, _ = io.Copy(input, channel)
		input.Close()
	}()
	_ = command.Run()
	if status := command.ProcessState.ExitCode(); status >= 0 {
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
	}
}
