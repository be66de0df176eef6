// Package telemetry shows a server's work to those who run it: logs, metrics and traces.
package telemetry

import (
	"context"
	"io"
	"log/slog"

	"go.opentelemetry.io/otel/trace"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// NewLogger returns one whose lines name the request or the operation that their context is for.
func NewLogger(to io.Writer, format, level string) (*slog.Logger, error) {
	var least slog.Level
	if err := least.UnmarshalText([]byte(level)); err != nil {
		return nil, api.Errorf(api.CodeInvalid, "--log-level: there is no level %q; choose from debug, info, warn, error", level)
	}
	options := &slog.HandlerOptions{Level: least}
	switch format {
	case "json":
		return slog.New(correlating{slog.NewJSONHandler(to, options)}), nil
	case "text":
		return slog.New(correlating{slog.NewTextHandler(to, options)}), nil
	}
	return nil, api.Errorf(api.CodeInvalid, "--log-format: there is no format %q; choose from json, text", format)
}

type correlating struct{ slog.Handler }

func (h correlating) Handle(ctx context.Context, record slog.Record) error {
	record = record.Clone()
	add := func(key, value string) {
		record.Attrs(func(given slog.Attr) bool {
			if given.Key == key {
				value = ""
			}
			return value != ""
		})
		if value != "" {
			record.AddAttrs(slog.String(key, value))
		}
	}
	add("correlation", caller.Of(ctx).Correlation)
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		add("trace", span.TraceID().String())
	}
	return h.Handler.Handle(ctx, record)
}

func (h correlating) WithAttrs(attrs []slog.Attr) slog.Handler {
	return correlating{h.Handler.WithAttrs(attrs)}
}

func (h correlating) WithGroup(name string) slog.Handler {
	return correlating{h.Handler.WithGroup(name)}
}
