package etcd

import (
	"fmt"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// blankView has machines on a loopback /24, and no members yet.
func blankView(subnet, version string, count int) *model.View {
	spec, _ := New().Complete(api.Spec{Kind: "etcd", Version: version})
	ca := model.Authority{Generation: 1}
	trust := model.Trust{Signer: ca, Trusted: []model.Authority{ca}}
	view := &model.View{
		ID: "c1", Name: "coord",
		Target: model.Target{Revision: 1, Spec: spec, Trust: trust},
		State: model.State{
			Trust:     trust,
			Machines:  map[string]model.Machine{},
			Members:   map[model.MemberID]model.MemberMarks{},
			Resources: map[string]model.Resource{},
		},
		Facts: noFacts(),
	}
	for range count {
		view.State.Founders = append(view.State.Founders, memberOf(addNode(view, subnet)))
	}
	return view
}

func noFacts() model.Facts {
	return model.Facts{
		Machines:  map[string]model.MachineFacts{},
		Members:   map[model.MemberID]model.MemberFacts{},
		Groups:    map[string]model.Group{},
		Resources: map[string]string{},
	}
}

func addNode(view *model.View, subnet string) string {
	view.Target.Ordinals++
	n := view.Target.Ordinals
	node := model.Node{Name: fmt.Sprintf("main-%d", n), Pool: "main", Ordinal: n, Roles: []string{Role}}
	view.Target.Nodes = append(view.Target.Nodes, node)
	view.State.Machines[node.Name] = model.Machine{Node: node, Created: true, Location: model.Location{Address: fmt.Sprintf("%s.%d", subnet, n)}}
	return node.Name
}

// servingView has a healthy member of each version, and last came to rest at settled.
func servingView(target, settled string, versions ...string) *model.View {
	view := blankView("127.9.0", target, len(versions))
	view.State.Bootstrapped = true
	view.State.Marks = map[string]string{versionMark: settled, generationMark: "0"}
	group := model.Group{Seats: map[model.MemberID]model.Seat{}, Leader: view.State.Founders[0]}
	for i, id := range view.State.Founders {
		group.Seats[id] = model.Seated
		view.State.Members[id] = model.MemberMarks{HadData: true, Joined: true, Version: versions[i]}
		view.Facts.Members[id] = model.MemberFacts{
			Process: model.Process{State: model.ProcessRunning, HasData: true, BundleVersion: versions[i]},
			Health:  model.Healthy, Version: versions[i],
		}
	}
	view.Facts.Groups[Role] = group
	return view
}

func tryGoal(view *model.View) (model.Goal, error) {
	return New().Goal(view, model.Pass{Nodes: view.Target.Nodes, Trust: view.State.Trust})
}

func goalOf(t *testing.T, view *model.View) model.Goal {
	t.Helper()
	goal, err := tryGoal(view)
	must(t, err)
	return goal
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
