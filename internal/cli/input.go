package cli

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
)

const stdinName = "-"

// An ask is one request, with the files that it came from, if any.
type ask struct {
	request api.Request
	loaded  *manifest.Loaded
}

func (s ask) pinsKeys() bool { return len(s.request.HostKeys) > 0 }

// locate gives an error's problems their places in the manifest.
func (s ask) locate(err error) *failure {
	result := asFailure(err)
	if s.loaded == nil {
		return result
	}
	for i, p := range result.Problems {
		result.Problems[i] = placed(s.loaded.Locate(s.request.Manifest.Name, api.Problem{Path: p.Path, Message: p.Message}))
		result.Problems[i].Warning, result.Problems[i].HostKey = p.Warning, p.HostKey
	}
	return result
}

func addFileFlag(command *cobra.Command, files *[]string) {
	command.Flags().StringArrayVarP(files, "file", "f", nil, "a manifest `FILE`, a folder of them, or - for standard input; may be repeated")
}

// An input is what the files of one command line hold.
type input struct {
	asks     []ask
	files    []*manifest.Loaded
	warnings []problem
}

// load reads manifests and their packages, but not their secrets, and prints their warnings.
func (a *app) load(command *cobra.Command, paths []string) (*input, error) {
	in, err := a.loadOffline(command, paths, a.Manifests)
	if err != nil {
		return nil, err
	}
	return in, a.downloadPackages(command.Context(), in)
}

func (a *app) loadOffline(command *cobra.Command, paths []string, options manifest.Options) (*input, error) {
	if len(paths) == 0 {
		return nil, usage(command, "name a manifest with -f FILE")
	}
	result := &input{}
	var failures []*failure
	seen := map[string]string{}
	for _, path := range paths {
		a.stdinTaken = a.stdinTaken || path == stdinName
		loaded, err := interruptible(command.Context(), func() (*manifest.Loaded, error) {
			return manifest.Load(path, a.Stdin, options)
		})
		if err != nil {
			failures = append(failures, asFailure(err))
			continue
		}
		result.files = append(result.files, loaded)
		for _, fault := range loaded.Warnings {
			warning := placed(fault)
			warning.Warning = true
			result.warnings = append(result.warnings, warning)
			a.stderr.Line("%s", warning.String())
			a.warned[fault.Path+": "+fault.Message] = true
		}
		for i := range loaded.Manifests {
			found := &loaded.Manifests[i]
			if other, ok := seen[found.Name]; ok {
				return nil, api.Errorf(api.CodeInvalid, "both %s and %s hold a manifest named %q", other, path, found.Name).
					WithRemedy("Each would delete the other's clusters. Rename one, or merge them.")
			}
			seen[found.Name] = path
			if err := a.carryKnownHosts(found); err != nil {
				return nil, err
			}
			result.asks = append(result.asks, ask{request: api.Request{Manifest: found}, loaded: loaded})
		}
	}
	return result, merge(failures)
}

func (a *app) readSecrets(in *input) error {
	var failures []*failure
	for _, loaded := range in.files {
		if err := loaded.ReadSecrets(a.LookupEnv); err != nil {
			failures = append(failures, asFailure(err))
		}
	}
	return merge(failures)
}

// merge makes one error of several, so that the user sees all at once. The first gives the code.
func merge(failures []*failure) error {
	if len(failures) == 0 {
		return nil
	}
	result := *failures[0]
	for _, other := range failures[1:] {
		result.Problems = append(result.Problems, other.Problems...)
		result.Message = joinLines(result.Message, other.Message)
		result.Log = joinLines(result.Log, other.Log)
		result.Remedy = joinLines(result.Remedy, other.Remedy)
	}
	return &result
}

func joinLines(first, second string) string {
	if first == second {
		return first
	}
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n" + second
}
