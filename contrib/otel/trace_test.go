package executorotel_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
)

// traced returns a context with a request's span, and an option that records tasks' spans.
func traced(t *testing.T, opts ...executorotel.SpanOption) (context.Context, executor.Option, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	ctx, _ := provider.Tracer("test").Start(t.Context(), "request")
	return ctx, executor.WithHooks(executorotel.Hooks(provider, opts...)), spans
}

func text(attrs []attribute.KeyValue, key attribute.Key) string {
	set := attribute.NewSet(attrs...)
	value, _ := set.Value(key)
	return value.AsString()
}

func TestSpanShowsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, hooks, spans := traced(t)
		pool, submitted := executor.NewSingle(hooks, executor.WithName("cart")), time.Now()
		require.NoError(t, pool.Go(ctx, sleep(2*time.Second, nil)))
		require.NoError(t, pool.Go(ctx, sleep(3*time.Second, nil)))
		require.NoError(t, pool.Close())

		require.Len(t, spans.Ended(), 2)
		span := spans.Ended()[1]
		assert.Equal(t, "task cart", span.Name())
		assert.Equal(t, trace.SpanContextFromContext(ctx), span.Parent())
		assert.Equal(t, codes.Unset, span.Status().Code)
		assert.Zero(t, span.StartTime().Sub(submitted))
		assert.Equal(t, 2*time.Second, span.Events()[0].Time.Sub(submitted))
		assert.Equal(t, 5*time.Second, span.EndTime().Sub(submitted))
		assert.Contains(t, span.Attributes(), attribute.Float64("executor.task.wait_time", 2))
		assert.Equal(t, "cart", text(span.Attributes(), "executor.pool.name"))
		assert.Contains(t, text(span.Attributes(), "executor.worker.name"), "cart")
	})
}

func TestSpanRecordsFailure(t *testing.T) {
	for name, c := range map[string]struct {
		task          func(context.Context) error
		message, kind string
	}{
		"error":       {sleep(0, errors.New("no stock")), "no stock", "*errors.errorString"},
		"not UTF-8":   {sleep(0, errors.New("caf\xe9")), `caf\xe9`, "*errors.errorString"},
		"nil pointer": {sleep(0, (*time.ParseError)(nil)), "<nil>", "*time.ParseError"},
		"panic":       {func(context.Context) error { panic("boom") }, "boom", "*executor.PanicError"},
		"Goexit":      {func(context.Context) error { runtime.Goexit(); return nil }, "Goexit", "*errors.errorString"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, hooks, spans := traced(t)
			pool := executor.NewSingle(hooks, ignoreFailures, executor.WithName("\xff"))
			require.NoError(t, pool.Go(ctx, c.task))
			require.NoError(t, pool.Close())

			require.Len(t, spans.Ended(), 1)
			span := spans.Ended()[0]
			assert.Equal(t, `task \xff`, span.Name())
			assert.Equal(t, codes.Error, span.Status().Code)
			assert.Contains(t, span.Status().Description, c.message)
			assert.Equal(t, c.kind, text(span.Attributes(), "error.type"))
			exception := span.Events()[1].Attributes
			assert.Contains(t, text(exception, "exception.message"), c.message)
			assert.Equal(t, name == "panic", text(exception, "exception.stacktrace") != "")
		})
	}
}

func TestSpansNestAsTasksDo(t *testing.T) {
	type pool interface {
		executor.Executor
		Close() error
	}
	for name, newPool := range map[string]func(executor.Option) pool{
		"lent slot": func(o executor.Option) pool { return executor.NewSingle(o) },
		"fork":      func(o executor.Option) pool { return executor.NewWorkStealing(1, o) },
		"scheduled": func(o executor.Option) pool { return executor.NewScheduled(2, o) },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, hooks, spans := traced(t)
			pool := newPool(hooks)
			defer pool.Close()
			innermost, err := executor.Submit(ctx, pool, func(ctx context.Context) (trace.SpanContext, error) {
				return executor.Submit(ctx, pool, func(ctx context.Context) (trace.SpanContext, error) {
					return trace.SpanContextFromContext(ctx), nil
				}).Wait(ctx)
			}).Wait(ctx)
			require.NoError(t, err)

			require.Len(t, spans.Ended(), 2)
			inner, outer := spans.Ended()[0], spans.Ended()[1]
			assert.Equal(t, inner.SpanContext(), innermost)
			assert.Equal(t, outer.SpanContext(), inner.Parent())
			assert.Equal(t, trace.SpanContextFromContext(ctx), outer.Parent())
		})
	}
}

func TestNewRootForPeriodicTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, hooks, spans := traced(t, executorotel.WithNewRoot())
		pool := executor.NewScheduled(1, hooks)
		_, err := pool.ScheduleAtFixedRate(ctx, time.Minute, time.Minute, executor.TaskFunc(sleep(time.Second, nil)))
		require.NoError(t, err)
		time.Sleep(150 * time.Second)
		require.NoError(t, pool.Close())

		require.Len(t, spans.Ended(), 2)
		for _, span := range spans.Ended() {
			assert.False(t, span.Parent().IsValid())
			assert.Equal(t, trace.SpanContextFromContext(ctx), span.Links()[0].SpanContext)
			assert.Equal(t, time.Second, span.EndTime().Sub(span.StartTime()), "a delay is not a wait")
		}
	})
}

func TestTheSubmittersSpanIsNeverEnded(t *testing.T) {
	ctx, _, spans := traced(t)
	executorotel.Hooks(nil).After(ctx, executor.TaskInfo{}, nil)

	pool := executor.NewSingle(executor.WithHooks(executorotel.Hooks(nil))) // the global provider does nothing
	require.NoError(t, pool.Go(ctx, sleep(0, nil)))
	require.NoError(t, pool.Close())
	assert.Empty(t, spans.Ended())
}

func TestResubmissionRetainsNoSpans(t *testing.T) {
	pool := executor.NewSingle(executor.WithHooks(executorotel.Hooks(sdktrace.NewTracerProvider())))
	defer pool.Close()
	var before, after runtime.MemStats
	runs := 0
	var again func(context.Context) error
	again = func(ctx context.Context) error {
		switch runs++; runs {
		case 1:
			runtime.GC()
			runtime.ReadMemStats(&before)
		case 10_000:
			runtime.GC()
			runtime.ReadMemStats(&after)
			runtime.KeepAlive(ctx)
			return nil
		}
		return pool.Go(ctx, again)
	}
	require.NoError(t, pool.Go(t.Context(), again))
	require.NoError(t, pool.Wait(t.Context()))
	assert.Equal(t, 10_000, runs)
	assert.Less(t, after.HeapAlloc, before.HeapAlloc+1<<20)
}
