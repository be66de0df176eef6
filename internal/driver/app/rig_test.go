package app_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/app"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/pack/builtin"
	"github.com/drover/drover/internal/plan"
)

// A rig is the view of a cluster that has come to rest, and whose first node leads.
type rig struct {
	testing.TB
	*app.Driver
	view model.View
}

func builtIn(name string) fs.FS {
	folder, _ := fs.Sub(builtin.FS, name)
	return folder
}

func inline(manifest string) fs.FS {
	const head = "apiVersion: drover/v1\nname: demo\nversion: 1.0.0\nsoftware: {versions: [1.0.0]}\n"
	return fstest.MapFS{pack.ManifestName: {Data: []byte(head + manifest)}}
}

func newRig(t testing.TB, folder fs.FS, count int) *rig {
	t.Helper()
	pkg, err := pack.Load(folder)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{TB: t, Driver: app.New(func(api.PackageRef) (*pack.Package, error) { return pkg, nil })}
	spec, problems := r.Complete(api.Spec{Kind: "app", Package: &api.PackageRef{Name: pkg.Name}, Version: pkg.Software.Versions[0], Config: map[string]string{}})
	if problems != nil {
		t.Fatal(problems)
	}
	state := model.State{Bootstrapped: true, Machines: map[string]model.Machine{}, Members: map[model.MemberID]model.MemberMarks{}}
	facts := model.Facts{Machines: map[string]model.MachineFacts{}, Members: map[model.MemberID]model.MemberFacts{}, Groups: map[string]model.Group{}}
	r.view = model.View{ID: "c1", Name: "demo", Target: model.Target{Serial: 2, Spec: spec}, State: state, Facts: facts}
	r.resize(count)
	for _, role := range pkg.Roles.Names {
		facts.Groups[role] = model.Group{Seats: map[model.MemberID]model.Seat{}}
	}
	for i, node := range r.view.Target.Nodes {
		state.Machines[node.Name] = model.Machine{Node: node, Created: true, Location: model.Location{Address: fmt.Sprint("127.0.0.", i+1)}}
		facts.Machines[node.Name] = model.MachineFacts{Reachable: true}
		for _, role := range node.Roles {
			r.view.State.Founders = append(r.view.State.Founders, model.NewMemberID(node.Name, role))
		}
	}
	goal := r.goal()
	for _, m := range goal.Members {
		digests, group := m.Bundle.Digests(), facts.Groups[m.Roles[0]]
		state.Members[m.ID] = model.MemberMarks{HadData: true, Joined: true, Version: spec.Version, Given: digests.Restart}
		facts.Members[m.ID] = model.MemberFacts{Health: model.Healthy, Empty: m.ID.Node() != "main-1", Process: model.Process{
			State: model.ProcessRunning, Uptime: time.Hour, HasData: true, BundleVersion: spec.Version,
			Staged: digests.Whole, Restart: digests.Restart, Live: digests.Live,
		}}
		if group.Seats[m.ID] = model.Seated; group.Leader == "" && pkg.Roles.ByName[m.Roles[0]].Probes.Leader != nil {
			group.Leader = m.ID
		}
		facts.Groups[m.Roles[0]] = group
	}
	r.view.State.Marks = goal.Marks
	return r
}

func (r *rig) resize(count int) {
	r.view.Target.Nodes = nil
	for i := 1; i <= count; i++ {
		r.view.Target.Nodes = append(r.view.Target.Nodes, model.Node{
			Name: fmt.Sprint("main-", i), Pool: "main", Ordinal: i, Provider: api.LocalProvider, Roles: r.view.Target.Spec.Pools["main"].Roles,
		})
	}
}

func (r *rig) goal() model.Goal {
	r.Helper()
	goal, err := r.Goal(&r.view, model.Pass{Nodes: r.view.Target.Nodes})
	if err != nil {
		r.Fatal(err)
	}
	return goal
}

// plans fails unless the planner's batches, without their stages, are these.
func (r *rig) plans(want string) {
	r.Helper()
	prospect, err := plan.Forecast(r.Driver, r.view)
	if err != nil {
		r.Fatal(err)
	}
	var got strings.Builder
	for _, batch := range prospect.Batches {
		var steps []string
		for _, step := range batch {
			if step.Action != model.Stage {
				steps = append(steps, plan.Title(step))
			}
		}
		if len(steps) > 0 {
			got.WriteString("\n" + strings.Join(steps, ", "))
		}
	}
	if got.String() != want {
		r.Errorf("the plan is:%s\nwant:%s", &got, want)
	}
}
