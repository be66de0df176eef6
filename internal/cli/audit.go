package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) auditCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "audit", Short: "List who did what, and who was refused, newest first",
		Example: `drover audit
drover audit --project shop --who deploy --limit 500`,
	}
	var query api.AuditQuery
	flags := command.Flags()
	flags.StringVar(&query.Project, "project", "", "keep only this `PROJECT`'s entries")
	flags.StringVar(&query.Who, "who", "", "keep only the entries of the caller with this `NAME`")
	flags.Int64Var(&query.Before, "before", 0, "keep only the entries before the one with this `ID`")
	limit := flags.Int("limit", 100, "show this `COUNT` of entries, or all with 0")
	command.RunE = a.tenanted(func(ctx context.Context, tenancy api.Tenancy, _ []string) error {
		if *limit < 0 || query.Before < 0 {
			return usage(command, "--limit and --before cannot be negative")
		}
		query.Project = a.projectOr(query.Project)
		found, err := readAudit(ctx, tenancy, query, *limit)
		if err != nil {
			return err
		}
		return answer(a, found, func() []screen.Text { return auditLines(found) })
	})
	return a.withArgs(command)
}

// readAudit joins as many pages as the limit takes.
func readAudit(ctx context.Context, tenancy api.Tenancy, query api.AuditQuery, limit int) (api.AuditPage, error) {
	const largestPage = 1000
	all := api.AuditPage{Entries: []api.AuditEntry{}}
	for {
		if query.Limit = largestPage; limit > 0 {
			query.Limit = min(limit-len(all.Entries), largestPage)
		}
		page, err := tenancy.Audit(ctx, query)
		all.Entries, all.Next, query.Before = append(all.Entries, page.Entries...), page.Next, page.Next
		if err != nil || page.Next == 0 || len(all.Entries) == limit {
			return all, err
		}
	}
}

func auditLines(page api.AuditPage) []screen.Text {
	if len(page.Entries) == 0 {
		return []screen.Text{screen.Plain("There are no entries.")}
	}
	rows := [][]screen.Text{screen.Header("ID", "TIME", "WHO", "PROJECT", "ACTION", "TARGET", "OUTCOME", "DETAIL")}
	for _, entry := range page.Entries {
		outcome := screen.Plain(string(entry.Outcome))
		if entry.Outcome != api.OutcomeDone {
			outcome = screen.Yellow.Format("%s (%d)", entry.Outcome, entry.Status)
		}
		rows = append(rows, []screen.Text{cell(strconv.FormatInt(entry.ID, 10)), cell(moment(entry.Time)), cell(entry.Who), cell(entry.Project),
			cell(entry.Action), cell(entry.Target), outcome, cell(entry.Detail)})
	}
	lines := screen.Table("", rows)
	if page.Next != 0 {
		lines = append(lines, screen.Format("For earlier ones, add: --before %d", page.Next))
	}
	return lines
}
