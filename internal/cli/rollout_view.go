package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// mostTargets is how many targets a table lists unless the user has chosen them.
const mostTargets = 50

func tallyText(t api.Tally) string {
	var parts []string
	for _, part := range []struct {
		n     int
		state api.RolloutState
	}{
		{t.Succeeded, api.RolloutSucceeded}, {t.Failed, api.RolloutFailed}, {t.Skipped, api.RolloutSkipped}, {t.Canceled, api.RolloutCanceled},
		{t.Running, api.RolloutRunning}, {t.Waiting, api.RolloutWaiting}, {t.Pending, api.RolloutPending},
	} {
		if part.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", part.n, part.state))
		}
	}
	return strings.Join(parts, ", ")
}

// standingOf says in one line where an unfinished rollout stands.
func standingOf(r api.Rollout) string {
	at := max(slices.IndexFunc(r.Waves, func(w api.Wave) bool { return !w.State.Ended() }), 0)
	return strings.TrimSuffix(fmt.Sprintf("wave %d of %d; %s; %s", at+1, len(r.Waves), tallyText(r.Counts), r.Reason), "; ")
}

func (a *app) rolloutLines(r api.Rollout) []screen.Text {
	verb := "is"
	if r.State == api.RolloutSucceeded || r.State == api.RolloutFailed {
		verb = "has"
	}
	heading := screen.Format("Rollout %s %s %s", screen.Bold.Of(r.Name), verb, tinted(r.State))
	if r.Reason != "" {
		heading += screen.Format(": %s", r.Reason)
	}
	lines := []screen.Text{heading + ".", screen.Format("  change: %s", r.Change), screen.Format("  targets: %s", tallyText(r.Counts))}
	if r.Estimate != "" && !atRest(r) {
		lines = append(lines, screen.Format("  estimate: %s of work left", r.Estimate))
	}
	if r.State.Ended() && !r.Started.IsZero() {
		lines = append(lines, screen.Format("  took: %s", span(r.Finished.Sub(r.Started))))
	}
	for _, receiver := range r.Receivers {
		text := fmt.Sprintf("%s: %d delivered, %d pending, %d failed; %s", receiver.Webhook, receiver.Delivered, receiver.Pending, receiver.Failed, receiver.Error)
		lines = append(lines, screen.Format("  webhook %s", strings.TrimSuffix(text, "; ")))
	}
	rows := [][]screen.Text{screen.Header("WAVE", "STATE", "TARGETS", "PACE")}
	for _, wave := range r.Waves {
		rows = append(rows, []screen.Text{cell(strconv.Itoa(wave.Number)), tinted(wave.State), cell(tallyText(wave.Counts)), cell(paceOf(wave))})
	}
	return paragraphs(lines, screen.Table("", rows), failureGroupLines(r.Failures))
}

func paceOf(wave api.Wave) string {
	var parts []string
	switch {
	case wave.Approved:
		parts = append(parts, strings.TrimSuffix("approved by "+wave.ApprovedBy, " by "))
	case wave.Approval:
		parts = append(parts, "needs approval")
	}
	if wave.Gated {
		parts = append(parts, "gate")
	}
	parts = append(parts, fmt.Sprintf("%d at a time", wave.Parallel))
	if wave.Soak != "" {
		parts = append(parts, "soak "+string(wave.Soak))
	}
	return strings.Join(parts, ", ")
}

func failureGroupLines(groups []api.FailureGroup) (lines []screen.Text) {
	const mostGroups = 10
	for _, group := range groups[:min(len(groups), mostGroups)] {
		names := strings.Join(group.Clusters, ", ")
		if more := group.Count - len(group.Clusters); more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		lines = append(lines, screen.Format("%s %s", screen.Red.Format("%d failed:", group.Count), group.Cause), screen.Format("  %s", names))
	}
	if more := len(groups) - mostGroups; more > 0 {
		lines = append(lines, screen.Format("Others failed of %s.", count(more, "other cause")))
	}
	return lines
}

// targetLines lists the targets. Of too many, it lists those that run, wait or have failed.
func (a *app) targetLines(r api.Rollout, chosen bool) []screen.Text {
	targets := r.Targets
	if !chosen && len(targets) > mostTargets {
		targets = slices.DeleteFunc(slices.Clone(targets), func(t api.RolloutTarget) bool {
			return t.State != api.RolloutRunning && t.State != api.RolloutWaiting && t.State != api.RolloutFailed
		})
		targets = targets[:min(len(targets), mostTargets)]
	}
	wide := slices.ContainsFunc(r.Targets, func(t api.RolloutTarget) bool { return t.Project != r.Targets[0].Project })
	rows := [][]screen.Text{screen.Header("CLUSTER", "WAVE", "STATE", "OPERATION", "DETAIL")}
	for _, t := range targets {
		rows = append(rows, []screen.Text{
			clusterCell(t.Project, t.Cluster, wide), cell(strconv.Itoa(t.Wave)), tinted(t.State), cell(t.Operation), cell(cmp.Or(t.Reason, t.Backup)),
		})
	}
	var lines []screen.Text
	if len(targets) > 0 {
		lines = screen.Table("", rows)
	}
	if len(targets) == 1 && chosen && targets[0].Error != nil {
		lines = slices.Concat(lines, logLines("  ", targets[0].Error.Log), a.paragraph("  ", targets[0].Error.Remedy))
	}
	if len(targets) < len(r.Targets) {
		lines = append(lines, screen.Format("%d of %d targets are listed. For others: ", len(targets), len(r.Targets))+
			a.command("drover rollout show %s --state STATE", r.Name))
	}
	return lines
}

func clusterCell(project, cluster string, wide bool) screen.Text {
	if wide {
		cluster = project + "/" + cluster
	}
	return screen.Bold.Of(cluster)
}

func (a *app) nextStepLines(r api.Rollout) (lines []screen.Text) {
	say := func(text, verb string) {
		lines = append(lines, screen.Plain(text)+": "+a.command("drover rollout %s %s", verb, r.Name))
	}
	if len(r.Failures) > 0 && r.Targets == nil {
		lines = append(lines, "To see why: "+a.command("drover rollout show %s %s", r.Name, r.Failures[0].Clusters[0]))
	}
	switch {
	case r.Interrupted:
		say("No process is running it. To go on", "resume")
	case r.WaitsFor == api.ObstacleApproval:
		say("To go on", "approve")
	case r.WaitsFor == api.ObstacleBudget:
		say("To try the failed again", "retry")
		say("To go on without them", "resume")
		say("To give up", "cancel")
	case r.State == api.RolloutPaused:
		say("To go on", "resume")
	case r.State == api.RolloutFailed:
		say("To try the failed again", "retry")
	case !r.State.Ended():
		say("It goes on in the background. To watch", "watch")
	case !a.remote() && slices.ContainsFunc(r.Receivers, func(receiver api.Receiver) bool { return receiver.Pending > 0 }):
		say("To send the pending notifications", "resume")
	}
	return lines
}

func (a *app) rolloutListLines(rollouts []api.Rollout) []screen.Text {
	if len(rollouts) == 0 {
		return []screen.Text{"There are no rollouts yet. To start one: " + a.command("drover rollout start -f FILE")}
	}
	rows := [][]screen.Text{screen.Header("ROLLOUT", "STATE", "CREATED", "CHANGE", "TARGETS")}
	for _, r := range rollouts {
		state := tinted(r.State)
		if r.Interrupted {
			state += " (interrupted)"
		} else if r.WaitsFor != "" && r.WaitsFor != api.ObstaclePause {
			state += screen.Format(" (%s)", r.WaitsFor)
		}
		rows = append(rows, []screen.Text{screen.Bold.Of(r.Name), state, cell(moment(r.Created)), cell(r.Change), cell(tallyText(r.Counts))})
	}
	return screen.Table("", rows)
}

func deliveryLines(deliveries []api.Delivery) []screen.Text {
	if len(deliveries) == 0 {
		return []screen.Text{"The rollout has no webhook under notify."}
	}
	rows := [][]screen.Text{screen.Header("ID", "TYPE", "CLUSTER", "WEBHOOK", "STATE", "ATTEMPTS", "ERROR")}
	for _, d := range deliveries {
		rows = append(rows, []screen.Text{
			cell(d.ID), cell(string(d.Type)), cell(d.Cluster), cell(d.Webhook), cell(string(d.State)), cell(strconv.Itoa(d.Attempts)), cell(d.Error),
		})
	}
	return screen.Table("", rows)
}

func (a *app) dryRunLines(plan api.RolloutPlan) []screen.Text {
	lines := []screen.Text{screen.Format("Rollout %s: %s, on %s. This is a dry run.", screen.Bold.Of(plan.Name), plan.Change, count(len(plan.Targets), "cluster"))}
	for _, wave := range plan.Waves {
		lines = append(lines, screen.Format("  wave %d: %s; %s", wave.Number, count(wave.Counts.Total(), "cluster"), paceOf(wave)))
	}
	wide := slices.ContainsFunc(plan.Targets, func(t api.PlannedTarget) bool { return t.Project != plan.Targets[0].Project })
	for _, outcome := range []api.Prospect{api.ProspectChange, api.ProspectThere, api.ProspectConsent, api.ProspectCannot} {
		rows := [][]screen.Text{screen.Header("CLUSTER", "WAVE", "WINDOW", "DETAIL")}
		for _, t := range plan.Targets {
			if t.Outcome == outcome && len(rows) <= mostTargets {
				rows = append(rows, []screen.Text{clusterCell(t.Project, t.Cluster, wide), cell(strconv.Itoa(t.Wave)), cell(a.openingText(t.Window)), cell(plannedDetail(t))})
			}
		}
		if len(rows) == 1 {
			continue
		}
		title := strings.ReplaceAll(string(outcome), "-", " ")
		part := append([]screen.Text{screen.Bold.Format("%s (%d):", strings.ToUpper(title[:1])+title[1:], plan.Outcomes[outcome])}, screen.Table("  ", rows)...)
		if more := plan.Outcomes[outcome] - mostTargets; more > 0 {
			part = append(part, screen.Format("  and %d more, which -o json lists", more))
		}
		lines = paragraphs(lines, part)
	}
	if plan.Outcomes[api.ProspectConsent]+plan.Outcomes[api.ProspectCannot] > 0 {
		lines = paragraphs(lines, []screen.Text{"A target that needs consent, or cannot take the change, fails when its turn comes."})
	}
	return lines
}

func plannedDetail(t api.PlannedTarget) string {
	if t.Outcome != api.ProspectChange {
		return t.Reason
	}
	var parts []string
	for _, change := range t.Changes {
		parts = append(parts, fmt.Sprintf("%s: %s -> %s", change.Path, cmp.Or(change.From, "(none)"), cmp.Or(change.To, "(none)")))
	}
	if t.Steps > 0 {
		parts = append(parts, count(t.Steps, "step"))
	}
	for _, risk := range t.Risks {
		parts = append(parts, "risks "+string(risk))
	}
	return strings.Trim(some(parts)+"; "+t.Reason, "; ")
}

// openingText gives a window's opening in its own zone and in UTC.
func (a *app) openingText(opening *api.Opening) string {
	const layout = "Mon 2006-01-02 15:04"
	switch {
	case opening == nil || opening.OpenAt(a.Now()) && opening.Closes.IsZero():
		return "any time"
	case opening.OpenAt(a.Now()):
		return "open until " + opening.Closes.Format(layout) + " UTC"
	}
	local, err := time.Parse(time.RFC3339, opening.Local)
	if err != nil || opening.Zone == "UTC" {
		return opening.Opens.Format(layout) + " UTC"
	}
	return fmt.Sprintf("%s %s (%s UTC)", local.Format(layout), opening.Zone, opening.Opens.Format(layout))
}
