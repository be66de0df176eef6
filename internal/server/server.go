// Package server serves an api.Service over HTTP.
package server

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
)

// MaxBodyBytes limits a JSON request. It leaves room for the largest manifest with its aliases
// expanded and its secrets read.
const MaxBodyBytes = 128 << 20

// projectPath is where every route starts.
const projectPath = "/v1/projects/{project}"

// Parts are what a handler serves. Only Service is required: the routes of a missing part are
// described all the same, and answer that it is missing.
type Parts struct {
	Service api.Service
	// Fleet may be nil in a handler that is never asked about rollouts or windows.
	Fleet api.Fleet
	// Alerts is nil without a server.
	Alerts api.AlertReceiver
	// Logger, if set, takes Drover's own errors, and callers get only a reference to them.
	Logger *slog.Logger
	// Access says who may do what. Without it anyone may do everything, in the first project alone.
	Access *access.Gate
	// Metrics shows each caller only what caller.Sees.
	Metrics http.Handler
	// Routed is told of each request with a valid token, once its Pattern is set and it has been answered.
	Routed func(*http.Request)
}

// New returns the handler of a service alone.
func New(service api.Service) http.Handler { return Of(Parts{Service: service}) }

// Of returns the handler of the whole API.
//
// Most processes make a few calls and exit, so each route works out its schemas on first use.
func Of(parts Parts) http.Handler {
	// Only a request with a valid token reaches mux.
	mux, open, service, guard := http.NewServeMux(), http.NewServeMux(), parts.Service, guard{parts.Access}
	all := routes(parts)
	methods := map[string][]string{}
	for _, route := range all {
		path := route.fullPath()
		methods[path] = append(methods[path], route.method)
		mux.Handle(route.method+" "+path, guard.route(route.endpoint, sync.OnceValue(route.mount)))
	}
	for path, allowed := range methods {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			list := strings.Join(allowed, ", ")
			w.Header().Set("Allow", list)
			writeProblem(w, newProblem(http.StatusMethodNotAllowed, api.Errorf(api.CodeInvalid, "this path takes only %s", list)))
		})
	}
	unknown := func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, api.Errorf(api.CodeNotFound, "the API has no such path").WithRemedy("/openapi.json lists them all."))
	}
	mux.HandleFunc("/", unknown)
	mux.Handle("GET /metrics", metrics(parts.Metrics))
	open.HandleFunc("/", unknown)
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeOK(w) })
	open.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		// The cheapest call that reads the store. The path is open, so it gives no cause.
		if _, err := service.Events(r.Context(), api.EventQuery{Limit: 1, Latest: true}); err != nil {
			writeError(w, api.Errorf(api.CodeUnavailable, "the store cannot be read"))
			return
		}
		writeOK(w)
	})
	document := sync.OnceValues(func() ([]byte, error) { return json.Marshal(describe(all)) })
	open.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		data, err := document()
		if err != nil {
			writeError(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(data)
	})
	return guard.front(open, screened(parts.Logger, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mux.ServeHTTP(w, r); parts.Routed != nil {
			parts.Routed(r)
		}
	})))
}

func writeOK(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "ok\n")
}

func newAPI(mux *http.ServeMux) huma.API {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[api.Source](), reflect.TypeFor[sourceForms]())
	schemas.RegisterTypeAlias(reflect.TypeFor[api.BalancerTarget](), reflect.TypeFor[targetForms]())
	schemas.RegisterTypeAlias(reflect.TypeFor[huma.ErrorModel](), reflect.TypeFor[api.ProblemDocument]())
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: decodeStrictly}
	return humago.New(mux, huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info:       &huma.Info{Title: "Drover", Version: "v1"},
			Components: &huma.Components{Schemas: schemas},
		},
		Formats:                      map[string]huma.Format{"application/json": format, "json": format},
		RejectUnknownQueryParameters: true,
		Transformers:                 []huma.Transformer{replaceHumaErrors},
	})
}

// describe returns the OpenAPI document of the routes.
func describe(all []route) *huma.OpenAPI {
	whole := newAPI(http.NewServeMux())
	for _, route := range all {
		route.register(whole)
	}
	describeAccess(whole.OpenAPI(), all)
	return whole.OpenAPI()
}

// sourceForms describes the JSON of an api.Source, which its fields do not show.
type sourceForms struct{}

func (sourceForms) Schema(huma.Registry) *huma.Schema {
	object := func(fields ...string) *huma.Schema {
		schema := &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{}, Required: fields, AdditionalProperties: false}
		for _, field := range fields {
			schema.Properties[field] = &huma.Schema{Type: huma.TypeString}
		}
		return schema
	}
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: huma.TypeString, Enum: []any{string(api.SourceRelease), string(api.SourceRegistry)}},
		object("url", "sha256"),
		object("path"),
	}}
}

// targetForms does the same for an api.BalancerTarget.
type targetForms struct{}

func (targetForms) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: huma.TypeString},
		{Type: huma.TypeObject, AdditionalProperties: false, Properties: map[string]*huma.Schema{
			"pools": {Type: huma.TypeArray, Items: &huma.Schema{Type: huma.TypeString}},
			"port":  {Type: huma.TypeInteger},
		}},
	}}
}
