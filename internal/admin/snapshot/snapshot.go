// Package snapshot reads and writes backups of Drover's own database.
//
// One is gzipped lines of JSON: a header, each table with its rows after it, and the SHA-256 of
// all that. It knows no table and no kind of database.
package snapshot

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"

	"github.com/drover/drover/api"
)

// format rises with any change that an older Drover would misread.
const format = 1

// A Header comes first.
type Header struct {
	Format int `json:"drover"`
	api.Snapshot
	// Key is the text of a key file, if HasKey is set.
	Key string `json:"key,omitempty"`
}

// A Sink takes tables. The values of a row are those of database/sql: nil, bool, int64, float64,
// string or []byte.
type Sink interface {
	Table(name string, columns []string) error
	Row(values []any) error
}

// A line after the header has one of Table, Row and SHA256.
type line struct {
	Table   string   `json:"table,omitempty"`
	Columns []string `json:"columns,omitempty"`
	Row     []cell   `json:"row,omitempty"`
	SHA256  string   `json:"sha256,omitempty"`
}

// A Writer is a Sink that makes a snapshot.
type Writer struct {
	zip   *gzip.Writer
	sum   hash.Hash
	lines *json.Encoder
}

// NewWriter writes the header.
func NewWriter(to io.Writer, header Header) (*Writer, error) {
	w := &Writer{zip: gzip.NewWriter(to), sum: sha256.New()}
	w.lines = json.NewEncoder(io.MultiWriter(w.zip, w.sum))
	w.lines.SetEscapeHTML(false)
	header.Format = format
	return w, w.lines.Encode(header)
}

// Table implements Sink.
func (w *Writer) Table(name string, columns []string) error {
	return w.lines.Encode(line{Table: name, Columns: columns})
}

// Row implements Sink.
func (w *Writer) Row(values []any) error {
	row := make([]cell, len(values))
	for i, value := range values {
		row[i] = cell{value}
	}
	return w.lines.Encode(line{Row: row})
}

// Close writes the checksum, without which the snapshot counts as cut short.
func (w *Writer) Close() error {
	if err := w.lines.Encode(line{SHA256: hex.EncodeToString(w.sum.Sum(nil))}); err != nil {
		return err
	}
	return w.zip.Close()
}

// A Reader has read a snapshot's header. Nothing of it is proven until Copy has succeeded.
type Reader struct {
	Header
	lines *bufio.Reader
	sum   hash.Hash
}

// NewReader fails with api.CodeInvalid for anything but a snapshot.
func NewReader(from io.Reader) (*Reader, error) {
	foreign := api.Errorf(api.CodeInvalid, "the file is no backup of Drover's database, or its start is damaged").
		WithRemedy("drover admin backup makes one. For a cluster's data, see drover backup import.")
	zip, err := gzip.NewReader(from)
	if err != nil {
		return nil, foreign
	}
	r := &Reader{lines: bufio.NewReader(zip), sum: sha256.New()}
	text, err := r.lines.ReadSlice('\n')
	if err != nil || json.Unmarshal(text, &r.Header) != nil || r.Format < 1 {
		return nil, foreign
	}
	if r.Format > format {
		return nil, TooNew("format", r.Format, format)
	}
	r.sum.Write(text)
	return r, nil
}

// TooNew refuses a snapshot from a later version.
func TooNew(part string, found, known int) error {
	return api.Errorf(api.CodeInvalid, "the backup was written by a newer Drover: its %s is version %d, and this Drover's is %d", part, found, known).
		WithRemedy("Use that version or a later one. Nothing was changed.")
}

// Damaged refuses a snapshot that is not as it was written.
func Damaged(how string) error {
	return api.Errorf(api.CodeInvalid, "the backup is damaged: %s", how).WithRemedy("Use another copy, or an earlier backup. Nothing was changed.")
}

// Copy gives the sink all tables, and then checks the checksum. With a nil sink it only checks.
func (r *Reader) Copy(to Sink) error {
	width := 0
	for {
		text, err := r.lines.ReadBytes('\n')
		if err != nil {
			return unreadable(err)
		}
		var next line
		if json.Unmarshal(text, &next) != nil {
			return Damaged("a line cannot be read")
		}
		switch {
		case next.SHA256 != "":
			return r.finish(next.SHA256)
		case next.Table == "" && (width == 0 || len(next.Row) != width):
			return Damaged("a row does not fit its table")
		case next.Table != "":
			if width = len(next.Columns); to != nil {
				err = to.Table(next.Table, next.Columns)
			}
		case to != nil:
			err = to.Row(valuesOf(next.Row))
		}
		if err != nil {
			return err
		}
		r.sum.Write(text)
	}
}

func (r *Reader) finish(checksum string) error {
	if checksum != hex.EncodeToString(r.sum.Sum(nil)) {
		return Damaged("it does not have the checksum that it was written with")
	}
	switch _, err := r.lines.ReadByte(); {
	case err == nil:
		return Damaged("it goes on after its end")
	case !errors.Is(err, io.EOF):
		return unreadable(err)
	}
	return nil
}

func unreadable(err error) error {
	if _, explained := errors.AsType[*api.Error](err); explained {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Damaged("it is cut short")
	}
	return Damaged(err.Error())
}

// Verify reads a whole snapshot, and describes it if it is sound.
func Verify(from io.Reader) (api.Snapshot, error) {
	r, err := NewReader(from)
	if err != nil {
		return api.Snapshot{}, err
	}
	return r.Snapshot, r.Copy(nil)
}
