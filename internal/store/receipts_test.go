package store

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

func openAt(t *testing.T, now *time.Time) *Store {
	t.Helper()
	s, err := Open(t.Context(), Options{Home: t.TempDir(), Database: testenv.Database(t), Now: func() time.Time { return *now }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestAReceiptHoldsItsKeyUntilItExpires(t *testing.T) {
	now := time.Now()
	s, ctx := openAt(t, &now), t.Context()
	add := func() error {
		return s.Update(ctx, func(tx *Tx) error { return tx.AddReceipt(ctx, "key", Receipt{Request: "r"}) })
	}
	if err := add(); err != nil {
		t.Fatal(err)
	}
	now = now.Add(ReceiptLifetime - time.Second)
	if got, _, err := s.Receipt(ctx, "key"); err != nil || got.Request != "r" || !api.HasCode(add(), api.CodeBusy) {
		t.Fatalf("within its life: %+v, %v", got, err)
	}
	now = now.Add(time.Second)
	if _, found, err := s.Receipt(ctx, "key"); err != nil || found || add() != nil {
		t.Fatalf("after its life: %v, %v", found, err)
	}
}

func TestClustersFromBeforeSummariesAreListed(t *testing.T) {
	now := time.Now()
	s, ctx := openAt(t, &now), t.Context()
	labels := map[string]string{"env": "prod"}
	record := model.Record{
		Cluster:   model.Cluster{ID: "id", Name: "old", Manifest: "m", Lifecycle: api.Failed, Target: model.Target{Spec: api.Spec{Labels: labels}}},
		Operation: &model.Operation{Operation: api.Operation{ID: "op", Cluster: "old", State: api.OperationFailed, Error: api.Errorf(api.CodeFailed, "no")}},
	}
	err := s.Update(ctx, func(tx *Tx) error {
		err := tx.Save(ctx, record, nil)
		for _, statement := range []string{`DELETE FROM summary`, `DELETE FROM facet`, `INSERT INTO unsummarized SELECT id FROM cluster`} {
			if err == nil {
				err = tx.exec(ctx, statement)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	if page, _, err := s.ClusterPage(ctx, api.ClusterQuery{Page: api.Page{Limit: 5}, Labels: labels}); err != nil || len(page) != 1 {
		t.Fatalf("the page is %v, %v", page, err)
	}
	if found, err := s.Manifests(ctx, []string{"m"}); err != nil || found[0].State != api.ManifestFailed || found[0].LastError.Operation != "op" {
		t.Fatalf("the manifest is %+v, %v", found, err)
	}
}
