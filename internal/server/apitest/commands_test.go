package apitest

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli"
	"github.com/drover/drover/internal/sim/farm"
)

// drover runs a command through the server, which must exit with the status, and returns its output.
func (r *rig) drover(status int, stdin string, args ...string) (stdout, stderr string) {
	r.t.Helper()
	var out, errs text
	got := cli.Run(r.ctx, args, cli.Options{
		Manifests: r.daemon.Engine.ManifestOptions(), Invocation: "drover", Now: time.Now,
		Stdin: strings.NewReader(stdin), Stdout: &out, Stderr: &errs,
		Home: func() (string, error) { return r.options.Engine.Cache, nil },
		Connect: func(context.Context, map[string]string) (*cli.Connection, error) {
			return &cli.Connection{Service: r.Client, Server: r.daemon.URL, Close: func() error { return nil }}, nil
		},
		LookupEnv: func(name string) (string, bool) {
			value, set := map[string]string{"DROVER_SERVER": r.daemon.URL}[name]
			return value, set
		},
	})
	if got != status {
		r.t.Fatalf("drover %v: status %d, want %d\n%s%s", args, got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func TestCommandsCopeWithAFleet(t *testing.T) {
	r := start(t)
	file := fleet(110)
	bad := file.Clusters["m-00042"]
	bad.Config = map[string]string{farm.Broken: "yes"}
	file.Clusters["m-00042"] = bad
	text, _ := json.Marshal(file)
	_, stderr := r.drover(1, string(text), "apply", "-f", "-", "--yes")
	contains(t, stderr, "did not succeed on m-00042")

	stdout, _ := r.drover(0, "", "status")
	contains(t, stdout, "110 clusters", "m-00042", "apply: failed (failed)")
	equal(t, "healthy clusters are listed", strings.Contains(stdout, "m-00001"), false)
	stdout, _ = r.drover(0, "", "status", "--all")
	contains(t, stdout, "m-00001", "3/3")
	for filter, want := range map[string]int{"--all": 110, "--label=half=0": 55, "--label=rare=true,half=1": 5, "--state=failed": 1, "--kind=none": 0} {
		var list api.ClusterList
		stdout, _ = r.drover(0, "", "status", filter, "-o", "json")
		must(t, json.Unmarshal([]byte(stdout), &list))
		equal(t, filter, len(list.Clusters), want)
	}
	r.drover(2, "", "status", "--label", "half")
	r.drover(2, "", "status", "--state", "odd")
	stdout, _ = r.drover(0, "", "manifest", "list")
	contains(t, stdout, "1 failed, 109 ready", "m-00042: apply: failed")
	stdout, _ = r.drover(0, "", "manifest", "show", "m")
	contains(t, stdout, "m is failed", "of m-00042")
	stdout, _ = r.drover(0, "", "__complete", "status", "m-0010")
	contains(t, stdout, "m-00100\n", "m-00109\n")
	stdout, _ = r.drover(0, "", "__complete", "replace", "m-00007", "")
	contains(t, stdout, "main-3\n")
}

func TestAShellGoesThroughTheServer(t *testing.T) {
	r := start(t)
	r.done(r.CreateCluster(r.ctx, cluster("one", 1), plainly()))
	input := strings.Repeat("\x00\xff a line\n", 300_000)
	stdout, stderr := r.drover(0, input, "ssh", "one", "main-1", "--", "cat")
	equal(t, "the output is the input", stdout == input, true)
	equal(t, "standard error", stderr, "on main-1")
	r.drover(1, input, "ssh", "one", "main-1", "--", "false")
	r.drover(2, "", "ssh", "one", "main-9", "--", "cat")
	r.Client = r.WithToken(r.issue(api.TokenRequest{Name: "v", Role: api.RoleViewer}))
	_, stderr = r.drover(1, "", "ssh", "one", "main-1", "--", "cat")
	contains(t, stderr, "operator")
}
