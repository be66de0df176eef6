package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func resourcesOf(service api.Service) (api.Resources, error) {
	if resources, ok := service.(api.Resources); ok {
		return resources, nil
	}
	return nil, api.Errorf(api.CodeFailed, "this server gives no pages")
}

func (a *app) manifestCommand() *cobra.Command {
	list := a.withArgs(&cobra.Command{
		Use:     "list",
		Short:   "List the manifests that own clusters, with their states",
		Example: "drover manifest list",
		RunE: a.served(func(ctx context.Context, service api.Service, _ []string) error {
			manifests, err := allManifests(ctx, service)
			if err != nil {
				return err
			}
			return answer(a, named("manifests", manifests), func() []screen.Text { return a.manifestTable(manifests) })
		}),
	})
	show := a.withArgs(&cobra.Command{
		Use:     "show MANIFEST",
		Short:   "Show a manifest's state and last error",
		Example: "drover manifest show shop",
		RunE: a.served(func(ctx context.Context, service api.Service, args []string) error {
			resources, err := resourcesOf(service)
			if err != nil {
				return err
			}
			status, err := resources.ManifestStatus(ctx, args[0])
			if err != nil {
				return err
			}
			return answer(a, status, func() []screen.Text {
				return paragraphs([]screen.Text{
					screen.Format("%s is %s. Its clusters: %s", screen.Bold.Of(status.Name), tinted(status.State), stateCounts(status.Clusters)),
					"To list them: " + a.command("drover status --manifest %s", status.Name),
				}, a.lastFailureLines(status.LastError))
			})
		}),
	})
	return group("manifest", "Show where applied manifests stand", list, show)
}

func allManifests(ctx context.Context, service api.Service) (all []api.ManifestStatus, err error) {
	resources, err := resourcesOf(service)
	for page, more := (api.Page{Limit: api.MaxPageSize}), true; more && err == nil; {
		var list api.ManifestList
		list, err = resources.ManifestPage(ctx, page)
		all, page.After, more = append(all, list.Manifests...), list.Next, list.Next != ""
	}
	return all, err
}

func (a *app) manifestTable(manifests []api.ManifestStatus) []screen.Text {
	if len(manifests) == 0 {
		return []screen.Text{"No manifest owns a cluster yet. To apply one: " + a.command("drover apply -f FILE")}
	}
	rows := [][]screen.Text{screen.Header("MANIFEST", "STATE", "CLUSTERS", "LAST ERROR")}
	for _, manifest := range manifests {
		last := cell("")
		if failure := manifest.LastError; failure != nil {
			last = screen.Format("%s: ", failure.Cluster) + failureSummary(failure)
		}
		rows = append(rows, []screen.Text{screen.Bold.Of(manifest.Name), tinted(manifest.State), cell(stateCounts(manifest.Clusters)), last})
	}
	return screen.Table("", rows)
}

func stateCounts(clusters map[api.Lifecycle]int) string {
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(clusters)) {
		parts = append(parts, fmt.Sprintf("%d %s", clusters[state], state))
	}
	return strings.Join(parts, ", ")
}
