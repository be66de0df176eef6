package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) orphansCommand() *cobra.Command {
	var files []string
	var search api.OrphanSearch
	var remove, yes bool
	command := &cobra.Command{
		Use:   "orphans",
		Short: "List what is tagged in a cloud as this installation's and belongs to no cluster",
		Long: "It searches the clouds that the project's clusters have, or with -f those of a manifest. " +
			"What an abandoned cluster left running counts only if --abandoned names it.",
		Example: `drover orphans
drover orphans -f shop.yaml --remove`,
		SuggestFor: []string{"gc", "sweep", "leaks"},
	}
	addFileFlag(command, &files)
	command.Flags().BoolVar(&remove, "remove", false, "remove them, with their data")
	command.Flags().StringSliceVar(&search.Abandoned, "abandoned", nil, "count what this abandoned `CLUSTER` left behind")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	acceptAllow(command)
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if search.Providers, err = a.cloudsOf(command, files); err != nil {
			return err
		}
		return a.orphans(command.Context(), search, remove, yes)
	}
	return a.withArgs(command)
}

// cloudsOf returns the manifests' providers on demand, with their secrets read.
func (a *app) cloudsOf(command *cobra.Command, files []string) (map[string]api.Provider, error) {
	if len(files) == 0 {
		return nil, nil
	}
	options := a.Manifests
	options.ReadPackage = nil
	in, err := a.loadOffline(command, files, options)
	if err != nil {
		return nil, err
	}
	clouds := map[string]api.Provider{}
	for i, s := range in.asks {
		manifest := s.request.Manifest
		for _, name := range sortedKeys(manifest.Providers) {
			if !manifest.Providers[name].OnDemand() {
				continue
			}
			if err := s.loaded.ReadLogin(manifest.Name, name, a.LookupEnv); err != nil {
				return nil, err
			}
			if _, taken := clouds[name]; taken {
				clouds[fmt.Sprintf("%s-%d", name, i+1)] = manifest.Providers[name]
			} else {
				clouds[name] = manifest.Providers[name]
			}
		}
	}
	if len(clouds) == 0 {
		return nil, api.Errorf(api.CodeInvalid, "%s has no provider in a cloud", some(files)).WithRemedy("Name a manifest with one of kind hetzner, ec2 or exec.")
	}
	return clouds, nil
}

func (a *app) orphans(ctx context.Context, search api.OrphanSearch, remove, yes bool) error {
	service, err := a.connect(ctx)
	if err != nil {
		return err
	}
	clouds, ok := service.(api.OrphanService)
	if !ok {
		return api.Errorf(api.CodeFailed, "this service knows no clouds")
	}
	done := a.busy("Searching")
	list, err := clouds.Orphans(ctx, search)
	if done(); err != nil {
		return err
	}
	if !remove || len(list.Orphans) == 0 {
		return answer(a, list, func() []screen.Text { return a.orphanReport(list, len(search.Providers) > 0) })
	}
	removal := api.OrphanRemoval{OrphanSearch: search}
	for _, orphan := range list.Orphans {
		removal.Items = append(removal.Items, orphan.CloudItem)
	}
	for _, line := range paragraphs(orphanTable(list.Orphans), a.unknownClusters(list.Orphans)) {
		a.stderr.Line("%s", line)
	}
	if err := a.consent(ctx, question{text: "Remove all of this, with its data?", yes: yes}); err != nil {
		return err
	}
	done = a.busy("Removing")
	list, err = clouds.RemoveOrphans(ctx, removal)
	if done(); err != nil {
		return err
	}
	return a.reportRemoval(list)
}

func (a *app) reportRemoval(list api.OrphanList) error {
	var problems []api.Problem
	for _, orphan := range list.Orphans {
		if !orphan.Removed {
			problems = append(problems, api.Problem{Path: orphan.Kind + " " + orphan.ID, Message: orphan.Problem})
		}
	}
	if len(problems) > 0 {
		failure := api.Errorf(api.CodeFailed, "%d of %d could not be removed", len(problems), len(list.Orphans))
		failure.Problems = problems
		return failure.WithRemedy("Mend the cause and run the command again.")
	}
	return answer(a, list, func() []screen.Text {
		return []screen.Text{screen.Format("Removed %s.", count(len(list.Orphans), "orphan"))}
	})
}

func (a *app) orphanReport(list api.OrphanList, fromFile bool) []screen.Text {
	again := "drover orphans"
	if fromFile {
		again += " -f FILE"
	}
	var lines, hints []screen.Text
	switch {
	case len(list.Providers) == 0:
		lines = []screen.Text{"No cluster has a provider in a cloud. To search those of a manifest: " + a.command("drover orphans -f FILE")}
	case len(list.Orphans) == 0:
		lines = []screen.Text{screen.Format("No orphans at %s.", strings.Join(list.Providers, ", "))}
	default:
		lines, hints = orphanTable(list.Orphans), append(a.unknownClusters(list.Orphans), "To remove them, add --remove.")
	}
	for _, name := range list.Abandoned {
		hints = append(hints, screen.Format("%s was abandoned or not taken over, and what it has there is left out. To list that: %s", name, a.command("%s --abandoned %s", again, name)))
	}
	return paragraphs(lines, hints)
}

// unknownClusters warns of machines that may be at work for a newer copy of the database.
func (a *app) unknownClusters(orphans []api.Orphan) []screen.Text {
	var ids []string
	for _, orphan := range orphans {
		if orphan.Kind == api.ItemMachine && orphan.Cluster == "" && !slices.Contains(ids, orphan.ClusterID) {
			ids = append(ids, orphan.ClusterID)
		}
	}
	if ids == nil {
		return nil
	}
	return []screen.Text{
		screen.Format("The database has never heard of %s. If it is an older copy, those machines may be in use.", some(ids)),
		"To find out: " + a.command("drover admin takeover --dry-run -f FILE"),
	}
}

func orphanTable(orphans []api.Orphan) []screen.Text {
	rows := [][]screen.Text{screen.Header("KIND", "ID", "NAME", "PROVIDER", "ZONE", "CLUSTER")}
	for _, orphan := range orphans {
		rows = append(rows, []screen.Text{cell(orphan.Kind), screen.Bold.Of(orphan.ID), cell(orphan.Name), cell(orphan.Provider),
			cell(orphan.Zone), cell(cmp.Or(orphan.Cluster, orphan.ClusterID))})
	}
	return screen.Table("", rows)
}

// billedLines names the machines in a cloud that an abandoned cluster leaves.
func billedLines(cluster api.Status) []screen.Text {
	var machines []string
	for _, node := range cluster.Nodes {
		if node.CloudID != "" {
			machines = append(machines, fmt.Sprintf("%s (%s)", node.CloudID, node.Name))
		}
	}
	if machines == nil {
		return nil
	}
	return []screen.Text{
		screen.Format("The cloud goes on billing for the machines %s, with their volumes, network, firewall and key.", strings.Join(machines, ", ")),
		screen.Format("To list or remove all of that: drover orphans -f FILE --abandoned %s", cluster.Name),
	}
}
