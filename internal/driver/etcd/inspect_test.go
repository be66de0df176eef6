package etcd

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
)

// database returns one of etcd 3.6 at revision 300, with its keys in the named bucket.
func database(t *testing.T, bucket string) []byte {
	t.Helper()
	db, err := bbolt.Open(filepath.Join(t.TempDir(), "db"), 0o600, &bbolt.Options{NoSync: true, PageSize: 4096})
	must(t, err)
	defer db.Close()
	must(t, db.Update(func(tx *bbolt.Tx) error {
		keys, err := tx.CreateBucket([]byte(bucket))
		must(t, err)
		meta, err := tx.CreateBucket([]byte("meta"))
		for revision := range uint64(300) {
			err = errors.Join(err, keys.Put(binary.BigEndian.AppendUint64(nil, revision+1), make([]byte, 200)))
		}
		return errors.Join(err, meta.Put([]byte("storageVersion"), []byte("3.6.0")))
	}))
	var data bytes.Buffer
	must(t, db.View(func(tx *bbolt.Tx) error {
		_, err := tx.WriteTo(&data)
		return err
	}))
	return data.Bytes()
}

func TestInspect(t *testing.T) {
	db := database(t, "key")
	sum := sha256.Sum256(db)
	snapshot := slices.Concat(db, sum[:])
	flipped := slices.Clone(snapshot)
	flipped[len(flipped)/2]++
	for name, test := range map[string]struct {
		data []byte
		says string
	}{
		"a snapshot":        {snapshot, ""},
		"a copied database": {db, ""},
		"a flipped bit":     {flipped, "checksum does not match"},
		"cut anywhere":      {snapshot[:len(snapshot)-100], "cut short"},
		"cut at a page":     {db[:3*4096], "cut short"},
		"overwritten pages": {slices.Concat(db[:2*4096], bytes.Repeat([]byte{0xee}, len(db)-2*4096)), "damaged"},
		"garbage":           {bytes.Repeat([]byte("junk"), 4096), "no database"},
		"empty":             {nil, "empty"},
		"another program's": {database(t, "other"), "another program"},
	} {
		path := filepath.Join(t.TempDir(), "backup")
		must(t, os.WriteFile(path, test.data, 0o400))
		contents, err := New().Inspect(path)
		if test.says == "" {
			if want := (driver.Contents{Version: "3.6.0", Position: 300}); err != nil || contents != want {
				t.Errorf("%s: got %+v, %v", name, contents, err)
			}
		} else if !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), test.says) || strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", name, err, test.says)
		}
	}
}
