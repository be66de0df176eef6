package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/disk"
)

// A hostFile is a text file of the host's in which Drover has some lines. It is never reached
// through a link, since its folder may belong to another user.
type hostFile struct {
	dir  *os.File
	name string
	// owner and mode are for a file that does not exist yet.
	owner account
	mode  fs.FileMode
}

// maxHostFile keeps a file that a user controls from taking the agent's memory.
const maxHostFile = 64 << 20

// read returns no file and no text if it does not exist.
func (h hostFile) read() (*os.File, string, error) {
	file, err := openAt(h.dir, h.name, unix.O_RDONLY, 0)
	if err != nil {
		return nil, "", disk.UnlessMissing(err)
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxHostFile {
		file.Close()
		return nil, "", fmt.Errorf("%s is not a plain file of a sensible size", file.Name())
	}
	content, err := io.ReadAll(io.LimitReader(file, maxHostFile))
	if err != nil {
		file.Close()
		return nil, "", err
	}
	return file, string(content), nil
}

func (h hostFile) text() (string, error) {
	file, text, err := h.read()
	if file != nil {
		file.Close()
	}
	return text, err
}

// edit atomically replaces the text, unless change returns it as it is. Owner, mode and label stay.
func (h hostFile) edit(change func(text string) string) error {
	old, text, err := h.read()
	if err != nil {
		return err
	}
	if old != nil {
		defer old.Close()
	}
	dir, temporary := int(h.dir.Fd()), "."+h.name+".drover"
	_ = unix.Unlinkat(dir, temporary, 0)
	changed := change(text)
	if changed == text {
		return nil
	}
	next, err := openAt(h.dir, temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(h.fill(next, old, changed), next.Close()); err == nil {
		err = unix.Renameat(dir, temporary, dir, h.name)
	}
	if err != nil {
		_ = unix.Unlinkat(dir, temporary, 0)
		return fmt.Errorf("cannot change %s: %w", filepath.Join(h.dir.Name(), h.name), err)
	}
	return h.dir.Sync()
}

func (h hostFile) fill(next, old *os.File, text string) error {
	owner, mode := h.owner, h.mode
	if old != nil {
		info, err := old.Stat()
		if err != nil {
			return err
		}
		owner, mode = ownerOf(info), info.Mode().Perm()
		copyLabel(next, old)
	}
	if _, err := next.WriteString(text); err != nil {
		return err
	}
	return errors.Join(next.Chown(owner.UID, owner.GID), next.Chmod(mode), next.Sync())
}

// withLine adds a line at the end of a text, whose last line may lack its newline.
func withLine(text, line string) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + line + "\n"
}

// withoutLines drops the lines that match, and keeps every byte of the others.
func withoutLines(text string, matches func(line string) bool) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if !matches(strings.TrimRight(line, "\r\n")) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
