//go:build e2e

package lab

import (
	"bytes"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

type dialer func(network, address string) (net.Conn, error)

func login(l *Lab, dial dialer, user, address string) (*ssh.Client, error) {
	known, err := knownhosts.New(l.KnownHosts)
	l.must(err)
	if !strings.Contains(address, ":") {
		address += ":22"
	}
	conn, err := dial("tcp", address)
	if err != nil {
		return nil, err
	}
	config := &ssh.ClientConfig{User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(l.Key)}, HostKeyCallback: known}
	opened, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, err
	}
	client := ssh.NewClient(opened, channels, requests)
	l.T.Cleanup(func() { client.Close() })
	return client, nil
}

func requireSays(l *Lab, dial dialer, user, address, command, want string) {
	l.T.Helper()
	client, err := login(l, dial, user, address)
	l.must(err)
	session, err := client.NewSession()
	l.must(err)
	if got, _ := session.Output(command); strings.TrimSpace(string(got)) != want {
		l.T.Errorf("%s@%s: %s gives %q, want %q", user, address, command, got, want)
	}
}

func requireSilent(t *testing.T, address string) {
	t.Helper()
	_, err := net.DialTimeout("tcp", address, 300*time.Millisecond)
	if timeout, _ := errors.AsType[net.Error](err); timeout == nil || !timeout.Timeout() {
		t.Errorf("dialing %s gives %v", address, err)
	}
}

func TestEachKindOfHostTakesLogins(t *testing.T) {
	l := New(t)
	plain, booted, minimal := l.Host(Options{}), l.Host(Options{Systemd: true}), l.Host(Options{Minimal: true})
	for _, host := range []*Host{plain, booted} {
		requireSays(l, net.Dial, SudoUser, host.Address, "sudo -n python3 -c 'import os; print(os.getuid())'", "0")
		requireSays(l, net.Dial, PlainUser, host.Address, "sudo -n true || echo refused", "refused")
	}
	requireSays(l, net.Dial, RootUser, booted.Address, "systemctl is-system-running --wait", "running")
	requireSays(l, net.Dial, RootUser, minimal.Address, "command -v sudo python3 systemctl || uname -n", "host3")

	old := minimal.Key
	minimal.Run("touch /etc/mark /var/lib/mark")
	minimal.Rebuild()
	if _, err := login(l, net.Dial, RootUser, minimal.Address); err == nil || bytes.Equal(old.Marshal(), minimal.Key.Marshal()) {
		t.Error("a rebuilt host has its old key")
	}
	minimal.Trust()
	requireSays(l, net.Dial, RootUser, minimal.Address, "ls /etc/mark /var/lib/mark", "")
}

func TestMountsOutlastAReboot(t *testing.T) {
	l := New(t)
	for _, systemd := range []bool{false, true} {
		host := l.Host(Options{Systemd: systemd, NoExec: []string{"/tmp", "/opt/x"}, Disks: map[string]int{"/mnt/data": 16}})
		before := host.BootID()
		host.Run("echo kept >/mnt/data/mark; sync /mnt/data/mark")
		if host.Reboot(); host.BootID() == before || host.Run("cat /mnt/data/mark") != "kept" {
			t.Error("it has not rebooted with its disk")
		}
		host.Run("for dir in /tmp /opt/x; do cp /bin/true $dir; if $dir/true; then exit 1; fi; done")
		const write = "head -c 8192 /dev/zero >/mnt/data/more"
		free := host.Fill("/mnt/data")
		if _, err := host.Try(write); err == nil || !strings.Contains(err.Error(), "No space") {
			t.Errorf("a full disk gives %v", err)
		}
		free()
		host.Run(write)
	}
	l.close()
	l.hosts[0].await("freed its loop devices", func() error {
		files, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
		for _, file := range files {
			if name, _ := os.ReadFile(file); bytes.Contains(name, []byte("lab-0.img (deleted)")) {
				return errors.New(file + " is in use")
			}
		}
		return nil
	})
}

func TestBastionsAndCuts(t *testing.T) {
	l := New(t)
	bastion := l.Host(Options{Minimal: true})
	inner := l.Hosts(2, Options{Minimal: true, Behind: bastion, ClusterAddress: true})
	requireSilent(t, inner[0].Address+":22")
	requireSilent(t, inner[0].ClusterAddress+":22")
	if _, err := net.Dial("tcp", inner[0].ClusterAddress+":9"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("its other ports give %v", err)
	}
	jump, err := login(l, net.Dial, PlainUser, bastion.Address)
	l.must(err)
	requireSays(l, jump.Dial, RootUser, inner[0].Address, "uname -n", "host2")

	reaches := func(from, to *Host) bool {
		return strings.Contains(from.Run("timeout 2 bash -c ': </dev/tcp/"+to.Address+"/9' 2>&1 || true"), "refused")
	}
	l.Cut(inner...)
	requireSilent(t, inner[0].ClusterAddress+":9")
	if reaches(bastion, inner[0]) || !reaches(inner[0], inner[1]) {
		t.Error("the cut is not between the two sides alone")
	}
	l.Heal()
	requireSays(l, jump.Dial, RootUser, inner[1].Address, "uname -n", "host3")
}

func TestAProxyDelaysAndCutsOnce(t *testing.T) {
	l := New(t)
	host := l.Host(Options{Minimal: true})
	const roundTrip = 40 * time.Millisecond
	proxy := host.Proxy(roundTrip)
	client, err := login(l, net.Dial, RootUser, proxy.Address)
	l.must(err)
	began := time.Now()
	session, err := client.NewSession()
	if l.must(err); time.Since(began) < roundTrip {
		t.Error("an answer came sooner than a round trip")
	}
	proxy.CutAfter(100 << 10)
	session.Stdin = bytes.NewReader(make([]byte, 1<<20))
	if err := session.Run("cat >/dev/null"); err == nil || proxy.Cuts() != 1 {
		t.Errorf("the upload gives %v after %d cuts", err, proxy.Cuts())
	}
	requireSays(l, net.Dial, RootUser, proxy.Address, "uname -n", "host1")
}
