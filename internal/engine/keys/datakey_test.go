package keys

import (
	"bytes"
	"crypto/x509"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openStore(t *testing.T) *store.Store {
	db := must(store.Open(t.Context(), store.Options{Home: t.TempDir()}))
	t.Cleanup(func() { db.Close() })
	return db
}

func newCluster(t *testing.T, db *store.Store, name string) (*Ring, model.Cluster, *model.View) {
	ca := model.Authority{Generation: 1}
	cluster := model.Cluster{ID: store.NewID(), Name: name, Target: model.Target{
		Serial: 1, Revision: 1, Trust: model.Trust{Signer: ca, Trusted: []model.Authority{ca}},
	}}
	if err := db.Update(t.Context(), func(tx *store.Tx) error { return tx.Save(t.Context(), model.Record{Cluster: cluster}, nil) }); err != nil {
		t.Fatal(err)
	}
	return NewRing(db, cluster.ID, name, time.Now), cluster, &model.View{ID: cluster.ID, Name: name, Target: cluster.Target}
}

func TestAKeyGoesWithItsBackupIntoAnotherCluster(t *testing.T) {
	ctx, db := t.Context(), openStore(t)
	key := model.Key{Name: "secrets", Kind: model.CipherKey}
	ring, cluster, view := newCluster(t, db, "old")
	original := must(ring.EnsureKey(ctx, view, key))
	for id, keys := range map[string]map[string][]byte{"taken": must(ring.DataKeys(ctx, cluster)), "imported": nil} {
		backup := store.Backup{Backup: api.Backup{ID: id}}
		if err := db.Update(ctx, func(tx *store.Tx) error { return tx.AddBackup(ctx, backup, keys) }); err != nil {
			t.Fatal(err)
		}
	}
	if err := db.Update(ctx, func(tx *store.Tx) error { return tx.Forget(ctx, cluster.ID) }); err != nil {
		t.Fatal(err)
	}

	ring, _, view = newCluster(t, db, "new")
	own := must(ring.EnsureKey(ctx, view, key))
	if bytes.Equal(own, original) {
		t.Fatal("two clusters have one key")
	}
	for backup, want := range map[string][]byte{"taken": original, "imported": own} {
		if key.Backup = backup; !bytes.Equal(must(ring.EnsureKey(ctx, view, key)), want) {
			t.Errorf("the data of the %s backup got another key", backup)
		}
	}
	if text := must(ring.Redactor(ctx, view)).Text(string(original)); text != hidden {
		t.Errorf("the key shows as %q", text)
	}
}

func TestASeparateCAAcceptsNoClientOfTheMainOne(t *testing.T) {
	ctx := t.Context()
	ring, _, view := newCluster(t, openStore(t), "c")
	must(ring.EnsureCA(ctx, view.Target.Trust.Signer))
	must(ring.EnsureCA(ctx, view.Target.Trust.For("etcd").Signer))
	identity := driver.Identity{CommonName: "admin", Groups: []string{"masters"}, Lifetime: time.Hour}
	main, separate := must(ring.TLS(ctx, view, "", identity)), must(ring.TLS(ctx, view, "etcd", identity))
	leaf := main.Certificates[0].Leaf
	accepts := func(roots *x509.CertPool) bool {
		_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
		return err == nil
	}
	if !accepts(main.RootCAs) || accepts(separate.RootCAs) {
		t.Errorf("the main CA accepts it: %v; the separate one: %v", accepts(main.RootCAs), accepts(separate.RootCAs))
	}
	if !slices.Equal(leaf.Subject.Organization, identity.Groups) || time.Until(leaf.NotAfter) > time.Hour {
		t.Errorf("groups %v, good until %v", leaf.Subject.Organization, leaf.NotAfter)
	}
}
