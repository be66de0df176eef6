package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// On a host, all that an agent or a supervisor reads or writes is in folders that only root can
// change. A member's user owns its volumes, may add files to workDir, and reads the rest by its group.

func (m member) account() record[account] {
	return record[account]{path: m.path(accountName), room: 256, durable: true}
}

// user returns the account of an unprivileged member on a host. It is never root's.
func (m member) user() (account, error) {
	user, err := m.account().read()
	if err == nil && user.UID == 0 {
		err = api.Errorf(api.CodeFailed, "the member in %s has no user to run as", m.dir).WithRemedy("Replace the node.")
	}
	return user, err
}

// prepareHost gives a host what a member needs before its bundle can be checked.
func (m machine) prepareHost(member member, run model.Run) error {
	if !m.hostMode {
		return nil
	}
	if err := m.keepProgram(); err != nil {
		return err
	}
	// With its room taken now, a reboot can be recorded on a full disk.
	if err := m.ledger().reserve(); err != nil || run.Root {
		return err
	}
	user, err := hostUsers().ensure(userName(member.name()), m.id)
	if err != nil {
		return fmt.Errorf("cannot make a user for %s: %w", member.name(), err)
	}
	if known, _ := member.account().read(); known != user {
		if err := member.account().write(user); err != nil {
			return err
		}
	}
	for _, dir := range []string{m.dir, m.path(membersDir), m.path(artifactsDir)} {
		if err := disk.UnlessMissing(os.Chmod(dir, 0o711)); err != nil {
			return err
		}
	}
	if err := errors.Join(grant(member.dir, user, 0o750), grant(member.path(bundlesDir), user, 0o750), member.makeWorkDir(user)); err != nil {
		return err
	}
	return reach(member, user, member.dir)
}

// makeWorkDir makes the folder in which an unprivileged member runs. The same relative paths work
// there as in its own folder, and it can keep scratch files there without reaching any of root's.
func (m member) makeWorkDir(user account) error {
	dir, err := makeDirs(m.dir, workDir)
	if err != nil {
		return err
	}
	for _, name := range []string{model.ConfigDir, model.LiveDir, model.BootDir, model.SoftwareDir, model.VolumesDir} {
		if err := os.Symlink("../"+name, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return errors.Join(grant(dir, user, 0o770|fs.ModeSticky), disk.Flush(dir))
}

// grant gives a path of root's to the user's group.
func grant(path string, user account, mode fs.FileMode) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	switch owner := ownerOf(info); {
	case owner.UID != 0 || info.Mode().Type() == fs.ModeSymlink:
		return api.Errorf(api.CodeFailed, "%s is a link, or does not belong to root, so Drover did not make it", path).
			WithRemedy("Move it away, or replace the node.")
	case owner.GID == user.GID && info.Mode()&^fs.ModeDir == mode:
		return nil
	}
	return errors.Join(os.Lchown(path, 0, user.GID), os.Chmod(path, mode))
}

func ownerOf(info fs.FileInfo) account {
	stat := info.Sys().(*syscall.Stat_t)
	return account{UID: int(stat.Uid), GID: int(stat.Gid)}
}

// share lets the member's user, if it has one, read a folder of its files.
func (m member) share(run model.Run, dir string) error {
	user, err := m.account().read()
	if err != nil || user.UID == 0 || run.Root {
		return err
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.Type() == fs.ModeSymlink:
			return err
		case entry.IsDir():
			return grant(path, user, 0o750)
		}
		return grant(path, user, 0o640)
	})
}

// openVolumes lets the user pass through the folders that lead to its volumes.
func (m member) openVolumes(user account) error {
	for _, volume := range m.volumeFolders() {
		volumes := filepath.Dir(volume)
		err := errors.Join(grant(m.path(model.VolumesDir), user, 0o750), grant(volumes, user, 0o750))
		if own := filepath.Dir(volumes); own != m.dir {
			err = errors.Join(err, grant(own, user, 0o750), grant(filepath.Dir(own), account{}, 0o711))
		}
		if disk.UnlessMissing(err) != nil {
			return err
		}
	}
	return nil
}

// checkReach fails if the member's user could not get to its volumes.
func (m machine) checkReach(member member, run model.Run) error {
	if !m.hostMode || run.Root {
		return nil
	}
	user, err := member.user()
	if err != nil {
		return err
	}
	if err := member.openVolumes(user); err != nil {
		return err
	}
	return reach(member, user, member.volumeFolders()...)
}

func reach(m member, user account, paths ...string) error {
	return asUser(user, func() error {
		for _, path := range paths {
			closed := ""
			for dir := path; dir != "/"; dir = filepath.Dir(dir) {
				if _, err := os.Stat(dir); errors.Is(err, fs.ErrPermission) {
					closed = filepath.Dir(dir)
				}
			}
			if closed != "" {
				return api.Errorf(api.CodeFailed, "%s runs as the user %s, who may not pass through %s to %s", m.name(), userName(m.name()), closed, path).
					WithRemedy("Run `chmod o+x` on that folder, or choose another.")
			}
		}
		return nil
	})
}

// handOver gives the volumes to whoever is about to run. No process of the member may be running.
func (m member) handOver(run model.Run) error {
	var user account
	if !run.Root {
		var err error
		if user, err = m.user(); err != nil {
			return err
		}
		if err := m.openVolumes(user); err != nil {
			return err
		}
	}
	for name := range run.Volumes {
		if err := chownVolume(m.path(model.VolumesDir, name), user); err != nil {
			return err
		}
	}
	return nil
}

// chownVolume changes the volume's own folder last, so that shows whether the rest has been done.
func chownVolume(path string, user account) error {
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil || ownerOf(info) == user {
		return err
	}
	// Root needs no more, and must not come to own programs that a member wrote.
	if user.UID != 0 {
		err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || name == "." {
				return err
			}
			// A file with a second name may be somebody else's.
			if info, err := root.Lstat(name); err != nil || !entry.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1 {
				return err
			}
			return root.Lchown(name, user.UID, user.GID)
		})
	}
	if err != nil {
		return err
	}
	return root.Lchown(".", user.UID, user.GID)
}

func lowPort(address string) bool {
	_, digits, _ := net.SplitHostPort(address)
	port, err := strconv.Atoi(digits)
	return err == nil && port < 1024
}

// raiseFileLimit lets members open as many files as the host allows, where a login's limit is 1024.
func raiseFileLimit() {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		limit.Cur = min(limit.Max, openFiles)
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
	}
}
