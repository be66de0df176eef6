package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

const (
	unitDir  = "/etc/systemd/system"
	wantsDir = "multi-user.target.wants"
	// loadedLink, in a member's folder, names the digest of the unit that systemd last read.
	loadedLink = "unit"
)

// systemd runs each supervisor as a unit. The supervisor still does all the starting and stopping
// of its member, so there is one data guard and one back-off.
type systemd struct {
	dir     string
	machine string
}

func (s systemd) prefix() string { return "drover-" + plainName(s.machine) + "-" }

func (s systemd) name(m member) string { return s.prefix() + plainName(m.name()) + ".service" }

// install writes and enables the unit. A change to it restarts nothing.
func (s systemd) install(m member, run model.Run) error {
	text, err := unitText(s.machine, m, run)
	if err != nil {
		return err
	}
	return s.put(s.name(m), text, m.path(loadedLink))
}

// put notes at the path loaded what systemd has read.
func (s systemd) put(name, text, loaded string) error {
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	changed := false
	err = hostFile{dir: dir, name: name, mode: 0o644}.edit(func(old string) string {
		changed = old != text
		return text
	})
	if err != nil {
		return err
	}
	if link := filepath.Join(s.dir, wantsDir, name); !exists(link) {
		if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
			return err
		}
		if err := os.Symlink(filepath.Join(s.dir, name), link); err != nil {
			return err
		}
		if err := disk.Flush(filepath.Dir(link), s.dir); err != nil {
			return err
		}
	}
	if digest, _ := os.Readlink(loaded); !changed && digest == model.Digest(text) {
		return nil
	}
	if err := systemctl("daemon-reload"); err != nil {
		return err
	}
	return setLink(loaded, model.Digest(text))
}

func (s systemd) wake(m member) error { return m.wakeSupervisor(s.spawn) }

func (s systemd) spawn(m member) error {
	// A member can outlive its unit, as when a wipe is cut short.
	if !exists(filepath.Join(s.dir, s.name(m))) {
		return detached{hostMode: true}.spawn(m)
	}
	var asked time.Time
	for deadline := time.Now().Add(readyTimeout); !m.supervised(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return api.Errorf(api.CodeUnavailable, "systemd has not started %s", s.name(m)).
				WithRemedy("See `systemctl status %s` on the host.", s.name(m))
		}
		// A start does nothing to a unit whose last supervisor is just exiting, so it is repeated.
		if time.Since(asked) > 500*time.Millisecond {
			if err := systemctl("start", "--no-block", "--", s.name(m)); err != nil {
				return err
			}
			asked = time.Now()
		}
	}
	return nil
}

// uninstall needs nothing from the machine's folder. The unit files go last, so it can be repeated.
func (s systemd) uninstall() error {
	names, err := s.installed()
	if err != nil || len(names) == 0 {
		return err
	}
	return s.remove(names)
}

func (s systemd) remove(names []string) error {
	for _, name := range names {
		if err := disk.UnlessMissing(os.Remove(filepath.Join(s.dir, wantsDir, name))); err != nil {
			return err
		}
	}
	// A unit that is being stopped is not started again. Its supervisor is then killed, since a
	// member that is about to be deleted need not be waited for.
	units := append([]string{"--"}, names...)
	_ = systemctl(append([]string{"stop", "--no-block"}, units...)...)
	_ = systemctl(append([]string{"kill", "--kill-who=main", "--signal=KILL"}, units...)...)
	_ = systemctl(append([]string{"stop"}, units...)...)
	_ = systemctl(append([]string{"reset-failed"}, units...)...)
	for _, name := range names {
		if err := os.Remove(filepath.Join(s.dir, name)); err != nil {
			return err
		}
	}
	return errors.Join(disk.Flush(s.dir), systemctl("daemon-reload"))
}

// installed returns the machine's units. A name alone could be that of a machine with a longer id.
func (s systemd) installed() ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	var names []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), s.prefix()) && entry.Type() != fs.ModeDir {
			if text, _ := os.ReadFile(filepath.Join(s.dir, entry.Name())); strings.HasPrefix(string(text), unitHeading(s.machine)) {
				names = append(names, entry.Name())
			}
		}
	}
	return names, disk.UnlessMissing(err)
}

func systemctl(args ...string) error {
	if err := runTool("systemctl", args...); err != nil {
		return api.Errorf(api.CodeUnavailable, "%v", err)
	}
	return nil
}
