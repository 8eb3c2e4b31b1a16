package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

var errFut = errors.New("the task failed")

// futDecorator embeds a pool and has an Execute of its own, which must not be bypassed.
type futDecorator struct {
	*executor.Pool
	calls *atomic.Int64
}

func (d futDecorator) Execute(ctx context.Context, task executor.Task) error {
	d.calls.Add(1)
	return d.Pool.Execute(ctx, task)
}

// futExecutor is an executor that is not a pool.
type futExecutor func(context.Context, executor.Task) error

func (e futExecutor) Execute(ctx context.Context, task executor.Task) error { return e(ctx, task) }

var (
	futInline  = futExecutor(func(ctx context.Context, task executor.Task) error { return task.Run(ctx) })
	futSpawner = futExecutor(func(ctx context.Context, task executor.Task) error {
		go func() { _ = task.Run(ctx) }()
		return nil
	})
)

// A futMaker makes one kind of pool, of n workers.
type futMaker func(t testing.TB, n int, opts ...executor.Option) anyPool

var futPools = map[string]futMaker{
	"pool": func(t testing.TB, n int, opts ...executor.Option) anyPool {
		return managed(t, executor.NewFixed(n, opts...))
	},
	"scheduled": func(t testing.TB, n int, opts ...executor.Option) anyPool {
		opts = append([]executor.Option{executor.WithRejectionHandler(executor.Block)}, opts...)
		return managed(t, executor.NewScheduled(n, opts...))
	},
	"stealing": func(t testing.TB, n int, opts ...executor.Option) anyPool {
		return managed(t, executor.NewWorkStealing(n, opts...))
	},
	"decorator": func(t testing.TB, n int, opts ...executor.Option) anyPool {
		return managed(t, futDecorator{executor.NewFixed(n, opts...), new(atomic.Int64)})
	},
}

// futOnPools runs f in a bubble for each kind of pool.
func futOnPools(t *testing.T, f func(*testing.T, futMaker)) {
	for name, maker := range futPools {
		runInBubble(t, name, func(t *testing.T) { f(t, maker) })
	}
}

// futOnConcurrent runs f in a bubble for each executor that can run 8 tasks at once.
func futOnConcurrent(t *testing.T, f func(*testing.T, executor.Executor)) {
	futOnPools(t, func(t *testing.T, maker futMaker) {
		quiet, _ := recordErrors()
		f(t, maker(t, 8, quiet))
	})
	runInBubble(t, "spawner", func(t *testing.T) { f(t, futSpawner) })
}

func futOnAll(t *testing.T, f func(*testing.T, executor.Executor)) {
	futOnConcurrent(t, f)
	runInBubble(t, "inline", func(t *testing.T) { f(t, futInline) })
}

// futOccupy takes up workers, and then places in the queue, until the gate opens.
func futOccupy(t *testing.T, p anyPool, n int) *gate {
	g := newGate(t)
	for range n {
		require.NoError(t, p.Go(bg, g.wait))
		synctest.Wait()
	}
	return g
}

func futIncrement(_ context.Context, n int) (int, error) { return n + 1, nil }

// futAfter returns a function that takes d, unless its context ends.
func futAfter(d time.Duration, value int, err error) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		select {
		case <-time.After(d):
			return value, err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func futValue[T any](t testing.TB, f *executor.Future[T]) T {
	t.Helper()
	value, err := f.Wait(bg)
	require.NoError(t, err)
	return value
}

func futErr[T any](f *executor.Future[T]) error {
	_, err := f.Wait(bg)
	return err
}

type futOutcome struct {
	end     func() (int, error)
	crashes bool
	check   func(*testing.T, int, error)
}

var futOutcomes = map[string]futOutcome{
	"value": {func() (int, error) { return 7, nil }, false, func(t *testing.T, v int, err error) {
		require.NoError(t, err)
		require.Equal(t, 7, v)
	}},
	"error": {func() (int, error) { return 3, errFut }, false, func(t *testing.T, v int, err error) {
		require.Same(t, errFut, err)
		require.Equal(t, 3, v)
	}},
	"panic": {func() (int, error) { panic("boom") }, true, func(t *testing.T, _ int, err error) {
		var panicked *executor.PanicError
		require.ErrorAs(t, err, &panicked)
		require.Equal(t, "boom", panicked.Value)
		require.Contains(t, string(panicked.Stack), "future_test.go")
	}},
	"goexit": {func() (int, error) { runtime.Goexit(); return 0, nil }, true, func(t *testing.T, _ int, err error) {
		require.ErrorContains(t, err, "Goexit")
	}},
}

func TestFutureOutcomeByMomentOfCancellation(t *testing.T) {
	for kind, maker := range futPools {
		for name, outcome := range futOutcomes {
			for _, moment := range []string{"before", "blocked", "queued", "running", "done"} {
				for _, means := range []string{"cancel", "context", "shutdown"} {
					runInBubble(t, fmt.Sprint(kind, "/", name, "/", moment, "/", means), func(t *testing.T) {
						futCross(t, maker, outcome, moment, means)
					})
				}
			}
		}
	}
}

func futCross(t *testing.T, maker futMaker, outcome futOutcome, moment, means string) {
	handler, reported := recordErrors()
	p := maker(t, 1, executor.WithQueueCapacity(1), handler)
	busy := futOccupy(t, p, map[string]int{"queued": 1, "blocked": 2}[moment])
	ctx, cancel := context.WithCancel(bg)
	defer cancel()
	finish := newGate(t)
	var given recorder[context.Context]
	fn := func(ctx context.Context) (int, error) {
		given.add(ctx)
		<-finish.opened
		return outcome.end()
	}

	// Only a stage has a future to cancel before it is admitted.
	made := make(chan *executor.Future[int], 1)
	start := func() { go func() { made <- executor.Submit(ctx, p, fn) }() }
	if means == "cancel" && (moment == "before" || moment == "blocked") {
		input, resolve := executor.NewPromise[int]()
		made <- executor.Then(ctx, p, input, func(ctx context.Context, _ int) (int, error) { return fn(ctx) })
		start = func() { resolve(0, nil) }
	}
	if moment == "done" {
		finish.open()
	}
	if moment != "before" {
		start()
	}
	synctest.Wait()
	before := p.Stats()
	require.Equal(t, moment == "blocked", before.Blocked == 1)

	want := context.Canceled
	switch means {
	case "cancel":
		f := <-made
		require.Equal(t, moment != "done", f.Cancel())
		require.True(t, isClosed(f.Done()))
		require.Equal(t, moment == "blocked", p.Stats().Queued == 1, "the place is free when Cancel returns")
		made <- f
	case "context":
		cancel()
	case "shutdown":
		p.ShutdownNow()
		want = executor.ErrShutdown
	}
	if moment == "before" {
		start()
	}
	synctest.Wait()
	f := <-made
	started := moment == "running" || moment == "done"
	interrupted := moment == "running" && means == "cancel"
	require.Equal(t, moment != "running" || interrupted, isClosed(f.Done()))
	require.Zero(t, p.Stats().Blocked)
	if moment == "queued" {
		require.Zero(t, p.Stats().Queued)
		require.Equal(t, before.Discarded+1, p.Stats().Discarded)
	}
	if moment == "running" {
		require.ErrorIs(t, given.all()[0].Err(), context.Canceled)
	}

	finish.open()
	busy.open()
	synctest.Wait()
	require.False(t, f.Cancel())
	value, err := f.Wait(bg)
	if started && !interrupted {
		outcome.check(t, value, err)
	} else {
		require.ErrorIs(t, err, want)
		require.Zero(t, value)
	}
	require.Len(t, given.all(), map[bool]int{true: 1}[started])

	// The handler hears of a crash, and of an error that came too late for the future.
	if errs := reported.all(); started && (outcome.crashes || interrupted && futFails(outcome)) {
		require.Len(t, errs, 1)
		outcome.check(t, 3, errs[0])
	} else {
		require.Empty(t, errs)
	}
	if means != "shutdown" {
		require.Equal(t, 1, futValue(t, executor.Submit(bg, p, returnOne)), "no worker was lost")
	}
}

func futFails(outcome futOutcome) bool {
	_, err := outcome.end()
	return err != nil
}

func TestFutureOnForeignExecutors(t *testing.T) {
	for kind, exec := range map[string]futExecutor{"inline": futInline, "spawner": futSpawner} {
		for name, outcome := range futOutcomes {
			for _, moment := range []string{"before", "held", "running", "done"} {
				for _, means := range []string{"cancel", "context"} {
					runInBubble(t, fmt.Sprint(kind, "/", name, "/", moment, "/", means), func(t *testing.T) {
						futCrossForeign(t, exec, outcome, moment, means)
					})
				}
			}
		}
	}
}

func futCrossForeign(t *testing.T, exec futExecutor, outcome futOutcome, moment, means string) {
	ctx, cancel := context.WithCancel(bg)
	defer cancel()
	admit, finish := newGate(t), newGate(t)
	held := futExecutor(func(ctx context.Context, task executor.Task) error {
		<-admit.opened
		return exec(ctx, task)
	})
	var given recorder[context.Context]
	input, resolve := executor.NewPromise[int]()
	f := executor.Then(ctx, held, input, func(ctx context.Context, _ int) (int, error) {
		given.add(ctx)
		<-finish.opened
		return outcome.end()
	})
	steps := []func(){func() { resolve(0, nil) }, admit.open, finish.open, func() {}}
	for i, step := range steps {
		if []string{"before", "held", "running", "done"}[i] == moment {
			if means == "context" {
				cancel()
			} else {
				require.Equal(t, moment != "done", f.Cancel())
			}
			synctest.Wait()
			require.Equal(t, moment != "running" || means == "cancel", isClosed(f.Done()))
			require.True(t, moment != "running" || isClosed(given.all()[0].Done()))
		}
		step()
		synctest.Wait()
	}
	require.Equal(t, moment == "running" || moment == "done", len(given.all()) == 1)
	if value, err := f.Wait(bg); moment == "done" || moment == "running" && means == "context" {
		outcome.check(t, value, err)
	} else {
		require.ErrorIs(t, err, context.Canceled)
	}
}

func TestFutureFollowsThePolicy(t *testing.T) {
	for policy, want := range map[executor.Policy][2]error{ // of the queued future and of the new one
		executor.Abort:         {nil, executor.ErrRejected},
		executor.CallerRuns:    {nil, nil},
		executor.Discard:       {nil, executor.ErrDiscarded},
		executor.DiscardOldest: {executor.ErrDiscarded, nil},
	} {
		t.Run(policy.String(), func(t *testing.T) {
			futOnPools(t, func(t *testing.T, maker futMaker) {
				p := maker(t, 1, executor.WithQueueCapacity(1), executor.WithRejectionHandler(policy))
				busy := futOccupy(t, p, 1)
				queued, late := executor.Submit(bg, p, returnOne), executor.Submit(bg, p, returnOne)
				require.Equal(t, policy == executor.DiscardOldest, isClosed(queued.Done()))
				require.Equal(t, policy != executor.DiscardOldest, isClosed(late.Done()))
				busy.open()
				require.ErrorIs(t, futErr(queued), want[0])
				require.ErrorIs(t, futErr(late), want[1])
				require.NoError(t, p.Close())
				require.ErrorIs(t, futErr(executor.Submit(bg, p, returnOne)), executor.ErrShutdown)
			})
		})
	}
}

func TestFutureLearnsOfItsRemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		futOccupy(t, p, 1)
		f := executor.Submit(bg, p, returnOne)
		require.Equal(t, 1, p.RemoveFunc(func(executor.Task) bool { return true }))
		require.ErrorIs(t, futErr(f), executor.ErrDiscarded)
	})
}

func TestFutureWaitEndsWithItsContextAndLeavesTheTask(t *testing.T) {
	futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
		f := executor.Submit(bg, exec, futAfter(time.Hour, 5, nil))
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		_, err := f.Wait(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, 5, futValue(t, f))
		_, err = f.Wait(ctx)
		require.NoError(t, err, "a result wins over a context that has ended")
	})
}

func TestFutureHelpersGoThroughADecorator(t *testing.T) {
	d := futDecorator{newPool(t, 2, 2), new(atomic.Int64)}
	futValue(t, executor.Then(bg, d, executor.Submit(bg, d, returnOne), futIncrement))
	_, err := executor.InvokeAll(bg, d, returnOne)
	require.NoError(t, err)
	g := executor.NewGroup(bg, d)
	g.Go(nop)
	require.NoError(t, g.Wait())
	for _, err := range executor.Map(bg, d, futCount(1), futIncrement) {
		require.NoError(t, err)
	}
	require.EqualValues(t, 5, d.calls.Load())
}

func TestFutureBadInput(t *testing.T) {
	p := newPool(t, 1, 1)
	var noCtx context.Context
	var noPool *executor.Pool
	var noFuture *executor.Future[int]
	pending, _ := executor.NewPromise[int]()
	second := func(_ any, err error) error { return err }
	mapped := func(results func(func(int, error) bool)) (err error) {
		for _, err = range results {
		}
		return err
	}
	grouped := func(ctx context.Context, exec executor.Executor, fn func(context.Context) error) error {
		g := executor.NewGroup(ctx, exec)
		g.Go(fn)
		return g.Wait()
	}
	for want, errs := range map[string][]error{
		"nil context": {
			futErr(executor.Submit(noCtx, p, returnOne)), second(pending.Wait(noCtx)), grouped(noCtx, p, nop),
			futErr(executor.Then(noCtx, p, pending, futIncrement)), second(executor.InvokeAll(noCtx, p, returnOne)),
			mapped(executor.Map(noCtx, p, futCount(1), futIncrement)), executor.NewKeyed[int](p, 1).Go(noCtx, 0, nop),
		},
		"nil executor": {
			futErr(executor.Submit(bg, nil, returnOne)), futErr(executor.Submit(bg, noPool, returnOne)), grouped(bg, noPool, nop),
			mapped(executor.Map(bg, noPool, futCount(1), futIncrement)),
		},
		"nil task": {
			futErr(executor.Submit[int](bg, p, nil)), second(executor.InvokeAny(bg, p, returnOne, nil)), grouped(bg, p, nil),
			futErr(executor.Recover(bg, p, pending, nil)), executor.NewKeyed[int](p, 1).Go(bg, 0, nil),
		},
		"nil future": {
			futErr(executor.Then(bg, p, noFuture, futIncrement)), futErr(executor.All(pending, nil)),
			futErr(executor.AllDone(nil)), futErr(executor.AllDone(noFuture)), futErr(executor.First(noFuture)),
		},
		"no inputs":          {futErr(executor.First[int]()), second(executor.InvokeAny[int](bg, p))},
		"nil input sequence": {mapped(executor.Map(bg, p, nil, futIncrement))},
		"at least 1, got 0":  {mapped(executor.MapN(bg, p, 0, futCount(1), futIncrement))},
	} {
		for i, err := range errs {
			assert.ErrorContains(t, err, want, i)
		}
	}
	require.Panics(t, func() { executor.NewGroup(bg, p).SetLimit(0) })
	require.Panics(t, func() { executor.NewKeyed[int](p, 0) })
	require.Panics(t, func() { executor.NewKeyed[int](nil, 1) })
}

func TestFutureResolvesOnlyOnceItsWorkerIsFree(t *testing.T) {
	p := newPool(t, 1, 1, executor.WithQueue(executor.NewSynchronousQueue()))
	for i := range 200_000 {
		if err := futErr(executor.Submit(bg, p, returnOne)); err != nil {
			t.Fatalf("round %d: %v", i, err)
		}
	}
}

// futCountingQueue counts the items that a pool touches.
type futCountingQueue struct {
	executor.BlockingQueue
	touched atomic.Int64
}

func (q *futCountingQueue) Offer(it executor.Item) bool {
	q.touched.Add(1)
	return q.BlockingQueue.Offer(it)
}

func (q *futCountingQueue) Poll() (executor.Item, bool) {
	q.touched.Add(1)
	return q.BlockingQueue.Poll()
}

func (q *futCountingQueue) Items() []executor.Item {
	q.touched.Add(int64(q.Len()))
	return q.BlockingQueue.Items()
}

func (q *futCountingQueue) RemoveFunc(match func(executor.Item) bool) int {
	q.touched.Add(int64(q.Len()))
	return q.BlockingQueue.RemoveFunc(match)
}

func TestFutureCancellationsCostLinearWork(t *testing.T) {
	const n = 4096
	for name, order := range map[string]func(int) int{
		"oldest first": func(i int) int { return i },
		"newest first": func(i int) int { return n - 1 - i },
		"scattered":    func(i int) int { return i * 1237 % n },
	} {
		runInBubble(t, name, func(t *testing.T) {
			q := &futCountingQueue{BlockingQueue: executor.NewLinkedQueue(n)}
			p := newPool(t, 1, 1, executor.WithQueue(q))
			futOccupy(t, p, 1)
			futures := make([]*executor.Future[int], n)
			for i := range futures {
				futures[i] = executor.Submit(bg, p, returnOne)
			}
			q.touched.Store(0)
			for i := range futures {
				require.True(t, futures[order(i)].Cancel())
			}
			require.Less(t, q.touched.Load(), int64(3*n))
			require.Zero(t, q.Len())
		})
	}
}

func TestFutureCancelMakesRoomInAFullQueue(t *testing.T) {
	futOnPools(t, func(t *testing.T, maker futMaker) {
		const capacity = 100
		p := maker(t, 1, executor.WithQueueCapacity(capacity), executor.WithRejectionHandler(executor.Abort))
		futOccupy(t, p, capacity)
		for range 3 * capacity {
			require.True(t, executor.Submit(bg, p, returnOne).Cancel())
		}
	})
}

// A task that has a free worker is not watched. Shrinking the pool takes that worker away.
func TestFutureIsDroppedPromptlyAfterItsPoolShrinks(t *testing.T) {
	for range 200 {
		synctest.Test(t, func(t *testing.T) {
			p := newPool(t, 4, 4)
			p.Prestart()
			futOccupy(t, p, 1)
			ctx, cancel := context.WithCancel(bg)
			f, g := executor.Submit(ctx, p, returnOne), executor.NewGroup(ctx, p)
			g.Go(nop)
			require.NoError(t, p.Resize(1, 1))
			synctest.Wait()
			cancel()
			synctest.Wait()
			require.True(t, isClosed(f.Done()))
			require.Zero(t, p.Stats().Queued)
			_ = g.Wait() // the task may have run before the pool shrank
		})
	}
}

func TestFutureLetsGoOfItsFunction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1)
		before := liveHeap()
		heavy := func() *executor.Future[int] {
			payload := make([]byte, 8<<20)
			return executor.Submit(bg, p, func(context.Context) (int, error) { return len(payload[:payload[0]]), nil })
		}
		ran := heavy()
		futValue(t, ran)
		futOccupy(t, p, 100)
		cancelled := heavy()
		cancelled.Cancel()
		require.Less(t, liveHeap()-before, int64(4<<20))
		runtime.KeepAlive([]any{ran, cancelled})
	})
}

func TestFutureAllocationBudgets(t *testing.T) {
	const n = 1000
	p := managed(t, executor.NewFixed(2))
	cancellable := t.Context()
	submit := func(ctx context.Context) func() {
		futures := make([]*executor.Future[int], n)
		return func() {
			for i := range futures {
				futures[i] = executor.Submit(ctx, p, returnOne)
			}
			_ = p.Wait(bg)
			for _, f := range futures {
				_ = futErr(f)
			}
		}
	}
	chunks := testing.AllocsPerRun(5, func() { // what the queue may cost, which depends on the build
		g := newGate(t)
		_, _ = p.Go(bg, g.wait), p.Go(bg, g.wait)
		for range n {
			_ = p.Go(bg, nop)
		}
		g.open()
		_ = p.Wait(bg)
	})
	for name, c := range map[string]struct {
		perTask float64
		run     func()
	}{
		"Submit":                      {1.1, submit(bg)},
		"Submit, cancellable context": {1.1, submit(cancellable)},
		"Group": {0.1, func() {
			g := executor.NewGroup(bg, p)
			for range n {
				g.Go(nop)
			}
			_ = g.Wait()
		}},
		"Map": {3.1, func() { // two of them only when the loop has to wait
			for _, err := range executor.Map(bg, p, futCount(n), futIncrement) {
				if err != nil {
					t.Fatal(err)
				}
			}
		}},
	} {
		assert.LessOrEqual(t, testing.AllocsPerRun(5, c.run), c.perTask*n+chunks, name)
	}
}
