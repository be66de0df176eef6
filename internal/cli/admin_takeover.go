package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) takeoverCommand() *cobra.Command {
	var request api.TakeoverRequest
	var files []string
	command := &cobra.Command{
		Use:   "takeover",
		Short: "Let a restored database act, once it has read what the machines know",
		Long: "It keeps whatever is newer, and starts, stops and deletes nothing. A cluster that cannot be taken over safely " +
			"stays frozen while the others go on, and the exit status is then 1. " +
			"Manifests given with -f add their providers to those where newer clusters are looked for.",
		Example: "drover admin takeover --dry-run\ndrover admin takeover",
	}
	command.Flags().BoolVar(&request.DryRun, "dry-run", false, "say what would be taken over, and change nothing")
	command.Flags().StringSliceVar(&request.Accept, "accept", nil, "take these `CLUSTERS` over although their machines are gone or silent")
	addFileFlag(command, &files)
	acceptChangeFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if request.Providers, err = a.providersIn(command, files); err != nil {
			return err
		}
		admin, err := a.adminService(command.Context())
		if err != nil {
			return err
		}
		done := a.busy("Asking the machines")
		report, err := admin.TakeOver(command.Context(), request)
		done()
		if err != nil {
			return err
		}
		if err := answer(a, report, func() []screen.Text { return a.takeoverLines(report) }); err != nil {
			return err
		}
		if slices.ContainsFunc(report.Clusters, func(c api.ClusterTakeover) bool { return c.Result == api.TakeoverFrozen }) {
			return exit(exitFailed)
		}
		return nil
	}
	return a.withArgs(command)
}

func (a *app) providersIn(command *cobra.Command, files []string) (providers []api.Provider, err error) {
	if len(files) == 0 {
		return nil, nil
	}
	in, err := a.load(command, files)
	if err == nil {
		err = a.readSecrets(in)
	}
	if err != nil {
		return nil, err
	}
	for _, loaded := range in.files {
		for _, manifest := range loaded.Manifests {
			for _, name := range sortedKeys(manifest.Providers) {
				providers = append(providers, manifest.Providers[name])
			}
		}
	}
	return providers, nil
}

func (a *app) takeoverLines(report api.Takeover) (lines []screen.Text) {
	taken := 0
	for _, cluster := range report.Clusters {
		lines = append(append(lines, a.clusterTakeoverLines(cluster)...), "")
		if len(cluster.Reasons) == 0 {
			taken++
		}
	}
	for _, note := range report.Notes {
		lines = append(append(lines, a.paragraph("", note)...), "")
	}
	share := count(taken, "cluster")
	if left := len(report.Clusters) - taken; left > 0 {
		share += ", with " + count(left, "cluster") + " left frozen"
	}
	switch {
	case len(report.Clusters) == 0 && len(report.Notes) == 0:
		return []screen.Text{"Nothing awaits takeover."}
	case report.DryRun:
		return append(lines, screen.Format("Nothing was changed. To take over %s: %s", share, a.command("drover admin takeover")))
	}
	return append(lines, screen.Format("Took over %s.", share))
}

func (a *app) clusterTakeoverLines(cluster api.ClusterTakeover) []screen.Text {
	name := cluster.Name
	if cluster.Project != api.DefaultProject {
		name = cluster.Project + "/" + name
	}
	var summary string
	switch cluster.Result {
	case api.TakeoverCurrent:
		summary = "the database is up to date"
	case api.TakeoverUpdated:
		summary = "its machines know of later changes, which are kept"
	case api.TakeoverFound:
		summary = "made after the backup, and found on its machines"
	case api.TakeoverGone, api.TakeoverFrozen:
		summary = "stays frozen"
	}
	lines := []screen.Text{
		screen.Format("%s: %s", screen.Bold.Of(name), summary),
		screen.Format("  revision %d, with %s", cluster.Revision, some(cluster.Nodes)),
	}
	for _, change := range cluster.Changes {
		lines = append(lines, screen.Format("  %s: %s -> %s", change.Path, cell(change.From), cell(change.To)))
	}
	return append(lines, a.paragraph("  ", strings.Join(slices.Concat(cluster.Reasons, cluster.Notes, []string{cluster.Remedy}), "\n"))...)
}
