package etcd

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
)

// Inspect checks a snapshot, or a copy of a member's database, and leaves it as it is.
func (*Driver) Inspect(path string) (driver.Contents, error) {
	size, err := checkHash(path)
	if err == nil {
		var contents driver.Contents
		if contents, err = readDatabase(path, size); err == nil {
			return contents, nil
		}
	}
	return driver.Contents{}, api.Errorf(api.CodeInvalid, "the file is not a usable etcd snapshot: %v", err).
		WithRemedy("Use a whole file from etcdctl snapshot save, or the file member/snap/db of a stopped member.")
}

// checkHash returns the size of the database in the file.
func checkHash(path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, errors.Unwrap(err)
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular():
		return 0, errors.New("it is not a file")
	case info.Size() == 0:
		return 0, errors.New("it is empty")
	case info.Size()%512 == 0:
		return info.Size(), nil
	case !endsInHash(info.Size()):
		return 0, errors.New("it is cut short, or is no database")
	}
	size, sum := info.Size()-sha256.Size, sha256.New()
	if _, err := io.CopyN(sum, file, size); err != nil {
		return 0, err
	}
	stated, err := io.ReadAll(file)
	if err == nil && !bytes.Equal(stated, sum.Sum(nil)) {
		err = errors.New("its checksum does not match, so it is damaged")
	}
	return size, err
}

func readDatabase(path string, size int64) (contents driver.Contents, err error) {
	// bbolt maps the file, and meets a damaged page with a panic or a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.New("its pages are damaged")
		}
	}()
	db, err := bbolt.Open(path, 0o400, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return contents, errors.New("a running member has it open")
	}
	if err != nil {
		return contents, fmt.Errorf("it is no database (%w)", err)
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > size {
			return fmt.Errorf("it is cut short: it has %d of %d bytes", size, tx.Size())
		}
		contents, err = readContents(tx)
		return err
	})
	return contents, err
}

func readContents(tx *bbolt.Tx) (driver.Contents, error) {
	keys, meta := tx.Bucket([]byte("key")), tx.Bucket([]byte("meta"))
	if keys == nil || meta == nil {
		return driver.Contents{}, errors.New("it is a database of another program")
	}
	// Going through every key shows up damage in a file that has no checksum.
	contents := driver.Contents{Position: max(1, revision(meta.Get([]byte("finishedCompactRev"))))}
	err := keys.ForEach(func(key, _ []byte) error {
		contents.Position = max(contents.Position, revision(key))
		return nil
	})
	// An older release starts on neither a newer storage version nor a newer cluster version.
	stated := [][]byte{meta.Get([]byte("storageVersion"))}
	if cluster := tx.Bucket([]byte("cluster")); cluster != nil {
		stated = append(stated, cluster.Get([]byte("clusterVersion")))
	}
	newest := 0
	for _, text := range stated {
		if version, ok := parseVersion(string(text)); ok && version.Minor > newest {
			newest, contents.Version = version.Minor, version.String()
		}
	}
	return contents, err
}

// revision reads the main part of a revision as etcd stores it.
func revision(stored []byte) int64 {
	if len(stored) < 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(stored))
}
