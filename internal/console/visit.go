package console

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/server"
)

// The most bytes of a form. A manifest's is larger than its text, which the browser escapes.
const (
	mostAnonymousBytes = 64 << 10
	mostFormBytes      = 64 << 20
	escapedGrowth      = 3
)

// A visit is one request from a browser.
type visit struct {
	*Console
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	// correlation ties the request's calls together in the logs.
	correlation string
	// streaming is set once the page has been shown, and is being kept up to date.
	streaming bool

	// These are set once the visitor is known.
	secret   secret
	identity api.Identity
	client   *api.Client
}

type handler func(*visit) (page, error)

// A page is what a handler wants shown.
type page struct {
	// view names the template, and Data is what that takes.
	view string
	Data any
	// Section is the entry of the navigation that it belongs to.
	Title, Section string
	// Live pages are rendered again when an event that follows selects happens, and every few seconds.
	Live    bool
	follows api.EventQuery
	// status is 200 by default.
	status int
	// redirect, if set, takes the place of all else.
	redirect string
}

func (c *Console) newVisit(w http.ResponseWriter, r *http.Request, mostBytes int64) *visit {
	v := &visit{Console: c, w: w, r: r, ctx: r.Context(), correlation: strings.ToLower(rand.Text()[:16])}
	w.Header().Set(api.CorrelationHeader, v.correlation)
	r.Body = http.MaxBytesReader(w, r.Body, mostBytes)
	return v
}

// open serves a page to anyone.
func (c *Console) open(show handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := c.newVisit(w, r, mostAnonymousBytes)
		defer v.report()
		v.answer(show(v))
	}
}

// signedIn serves a page to those with a session, and takes their forms only with its proof.
func (c *Console) signedIn(show handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := c.newVisit(w, r, min(mostFormBytes, cmp.Or(escapedGrowth*c.Gate.BodyLimit(false), mostFormBytes)))
		defer v.report()
		if r.Method == http.MethodGet && r.Header.Get("Accept") == eventStream {
			v.stream(show)
			return
		}
		err := v.identify()
		if err == nil && r.Method == http.MethodPost {
			err = v.checkForm()
		}
		if err != nil {
			v.answer(page{}, err)
			return
		}
		v.answer(show(v))
	}
}

func (v *visit) report() {
	if v.Routed != nil {
		v.Routed(v.r.WithContext(caller.Identified(v.ctx, v.identity)))
	}
}

func (v *visit) checkForm() error {
	err := v.r.ParseForm()
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return api.Errorf(api.CodeInvalid, "the form is too large").WithRemedy("Apply a manifest of this size with: drover apply -f FILE")
	}
	if err != nil || !hmac.Equal([]byte(v.r.PostFormValue("csrf")), []byte(v.secret.proof())) {
		return api.Errorf(api.CodeForbidden, "nothing was done, since the form is not from this session").WithRemedy("Reload the page, and try again.")
	}
	return nil
}

// field returns a value of the form or the query, without the space around it.
func (v *visit) field(name string) string { return strings.TrimSpace(v.r.FormValue(name)) }

// clientFor returns one that calls the API in this process, from the browser's address.
func (v *visit) clientFor(credential string) *api.Client {
	inProcess := server.InProcess(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = v.r.RemoteAddr
		r.Header.Set(api.CorrelationHeader, v.correlation)
		v.API.ServeHTTP(w, r)
	}))
	return api.NewClient("http://localhost", &http.Client{Transport: inProcess}).WithToken(credential)
}

// enter picks the path's project, or else the first in which the visitor has a role.
func (v *visit) enter(client *api.Client, identity api.Identity) {
	project := v.r.PathValue("project")
	if project == "" && v.Pass != nil {
		project = v.Pass.project
	}
	if own := slices.Sorted(maps.Keys(identity.Projects)); project == "" && identity.RoleIn(api.DefaultProject) == "" && len(own) > 0 {
		project = own[0]
	}
	v.identity, v.client = identity, client.WithProject(project)
}

// projectPath is what the paths of a project's pages begin with.
func (v *visit) projectPath(project string) string {
	if project == api.DefaultProject && (v.Pass == nil || v.Pass.project == project) {
		return ""
	}
	return "/projects/" + url.PathEscape(project)
}

// path returns that of a page in the visit's project.
func (v *visit) path(segments ...string) string {
	for i, segment := range segments {
		segments[i] = url.PathEscape(segment)
	}
	return v.projectPath(v.client.Project()) + "/" + strings.Join(segments, "/")
}

func (v *visit) may(role api.Role) bool {
	return v.client != nil && v.identity.RoleIn(v.client.Project()).Includes(role)
}

func (v *visit) answer(p page, err error) {
	if api.HasCode(err, api.CodeUnauthenticated) {
		p, err = page{redirect: v.loginPath()}, nil
	}
	if err != nil {
		p = v.failurePage(err)
	}
	switch {
	case p.redirect != "":
		http.Redirect(v.w, v.r, p.redirect, http.StatusSeeOther)
	case p.view != "":
		v.send(p)
	}
}

func (v *visit) loginPath() string {
	if v.r.Method != http.MethodGet || v.r.URL.RequestURI() == "/" {
		return "/login"
	}
	return "/login?" + url.Values{"next": {v.r.URL.RequestURI()}}.Encode()
}

// within returns a path of this site, or else its first page.
func within(path string) string {
	if _, err := url.Parse(path); err != nil || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") || strings.Contains(path, `\`) {
		return "/"
	}
	return path
}

// A failure is an error as a page shows it.
type failure struct {
	*api.Error
	// Back is the page from which a form was sent.
	Back string
}

func (v *visit) failurePage(err error) page {
	type verdict struct {
		title  string
		status int
	}
	cause := api.AsError(err)
	found := cmp.Or(map[api.Code]verdict{
		api.CodeNotFound:    {"Not found", http.StatusNotFound},
		api.CodeForbidden:   {"Not allowed", http.StatusForbidden},
		api.CodeRateLimited: {"Too many requests", http.StatusTooManyRequests},
		api.CodeUnavailable: {"Unavailable for now", http.StatusServiceUnavailable},
		api.CodeInternal:    {"A fault in Drover", http.StatusInternalServerError},
		api.CodeInvalid:     {"That cannot be done", http.StatusBadRequest},
	}[cause.Code], verdict{"That did not work", http.StatusConflict})
	shown := failure{Error: cause}
	if from, err := url.Parse(v.r.Referer()); err == nil && from.Host == v.r.Host {
		shown.Back = within(from.RequestURI())
	}
	// A page that has merely lost its server or its database comes back by itself.
	passing := cause.Code == api.CodeUnavailable && v.r.Method == http.MethodGet && v.client != nil
	return page{view: "failure", Title: found.title, Data: shown, status: found.status, Live: passing}
}

// mendable returns an error that the form which caused it can show, or nil.
func mendable(err error) *api.Error {
	if err == nil || api.HasCode(err, api.CodeUnauthenticated) {
		return nil
	}
	return api.AsError(err)
}

// statusOf is that of a form that is shown again. Browsers log any but 200 as a fault of the page.
func statusOf(refusal *api.Error) int {
	if refusal != nil && refusal.Code == api.CodeForbidden {
		return http.StatusForbidden
	}
	return http.StatusOK
}

const themeCookie = "drover-theme"

func (v *visit) setTheme() (page, error) {
	v.setCookie(themeCookie, v.field("theme"), 365*24*time.Hour)
	return page{redirect: within(v.field("next"))}, nil
}
