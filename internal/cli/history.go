package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/model"
)

func (a *app) historyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "history CLUSTER [NODE]",
		Short: "List a cluster's revisions, newest first, with what each changed",
		Long:  "With --settings it prints the settings that one revision gave each Kafka node, or the one named.",
		Example: `drover history coord
drover history events data-1 --settings 3`,
	}
	revision := command.Flags().Int("settings", 0, "print the members' settings in this `REVISION`")
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		one := command.Flags().Changed("settings")
		if len(args) > 1 && !one {
			return usage(command, "NODE goes with --settings REVISION")
		}
		history, err := service.History(ctx, args[0])
		if err != nil {
			return err
		}
		if one {
			return a.printSettings(history, *revision, args[0], optional(args, 1))
		}
		for i := range history {
			history[i].Changes = orEmpty(history[i].Changes)
		}
		return answer(a, named("revisions", history), func() []screen.Text { return historyLines(history) })
	})
	return a.withArgs(command)
}

func (a *app) printSettings(history []api.Revision, number int, cluster, node string) error {
	i := slices.IndexFunc(history, func(revision api.Revision) bool { return revision.Number == number })
	if i < 0 {
		return api.Errorf(api.CodeNotFound, "%s has no revision %d", cluster, number).WithRemedy("To list them: drover history %s", cluster)
	}
	settings := history[i].Settings
	switch _, known := settings[node]; {
	case len(settings) == 0:
		return api.Errorf(api.CodeNotFound, "revision %d of %s keeps no settings of its members", number, cluster).
			WithRemedy("To see its spec: drover history %s -o json", cluster)
	case known:
		settings = map[string]string{node: settings[node]}
	case node != "":
		return api.Errorf(api.CodeNotFound, "revision %d of %s has no node %q; %s", number, cluster, node, model.Suggest(node, sortedKeys(settings)))
	}
	var parts [][]screen.Text
	for _, name := range sortedKeys(settings) {
		part := []screen.Text{screen.Bold.Format("# %s", name)}
		for line := range strings.Lines(settings[name]) {
			part = append(part, screen.Plain(strings.TrimSuffix(line, "\n")))
		}
		parts = append(parts, part)
	}
	return answer(a, map[string]map[string]string{"settings": settings}, func() []screen.Text { return paragraphs(parts...) })
}

func historyLines(history []api.Revision) []screen.Text {
	rows := [][]screen.Text{screen.Header("REVISION", "CREATED", "VERSION", "REACHED", "CAUSE", "CHANGES")}
	for _, revision := range history {
		reached := screen.Yellow.Of("no")
		if revision.Converged {
			reached = screen.Green.Of("yes")
		}
		row := []screen.Text{screen.Bold.Format("%d", revision.Number), cell(moment(revision.Created)),
			cell(revision.Spec.Version), reached, cell(revision.Cause)}
		if len(revision.Changes) == 0 {
			rows = append(rows, row)
		}
		for _, change := range changeLines("", revision.Changes) {
			rows = append(rows, append(row, change))
			row = make([]screen.Text, len(row))
		}
	}
	return screen.Table("", rows)
}
