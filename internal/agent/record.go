package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
)

// A record is a small value that changes atomically, is read without a lock, and needs no new
// disk space to change. So a machine whose disk is full can still be fenced, stopped and watched,
// which a write to a new file and a rename would not allow.
//
// It is two padded files, PATH.0 and PATH.1, each holding a checksum, a count of writes and JSON.
// A write overwrites the older one, and a read takes the newer of those that are whole.
// There must be only one writer at a time.
type record[T any] struct {
	path string
	// room is the least size of each file.
	room int
	// durable records survive a power cut.
	durable bool
}

type slot struct {
	// count is zero unless the slot is whole.
	count int64
	value []byte
	// torn slots are being written, or were when their writer died.
	torn bool
}

func (r record[T]) file(count int64) string { return fmt.Sprintf("%s.%d", r.path, count%2) }

// read returns the zero value if none was ever written.
func (r record[T]) read() (value T, err error) {
	newest, err := r.newest()
	if err == nil && newest.count > 0 {
		err = json.Unmarshal(newest.value, &value)
	}
	return value, err
}

func (r record[T]) newest() (slot, error) {
	var previous [2]slot
	for {
		var slots [2]slot
		for i := range slots {
			content, err := os.ReadFile(r.file(int64(i)))
			if disk.UnlessMissing(err) != nil {
				return slot{}, err
			}
			slots[i] = parseSlot(content)
		}
		// Beside a slot that is being written, the other may have been read before an earlier write.
		steady := slots[0].equal(previous[0]) && slots[1].equal(previous[1])
		switch {
		case (slots[0].torn || slots[1].torn) && !steady:
			previous = slots
		case slots[0].torn && slots[1].torn && r.durable:
			return slot{}, api.Errorf(api.CodeFailed, "%s and %s are damaged", r.file(0), r.file(1)).
				WithRemedy("Check the machine's disk, and replace the node.")
		case slots[0].count > slots[1].count:
			return slots[0], nil
		default:
			return slots[1], nil
		}
	}
}

func (s slot) equal(other slot) bool {
	return s.count == other.count && bytes.Equal(s.value, other.value)
}

func parseSlot(content []byte) slot {
	line, _, _ := bytes.Cut(content, []byte("\n"))
	if len(bytes.Trim(line, " \x00")) == 0 {
		return slot{}
	}
	sum, rest, _ := bytes.Cut(line, []byte(" "))
	var whole slot
	if _, err := fmt.Sscan(string(rest[:min(len(rest), 20)]), &whole.count); err != nil || string(sum) != checksum(rest) {
		return slot{torn: true, value: line}
	}
	_, whole.value, _ = bytes.Cut(rest, []byte(" "))
	return whole
}

func checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }

// write leaves the old value if it fails.
func (r record[T]) write(value T) error {
	newest, err := r.newest()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	rest := fmt.Appendf(nil, "%d %s", newest.count+1, encoded)
	line := fmt.Appendf(nil, "%s %s\n", checksum(rest), rest)
	if err := r.makeRoom(r.file(newest.count+1), len(line)); err != nil {
		return err
	}
	file, err := os.OpenFile(r.file(newest.count+1), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(line); err != nil || !r.durable {
		return err
	}
	if newest.count == 0 {
		return errors.Join(file.Sync(), disk.Flush(filepath.Dir(r.path)))
	}
	return file.Sync()
}

// makeRoom grows the files well before it must, so that a value can still get a little longer
// once the disk is full.
func (r record[T]) makeRoom(file string, need int) error {
	const spare = 128
	size := 0
	if info, err := os.Stat(file); err == nil {
		size = int(info.Size())
	}
	if size >= need+spare {
		return nil
	}
	r.room = max(r.room, 2*need+spare)
	if err := r.reserve(); err != nil && size < need {
		return err
	}
	return nil
}

// reserve gives both files their room. It only ever appends blanks, so it is safe beside a reader.
func (r record[T]) reserve() error {
	for i := range int64(2) {
		file, err := os.OpenFile(r.file(i), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		info, err := file.Stat()
		if err == nil && info.Size() < int64(r.room) {
			_, err = file.Write(bytes.Repeat([]byte(" "), r.room-int(info.Size())))
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}
