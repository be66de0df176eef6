package manifest

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func readRollout(text string) (api.RolloutSpec, error) {
	options := Options{Kinds: map[string]model.Rules{"etcd": nil}}
	spec, _, err := LoadRollout("-", strings.NewReader(text), options, func(name string) (string, bool) { return "hush", name != "UNSET" })
	return spec, err
}

func TestARolloutKeepsItsScalarsAndReadsItsSecrets(t *testing.T) {
	spec, err := readRollout(`apiVersion: drover/v1
rollout: etcd-3-7
select:
  include: [{kind: etcd, labels: {env: prod}}]
  exclude: [{name: "legacy-.*"}]
change: {version: v3.70, config: {mode: 0755, gone: ~}, pools: {main: {count: "5"}}, tls: {trust: [{env: CA}]}}
waves:
  - {size: 1, soak: 10m}
  - {size: 10%, approval: true}
  - {size: rest, parallel: 20}
failureBudget: 0
windows: respect
start: 2027-01-09T02:00:00Z
allow: []
notify: [{webhook: "https://hooks.example.com/drover", secret: {env: HOOK_SECRET}}]
`)
	if err != nil {
		t.Fatal(err)
	}
	change, _ := json.Marshal(spec.Change)
	const want = `{"config":{"gone":null,"mode":"0755"},"pools":{"main":{"count":5}},"tls":{"trust":[{"env":"CA","value":"aHVzaA=="}]},"version":"3.70"}`
	if string(change) != want || string(spec.Notify[0].Secret.Value) != "hush" {
		t.Errorf("got %s and %+v", change, spec)
	}
	patch, err := CheckRollout(spec, Options{Kinds: map[string]model.Rules{"etcd": nil}})
	if err != nil || patch.String() != want {
		t.Errorf("over the API it is %s, %v", patch, err)
	}
}

func TestARolloutsFaultsComeAtOnceWithTheirPlaces(t *testing.T) {
	_, err := readRollout(`apiVersion: drover/v1
rollout: Up
select: {include: [{kind: etdc, name: "*"}]}
change: {versoon: 3, maintenance: {zone: Mars/Base}}
waves: [{size: rest}, {size: 101%, soak: soon, gate: {query: up}}]
failureBudget: -1
start: tomorrow
allow: [outgae]
notify: [{webhook: "ftp://x", secret: {env: UNSET}}]
`)
	faults, _ := errors.AsType[Faults](err)
	want := []string{
		"2:1: rollout", "3:21: select.include.0.kind", "3:33: select.include.0.name", "4:10: change.versoon", "4:36: change.maintenance.zone",
		"5:10: waves.0.size", "5:24: waves.1.size", "5:36: waves.1.soak", "5:48: waves.1.gate", "6:1: failureBudget", "7:1: start", "8:9: allow.0",
		"9:11: notify.0.webhook", "9:31: notify.0.secret",
	}
	if len(faults) != len(want) {
		t.Fatalf("got %v", err)
	}
	for i, fault := range faults {
		if !strings.HasPrefix(fault.String(), "<stdin>:"+want[i]+": ") {
			t.Errorf("got %s, want %s", fault, want[i])
		}
	}
}

func TestWhatIsNoRolloutIsRefused(t *testing.T) {
	const head = "apiVersion: drover/v1\nrollout: up\nselect: {include: [{}]}\n"
	for text, words := range map[string]string{
		"":                                       "holds no rollout",
		"name: a\nclusters: {}":                  "is a manifest",
		head:                                     "change: is required",
		head + "change: {}":                      "changes nothing",
		head + "change: restart":                 "{task: restart}",
		head + "change: {task: restrat}":         `did you mean "restart"`,
		head + "change: {task: backup, a: b}":    "not both",
		head + "change: {a: b}\n---\nrollout: b": "second document",
	} {
		if _, err := readRollout(text); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAPatchMergesMapsAndReplacesSources(t *testing.T) {
	patch, err := ParsePatch(`{"source": {"path": "/opt"}, "config": {"a.b": 1.30, "c": null}, "repair": {"mode": null}, "pools": {"main": {"volumes": {"d": {}}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	spec, err := patch.Apply(api.Spec{
		Source: &api.Source{Kind: api.SourceURL, URL: "https://example.com"},
		Config: map[string]string{"c": "1", "d": "2"}, Pools: map[string]api.Pool{"main": {Count: 3}},
	})
	got, _ := json.Marshal(spec)
	if err != nil || !strings.HasSuffix(string(got), `"source":{"path":"/opt"},"config":{"a.b":"1.30","d":"2"},"pools":{"main":{"count":3,"volumes":{"d":{}}}}}`) {
		t.Errorf("got %s, %v", got, err)
	}
}
