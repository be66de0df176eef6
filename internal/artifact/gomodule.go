package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A goModule is the source registry for software that the go command builds. That command
// brings the user's mirrors, credentials and checksum database with it.
type goModule struct {
	recipe  GoModule
	environ []string
	stall   time.Duration
}

// go is silent for the whole of a download, so it gets several times the patience of a request.
const (
	queryStalls    = 2
	downloadStalls = 20
)

// moduleInfo holds what is used of the JSON of go list and go mod download.
type moduleInfo struct {
	Versions   []string
	Sum, Error string
}

func (goModule) String() string { return string(api.SourceRegistry) }

func (g goModule) origin(Package) string {
	return strings.Join(append([]string{"go", g.recipe.Main}, g.recipe.Imports...), " ")
}

func (goModule) canGive(pin string) bool { return strings.HasPrefix(pin, modulePin) }

func (g goModule) at(version model.Version) string { return g.recipe.Path + "@v" + version.String() }

// check asks for the version itself first, since a proxy may serve more than it lists.
func (g goModule) check(ctx context.Context, job job) error {
	_, err := g.query(ctx, queryStalls*g.stall, "list", "-m", "-json", g.at(job.version))
	if _, missed := errors.AsType[*miss](err); !missed {
		return err
	}
	if offered, listErr := g.versions(ctx); listErr == nil && len(offered) > 0 && !slices.Contains(offered, job.version) {
		return unknownVersion(job.version, offered)
	}
	return err
}

func (g goModule) versions(ctx context.Context) ([]model.Version, error) {
	info, err := g.query(ctx, queryStalls*g.stall, "list", "-m", "-json", "-versions", g.recipe.Path)
	return parseVersions(info.Versions), err
}

// newest downloads the module's source, since a proxy may also list more than it serves.
func (g goModule) newest(ctx context.Context, _ Package, series model.Version) (string, error) {
	offered, err := g.versions(ctx)
	if err != nil {
		return "", err
	}
	if len(offered) == 0 {
		return "", &miss{reason: "the module proxy lists no versions of " + g.recipe.Path, remedy: "Write the version with its patch number."}
	}
	err = unknownVersion(series, offered)
	for _, version := range slices.Backward(patchesOf(series, offered)) {
		if _, err = g.sum(ctx, version); err == nil {
			return version.String(), nil
		}
		if failure, missed := errors.AsType[*miss](err); !missed || !isWithheld(failure.log) {
			break // A passing fault must not settle the cluster on an older patch.
		}
	}
	return "", err
}

// isWithheld reports whether go was told that a version is not served.
func isWithheld(log string) bool {
	return slices.ContainsFunc([]string{"403 Forbidden", "404 Not Found", "410 Gone", "no such file"}, func(answer string) bool {
		return strings.Contains(log, answer)
	})
}

func (g goModule) sum(ctx context.Context, version model.Version) (string, error) {
	info, err := g.query(ctx, downloadStalls*g.stall, "mod", "download", "-json", g.at(version))
	if err == nil && !strings.HasPrefix(info.Sum, modulePin) {
		err = &miss{reason: "go gave no checksum for " + g.at(version)}
	}
	return info.Sum, err
}

func (g goModule) obtain(ctx context.Context, job job, scratch scratch) (string, error) {
	if err := g.check(ctx, job); err != nil {
		return "", err
	}
	job.progress(fmt.Sprintf("downloading the source of %s with go", job))
	pin, err := g.sum(ctx, job.version)
	if err != nil {
		return "", err
	}
	if err := job.checkPin(g, pin); err != nil {
		return "", err
	}
	return pin, g.build(ctx, job, scratch)
}

// build compiles the program as a dependency of an empty module, since go install refuses a
// module that has replace directives.
func (g goModule) build(ctx context.Context, job job, scratch scratch) error {
	// The lowest processor levels, so that the program runs on any machine of its platform.
	environ := []string{"GOOS=" + job.os, "GOARCH=" + job.arch, "GOAMD64=v1", "GOARM64=v8.0", "GOTMPDIR=" + scratch.dir}
	step := func(stall time.Duration, line func(string), args ...string) error {
		_, err := g.run(ctx, command{args: args, dir: scratch.work, environ: environ, stall: stall, line: line})
		return err
	}
	if err := step(0, nil, "mod", "init", "drover.invalid/build"); err != nil {
		return err
	}
	main, err := g.writeMain(scratch.work)
	if err != nil {
		return err
	}
	modules := countLines(job, "go: downloading ", 20, "downloading the source of %s: %d modules so far")
	if err := step(downloadStalls*g.stall, modules, "get", g.recipe.Main+"@v"+job.version.String()); err != nil {
		return err
	}
	job.progress(fmt.Sprintf("compiling %s, which can take a few minutes the first time", job))
	packages := countLines(job, "", 50, "compiling %s: %d packages so far")
	program := filepath.Join(scratch.tree, job.pkg.Program)
	return step(0, packages, "build", "-v", "-mod=mod", "-trimpath", "-ldflags=-s -w", "-o", program, main)
}

// writeMain returns the package to build, which it writes into dir if the recipe makes it anew.
func (g goModule) writeMain(dir string) (string, error) {
	if len(g.recipe.Imports) == 0 {
		return g.recipe.Main, nil
	}
	lines := []string{"package main", fmt.Sprintf("import program %q", g.recipe.Main)}
	for _, name := range g.recipe.Imports {
		lines = append(lines, fmt.Sprintf("import _ %q", name))
	}
	lines = append(lines, "func main() { program.Run() }\n")
	return ".", os.WriteFile(filepath.Join(dir, "main.go"), []byte(strings.Join(lines, "\n")), 0o644)
}

// countLines reports progress at every so many lines that start with prefix.
func countLines(job job, prefix string, every int, format string) func(string) {
	count := 0
	return func(line string) {
		if !strings.HasPrefix(line, prefix) {
			return
		}
		if count++; count%every == 0 {
			job.progress(fmt.Sprintf(format, job, count))
		}
	}
}

// query runs outside any module, so that no go.mod of the user's is read or changed.
func (g goModule) query(ctx context.Context, stall time.Duration, args ...string) (moduleInfo, error) {
	var info moduleInfo
	output, err := g.run(ctx, command{args: args, dir: "/", stall: stall})
	if err == nil && json.Unmarshal(output, &info) != nil {
		err = &miss{reason: "cannot read the answer of go " + args[0], log: lastLines(redactText(string(output)))}
	}
	return info, err
}

func (g goModule) run(ctx context.Context, cmd command) ([]byte, error) {
	program, err := exec.LookPath("go")
	if err != nil {
		return nil, &miss{reason: "the go command is not on PATH", remedy: "Install Go from https://go.dev/dl, or name another source."}
	}
	cmd.program = program
	// GOFLAGS is meant for the user's own builds: -mod=vendor or -race would break this one.
	cmd.environ = slices.Concat(g.environ, cmd.environ, []string{"CGO_ENABLED=0", "GOWORK=off", "GO111MODULE=on", "GOFLAGS=-buildvcs=false"})
	stdout, stderr, err := cmd.run(ctx)
	if err == nil {
		return stdout, nil
	}
	var info moduleInfo
	if json.Unmarshal(stdout, &info) == nil {
		stderr = append(stderr, info.Error...)
	}
	return nil, goFailure(cmd, redactText(strings.TrimSpace(string(stderr))), err)
}

func goFailure(cmd command, words string, err error) error {
	log := lastLines(words)
	switch {
	case errors.Is(err, errStalled):
		return &miss{reason: fmt.Sprintf("go %s made no progress for %s", cmd.args[0], cmd.stall), remedy: "Check the network and GOPROXY.", log: log}
	case strings.Contains(words, "checksum mismatch"):
		failure := api.Errorf(api.CodeInvalid, "go refused a module with a wrong checksum: %s", complaint(words))
		failure.Log = log
		return failure.WithRemedy("The module proxy or the module cache holds a changed copy. Check GOPROXY, or run go clean -modcache.")
	case strings.Contains(words, syscall.ENOSPC.Error()), strings.Contains(words, syscall.EDQUOT.Error()):
		return api.Errorf(api.CodeFailed, "the disk is full: %s", complaint(words)).
			WithRemedy("Free some space, or move DROVER_CACHE, GOCACHE and GOMODCACHE to another disk, and try again.")
	case words == "":
		words = err.Error()
	}
	return &miss{reason: fmt.Sprintf("go %s failed: %s", cmd.args[0], complaint(words)), remedy: "Check the network, and the settings that go env shows.", log: log}
}

// complaint picks go's error out from among its reports of progress.
func complaint(words string) string {
	for line := range strings.Lines(words) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "go: ")
		if strings.Contains(line, ": ") && !strings.HasPrefix(line, "warning: ") {
			return line
		}
	}
	return strings.TrimPrefix(words[strings.LastIndexByte(words, '\n')+1:], "go: ")
}
