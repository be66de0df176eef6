package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) actionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run CLUSTER [ACTION] [NAME=VALUE]...",
		Short: "Run one of a package's custom actions, or list them",
		Long:  "An action runs once, beside any operation, and is not resumed if it is cut short.",
		Example: `drover run cache
drover run cache failover`,
	}
	acceptChangeFlags(command)
	node := command.Flags().String("node", "", "run it on this `NODE`, and not where the package would")
	a.warnIfEmpty(command, "node", "the package chooses the node")
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		actor, ok := service.(api.Actor)
		if !ok {
			return api.Errorf(api.CodeFailed, "this service runs no actions")
		}
		if len(args) == 1 {
			return a.listActions(ctx, actor, args[0])
		}
		call := api.ActionCall{Action: args[1], Node: *node, Params: map[string]string{}}
		for _, arg := range args[2:] {
			name, value, found := strings.Cut(arg, "=")
			if !found {
				return usage(command, "%q is not NAME=VALUE", arg)
			}
			call.Params[name] = value
		}
		result, err := actor.RunAction(ctx, args[0], call)
		if err != nil {
			return err
		}
		return answer(a, result, func() []screen.Text { return actionLines(call.Action, result.Runs) })
	})
	return a.withArgs(command)
}

func (a *app) listActions(ctx context.Context, actor api.Actor, cluster string) error {
	list, err := actor.Actions(ctx, cluster)
	if err != nil {
		return err
	}
	return answer(a, list, func() []screen.Text {
		if len(list.Actions) == 0 {
			return []screen.Text{screen.Format("%s has no actions.", screen.Bold.Of(cluster))}
		}
		rows := [][]screen.Text{screen.Header("ACTION", "PARAMETERS", "DESCRIPTION")}
		for _, action := range list.Actions {
			var params []string
			for _, name := range slices.Sorted(maps.Keys(action.Params)) {
				params = append(params, name+"="+action.Params[name])
			}
			rows = append(rows, []screen.Text{screen.Bold.Of(action.Name), cell(strings.Join(params, " ")), cell(action.Description)})
		}
		return tableOf(rows)
	})
}

// actionLines names the node before each line only if there are several, so that one's output can be piped.
func actionLines(action string, runs []api.ActionRun) []screen.Text {
	var lines []screen.Text
	for _, run := range runs {
		if run.Output == "" {
			lines = append(lines, screen.Format("%s ran on %s.", action, screen.Bold.Of(run.Node)))
		}
		for line := range strings.Lines(run.Output) {
			text := screen.Format("%s", strings.TrimRight(line, "\r\n"))
			if len(runs) > 1 {
				text = screen.Format("%s: %s", screen.Bold.Of(run.Node), text)
			}
			lines = append(lines, text)
		}
	}
	return lines
}
