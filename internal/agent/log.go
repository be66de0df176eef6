package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
)

const (
	// maxLogBytes is the size at which the log becomes the old log.
	maxLogBytes    = 10 << 20
	lastWordsLines = 60
	lastWordsBytes = 8 << 10
	followInterval = 100 * time.Millisecond
)

func (m member) openLog() (*os.File, error) {
	return os.OpenFile(m.path(logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func (m member) logSize() int64 {
	info, err := os.Stat(m.path(logName))
	if err != nil {
		return 0
	}
	return info.Size()
}

// note adds a line of the supervisor's to the log.
func (m member) note(text string) {
	if log, err := os.OpenFile(m.path(logName), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintf(log, "%s drover: %s: %s\n", time.Now().UTC().Format(time.RFC3339), m.name(), text)
		log.Close()
	}
}

// rotateLog copies a long log to the old log and empties it, since the member keeps the file
// open. On a full disk it empties it all the same. It reports whether it did.
func (m member) rotateLog() bool {
	size := m.logSize()
	if size < maxLogBytes {
		return false
	}
	log, err := os.OpenFile(m.path(logName), os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer log.Close()
	if old, err := os.OpenFile(m.path(oldLogName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err == nil {
		defer old.Close()
		// A log that grew while it had no supervisor may be of any length.
		if size > 2*maxLogBytes {
			_, _ = log.Seek(size-maxLogBytes, io.SeekStart)
		}
		// The copy runs on to the end as it is by then, so only a line written in the next instant is lost.
		_, _ = io.CopyN(old, log, 3*maxLogBytes)
	}
	return log.Truncate(0) == nil
}

// lastWords returns the last lines that are not blank among those logged since an offset.
func (m member) lastWords(since int64) string {
	log, err := os.Open(m.path(logName))
	if err != nil {
		return ""
	}
	defer log.Close()
	size := m.logSize()
	if since > size {
		since = 0
	}
	start := max(since, size-lastWordsBytes)
	tail, _ := io.ReadAll(io.NewSectionReader(log, start, size-start))
	lines := slices.DeleteFunc(strings.Split(strings.ToValidUTF8(string(tail), "?"), "\n"), func(line string) bool {
		return strings.TrimSpace(line) == ""
	})
	if start > since && len(lines) > 1 {
		lines = lines[1:] // It lacks its beginning.
	}
	return strings.Join(lines[max(0, len(lines)-lastWordsLines):], "\n")
}

// Logs waits for no lock. Following ends when the member's folder is gone.
func (a agent) Logs(ctx context.Context, name string, lines int, follow bool) (func(io.Writer) error, error) {
	if _, err := a.admitRead(); err != nil {
		return nil, explain(err)
	}
	m, err := a.member(name)
	if err != nil {
		return nil, err
	}
	if !exists(m.dir) {
		return nil, api.Errorf(api.CodeNotFound, "there is no member %s in %s", name, a.dir)
	}
	return func(to io.Writer) error {
		offset, err := m.writeTail(to, lines)
		for err == nil && follow && pause(ctx, followInterval) && exists(m.dir) {
			if m.logSize() < offset {
				_, err = copyFrom(to, m.path(oldLogName), offset)
				offset = 0
			}
			if err == nil {
				offset, err = copyFrom(to, m.path(logName), offset)
			}
		}
		return err
	}, nil
}

// writeTail writes the last lines of the two logs, or all for zero, and returns where it stopped.
func (m member) writeTail(to io.Writer, lines int) (int64, error) {
	var start, oldStart int64
	missing := 1
	if lines > 0 {
		if start, missing = findLastLines(m.path(logName), lines); missing > 0 {
			oldStart, _ = findLastLines(m.path(oldLogName), missing)
		}
	}
	if missing > 0 {
		if _, err := copyFrom(to, m.path(oldLogName), oldStart); err != nil {
			return 0, err
		}
	}
	return copyFrom(to, m.path(logName), start)
}

// findLastLines returns where a file's last lines begin, and how many of them it lacks.
func findLastLines(path string, lines int) (offset int64, missing int) {
	file, err := os.Open(path)
	if err != nil {
		return 0, lines
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || size == 0 {
		return 0, lines
	}
	buffer := make([]byte, 32<<10)
	// The last byte begins no line, even if it is a newline.
	for end := size - 1; end > 0; {
		start := max(0, end-int64(len(buffer)))
		n, _ := file.ReadAt(buffer[:end-start], start)
		for chunk := buffer[:n]; ; {
			at := bytes.LastIndexByte(chunk, '\n')
			if at < 0 {
				break
			}
			if lines--; lines == 0 {
				return start + int64(at) + 1, 0
			}
			chunk = chunk[:at]
		}
		end = start
	}
	return 0, lines - 1
}

// copyFrom writes a file from an offset on, and returns the offset of its end.
func copyFrom(to io.Writer, path string, offset int64) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return offset, disk.UnlessMissing(err)
	}
	defer file.Close()
	_, seekErr := file.Seek(offset, io.SeekStart)
	n, err := io.Copy(to, file)
	return offset + n, errors.Join(seekErr, err)
}
