//go:build e2e

package lab

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/internal/sandbox"
)

const (
	mountScript = "/etc/lab/mount"
	startScript = "/etc/lab/start"
	startLog    = "/run/lab.log"
)

// sshdSettings are Debian's, but for the one host key and the ban on passwords.
const sshdSettings = `HostKey /etc/ssh/ssh_host_ed25519_key
PasswordAuthentication no
`

// mountUnit comes before any service, as the mounts in fstab would.
const mountUnit = `[Unit]
DefaultDependencies=no
Before=local-fs.target sysinit.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh ` + mountScript + `
StandardError=append:` + startLog + `
`

// install writes what an administrator would have set up, while the host is down.
func (h *Host) install() {
	h.lab.T.Helper()
	signer, private := h.lab.newKey()
	h.Key = signer.PublicKey()
	h.write("/etc/ssh/ssh_host_ed25519_key", string(private), 0o600)
	h.write("/etc/ssh/ssh_host_ed25519_key.pub", string(ssh.MarshalAuthorizedKey(h.Key)), 0o644)
	h.write("/etc/ssh/sshd_config.d/lab.conf", sshdSettings, 0o644)
	h.addUsers()
	h.write(mountScript, h.mounts(), 0o644)
	h.write(startScript, fmt.Sprintf("set -e; exec 2>>%s; sh %s; mkdir -p /run/sshd; exec /usr/sbin/sshd -D -e\n", startLog, mountScript), 0o644)
	if h.Options.Systemd {
		h.write("/etc/systemd/system/lab-mounts.service", mountUnit, 0o644)
		h.enable("/etc/systemd/system/lab-mounts.service", "sysinit.target")
		h.enable("/lib/systemd/system/ssh.service", "multi-user.target")
	}
}

func (h *Host) layered(path string) string { return filepath.Join(h.Sandbox.Layer(), path) }

func (h *Host) write(path, content string, mode fs.FileMode) {
	h.lab.T.Helper()
	h.lab.must(os.MkdirAll(filepath.Dir(h.layered(path)), 0o755))
	h.lab.must(os.WriteFile(h.layered(path), []byte(content), mode))
}

func (h *Host) enable(unit, target string) {
	h.lab.T.Helper()
	wants := h.layered("/etc/systemd/system/" + target + ".wants")
	h.lab.must(os.MkdirAll(wants, 0o755))
	h.lab.must(os.Symlink(unit, filepath.Join(wants, filepath.Base(unit))))
}

func (h *Host) addUsers() {
	h.lab.T.Helper()
	var passwd, shadow, group string
	h.authorize("/root", 0)
	for at, name := range []string{SudoUser, PlainUser} {
		id := 1000 + at
		passwd += fmt.Sprintf("%s:x:%d:%[2]d::/home/%[1]s:/bin/bash\n", name, id)
		shadow += name + ":*:20000:0:99999:7:::\n"
		group += fmt.Sprintf("%s:x:%d:\n", name, id)
		h.authorize("/home/"+name, id)
	}
	h.extend("/etc/passwd", passwd, 0o644)
	h.extend("/etc/shadow", shadow, 0o600)
	h.extend("/etc/group", group, 0o644)
	if !h.Options.Minimal {
		h.write("/etc/sudoers.d/lab", SudoUser+" ALL=(ALL) NOPASSWD: ALL\n", 0o440)
	}
}

func (h *Host) extend(path, lines string, mode fs.FileMode) {
	h.lab.T.Helper()
	text, err := os.ReadFile(filepath.Join(h.root, path))
	h.lab.must(err)
	h.write(path, string(text)+lines, mode)
}

func (h *Host) authorize(home string, id int) {
	h.lab.T.Helper()
	h.write(home+"/.ssh/authorized_keys", string(ssh.MarshalAuthorizedKey(h.lab.Key.PublicKey())), 0o600)
	h.lab.must(os.Chmod(h.layered(home+"/.ssh"), 0o700))
	for _, path := range []string{home, home + "/.ssh", home + "/.ssh/authorized_keys"} {
		h.lab.must(os.Chown(h.layered(path), id, id))
	}
}

// loopDevices gives the host the next free loop devices, which free themselves when it goes down.
// Another host may take one first.
const loopDevices = `attach() {
	[ -e /dev/loop-control ] || mknod /dev/loop-control c 10 237
	for try in 1 2 3 4 5; do
		device=$(losetup --find); device=${device%% *}
		[ -e "$device" ] || mknod "$device" b 7 "${device#/dev/loop}"
		mkdir -p "$2"
		mount -o loop "$1" "$2" && return
	done
	return 1
}
`

// mounts formats the host's disks, and returns the script that mounts them and the rest.
func (h *Host) mounts() string {
	h.lab.T.Helper()
	var script strings.Builder
	script.WriteString("set -e\n" + loopDevices)
	for at, path := range slices.Sorted(maps.Keys(h.Options.Disks)) {
		h.lab.needProgram("mke2fs")
		name := fmt.Sprintf("lab-%d.img", at)
		image := filepath.Join(h.Sandbox.Disk(), name)
		h.lab.must(run(exec.Command("mke2fs", "-q", "-t", "ext4", "-m", "0", image, fmt.Sprintf("%dm", h.Options.Disks[path]))))
		fmt.Fprintf(&script, "attach %s/%s %s\n", sandbox.DiskPath, name, quote(path))
	}
	for _, path := range h.Options.NoExec {
		fmt.Fprintf(&script, "mkdir -p %s; mountpoint -q %[1]s || mount --rbind %[1]s %[1]s; mount -o remount,bind,noexec %[1]s\n", quote(path))
	}
	return script.String()
}
