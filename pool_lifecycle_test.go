package executor_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

// pendingCall starts a call that may block, and returns a function that gives its result so far.
func pendingCall(call func(context.Context) error) (result func() error) {
	var results recorder[error]
	go func() { results.add(call(bg)) }()
	synctest.Wait()
	return func() error {
		synctest.Wait()
		return append(results.all(), errStillBlocked)[0]
	}
}

func TestPoolShutdownRunsWhatItAccepted(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 2, queue.of(2))
		r.fill()
		accepted := len(r.tasks)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		require.ErrorIs(t, r.Shutdown(ctx), context.DeadlineExceeded)
		require.Equal(t, executor.Shutdown, r.Stats().State)
		require.NoError(t, (*r.task(1).ctx.Load()).Err())

		err := r.submit(bg).answer()
		require.ErrorIs(t, err, executor.ErrShutdown)
		require.NotErrorIs(t, err, executor.ErrRejected)
		require.ErrorContains(t, err, `pool "pool" is shutdown`)

		again := pendingCall(r.Shutdown)
		require.Equal(t, errStillBlocked, again())
		r.finishAll()
		require.NoError(t, again())
		require.Equal(t, idsTo(1, accepted), r.started.all())
		require.NoError(t, r.Shutdown(ctx), "termination wins over an ended context")
		require.Empty(t, r.ShutdownNow())
		require.Equal(t, executor.Terminated, r.Stats().State)
		require.Zero(t, r.workers())
	})
}

func TestPoolShutdownNowReturnsWhatNeverStarted(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 2, queue.of(3))
		r.fill()
		unstarted := idsTo(3, len(r.tasks))
		ctx := *r.task(1).ctx.Load()
		done := ctx.Done()
		require.Equal(t, unstarted, rigIDs(r.ShutdownNow()))
		require.Empty(t, r.ShutdownNow())
		for _, id := range unstarted {
			require.Equal(t, []error{executor.ErrShutdown}, r.task(id).drops.all())
		}
		<-done
		require.ErrorIs(t, ctx.Err(), context.Canceled)
		require.ErrorIs(t, context.Cause(ctx), executor.ErrShutdown)
		require.ErrorIs(t, r.submit(ctx).answer(), executor.ErrShutdown)

		r.stopIntake()
		require.Equal(t, executor.Stopping, r.Stats().State, "states only move forward")
		r.finishAll()
		s := r.Stats()
		require.Equal(t, executor.Terminated, s.State)
		require.EqualValues(t, 2, s.Completed)
		require.EqualValues(t, len(unstarted), s.Discarded)
	})
}

// stealingPeek is a queue from which a worker takes a task just after the pool has listed its items.
type stealingPeek struct {
	rigWrapper
	afterItems func()
}

func (q *stealingPeek) Items() []executor.Item {
	defer q.afterItems()
	return q.rigWrapper.Items()
}

func TestPoolShutdownNowLeavesOutATaskThatStartsMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := &stealingPeek{rigWrapper: rigWrapper{executor.NewLinkedQueue(5)}}
		r := newRig(t, 1, 1, executor.WithQueue(queue))
		r.add(4)
		queue.afterItems = func() { r.finish(1) }
		require.Equal(t, []int{3, 4}, rigIDs(r.ShutdownNow()))
		require.Equal(t, []int{2}, r.running())
		queue.afterItems = func() {}
	})
}

func TestPoolShutdownNowLetsNoQueuedTaskOvertakeOneThatAwaitsItsWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := &stealingPeek{rigWrapper: rigWrapper{executor.NewLinkedQueue(5)}}
		r := newRig(t, 2, 2, executor.WithQueue(queue))
		r.add(1)
		r.set(executor.WithWorkerFactory(stuckFactory()))
		r.add(3)
		queue.afterItems = func() { r.finish(1) }
		returned := rigIDs(r.ShutdownNow())
		queue.afterItems = func() {}
		require.Equal(t, []int{3, 4}, returned)
		require.Equal(t, []int{2}, r.running())
	})
}

func TestPoolShutdownNowReturnsAPriorityQueueInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, executor.WithQueue(executor.NewPriorityQueue(9, func(a, b executor.Item) int {
			return b.Task().(*rigTask).id - a.Task().(*rigTask).id
		})))
		r.add(7)
		require.Equal(t, []int{7, 6, 5, 4, 3, 2}, rigIDs(r.ShutdownNow()))
	})
}

func TestPoolShutdownRetiresIdleWorkersAtOnce(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 4, 4, queue.of(1))
		r.Prestart()
		r.add(1)
		r.stopIntake()
		require.Equal(t, 1, r.workers())
	})
}

func TestPoolAwaitTerminationDoesNotShutDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		require.ErrorIs(t, r.AwaitTermination(ctx), context.DeadlineExceeded)
		require.ErrorIs(t, r.AwaitTermination(ctx), context.DeadlineExceeded, "with no time left")
		require.NoError(t, r.Wait(bg))
		terminated := pendingCall(r.AwaitTermination)
		r.add(1)
		r.finishAll()
		require.Equal(t, errStillBlocked, terminated())
		require.NoError(t, r.Close())
		require.NoError(t, terminated())
	})
}

func TestPoolWaitReturnsOnceNothingIsLeft(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 2, queue.of(2))
		for range 2 { // the pool stays open
			require.NoError(t, r.Wait(bg))
			r.add(1)
			ctx, cancel := context.WithTimeout(bg, time.Second)
			require.ErrorIs(t, r.Wait(ctx), context.DeadlineExceeded)
			cancel()
			first, second := pendingCall(r.Wait), pendingCall(r.Wait)
			r.add(1)
			r.finish(r.running()[0])
			require.Equal(t, errStillBlocked, first())
			r.finishAll()
			require.NoError(t, first())
			require.NoError(t, second())
		}
	})
}

func TestPoolIsNotQuietBetweenAFutureAndItsStage(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(1))
		g := newGate(t)
		executor.Then(bg, r.Pool, r.futures(bg, 1)[0], func(ctx context.Context, _ int) (int, error) { return 0, g.wait(ctx) })
		quiet := pendingCall(r.Wait)
		r.finish(1)
		require.Equal(t, errStillBlocked, quiet())
		g.open()
		require.NoError(t, quiet())
	})
}

// lateContext ends just as a wait begins, after it has called first.
type lateContext struct {
	context.Context
	first func()
}

func (c lateContext) Done() <-chan struct{} {
	c.first()
	return c.Context.Done()
}

func TestPoolWaitThatSucceedsAsItsContextEndsReturnsNil(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		for range 30 { // select chooses at random
			r.add(1)
			ctx, cancel := context.WithCancel(bg)
			require.NoError(t, r.Wait(lateContext{ctx, func() { r.finishAll(); cancel() }}))
		}
	})
}

func TestPoolIsQuietForItsTerminatedHook(t *testing.T) {
	p, waited := newPool(t, 1, 1), errStillBlocked
	require.NoError(t, p.Reconfigure(executor.WithHooks(executor.Hooks{Terminated: func() { waited = p.Wait(bg) }})))
	require.NoError(t, p.Close())
	require.NoError(t, waited)
}

func TestPoolWaitsForATaskThatItsCallerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		g := newGate(t)
		ran := pendingCall(func(ctx context.Context) error {
			return executor.CallerRuns.Reject(ctx, r.Pool, executor.TaskFunc(g.wait))
		})
		quiet, closed := pendingCall(r.Wait), pendingCall(r.Shutdown)
		require.Equal(t, []error{errStillBlocked, errStillBlocked}, []error{quiet(), closed()})
		g.open()
		require.Equal(t, []error{nil, nil, nil}, []error{ran(), quiet(), closed()})
	})
}

// onDrop is a task that does nothing unless it is dropped.
type onDrop func()

func (onDrop) Run(context.Context) error { return nil }
func (f onDrop) Dropped(error)           { f() }

func TestPoolTellsEveryDroppedTaskBeforeItTerminates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		g := newGate(t)
		r.add(1)
		for _, dropped := range []onDrop{
			func() { <-g.opened },
			func() { assert.ErrorContains(t, r.Close(), "its own pool") },
			func() { panic("listener") },
			runtime.Goexit,
		} {
			require.NoError(t, r.Execute(bg, dropped))
		}
		r.add(1)
		go r.ShutdownNow()
		synctest.Wait()
		r.finishAll()
		require.Equal(t, executor.Stopping, r.Stats().State)
		g.open()
		require.NoError(t, r.AwaitTermination(bg))
		require.Equal(t, []int{2}, r.dropped())
		require.Len(t, r.failures.all(), 2)
	})
}

func TestPoolLeavesNoGoroutine(t *testing.T) {
	others := goleak.IgnoreCurrent()
	p := executor.NewFixed(4, executor.WithCoreTimeout(true))
	goleak.VerifyNone(t, others)
	for range 5000 {
		require.NoError(t, p.Go(t.Context(), func(ctx context.Context) error { ctx.Done(); return nil }))
	}
	require.NoError(t, p.Close())
	goleak.VerifyNone(t, others)
}

// watchedQueue records when the pool looks at it, which it does whenever it wakes.
type watchedQueue struct {
	rigWrapper
	looks recorder[time.Time]
}

func (q *watchedQueue) Len() int {
	q.looks.add(time.Now())
	return q.rigWrapper.Len()
}

func TestPoolDoesNotWakeWhileIdleOrAfterItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := &watchedQueue{rigWrapper: rigWrapper{executor.NewDelayQueue(1)}}
		r := newRig(t, 2, 4, executor.WithQueue(queue))
		requireAsleep := func() {
			t.Helper()
			synctest.Wait()
			looks := len(queue.looks.all())
			r.pass(24 * time.Hour)
			require.Len(t, queue.looks.all(), looks)
		}
		r.fill()
		r.finishAll()
		r.pass(time.Minute)
		requireAsleep()

		later := rigDelayed{r.newTask(), time.Now().Add(time.Hour)}
		require.NoError(t, r.Execute(bg, later))
		require.Equal(t, 1, r.RemoveFunc(func(executor.Task) bool { return true }))
		requireAsleep()

		// Terminate with the keep-alive, a due time and the factory's back-off all pending.
		r.set(executor.WithSize(3, 4), executor.WithCoreTimeout(true), executor.WithWorkerFactory(failingFactory()))
		r.Prestart()
		require.NoError(t, r.Execute(bg, rigDelayed{r.newTask(), time.Now().Add(time.Hour)}))
		synctest.Wait()
		r.ShutdownNow()
		requireAsleep()
	})
}

func TestPoolStateText(t *testing.T) {
	for state, name := range []string{"running", "shutdown", "stopping", "terminated"} {
		text, err := executor.State(state).MarshalText()
		require.NoError(t, err)
		require.Equal(t, name, string(text))
		var read executor.State
		require.NoError(t, read.UnmarshalText(text))
		require.EqualValues(t, state, read)
	}
	require.Equal(t, "State(9)", executor.State(9).String())
	require.ErrorContains(t, new(executor.State).UnmarshalText([]byte("paused")), `"paused"`)
}
