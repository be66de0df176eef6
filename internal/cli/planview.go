package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/model"
)

// hasWork reports whether applying would run anything on the cluster.
func hasWork(cluster api.ClusterPlan) bool { return cluster.Action != api.PlanNone || cluster.Resumes }

func (a *app) planLines(plan api.Plan) []screen.Text {
	var lines []screen.Text
	var unchanged []string
	tally := map[api.PlanAction]int{}
	for _, cluster := range plan.Clusters {
		switch {
		case !hasWork(cluster):
			unchanged = append(unchanged, cluster.Name)
		case cluster.Action == api.PlanNone:
			tally[api.PlanUpdate]++
		default:
			tally[cluster.Action]++
		}
		if hasWork(cluster) || len(cluster.Overrides)+len(cluster.Warnings) > 0 {
			lines = append(append(lines, a.clusterPlanLines(cluster)...), "")
		}
	}
	if len(plan.Clusters) == 0 {
		return append(lines, "No changes: there is no cluster to act on.")
	}
	if len(tally) == 0 {
		return append(lines, screen.Format("%s there is nothing to do for %s.", screen.Green.Of("No changes:"), some(unchanged)))
	}
	var parts []string
	for _, action := range []api.PlanAction{api.PlanCreate, api.PlanUpdate, api.PlanDelete} {
		if tally[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", tally[action], action))
		}
	}
	if len(unchanged) > 0 {
		parts = append(parts, fmt.Sprintf("%d unchanged (%s)", len(unchanged), some(unchanged)))
	}
	return append(lines, screen.Format("%s %s.", screen.Bold.Of("Plan:"), strings.Join(parts, ", ")))
}

func (a *app) clusterPlanLines(cluster api.ClusterPlan) []screen.Text {
	lines := []screen.Text{planHeading(cluster)}
	lines = append(lines, changeLines("    ", cluster.Changes)...)
	if len(cluster.Overrides) > 0 {
		lines = append(lines, "  Overrides, kept as commands left them (--overwrite makes the file win):")
		for _, override := range cluster.Overrides {
			lines = append(lines, screen.Format("    = %s: %s %s", override.Path, shown(override.To),
				screen.Faint.Format("(the file has %s)", shown(override.From))))
		}
	}
	lines = append(lines, linkLines(cluster)...)
	lines = append(lines, placementLines(cluster.Steps)...)
	lines = append(lines, stepLines(cluster.Steps)...)
	if len(cluster.Removes) > 0 {
		lines = append(lines, screen.Format("  Removes: %s", some(cluster.Removes)))
	}
	for _, warning := range cluster.Warnings {
		if !a.warned["clusters."+cluster.Name+"."+warning] {
			lines = append(lines, a.warning("  ", warning))
		}
	}
	for _, risk := range cluster.Risks {
		lines = append(lines, screen.Red.Format("  Risk: %s", risk))
		for _, reason := range cluster.Reasons {
			if reason.Risk == risk {
				lines = append(lines, screen.Format("    ! %s", a.typed(reason.Reason)))
			}
		}
	}
	return lines
}

func planHeading(cluster api.ClusterPlan) screen.Text {
	style, sign, verb := screen.Yellow, "~", string(cluster.Action)
	switch cluster.Action {
	case api.PlanCreate:
		style, sign = screen.Green, "+"
	case api.PlanDelete:
		style, sign = screen.Red, "-"
	case api.PlanUpdate:
	case api.PlanNone:
		style, sign, verb = screen.Normal, "=", "keep"
	}
	heading := screen.Format("%s %s", style.Format("%s %s", sign, verb), screen.Bold.Of(cluster.Name))
	if cluster.Kind != "" {
		heading += screen.Format(" (%s %s)", cluster.Kind, cluster.Version)
	}
	if cluster.Resumes {
		heading += ", taking up unfinished work"
	}
	return heading
}

func changeLines(indent string, changes []api.Change) []screen.Text {
	rows := make([][]screen.Text, len(changes))
	for i, change := range changes {
		var diff screen.Text
		switch {
		case change.From == "" && change.To != "":
			diff = screen.Green.Format("+ %s: %s", change.Path, shown(change.To))
		case change.From != "" && change.To == "":
			diff = screen.Red.Format("- %s: %s", change.Path, shown(change.From))
		case change.From == "":
			diff = screen.Yellow.Format("~ %s", change.Path)
		default:
			diff = screen.Yellow.Format("~ %s: %s -> %s", change.Path, shown(change.From), shown(change.To))
		}
		rows[i] = []screen.Text{diff}
		if change.Consequence != "" {
			rows[i] = append(rows[i], screen.Faint.Format("(%s)", change.Consequence))
		}
	}
	// One long value must not push every consequence off the screen.
	const aligned = 60
	if slices.ContainsFunc(rows, func(row []screen.Text) bool { return row[0].Width() > aligned }) {
		var lines []screen.Text
		for _, row := range rows {
			lines = append(lines, screen.Table(indent, [][]screen.Text{row})...)
		}
		return lines
	}
	return screen.Table(indent, rows)
}

// shown quotes a value if a difference in it could not be seen otherwise.
func shown(value string) string {
	switch {
	case value == "":
		return "nothing"
	case value != strings.TrimSpace(value) || value != string(screen.Plain(value)):
		return strconv.Quote(value)
	default:
		return value
	}
}

// A stepRow is the steps of one batch that differ only in what they act on.
type stepRow struct {
	api.Step
	subjects []string
	// members are those acted on in each subject, if those are nodes that have several.
	members []string
}

func stepRows(steps []api.Step) []*stepRow {
	var rows []*stepRow
	known := map[api.Step]*stepRow{}
	for _, step := range steps {
		key := api.Step{Batch: step.Batch, Action: step.Action, Reason: step.Reason}
		if step.Host != "" { // The list of hosts names it, so that steps on many make one row.
			key.Reason = strings.Replace(step.Reason, "on "+step.Host+" ", "on a host ", 1)
		}
		if step.Shares && step.Resource == "" {
			key.Member = step.Member
		}
		if known[key] == nil {
			known[key] = &stepRow{Step: key}
			rows = append(rows, known[key])
		}
		known[key].subjects = append(known[key].subjects, subject(step.Node, step.Member, step.Resource))
	}
	return joinMembers(rows)
}

// joinMembers makes one row of those that do the same to several members of the same nodes.
func joinMembers(rows []*stepRow) []*stepRow {
	known := map[api.Step]*stepRow{}
	return slices.DeleteFunc(rows, func(row *stepRow) bool {
		if row.Member == "" {
			return false
		}
		key := api.Step{Batch: row.Batch, Action: row.Action, Reason: row.Reason, Node: strings.Join(row.subjects, " ")}
		if known[key] == nil {
			known[key] = row
		}
		known[key].members = append(known[key].members, row.Member)
		return known[key] != row
	})
}

func (r *stepRow) text() screen.Text {
	const named = 3 // More would push every reason off the screen.
	switch {
	case len(r.members) == 0:
		return screen.Format("%s %s", r.Action, some(r.subjects))
	case len(r.members) > named:
		return screen.Format("%s %d members on %s", r.Action, len(r.members), some(r.subjects))
	default:
		return screen.Format("%s %s on %s", r.Action, strings.Join(r.members, ", "), some(r.subjects))
	}
}

func takesHost(step api.Step) bool {
	return step.Host != "" && step.Action == string(model.CreateMachine)
}

// placementLines shows every host that is taken or released, however many steps are folded away.
func placementLines(steps []api.Step) []screen.Text {
	var rows [][]screen.Text
	for _, step := range steps {
		row := []screen.Text{screen.Red.Format("- %s", step.Node), screen.Format("leaves %s", step.Host)}
		if takesHost(step) {
			row = []screen.Text{screen.Green.Format("+ %s", step.Node), screen.Format("takes %s", step.Host)}
		}
		if step.Host != "" && !slices.ContainsFunc(rows, func(other []screen.Text) bool { return other[0] == row[0] }) {
			rows = append(rows, row)
		}
	}
	if rows == nil {
		return nil
	}
	return append([]screen.Text{"  Hosts:"}, screen.Table("    ", rows)...)
}

func stepLines(steps []api.Step) []screen.Text {
	const head, tail, slack = 24, 8, 8
	if len(steps) == 0 {
		return nil
	}
	rows := stepRows(steps)
	folded := 0
	if len(rows) > head+tail+slack {
		for _, row := range rows[head : len(rows)-tail] {
			folded += len(row.subjects) * max(len(row.members), 1)
		}
		rows = slices.Delete(rows, head, len(rows)-tail)
	}
	batches := steps[len(steps)-1].Batch
	digits := len(strconv.Itoa(batches))
	table := make([][]screen.Text, len(rows))
	for i, row := range rows {
		number := screen.Faint.Format("%*d.", digits, row.Batch)
		if i > 0 && rows[i-1].Batch == row.Batch {
			number = ""
		}
		table[i] = []screen.Text{number, row.text(), screen.Faint.Of(row.Reason)}
	}
	lines := screen.Table("    ", table)
	if folded > 0 {
		lines = slices.Insert(lines, head, screen.Faint.Format("    ... %d more steps; -o json lists them all", folded))
	}
	heading := screen.Format("  %s:", count(len(steps), "step"))
	if batches > 0 && batches < len(steps) {
		heading = screen.Format("  %s in %s:", count(len(steps), "step"), count(batches, "batch"))
	}
	return slices.Insert(lines, 0, heading)
}

// subject names what a step acts on.
func subject(node, member, resource string) string {
	return cmp.Or(resource, node, member)
}
