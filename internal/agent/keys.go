package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

const directoryLimit = 3 * time.Second

// A login is a user to whom keys are attached.
type login struct {
	account
	home string
}

func loginName() string { return cmp.Or(os.Getenv("SUDO_USER"), "root") }

func findLogin(name string) (login, error) {
	user := named(hostUsers().entries("passwd"), name)
	if user == nil {
		// It may come from a directory service, which may hang.
		ctx, cancel := context.WithTimeout(context.Background(), directoryLimit)
		defer cancel()
		line, _ := exec.CommandContext(ctx, "getent", "passwd", "--", name).Output()
		user = named(parseEntries(string(line)), name)
	}
	if !filepath.IsAbs(user.field(homeField)) {
		return login{}, fmt.Errorf("the host has no user %s with a home: %w", name, fs.ErrNotExist)
	}
	return login{user.account(), user.field(homeField)}, nil
}

// keyMark ends the comment of each line that the machine has attached.
func (m machine) keyMark() string { return " drover-machine=" + plainName(m.id) }

// Authorize implements host.Agent.
func (a agent) Authorize(ctx context.Context, keys []string) error {
	if !a.hostMode {
		return api.Errorf(api.CodeInvalid, "the machine in %s is a folder on this computer, and has no login to attach keys to", a.dir).
			WithRemedy("Remove sshKeys, or give this pool hosts of its own.")
	}
	for index, key := range keys {
		if len(strings.Fields(key)) < 2 || strings.ContainsFunc(key, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			return api.Errorf(api.CodeInvalid, "login key %d is not a public key on one line", index+1)
		}
	}
	return a.change(ctx, func() error {
		name := loginName()
		kept, err := a.ledger().read()
		if err == nil && !slices.Contains(kept.Logins, name) {
			kept.Logins = append(kept.Logins, name)
			err = a.ledger().write(kept)
		}
		if err != nil {
			return err
		}
		user, err := findLogin(name)
		if err == nil {
			err = user.attach(a.keyMark(), keys)
		}
		if err != nil && !disk.Full(err) {
			return api.Errorf(api.CodeFailed, "cannot change the login keys of %s: %v", name, err).
				WithRemedy("Make sure that the user's .ssh and authorized_keys are not links, and that root may write there.")
		}
		return cmp.Or(err, a.detachKeys(slices.DeleteFunc(kept.Logins, func(former string) bool { return former == name })))
	})
}

// detachKeys passes over a file that cannot be read, since it shows no key of the machine's.
func (m machine) detachKeys(names []string) error {
	for _, name := range names {
		if user, err := findLogin(name); err == nil && len(user.attached(m.keyMark())) > 0 {
			if err := user.attach(m.keyMark(), nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// loginKeysDigest matches no list of keys while a former login user has some.
func (m machine) loginKeysDigest(kept ledger) string {
	var keys []string
	for _, name := range kept.Logins {
		user, err := findLogin(name)
		if err != nil {
			continue
		}
		for _, key := range user.attached(m.keyMark()) {
			if name != loginName() {
				key = name + "\n" + key
			}
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return model.LoginKeysDigest(slices.Compact(keys))
}

// keysFile opens the user's .ssh, which the caller closes.
func (l login) keysFile(create bool) (hostFile, error) {
	file := hostFile{name: "authorized_keys", owner: l.account, mode: 0o600}
	home, err := os.OpenFile(l.home, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return file, err
	}
	defer home.Close()
	made := create && unix.Mkdirat(int(home.Fd()), ".ssh", 0o700) == nil
	if l.UID == 0 {
		// Only root can have made root's links, as some systems do.
		path := resolve(filepath.Join(l.home, ".ssh", file.name))
		file.name = filepath.Base(path)
		file.dir, err = os.Open(filepath.Dir(path))
		return file, err
	}
	if file.dir, err = openAt(home, ".ssh", unix.O_RDONLY|unix.O_DIRECTORY, 0); err != nil || !create {
		return file, err
	}
	// An empty one may be left by an agent that died just after making it.
	if names, _ := file.dir.Readdirnames(1); made || len(names) == 0 {
		if err = file.dir.Chown(l.UID, l.GID); err != nil {
			file.dir.Close()
		}
	}
	return file, err
}

func (l login) attached(mark string) []string {
	file, err := l.keysFile(false)
	if err != nil {
		return nil
	}
	defer file.dir.Close()
	text, _ := file.text()
	var keys []string
	for line := range strings.Lines(text) {
		if key, marked := strings.CutSuffix(strings.TrimRight(line, "\r\n"), mark); marked {
			keys = append(keys, key)
		}
	}
	return keys
}

// attach makes these the keys with that mark. They go last, so a line of the user's own for the
// same key, and its restrictions, come first.
func (l login) attach(mark string, keys []string) error {
	file, err := l.keysFile(len(keys) > 0)
	if len(keys) == 0 && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.dir.Close()
	return file.edit(func(text string) string {
		text = withoutLines(text, func(line string) bool { return strings.HasSuffix(line, mark) })
		for _, key := range keys {
			text = withLine(text, key+mark)
		}
		return text
	})
}
