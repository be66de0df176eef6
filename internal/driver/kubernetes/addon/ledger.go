package addon

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

const (
	ledgerPath  = "/api/v1/namespaces/kube-system/configmaps"
	ledgerLabel = "drover-ledger"
	ledgerKey   = "ledger"
)

// A ledger lists the objects of one set.
type ledger struct {
	ID string `json:"id"`
	// Digest is the resource's, once all of it is applied.
	Digest  string  `json:"digest,omitempty"`
	Entries []entry `json:"entries"`
}

type entry struct {
	kube.Ref
	// Found marks an object that was there before any set declared it, and so is never deleted.
	Found bool `json:"found,omitempty"`
	// Dropped marks one that the set no longer declares.
	Dropped bool `json:"dropped,omitempty"`
	// Fields fingerprints which of its fields are the set's. An edit takes a field away.
	Fields string `json:"fields,omitempty"`
}

// managerOf names a set's field manager, and its ledger.
func managerOf(id string) string { return "drover-" + strings.ReplaceAll(id, "/", "-") }

func fieldsOf(meta kube.Meta, id string) string {
	for _, managed := range meta.ManagedFields {
		if managed.Manager == managerOf(id) && managed.Operation == "Apply" {
			return model.Digest(managed.FieldsV1)
		}
	}
	return ""
}

func (l ledger) find(ref kube.Ref) int {
	return slices.IndexFunc(l.Entries, func(e entry) bool { return identify(e.Ref) == identify(ref) })
}

// dropped names the objects that wait for consent to be deleted.
func (l ledger) dropped() string {
	var names []string
	for _, e := range l.Entries {
		if e.Dropped {
			names = append(names, e.String())
		}
	}
	return strings.Join(names, ", ")
}

// readLedgers returns them by resource ID.
func readLedgers(ctx context.Context, client *kube.Client) (map[string]ledger, error) {
	type configMap struct {
		kube.Meta `json:"metadata"`
		Data      map[string]string
	}
	items, err := kube.List[configMap](ctx, client, ledgerPath+"?labelSelector="+ledgerLabel)
	if err != nil {
		return nil, err
	}
	ledgers := map[string]ledger{}
	for _, item := range items {
		var l ledger
		// One that cannot be read is as good as lost: its set is applied again, and prunes nothing.
		if json.Unmarshal([]byte(item.Data[ledgerKey]), &l) == nil && item.Name == managerOf(l.ID) {
			ledgers[l.ID] = l
		}
	}
	return ledgers, nil
}

func (l ledger) write(ctx context.Context, client *kube.Client) error {
	text, _ := json.Marshal(l) // It is plain data.
	_, err := client.Apply(ctx, "drover", kube.Object{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": kube.Object{"namespace": "kube-system", "name": managerOf(l.ID), "labels": kube.Object{ledgerLabel: "true"}},
		"data":     kube.Object{ledgerKey: string(text)},
	})
	if kube.IsNotFound(err) {
		return model.NotYetf("the API server has yet to make the namespace kube-system")
	}
	if err != nil {
		return fmt.Errorf("listing the objects of %s: %w", l.ID, api.AsError(err))
	}
	return nil
}
