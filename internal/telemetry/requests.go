package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// Observe logs, counts and traces each request. It records no query and no body, as those may hold secrets.
func (m *Metrics) Observe(next http.Handler, tracer trace.Tracer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
			next.ServeHTTP(w, r)
			return
		}
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := tracer.Start(ctx, "request", trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		found, answer, began := new(routing), &statusWriter{ResponseWriter: w}, time.Now()
		next.ServeHTTP(answer, r.WithContext(context.WithValue(ctx, routingKey{}, found)))

		route, status, took := cmp.Or(found.route, "none"), cmp.Or(answer.status, http.StatusOK), time.Since(began)
		correlation := w.Header().Get(api.CorrelationHeader)
		m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
		m.requestTime.WithLabelValues(route).Add(took.Seconds())
		span.SetName(route)
		span.SetAttributes(attribute.Int("http.response.status_code", status), attribute.String("drover.correlation", correlation))
		level := slog.LevelInfo
		switch {
		case status >= http.StatusInternalServerError:
			level = slog.LevelWarn
			span.SetStatus(codes.Error, http.StatusText(status))
		case r.Method == http.MethodGet && status < http.StatusBadRequest:
			level = slog.LevelDebug
		}
		m.logger.Log(ctx, level, "request", "route", route, "project", found.project, "by", found.by, "status", status,
			"seconds", took.Seconds(), "from", r.RemoteAddr, "correlation", correlation)
	})
}

// A routing is what only the handlers within know of a request.
type routing struct{ route, project, by string }

type routingKey struct{}

// Routed tells Observe which route a request took.
func Routed(r *http.Request) {
	if found, ok := r.Context().Value(routingKey{}).(*routing); ok {
		*found = routing{r.Pattern, r.PathValue("project"), caller.Identity(r.Context()).Name}
	}
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
