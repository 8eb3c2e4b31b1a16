package executorotel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/internal/census"
)

// A SpanOption is an optional argument of [Hooks].
type SpanOption func(*tracing)

// WithNewRoot starts a trace for each task, with a link to the span that submitted it. Use it for
// periodic and background tasks, which would otherwise add to one trace for ever.
func WithNewRoot() SpanOption { return func(t *tracing) { t.newRoot = true } }

// Hooks returns hooks, for [executor.WithHooks], that give each task a span from provider, or from the
// global provider if that is nil.
//
// The span is a child of the one in the submitter's context, and is named "task" and the pool's name. It
// begins when the task was accepted or fell due, and has the event "executor.task.start" where the wait
// ended. An error or a panic sets its status. A task that never runs has no span.
func Hooks(provider trace.TracerProvider, opts ...SpanOption) executor.Hooks {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	t := &tracing{tracer: provider.Tracer(scopeName)}
	for _, opt := range opts {
		opt(t)
	}
	return executor.Hooks{Before: t.before, After: after}
}

type tracing struct {
	tracer  trace.Tracer
	newRoot bool
}

// A taskContext marks the span as the task's own. If before panics, after is given the submitter's
// context, and must not end the span in that.
type taskContext struct{ context.Context }

func (t *tracing) before(ctx context.Context, info executor.TaskInfo) context.Context {
	now, pool := time.Now(), census.Escape(info.Pool)
	opts := []trace.SpanStartOption{
		trace.WithTimestamp(now.Add(-info.Waited)),
		trace.WithAttributes(poolNameKey.String(pool), queueWaitKey.Float64(info.Waited.Seconds())),
	}
	if t.newRoot {
		opts = append(opts, trace.WithNewRoot(), trace.WithLinks(trace.LinkFromContext(ctx)))
	}
	ctx, span := t.tracer.Start(ctx, "task "+pool, opts...)
	if span.IsRecording() {
		span.AddEvent("executor.task.start", trace.WithTimestamp(now))
		if worker := executor.WorkerName(ctx); worker != "" {
			span.SetAttributes(workerNameKey.String(census.Escape(worker)))
		}
	}
	return taskContext{ctx}
}

func after(ctx context.Context, _ executor.TaskInfo, err error) {
	if _, ok := ctx.(taskContext); !ok {
		return
	}
	span := trace.SpanFromContext(ctx)
	defer span.End()
	if err == nil || !span.IsRecording() {
		return
	}
	// RecordError would pass on text that is not UTF-8, which OTLP does not allow. Sprint copes with a nil
	// pointer that was returned as an error.
	message := census.Escape(fmt.Sprint(err))
	span.SetStatus(codes.Error, message)
	kind := semconv.ErrorType(err)
	exception := []attribute.KeyValue{semconv.ExceptionType(kind.Value.AsString()), semconv.ExceptionMessage(message)}
	if panicked := (*executor.PanicError)(nil); errors.As(err, &panicked) {
		exception = append(exception, semconv.ExceptionStacktrace(string(panicked.Stack)))
	}
	span.AddEvent("exception", trace.WithAttributes(exception...))
	span.SetAttributes(kind)
}
