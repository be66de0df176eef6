package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/manifest"
)

func (a *app) windowsCommand() *cobra.Command {
	var everyProject bool
	var path string
	show := a.withArgs(&cobra.Command{
		Use:     "show [CLUSTER]",
		Short:   "Show the default windows and blackouts, or when a cluster's window next opens",
		Example: "drover windows show\ndrover windows show coord",
		RunE: a.onFleet(func(ctx context.Context, fleet api.Fleet, args []string) error {
			if len(args) == 1 {
				return a.showWindow(ctx, fleet, args[0])
			}
			calendar, err := fleet.Calendar(ctx, everyProject)
			if err != nil {
				return err
			}
			return answer(a, calendar, func() []screen.Text { return calendarLines(calendar) })
		}),
	})
	set := a.withArgs(&cobra.Command{
		Use:     "set",
		Short:   "Replace the default windows and blackouts with those of a file",
		Example: "drover windows set -f windows.yaml",
		RunE: func(command *cobra.Command, _ []string) error {
			if path == "" {
				return usage(command, "name a file of default windows and blackouts with -f FILE")
			}
			return a.setCalendar(command.Context(), path, everyProject)
		},
	})
	set.Flags().StringVarP(&path, "file", "f", "", "the `FILE`, or - for standard input")
	acceptChangeFlags(set)
	for _, command := range []*cobra.Command{show, set} {
		command.Flags().BoolVar(&everyProject, "all-projects", false, "mean those that bind every project, beside each one's own")
	}
	return group("windows", "Show and set default maintenance windows and blackout dates", show, set)
}

func (a *app) showWindow(ctx context.Context, fleet api.Fleet, cluster string) error {
	opening, err := fleet.NextWindow(ctx, cluster)
	if err != nil {
		return err
	}
	return answer(a, opening, func() []screen.Text {
		text := a.openingText(&opening)
		if opening.Blackout != "" {
			text += ", after a blackout " + opening.Blackout
		}
		return []screen.Text{screen.Format("%s: %s", screen.Bold.Of(cluster), text)}
	})
}

func (a *app) setCalendar(ctx context.Context, path string, everyProject bool) error {
	calendar, err := interruptible(ctx, func() (api.Calendar, error) { return manifest.LoadCalendar(path, a.Stdin) })
	if err != nil {
		return inFile("file", err)
	}
	fleet, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	if calendar, err = fleet.SetCalendar(ctx, everyProject, calendar); err != nil {
		return err
	}
	return answer(a, calendar, func() []screen.Text { return calendarLines(calendar) })
}

func calendarLines(calendar api.Calendar) []screen.Text {
	if len(calendar.Defaults)+len(calendar.Blackouts) == 0 {
		return []screen.Text{"There are no default windows and no blackouts."}
	}
	rows := [][]screen.Text{screen.Header("WHAT", "CLUSTERS", "ZONE", "WHEN")}
	add := func(what string, labels map[string]string, zone, when string) {
		rows = append(rows, []screen.Text{cell(what), cell(cmp.Or(labelText(labels), "all")), cell(zone), cell(when)})
	}
	for _, entry := range calendar.Defaults {
		for _, window := range entry.Windows {
			add("window", entry.Labels, cmp.Or(entry.Zone, "UTC"),
				fmt.Sprintf("%s at %s for %s", cmp.Or(strings.Join(window.Days, ", "), "daily"), window.Start, window.Duration))
		}
		if len(entry.Windows) == 0 {
			add("window", entry.Labels, "", "any time")
		}
	}
	for _, entry := range calendar.Blackouts {
		add("blackout", entry.Labels, cmp.Or(entry.Zone, "their own"),
			strings.TrimSuffix(fmt.Sprintf("%s to %s: %s", entry.From, cmp.Or(entry.To, entry.From), entry.Reason), ": "))
	}
	return screen.Table("", rows)
}
