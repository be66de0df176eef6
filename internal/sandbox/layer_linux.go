package sandbox

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/disk"
)

// makeFolders lays out a new host, with the files that set it apart from its root.
func (h *Host) makeFolders() error {
	if err := os.MkdirAll(h.dir, 0o700); err != nil {
		return err
	}
	var errs []error
	for _, name := range []string{layerDir, workDir, rootDir, diskDir} {
		errs = append(errs, makeDirs(h.dir, name))
	}
	// The host sees none of the people, services and logs of this computer.
	for _, name := range []string{"root", "home", "var/log", "etc/systemd/system", "etc/systemd/system.conf.d"} {
		errs = append(errs, makeDirs(h.Layer(), name), makeOpaque(filepath.Join(h.Layer(), name)))
	}
	errs = append(errs, os.Chmod(filepath.Join(h.Layer(), "root"), 0o700))
	for name, content := range map[string]string{
		"hostname":              h.record.Spec.Name + "\n",
		"hosts":                 fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", h.Address(), h.record.Spec.Name),
		"machine-id":            fmt.Sprintf("%x\n", randomID()),
		"resolv.conf":           "",
		"fstab":                 "",
		"systemd/system.conf":   "",
		"systemd/journald.conf": "[Journal]\nReadKMsg=no\nAudit=\n",
	} {
		path := filepath.Join(h.Layer(), "etc", name)
		errs = append(errs, os.WriteFile(path, []byte(content), 0o644), os.Chmod(path, 0o644))
	}
	units := filepath.Join(h.Layer(), "etc/systemd/system")
	errs = append(errs,
		os.Symlink(os.DevNull, filepath.Join(units, "systemd-journald-audit.socket")),
		makeDirs(units, "sysinit.target.wants"),
		os.Symlink("/lib/systemd/system/systemd-journald.service", filepath.Join(units, "sysinit.target.wants/systemd-journald.service")),
	)
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return disk.Flush(filepath.Dir(h.dir))
}

// makeDirs makes folders below top that all may read, whatever the umask.
func makeDirs(top, name string) error {
	err := os.MkdirAll(filepath.Join(top, name), 0o755)
	for ; err == nil && name != "."; name = filepath.Dir(name) {
		err = os.Chmod(filepath.Join(top, name), 0o755)
	}
	return err
}

// makeOpaque keeps an overlay from showing what lies under a folder of its upper layer.
func makeOpaque(dir string) error {
	if err := unix.Setxattr(dir, "trusted.overlay.opaque", []byte("y"), 0); err != nil {
		return fmt.Errorf("the file system of %s cannot hold an overlay's changes: %w", dir, err)
	}
	return nil
}

func randomID() []byte {
	id := make([]byte, 16)
	_, _ = rand.Read(id) // It never fails.
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return id
}

// disarmUnits removes, from the host's view, all that makes systemd start the root's own
// services. It runs at each boot, since packages may have been installed below.
func disarmUnits() error {
	for _, dir := range []string{"/lib/systemd", "/usr/lib/systemd", "/usr/local/lib/systemd", "/etc/systemd"} {
		patterns := []string{"system-generators/*", "system-environment-generators/*", "system-shutdown/*"}
		if dir != "/etc/systemd" {
			patterns = append(patterns, "system/*.wants", "system/*.requires", "system/*.upholds")
		}
		for _, pattern := range patterns {
			names, _ := fs.Glob(os.DirFS(dir), pattern) // The patterns are well formed.
			for _, name := range names {
				if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
