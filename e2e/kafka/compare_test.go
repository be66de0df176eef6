//go:build e2e

package kafka_test

import (
	"cmp"
	"encoding/json"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// requireSame fails unless two lists have the same items, in any order.
func requireSame[Item cmp.Ordered](t testing.TB, what string, got, want []Item) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func cloneSpec(t testing.TB, spec api.Spec) (clone api.Spec) {
	t.Helper()
	text, err := json.Marshal(spec)
	harness.Must(t, err)
	harness.Must(t, json.Unmarshal(text, &clone))
	return clone
}
