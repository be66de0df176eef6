package course

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestSelection(t *testing.T) {
	cluster := &model.Cluster{Name: "legacy-db", Project: "shop", Target: model.Target{
		Spec:      api.Spec{Kind: "etcd", Version: "3.6.17", Labels: map[string]string{"env": "prod", "team": "a"}},
		Providers: map[string]api.Provider{"rack": {Kind: "ssh"}},
		Nodes:     []model.Node{{Provider: "rack", Zone: "a"}, {Provider: "rack", Zone: "b"}},
	}}
	for _, entry := range []api.Selector{
		{}, {Name: "legacy|legacy-.*"}, {Project: "sh.p"}, {Kind: "etcd", Version: "3.6"}, {Version: "3.6.17"}, {Version: "v3.6"}, {Version: `3\.[56]\..*`},
		{Provider: "rack"}, {Provider: "ssh"}, {Zone: "b"}, {Labels: map[string]string{"env": "prod"}},
	} {
		one := []api.Selector{entry}
		if !Select(api.Selection{Include: one}, "shop").Matches(cluster) || Select(api.Selection{Include: one, Exclude: one}, "shop").Matches(cluster) {
			t.Errorf("%+v does not match", entry)
		}
	}
	for _, entry := range []api.Selector{
		{Name: "legacy"}, {Name: "db"}, {Project: "other"}, {Kind: "etcd", Version: "3.7"}, {Version: "3.6.1"}, {Kind: "kafka"},
		{Provider: "local"}, {Zone: "c"}, {Labels: map[string]string{"env": "prod", "tier": ""}},
	} {
		if Select(api.Selection{Include: []api.Selector{entry}}, "shop").Matches(cluster) {
			t.Errorf("%+v matches", entry)
		}
	}
	if Select(api.Selection{Include: []api.Selector{{}}}, "other").Matches(cluster) {
		t.Error("an include without a project reaches into another")
	}
}

func TestWavesShareOutEveryTarget(t *testing.T) {
	for _, c := range []struct {
		sizes   []string
		targets int
		want    []int
	}{
		{nil, 5, []int{1, 4}},
		{[]string{"1", "10%", "rest"}, 12, []int{1, 1, 10}},
		{[]string{"1", "10%", "rest"}, 1, []int{1}},
		{[]string{"2", "50%"}, 10, []int{2, 5, 3}},
		{[]string{"100"}, 3, []int{3}},
	} {
		var specs []api.WaveSpec
		for _, size := range c.sizes {
			specs = append(specs, api.WaveSpec{Size: size})
		}
		var got []int
		for _, wave := range Lay(specs, make([]model.RolloutTarget, c.targets)) {
			got = append(got, wave.Counts.Pending)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%v of %d: got %v", c.sizes, c.targets, got)
		}
	}
}

func TestUndoingLeavesAloneWhatHasChangedSince(t *testing.T) {
	for _, c := range [][4]string{
		{`{"version":"1"}`, `{"version":"2"}`, `{"version":"2","protect":true}`, `{"version":"1"}`},
		{`{"version":"1"}`, `{"version":"2"}`, `{"version":"3"}`, ``},
		{`{}`, `{"config":{"a":"1"}}`, `{"config":{"a":"1","b":"2"}}`, `{"config":{"a":null}}`},
		{`{"config":{"a":"1"}}`, `{}`, `{"config":{"b":"2"}}`, `{"config":{"a":"1"}}`},
		{`{"source":{"url":"u","sha256":"1"}}`, `{"source":{"url":"u","sha256":"2"}}`, `{"source":{"url":"u","sha256":"2"}}`, `{"source":{"sha256":"1","url":"u"}}`},
	} {
		var specs [3]api.Spec
		for i := range specs {
			if err := json.Unmarshal([]byte(c[i]), &specs[i]); err != nil {
				t.Fatal(err)
			}
		}
		if got := Undoing(specs[0], specs[1], specs[2]); got != c[3] {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func TestASoakBlamesOnlyWhatNobodyElseExplains(t *testing.T) {
	for what, c := range map[string]struct {
		operation *api.Operation
		sick      bool
	}{
		"nothing":            {nil, true},
		"a repair":           {&api.Operation{Type: "repair", State: api.OperationRunning}, true},
		"upkeep that waits":  {&api.Operation{Upkeep: true, State: api.OperationWaiting}, true},
		"another rollout":    {&api.Operation{Upkeep: true, State: api.OperationRunning}, false},
		"the cluster's user": {&api.Operation{State: api.OperationWaiting}, false},
	} {
		if got := Sickness(api.Status{Health: api.Degraded, Operation: c.operation}); (got != nil) != c.sick {
			t.Errorf("with %s at work, a degraded cluster gives %v", what, got)
		}
	}
}

func TestACancelStopsOnlyAnOperationThatIsStuck(t *testing.T) {
	now := time.Now()
	rollout := &model.Rollout{Cancel: model.CancelGently}
	for waited, want := range map[time.Duration]bool{2 * time.Second: false, time.Minute: true} {
		operation := api.Operation{State: api.OperationWaiting, Waits: []api.Wait{{Since: now.Add(-waited)}}}
		if got := Stops(rollout, model.RolloutTarget{}, operation, now); got != want {
			t.Errorf("after a wait of %s it stops: %v", waited, got)
		}
		if operation.Undoing = true; Stops(rollout, model.RolloutTarget{}, operation, now) {
			t.Error("it stops an undo")
		}
	}
}
