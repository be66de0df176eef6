package store

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func trusting(record model.Record, secret api.Secret) model.Record {
	record.Cluster.Target.Spec.TLS = &api.TLS{Trust: []*api.Secret{&secret}}
	return record
}

func saveWithSecret(t *testing.T, s *Store, record model.Record, value string) (saved model.Record, ref string) {
	t.Helper()
	must(t, s.Update(t.Context(), func(tx *Tx) error {
		ref = ok(tx.PutSecret(t.Context(), []byte(value)))
		saved = trusting(record, api.Secret{Ref: ref})
		return tx.Save(t.Context(), saved, nil)
	}))
	return saved, ref
}

func fresh() ([]byte, error) { return []byte("generated " + NewID()), nil }

func onDisk(home, text string) bool {
	for _, entry := range ok(os.ReadDir(home)) {
		if strings.Contains(read(filepath.Join(home, entry.Name())), text) {
			return true
		}
	}
	return false
}

func TestSecretsAreEncryptedAndErased(t *testing.T) {
	ctx, home := t.Context(), sqliteHome(t)
	s := open(t, home)
	planned := ok(s.SecretRef(ctx, []byte("the user's own")))
	record, ref := saveWithSecret(t, s, newRecord("coord"), "the user's own")
	equal(t, ref, planned)
	equal(t, string(ok(s.Secret(ctx, ref))), "the user's own")
	if ok(open(t, newHome(t)).SecretRef(ctx, []byte("the user's own"))) == ref {
		t.Fatal("a ref does not depend on the key")
	}
	ok(s.ClusterSecret(ctx, record.Cluster.ID, "ca", fresh))
	sealed := ok(list(ctx, s.Reader, scanValue[string], `SELECT data FROM user_secret UNION SELECT data FROM cluster_secret`))
	must(t, s.Close())
	equal(t, []bool{onDisk(home, "user's own"), onDisk(home, "generated"), onDisk(home, sealed[0])}, []bool{false, false, true})

	s = open(t, home)
	forget(t, s, record)
	_, err := s.ClusterSecret(ctx, record.Cluster.ID, "ca", fresh)
	refused(t, err, api.CodeNotFound)
	must(t, s.Close())
	equal(t, onDisk(home, sealed[0]) || onDisk(home, sealed[1]), false)
}

func TestUserSecretLastsWhileAnythingRefersToIt(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	a, ref := saveWithSecret(t, s, newRecord("a"), "shared")
	b, _ := saveWithSecret(t, s, newRecord("b"), "shared")
	forget(t, s, a)
	spec := b.Cluster.Target.Spec
	b.Cluster.Target.Revision++
	saveWithSecret(t, s, b, "newer")
	ok(s.Secret(ctx, ref))
	must(t, addBackup(ctx, s, Backup{Backup: api.Backup{ID: "backup"}, Spec: &spec}))
	forget(t, s, b)
	ok(s.Secret(ctx, ref))
	must(t, s.DeleteBackup(ctx, "backup"))
	_, err := s.Secret(ctx, ref)
	refused(t, err, api.CodeNotFound)
	refused(t, s.DeleteBackup(ctx, "backup"), api.CodeNotFound)
}

func TestSpecHoldsOnlyRefsThatResolve(t *testing.T) {
	s := open(t, newHome(t))
	refused(t, trySave(t, s, trusting(newRecord("a"), api.Secret{Ref: "unknown"})), api.CodeStale)
	refused(t, trySave(t, s, trusting(newRecord("a"), api.Secret{Value: []byte("clear")})), api.CodeInternal, "tls.trust.0")
	equal(t, len(ok(s.AllRecords(t.Context()))), 0)
}

func TestRacersGetOneClusterSecret(t *testing.T) {
	home := newHome(t)
	id := save(t, open(t, home), newRecord("coord")).Cluster.ID
	values := make([][]byte, 4)
	var creating, racers sync.WaitGroup
	creating.Add(len(values))
	for i := range values {
		s := open(t, home)
		racers.Go(func() {
			values[i] = ok(s.ClusterSecret(t.Context(), id, "ca", func() ([]byte, error) {
				creating.Done()
				creating.Wait()
				return fresh()
			}))
		})
	}
	racers.Wait()
	for _, value := range values {
		equal(t, value, ok(open(t, home).ClusterSecret(t.Context(), id, "ca", nil)))
	}
}

func TestSecretIsBoundToItsName(t *testing.T) {
	s := open(t, newHome(t))
	id := save(t, s, newRecord("coord")).Cluster.ID
	ok(s.ClusterSecret(t.Context(), id, "ca", fresh))
	ok(s.DB().Exec(`UPDATE cluster_secret SET name = 'other'`))
	_, err := s.ClusterSecret(t.Context(), id, "other", fresh)
	refused(t, err, api.CodeFailed, "damaged")
}

func TestLostKeyIsNeverReplaced(t *testing.T) {
	for how, text := range map[string]string{"is missing": "", "is damaged": "abc", "another database": hex.EncodeToString(randomKey())} {
		t.Run(how, func(t *testing.T) {
			ctx, s := t.Context(), open(t, newHome(t))
			record, ref := saveWithSecret(t, s, newRecord("coord"), "value")
			path := s.home.path(keyFile)
			original := read(path)
			must(t, os.Remove(path))
			if text != "" {
				must(t, os.WriteFile(path, []byte(text), privateFile))
			}
			must(t, s.Prepare(ctx))
			_, reading := s.Secret(ctx, ref)
			_, naming := s.SecretRef(ctx, nil)
			_, creating := s.ClusterSecret(ctx, record.Cluster.ID, "ca", fresh)
			for _, err := range []error{s.CheckKey(ctx), reading, naming, creating} {
				refused(t, err, api.CodeFailed, path, how)
			}
			after, _ := os.ReadFile(path)
			equal(t, string(after), text)
			ok(s.Record(ctx, "coord"))

			must(t, os.WriteFile(path, []byte(original), privateFile))
			equal(t, string(ok(s.Secret(ctx, ref))), "value")
		})
	}
}

func TestNewKeyFollowsTheLastSecret(t *testing.T) {
	home := newHome(t)
	s := open(t, home)
	record, _ := saveWithSecret(t, s, newRecord("coord"), "value")
	must(t, os.Remove(s.home.path(keyFile)))
	forget(t, s, record)
	s = open(t, home)
	_, ref := saveWithSecret(t, s, newRecord("coord"), "value")
	equal(t, string(ok(s.Secret(t.Context(), ref))), "value")
}
