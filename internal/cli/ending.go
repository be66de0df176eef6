package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// report says how each operation ended, or where it stands.
func (a *app) report(ctx context.Context, service api.Service, c change, result *outcome) {
	const mostIntroduced = 3
	actions := map[string]api.PlanAction{}
	if result.Plan != nil {
		for _, cluster := range result.Plan.Clusters {
			actions[cluster.Name] = cluster.Action
		}
	}
	var good, bad []screen.Text
	var created []string
	for _, operation := range result.Operations {
		switch {
		case operation.State != api.OperationSucceeded:
			bad = append(append(bad, ""), a.troubleLines(operation)...)
		case !c.abandons:
			good = append(good, a.successLine(operation, actions[operation.Cluster]))
			if actions[operation.Cluster] == api.PlanCreate {
				created = append(created, operation.Cluster)
			}
		}
	}
	for _, cluster := range created[:min(len(created), mostIntroduced)] {
		good = append(append(good, ""), a.introduction(ctx, service, cluster)...)
	}
	if len(good) > 0 {
		a.stderr.Lines("") // It parts the ending from the progress.
		a.prose().Lines(good...)
	}
	if len(bad) > 0 {
		a.stderr.Lines(append(bad, "")...)
	}
}

func (a *app) successLine(operation api.Operation, action api.PlanAction) screen.Text {
	taken := screen.Faint.Format("(%s, %s)", count(operation.Step, "step"), span(operation.Finished.Sub(operation.Created)))
	name := screen.Bold.Of(operation.Cluster)
	if action == api.PlanCreate {
		return screen.Format("%s is %s. %s", name, screen.Green.Of("ready"), taken)
	}
	return screen.Format("%s: %s %s. %s", name, operation.Cause, screen.Green.Of("succeeded"), taken)
}

// introduction says how to use a new cluster, and how to be rid of it.
func (a *app) introduction(ctx context.Context, service api.Service, cluster string) []screen.Text {
	status, _ := service.Status(ctx, cluster) // Without it there is only less to say.
	lines := []screen.Text{screen.Bold.Format("Connect to %s:", cluster)}
	lines = append(lines, endpointLines(status.Endpoints)...)
	lines = append(lines, "  "+a.command(`eval "$(drover env %s)"`, cluster))

	next := [][]screen.Text{{a.command("drover status %s", cluster), screen.Faint.Of("# see its nodes")}}
	first := slices.IndexFunc(status.Nodes, func(node api.NodeStatus) bool {
		return !slices.ContainsFunc(node.Members, func(member api.MemberStatus) bool { return member.Role == api.BalancerRole })
	})
	switch {
	case first < 0:
	case status.Nodes[first].Host != "":
		// More nodes would need more of the user's hosts.
		next = append(next, []screen.Text{a.command("drover ssh %s %s", cluster, status.Nodes[first].Name), screen.Faint.Of("# open a shell on a host")})
	default:
		pool, nodes := status.Nodes[first].Pool, 0
		for _, node := range status.Nodes {
			if node.Pool == pool {
				nodes++
			}
		}
		next = append(next, []screen.Text{a.command("drover scale %s %s %d", cluster, pool, nodes+2), screen.Faint.Of("# add two nodes")})
	}
	next = append(next, []screen.Text{a.command("drover restart %s", cluster), screen.Faint.Of("# watch a rolling restart")})
	lines = append(append(lines, screen.Bold.Of("Try next:")), screen.Table("  ", next)...)
	return append(lines, screen.Bold.Of("Remove it:"), "  "+a.command("drover destroy %s", cluster))
}

// troubleLines explains an operation that has not succeeded.
func (a *app) troubleLines(operation api.Operation) []screen.Text {
	style := screen.Yellow
	if over(operation) {
		style = screen.Red
	}
	lines := []screen.Text{screen.Format("%s: %s: %s", screen.Bold.Of(operation.Cluster), operation.Cause, style.Of(standing(operation)))}
	return append(lines, a.detailLines(operation)...)
}

// detailLines gives an operation's running steps, waits and error.
func (a *app) detailLines(operation api.Operation) []screen.Text {
	var lines []screen.Text
	if !operation.State.Ended() {
		for _, step := range operation.Running {
			lines = append(lines, a.runningLine("  ", step, operation.Steps))
		}
		for _, line := range a.waitLines(operation.Cluster, operation.Waits) {
			lines = append(lines, "  "+line)
		}
	}
	return append(lines, a.errorLines(operation.Error)...)
}

func (a *app) errorLines(cause *api.Error) []screen.Text {
	if cause == nil {
		return nil
	}
	lines := a.paragraph("  ", cause.Message)
	for _, p := range cause.Problems {
		lines = append(lines, screen.Format("  %s: %s", p.Path, p.Message))
	}
	lines = append(lines, logLines("  ", cause.Log)...)
	return append(lines, a.paragraph("  ", cause.Remedy)...)
}

// verdict turns the way that following ended into the command's error.
func (a *app) verdict(ctx context.Context, c change, operations []api.Operation, err error) error {
	var unfinished, troubles []string
	for _, operation := range operations {
		switch {
		case !over(operation):
			unfinished = append(unfinished, operation.ID)
		case operation.State != api.OperationSucceeded:
			troubles = append(troubles, fmt.Sprintf("%s (%s)", operation.Cluster, operation.State))
		}
	}
	var result *api.Error
	switch {
	case len(unfinished) == 0 && len(troubles) == 0:
		return nil
	case len(unfinished) == 0:
		return failed(operations, troubles)
	case a.remote():
		return detached(ctx, c, err).WithRemedy("To watch again: %s", watchLine(unfinished))
	case ctx.Err() != nil:
		result = api.Errorf(codeInterrupted, "Interrupted. What has been done is recorded, and members keep running.")
	case timedOut(err):
		result = api.Errorf(codeTimeout, "Still not finished after %s. What has been done is recorded.", c.timeout)
	case err != nil:
		result = api.Errorf(api.CodeFailed, "lost track of the work: %s", api.AsError(err).Message)
	default:
		result = api.Errorf(api.CodeFailed, "the process that ran the work has ended before it")
		c.again = ""
	}
	return result.WithRemedy("To resume: %s", c.resume(unfinished))
}

// detached says why a command no longer follows work that a server has.
func detached(ctx context.Context, c change, err error) *api.Error {
	switch {
	case ctx.Err() != nil || err == nil:
		return api.Errorf(codeInterrupted, "Detached. The work goes on in the server.")
	case timedOut(err):
		return api.Errorf(codeTimeout, "Still not finished after %s. The work goes on in the server.", c.timeout)
	}
	return api.Errorf(api.CodeFailed, "lost track of the work, which stays with the server: %s", api.AsError(err).Message)
}

// withdrawn fails a command whose operation succeeded only at what another command asked instead.
func withdrawn(accepted, ended []api.Operation) error {
	for i, operation := range ended {
		if operation.Withdrawals > accepted[i].Withdrawals {
			return api.Errorf(api.CodeFailed, "this change to %s did not happen: another command took it back", operation.Cluster).
				WithRemedy("To see which: drover events %s", operation.Cluster)
		}
	}
	return nil
}

func failed(operations []api.Operation, troubles []string) error {
	first := operations[slices.IndexFunc(operations, func(o api.Operation) bool { return o.State != api.OperationSucceeded })]
	return api.Errorf(api.CodeFailed, "the change did not succeed on %s", some(troubles)).
		WithRemedy("For the way out: drover why %s", first.Cluster)
}

// resume returns the command line that takes up the operations again.
func (c change) resume(operations []string) string {
	line := c.again
	if line == "" {
		line = "drover operation retry " + strings.Join(operations, " ")
	}
	if c.yes && c.again != "" {
		line += " --yes"
	}
	if len(c.allow) > 0 {
		line += " --allow " + Quote(c.allow.String())
	}
	return line
}
