package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/drover/drover/api"
)

// flushPatience keeps a dead collector from holding up a shutdown.
const flushPatience = 2 * time.Second

// Traces sends spans to a collector, by OTLP over HTTP.
type Traces struct {
	trace.Tracer
	provider *sdktrace.TracerProvider
}

// NewTraces records nothing unless OpenTelemetry's usual variables name a collector.
func NewTraces(ctx context.Context, getenv func(string) string, logger *slog.Logger) (*Traces, error) {
	named := getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != ""
	if !named || getenv("OTEL_SDK_DISABLED") == "true" || getenv("OTEL_TRACES_EXPORTER") == "none" {
		return &Traces{Tracer: noop.Tracer{}}, nil
	}
	for _, name := range []string{"OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"} {
		if getenv(name) == "grpc" {
			return nil, api.Errorf(api.CodeInvalid, "%s is grpc, and Drover sends traces only over HTTP", name).
				WithRemedy("Unset it, and name the collector's HTTP port, which is usually 4318.")
		}
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "the OTEL_EXPORTER_OTLP variables cannot be used: %v", err)
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "drover")), resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "OTEL_RESOURCE_ATTRIBUTES cannot be used: %v", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(loggedExporter{exporter, logger}), sdktrace.WithResource(service))
	return &Traces{Tracer: provider.Tracer("drover"), provider: provider}, nil
}

// Close sends the spans that are left.
func (t *Traces) Close() {
	if t.provider == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushPatience)
	defer cancel()
	_ = t.provider.Shutdown(ctx)
}

// A loggedExporter keeps failures in the server's log. The library would print them as plain text.
type loggedExporter struct {
	sdktrace.SpanExporter
	logger *slog.Logger
}

func (e loggedExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil {
		e.logger.Warn("spans were dropped", "spans", len(spans), "error", err)
	}
	return nil
}
