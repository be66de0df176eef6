package plan

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// plain is a kind whose members need nothing of one another.
type plain struct{}

func (plain) Complete(spec api.Spec) (api.Spec, []api.Problem) { return spec, nil }

func (plain) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal := model.Goal{Roles: []model.Role{{Name: "app"}}}
	for _, node := range pass.Nodes {
		goal.Members = append(goal.Members, model.Member{
			ID: model.NewMemberID(node.Name, "app"), Roles: []string{"app"}, Bundle: model.Bundle{Version: view.Target.Spec.Version},
		})
	}
	return goal, nil
}

func specOf(version string, pool api.Pool) *api.Spec {
	return &api.Spec{Kind: "plain", Version: version, Pools: map[string]api.Pool{"main": pool}}
}

// accepted returns the record after an ask, as if its operation had succeeded without a step.
func accepted(t *testing.T, record model.Record, ask Ask) (model.Record, api.ClusterPlan) {
	t.Helper()
	record.Cluster.Name = "c"
	proposal, err := Propose(plain{}, record, model.Facts{}, ask)
	if err != nil {
		t.Fatal(err)
	}
	if record, _, err = Accept(record, proposal, "op", time.Time{}); err != nil {
		t.Fatal(err)
	}
	if record.Operation != nil {
		Reach(&record, time.Time{})
		record.Operation = nil
	}
	return record, proposal.Plan
}

func TestAVersionWithoutAPatchStaysPinned(t *testing.T) {
	record, _ := accepted(t, model.Record{}, Ask{File: specOf("1.30", api.Pool{Count: 1}), NewestPatch: "1.30.2"})
	record, again := accepted(t, record, Ask{File: specOf("1.30", api.Pool{Count: 1}), NewestPatch: "1.30.9"})
	if got := record.Cluster.Target.Spec.Version; got != "1.30.2" || len(again.Changes) > 0 {
		t.Errorf("version %s after changes %v, want 1.30.2 and none", got, again.Changes)
	}
}

func TestSpellingOutDefaultsChangesNothing(t *testing.T) {
	record, _ := accepted(t, model.Record{}, Ask{File: specOf("1.0.0", api.Pool{Count: 1})})
	spelled := specOf("v1.0.0", api.Pool{Count: 1, Provider: "local"})
	spelled.Update, spelled.TLS = api.Update{Settle: "2000ms", OnFailure: api.OnFailureRollback, Timeout: "5m"}, &api.TLS{}
	if after, again := accepted(t, record, Ask{File: spelled}); len(again.Changes) > 0 || after.Cluster.Target.Revision != 1 {
		t.Errorf("changes %v, revision %d", again.Changes, after.Cluster.Target.Revision)
	}
}

func TestNodesSpreadOverZonesAndNumbersAreNeverReused(t *testing.T) {
	var record model.Record
	for _, step := range []struct {
		pool api.Pool
		want string
	}{
		{api.Pool{Count: 5, Zones: []string{"a", "b", "c"}}, "main-1/a main-2/b main-3/c main-4/a main-5/b"},
		{api.Pool{Count: 3, Zones: []string{"a", "b", "c"}}, "main-1/a main-2/b main-3/c"},
		{api.Pool{Count: 3, Zones: []string{"a", "c", "d"}}, "main-1/a main-3/c main-6/d"},
		{api.Pool{Count: 2, Provider: "other"}, "main-7/ main-8/"},
	} {
		record, _ = accepted(t, record, Ask{File: specOf("1.0.0", step.pool)})
		var got []string
		for _, node := range record.Cluster.Target.Nodes {
			got = append(got, node.Name+"/"+node.Zone)
		}
		if strings.Join(got, " ") != step.want {
			t.Fatalf("nodes %v, want %s", got, step.want)
		}
	}
}

func TestRetiringTheLastAddressThatWasGivenIsAnOutage(t *testing.T) {
	record, _ := accepted(t, model.Record{}, Ask{File: specOf("1.0.0", api.Pool{Count: 3})})
	for _, test := range []struct {
		given  []string
		outage bool
	}{{[]string{"main-1", "main-3"}, false}, {[]string{"main-2", "main-3"}, true}, {[]string{"main-9"}, false}} {
		_, got := accepted(t, record, Ask{File: specOf("1.0.0", api.Pool{Count: 1}), Published: [][]string{test.given}})
		if slices.Contains(got.Risks, api.RiskOutage) != test.outage {
			t.Errorf("with %v given, risks are %v", test.given, got.Risks)
		}
	}
}

func TestDeletionNeedsConsentAndRespectsProtection(t *testing.T) {
	spec := specOf("1.0.0", api.Pool{Count: 1})
	record, _ := accepted(t, model.Record{}, Ask{File: spec})
	destroy := Ask{Command: &api.Command{Verb: api.VerbDestroy}}
	if _, dropped := accepted(t, record, Ask{}); !slices.Equal(dropped.Risks, []api.Risk{api.RiskDataLoss}) || dropped.Action != api.PlanDelete {
		t.Errorf("dropping it from its manifest: %+v", dropped)
	}
	if _, destroyed := accepted(t, record, destroy); len(destroyed.Risks) > 0 {
		t.Errorf("destroy is its own consent, but has risks %v", destroyed.Risks)
	}
	spec.Protect = true
	record, _ = accepted(t, record, Ask{File: spec})
	for _, ask := range []Ask{{}, destroy, {Command: &api.Command{Verb: api.VerbAbandon}}, {Command: &api.Command{Verb: api.VerbDestroy, Keep: "1d"}}} {
		if _, err := Propose(plain{}, record, model.Facts{}, ask); err == nil || !strings.Contains(err.Error(), "protect: false") {
			t.Errorf("%+v: %v", ask.Command, err)
		}
	}
}

func TestAProposalGoesStaleWithItsTarget(t *testing.T) {
	record, _ := accepted(t, model.Record{}, Ask{File: specOf("1.0.0", api.Pool{Count: 1})})
	early, err := Propose(plain{}, record, model.Facts{}, Ask{File: specOf("1.0.0", api.Pool{Count: 2})})
	if err != nil {
		t.Fatal(err)
	}
	record, _ = accepted(t, record, Ask{File: specOf("1.0.0", api.Pool{Count: 3})})
	if _, _, err := Accept(record, early, "op", time.Time{}); !errors.Is(err, model.ErrRetargeted) {
		t.Errorf("got %v", err)
	}
}

func TestDiffShowsThatASecretChangedAndNothingOfIt(t *testing.T) {
	with := func(file, ref string) api.Spec {
		return api.Spec{Kind: "plain", TLS: &api.TLS{Trust: []*api.Secret{{File: file, Ref: ref}}}}
	}
	if changes := Diff(with("here", "ref-1"), with("there", "ref-1")); len(changes) > 0 {
		t.Errorf("a moved file is a change: %v", changes)
	}
	got, _ := json.Marshal(Diff(with("here", "ref-1"), with("here", "ref-2")))
	if want := `[{"path":"tls.trust","from":"(secret)","to":"(another secret)"}]`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestACAChangesInThreePasses(t *testing.T) {
	old, next := model.Authority{Generation: 1}, model.Authority{Generation: 2}
	have, want := model.Trust{Signer: old, Trusted: []model.Authority{old}}, model.Trust{Signer: next, Trusted: []model.Authority{next}}
	both := []model.Authority{old, next}
	for i, pass := range []model.Trust{{Signer: old, Trusted: both}, {Signer: next, Trusted: both}, want} {
		if narrows := trustNarrows(have, want); narrows != (i == 2) {
			t.Errorf("pass %d: narrows is %t", i+1, narrows)
		}
		if have = passTrust(have, want); !have.Equal(pass) {
			t.Fatalf("pass %d is %+v, want %+v", i+1, have, pass)
		}
	}
}

func TestAJoinerThatTakesAChangeBackIsCounted(t *testing.T) {
	settled, _ := accepted(t, model.Record{}, Ask{File: specOf("1.0.0", api.Pool{Count: 1})})
	join := func(record model.Record, ask Ask) model.Record {
		proposal, err := Propose(plain{}, record, model.Facts{}, ask)
		if err != nil {
			t.Fatal(err)
		}
		record, _, _ = Accept(record, proposal, "op", time.Time{})
		return record
	}
	upgrading := join(settled, Ask{File: specOf("1.1.0", api.Pool{Count: 1})})
	for name, test := range map[string]struct {
		ask  Ask
		want int
	}{
		"the old file": {Ask{File: specOf("1.0.0", api.Pool{Count: 1})}, 1},
		"destroy":      {Ask{Command: &api.Command{Verb: api.VerbDestroy}}, 1},
		"a newer file": {Ask{File: specOf("1.2.0", api.Pool{Count: 1})}, 0},
		"a cure":       {Ask{Command: &api.Command{Verb: api.VerbReplace, Node: "main-1"}}, 0},
	} {
		if got := join(upgrading, test.ask).Operation.Withdrawals; got != test.want {
			t.Errorf("%s: %d withdrawals, want %d", name, got, test.want)
		}
	}
}

func TestDurationsHaveOneSpelling(t *testing.T) {
	for text, want := range map[api.Duration]api.Duration{"0ms": "0s", "600s": "10m", "90m": "1h30m", "1d": "24h", "70s": "1m10s", "": ""} {
		got := text
		if respell(&got); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
