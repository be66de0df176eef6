package server

import (
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover/drover/api"
)

// An endpoint says where a route is and what it answers.
type endpoint struct {
	id, method string
	// path is below the project's.
	path    string
	status  int
	summary string
	// role is the least that may call it.
	role api.Role
	// wide is set if path is below /v1 itself, and concerns no one project.
	wide bool
	// anyScope is set if the handler checks the role itself.
	anyScope bool
	// endless is set if its answer can go on for as long as the caller likes.
	endless bool
}

// newEndpoint lets a viewer read, and an operator do the rest.
func newEndpoint(id, method, path string, status int, summary string) endpoint {
	e := endpoint{id: id, method: method, path: path, status: status, summary: summary, role: api.RoleOperator}
	if method == http.MethodGet {
		e.role = api.RoleViewer
	}
	return e
}

func (e endpoint) needs(role api.Role) endpoint {
	e.role = role
	return e
}

// streaming makes a call count among its caller's open streams.
func (e endpoint) streaming() endpoint {
	e.endless = true
	return e
}

// serverWide takes the endpoint out of the project, and keeps it for admins unless needs follows.
func (e endpoint) serverWide() endpoint {
	e.wide, e.role = true, api.RoleAdmin
	return e
}

func (e endpoint) fullPath() string {
	if e.wide {
		return "/v1" + e.path
	}
	return projectPath + e.path
}

// A route is an endpoint that can be added to an API.
type route struct {
	endpoint
	register func(huma.API)
}

func (e endpoint) operation() huma.Operation {
	return huma.Operation{
		OperationID: e.id, Method: e.method, Path: e.fullPath(), DefaultStatus: e.status, Summary: e.summary,
		MaxBodyBytes: MaxBodyBytes, BodyReadTimeout: time.Minute,
		// The service checks the content, and reports all its faults at once in the manifest's terms.
		SkipValidateBody: true,
	}
}

// rawRoute serves an endpoint whose handler shapes its own answer. Adjust, if set, describes
// what the handler's types do not show.
func rawRoute[In, Out any](e endpoint, adjust func(*huma.Operation), handle func(context.Context, *In) (*Out, error)) route {
	return route{e, func(to huma.API) {
		operation := e.operation()
		if adjust != nil {
			adjust(&operation)
		}
		huma.Register(to, operation, func(ctx context.Context, in *In) (out *Out, err error) {
			defer func() {
				if cause := recover(); cause != nil {
					out, err = nil, problemOf(shown(ctx, panicked(ctx, e, cause)))
				}
			}()
			if out, err = handle(ctx, in); err != nil {
				return nil, refusalOf(ctx, err)
			}
			return out, nil
		})
	}}
}

// panicked adds the stack only where it goes to a log.
func panicked[Cause any](ctx context.Context, e endpoint, cause Cause) *api.Error {
	failure := api.Errorf(api.CodeInternal, "a fault in Drover stopped %s: %v", e.id, cause)
	if logger, _ := ctx.Value(loggerKey{}).(*slog.Logger); logger != nil {
		failure.Log = string(debug.Stack())
	}
	return failure
}

// answersWith describes an answer that is not JSON.
func answersWith(contentType, description string) func(*huma.Operation) {
	return func(operation *huma.Operation) {
		operation.Responses = map[string]*huma.Response{"200": {
			Description: description,
			Content:     map[string]*huma.MediaType{contentType: {Schema: &huma.Schema{Type: huma.TypeString}}},
		}}
	}
}

// alsoAnswers describes another status of a route, given the usual one's description.
func alsoAnswers(r route, status string, describe func(usual huma.Response) *huma.Response) route {
	register := r.register
	r.register = func(to huma.API) {
		register(to)
		responses := r.described(to.OpenAPI()).Responses
		responses[status] = describe(*responses[strconv.Itoa(r.status)])
	}
	return r
}

// described finds the endpoint in a document that has it.
func (e endpoint) described(document *huma.OpenAPI) *huma.Operation {
	item := document.Paths[e.fullPath()]
	return map[string]*huma.Operation{
		http.MethodGet: item.Get, http.MethodPost: item.Post, http.MethodPut: item.Put, http.MethodPatch: item.Patch, http.MethodDelete: item.Delete,
	}[e.method]
}

type answer[T any] struct{ Body T }

// jsonRoute serves an endpoint that answers with one JSON value.
func jsonRoute[In, Out any](e endpoint, handle func(context.Context, *In) (Out, error)) route {
	return rawRoute(e, nil, func(ctx context.Context, in *In) (*answer[Out], error) {
		body, err := handle(ctx, in)
		return &answer[Out]{body}, err
	})
}

func get(id, path, summary string) endpoint {
	return newEndpoint(id, http.MethodGet, path, http.StatusOK, summary)
}

func post(id, path string, status int, summary string) endpoint {
	return newEndpoint(id, http.MethodPost, path, status, summary)
}

// orEmpty keeps an empty list from being written as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
