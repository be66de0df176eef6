package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/drover/drover/api"
)

var (
	//go:embed templates
	templates embed.FS
	//go:embed assets
	assets embed.FS
)

// views holds the templates. Each is parsed when it is first shown.
type views struct {
	byName map[string]func() (*template.Template, error)
	// stamp changes with the assets, so that browsers can keep them for good.
	stamp func() string
}

func newViews() views {
	all := views{byName: map[string]func() (*template.Template, error){}, stamp: sync.OnceValue(assetStamp)}
	files, _ := fs.Glob(templates, "templates/*.html")
	for _, file := range files {
		all.byName[strings.TrimSuffix(strings.TrimPrefix(file, "templates/"), ".html")] = sync.OnceValues(func() (*template.Template, error) {
			return template.New("").Funcs(vocabulary()).ParseFS(templates, "templates/shared/*.html", file)
		})
	}
	return all
}

func assetStamp() string {
	sum := sha256.New()
	files, _ := fs.Glob(assets, "assets/*")
	for _, file := range files {
		data, _ := assets.ReadFile(file)
		sum.Write(data)
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
}

func (c *Console) serveAsset(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery == "v="+c.views.stamp() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, assets, "assets/"+r.PathValue("name"))
}

// A frame is what a template is given: a page, and who it is for.
type frame struct {
	page
	visit *visit
	// Who and Project are empty until the visitor is known. Base begins the paths of the project's pages.
	Who, Project, Base string
	Role               api.Role
	Operator, Admin    bool
	Local              bool
	Proof, Theme       string
	Stamp              string
}

// On returns the frame with other data, for a shared template.
func (f frame) On(data any) frame {
	f.Data = data
	return f
}

// Here is the page's own address, or the fleet's if it is the answer to a form.
func (f frame) Here() string {
	if f.visit.r.Method != http.MethodGet {
		return f.Base + "/"
	}
	return f.visit.r.URL.RequestURI()
}

// With returns the page's address with other parameters, given as names and values, from the start of its list.
func (f frame) With(pairs ...string) string {
	query := f.visit.r.URL.Query()
	query.Del("after")
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	for name := range query {
		if query.Get(name) == "" {
			query.Del(name)
		}
	}
	return (&url.URL{Path: f.visit.r.URL.Path, RawQuery: query.Encode()}).String()
}

// A link is a name with its address.
type link struct{ Name, Path string }

// Projects lists the visitor's, if there is a choice.
func (f frame) Projects() (links []link) {
	projects, _ := f.visit.client.Projects(f.visit.ctx) // Without them the page is still of use.
	if len(projects) < 2 {
		return nil
	}
	for _, project := range projects {
		links = append(links, link{project.Name, f.visit.projectPath(project.Name) + "/"})
	}
	return links
}

func (v *visit) render(p page, part string) ([]byte, error) {
	f := frame{page: p, visit: v, Local: v.Pass != nil, Stamp: v.views.stamp()}
	if theme := v.cookie(themeCookie); theme == "light" || theme == "dark" {
		f.Theme = theme
	}
	if v.client != nil {
		f.Who, f.Project, f.Proof = v.identity.Name, v.client.Project(), v.secret.proof()
		f.Base, f.Role = v.projectPath(f.Project), v.identity.RoleIn(f.Project)
		f.Operator, f.Admin = v.may(api.RoleOperator), v.may(api.RoleAdmin)
	}
	var text bytes.Buffer
	view, err := v.views.byName[p.view]()
	if err == nil {
		err = view.ExecuteTemplate(&text, part, f)
	}
	if err != nil {
		v.Logger.ErrorContext(v.ctx, "a page of the console cannot be rendered", "page", p.view, "error", err, "correlation", v.correlation)
	}
	return text.Bytes(), err
}

func (v *visit) send(p page) {
	text, err := v.render(p, "layout")
	if err != nil {
		http.Error(v.w, "A fault in Drover keeps this page from being shown. The server's log has it under "+v.correlation+".", http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = v.w.Write(text)
}
