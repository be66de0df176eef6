package manifest

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"
)

// validator returns a function that judges YAML as an editor would: with scalars typed.
func validator(t *testing.T) func(text string) error {
	t.Helper()
	return validatorFor(t, testOptions())
}

func validatorFor(t *testing.T, options Options) func(text string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema(options)))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:drover", document); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("urn:drover")
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) error {
		var value any
		if json.Unmarshal([]byte(text), &value) != nil {
			if err := yaml.Load([]byte(text), &value); err != nil {
				t.Fatalf("%v\nin:\n%s", err, text)
			}
		}
		return compiled.Validate(value)
	}
}

func TestSchemaAcceptsWhatLoadAccepts(t *testing.T) {
	validate := validator(t)
	all := spellings(t)
	texts := []string{all["plain"], all["quoted"], all["v and yes"], all["nulls"], all["JSON"], all["anchors"], noClustersYet}
	for _, fields := range []string{
		"source:", "source: release", "source: {path: 1, url: ~}", "update: {settle: 0, maxParallel: 3, onFailure: ~}",
		"source: {url: 'HTTPS://example.com', sha256: " + strings.Repeat("AB", 32) + "}",
		"config: {a: 1, b: true, c: 1.5, d: ''}", "metrics: {port: '2381'}", "tls: {ca: ~, trust: [{file: a, env: ~}]}",
		"pools: {main: {count: 3, zones: [1, 2], volumes: {data: }, nodes: {main-1: }}}",
	} {
		texts = append(texts, withCluster(fields))
	}
	for _, text := range texts {
		mustLoad(t, text)
		if err := validate(text); err != nil {
			t.Errorf("%v\nin:\n%s", err, text)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		data, err := json.Marshal(anyManifest(t))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := load(string(data)); err != nil {
			t.Fatal(err)
		}
		if err := validate(string(data)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestSchemaRefusesWhatItCanTell(t *testing.T) {
	validate := validator(t)
	texts := []string{header, header + "clusters:\n", noClustersYet + "other: 1\n", document("Shop", "a"), document("shop", "A")}
	for _, slip := range slips() {
		if !slip.beyondSchema {
			texts = append(texts, withCluster(slip.fields))
		}
	}
	for _, text := range texts {
		if validate(text) == nil {
			t.Errorf("the schema accepts:\n%s", text)
		}
	}
}
