package store

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"

	"github.com/drover/drover/api"
)

const (
	keySize = 32
	// keyIDLength is in hexadecimal digits.
	keyIDLength = 16
)

// A key is the home's master key. Each use has its own, derived from it.
type key []byte

func randomKey() []byte {
	master := make([]byte, keySize)
	rand.Read(master)
	return master
}

func (k key) derive(use string) key { return k.digest([]byte("drover " + use)) }

func (k key) digest(data []byte) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write(data)
	return mac.Sum(nil)
}

// id is stored with the secrets, to tell a wrong key from damage.
func (k key) id() string { return hex.EncodeToString(k.derive("id")[:keyIDLength/2]) }

func (k key) aead() (cipher.AEAD, error) {
	block, err := aes.NewCipher(k.derive("encryption"))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// seal binds a value to its name, so that rows cannot be swapped.
func (k key) seal(name string, value []byte) ([]byte, error) {
	aead, err := k.aead()
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, value, []byte(name)), nil
}

func (k key) open(name string, sealed []byte) ([]byte, error) {
	aead, err := k.aead()
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, nil, sealed, []byte(name))
}

// CheckKey fails if the database has secrets and the key file is missing or is not theirs.
func (s *Store) CheckKey(ctx context.Context) error {
	_, err := s.loadKey(ctx)
	return err
}

// keyInUse returns the ID of the key of the stored secrets, or nothing if there are none
// and no replica on PostgreSQL counts on it.
func (r Reader) keyInUse(ctx context.Context) (string, error) {
	id, _, err := first(ctx, r, scanValue[string], `SELECT value FROM setting WHERE name = 'key'
		AND (EXISTS (SELECT 1 FROM user_secret) OR EXISTS (SELECT 1 FROM cluster_secret)
		OR EXISTS (SELECT 1 FROM replica WHERE serves AND expires > $1))`, r.store.now().UnixMilli())
	return id, err
}

// loadKey returns nil if there is no key and nothing needs one. The file is read each time, so
// that nothing more is ever encrypted under a key that has been lost.
func (r Reader) loadKey(ctx context.Context) (key, error) {
	used, err := r.keyInUse(ctx)
	for err == nil {
		master, fault := r.store.home.readKey(used)
		if fault == nil {
			return master, nil
		}
		// The key may have been rotated between the two reads.
		was := used
		if used, err = r.keyInUse(ctx); err == nil && used == was {
			err = fault
		}
	}
	return nil, err
}

// readKey returns the key with an ID, or the first if none is needed.
func (h home) readKey(id string) (key, error) {
	text, err := os.ReadFile(h.path(keyFile))
	switch {
	case errors.Is(err, fs.ErrNotExist) && id == "":
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, h.badKey("is missing")
	case err != nil:
		return nil, h.explain(err)
	}
	keys, whole := parseKeys(text)
	switch {
	case !whole && id == "":
		return nil, api.Errorf(api.CodeFailed, "the key file %s is damaged", h.path(keyFile)).
			WithRemedy("No secret depends on it. Remove it, and Drover makes a new one.")
	case !whole:
		return nil, h.badKey("is damaged")
	case id == "":
		return keys[0], nil
	case keyWithID(keys, id) == nil:
		return nil, h.badKey("belongs to another database, or is from before or after a rotation: this one needs the key " + id)
	}
	return keyWithID(keys, id), nil
}

// parseKeys reads a key file. It has one key, or two while the first is being replaced by the second.
func parseKeys(text []byte) (keys []key, whole bool) {
	for _, field := range bytes.Fields(text) {
		master, err := hex.DecodeString(string(field))
		if err != nil || len(master) != keySize {
			return nil, false
		}
		keys = append(keys, master)
	}
	return keys, len(keys) > 0
}

func formatKeys(keys ...key) (text []byte) {
	for _, master := range keys {
		text = append(hex.AppendEncode(text, master), '\n')
	}
	return text
}

func (h home) writeKeys(keys ...key) error {
	return h.install(keyFile, func(draft string) error { return os.WriteFile(draft, formatKeys(keys...), privateFile) })
}

// writingKey creates the key if need be. The transaction keeps other processes from doing so too.
func (t *Tx) writingKey(ctx context.Context) (key, error) {
	master, err := t.loadKey(ctx)
	if err != nil {
		return nil, err
	}
	if master == nil {
		master = t.store.nextKey()
		if err := t.store.home.writeKeys(master); err != nil {
			return nil, t.store.home.explain(err)
		}
	}
	return master, t.exec(ctx, `INSERT INTO setting VALUES ('key', $1) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, master.id())
}
