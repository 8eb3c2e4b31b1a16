package executor_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// rigCrashes are the ways in which user code can fail to return.
var rigCrashes = map[string]func(){
	"panic":  func() { panic("panic") },
	"Goexit": runtime.Goexit,
}

func TestPoolReportsFailuresAndKeepsItsWorkers(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 2, queue.of(1))
		r.Prestart()
		for _, task := range []executor.TaskFunc{
			func(context.Context) error { return errRig },
			func(context.Context) error { panic(errRig) },
			func(context.Context) error { panic(nil) },
			func(context.Context) error { runtime.Goexit(); return nil },
		} {
			require.NoError(t, r.Execute(bg, task))
			require.NoError(t, r.Wait(bg))
			require.Equal(t, 2, r.workers())
		}
		failures := r.failures.all()
		require.Len(t, failures, 4)
		require.Equal(t, errRig, failures[0])
		var panicked *executor.PanicError
		require.ErrorAs(t, failures[1], &panicked)
		require.Equal(t, errRig, panicked.Value)
		require.ErrorIs(t, panicked, errRig)
		require.Contains(t, string(panicked.Stack), "TestPoolReportsFailuresAndKeepsItsWorkers")
		require.ErrorAs(t, failures[2], &panicked)
		require.ErrorContains(t, failures[3], "Goexit")

		r.fill()
		s := r.Stats()
		require.Equal(t, []uint64{4, 4}, []uint64{s.Completed, s.Failed})
		require.Len(t, r.running(), 2)
	})
}

func TestPoolDrainsPastGoexitAfterShutdown(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(5))
		r.add(1)
		for range 3 {
			require.NoError(t, r.Go(bg, func(context.Context) error { runtime.Goexit(); return nil }))
		}
		r.add(1)
		r.stopIntake()
		r.finishAll()
		require.Equal(t, []int{1, 2}, r.started.all())
		require.Equal(t, executor.Terminated, r.Stats().State)
	})
}

// defaultLogOf returns what slog's default logger is given while the task runs.
func defaultLogOf(t *testing.T, task executor.TaskFunc, opts ...executor.Option) string {
	var text bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&text)
	p := newPool(t, 1, 1, append(opts, executor.WithName("mail"))...)
	require.NoError(t, errors.Join(p.Execute(bg, task), p.Go(bg, nop), p.Close()))
	require.EqualValues(t, 2, p.Stats().Completed)
	return text.String()
}

func TestPoolLogsFailuresByDefault(t *testing.T) {
	fail := func(err error) executor.TaskFunc { return func(context.Context) error { return err } }
	require.Empty(t, defaultLogOf(t, nop))
	require.Contains(t, defaultLogOf(t, fail(errRig)), `ERROR executor: task failed pool=mail error="planned failure" worker=mail-worker-1`)
	require.Regexp(t, `panic: boom.* stack=.*TestPoolLogsFailuresByDefault`, defaultLogOf(t, func(context.Context) error { panic("boom") }))
	require.Contains(t, defaultLogOf(t, fail((*fs.PathError)(nil))), "task failed")
	require.Contains(t, defaultLogOf(t, fail((*executor.PanicError)(nil))), "task failed")

	for name, crash := range rigCrashes {
		text := defaultLogOf(t, fail(errRig), executor.WithErrorHandler(func(context.Context, error) { crash() }))
		require.Contains(t, text, "planned failure")
		require.Contains(t, text, name)
	}
}

func TestPoolErrorHandlerGetsTheTasksContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var contexts recorder[context.Context]
		r := newRig(t, 1, 1, executor.WithErrorHandler(func(ctx context.Context, _ error) { contexts.add(ctx) }))
		r.submit(context.WithValue(bg, rigKey{}, "value")).release <- errRig
		require.NoError(t, r.Wait(bg))
		require.Len(t, contexts.all(), 1)
		require.Equal(t, "value", contexts.all()[0].Value(rigKey{}))
	})
}

type brokenQueue struct{ rigWrapper }

func (brokenQueue) Poll() (executor.Item, bool) { panic("broken queue") }

func TestPoolWithAQueueThatPanicsCrashesRatherThanHangs(t *testing.T) {
	const inChild = "EXECUTOR_TEST_BROKEN_QUEUE"
	if os.Getenv(inChild) != "" {
		p := executor.NewFixed(1, executor.WithQueue(brokenQueue{rigWrapper{executor.NewLinkedQueue(1)}}))
		p.Prestart()
		_ = p.AwaitTermination(bg)
	}
	if runtime.GOARCH == "wasm" {
		t.Skip("needs a child process")
	}
	ctx, cancel := context.WithTimeout(bg, time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inChild+"=1")
	output, err := child.CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "panic: broken queue")
}
