package store

import (
	"context"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/drover/drover/api"
)

// retiredDir holds the keys that rotations replaced, each named by its ID.
const retiredDir = "retired-keys"

// A heritage is what a key takes over from its forerunners. It is stored sealed under that key.
type heritage struct {
	// Refs never changes, since refs are in specs and in the digests of bundles.
	Refs key `json:"refs"`
	// Dossiers opens those on machines, by the ID of the key that they were sealed under.
	Dossiers map[string]key `json:"dossiers"`
}

func heritageName(master key) string { return "heritage/" + master.id() }

func (r Reader) heritage(ctx context.Context, master key) (heritage, error) {
	held := heritage{Refs: master.derive("ref"), Dossiers: map[string]key{}}
	text, found, err := first(ctx, r, scanValue[string], `SELECT value FROM setting WHERE name = $1`, heritageName(master))
	if err != nil || !found {
		return held, err
	}
	sealed, _ := hex.DecodeString(text)
	data, err := master.open(heritageName(master), sealed)
	if err != nil || json.Unmarshal(data, &held) != nil {
		return held, r.store.home.damaged("what its key took over from the one before fails its integrity check")
	}
	return held, nil
}

// ref names a user's secret.
func (r Reader) ref(ctx context.Context, master key, value []byte) (string, error) {
	held, err := r.heritage(ctx, master)
	return hex.EncodeToString(held.Refs.digest(value)[:16]), err
}

// RotateKey encrypts every secret under a new key, which is random unless its file's text is given.
//
// The key file holds both keys until the database has changed, so a crash at any instant leaves
// the two in step. Other processes on this home carry on.
func (s *Store) RotateKey(ctx context.Context, given []byte) (api.Rotation, error) {
	next := key(randomKey())
	if given != nil {
		keys, ok := parseKeys(given)
		if !ok {
			return api.Rotation{}, errNoKey()
		}
		next = keys[0]
	}
	if err := s.checkExists(ctx); err != nil {
		return api.Rotation{}, err
	}
	rotation := api.Rotation{KeyID: next.id(), KeyFile: s.home.path(keyFile)}
	err := s.Update(ctx, func(tx *Tx) error {
		if err := tx.checkKeyIsShared(ctx); err != nil {
			return err
		}
		former, err := tx.writingKey(ctx)
		if err != nil {
			return err
		}
		if former.id() == next.id() {
			return api.Errorf(api.CodeInvalid, "the key %s is already the one in use", next.id())
		}
		rotation.FormerID, rotation.FormerFile = former.id(), s.home.retiredPath(former.id())
		if err = s.home.retire(former); err == nil {
			err = s.home.writeKeys(former, next)
		}
		if err != nil {
			return s.home.explain(err)
		}
		tx.copyDue = true
		rotation.Secrets, err = tx.reseal(ctx, former, next)
		return err
	})
	if err != nil {
		return api.Rotation{}, err
	}
	return rotation, s.Update(ctx, func(tx *Tx) error {
		master, err := tx.writingKey(ctx)
		if err != nil {
			return err
		}
		return s.home.explain(s.home.writeKeys(master))
	})
}

// checkKeyIsShared refuses while a process runs that reads another copy of the key file.
func (t *Tx) checkKeyIsShared(ctx context.Context) error {
	if t.store.postgres == nil {
		return nil
	}
	mine, err := t.store.home.identity()
	if err != nil {
		return err
	}
	return t.checkHome(ctx, `SELECT home FROM replica WHERE home NOT LIKE $1 AND expires > `+databaseNow+` LIMIT 1`, mine, func(mine home, other string) error {
		return api.Errorf(api.CodeBusy, "a replica with the home %s is running, and would lack the new key, so nothing was changed", other).
			WithRemedy("Stop the replicas with other homes, rotate the key, copy %s to their homes, and start them.", mine.path(keyFile))
	})
}

func errNoKey() error {
	return api.Errorf(api.CodeInvalid, "the file does not hold a key, which is %d hexadecimal digits", 2*keySize)
}

// reseal moves all secrets from one key to another, and returns how many there are.
func (t *Tx) reseal(ctx context.Context, from, to key) (int, error) {
	type row struct {
		owner, name string
		data        []byte
	}
	rows, err := list(ctx, t.Reader, func(rows *sql.Rows) (r row, err error) {
		err = rows.Scan(&r.owner, &r.name, &r.data)
		return r, err
	}, `SELECT cluster_id, name, data FROM cluster_secret UNION ALL SELECT '', ref, data FROM user_secret`)
	if err != nil {
		return 0, err
	}
	for _, r := range rows {
		name, query, args := userSecretName(r.name), `UPDATE user_secret SET data = $2 WHERE ref = $1`, []any{r.name}
		if r.owner != "" {
			name, args = clusterSecretName(r.owner, r.name), []any{r.owner, r.name}
			query = `UPDATE cluster_secret SET data = $3 WHERE cluster_id = $1 AND name = $2`
		}
		value, err := from.open(name, r.data)
		if err != nil {
			return 0, t.store.home.damaged("a secret fails its integrity check")
		}
		if value, err = to.seal(name, value); err != nil {
			return 0, err
		}
		if err := t.exec(ctx, query, append(args, value)...); err != nil {
			return 0, err
		}
	}
	return len(rows), t.bequeath(ctx, from, to)
}

// bequeath leaves the forerunner's own heritage, which a reader may be about to ask for.
func (t *Tx) bequeath(ctx context.Context, from, to key) error {
	held, err := t.heritage(ctx, from)
	if err != nil {
		return err
	}
	held.Dossiers[from.id()] = from.derive(dossierUse)
	sealed, err := to.seal(heritageName(to), []byte(toJSON(held)))
	if err != nil {
		return err
	}
	return t.exec(ctx, `INSERT INTO setting VALUES ($1, $2), ('key', $3) ON CONFLICT (name) DO UPDATE SET value = excluded.value`,
		heritageName(to), hex.EncodeToString(sealed), to.id())
}

func (h home) retiredPath(id string) string { return h.path(retiredDir, id+".key") }

func (h home) retire(former key) error {
	if err := os.MkdirAll(h.path(retiredDir), privateDir); err != nil {
		return err
	}
	return home(h.path(retiredDir)).install(filepath.Base(h.retiredPath(former.id())), func(draft string) error {
		return os.WriteFile(draft, formatKeys(former), privateFile)
	})
}

// findKey returns nil unless the key with this ID is in the home, in use or retired, or in one of the texts.
func (h home) findKey(id string, texts ...[]byte) key {
	for _, path := range []string{h.path(keyFile), h.retiredPath(filepath.Base(id))} {
		text, _ := os.ReadFile(path) // The caller says which key is lacking.
		texts = append(texts, text)
	}
	for _, text := range texts {
		keys, _ := parseKeys(text)
		if found := keyWithID(keys, id); found != nil {
			return found
		}
	}
	return nil
}

// presentKeys returns none if the home has no key file.
func (h home) presentKeys() ([]key, error) {
	text, err := os.ReadFile(h.path(keyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	keys, ok := parseKeys(text)
	if err == nil && !ok {
		err = api.Errorf(api.CodeFailed, "the key file %s is damaged", h.path(keyFile)).WithRemedy("Move it away, or put a good copy there.")
	}
	return keys, h.explain(err)
}

func keyWithID(keys []key, id string) key {
	if at := slices.IndexFunc(keys, func(k key) bool { return k.id() == id }); at >= 0 {
		return keys[at]
	}
	return nil
}
