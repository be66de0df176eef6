package trial

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/pack"
)

func load(t *testing.T, rest string) *pack.Package {
	t.Helper()
	text := `apiVersion: drover/v1
name: mine
version: 1.0.0
software: {versions: [3.0.0, 1.0.0, 2.0.0, 2.1.0], upgrades: [{from: "2.0", to: "2.1"}, {from: "2.1", to: "3.0"}]}
roles:
  voter: {guard: quorum, run: [vote], ports: {client: 7000}}
  single: {count: {default: 1, max: 1}, run: [serve], ports: {client: 7001}}
` + rest
	loaded, err := pack.Load(fstest.MapFS{pack.ManifestName: {Data: []byte(text)}})
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestTheDefaultManifestStartsWhereAnUpgradeCan(t *testing.T) {
	p := load(t, "links: {store: {kind: etcd}, other: {optional: true}}")
	file, err := DefaultManifest(p)
	if spec := file.Clusters["mine"]; err != nil || spec.Version != "2.0.0" || len(spec.Links) != 1 || file.Clusters[spec.Links["store"].Cluster].Kind != "etcd" {
		t.Errorf("got %+v, %v", file, err)
	}
	if to := upgradeFrom(p, "2.0.0"); to != "2.1.0" {
		t.Errorf("2.0.0 goes to %q", to)
	}
	for _, need := range []string{"links: {events: {kind: kafka}}", "settings: {required: [owner], properties: {owner: {}}}"} {
		if _, err := DefaultManifest(load(t, need)); err == nil || !strings.Contains(err.Error(), "-f FILE") {
			t.Errorf("%s gives %v", need, err)
		}
	}
}

func TestASettingIsChangedOnlyToWhatItAllows(t *testing.T) {
	for properties, want := range map[string]string{
		"a: {type: integer, default: 5, maximum: 5}":                         "a=4",
		"a: {type: integer, default: 5}, b: {default: x, examples: [x, y]}":  "b=y",
		"a: {type: boolean, default: true, change: never}, b: {default: on}": "=",
		"a: {enum: [fast, safe], default: fast}":                             "a=safe",
	} {
		if name, value := otherSetting(load(t, "settings: {properties: {"+properties+"}}"), nil); name+"="+value != want {
			t.Errorf("%s gives %s=%s, not %s", properties, name, value, want)
		}
	}
}

func TestPoolsGrowWithinTheirRolesCounts(t *testing.T) {
	status := api.Status{Nodes: []api.NodeStatus{
		{Pool: "voters", Members: []api.MemberStatus{{Role: "voter"}}},
		{Pool: "alone", Members: []api.MemberStatus{{Role: "single"}}},
	}}
	if p := load(t, ""); room(p, status, "voters") != 2 || room(p, status, "alone") != 0 {
		t.Errorf("the pools grow by %d and %d", room(p, status, "voters"), room(p, status, "alone"))
	}
}
