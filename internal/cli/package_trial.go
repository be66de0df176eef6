package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/pack/trial"
)

// A trialReport is the JSON result of package test.
type trialReport struct {
	Package api.PackageRef `json:"package"`
	Passed  bool           `json:"passed"`
	Stages  []trial.Result `json:"stages"`
	// Home is set if the cluster was left in it.
	Home  string   `json:"home,omitempty"`
	Error *failure `json:"error,omitempty"`
}

func (a *app) packageTestCommand() *cobra.Command {
	var source packageSource
	var files []string
	limit := duration("10m")
	command := &cobra.Command{
		Use:   "test [PACKAGE]",
		Short: "Take a package through its lifecycle on this computer",
		Long: "It creates a cluster in a temporary home, then restarts it, changes a setting, scales it, replaces a node, restores a backup, " +
			"upgrades, stops, recovers and destroys it. After each change the package's own probes must find it healthy, " +
			"and its action test-read, if it has one, must find what its action test-write wrote. " +
			"Only fetched software stays, in the cache.",
		Example: `drover package test ./mine
drover package test ./mine -f with-links.yaml --keep-failed`,
	}
	addFileFlag(command, &files)
	command.Flags().Var(&limit, "timeout", "the most that one stage may take")
	keep := command.Flags().Bool("keep-failed", false, "leave the cluster running if a stage fails, to look into it")
	command.RunE = func(command *cobra.Command, args []string) error {
		loaded, err := a.readPackage(command, source, args)
		if err != nil {
			return err
		}
		t := &trial.Trial{Package: loaded, Limit: limit.length()}
		if t.Manifest, t.Cluster, err = a.trialManifest(command, loaded, files); err != nil {
			return err
		}
		return a.runTrial(command.Context(), t, *keep)
	}
	return a.packageArgs(command, &source)
}

// trialManifest returns what to apply, and the cluster in it that runs the package.
func (a *app) trialManifest(command *cobra.Command, loaded *pack.Package, paths []string) (api.Manifest, string, error) {
	if len(paths) == 0 {
		file, err := trial.DefaultManifest(loaded)
		return file, loaded.Name, err
	}
	in, err := a.load(command, paths)
	if err != nil {
		return api.Manifest{}, "", err
	}
	if len(in.asks) != 1 {
		return api.Manifest{}, "", usage(command, "-f must name exactly one manifest")
	}
	file, cluster := *in.asks[0].request.Manifest, ""
	for _, name := range sortedKeys(file.Clusters) {
		spec := file.Clusters[name]
		for _, pool := range spec.Pools {
			if cmp.Or(pool.Provider, api.LocalProvider) != api.LocalProvider || len(file.Providers) > 0 {
				return file, "", usage(command, "a test runs on this computer alone, so its manifest can have no other provider")
			}
		}
		if ref := spec.Package; cluster == "" && ref != nil && (ref.Digest == loaded.Digest || ref.Name == loaded.Name) {
			cluster = name
		}
		spec.Protect, spec.Backups = false, nil // It is to be destroyed, and to write nowhere else.
		file.Clusters[name] = spec
	}
	if cluster == "" {
		return file, "", usage(command, "no cluster of the manifest %s has the package %s", file.Name, loaded.Name)
	}
	return file, cluster, nil
}

func (a *app) runTrial(ctx context.Context, t *trial.Trial, keepFailed bool) (err error) {
	if t.Folder, err = os.MkdirTemp("", "drover-test-"); err != nil {
		return api.Errorf(api.CodeFailed, "cannot make a temporary home: %v", err)
	}
	report, home, idle := trialReport{Package: refOf(t.Package)}, filepath.Join(t.Folder, "home"), func() {}
	// A killed trial leaves its cluster running, and only this line says where.
	a.stderr.Line("The trial's DROVER_HOME is %s", Quote(home))
	t.Drover = func(ctx context.Context, args ...string) ([]byte, error) { return a.runInHome(ctx, home, args) }
	t.Begin = func(stage string) { idle = a.busy(stage) }
	t.End = func(result trial.Result) {
		idle()
		report.Stages = append(report.Stages, result)
		a.prose().Lines(resultLine(result))
	}
	err = t.Run(ctx)
	left := err != nil && keepFailed
	if !left {
		uncleared := t.Clear(context.WithoutCancel(ctx))
		err, left = cmp.Or(err, uncleared), uncleared != nil
	}
	if !left {
		err = cmp.Or(err, os.RemoveAll(t.Folder))
	}
	if report.Passed = err == nil; err != nil {
		report.Error = asFailure(err)
		report.Error.Code = api.CodeFailed
		if left {
			report.Home = home
			report.Error.Remedy = joinLines(report.Error.Remedy, "The cluster was left. To look at it, and to destroy it: export DROVER_HOME="+Quote(home))
		} else if ctx.Err() == nil {
			report.Error.Remedy = joinLines(report.Error.Remedy, "To keep the cluster and look into it, add --keep-failed.")
		}
		if a.format == formatJSON {
			_ = writeJSON(a, report) // The first error matters more.
		}
		return report.Error
	}
	return answer(a, report, func() []screen.Text {
		return []screen.Text{screen.Format("%s %s.", screen.Bold.Of(report.Package.String()), screen.Green.Of("passed"))}
	})
}

func resultLine(result trial.Result) screen.Text {
	style := map[trial.Outcome]screen.Style{trial.Passed: screen.Green, trial.Failed: screen.Red, trial.Skipped: screen.Faint}[result.Outcome]
	line := screen.Format("%s %s", style.Format("%-7s", string(result.Outcome)), result.Stage)
	if result.Detail != "" {
		line += screen.Format(": %s", result.Detail)
	}
	if result.Outcome != trial.Skipped {
		line += screen.Faint.Format(" (%s)", span(time.Duration(result.Seconds*float64(time.Second))))
	}
	return line
}

// runInHome runs this program in another home, and with no server. Its error has the command's
// own words, without the remedies, which speak of a cluster that is about to go.
func (a *app) runInHome(ctx context.Context, home string, args []string) ([]byte, error) {
	const lastLines = 8
	command := exec.CommandContext(ctx, a.Executable, append(args, "-o", "json")...)
	command.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"DROVER_SERVER", "DROVER_TOKEN", "DROVER_PROJECT", "DROVER_DATABASE"}, name)
	}), "DROVER_HOME="+home)
	// A second Ctrl-C must not reach the command that clears up.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var progress bytes.Buffer
	command.Stderr, command.WaitDelay = &progress, time.Second
	output, err := command.Output()
	if err == nil {
		return output, nil
	}
	var result outcome
	if json.Unmarshal(output, &result) != nil || result.Error == nil {
		lines := strings.Split(strings.TrimSpace(progress.String()), "\n")
		return nil, &api.Error{Code: api.CodeFailed, Message: err.Error(), Log: strings.Join(lines[max(len(lines)-lastLines, 0):], "\n")}
	}
	cause := &api.Error{Code: api.CodeFailed, Message: result.Error.Message, Log: result.Error.Log}
	for _, p := range result.Error.Problems {
		cause.Problems = append(cause.Problems, api.Problem{Path: p.Path, Message: p.Message})
	}
	for _, operation := range result.Operations {
		if operation.Error != nil {
			cause.Message, cause.Log = operation.Error.Message, operation.Error.Log
			break
		}
	}
	return nil, cause
}
