//go:build e2e

package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/sandbox"
)

// Options say what a host is like. By default it has sshd, sudo and python3, and no systemd runs.
type Options struct {
	// Name is its host name. By default it is hostN.
	Name string
	// Zone and Labels only go into its Entry.
	Zone   string
	Labels map[string]string
	// Systemd makes systemd its first process.
	Systemd bool
	// Minimal gives it nothing but sshd, so its Entry logs in as root.
	Minimal bool
	// NoExec lists folders to mount noexec, such as /tmp.
	NoExec []string
	// Disks are small ext4 file systems that outlast a reboot: their MiB by where they are mounted.
	Disks map[string]int
	// Behind is a bastion, from which alone its sshd can be reached. Its other ports stay open.
	Behind *Host
	// ClusterAddress gives it an address in a second subnet.
	ClusterAddress bool
	// Share lists folders of this computer that it can read, at the same paths.
	Share []string
}

// A Host runs sshd on port 22.
type Host struct {
	Options Options
	// Address takes SSH. ClusterAddress is the same unless the options ask for a second.
	Address, ClusterAddress string
	// Key is the host key that it now has.
	Key ssh.PublicKey
	// Sandbox is the machinery under it.
	Sandbox *sandbox.Host

	lab  *Lab
	root string
}

// Host adds a host, and returns once its sshd listens.
func (l *Lab) Host(options Options) *Host {
	l.T.Helper()
	return l.Hosts(1, options)[0]
}

// Hosts adds several that are alike, but for their names.
func (l *Lab) Hosts(count int, options Options) []*Host {
	l.T.Helper()
	if options.Minimal && options.Systemd || count > 1 && options.Name != "" {
		l.T.Fatal("a minimal host has no systemd, and a name is for one host")
	}
	var hosts []*Host
	for range count {
		hosts = append(hosts, l.create(options))
	}
	if options.Behind != nil {
		l.filter()
	}
	for _, host := range hosts {
		host.boot()
	}
	for _, host := range hosts {
		host.AwaitSSH()
	}
	return hosts
}

func (l *Lab) create(options Options) *Host {
	l.T.Helper()
	options.Name = cmp.Or(options.Name, fmt.Sprint("host", len(l.hosts)+1))
	h := &Host{Options: options, lab: l, root: l.buildRoot(rootFor(options))}
	ctx, cancel := patiently()
	defer cancel()
	var err error
	h.Sandbox, err = l.network.Create(ctx, options.Name, sandbox.Spec{
		Name: options.Name, Root: h.root, Systemd: options.Systemd, Startup: []string{"sh", startScript},
		Share: options.Share, SecondAddress: options.ClusterAddress, TiedTo: os.Getpid(),
	})
	l.must(err)
	h.Address, h.ClusterAddress = h.Sandbox.Address().String(), h.Sandbox.Address().String()
	if options.ClusterAddress {
		h.ClusterAddress = h.Sandbox.SecondAddress().String()
	}
	h.install()
	h.Trust()
	l.hosts = append(l.hosts, h)
	return h
}

// Entry describes the host for a provider.
func (h *Host) Entry() api.Host {
	entry := api.Host{Address: h.Address, Zone: h.Options.Zone, Labels: h.Options.Labels}
	if h.Options.ClusterAddress {
		entry.ClusterAddress = h.ClusterAddress
	}
	if h.Options.Minimal {
		entry.User = RootUser
	}
	for bastion := h.Options.Behind; bastion != nil; bastion = bastion.Options.Behind {
		entry.Bastion = strings.TrimSuffix(PlainUser+"@"+bastion.Address+","+entry.Bastion, ",")
	}
	return entry
}

// Trust puts the key that the host now has into KnownHosts, in place of its last.
func (h *Host) Trust() { h.lab.trust(h.Address, h.Key) }

// Try runs a shell script as root, without SSH, and returns its trimmed output. Any goroutine may call it.
func (h *Host) Try(script string) (string, error) {
	ctx, cancel := patiently()
	defer cancel()
	output, err := h.Sandbox.Output(ctx, "sh", "-ec", script)
	return strings.TrimSpace(output), err
}

// Run is Try for a script that must succeed.
func (h *Host) Run(script string) string {
	h.lab.T.Helper()
	output, err := h.Try(script)
	h.lab.must(err)
	return output
}

// BootID differs at each boot.
func (h *Host) BootID() string {
	h.lab.T.Helper()
	return h.Run(readBootID)
}

const readBootID = "cat /proc/sys/kernel/random/boot_id"

func (h *Host) await(what string, check func() error) {
	h.lab.T.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			log, _ := h.Try("cat " + startLog)
			h.lab.T.Fatalf("%s never %s: %v\n%s", h.Options.Name, what, err, log)
		}
	}
}

// AwaitSSH waits until sshd listens, whether or not it can be reached.
func (h *Host) AwaitSSH() {
	h.lab.T.Helper()
	h.await("listened for SSH", func() error {
		ctx, cancel := patiently()
		defer cancel()
		processes, err := h.Sandbox.Processes(ctx)
		if err != nil {
			return err
		}
		const listening = "00000000:0016 00000000:0000 0A"
		if sockets, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", processes.Init)); !strings.Contains(string(sockets), listening) {
			return errors.New("port 22 is closed")
		}
		return nil
	})
}

// AwaitReboot waits until the host has left the boot with this ID and its sshd listens.
func (h *Host) AwaitReboot(bootID string) {
	h.lab.T.Helper()
	h.await("rebooted", func() error {
		now, err := h.Try(readBootID)
		if now == bootID {
			return errors.New("it has the same boot id")
		}
		return err
	})
	h.AwaitSSH()
}

// Reboot is an orderly one with systemd, and a power cycle without. It returns once sshd listens.
func (h *Host) Reboot() {
	h.lab.T.Helper()
	if !h.Options.Systemd {
		h.PowerOff()
		h.PowerOn()
		return
	}
	before := h.BootID()
	_, _ = h.Try("systemctl reboot") // The reboot may kill it.
	h.AwaitReboot(before)
}

// PowerOff stops the host at once. Connections to it are not closed, but fall silent.
func (h *Host) PowerOff() {
	h.lab.T.Helper()
	ctx, cancel := patiently()
	defer cancel()
	h.lab.must(h.Sandbox.PowerOff(ctx))
}

// PowerOn returns once sshd listens.
func (h *Host) PowerOn() {
	h.lab.T.Helper()
	h.boot()
	h.AwaitSSH()
}

func (h *Host) boot() {
	h.lab.T.Helper()
	ctx, cancel := patiently()
	defer cancel()
	h.lab.must(h.Sandbox.Boot(ctx))
}

// Rebuild makes it a new host at the same address, with empty disks and a new host key.
// KnownHosts keeps the old key until Trust is called.
func (h *Host) Rebuild() {
	h.lab.T.Helper()
	ctx, cancel := patiently()
	defer cancel()
	h.lab.must(h.Sandbox.Reset(ctx))
	h.install()
	h.PowerOn()
}

// Fill takes all the room that is left on one of the host's Disks, until free is called.
func (h *Host) Fill(disk string) (free func()) {
	h.lab.T.Helper()
	if h.Options.Disks[disk] == 0 {
		h.lab.T.Fatalf("%s is not one of the disks of %s", disk, h.Options.Name)
	}
	ballast := quote(path.Join(disk, "ballast"))
	// Large writes leave the last blocks free.
	h.Run(fmt.Sprintf(`mountpoint -q %s; for size in 1M 1k; do
		dd if=/dev/zero bs=$size >>%s 2>/dev/null || sync %[2]s; done`, quote(disk), ballast))
	return func() {
		h.lab.T.Helper()
		h.Run("rm -f " + ballast + "; sync -f " + quote(disk))
	}
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
