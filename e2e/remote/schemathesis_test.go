//go:build e2e

package remote_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/testenv"
)

const schemathesisVersion = "4.32.5"

// schemathesis returns the program, which it installs into the user's cache once.
func schemathesis(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	harness.Must(t, err)
	folder := filepath.Join(cache, "drover-tests", "schemathesis-"+schemathesisVersion)
	program := filepath.Join(folder, "bin", "schemathesis")
	if _, err := os.Stat(program); err == nil {
		return program
	}
	for _, line := range [][]string{
		{"python3", "-m", "venv", folder}, {filepath.Join(folder, "bin", "pip"), "install", "--quiet", "schemathesis==" + schemathesisVersion},
	} {
		output, err := exec.CommandContext(t.Context(), line[0], line[1:]...).CombinedOutput()
		testenv.Need(t, err == nil, fmt.Sprintf("schemathesis needs Python with venv and pip: %v: %s", err, output))
	}
	return program
}

// simulated starts a server whose one kind of software has no source, and whose machines are in memory.
func simulated(t *testing.T) (server *daemon.Daemon, admin string) {
	t.Helper()
	machines := farm.New()
	options := daemon.Options{
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
		Engine: engine.Options{Home: t.TempDir(), Cache: t.TempDir(), Database: testenv.Database(t), Drivers: machines.Drivers(), Providers: machines.Providers()},
	}
	server, err := daemon.Start(t.Context(), options)
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, server.Close()) })
	issued, err := server.Parts.Access.CreateToken(t.Context(), api.TokenRequest{Name: "root", Role: api.RoleAdmin})
	harness.Must(t, err)
	return server, issued.Secret
}

// fuzz fails if any generated request gets a 5xx. DROVER_E2E_EXAMPLES sets how many each route gets at random.
func fuzz(t *testing.T, server, config string, flags ...string) {
	t.Helper()
	folder := t.TempDir()
	harness.Must(t, os.WriteFile(filepath.Join(folder, "schemathesis.toml"), []byte(config), 0o600))
	command := exec.CommandContext(t.Context(), schemathesis(t), append([]string{
		"run", server + "/openapi.json", "--checks", "not_a_server_error", "--phases", "coverage,fuzzing", "--no-color", "--no-shrink",
		"--max-examples", cmp.Or(os.Getenv("DROVER_E2E_EXAMPLES"), "25"), "--seed", cmp.Or(os.Getenv("DROVER_E2E_SEED"), "1"),
		"--suppress-health-check", "all", "--generation-database", "none", "--max-redirects", "0", "--request-timeout", "60",
	}, flags...)...)
	command.Dir, command.Stdout, command.Stderr = folder, t.Output(), t.Output()
	harness.Must(t, command.Run())
}

// The token is an operator's, in a project that may name no path and no address.
func TestSchemathesisAsAnOperator(t *testing.T) {
	server, admin := simulated(t)
	ctx, client := t.Context(), api.NewClient(server.URL, nil).WithToken(admin)
	_, err := client.ChangeProject(ctx, api.DefaultProject, api.ProjectChange{
		Allow: &api.Allowances{Providers: []string{api.LocalProvider}}, Quota: &api.Quota{Nodes: new(100)},
	})
	harness.Must(t, err)
	operator, err := client.CreateToken(ctx, api.TokenRequest{Name: "fuzzer", Role: api.RoleOperator})
	harness.Must(t, err)
	receipt, err := client.PutManifest(ctx, *farm.Manifest("m", 1), api.ChangeOptions{})
	harness.Must(t, err)
	_, err = client.Wait(ctx, receipt.Operations[0].ID)
	harness.Must(t, err)
	fuzz(t, front(t, server, operator.Secret, ""), `[parameters]
"path.project" = "default"
"query.follow" = "false"
"query.wait" = "0s"

[[operations]]
include-path-regex = "/clusters/\\{cluster\\}"
exclude-method = "DELETE"
parameters = { "path.cluster" = "m-00000", "path.node" = "main-1", "path.project" = "default", "query.follow" = "false" }
`)
}

// The fuzzer gets no admin's token. It gets a way to the routes that only keep records, on a
// server that nothing else uses.
func TestSchemathesisOnAnAdminsRecords(t *testing.T) {
	const records = `^/v1/(whoami|audit|usage|tokens(/[^/]+)?|projects(/[^/]+(/audit|/tokens(/[^/]+)?)?)?)$`
	server, admin := simulated(t)
	fuzz(t, front(t, server, admin, records), "", "--include-path-regex", records)
}

// front returns a URL that adds a token to requests whose paths match. It ends each event stream
// at once, since the fuzzer would wait for that.
func front(t *testing.T, server *daemon.Daemon, token, paths string) string {
	t.Helper()
	target, err := url.Parse(server.URL)
	harness.Must(t, err)
	granted := regexp.MustCompile(paths)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			if r.Out.Header.Del("Authorization"); granted.MatchString(r.In.URL.EscapedPath()) {
				r.Out.Header.Set("Authorization", "Bearer "+token)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if response.Header.Get("Content-Type") != "text/event-stream" {
				return nil
			}
			stream := response.Body
			response.Body = http.NoBody
			return stream.Close()
		},
	})
	t.Cleanup(proxy.Close)
	return proxy.URL
}
