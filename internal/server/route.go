package server

import (
	"context"
	"net/http"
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
}

// A route is an endpoint that can be added to an API.
type route struct {
	endpoint
	register func(huma.API)
}

func (e endpoint) operation() huma.Operation {
	return huma.Operation{
		OperationID: e.id, Method: e.method, Path: projectPath + e.path, DefaultStatus: e.status, Summary: e.summary,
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
					out, err = nil, problemOf(api.Errorf(api.CodeInternal, "a fault in Drover stopped %s: %v", e.id, cause))
				}
			}()
			if out, err = handle(ctx, in); err != nil {
				return nil, problemOf(err)
			}
			return out, nil
		})
	}}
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
	return endpoint{id, http.MethodGet, path, http.StatusOK, summary}
}

func post(id, path string, status int, summary string) endpoint {
	return endpoint{id, http.MethodPost, path, status, summary}
}

// orEmpty keeps an empty list from being written as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
