package console_test

import (
	"bufio"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/sim/farm"
)

func (s *site) rollout(change, value string, waves ...api.WaveSpec) {
	_, err := s.admin.StartRollout(s.Context(), api.RolloutSpec{
		APIVersion: api.Version, Name: "all", Select: api.Selection{Include: []api.Selector{{Kind: farm.Kind}}},
		Change: api.Amendment{change: []byte(value)}, Waves: waves, FailureBudget: "1",
	})
	must(s.T, err)
}

func everyPage(operation string) []string {
	const cluster = "/clusters/c-00000"
	return []string{
		"/", cluster, cluster + "/logs", cluster + "/events", cluster + "/revisions", cluster + "/backups", cluster + "/scale", cluster + "/restart",
		cluster + "/replace", cluster + "/rollback", cluster + "/destroy", "/change", "/change?cluster=c-00000", "/packages", "/packages/valkey",
		"/operations", "/operations/" + operation, "/rollouts", "/rollouts/all", "/admin/tokens", "/admin/audit", "/admin/usage",
	}
}

func TestEveryPageNeedsASessionAndShowsMarkupAsText(t *testing.T) {
	const markup = `<script>alert("x")</script>`
	s := newSite(t, 1)
	operation := s.edit("c-00000", `{"labels": {"note": "<script>alert(\"x\")</script>"}}`)
	s.finish(operation)
	_, err := s.admin.Hold(t.Context(), "c-00000", api.HoldRequest{Reason: markup})
	must(t, err)
	s.rollout("config", `{"x": "<script>alert(\"x\")</script>"}`, api.WaveSpec{Size: "1", Approval: true})
	admin, stranger := s.as(api.RoleAdmin), newVisitor(t, s.URL)
	for _, path := range everyPage(operation) {
		stranger.get(path).says("Sign in").lacks("Sign out")
		p := admin.get(path).is(http.StatusOK).lacks("<script>", " style=", "ZgotmplZ", `src="http`)
		if policy := p.header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
		admin.get("/projects/default" + path).is(http.StatusOK)
	}
	admin.get("/").says("note=" + markup)
	admin.get("/clusters/c-00000").says("On hold by root: " + markup)
	admin.get("/clusters/" + url.PathEscape("<b>x")).is(http.StatusNotFound).says("<b>x").lacks("<b>x")
	admin.get("/change").send("/change", "manifest", "</textarea><b>x: 1").says("</textarea><b>x").lacks("<b>x")
	admin.get("/nowhere").is(http.StatusNotFound).says("no page")
	stranger.do(http.MethodGet, "/nowhere", nil, "Accept", "*/*").is(http.StatusNotFound).says("/openapi.json")
	admin.get("/v1/whoami").is(http.StatusUnauthorized)
	stranger.get(stranger.get("/").find(`href="(/assets/base[^"]+)"`)).is(http.StatusOK)
}

func TestAViewerCanChangeNothing(t *testing.T) {
	s := newSite(t, 1)
	operation := s.edit("c-00000", `{"config": {"a": "b"}}`)
	s.finish(operation)
	s.rollout("task", `"restart"`, api.WaveSpec{Size: "1", Approval: true})
	viewer, before := s.as(api.RoleViewer), s.operations()
	for _, verb := range []string{"scale", "restart", "replace", "rollback", "destroy"} {
		path, fields := "/clusters/c-00000/"+verb, []string{"count", "5", "node", "main-1", "allow", "data-loss:c-00000"}
		plan := viewer.get(path).send(path, fields...).says("Applying needs the role operator").lacks(`value="apply"`)
		plan.send(path, append(fields, "do", "apply")...).is(http.StatusForbidden)
	}
	viewer.get("/change").send("/change", "manifest", manifestOf("x", ""), "do", "apply").is(http.StatusForbidden)
	for _, path := range []string{
		"/clusters/c-00000/backups", "/operations/" + operation + "/cancel", "/operations/" + operation + "/retry", "/admin/tokens", "/admin/tokens/x/revoke",
		"/rollouts/all/approve", "/rollouts/all/pause", "/rollouts/all/resume", "/rollouts/all/cancel", "/rollouts/all/retry",
	} {
		viewer.get("/").send(path, "name", "mine", "role", "admin").is(http.StatusForbidden)
	}
	viewer.get("/admin/audit").is(http.StatusForbidden)
	if s.operations() != before {
		t.Error("a viewer started an operation")
	}
	s.as(api.RoleAdmin).get("/admin/audit?who=viewer").says("submit operations Refused 403 viewer viewer from 127.0.0.1", "approve-rollout")
}

func TestAProjectSeesOnlyItsOwn(t *testing.T) {
	s := newSite(t, 1)
	tenant := s.signIn(s.token("tess", api.RoleOperator, "other").Secret)
	tenant.get("/").says("Project other", "No clusters yet").lacks("c-00000")
	tenant.get("/clusters/c-00000").is(http.StatusNotFound)
	tenant.get("/projects/default/clusters/c-00000").is(http.StatusForbidden)
	tenant.get("/change").send("/change", "manifest", manifestOf("x", "")).send("/change", "do", "apply").is(http.StatusForbidden).says("local")
}

func TestFormsComeOnlyFromTheSessionsOwnPages(t *testing.T) {
	s := newSite(t, 0)
	token := s.token("alice", api.RoleAdmin, "").Secret
	v, other := s.signIn(token), s.signIn(token)
	form := func(of *visitor) url.Values {
		return url.Values{"name": {"planted"}, "role": {"admin"}, "csrf": {of.get("/").find(`name="csrf" value="([^"]+)"`)}}
	}
	v.do(http.MethodPost, "/admin/tokens", url.Values{"name": {"planted"}, "role": {"admin"}}).is(http.StatusForbidden)
	v.do(http.MethodPost, "/admin/tokens", form(other)).is(http.StatusForbidden)
	v.do(http.MethodPost, "/admin/tokens", form(v), "Sec-Fetch-Site", "same-site").is(http.StatusForbidden)
	v.do(http.MethodPost, "/admin/tokens", form(v), "Origin", "http://127.0.0.1:1").is(http.StatusForbidden)
	v.do(http.MethodPost, "/login", url.Values{"token": {token}}, "Sec-Fetch-Site", "cross-site").is(http.StatusForbidden)
	v.get("/admin/tokens").lacks("planted")
	v.do(http.MethodPost, "/admin/tokens", form(v)).says("The token of planted is ready")
}

func TestSigningInSetsAGuardedCookie(t *testing.T) {
	s := newSite(t, 0)
	token, v := s.token("alice", api.RoleViewer, "").Secret, newVisitor(t, s.URL)
	for _, bad := range []string{"", "drv_unknown", "two words", "é"} {
		v.get("/").send("/login", "token", bad).is(http.StatusUnauthorized).says("Check that you pasted all of it")
	}
	v.get("/").send("/login", "token", s.token("pager", api.RoleAlerter, "").Secret).is(http.StatusForbidden)
	v.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for next, want := range map[string]string{"/rollouts?a=b": "/rollouts?a=b", "//127.0.0.1:1": "/", `/\127.0.0.1:1`: "/", "http://127.0.0.1:1": "/", "/\t/x": "/"} {
		p := v.do(http.MethodPost, "/login", url.Values{"token": {" " + token + "\n"}, "next": {next}}, "X-Forwarded-Proto", "https")
		cookie, err := http.ParseSetCookie(p.header.Get("Set-Cookie"))
		must(t, err)
		if p.header.Get("Location") != want || !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode ||
			!strings.HasPrefix(cookie.Name, "__Host-") || strings.Contains(cookie.Value, token) {
			t.Errorf("going on to %q: %v", next, p.header)
		}
	}
}

// stream returns the lines of a live page.
func (v *visitor) stream(path string) (await func(text string)) {
	response, err := v.http.Do(v.request(http.MethodGet, path, nil, "Accept", "text/event-stream"))
	must(v.t, err)
	v.t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return func(text string) {
		v.t.Helper()
		for line := ""; !strings.Contains(line, text); {
			line, err = lines.ReadString('\n')
			must(v.t, err)
		}
	}
}

func TestALivePageCountsAmongItsVisitorsStreams(t *testing.T) {
	s := newSite(t, 0)
	token := s.token("alice", api.RoleViewer, "")
	v := s.signIn(token.Secret)
	for range s.Parts.Access.Settings.Rate - 1 {
		_, err := s.Parts.Access.OpenStream(api.Identity{Token: token.ID})
		must(t, err)
	}
	v.stream("/operations")("data: ")
	v.do(http.MethodGet, "/operations", nil, "Accept", "text/event-stream").is(http.StatusTooManyRequests).says("has 200 streams open")
	v.get("/operations").is(http.StatusOK)
}

func TestASessionHoldsOnEveryReplicaUntilItsTokenEnds(t *testing.T) {
	s := newSite(t, 1)
	token := s.token("alice", api.RoleOperator, "")
	v := s.signIn(token.Secret)
	v.site = s.replica().URL
	await := v.stream("/clusters/c-00000")
	await("Zone a")
	s.edit("c-00000", `{"labels": {"seen": "live"}}`)
	await("seen=live")

	left := s.signIn(token.Secret)
	address, _ := url.Parse(s.URL)
	cookies := slices.Clone(left.http.Jar.Cookies(address))
	left.get("/").send("/logout").says("Sign in")
	left.http.Jar.SetCookies(address, cookies)
	left.get("/").says("Sign in")

	v.get("/").says("Sign out")
	s.as(api.RoleAdmin).get("/admin/tokens").send("/admin/tokens/" + token.ID + "/revoke").says("alice Revoked")
	await("event: reload")
	v.get("/").says("Sign in")
}
