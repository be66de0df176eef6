package cli

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/server"
)

var update = flag.Bool("update", false, "rewrite the golden output and docs/commands.md")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"drover": func() {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		options := testOptions(os.Getenv("WORK"))
		options.LookupEnv = os.LookupEnv
		options.Executable, _ = os.Executable()
		if invocation := os.Getenv("INVOCATION"); invocation != "" {
			options.Invocation = invocation
		}
		status := Run(ctx, os.Args[1:], options)
		stop()
		os.Exit(status)
	}})
}

// anyRules accept every spec, and warn of a setting named odd.
type anyRules struct{ model.Rules }

func (anyRules) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	if _, odd := spec.Config["odd"]; odd {
		return spec, []api.Problem{{Path: "config.odd", Message: "is odd", Warning: true}}
	}
	return spec, nil
}

// testOptions reach a fake through the real HTTP API, under a clock that stands still.
func testOptions(folder string) Options {
	service, home := newFake(folder), filepath.Join(folder, "home")
	return Options{
		Manifests: manifest.Options{Kinds: map[string]model.Rules{"etcd": anyRules{}}, ProviderKinds: []string{api.LocalProvider, api.SSHProvider, api.HetznerProvider}},
		Home:      func() (string, error) { return home, nil },
		Connect: func(_ context.Context, agents map[string]string) (*Connection, error) {
			if len(agents) > 0 {
				service.record("%s with agents %v", os.Args[1], agents)
			}
			client := api.NewClient("http://drover.invalid", &http.Client{Transport: server.InProcess(server.New(service))})
			return &Connection{Service: client, RunUntilIdle: service.runUntilIdle, Shell: service.shell, Close: func() error { return nil }}, os.MkdirAll(home, 0o700)
		},
		Version: "1.2.3", Invocation: "drover", Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Now: testTime,
		OpenTerminal: func() (io.ReadCloser, error) { return nil, os.ErrNotExist },
		LookupEnv:    func(string) (string, bool) { return "", false },
	}
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:           "testdata",
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("TZ", "UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "json": oneJSONValue, "manifest": writeManifest, "await": await, "private": private,
		},
	})
}

// exits STATUS COMMAND... runs a command that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if ended, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = ended.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// json checks that standard output was one JSON value with no null in it.
func oneJSONValue(ts *testscript.TestScript, _ bool, _ []string) {
	if text := ts.ReadFile("stdout"); !json.Valid([]byte(text)) || strings.Contains(text, ": null") {
		ts.Fatalf("not one JSON value without null:\n%s", text)
	}
}

// manifest NAME CLUSTER... writes NAME.yaml.
func writeManifest(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]+".yaml"), []byte(manifestText(args[0], args[1:]...)), 0o600))
}

func manifestText(name string, clusters ...string) string {
	text := "apiVersion: drover/v1\nname: " + name + "\nclusters:\n"
	for _, cluster := range clusters {
		text += fmt.Sprintf("  %s:\n    kind: etcd\n    version: 3.7.4\n", cluster)
	}
	return text
}

// await TEXT waits until the fake has recorded it.
func await(ts *testscript.TestScript, _ bool, args []string) {
	if !eventually(func() bool {
		log, _ := os.ReadFile(ts.MkAbs("calls.log"))
		return strings.Contains(string(log), args[0])
	}) {
		ts.Fatalf("the fake never recorded %q", args[0])
	}
}

func eventually(holds func() bool) bool {
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(time.Minute); !holds(); <-poll.C {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// private PATH... checks that only the owner has access.
func private(ts *testscript.TestScript, _ bool, args []string) {
	for _, path := range args {
		info, err := os.Stat(ts.MkAbs(path))
		ts.Check(err)
		if info.Mode().Perm()&0o077 != 0 {
			ts.Fatalf("%s has mode %v", path, info.Mode())
		}
	}
}
