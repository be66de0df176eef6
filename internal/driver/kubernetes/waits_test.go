package kubernetes

import (
	"testing"

	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

func TestAMemberThatWaitsForItsNeighbourIsNotBlamed(t *testing.T) {
	view := created(t, specOf("1.34.3", 1, 2)).view()
	starting := model.NewMemberID("work-1", node.APIProxy)
	for id, state := range map[model.MemberID]model.ProcessState{
		starting: model.ProcessRunning, model.NewMemberID("work-1", node.CoreDNS): model.ProcessStopped,
	} {
		facts := view.Facts.Members[id]
		facts.Process.State, facts.Health = state, model.HealthUnknown
		view.Facts.Members[id] = facts
	}
	decision, err := plan.Next(New(), view, nil)
	must(t, err)
	if len(decision.Waits) != 1 || decision.Waits[0].Member != starting {
		t.Errorf("it waits for %+v", decision.Waits)
	}
}

func TestKubeletsAreNotBlamedWhileNoAPIServerAnswers(t *testing.T) {
	view := created(t, specOf("1.34.3", 1, 2)).view()
	for id, facts := range view.Facts.Members {
		if id.Name() == apiServer || id.Name() == node.Kubelet {
			facts.Health = model.HealthUnknown
			view.Facts.Members[id] = facts
		}
	}
	decision, err := plan.Next(New(), view, nil)
	must(t, err)
	if shown := decision.Shown(); len(shown) != 1 || shown[0].Member.Name() != apiServer {
		t.Errorf("it says that it waits for %+v", shown)
	}
}
