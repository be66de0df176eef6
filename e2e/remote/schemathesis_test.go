//go:build e2e

package remote_test

import (
	"cmp"
	"encoding/json"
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
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/daemon/settings"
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

// simulated starts a server whose one kind of software has no source, and whose machines are in
// memory. It has a cluster, a stopped one, and a rollout that waits for approval.
func simulated(t *testing.T) (server *daemon.Daemon, admin api.IssuedToken) {
	t.Helper()
	machines, ctx := farm.New(), t.Context()
	server, err := daemon.Start(ctx, daemon.Options{
		Settings: settings.Server{Access: settings.Access{Rate: 100_000}},
		Logger:   slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
		Engine:   engine.Options{Home: t.TempDir(), Cache: t.TempDir(), Database: testenv.Database(t), Drivers: machines.Drivers(), Providers: machines.Providers()},
	})
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, server.Close()) })
	issued, err := server.Parts.Access.CreateToken(ctx, api.TokenRequest{Name: "root", Role: api.RoleAdmin})
	harness.Must(t, err)
	client, file := api.NewClient(server.URL, nil).WithToken(issued.Secret), farm.Manifest("m", 2)
	secured := farm.Spec(3)
	secured.Config = map[string]string{farm.TLS: "on"}
	file.Clusters["m-00000"] = secured
	for _, request := range []api.Request{{Manifest: file}, {Commands: []api.Command{{Verb: api.VerbStop, Cluster: "m-00001"}}}} {
		accepted, err := client.Submit(ctx, api.Submission{Request: request})
		harness.Must(t, err)
		for _, operation := range accepted.Operations {
			_, err = client.Wait(ctx, operation.ID)
			harness.Must(t, err)
		}
	}
	var rollout api.RolloutSpec
	harness.Must(t, json.Unmarshal([]byte(`{"apiVersion": "drover/v1", "rollout": "r", "select": {"include": [{"name": "m-.*"}]},
		"change": {"config": {"a": "b"}}, "waves": [{"size": "rest", "approval": true}]}`), &rollout))
	_, err = client.StartRollout(ctx, rollout)
	harness.Must(t, err)
	return server, issued
}

// adminsPaths are those that an operator may not call, or not with every method. None of them can
// name a file or an address to a server whose only machines are in memory.
const adminsPaths = `^/v1/(whoami|audit|usage|calendar|scrape-targets|admin/[^/]+|tokens(/[^/]+)?|` +
	`projects(/[^/]+(/artifacts/import|/clusters/[^/]+/maintenance)?)?)$`

// The two tokens meet different servers, so that the admin's cannot allow the operator's project a
// path or an address.
func TestSchemathesisFindsNoServerError(t *testing.T) {
	var seen answers
	t.Run("as an operator", func(t *testing.T) {
		server, admin := simulated(t)
		client := api.NewClient(server.URL, nil).WithToken(admin.Secret)
		_, err := client.ChangeProject(t.Context(), api.DefaultProject, api.ProjectChange{
			Allow: &api.Allowances{Providers: []string{api.LocalProvider}}, Quota: &api.Quota{Nodes: new(100)},
		})
		harness.Must(t, err)
		operator, err := client.CreateToken(t.Context(), api.TokenRequest{Name: "fuzzer", Role: api.RoleOperator})
		harness.Must(t, err)
		url := seen.front(t, server, operator, "")
		fuzz(t, url, naming("m-00001"), "--include-path-regex", `/clusters/\{cluster\}/`, "--phases", "coverage")
		fuzz(t, url, naming("m-00000"))
	})
	t.Run("as an admin", func(t *testing.T) {
		server, admin := simulated(t)
		fuzz(t, seen.front(t, server, admin, adminsPaths), naming("m-00000"), "--include-path-regex", adminsPaths)
	})
	server, _ := simulated(t)
	seen.requireAllReached(t, server)
}

// naming is the fuzzer's configuration. It gives names that exist to all that would not remove them.
func naming(cluster string) string {
	return `[parameters]
"path.project" = "default"
"query.follow" = "false"
"query.wait" = "0s"

[[operations]]
include-path-regex = "\\{(cluster|rollout|manifest)\\}"
exclude-method = "DELETE"

[operations.parameters]
"path.project" = "default"
"path.cluster" = "` + cluster + `"
"path.node" = "main-1"
"path.manifest" = "m"
"path.rollout" = "r"
"query.follow" = "false"
`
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
	if err := command.Run(); err != nil {
		t.Error(err)
	}
}

// answers holds the method and the path of each request that was let in.
type answers struct{ admitted sync.Map }

type visit struct{ method, path string }

// front returns a URL that adds a token to requests whose paths match. It ends each event stream
// at once, since the fuzzer would wait for that.
func (a *answers) front(t *testing.T, server *daemon.Daemon, token api.IssuedToken, paths string) string {
	t.Helper()
	target, err := url.Parse(server.URL)
	harness.Must(t, err)
	granted := regexp.MustCompile(paths)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			// The fuzzer learns IDs from answers, and would revoke its own token.
			r.Out.URL.Path = strings.ReplaceAll(r.Out.URL.Path, token.ID, "spared")
			if r.Out.Header.Del("Authorization"); granted.MatchString(r.In.URL.EscapedPath()) {
				r.Out.Header.Set("Authorization", "Bearer "+token.Secret)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if !slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests}, response.StatusCode) {
				a.admitted.Store(visit{response.Request.Method, response.Request.URL.EscapedPath()}, true)
			}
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

// requireAllReached fails for each route that only ever turned the fuzzer away.
func (a *answers) requireAllReached(t *testing.T, server *daemon.Daemon) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/openapi.json", nil)
	harness.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	harness.Must(t, err)
	defer response.Body.Close()
	var document struct {
		Paths map[string]map[string]struct{}
	}
	harness.Must(t, json.NewDecoder(response.Body).Decode(&document))
	for path, methods := range document.Paths {
		pattern := regexp.MustCompile("^" + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "[^/]+") + "$")
		for key := range a.admitted.Range {
			if made := key.(visit); pattern.MatchString(made.path) {
				delete(methods, strings.ToLower(made.method))
			}
		}
		for method := range methods {
			t.Errorf("%s %s was never reached", method, path)
		}
	}
}
