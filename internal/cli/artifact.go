package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

const fetching = "Fetching; software that is not in the cache can take a few minutes"

func (a *app) artifactCommand() *cobra.Command {
	list := a.withArgs(&cobra.Command{
		Use:     "list",
		Short:   "List the software in the cache",
		Example: "drover artifact list",
		RunE: a.served(func(ctx context.Context, service api.Service, _ []string) error {
			artifacts, err := service.Artifacts(ctx)
			if err != nil {
				return err
			}
			return a.listArtifacts(artifacts, "The cache is empty. To fill it ahead of an apply: "+a.command("drover artifact fetch -f FILE"))
		}),
	})
	return group("artifact", "Fetch, list and carry the software that clusters run",
		a.artifactFetchCommand(), list, a.artifactBundleCommand(), a.artifactImportCommand())
}

func (a *app) artifactFetchCommand() *cobra.Command {
	var files []string
	var flags gatherFlags
	command := &cobra.Command{
		Use:     "fetch",
		Short:   "Put all the software that a manifest needs into the cache",
		Long:    "It reaches no machine and reads no secret.",
		Example: "drover artifact fetch -f shop.yaml",
	}
	addFileFlag(command, &files)
	flags.addTo(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		in, err := a.load(command, files)
		if err != nil {
			return err
		}
		request, err := flags.request(command, in.asks)
		if err != nil {
			return err
		}
		var artifacts []api.Artifact
		if len(request.Platforms)+len(request.From) > 0 {
			artifacts, err = a.gather(command.Context(), in.asks, request)
		} else {
			artifacts, err = a.fetch(command.Context(), in.asks)
		}
		if err != nil {
			return err
		}
		return a.listArtifacts(artifacts, "The manifest needs no software.")
	}
	return a.withArgs(command)
}

func (a *app) fetch(ctx context.Context, asks []ask) ([]api.Artifact, error) {
	service, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer a.busy(fetching)()
	var all []api.Artifact
	var failures []*failure
	for _, s := range asks {
		artifacts, err := service.FetchArtifacts(ctx, *s.request.Manifest)
		if err != nil {
			failures = append(failures, s.locate(err))
		}
		for _, artifact := range artifacts {
			if !slices.Contains(all, artifact) {
				all = append(all, artifact)
			}
		}
	}
	return all, merge(failures)
}

func (a *app) listArtifacts(artifacts []api.Artifact, ifNone screen.Text) error {
	return answer(a, named("artifacts", artifacts), func() []screen.Text {
		if len(artifacts) == 0 {
			return []screen.Text{ifNone}
		}
		return artifactTable(artifacts)
	})
}

func artifactTable(artifacts []api.Artifact) []screen.Text {
	rows := [][]screen.Text{screen.Header("PACKAGE", "VERSION", "PLATFORM", "SOURCE", "SIZE", "DIGEST")}
	for _, artifact := range artifacts {
		rows = append(rows, []screen.Text{screen.Bold.Of(artifact.Package), cell(artifact.Version), cell(artifact.Platform),
			cell(artifact.Source), cell(size(artifact.Bytes)), screen.Format("%.19s", artifact.Digest)})
	}
	return screen.Table("", rows)
}
