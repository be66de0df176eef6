package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// An account is a user's numbers.
type account struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

// userName is that of a member's user and of its group.
func userName(member string) string {
	if len(member) > 24 || strings.Trim(member, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		member = model.Digest(member)
	}
	return "drover-" + member
}

// A userFiles is the folder of passwd, group and their shadows. They are edited directly, under
// the lock that useradd takes, since a host need not have that program. The line in passwd is
// written first and removed last, and its comment says which machine the user was made for.
type userFiles struct {
	dir string
	// running returns the numbers of the users that have a process.
	running func() map[int]bool
}

func hostUsers() userFiles { return userFiles{"/etc", runningUsers} }

func runningUsers() map[int]bool {
	users := map[int]bool{}
	for _, running := range selectProcesses(func(int) bool { return true }) {
		users[userOf(running.PID)] = true
	}
	return users
}

func madeForComment(machine string) string { return "Drover machine " + plainName(machine) }

// An entry is the fields of a line in passwd or group.
type entry []string

const nameField, idField, groupField, commentField, homeField = 0, 2, 3, 4, 5

func (e entry) field(index int) string {
	if index >= len(e) {
		return ""
	}
	return e[index]
}

func (e entry) account() account {
	uid, _ := strconv.Atoi(e.field(idField))
	gid, _ := strconv.Atoi(e.field(groupField))
	return account{uid, gid}
}

func parseEntries(text string) []entry {
	var entries []entry
	for line := range strings.Lines(text) {
		entries = append(entries, strings.Split(strings.TrimRight(line, "\n"), ":"))
	}
	return entries
}

func (u userFiles) entries(file string) []entry {
	content, _ := os.ReadFile(filepath.Join(u.dir, file))
	return parseEntries(string(content))
}

// named returns nil if there is no such entry.
func named(entries []entry, name string) entry {
	for _, found := range entries {
		if found.field(nameField) == name {
			return found
		}
	}
	return nil
}

// ensure returns the user of that name, and first makes it if there is none.
func (u userFiles) ensure(name, machine string) (account, error) {
	lock, err := u.lock()
	if err != nil {
		return account{}, err
	}
	defer lock.Close()
	user := named(u.entries("passwd"), name)
	if user == nil {
		ids, err := u.freeAccount(name)
		if err != nil {
			return ids, err
		}
		user = entry{name, "x", strconv.Itoa(ids.UID), strconv.Itoa(ids.GID), madeForComment(machine), "/nonexistent", "/bin/false"}
	}
	ids := user.account()
	if ids.UID == 0 || ids.GID == 0 {
		return ids, api.Errorf(api.CodeFailed, "the host's user %s has root's number or group", name).WithRemedy("Remove that user, or give it numbers of its own.")
	}
	if user.field(commentField) != madeForComment(machine) {
		return ids, nil
	}
	for _, line := range linesOf(user) {
		err := u.edit(line.file, func(text string) string {
			if named(parseEntries(text), name) != nil {
				return text
			}
			return withLine(text, line.text)
		})
		if err != nil {
			return ids, err
		}
	}
	return ids, nil
}

type userLine struct{ file, text string }

func linesOf(user entry) []userLine {
	name := user.field(nameField)
	lines := []userLine{{"passwd", strings.Join(user, ":")}, {"shadow", name + ":!*:::::::"}}
	// With any other number, the group was there before.
	if ids := user.account(); ids.UID == ids.GID {
		lines = append(lines, userLine{"group", fmt.Sprintf("%s:x:%d:", name, ids.GID)}, userLine{"gshadow", name + ":!*::"})
	}
	return lines
}

// firstID keeps clear of 999 and its neighbours, which container images use without the host's
// files showing it.
const firstID = 899

// freeAccount finds a number in the system range that no user, no group and no process has.
func (u userFiles) freeAccount(name string) (account, error) {
	taken, groups := u.running(), u.entries("group")
	for _, found := range append(u.entries("passwd"), groups...) {
		taken[found.account().UID], taken[found.account().GID] = true, true
	}
	for id := firstID; id > 100; id-- {
		switch group := named(groups, name); {
		case taken[id]:
		case group != nil:
			return account{id, group.account().UID}, nil
		default:
			return account{id, id}, nil
		}
	}
	return account{}, api.Errorf(api.CodeFailed, "the host has no free number for a system user").WithRemedy("Make the user %s yourself.", name)
}

func (u userFiles) entriesMadeFor(machine string) []entry {
	return slices.DeleteFunc(u.entries("passwd"), func(user entry) bool {
		return user.field(commentField) != madeForComment(machine) || user.account().UID == 0
	})
}

// madeFor returns the numbers of the users that were made for the machine.
func (u userFiles) madeFor(machine string) []int {
	var ids []int
	for _, user := range u.entriesMadeFor(machine) {
		ids = append(ids, user.account().UID)
	}
	return ids
}

// removeAll removes the users that were made for the machine, and no others.
func (u userFiles) removeAll(machine string) error {
	users := u.entriesMadeFor(machine)
	if len(users) == 0 {
		return nil
	}
	lock, err := u.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	for _, user := range users {
		ours := func(line string) bool { return strings.HasPrefix(line, user.field(nameField)+":") }
		for _, line := range slices.Backward(linesOf(user)) {
			if err := u.edit(line.file, func(text string) string { return withoutLines(text, ours) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// edit makes no shadow file on a host that has none.
func (u userFiles) edit(name string, change func(string) string) error {
	path := resolve(filepath.Join(u.dir, name))
	if strings.HasSuffix(name, "shadow") && !exists(path) {
		return nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return hostFile{dir: dir, name: filepath.Base(path), owner: account{os.Geteuid(), os.Getegid()}, mode: 0o644}.edit(change)
}

// lock is lckpwdf(3). Closing the result releases it.
func (u userFiles) lock() (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(u.dir, ".pwd.lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(15 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err == nil {
			return file, nil
		}
		if busy := errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES); !busy || time.Now().After(deadline) {
			file.Close()
			return nil, api.Errorf(api.CodeUnavailable, "cannot lock the host's list of users: %v", err)
		}
	}
}
