package access_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon/settings"
)

type route struct {
	method, path string
	ID           string                  `json:"operationId"`
	Role         api.Role                `json:"x-role"`
	In           string                  `json:"x-role-in"`
	Security     []map[string][]api.Role `json:"security"`
}

func (s *site) routes() (all []route) {
	var document struct {
		Paths      map[string]map[string]route
		Components struct {
			SecuritySchemes map[string]struct{ Scheme string }
		}
	}
	must(s.t, json.Unmarshal([]byte(s.call("", http.MethodGet, "/openapi.json", nil).body), &document))
	for path, methods := range document.Paths {
		for method, r := range methods {
			r.method, r.path = strings.ToUpper(method), path
			all = append(all, r)
		}
	}
	if len(all) < 50 || document.Components.SecuritySchemes["bearer"].Scheme != "bearer" {
		s.t.Fatalf("the document has %d routes, and the schemes %v", len(all), document.Components.SecuritySchemes)
	}
	return all
}

// things are what the parameters of a path name.
type things struct{ project, cluster, operation, backup string }

func (s *site) visit(token string, r route, named things) reply {
	s.t.Helper()
	path := regexp.MustCompile(`\{\w+\}`).ReplaceAllStringFunc(r.path, func(parameter string) string {
		switch {
		case parameter == "{project}":
			return named.project
		case parameter == "{node}":
			return "main-1"
		case parameter == "{id}" && strings.Contains(r.path, "/backups/"):
			return named.backup
		case parameter == "{id}":
			return named.operation
		}
		return named.cluster
	})
	if r.method == http.MethodGet || r.method == http.MethodDelete {
		return s.call(token, r.method, path, nil)
	}
	return s.call(token, r.method, path, strings.NewReader("{}"))
}

// populated returns a server whose first project has a cluster, an operation and a backup.
func populated(t *testing.T) (*site, things) {
	s := newSite(t, settings.Access{})
	must(t, s.run(s.root, applying("treasure", secured(3))))
	operations, err := s.root.Operations(t.Context(), "")
	must(t, err)
	backup, err := s.root.CreateBackup(t.Context(), "treasure")
	must(t, err)
	return s, things{api.DefaultProject, "treasure", operations[0].ID, backup.ID}
}

func TestEveryRouteNeedsAToken(t *testing.T) {
	s, existing := populated(t)
	others := []route{{method: "GET", path: "/metrics"}, {method: "GET", path: "/v1"}, {method: "GET", path: "/v1/nothing/here"},
		{method: "TRACE", path: "/v1/whoami"}, {method: "GET", path: "/v1//projects/../whoami"}, {method: "GET", path: "/%761/whoami"}}
	for _, r := range append(s.routes(), others...) {
		for _, token := range []string{"", "drv_unknown", "a.b.c"} {
			got := s.visit(token, r, existing)
			if got.status != http.StatusUnauthorized || got.header.Get("WWW-Authenticate") == "" || got.header.Get("Content-Type") != "application/problem+json" {
				t.Errorf("%s %s with %q: %+v", r.method, r.path, token, got)
			}
		}
	}
	for _, path := range []string{"/healthz", "/readyz", "/openapi.json"} {
		if got := s.call("", http.MethodGet, path, nil); got.status != http.StatusOK || got.header.Get(api.CorrelationHeader) == "" {
			t.Errorf("%s: %d %v", path, got.status, got.header)
		}
	}
}

func TestEveryRouteHoldsToItsRole(t *testing.T) {
	s, existing := populated(t)
	viewer, operator := s.token("v", api.RoleViewer, ""), s.token("o", api.RoleOperator, "")
	// These are all that a viewer may send. Each changes nothing, and gives no credential.
	harmless := []string{"plan", "plan-rollout"}
	for _, r := range s.routes() {
		if len(r.Security) != 1 || !slices.Equal(r.Security[0]["bearer"], []api.Role{r.Role}) {
			t.Errorf("%s is described as %+v", r.ID, r)
		}
		if r.method != http.MethodGet && r.Role == api.RoleViewer && !slices.Contains(harmless, r.ID) {
			t.Errorf("a viewer may call %s", r.ID)
		}
		got, may := s.visit(viewer, r, existing), r.Role == api.RoleViewer && r.In != "all-projects"
		if may == (got.status == http.StatusForbidden) || got.status >= 500 || strings.Contains(got.body, "PRIVATE KEY") {
			t.Errorf("%s gave a viewer %d %s", r.ID, got.status, got.body)
		}
		if r.Role != api.RoleAdmin && r.In != "all-projects" {
			continue
		}
		if got := s.visit(operator, r, existing); got.status != http.StatusForbidden {
			t.Errorf("%s gave an operator %d %s", r.ID, got.status, got.body)
		}
	}
	if operations, _ := s.root.Operations(t.Context(), ""); len(operations) != 1 {
		t.Errorf("the walk changed something: %+v", operations)
	}
}

func TestNoRouteShowsAnotherProjectAnything(t *testing.T) {
	s, existing := populated(t)
	stranger := s.token("stranger", api.RoleAdmin, "other")
	absent := things{"nowhere", "phantoms", "0123456789", "9876543210"}
	alike := strings.NewReplacer(existing.cluster, absent.cluster, existing.operation, absent.operation, existing.backup, absent.backup)
	for _, r := range append(s.routes(), route{method: "GET", path: "/metrics", ID: "metrics"}) {
		if r.In == "project" || r.In == "all-projects" {
			there, nowhere := s.visit(stranger, r, existing), s.visit(stranger, r, absent)
			if there.status != http.StatusForbidden || there.body != nowhere.body {
				t.Errorf("%s: %d %s for what exists, and %d %s for what does not", r.ID, there.status, there.body, nowhere.status, nowhere.body)
			}
		}
		// In its own project, another's names and IDs mean nothing.
		theirs, nobodys := existing, absent
		theirs.project, nobodys.project = "other", "other"
		got := s.visit(stranger, r, theirs)
		if strings.Count(r.path, "{") > 1 {
			if want := s.visit(stranger, r, nobodys); got.status != want.status || alike.Replace(got.body) != want.body {
				t.Errorf("%s: %d %s for another's, and %d %s for nobody's", r.ID, got.status, got.body, want.status, want.body)
			}
		} else if r.ID != "list-audit-entries" && (alike.Replace(got.body) != got.body || strings.Contains(got.body, `"default"`)) {
			t.Errorf("%s shows another project's: %s", r.ID, got.body)
		}
		if r.ID == "metrics" && got.status != http.StatusOK {
			t.Errorf("metrics: %d %s", got.status, got.body)
		}
	}
	if backups, err := s.root.Backups(t.Context(), existing.cluster); err != nil || len(backups) != 1 {
		t.Errorf("the walk left %v, %v", backups, err)
	}
}

func TestRequestsThatFollowAShellAreServed(t *testing.T) {
	s, existing := populated(t)
	token := s.token("root", api.RoleAdmin, "")
	for range 200 {
		s.visit(token, route{method: http.MethodPost, path: "/v1/projects/{project}/clusters/{cluster}/nodes/{node}/shell"}, existing)
		if got := s.call(token, http.MethodGet, "/v1/whoami", nil); got.status != http.StatusOK {
			t.Fatalf("after a shell: %d %s", got.status, got.body)
		}
	}
}

func TestAClusterThatIsDownIsNoFailureOfTheServer(t *testing.T) {
	s, existing := populated(t)
	token := s.token("root", api.RoleAdmin, "")
	for _, zone := range []string{"a", "b", "c"} {
		s.hosts.CutZone(zone, true)
	}
	refused(t, errorOf(s.root.CreateBackup(t.Context(), existing.cluster)), api.CodeUnavailable, "no quorum")
	for _, r := range s.routes() {
		if strings.Contains(r.path, "{cluster}/") {
			if got := s.visit(token, r, existing); got.status >= http.StatusInternalServerError {
				t.Errorf("%s: %d %s", r.ID, got.status, got.body)
			}
		}
	}
}
