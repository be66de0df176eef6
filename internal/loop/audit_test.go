package loop

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestAuditRefusesWhatWasNotGranted(t *testing.T) {
	view := &model.View{
		Target: model.Target{Nodes: []model.Node{{Name: "a-1"}, {Name: "a-4"}}, Restore: model.Restore{Generation: 2}},
		State:  model.State{Machines: map[string]model.Machine{"a-1": {}, "a-2": {}, "a-3": {}}},
		Facts: model.Facts{Groups: map[string]model.Group{"voter": {Seats: map[model.MemberID]model.Seat{
			"a-1/m": model.Seated, "a-2/m": model.Seated,
		}}}},
	}
	narrow := model.Grant{Destroy: []string{"a-1", "a-3"}, Resources: []string{"ensure topic"}, Restore: 1, MaxMachines: 3}
	wide := model.Grant{Destroy: []string{"a-2"}, Resources: []string{"remove topic", "ensure finalize"}, Waived: []string{"g"}, Restore: 2, MaxMachines: 4}
	for name, step := range map[string]model.Step{
		"another machine":    {Action: model.DeleteMachine, Node: "a-2"},
		"another vote":       {Action: model.Leave, Node: "a-2", Member: "a-2/m", Role: "voter"},
		"a guard":            {Action: model.Restart, Node: "a-1", Waives: []string{"g"}},
		"a machine too many": {Action: model.CreateMachine, Node: "a-4"},
		"another restore":    {Action: model.SetAside, Node: "a-1"},
		"a topic":            {Action: model.DeleteResource, Resource: model.Resource{ID: "topic", DeleteRisk: api.RiskDataLoss}},
		"a finalization":     {Action: model.EnsureResource, Resource: model.Resource{ID: "finalize", EnsureRisk: api.RiskIrreversible}},
	} {
		if audit(view, narrow, []model.Step{step}) == nil {
			t.Errorf("%s: allowed without a grant", name)
		}
		if err := audit(view, wide, []model.Step{step}); err != nil {
			t.Errorf("%s: refused with a grant: %v", name, err)
		}
	}
	if audit(view, narrow, []model.Step{{Action: model.DeleteMachine, Node: "a-1"}}) == nil {
		t.Error("a node that the target wants was deleted on an old grant")
	}
}
