package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/sim/farm"
)

func TestALocalConsoleLetsInOneBrowserAndRunsItsWork(t *testing.T) {
	t.Parallel()
	machines := farm.New()
	options := simulated(t, machines)
	d, link, err := daemon.StartConsole(t.Context(), options, api.DefaultProject)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	owner, other, path := newVisitor(t, d.URL), newVisitor(t, d.URL), strings.TrimPrefix(link, d.URL)
	other.get("/login?key=guess").is(http.StatusUnauthorized)
	other.do(http.MethodGet, path, nil, "Host", "rebound.example").is(http.StatusForbidden)
	owner.get(path).says("No clusters yet")
	owner.get(path).says("No clusters yet")
	other.get(path).is(http.StatusUnauthorized).says("has been used")
	other.do(http.MethodPost, "/login", url.Values{"token": {"anything"}}).is(http.StatusUnauthorized)
	other.get("/").says("Sign in").lacks("Sign out")
	other.get("/v1/projects/default/clusters").is(http.StatusNotFound)

	owner.get("/change").send("/change", "manifest", manifestOf("x", "")).send("/change", "do", "apply").succeeds()
	_, err = d.Parts.Fleet.StartRollout(t.Context(), api.RolloutSpec{
		APIVersion: api.Version, Name: "all", Select: api.Selection{Include: []api.Selector{{Kind: farm.Kind}}},
		Change: api.Amendment{"task": []byte(`"restart"`)}, Waves: []api.WaveSpec{{Size: "1", Approval: true}},
	})
	must(t, err)
	owner.get("/rollouts/all").send("/rollouts/all/approve").await("/rollouts/all", "all Succeeded")
	machines.Crash("x", "main-1")
	owner.await("/", "Degraded x")

	options.Settings.Listen = "0.0.0.0:0"
	if _, _, err := daemon.StartConsole(t.Context(), options, api.DefaultProject); !api.HasCode(err, api.CodeInvalid) {
		t.Errorf("listening on every address: %v", err)
	}
}
