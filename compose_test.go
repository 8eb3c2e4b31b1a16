package executor_test

import (
	"context"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func futResolved[T any](value T, err error) *executor.Future[T] {
	f, resolve := executor.NewPromise[T]()
	resolve(value, err)
	return f
}

func TestStagesPassOnValuesAndErrors(t *testing.T) {
	futOnAll(t, func(t *testing.T, exec executor.Executor) {
		for _, early := range []bool{true, false} {
			good, succeed := executor.NewPromise[int]()
			bad, fail := executor.NewPromise[int]()
			never, _ := executor.NewPromise[string]()
			resolve := func() bool { return succeed(1, nil) && fail(0, errFut) }
			if early {
				resolve()
			}
			format := func(_ context.Context, n int) (string, error) { return strconv.Itoa(n), nil }
			join := func(_ context.Context, n int, s string) (string, error) { return strconv.Itoa(n) + "+" + s, nil }
			mend := func(_ context.Context, err error) (int, error) { return len(err.Error()), nil }
			text := executor.Then(bg, exec, good, format)
			combined := executor.Combine(bg, exec, good, text, join)
			skipped, halved := executor.Then(bg, exec, bad, format), executor.Combine(bg, exec, bad, never, join)
			untouched, mended := executor.Recover(bg, exec, good, mend), executor.Recover(bg, exec, bad, mend)
			crashed := executor.Then(bg, exec, good, func(context.Context, int) (int, error) { panic("boom") })
			require.Equal(t, !early, resolve(), "a promise resolves once")

			require.Equal(t, "1+1", futValue(t, combined))
			require.Same(t, errFut, futErr(skipped))
			require.Same(t, errFut, futErr(halved))
			require.Equal(t, []int{1, len(errFut.Error())}, futValue(t, executor.All(untouched, mended)))
			require.ErrorAs(t, futErr(crashed), new(*executor.PanicError))
		}
	})
}

func TestStageRunsOnTheNamedExecutor(t *testing.T) {
	a, b := newPool(t, 1, 1), newPool(t, 1, 1, executor.WithName("b"))
	f := executor.Then(bg, b, executor.Submit(bg, a, returnOne), func(ctx context.Context, _ int) (string, error) {
		return executor.WorkerName(ctx), nil
	})
	require.Equal(t, "b-worker-1", futValue(t, f))
}

func TestStageCancellationGoesDownstreamOnly(t *testing.T) {
	futOnAll(t, func(t *testing.T, exec executor.Executor) {
		input, resolve := executor.NewPromise[int]()
		ctx, cancel := context.WithCancel(bg)
		byCancel, byContext := executor.Then(bg, exec, input, futIncrement), executor.Then(ctx, exec, input, futIncrement)
		below := executor.Then(bg, exec, byCancel, futIncrement)
		require.True(t, byCancel.Cancel())
		require.True(t, executor.All(input).Cancel())
		cancel()
		require.ErrorIs(t, futErr(below), context.Canceled)
		require.ErrorIs(t, futErr(byContext), context.Canceled)
		require.True(t, resolve(1, nil))
	})
}

func TestStageOnAFullPool(t *testing.T) {
	for policy, want := range map[executor.Policy]error{
		executor.Abort: executor.ErrRejected, executor.Discard: executor.ErrDiscarded,
		executor.DiscardOldest: nil, executor.CallerRuns: nil, executor.Block: nil,
	} {
		runInBubble(t, policy.String(), func(t *testing.T) {
			p := newPool(t, 1, 1, executor.WithQueueCapacity(1), executor.WithRejectionHandler(policy))
			busy := futOccupy(t, p, 2)
			input, resolve := executor.NewPromise[int]()
			f := executor.Then(bg, p, input, func(ctx context.Context, n int) (int, error) { return n, busy.wait(ctx) })
			resolve(1, nil) // would deadlock if it waited for room, or ran the stage
			synctest.Wait()
			busy.open()
			require.ErrorIs(t, futErr(f), want)
		})
	}
}

func TestStageThatIsReadyHoldsUpItsMaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := managed(t, executor.NewFixed(1, executor.WithQueueCapacity(1)))
		futOccupy(t, p, 2)
		go func() {
			for range 100 {
				executor.Then(bg, p, futResolved(1, nil), futIncrement)
			}
		}()
		synctest.Wait()
		require.Equal(t, 1, p.Stats().Blocked)
	})
}

func TestStageCombinators(t *testing.T) {
	futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
		start := time.Now()
		slow := executor.Submit(bg, exec, futAfter(3*time.Second, 3, nil))
		bad := executor.Submit(bg, exec, futAfter(2*time.Second, 0, errFut))
		quick := executor.Submit(bg, exec, futAfter(time.Second, 1, nil))
		firstBad, all := executor.First(slow, bad), executor.All(slow, bad, quick)

		require.Equal(t, 1, futValue(t, executor.First(slow, bad, quick)))
		require.Same(t, errFut, futErr(firstBad))
		require.Equal(t, &executor.InputError{Index: 1, Err: errFut}, futErr(all))
		require.Equal(t, 2*time.Second, time.Since(start))
		futValue(t, executor.AllDone(slow, futResolved("text", nil)))
		require.Equal(t, 3*time.Second, time.Since(start))
		require.Equal(t, []int{3, 1, 3}, futValue(t, executor.All(slow, quick, slow)))
		require.Empty(t, futValue(t, executor.All[int]()))
	})
}

func TestStagesParkNoGoroutine(t *testing.T) {
	futOnAll(t, func(t *testing.T, exec executor.Executor) {
		before := runtime.NumGoroutine()
		input, _ := executor.NewPromise[int]()
		for range 200 {
			executor.All(executor.First(executor.Then(t.Context(), exec, input, futIncrement)))
		}
		require.Less(t, runtime.NumGoroutine(), before+20)
		input.Cancel()
	})
}

func TestStagesDoNotPileUpOnALongLivedInput(t *testing.T) {
	p := newPool(t, 1, 1)
	never, _ := executor.NewPromise[int]()
	before := liveHeap()
	for range 10_000 {
		other, resolve := executor.NewPromise[int]()
		executor.First(never, other)
		resolve(1, nil)
		executor.Then(t.Context(), p, never, futIncrement).Cancel()
	}
	require.Less(t, liveHeap()-before, int64(500<<10))
	runtime.KeepAlive(never)
}

func TestStageChainOfAMillion(t *testing.T) {
	const enough = 40_000 // far more than the stack below could hold
	n := 1_000_000
	if futRace {
		n = enough
	}
	defer debug.SetMaxStack(debug.SetMaxStack(8 << 20))
	p := managed(t, executor.NewFixed(1))
	then := func(f *executor.Future[int]) *executor.Future[int] { return executor.Then(bg, p, f, futIncrement) }
	mend := func(f *executor.Future[int]) *executor.Future[int] {
		return executor.Recover(bg, p, f, func(_ context.Context, err error) (int, error) { return 0, err })
	}
	for name, c := range map[string]struct {
		stage func(*executor.Future[int]) *executor.Future[int]
		n     int
		err   error
		want  int
	}{
		"Then runs": {then, n, nil, n}, "Then is skipped": {then, enough, errFut, 0},
		"Recover runs": {mend, enough, errFut, 0}, "Recover is skipped": {mend, enough, nil, 0},
	} {
		f, resolve := executor.NewPromise[int]()
		for range c.n {
			f = c.stage(f)
		}
		resolve(0, c.err)
		got, err := f.Wait(bg)
		require.Equal(t, c.err, err, name)
		require.Equal(t, c.want, got, name)
	}
}
