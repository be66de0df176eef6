package engine

import (
	"context"
	"log/slog"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
)

const traceHeader = "traceparent"

// traceOf names the context's span, for an operation to continue its trace in any process.
func traceOf(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceHeader]
}

// A reportingJournal puts what an operation stores into the log and the trace as well.
type reportingJournal struct {
	loop.Journal
	logger *slog.Logger
	tracer trace.Tracer
}

// report begins the span of one claim, under the request that asked for the operation. The caller ends it.
func (e *Engine) report(ctx context.Context, journal loop.Journal, record model.Record) (context.Context, trace.Span, loop.Journal) {
	operation := record.Operation
	ctx = caller.As(ctx, caller.Caller{Correlation: operation.Correlation})
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceHeader: operation.Trace})
	ctx, span := e.tracer.Start(ctx, strings.TrimSpace("operation "+operation.Type), trace.WithAttributes(
		attribute.String("drover.project", caller.Project(ctx)), attribute.String("drover.cluster", operation.Cluster),
		attribute.String("drover.operation", operation.ID), attribute.String("drover.correlation", operation.Correlation)))
	logger := e.logger.With("project", caller.Project(ctx), "cluster", operation.Cluster, "operation", operation.ID)
	logger.InfoContext(ctx, "operation claimed", "cause", operation.Cause, "by", operation.By)
	return ctx, span, reportingJournal{journal, logger, e.tracer}
}

func (j reportingJournal) Save(ctx context.Context, serial int64, record model.Record, events []api.Event) error {
	if err := j.Journal.Save(ctx, serial, record, events); err != nil {
		return err
	}
	for _, event := range events {
		switch event.Type {
		case api.EventEnded:
			j.ended(ctx, record.Operation)
		case api.EventStepDone, api.EventStepFailed:
			j.step(ctx, event)
		case api.EventUndoing:
			j.logger.WarnContext(ctx, "operation undoing", "reason", event.Message)
		default:
			j.logger.DebugContext(ctx, "operation event", "type", event.Type, "message", event.Message)
		}
	}
	return nil
}

// step makes its span afterwards, since a step can outlast the process that began it.
func (j reportingJournal) step(ctx context.Context, event api.Event) {
	j.logger.DebugContext(ctx, "operation event", "type", event.Type, "message", event.Message)
	step := event.Step
	if step == nil || !trace.SpanFromContext(ctx).IsRecording() {
		return
	}
	_, span := j.tracer.Start(ctx, "step "+step.Action, trace.WithTimestamp(step.Started), trace.WithAttributes(
		attribute.String("drover.node", step.Node), attribute.String("drover.member", step.Member), attribute.String("drover.resource", step.Resource)))
	if event.Type == api.EventStepFailed {
		span.SetStatus(codes.Error, "the step failed")
	}
	span.End(trace.WithTimestamp(event.Time))
}

func (j reportingJournal) ended(ctx context.Context, operation *model.Operation) {
	span := trace.SpanFromContext(ctx)
	span.SetAttributes(attribute.String("drover.result", string(operation.State)))
	cause := operation.Error
	if cause == nil || operation.State == api.OperationSucceeded {
		j.logger.InfoContext(ctx, "operation ended", "result", operation.State)
		return
	}
	span.SetStatus(codes.Error, string(cause.Code))
	if cause.Code == api.CodeInternal {
		j.logger.ErrorContext(ctx, "operation ended", "result", operation.State, "code", cause.Code, "error", cause.Message, "log", cause.Log)
		return
	}
	j.logger.WarnContext(ctx, "operation ended", "result", operation.State, "code", cause.Code, "error", cause.Message)
}
