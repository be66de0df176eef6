package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

const noLimit = "none"

func (a *app) projectCommand() *cobra.Command {
	return group("project", "Keep tenants apart, each with its quota and what it is allowed",
		a.projectCreateCommand(), a.projectListCommand(), a.projectShowCommand(), a.projectChangeCommand(), a.projectDeleteCommand())
}

// projectFlags are the settings of a project, as flags change them.
type projectFlags struct {
	command         *cobra.Command
	clusters, nodes string
	allow           api.Allowances
	withdraw        []string
	confine         bool
}

func addProjectFlags(command *cobra.Command) *projectFlags {
	f, flags := &projectFlags{command: command}, command.Flags()
	flags.StringVar(&f.clusters, "max-clusters", "", "let it have this `COUNT` of clusters, or none for no limit")
	flags.StringVar(&f.nodes, "max-nodes", "", "let it have this `COUNT` of nodes, or none for no limit")
	flags.StringSliceVar(&f.allow.Providers, "allow-provider", nil, "allow this `KIND`, which runs on the server: local, sandbox or exec")
	flags.StringArrayVar(&f.allow.Paths, "allow-path", nil, "allow sources and backups in this `FOLDER` of the server")
	flags.StringSliceVar(&f.allow.Sources, "allow-source", nil, "allow software, which the server runs, from hosts that match this `PATTERN`")
	flags.StringSliceVar(&f.allow.Addresses, "allow-address", nil, "allow calls to this `PATTERN`, such as 10.0.0.0/8 or *.example.com")
	flags.BoolVar(&f.allow.SSH, "allow-ssh", false, "allow the server's own ssh-agent and SSH settings")
	flags.BoolVar(&f.allow.Cloud, "allow-cloud", false, "allow the server's own cloud credentials")
	flags.BoolVar(&f.confine, "confine", false, "hold its own admins to what it is allowed")
	return f
}

// change returns the parts of a project that the flags touch, as they would then be.
func (f *projectFlags) change(project api.Project) (change api.ProjectChange, err error) {
	given := func(names ...string) bool { return slices.ContainsFunc(names, f.command.Flags().Changed) }
	if given("max-clusters", "max-nodes") {
		change.Quota = &project.Quota
		err = cmp.Or(f.setLimit("max-clusters", f.clusters, &change.Quota.Clusters), f.setLimit("max-nodes", f.nodes, &change.Quota.Nodes))
	}
	if given("confine") {
		change.Confine = &f.confine
	}
	if !given("allow-provider", "allow-path", "allow-source", "allow-address", "allow-ssh", "allow-cloud", "withdraw") {
		return change, err
	}
	allow := &project.Allow
	for _, entry := range f.withdraw {
		if !slices.Contains(slices.Concat(allow.Providers, allow.Paths, allow.Sources, allow.Addresses), entry) {
			return change, api.Errorf(api.CodeInvalid, "%q is not among what %s is allowed", entry, project.Name).WithRemedy("To see that: drover project show %s", project.Name)
		}
	}
	allow.Providers, allow.Paths = f.merge(allow.Providers, f.allow.Providers), f.merge(allow.Paths, f.allow.Paths)
	allow.Sources, allow.Addresses = f.merge(allow.Sources, f.allow.Sources), f.merge(allow.Addresses, f.allow.Addresses)
	if given("allow-ssh") {
		allow.SSH = f.allow.SSH
	}
	if given("allow-cloud") {
		allow.Cloud = f.allow.Cloud
	}
	change.Allow = allow
	return change, err
}

func (f *projectFlags) merge(held, added []string) []string {
	kept := slices.DeleteFunc(slices.Clone(held), func(entry string) bool { return slices.Contains(f.withdraw, entry) })
	return slices.Compact(slices.Sorted(slices.Values(append(kept, added...))))
}

func (f *projectFlags) setLimit(flag, text string, limit **int) error {
	switch number, err := strconv.Atoi(text); {
	case !f.command.Flags().Changed(flag):
	case text == noLimit:
		*limit = nil
	case err != nil || number < 0:
		return usage(f.command, "--%s takes a count or %s, and not %q", flag, noLimit, text)
	default:
		*limit = &number
	}
	return nil
}

func (a *app) projectCreateCommand() *cobra.Command {
	command := &cobra.Command{Use: "create PROJECT", Short: "Make a project", Example: "drover project create shop --max-nodes 30 --allow-address 10.1.0.0/16"}
	flags := addProjectFlags(command)
	command.RunE = a.tenanted(func(ctx context.Context, tenancy api.Tenancy, args []string) error {
		project := api.Project{Name: args[0], Confine: flags.confine}
		change, err := flags.change(project)
		if err != nil {
			return err
		}
		project.Quota, project.Allow = *cmp.Or(change.Quota, &project.Quota), *cmp.Or(change.Allow, &project.Allow)
		return a.printProject(tenancy.CreateProject(ctx, project))
	})
	return a.withArgs(command)
}

func (a *app) projectChangeCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "change PROJECT", Short: "Set a project's quota, or add to and take from what it is allowed",
		Long: "Clusters keep what they have. A switch is turned off as in --allow-ssh=false.",
		Example: `drover project change default --allow-provider local
drover project change shop --max-clusters 5 --withdraw 10.1.0.0/16`,
	}
	flags := addProjectFlags(command)
	command.Flags().StringArrayVar(&flags.withdraw, "withdraw", nil, "no longer allow this `ENTRY`: a provider, a folder or a pattern")
	command.RunE = a.tenanted(func(ctx context.Context, tenancy api.Tenancy, args []string) error {
		project, err := tenancy.ShowProject(ctx, args[0])
		if err != nil {
			return err
		}
		change, err := flags.change(project)
		if err != nil {
			return err
		}
		if change == (api.ProjectChange{}) {
			return usage(command, "no flag says what to change")
		}
		return a.printProject(tenancy.ChangeProject(ctx, project.Name, change))
	})
	return a.withArgs(command)
}

func (a *app) projectShowCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use: "show [PROJECT]", Short: "Show a project's quota, what it has, and what it is allowed", Example: "drover project show shop",
		RunE: a.tenanted(func(ctx context.Context, tenancy api.Tenancy, args []string) error {
			return a.printProject(tenancy.ShowProject(ctx, cmp.Or(a.projectOr(optional(args, 0)), api.DefaultProject)))
		}),
	})
}

func (a *app) printProject(project api.Project, err error) error {
	if err != nil {
		return err
	}
	return answer(a, project, func() []screen.Text {
		var rows [][]screen.Text
		row := func(title, value string) { rows = append(rows, []screen.Text{screen.Plain(title), cell(value)}) }
		if has := project.Usage; has != nil {
			row("Has", count(has.Clusters, "cluster")+", "+count(has.Nodes, "node"))
		}
		row("Limit on clusters", limitText(project.Quota.Clusters))
		row("Limit on nodes", limitText(project.Quota.Nodes))
		row("Allowed", allowedText(project.Allow))
		if project.Confine {
			row("Its admins", "are held to what it is allowed")
		}
		return append([]screen.Text{screen.Bold.Of(project.Name)}, screen.Table("  ", rows)...)
	})
}

func limitText(limit *int) string {
	if limit == nil {
		return noLimit
	}
	return strconv.Itoa(*limit)
}

func allowedText(allow api.Allowances) string {
	var parts []string
	add := func(title string, entries []string) {
		if len(entries) > 0 {
			parts = append(parts, title+" "+strings.Join(entries, ", "))
		}
	}
	add("providers", allow.Providers)
	add("paths", allow.Paths)
	add("sources", allow.Sources)
	add("addresses", allow.Addresses)
	if allow.SSH {
		parts = append(parts, "the server's SSH settings")
	}
	if allow.Cloud {
		parts = append(parts, "the server's cloud credentials")
	}
	return cmp.Or(strings.Join(parts, "; "), "nothing of the server's own")
}

func (a *app) projectListCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use: "list", Short: "List the projects in which you have a role", Example: "drover project list",
		RunE: a.tenanted(func(ctx context.Context, tenancy api.Tenancy, _ []string) error {
			projects, err := tenancy.Projects(ctx)
			if err != nil {
				return err
			}
			return answer(a, named("projects", projects), func() []screen.Text {
				rows := [][]screen.Text{screen.Header("PROJECT", "MAX CLUSTERS", "MAX NODES", "ALLOWED")}
				for _, project := range projects {
					rows = append(rows, []screen.Text{screen.Bold.Of(project.Name),
						cell(limitText(project.Quota.Clusters)), cell(limitText(project.Quota.Nodes)), cell(allowedText(project.Allow))})
				}
				return screen.Table("", rows)
			})
		}),
	})
}

func (a *app) projectDeleteCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use: "delete PROJECT", Short: "Remove a project that has no clusters or backups, with its tokens and history", Example: "drover project delete shop",
		RunE: a.tenanted(func(ctx context.Context, tenancy api.Tenancy, args []string) error {
			if err := tenancy.DeleteProject(ctx, args[0]); err != nil {
				return err
			}
			return answer(a, map[string]string{"deleted": args[0]}, func() []screen.Text {
				return []screen.Text{screen.Format("Deleted the project %s.", args[0])}
			})
		}),
	})
}
