package etcd

import (
	"cmp"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// forecast plans an edit to three members at rest. It names each batch by its first step, and
// leaves out staging and hand-overs, which are the planner's own.
func forecast(t *testing.T, version string, edit func(*model.View)) string {
	t.Helper()
	view := servingView(version, version, version, version, version)
	view.Facts.Resources[clusterVersionTask] = version[:3]
	for _, member := range goalOf(t, view).Members {
		digests, facts, marks := member.Bundle.Digests(), view.Facts.Members[member.ID], view.State.Members[member.ID]
		facts.Process.Staged, facts.Process.Restart, facts.Process.Live, marks.Given = digests.Whole, digests.Restart, digests.Live, digests.Restart
		view.Facts.Members[member.ID], view.State.Members[member.ID] = facts, marks
		view.Facts.Machines[member.ID.Node()] = model.MachineFacts{Reachable: true}
	}
	view.Target.Serial = 2
	edit(view)
	prospect, err := plan.Forecast(New(), *view)
	must(t, err)
	var words []string
	for _, batch := range prospect.Batches {
		switch step := batch[0]; {
		case step.Action == model.Stage || step.Action == model.MoveLeader:
		case step.Resource.ID == backupTask:
			words = append(words, backupTask)
		case step.Action == model.EnsureResource:
			words = append(words, step.Resource.ID+"="+step.Resource.Digest)
		default:
			words = append(words, cmp.Or(step.Chore, strings.TrimSuffix(string(step.Action)+"@"+step.Version, "@")))
		}
	}
	return strings.Join(words, " ")
}

func TestWholePlans(t *testing.T) {
	to := func(version string) func(*model.View) {
		return func(v *model.View) { v.Target.Spec.Version = version }
	}
	roll := func(version string) string { return strings.Repeat("restart@"+version+" ", 3) }
	up := func(version string) string { return "backup " + roll(version) + "cluster-version=" + version[:3] + " " }
	down := func(version string) string {
		return "backup downgrade=" + version[:3] + " " + roll(version) + "cluster-version=" + version[:3] + " "
	}
	for name, test := range map[string]struct {
		from string
		edit func(*model.View)
		want string
	}{
		"nothing":  {"3.6.17", to("3.6.17"), ""},
		"a patch":  {"3.6.17", to("3.6.18"), roll("3.6.18")},
		"hops":     {"3.5.20", to("3.7.4"), roll("3.5.37") + up("3.6.17") + up("3.7.4")},
		"two down": {"3.7.4", to("3.5.20"), down("3.6.17") + down("3.5.37") + roll("3.5.20")},
		"down and grow": {"3.7.4", func(v *model.View) { to("3.6.17")(v); addNode(v, "127.9.0") },
			"admit start@3.7.4 promote backup downgrade=3.6 restart@3.6.17 " + roll("3.6.17") + "cluster-version=3.6"},
		"up from a stop": {"3.6.17", func(v *model.View) {
			to("3.7.4")(v)
			for id, facts := range v.Facts.Members {
				facts.Process.State = model.ProcessStopped
				v.Facts.Members[id] = model.MemberFacts{Process: facts.Process}
			}
			clear(v.Facts.Groups)
			clear(v.Facts.Resources)
		}, "start@3.6.17 " + up("3.7.4")},
		"restore": {"3.6.17", func(v *model.View) {
			v.Target.Restore = model.Restore{Generation: 1, Backup: api.Backup{ID: "b", Version: "3.6.17"}}
		}, "stop stop set-aside start@3.6.17"},
		"defragment": {"3.6.17", func(v *model.View) { v.Target.Chores = map[string]int{model.ChoreCompact: 1, model.ChoreDefragment: 1} },
			"compact=1 defragment defragment defragment space-alarm=1"},
	} {
		if got, want := forecast(t, test.from, test.edit), strings.TrimSpace(test.want); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}
