package fleet

import (
	"context"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fleet/outbox"
	"github.com/drover/drover/internal/store"
)

func webhookPath(index int) string { return "notify." + strconv.Itoa(index) + ".webhook" }

func gatePath(wave int) string { return "waves." + strconv.Itoa(wave) + ".gate" }

// addressesOf returns the URLs of a spec's webhooks and gates, by path. Changing one changes the spec.
func addressesOf(spec api.RolloutSpec) map[string]*string {
	found := map[string]*string{}
	for i := range spec.Notify {
		found[webhookPath(i)] = &spec.Notify[i].URL
	}
	for i, wave := range spec.Waves {
		if wave.Gate != nil {
			found[gatePath(i)] = addressOf(wave.Gate)
		}
	}
	return found
}

func addressOf(gate *api.Gate) *string {
	if gate.URL == "" {
		return &gate.Prometheus
	}
	return &gate.URL
}

// sealAddresses stores as secrets the URLs that are not yet, and leaves their origins in the spec.
func sealAddresses(ctx context.Context, tx *store.Tx, stored *store.RolloutOrder) (err error) {
	refs := map[string]string{}
	for path, address := range addressesOf(stored.Spec) {
		if refs[path] = stored.Addresses[path]; refs[path] != "" {
			continue
		}
		if refs[path], err = tx.PutSecret(ctx, []byte(*address)); err != nil {
			return err
		}
		*address = outbox.Origin(*address)
	}
	stored.Addresses = refs
	return nil
}
