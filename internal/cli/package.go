package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/pack/archive"
	"github.com/drover/drover/internal/pack/scaffold"
)

func (a *app) packageCommand() *cobra.Command {
	return group("package", "Write, check and publish packages, which run any clustered program",
		a.packageInitCommand(), a.packageLintCommand(), a.packageShowCommand(), a.packageTestCommand(), a.packagePackCommand(),
		a.packagePublishCommand(), a.packageListCommand(), a.packageRemoveCommand())
}

// A packageSource is a command's argument that names a package, with the checksum of a URL.
type packageSource struct{ sha256 string }

const packageSources = "PACKAGE is a folder, by default this one, a .tgz, a URL with --sha256, or NAME[@VERSION] from drover package list."

// packageArgs finishes a command whose argument is a path or a name.
func (a *app) packageArgs(command *cobra.Command, source *packageSource) *cobra.Command {
	command.Long = strings.TrimSpace(command.Long + " " + packageSources)
	command.Flags().StringVar(&source.sha256, "sha256", "", "the `SUM` that a download must have")
	a.withArgs(command).ValidArgsFunction = nil // The shell then completes paths.
	return command
}

// readPackage reads and checks the package that a command names.
func (a *app) readPackage(command *cobra.Command, source packageSource, args []string) (*pack.Package, error) {
	name, origin := cmp.Or(optional(args, 0), "."), ""
	var files archive.Files
	_, absent := os.Lstat(name)
	ref, isURL := api.ParsePackageRef(name), strings.Contains(name, "://")
	var err error
	switch {
	case isURL != (source.sha256 != ""):
		return nil, usage(command, "a URL needs --sha256 with the sum of the download, and nothing else takes it")
	case isURL:
		files, err = archive.Download(command.Context(), name, source.sha256)
		name = "the package at that URL"
	case absent == nil || ref.Path != "":
		if origin = name; filepath.Base(name) == pack.ManifestName {
			origin = filepath.Dir(name)
		}
		files, err = readPackagePath(origin)
	default:
		return a.cataloguedPackage(command.Context(), ref)
	}
	if err != nil {
		cause := api.AsError(err)
		cause.Message = name + " cannot be used: " + cause.Message
		return nil, cause
	}
	return loadPackage(files, origin)
}

// readPackagePath does not read a whole folder that is plainly no package.
func readPackagePath(path string) (archive.Files, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if _, err := os.Lstat(filepath.Join(path, pack.ManifestName)); errors.Is(err, fs.ErrNotExist) {
			return nil, api.Errorf(api.CodeInvalid, "it has no %s", pack.ManifestName).WithRemedy("To start a package: drover package init FOLDER")
		}
	}
	return archive.Read(path)
}

func loadPackage(files archive.Files, origin string) (*pack.Package, error) {
	loaded, err := pack.Load(files.FS())
	problems, located := errors.AsType[pack.Problems](err)
	if !located {
		return loaded, err
	}
	result := &failure{Code: api.CodeInvalid, Message: count(len(problems), "problem") + " in the package"}
	for _, p := range problems {
		result.Problems = append(result.Problems, problem{File: filepath.Join(origin, p.File), Line: max(p.Line, 1), Column: max(p.Column, 1), Message: p.Message})
	}
	return nil, result
}

func refOf(loaded *pack.Package) api.PackageRef {
	return api.PackageRef{Name: loaded.Name, Version: loaded.Version, Digest: loaded.Digest}
}

func (a *app) packageInitCommand() *cobra.Command {
	command := a.withArgs(&cobra.Command{
		Use:     "init [FOLDER]",
		Short:   "Start a package that runs as it is, with a manifest for it",
		Example: "drover package init mine",
	})
	command.ValidArgsFunction = nil
	name := command.Flags().String("name", "", "the package's `NAME`; by default the folder's")
	command.RunE = func(_ *cobra.Command, args []string) error {
		folder := cmp.Or(optional(args, 0), ".")
		absolute, err := filepath.Abs(folder)
		if err != nil {
			return err
		}
		loaded, err := writeScaffold(folder, cmp.Or(*name, labelFrom(filepath.Base(absolute))))
		if err != nil {
			return err
		}
		ref := refOf(loaded)
		ref.Path = absolute
		return answer(a, ref, func() []screen.Text {
			return []screen.Text{
				screen.Format("Wrote the package %s: edit %s.", screen.Bold.Of(ref.Name), filepath.Join(folder, pack.ManifestName)),
				"To run it: " + a.command("drover apply -f %s", Quote(filepath.Join(folder, scaffold.ExampleName))),
				"To take it through its lifecycle: " + a.command("drover package test %s", Quote(folder)),
			}
		})
	}
	return command
}

// labelFrom spells a folder's name as a DNS label.
func labelFrom(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	return strings.Join(words, "-")
}

func writeScaffold(folder, name string) (*pack.Package, error) {
	files := archive.Files{}
	for path, text := range scaffold.Files(name) {
		files[path] = pack.Entry{Data: []byte(text)}
	}
	loaded, err := pack.Load(files.FS())
	if err != nil || loaded.Name != name || name != labelFrom(name) {
		return nil, api.Errorf(api.CodeInvalid, "%q cannot name a package", name).
			WithRemedy("Give --name a short word of lower-case letters, digits and dashes.")
	}
	// The description comes last, so that a folder without it is one that a killed init may have begun.
	paths := append(slices.DeleteFunc(files.Names(), func(path string) bool { return path == pack.ManifestName }), pack.ManifestName)
	for _, path := range paths {
		if place := filepath.Join(folder, path); isTaken(place) && (path == pack.ManifestName || !holds(place, files[path].Data)) {
			return nil, api.Errorf(api.CodeInvalid, "%s exists, so nothing was written", place).WithRemedy("Name another folder.")
		}
	}
	err = os.MkdirAll(folder, 0o777)
	for i := 0; i < len(paths) && err == nil; i++ {
		err = writeFile(filepath.Join(folder, paths[i]), sharedFile, files[paths[i]].Data)
	}
	if err != nil {
		return nil, api.Errorf(api.CodeFailed, "cannot write into %s: %v", folder, cause(err))
	}
	return loaded, nil
}

func (a *app) packageLintCommand() *cobra.Command {
	type validity struct {
		Valid   bool           `json:"valid"`
		Package api.PackageRef `json:"package"`
	}
	var source packageSource
	return a.packageArgs(&cobra.Command{
		Use:     "lint [PACKAGE]",
		Short:   "Check a package, and render its templates with their defaults",
		Example: "drover package lint ./mine",
		RunE: func(command *cobra.Command, args []string) error {
			loaded, err := a.readPackage(command, source, args)
			if err != nil {
				return err
			}
			return answer(a, validity{true, refOf(loaded)}, func() []screen.Text {
				return []screen.Text{screen.Format("%s@%s is %s: %s, %s.", screen.Bold.Of(loaded.Name), loaded.Version, screen.Green.Of("valid"),
					count(len(loaded.Roles.Names), "role"), count(len(loaded.Content), "file"))}
			})
		},
	}, &source)
}

func (a *app) packagePackCommand() *cobra.Command {
	var source packageSource
	command := &cobra.Command{
		Use:     "pack [PACKAGE]",
		Short:   "Check a package and write it as a .tgz",
		Long:    "The same files always give the same archive. Hidden files, editors' backups and other .tgz files are left out.",
		Example: "drover package pack ./mine",
	}
	out := command.Flags().String("out", "", "write `FILE` in place of NAME-VERSION.tgz")
	command.RunE = func(command *cobra.Command, args []string) error {
		loaded, err := a.readPackage(command, source, args)
		if err != nil {
			return err
		}
		ref, packed := refOf(loaded), archive.Files(loaded.Content).Pack()
		ref.Path, ref.SHA256 = cmp.Or(*out, loaded.Name+"-"+loaded.Version+".tgz"), archive.Checksum(packed)
		if err := writeArchive(ref.Path, packed); err != nil {
			return err
		}
		return answer(a, ref, func() []screen.Text {
			return []screen.Text{screen.Format("Wrote %s (%s).", screen.Bold.Of(ref.Path), size(int64(len(packed)))), screen.Format("sha256: %s", ref.SHA256)}
		})
	}
	return a.packageArgs(command, &source)
}

// writeArchive replaces nothing but another packed package.
func writeArchive(path string, packed []byte) error {
	if info, err := os.Stat(path); err == nil {
		if files, _ := archive.Read(path); !info.Mode().IsRegular() || info.Size() > 0 && files[pack.ManifestName].Data == nil {
			return api.Errorf(api.CodeInvalid, "%s exists and is not a packed package, so it is left as it is", path).WithRemedy("Give --out another file.")
		}
	}
	if err := writeFile(path, sharedFile, packed); err != nil {
		return api.Errorf(api.CodeFailed, "cannot write %s: %v", path, cause(err))
	}
	return nil
}

// downloadPackages fetches those that manifests name by URL.
func (a *app) downloadPackages(ctx context.Context, in *input) error {
	var failures []*failure
	for _, s := range in.asks {
		invalid := api.Errorf(api.CodeInvalid, "a package cannot be used")
		for _, p := range readURLs(ctx, s.request.Manifest) {
			if p.Warning {
				a.warn("%s %s", p.Path, p.Message)
			} else {
				invalid.Problems = append(invalid.Problems, p)
			}
		}
		if invalid.Problems != nil {
			failures = append(failures, s.locate(invalid))
		}
	}
	return merge(failures)
}
