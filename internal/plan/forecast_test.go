package plan

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// tiers is a kind whose first three nodes vote, and whose others register and keep two up.
type tiers struct{}

func (tiers) Complete(spec api.Spec) (api.Spec, []api.Problem) { return spec, nil }

func (tiers) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal := model.Goal{Roles: []model.Role{{Name: "voter", Quorum: true, HandOver: true}, {Name: "keeper", Registers: true, Keep: 2}}}
	for i, node := range pass.Nodes {
		goal.Members = append(goal.Members, model.Member{
			ID: model.NewMemberID(node.Name, "app"), Roles: []string{goal.Roles[min(i/3, 1)].Name}, Bundle: model.Bundle{Version: view.Target.Spec.Version},
		})
	}
	return goal, nil
}

func TestAForecastThatCarriesOnIsOneThatStartsAfresh(t *testing.T) {
	rapid.Check(t, func(draws *rapid.T) {
		pool := api.Pool{Count: rapid.IntRange(6, 14).Draw(draws, "nodes"), Zones: []string{"a", "b", "c"}}
		r := newRig(t, tiers{})
		r.run(Ask{File: specOf("1.0.0", pool)})
		next := specOf("1.0.1", pool)
		next.Update.MaxParallel = rapid.SampledFrom([]api.Share{"", "1", "2"}).Draw(draws, "parallel")
		proposal, err := Propose(r.rules, r.record, r.facts, Ask{File: next})
		if err == nil {
			r.record, _, err = Accept(r.record, proposal, "op", time.Time{})
		}
		if err != nil {
			draws.Fatal(err)
		}
		trouble(draws, r)

		view := viewOf(r.record.Cluster, r.facts)
		twin := newDryRun(r.rules, view)
		twin.afresh = true
		want, wantErr := twin.run()
		got, err := Forecast(r.rules, view)
		if err != nil || wantErr != nil {
			draws.Fatal(err, wantErr)
		}
		got.aim, want.aim = nil, nil
		if !reflect.DeepEqual(got, want) {
			draws.Fatalf("the forecast is\n%+v\nand afresh\n%+v", got, want)
		}
	})
}

func trouble(draws *rapid.T, r *rig) {
	member := rapid.SampledFrom(sortedKeys(r.facts.Members))
	for i := range rapid.IntRange(0, 6).Draw(draws, "guards") {
		members := rapid.SliceOfNDistinct(member, 3, 3, rapid.ID).Draw(draws, "guarded")
		behind := members[:rapid.IntRange(0, 1).Draw(draws, "behind")]
		r.facts.Guards = append(r.facts.Guards, model.Guard{Name: fmt.Sprint(i), Members: members, Need: 2, Behind: behind})
	}
	ailments := []func(*model.MemberFacts){
		func(facts *model.MemberFacts) { facts.Health = model.Unhealthy },
		func(facts *model.MemberFacts) { facts.Settling = true },
		func(facts *model.MemberFacts) {
			facts.Health, facts.Process.State = model.HealthUnknown, model.ProcessDead
		},
	}
	for range rapid.IntRange(0, 3).Draw(draws, "ailments") {
		r.observe(member.Draw(draws, "ailing"), ailments[rapid.IntRange(0, len(ailments)-1).Draw(draws, "ailment")])
	}
	voters := r.facts.Groups["voter"]
	voters.Leader = sortedKeys(voters.Seats)[rapid.IntRange(0, 2).Draw(draws, "leader")]
	r.facts.Groups["voter"] = voters
	delete(r.facts.Groups, rapid.SampledFrom([]string{"", "", "voter", "keeper"}).Draw(draws, "unknown group"))
}
