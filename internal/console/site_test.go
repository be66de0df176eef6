package console_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/catalogue"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/driver/app"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/pack/builtin"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/testenv"
)

const patience = 2 * time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is a server with simulated clusters, c-00000 and so on.
type site struct {
	*testing.T
	*daemon.Daemon
	options  daemon.Options
	machines *farm.Farm
	admin    *api.Client
}

func simulated(t *testing.T, machines *farm.Farm) (options daemon.Options) {
	library, drivers := catalogue.NewLibrary(builtin.FS), machines.Drivers()
	drivers[api.AppKind] = app.New(library.Find)
	options.Engine = engine.Options{Home: t.TempDir(), Database: testenv.Database(t), Cache: t.TempDir(), Drivers: drivers, Providers: machines.Providers(), Library: library}
	options.Settings.Monitor.Interval = 300 * time.Millisecond
	return options
}

func newSite(t *testing.T, clusters int, adjust ...func(*daemon.Options)) *site {
	t.Parallel()
	s := &site{T: t, machines: farm.New()}
	s.options = simulated(t, s.machines)
	for _, change := range adjust {
		change(&s.options)
	}
	s.Daemon = s.replica()
	s.admin = api.NewClient(s.URL, nil).WithToken(s.token("root", api.RoleAdmin, "").Secret)
	if clusters > 0 {
		s.finish(s.submit(api.Request{Manifest: farm.Manifest("c", clusters)})...)
	}
	return s
}

func (s *site) replica() *daemon.Daemon {
	d, err := daemon.Start(s.Context(), s.options)
	must(s.T, err)
	s.Cleanup(func() { must(s.T, d.Close()) })
	return d
}

func (s *site) token(name string, role api.Role, project string) api.IssuedToken {
	issued, err := s.Parts.Access.CreateToken(s.Context(), api.TokenRequest{Name: name, Role: role, Project: project})
	must(s.T, err)
	return issued
}

func (s *site) submit(request api.Request) (ids []string) {
	s.Helper()
	accepted, err := s.admin.Submit(s.Context(), api.Submission{Request: request})
	must(s.T, err)
	for _, operation := range accepted.Operations {
		ids = append(ids, operation.ID)
	}
	return ids
}

func (s *site) edit(cluster, patch string) string {
	s.Helper()
	return s.submit(api.Request{Commands: []api.Command{{Verb: api.VerbEdit, Cluster: cluster, Patch: patch}}})[0]
}

func (s *site) finish(ids ...string) {
	s.Helper()
	for _, id := range ids {
		_, err := s.admin.Wait(s.Context(), id)
		must(s.T, err)
	}
}

func (s *site) spec(cluster string) api.Spec {
	s.Helper()
	found, _, err := s.admin.Cluster(s.Context(), cluster)
	must(s.T, err)
	return found.Spec
}

func (s *site) operations() int {
	s.Helper()
	all, err := s.admin.Operations(s.Context(), "")
	must(s.T, err)
	return len(all)
}

// A visitor is a browser without JavaScript.
type visitor struct {
	t    *testing.T
	site string
	http *http.Client
}

func newVisitor(t *testing.T, site string) *visitor {
	jar, err := cookiejar.New(nil)
	must(t, err)
	return &visitor{t, site, &http.Client{Jar: jar, Timeout: patience}}
}

func (s *site) as(role api.Role) *visitor { return s.signIn(s.token(string(role), role, "").Secret) }

func (s *site) signIn(token string) *visitor {
	s.Helper()
	v := newVisitor(s.T, s.URL)
	v.get("/").send("/login", "token", token).says("Sign out")
	return v
}

// A page is where a request ended.
type page struct {
	*visitor
	status     int
	header     http.Header
	path, html string
}

func (v *visitor) request(method, path string, form url.Values, headers ...string) *http.Request {
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.site+path, strings.NewReader(form.Encode()))
	must(v.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "text/html")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	return request
}

func (v *visitor) do(method, path string, form url.Values, headers ...string) page {
	v.t.Helper()
	response, err := v.http.Do(v.request(method, path, form, headers...))
	must(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(v.t, err)
	return page{v, response.StatusCode, response.Header, response.Request.URL.Path, string(body)}
}

func (v *visitor) get(path string) page {
	v.t.Helper()
	return v.do(http.MethodGet, path, nil)
}

// await loads a page until it says something.
func (v *visitor) await(path, text string) page {
	v.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if p := v.get(path); strings.Contains(p.text(), text) || time.Now().After(deadline) {
			return p.says(text)
		}
	}
}

// send posts the page's hidden fields and its manifest, with more names and values.
func (p page) send(path string, pairs ...string) page {
	p.t.Helper()
	form := url.Values{}
	for _, match := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"|(?s)name="(manifest)"[^>]*>\n(.*?)</textarea>`).FindAllStringSubmatch(p.html, -1) {
		form.Set(match[1]+match[3], html.UnescapeString(match[2]+match[4]))
	}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i] == "allow" {
			form.Add(pairs[i], pairs[i+1])
		} else {
			form.Set(pairs[i], pairs[i+1])
		}
	}
	return p.do(http.MethodPost, path, form)
}

func (p page) find(pattern string) string {
	p.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(p.html)
	if match == nil {
		p.t.Fatalf("%s has no %s: %s", p.path, pattern, p.text())
	}
	return html.UnescapeString(match[1])
}

func (p page) text() string {
	var text strings.Builder
	for part := range strings.SplitSeq(p.html, "<") {
		text.WriteString(" " + part[strings.IndexByte(part, '>')+1:])
	}
	return strings.Join(strings.Fields(html.UnescapeString(text.String())), " ")
}

func (p page) says(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.text(), text) {
			p.t.Fatalf("%s (%d) does not say %q: %s", p.path, p.status, text, p.text())
		}
	}
	return p
}

// lacks looks at the markup too.
func (p page) lacks(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.html, text) {
			p.t.Fatalf("%s has %q: %s", p.path, text, p.text())
		}
	}
	return p
}

func (p page) is(status int) page {
	p.t.Helper()
	if p.status != status {
		p.t.Fatalf("%s answered %d, and not %d: %s", p.path, p.status, status, p.text())
	}
	return p
}

// succeeds follows the operation whose page this is.
func (p page) succeeds() {
	p.t.Helper()
	p.says("Timeline").await(p.path, "Succeeded")
}
