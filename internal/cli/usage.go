package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) usageCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "usage",
		Short: "Report node-hours by project and cluster",
		Long:  "A node counts from when its machine is made until that is deleted. Dates are in UTC.",
		Example: `drover usage
drover usage --all-projects --from 2027-01-01 --to 2027-02-01 --csv`,
	}
	var query api.UsageQuery
	command.Flags().Var((*instant)(&query.From), "from", "count from this date or RFC 3339 time (default: the start of the month)")
	command.Flags().Var((*instant)(&query.To), "to", "count until just before this date or time (default: now)")
	command.Flags().BoolVar(&query.AllProjects, "all-projects", false, "report every project")
	csv := command.Flags().Bool("csv", false, "print CSV")
	command.RunE = a.served(func(ctx context.Context, service api.Service, _ []string) error {
		meter, ok := service.(api.Meter)
		switch {
		case *csv && a.format == formatJSON:
			return usage(command, "choose either --csv or -o json")
		case !ok:
			return api.Errorf(api.CodeNotFound, "this service meters nothing")
		}
		report, err := meter.Usage(ctx, query)
		if err != nil {
			return err
		}
		if *csv {
			return report.WriteCSV(a.Stdout)
		}
		return answer(a, report, func() []screen.Text { return usageLines(report) })
	})
	return a.withArgs(command)
}

func usageLines(report api.Usage) []screen.Text {
	span := report.From.Format(time.RFC3339) + " to " + report.To.Format(time.RFC3339)
	if len(report.Projects) == 0 {
		return []screen.Text{screen.Format("No node had a machine from %s.", span)}
	}
	rows := [][]screen.Text{screen.Header("PROJECT", "CLUSTER", "KIND", "NODE-HOURS", "OF WHICH STOPPED")}
	add := func(project string, cluster screen.Text, kind string, used api.NodeTime) {
		rows = append(rows, []screen.Text{cell(project), cluster, screen.Plain(kind), screen.Format("%.3f", used.NodeHours), screen.Format("%.3f", used.StoppedNodeHours)})
	}
	for _, project := range report.Projects {
		for _, cluster := range project.Clusters {
			add(project.Project, cell(cluster.Name), cluster.Kind, cluster.NodeTime)
		}
		add(project.Project, screen.Bold.Of("(all)"), "", project.NodeTime)
	}
	return paragraphs([]screen.Text{screen.Format("From %s", span)}, screen.Table("", rows))
}

// An instant is the value of a flag that takes a date or a time.
type instant time.Time

func (i *instant) Type() string { return "TIME" }

func (i *instant) String() string {
	if time.Time(*i).IsZero() {
		return ""
	}
	return time.Time(*i).Format(time.RFC3339)
}

func (i *instant) Set(text string) error {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if parsed, err := time.Parse(layout, text); err == nil {
			*i = instant(parsed)
			return nil
		}
	}
	return errors.New("write a date such as 2027-01-31, or a time such as 2027-01-31T18:00:00Z")
}
