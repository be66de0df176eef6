package cli

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/pack/archive"
)

func (a *app) catalogue(ctx context.Context) (api.Catalogue, error) {
	service, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	catalogue, ok := service.(api.Catalogue)
	if !ok {
		return nil, api.Errorf(api.CodeFailed, "this service has no catalogue")
	}
	return catalogue, nil
}

func (a *app) cataloguedPackage(ctx context.Context, ref api.PackageRef) (*pack.Package, error) {
	catalogue, err := a.catalogue(ctx)
	if err != nil {
		return nil, err
	}
	entry, err := catalogue.Package(ctx, ref.Name, cmp.Or(ref.Version, api.LatestVersion))
	if err != nil {
		return nil, err
	}
	files, err := archive.Unpack(bytes.NewReader(entry.Content))
	if err != nil {
		return nil, err
	}
	return loadPackage(files, entry.Name)
}

func readURLs(ctx context.Context, file *api.Manifest) []api.Problem {
	return manifest.ReadPackages(file, func(ref api.PackageRef) bool { return ref.URL != "" }, func(ref api.PackageRef) (string, []byte, error) {
		files, err := archive.Download(ctx, ref.URL, ref.SHA256)
		if err != nil {
			return "", nil, err
		}
		return files.Digest(), files.Pack(), nil
	})
}

// pinPackages makes each name in a manifest mean what it meant to the plan.
func pinPackages(file api.Manifest, plan api.Plan) {
	for _, cluster := range plan.Clusters {
		overridden := slices.ContainsFunc(cluster.Overrides, func(change api.Change) bool { return change.Path == "package" })
		if ref := file.Clusters[cluster.Name].Package; ref != nil && ref.Digest == "" && cluster.Package != nil && !overridden {
			*ref = *cluster.Package
		}
	}
}

func (a *app) packagePublishCommand() *cobra.Command {
	var source packageSource
	return a.packageArgs(&cobra.Command{
		Use:     "publish [PACKAGE]",
		Aliases: []string{"install"},
		Short:   "Add a package to the project's catalogue",
		Long:    "Manifests and rollouts can then name it as NAME@VERSION. A version never changes. The command install is the same.",
		Example: `drover package publish ./mine
drover package install https://example.com/mine-1.0.0.tgz --sha256 SUM`,
		RunE: func(command *cobra.Command, args []string) error {
			loaded, err := a.readPackage(command, source, args)
			if err != nil {
				return err
			}
			catalogue, err := a.catalogue(command.Context())
			if err != nil {
				return err
			}
			entry, err := catalogue.Publish(command.Context(), api.Publication{Content: archive.Files(loaded.Content).Pack()})
			if err != nil {
				return err
			}
			return answer(a, entry, func() []screen.Text {
				return []screen.Text{screen.Format("The catalogue has %s. In a manifest, write package: %s@%s", screen.Bold.Of(refOf(loaded).String()), entry.Name, entry.Version)}
			})
		},
	}, &source)
}

func (a *app) packageListCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:     "list",
		Short:   "List the built-in packages and the project's catalogue",
		Example: "drover package list",
		RunE: func(command *cobra.Command, _ []string) error {
			catalogue, err := a.catalogue(command.Context())
			if err != nil {
				return err
			}
			entries, err := catalogue.Packages(command.Context())
			if err != nil {
				return err
			}
			return answer(a, named("packages", entries), func() []screen.Text {
				rows := [][]screen.Text{screen.Header("NAME", "VERSION", "PUBLISHED", "DESCRIPTION")}
				for _, entry := range entries {
					published := moment(entry.Published)
					if entry.BuiltIn {
						published = "built in"
					}
					rows = append(rows, []screen.Text{screen.Bold.Of(entry.Name), cell(entry.Version), cell(published), cell(entry.Description)})
				}
				return screen.Table("", rows)
			})
		},
	})
}

func (a *app) packageRemoveCommand() *cobra.Command {
	command := a.withArgs(&cobra.Command{
		Use:        "remove NAME@VERSION",
		Short:      "Take a version of a package off the catalogue",
		Long:       "Clusters and backups that use it keep it. Only the same files can be published under that version again.",
		Example:    "drover package remove mine@1.0.0",
		SuggestFor: []string{"delete", "uninstall", "rm"},
		RunE: func(command *cobra.Command, args []string) error {
			ref := api.ParsePackageRef(args[0])
			if ref.Name == "" || ref.Version == "" {
				return usage(command, "name one version, as in mine@1.0.0")
			}
			catalogue, err := a.catalogue(command.Context())
			if err == nil {
				err = catalogue.RemovePackage(command.Context(), ref.Name, ref.Version)
			}
			if err != nil {
				return err
			}
			return answer(a, ref, func() []screen.Text {
				return []screen.Text{screen.Format("Removed %s from the catalogue. Clusters that run it keep it.", screen.Bold.Of(ref.String()))}
			})
		},
	})
	acceptChangeFlags(command)
	return command
}
