package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/cli/screen"
)

// A bundleReport is the result of writing or importing a bundle.
type bundleReport struct {
	Path      string         `json:"path"`
	SHA256    string         `json:"sha256"`
	Artifacts []api.Artifact `json:"artifacts"`
}

// gatherFlags say what software is wanted besides what the manifest shows.
type gatherFlags struct {
	platforms, from []string
}

func (f *gatherFlags) addTo(command *cobra.Command) {
	command.Flags().StringSliceVar(&f.platforms, "platform", nil, "the machines' `OS/ARCH`, if not this computer's; may be repeated")
	command.Flags().StringArrayVar(&f.from, "from", nil, "what a cluster of another home runs now, as `CLUSTER=VERSION`; may be repeated")
}

func (f *gatherFlags) request(command *cobra.Command, asks []ask) (api.BundleRequest, error) {
	request := api.BundleRequest{Platforms: f.platforms, From: map[string]string{}}
	for _, s := range asks {
		request.Manifests = append(request.Manifests, *s.request.Manifest)
	}
	for _, setting := range f.from {
		cluster, version, ok := strings.Cut(setting, "=")
		if !ok {
			return request, usage(command, "--from takes CLUSTER=VERSION, such as coord=3.5.37")
		}
		request.From[cluster] = version
	}
	return request, nil
}

func (a *app) bundler(ctx context.Context) (api.Bundler, error) {
	service, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	if bundler, ok := service.(api.Bundler); ok {
		return bundler, nil
	}
	return nil, api.Errorf(api.CodeFailed, "this server has no bundles")
}

func (a *app) gather(ctx context.Context, asks []ask, request api.BundleRequest) ([]api.Artifact, error) {
	bundler, err := a.bundler(ctx)
	if err != nil {
		return nil, err
	}
	defer a.busy(fetching)()
	artifacts, err := bundler.GatherArtifacts(ctx, request)
	if err != nil && len(asks) == 1 {
		return nil, asks[0].locate(err)
	}
	return artifacts, err
}

func (a *app) artifactBundleCommand() *cobra.Command {
	var files []string
	var flags gatherFlags
	var out string
	command := &cobra.Command{
		Use:   "bundle",
		Short: "Write all the software that a manifest needs to one file, for a computer without a network",
		Long:  "It reaches no machine and reads no secret.",
		Example: `drover artifact bundle -f shop.yaml --out shop.bundle
drover artifact bundle -f shop.yaml --out shop.bundle --platform linux/amd64,linux/arm64 --from coord=3.5.37`,
	}
	addFileFlag(command, &files)
	flags.addTo(command)
	a.agents.addTo(command)
	command.Flags().StringVar(&out, "out", "", "the `FILE` to write")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if out == "" || out == stdinName {
			return usage(command, "name the file to write with --out FILE")
		}
		in, err := a.load(command, files)
		if err != nil {
			return err
		}
		request, err := flags.request(command, in.asks)
		if err != nil {
			return err
		}
		if err := checkBundlePath(out); err != nil {
			return err
		}
		report := bundleReport{Path: out}
		if report.Artifacts, err = a.gather(command.Context(), in.asks, request); err != nil {
			return err
		}
		if report.SHA256, err = a.writeBundle(command.Context(), request, out); err != nil {
			return err
		}
		return a.announceBundle("Wrote", report, "To use it: "+a.command("drover artifact import %s", Quote(out)))
	}
	return a.withArgs(command)
}

// checkBundlePath finds, before minutes of fetching, a path that cannot or must not be replaced.
func checkBundlePath(path string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return api.Errorf(api.CodeInvalid, "cannot write %s: %v", path, cause(err))
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	if !info.Mode().IsRegular() || info.Size() > 0 && !isBundle(path) {
		return api.Errorf(api.CodeInvalid, "%s exists, and is not a bundle", path).WithRemedy("Give --out the name of a new file.")
	}
	return nil
}

func isBundle(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return artifact.IsBundle(file)
}

// writeBundle gives the file its name only when it is whole, and returns its checksum.
func (a *app) writeBundle(ctx context.Context, request api.BundleRequest, path string) (string, error) {
	bundler, err := a.bundler(ctx)
	if err != nil {
		return "", err
	}
	defer a.busy("Writing " + path)()
	bundle, err := bundler.BundleArtifacts(ctx, request)
	if err != nil {
		return "", err
	}
	defer bundle.Close()
	sum := sha256.New()
	err = replaceFile(path, sharedFile, func(draft *os.File) error {
		_, err := io.Copy(io.MultiWriter(draft, sum), bundle)
		return err
	})
	if _, typed := errors.AsType[*api.Error](err); err != nil && !typed {
		err = cmp.Or[error](ctx.Err(), api.Errorf(api.CodeFailed, "cannot write %s: %v", path, cause(err)))
	}
	return hex.EncodeToString(sum.Sum(nil)), err
}

func (a *app) artifactImportCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:     "import FILE",
		Short:   "Verify a bundle and put its software into the cache",
		Long:    "FILE may be - for standard input.",
		Example: "drover artifact import shop.bundle",
		RunE: func(command *cobra.Command, args []string) error {
			report, err := a.importBundle(command.Context(), args[0])
			if err != nil {
				return err
			}
			return a.announceBundle("Imported", report)
		},
	})
}

func (a *app) importBundle(ctx context.Context, path string) (bundleReport, error) {
	report := bundleReport{Path: path}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return report, api.Errorf(api.CodeInvalid, "%s is a folder, and a bundle is one file", path)
	}
	data, err := a.openData(path)
	if err != nil {
		return report, err
	}
	defer data.Close()
	bundler, err := a.bundler(ctx)
	if err != nil {
		return report, err
	}
	defer a.busy("Importing " + path)()
	sum := sha256.New()
	if report.Artifacts, err = bundler.ImportArtifacts(ctx, io.TeeReader(data, sum)); err != nil {
		if failure, typed := errors.AsType[*api.Error](err); typed && failure.Code == api.CodeInvalid {
			failure.Message = path + ": " + failure.Message
		}
		return report, err
	}
	report.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return report, nil
}

func (a *app) announceBundle(verb string, report bundleReport, more ...screen.Text) error {
	report.Artifacts = orEmpty(report.Artifacts)
	return answer(a, report, func() []screen.Text {
		summary := screen.Format("%s %s: %s, sha256 %s", verb, screen.Bold.Of(report.Path), count(len(report.Artifacts), "artifact"), report.SHA256)
		return append(append(artifactTable(report.Artifacts), "", summary), more...)
	})
}

// withBundles gives a command that reads manifests the flag --bundle.
func (a *app) withBundles(command *cobra.Command) *cobra.Command {
	paths := command.Flags().StringArray("bundle", nil, "first import the bundle in `FILE`, as artifact import does; may be repeated")
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		for _, path := range *paths {
			if path == stdinName {
				return usage(command, "--bundle takes a file; pipe a bundle into artifact import")
			}
			if _, err := a.importBundle(command.Context(), path); err != nil {
				return err
			}
		}
		// A new connection finds the agents that they brought.
		if err := a.disconnect(); err != nil {
			return err
		}
		return run(command, args)
	}
	return command
}
