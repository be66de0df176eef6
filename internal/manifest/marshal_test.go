package manifest

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/testenv"
)

// tricky draws text that YAML likes to take for something else.
func tricky() *rapid.Generator[string] {
	pieces := rapid.SampledFrom([]string{
		"1.30", "no", "y", "0755", "1e3", "null", "~", "<<", "-", "---", "...", "%", ": ", " #", "*a", "&a", "!x", "|", "{", "]", ",",
		"'", `"`, `\`, " ", "\t", "\n", "\r", "\u0085", "\u2028", "\ufeff", "2026-01-02", ".inf", strings.Repeat("long", 300),
	})
	return rapid.Map(rapid.SliceOfN(rapid.OneOf(pieces, pieces, rapid.String()), 0, 3), func(parts []string) string {
		return strings.ReplaceAll(strings.Join(parts, ""), "\x00", "")
	})
}

func one[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

// some draws a map that is nil if it is empty.
func some[V any](t *rapid.T, keys *rapid.Generator[string], values *rapid.Generator[V]) map[string]V {
	if drawn := rapid.MapOfN(keys, values, 0, 3).Draw(t, "map"); len(drawn) > 0 {
		return drawn
	}
	return nil
}

func anyName() *rapid.Generator[string] {
	return rapid.OneOf(rapid.SampledFrom([]string{"no", "null", "007", "1e3", "true"}), rapid.StringMatching(`[a-z0-9](-?[a-z0-9]){0,4}`))
}

func anySettings(t *rapid.T) map[string]string {
	return some(t, tricky().Filter(func(key string) bool { return key != "" }), tricky())
}

func anyPool(t *rapid.T) api.Pool {
	return api.Pool{
		Count: rapid.IntRange(1, 1000).Draw(t, "count"), Provider: one(t, "", "local"),
		Roles: one(t, nil, []string{tricky().Draw(t, "role")}), Zones: one(t, nil, []string{"1", "no", "eu-1a"}),
		Config: anySettings(t), Env: some(t, rapid.StringMatching(`[A-Z_]{1,5}`), tricky()),
		Volumes: some(t, anyName(), rapid.SampledFrom([]api.Volume{{}, {Path: "/mnt/a b"}})),
	}
}

func anySpec(t *rapid.T) api.Spec {
	spec := api.Spec{
		Kind: "etcd", Version: one(t, "3.6.17", "3.30", "3.0"), Protect: one(t, true, false),
		Source: one(t, nil, &api.Source{Kind: api.SourceRelease}, &api.Source{Kind: api.SourcePath, Path: "/opt/my etcd"},
			&api.Source{Kind: api.SourceURL, URL: "https://example.com/a?b=c#d", SHA256: strings.Repeat("01", 32)}),
		Labels: anySettings(t), Config: anySettings(t),
		Update: api.Update{
			Settle: one[api.Duration](t, "", "0", "1h30m", "1.5s", "7d"), MaxParallel: one[api.Share](t, "", "2", "10%"),
			OnFailure: one(t, "", api.OnFailurePause),
		},
		Repair:  one(t, nil, &api.Repair{}, &api.Repair{Mode: "off", After: "10m"}),
		Metrics: one(t, nil, &api.Metrics{Port: 2381}),
		TLS: one(t, nil, &api.TLS{}, &api.TLS{
			CA:    &api.CA{Cert: &api.Secret{File: "/etc/ca.crt"}, Key: &api.Secret{Env: "NO"}},
			Trust: []*api.Secret{{Env: "OLD"}}, Names: []string{"*.example.com", "2001:db8::1", "192.0.2.1"},
		}),
		Maintenance: one(t, nil, &api.Maintenance{Zone: "Europe/Berlin", Windows: []api.Window{
			{Days: []string{"sat", "sun"}, Start: "02:00", Duration: "4h"}, {Start: "23:30", Duration: "1d"},
		}}),
		Pools: some(t, anyName(), rapid.Custom(anyPool)),
	}
	for name, pool := range inOrder(spec.Pools) {
		pool.Nodes = one(t, nil, map[string]api.Tuning{name + "-12": {Config: anySettings(t)}})
		spec.Pools[name] = pool
	}
	return spec
}

func anyManifest(t *rapid.T) api.Manifest {
	return api.Manifest{
		APIVersion: api.Version, Name: anyName().Draw(t, "name"),
		Providers: some(t, anyName(), rapid.Just(api.Provider{Kind: "local"})),
		Clusters:  rapid.MapOfN(anyName(), rapid.Custom(anySpec), 0, 2).Draw(t, "clusters"),
	}
}

func roundTrip(manifest api.Manifest) error {
	data, err := Marshal(manifest)
	if err != nil {
		return err
	}
	loaded, err := load(string(data))
	if err != nil {
		return fmt.Errorf("%w\nin:\n%s", err, data)
	}
	if !reflect.DeepEqual(loaded.Manifests, []api.Manifest{manifest}) {
		return fmt.Errorf("got  %#v\nwant %#v\nfrom:\n%s", loaded.Manifests[0], manifest, data)
	}
	return nil
}

func TestMarshalRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if err := roundTrip(anyManifest(t)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestMarshalIsReadableAndHoldsNoSecret(t *testing.T) {
	data, err := Marshal(api.Manifest{APIVersion: api.Version, Name: "shop", Clusters: map[string]api.Spec{"coord": {
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry},
		Config: map[string]string{"b": "no", "a": "1.30"}, Labels: map[string]string{},
		TLS:   &api.TLS{CA: &api.CA{Cert: &api.Secret{File: "/ca.crt", Value: []byte("pem"), Ref: "r1"}, Key: &api.Secret{Ref: "r2"}}},
		Pools: map[string]api.Pool{"main": {Count: 0, Zones: []string{"a", "b"}}},
	}}})
	wantEqual(t, err, nil)
	wantEqual(t, string(data), withCluster(`source: registry
config:
  a: "1.30"
  b: "no"
tls:
  ca:
    cert:
      file: /ca.crt
    key:
      env: SECRET_COORD_TLS_CA_KEY
pools:
  main:
    count: 0
    zones: [a, b]`))
}

func FuzzLoad(f *testing.F) {
	testenv.Seed(f, withCluster("pools: {main: {count: 3, zones: [a], nodes: {main-1: {config: {a: 0755}}}}}\ntls: {trust: [{file: a}]}"))
	testenv.Seed(f, header+"x-a: &a {kind: etcd, version: v3.6}\nclusters:\n  a: *a\n  b:\n    <<: [*a]\n    config:\n      k: |\n        x\n")
	testenv.Seed(f, document("a", "b")+"---\r\n"+document("a", "c"))
	testenv.Seed(f, inJSON(`[1.0, null, {"\ud83d\ude00": true}]`))
	testenv.Seed(f, "\xff\xfea\x00:\x00 \x00&\x00")
	f.Fuzz(func(t *testing.T, text string) {
		loaded, err := load(text)
		if err != nil {
			faults, _ := errors.AsType[Faults](err)
			if len(faults) == 0 || faults[0].Line < 1 || faults[0].Column < 1 || strings.Count(err.Error(), "\n") != len(faults)-1 {
				t.Fatalf("want placed faults, one a line; got %v", err)
			}
			return
		}
		for _, manifest := range loaded.Manifests {
			if err := roundTrip(manifest); err != nil {
				t.Fatal(err)
			}
		}
	})
}
