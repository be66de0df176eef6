package etcd

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func describeGoal(goal model.Goal, err error) string {
	if err != nil {
		return "refused: " + err.Error()
	}
	words := []string{goal.Members[0].Bundle.Version}
	if goal.Hold {
		words = append(words, "hold")
	}
	if goal.Floor != "" {
		words = append(words, "floor")
	}
	for _, resource := range goal.Resources {
		if resource.ID == backupTask {
			resource.Digest = "*"
		}
		words = append(words, fmt.Sprintf("%s:%s=%s", resource.Phase, resource.ID, resource.Digest))
	}
	return strings.Join(words, " ")
}

func TestNextLeg(t *testing.T) {
	type edit func(*model.View)
	sees := func(id, digest string) edit { return func(v *model.View) { v.Facts.Resources[id] = digest } }
	stored := func(digest string) edit { return sees(clusterVersionTask, digest) }
	crashing := func(nodes ...string) edit {
		return func(v *model.View) {
			for _, node := range nodes {
				facts := v.Facts.Members[memberOf(node)]
				facts.Process.State, facts.Health = model.ProcessCrashing, model.HealthUnknown
				v.Facts.Members[memberOf(node)] = facts
			}
		}
	}
	restore := func(version string) edit {
		return func(v *model.View) {
			v.Target.Restore = model.Restore{Generation: 1, Backup: api.Backup{ID: "b", Version: version}}
		}
	}
	unseen := func(v *model.View) { v.Facts = noFacts() }
	backedUp := func(v *model.View) { v.State.Resources[backupTask] = task(backupTask, model.Before, "taken", "") }
	grows := func(v *model.View) { addNode(v, "127.9.0") }
	fromPath := func(v *model.View) { v.Target.Spec.Source = &api.Source{Kind: api.SourcePath, Path: "/etcd"} }
	const (
		upTo7   = "3.7.4 hold before:backup=* after:cluster-version=3.7"
		backTo6 = "3.6.17 after:cluster-version=3.6"
		downTo6 = "3.6.17 hold floor before:backup=* before:downgrade=3.6 after:cluster-version=3.6"
	)
	for _, test := range []struct {
		name, target, settled, members string
		edits                          []edit
		want                           string
	}{
		{"at rest", "3.6.17", "3.6.17", "3.6.17", nil, "3.6.17"},
		{"a patch back", "3.6.5", "3.6.17", "3.6.17", nil, "3.6.5"},
		{"a new database claims 3.5", "3.6.17", "", "3.6.17", []edit{stored("3.5")}, "3.6.17"},
		{"never served", "3.5.37", "", "3.7.4", []edit{func(v *model.View) { v.State.Bootstrapped = false }}, "3.5.37"},
		{"stopping", "3.7.4", "3.5.37", "3.5.37", []edit{func(v *model.View) { v.Target.Stopped = true }}, "3.7.4"},

		{"a minor up", "3.7.4", "3.6.17", "3.6.17", nil, upTo7},
		{"up from a stop", "3.7.4", "3.6.17", "3.6.17", []edit{unseen}, upTo7},
		{"up when nothing can be copied", "3.7.4", "3.6.17", "3.6.17", []edit{crashing("main-1")}, "3.7.4 after:cluster-version=3.7"},
		{"the least patch first", "3.7.4", "3.6.10", "3.6.10", nil, "3.6.17"},
		{"a hop", "3.7.4", "3.5.32", "3.5.32", nil, "3.6.17 hold before:backup=* after:cluster-version=3.6"},
		{"a hop is not over with its last restart", "3.7.4", "3.5.37", "3.6.17", nil, "3.6.17 after:cluster-version=3.6"},
		{"nor while the storage is old", "3.7.4", "3.6.17", "3.6.17", []edit{stored("3.5")}, "3.6.17 after:cluster-version=3.6"},
		{"a hop keeps a later patch", "3.7.4", "3.5.37", "3.5.37 3.6.20", nil, "3.6.20 after:cluster-version=3.6"},
		{"one minor from a path", "3.7.4", "3.6.17", "3.6.17", []edit{fromPath}, upTo7},
		{"a hop from a path", "3.7.4", "3.5.37", "3.5.37", []edit{fromPath}, "refused: etcd must run 3.6.17 on its way to 3.7.4"},
		{"a hop that is unknown", "3.9.0", "3.7.4", "3.7.4", nil, "refused: etcd changes one minor at a time"},

		{"an old member remains", "3.6.17", "3.6.17", "3.7.4 3.7.4 3.6.17", []edit{stored("3.6")}, backTo6},
		{"an old member remains unseen", "3.6.17", "3.6.17", "3.7.4 3.7.4 3.6.17", []edit{unseen}, backTo6},
		{"the old member has left", "3.6.17", "3.6.17", "3.7.4 3.7.4 3.6.17", []edit{func(v *model.View) { delete(v.Facts.Groups[Role].Seats, "main-3/etcd") }}, downTo6},
		{"the last has just become new", "3.6.17", "3.6.17", "3.7.4 3.7.4 3.7.4", []edit{stored("3.6")}, downTo6},
		{"the last fails to become new", "3.6.17", "3.6.17", "3.7.4 3.7.4 3.7.4", []edit{stored("3.6 in part"), crashing("main-3")}, backTo6},
		{"the last fails too late", "3.6.17", "3.6.17", "3.7.4 3.7.4 3.7.4", []edit{stored("3.7 in part"), crashing("main-3")}, downTo6},
		{"the only one fails to become new", "3.6.17", "3.6.17", "3.7.4", []edit{crashing("main-1")}, backTo6},
		{"one went back too late", "3.6.17", "3.6.17", "3.7.4 3.7.4 3.6.17", []edit{stored("3.7 in part"), crashing("main-3")}, "3.7.4 floor after:cluster-version=3.7"},
		{"a minor down", "3.6.17", "3.7.4", "3.7.4", []edit{stored("3.7")}, downTo6},
		{"a broken member is mended first", "3.6.17", "3.7.4", "3.7.4 3.7.4 3.7.4", []edit{crashing("main-3")}, "3.7.4 floor"},
		{"down from a stop", "3.6.17", "3.6.17", "3.7.4 3.7.4 3.7.4", []edit{unseen}, downTo6},
		{"down to an early patch", "3.6.2", "3.7.4", "3.7.4", nil, downTo6},
		{"two minors down", "3.5.37", "3.7.4", "3.7.4", nil, downTo6},
		{"joiners come before a downgrade", "3.6.17", "3.7.4", "3.7.4", []edit{grows}, "3.7.4 floor"},
		{"a downgrade rolls", "3.6.17", "3.7.4", "3.6.17 3.7.4", []edit{sees(downgradeTask, "3.6 in part")}, backTo6 + " after:downgrade=off"},
		{"joiners end it early", "3.6.17", "3.7.4", "3.6.17 3.7.4", []edit{sees(downgradeTask, "3.6"), grows}, backTo6 + " before:downgrade=off"},
		{"a downgrade is given up with none running", "3.7.4", "3.7.4", "3.6.17", []edit{sees(downgradeTask, "3.6"), backedUp, crashing("main-1")}, "3.7.4 before:backup=* before:downgrade=off after:cluster-version=3.7"},
		{"a downgrade is given up", "3.7.4", "3.7.4", "3.7.4", []edit{sees(downgradeTask, "3.6")}, "3.7.4 before:downgrade=off after:cluster-version=3.7"},

		{"a restore takes no hop", "3.7.4", "3.5.37", "3.5.37", []edit{restore("3.6.17")}, "3.7.4"},
		{"a backup of unknown version", "3.7.4", "3.7.4", "3.7.4", []edit{restore("")}, "3.7.4"},
		{"a backup too new", "3.6.17", "3.6.17", "3.6.17", []edit{restore("3.7.0")}, "refused: backup b holds data of etcd 3.7, which 3.6.17 cannot read"},
		{"a backup too old", "3.7.4", "3.7.4", "3.7.4", []edit{restore("3.5.37")}, "refused: backup b holds data of etcd 3.5, which is too old"},
	} {
		view := servingView(test.target, test.settled, strings.Fields(test.members)...)
		for _, edit := range test.edits {
			edit(view)
		}
		got := describeGoal(tryGoal(view))
		if got != test.want && (!strings.HasPrefix(test.want, "refused") || !strings.HasPrefix(got, test.want)) {
			t.Errorf("%s:\n got %s\nwant %s", test.name, got, test.want)
		}
	}
}

func TestUpgradeGoalStaysWhileMembersRestart(t *testing.T) {
	view := servingView("3.7.4", "3.5.37", "3.5.37", "3.5.37", "3.5.37")
	view.State.Resources[backupTask] = goalOf(t, view).Resources[0]
	first := goalOf(t, view)
	if first.Hold {
		t.Error("the hold outlasts the backup")
	}
	for _, member := range first.Members {
		view.Facts.Members[member.ID] = model.MemberFacts{Process: model.Process{State: model.ProcessSwitching, BundleVersion: member.Bundle.Version}}
		if model.Digest(goalOf(t, view)) != model.Digest(first) {
			t.Fatalf("after %s the goal is %s", member.ID, describeGoal(tryGoal(view)))
		}
	}
}
