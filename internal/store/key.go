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

const keySize = 32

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
func (k key) id() string { return hex.EncodeToString(k.derive("id")[:8]) }

func (k key) ref(value []byte) string { return hex.EncodeToString(k.derive("ref").digest(value)[:16]) }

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

// keyInUse returns the ID of the key of the stored secrets, or nothing if there are none.
func (r Reader) keyInUse(ctx context.Context) (string, error) {
	id, _, err := first(ctx, r, scanValue[string], `SELECT value FROM setting WHERE name = 'key'
		AND (EXISTS (SELECT 1 FROM user_secret) OR EXISTS (SELECT 1 FROM cluster_secret))`)
	return id, err
}

// loadKey returns nil if there is no key and nothing needs one. The file is read each time, so
// that nothing more is ever encrypted under a key that has been lost.
func (r Reader) loadKey(ctx context.Context) (key, error) {
	home := r.store.home
	used, err := r.keyInUse(ctx)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(home.path(keyFile))
	switch {
	case errors.Is(err, fs.ErrNotExist) && used == "":
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, home.badKey("is missing")
	case err != nil:
		return nil, home.explain(err)
	}
	master, err := hex.DecodeString(string(bytes.TrimSpace(text)))
	malformed := err != nil || len(master) != keySize
	switch {
	case malformed && used == "":
		return nil, api.Errorf(api.CodeFailed, "the key file %s is damaged", home.path(keyFile)).
			WithRemedy("No secret depends on it. Remove it, and Drover makes a new one.")
	case malformed:
		return nil, home.badKey("is damaged")
	case used != "" && used != key(master).id():
		return nil, home.badKey("belongs to another database")
	}
	return master, nil
}

// writingKey creates the key if need be. The transaction keeps other processes from doing so too.
func (t *Tx) writingKey(ctx context.Context) (key, error) {
	master, err := t.loadKey(ctx)
	if err != nil {
		return nil, err
	}
	if master == nil {
		master = t.store.nextKey()
		err := t.store.home.install(keyFile, func(draft string) error {
			return os.WriteFile(draft, []byte(hex.EncodeToString(master)+"\n"), privateFile)
		})
		if err != nil {
			return nil, t.store.home.explain(err)
		}
	}
	return master, t.exec(ctx, `INSERT INTO setting VALUES ('key', $1) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, master.id())
}
