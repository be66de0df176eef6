package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fault"
)

const problemType = "application/problem+json"

// A problem is an error as huma sends it.
type problem struct{ api.ProblemDocument }

func (p *problem) Error() string             { return p.Detail }
func (p *problem) GetStatus() int            { return p.Status }
func (p *problem) ContentType(string) string { return problemType }

func newProblem(status int, err *api.Error) *problem {
	return &problem{api.ProblemDocument{
		Title: http.StatusText(status), Status: status, Detail: err.Message,
		Code: err.Code, Remedy: err.Remedy, Log: err.Log, Problems: err.Problems, Reference: err.Reference,
	}}
}

func problemOf(err error) *problem {
	typed := api.AsError(err)
	return newProblem(statusOf(typed.Code), typed)
}

type loggerKey struct{}

// shown returns what the caller may see of an error.
func shown(ctx context.Context, err error) *api.Error {
	if ctx.Err() != nil && api.AsError(err).Code == api.CodeInternal {
		return api.Errorf(api.CodeUnavailable, "the request was cut short")
	}
	logger, _ := ctx.Value(loggerKey{}).(*slog.Logger)
	return fault.Conceal(ctx, logger, err)
}

// A clusterError says that a cluster is in no state for the request.
type clusterError interface {
	error
	OfCluster()
}

// refusalOf counts neither a caller who hung up nor a cluster's state as a failure of the server.
func refusalOf(ctx context.Context, err error) *problem {
	refusal := shown(ctx, err)
	if ctx.Err() != nil && refusal.Code == api.CodeUnavailable {
		return newProblem(http.StatusRequestTimeout, refusal)
	}
	if _, ok := errors.AsType[clusterError](err); ok {
		return newProblem(http.StatusConflict, refusal)
	}
	return problemOf(refusal)
}

// screened gives requests the logger, and refuses names that are not text, which no database holds.
func screened(logger *slog.Logger, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query, _ := url.QueryUnescape(r.URL.RawQuery) // The route says what is wrong with its form.
		if text := r.URL.Path + "?" + query; !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			writeProblem(w, newProblem(http.StatusBadRequest, api.Errorf(api.CodeInvalid, "the path or the query is not text in UTF-8")))
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), loggerKey{}, logger)))
	})
}

func statusOf(code api.Code) int {
	switch code {
	case api.CodeInvalid:
		return http.StatusUnprocessableEntity
	case api.CodeNotFound:
		return http.StatusNotFound
	case api.CodeConsent:
		return http.StatusPreconditionRequired
	case api.CodeUnauthenticated:
		return http.StatusUnauthorized
	case api.CodeForbidden, api.CodeQuota:
		return http.StatusForbidden
	case api.CodeRateLimited:
		return http.StatusTooManyRequests
	case api.CodeStale, api.CodeBusy, api.CodeExists, api.CodeCanceled:
		return http.StatusConflict
	case api.CodePrecondition:
		return http.StatusPreconditionFailed
	case api.CodePruned:
		return http.StatusGone
	case api.CodeUnavailable:
		return http.StatusServiceUnavailable
	case api.CodeFailed:
		return http.StatusFailedDependency
	case api.CodeInternal:
	}
	return http.StatusInternalServerError
}

func writeError(w http.ResponseWriter, err error) { writeProblem(w, problemOf(err)) }

func writeProblem(w http.ResponseWriter, p *problem) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p)
}

// replaceHumaErrors gives huma's own refusals the API's form. Theirs quote the request, which
// may hold secrets.
func replaceHumaErrors(_ huma.Context, _ string, body any) (any, error) {
	refusal, ok := body.(*huma.ErrorModel)
	if !ok {
		return body, nil
	}
	err := &api.Error{Code: api.CodeInvalid, Message: refusal.Detail}
	if refusal.Status >= http.StatusInternalServerError {
		err.Code = api.CodeUnavailable
	}
	for _, detail := range refusal.Errors {
		if detail == nil {
			continue
		}
		err.Problems = append(err.Problems, api.Problem{Path: detail.Location, Message: detail.Message})
		if strings.HasPrefix(detail.Message, huma.ErrUnknownContentType.Error()) {
			err.Remedy = "Send Content-Type: application/json, as curl --json does."
		}
	}
	return newProblem(refusal.Status, err), nil
}

// decodeStrictly refuses unknown fields, so that a slip is not taken for a default. Its errors
// name places and never values.
func decodeStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
			return errors.New("more follows the JSON value")
		}
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("not JSON at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		if mismatch.Type.Kind() == reflect.String && (kind == "number" || kind == "bool") {
			kind += "; write it in quotes"
		}
		return errors.New(strings.TrimSpace(fmt.Sprintf("%s cannot take this %s", mismatch.Field, kind)))
	}
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf("unknown field %s", field)
	}
	return errors.New("the JSON is cut short, or a secret's value is not base64")
}
