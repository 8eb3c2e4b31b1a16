package executor_test

import (
	"context"
	"math"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func futRecord[T any](r *recorder[T], v T) func(context.Context) error {
	return func(context.Context) error { r.add(v); return nil }
}

func TestKeyedIsSerialWithinAKeyAndParallelAcross(t *testing.T) {
	futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
		k := executor.NewKeyed[int](exec, executor.Unbounded)
		var seen [4][]int // unguarded, so that the race detector checks the hand-over too
		for i := range 20 {
			for key := range seen {
				require.NoError(t, k.Go(bg, key, func(context.Context) error {
					time.Sleep(time.Second)
					switch seen[key] = append(seen[key], i); i {
					case 3:
						return errFut
					case 5:
						runtime.Goexit()
					}
					return nil
				}))
			}
		}
		start := time.Now()
		for key := range seen {
			futValue(t, executor.Submit(bg, k.For(key), returnOne))
			require.Equal(t, slices.Collect(futCount(20)), seen[key])
		}
		require.Equal(t, 20*time.Second, time.Since(start))
	})
}

func TestKeyedOnAnInlineExecutorThatReturnsTheTasksError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := executor.NewKeyed[int](futInline, 5)
		var ran recorder[int]
		var peak futPeak
		require.Same(t, errFut, k.Go(bg, 0, func(context.Context) error {
			for i := range 3 {
				require.NoError(t, k.Go(bg, 0, func(context.Context) error {
					defer peak.enter()()
					time.Sleep(time.Second)
					ran.add(i)
					return nil
				}))
			}
			return errFut
		}))
		time.Sleep(time.Minute)
		require.Equal(t, []int{0, 1, 2}, ran.all())
		require.EqualValues(t, 1, peak.most.Load())
	})
}

func TestKeyedLetsNoKeyHoldUpAnother(t *testing.T) {
	futOnPools(t, func(t *testing.T, maker futMaker) {
		p := maker(t, 2)
		k := executor.NewKeyed[string](p, 100)
		slow, start := newGate(t), futOccupy(t, p, 1)
		for range 100 {
			require.NoError(t, k.Go(bg, "slow", slow.wait))
		}
		synctest.Wait()
		var order recorder[string]
		for _, key := range []string{"a", "a", "a", "b", "b", "c"} {
			require.NoError(t, k.Go(bg, key, futRecord(&order, key)))
		}
		start.open()
		synctest.Wait()
		require.Len(t, order.all(), 6)
		require.Equal(t, []string{"a", "b", "c"}, order.all()[:3], "a busy key goes to the back")
	})
}

func TestKeyedBoundsWhatWaits(t *testing.T) {
	for policy, c := range map[executor.Policy]struct {
		err error
		ran []int
	}{
		executor.Abort:         {executor.ErrRejected, []int{0, 1}},
		executor.Discard:       {nil, []int{0, 1}},
		executor.DiscardOldest: {nil, []int{1, 2}},
		executor.Block:         {nil, []int{0, 1, 2}},
		executor.CallerRuns:    {nil, []int{0, 1, 2}},
	} {
		runInBubble(t, policy.String(), func(t *testing.T) {
			p := newPool(t, 2, 2, executor.WithRejectionHandler(policy))
			k := executor.NewKeyed[int](p, 2)
			require.NoError(t, k.Go(bg, 0, func(context.Context) error { time.Sleep(time.Second); return nil }))
			var ran recorder[int]
			start := time.Now()
			require.NoError(t, k.Go(bg, 0, futRecord(&ran, 0)))
			require.NoError(t, k.Go(bg, 0, futRecord(&ran, 1)))
			require.ErrorIs(t, k.Go(bg, 0, futRecord(&ran, 2)), c.err)
			require.Equal(t, len(c.ran) == 3, time.Since(start) > 0)
			require.NoError(t, p.Wait(bg))
			require.Equal(t, c.ran, ran.all())
		})
	}
}

func TestKeyedBlockedSubmitter(t *testing.T) {
	for ending, want := range map[string]error{
		"deadline": context.DeadlineExceeded, "shutdown": executor.ErrShutdown, "a cancellation makes room": nil,
	} {
		runInBubble(t, ending, func(t *testing.T) {
			p := managed(t, executor.NewFixed(1))
			k := executor.NewKeyed[int](p, 1)
			require.NoError(t, k.Go(bg, 0, newGate(t).wait))
			waiting := executor.Submit(bg, k.For(0), returnOne)
			ctx, cancel := context.WithTimeout(bg, time.Minute)
			defer cancel()
			time.AfterFunc(time.Second, func() {
				if want == nil {
					waiting.Cancel()
				} else if ending == "shutdown" {
					_ = p.Shutdown(ctx)
				}
			})
			require.ErrorIs(t, k.Go(ctx, 0, nop), want)
		})
	}
}

func TestKeyedTaskMayAddToItsOwnFullKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := managed(t, executor.NewSingle())
		k := executor.NewKeyed[int](p, 1)
		var ran recorder[int]
		require.NoError(t, k.Go(bg, 0, func(ctx context.Context) error {
			for i := range 5 {
				require.NoError(t, k.Go(ctx, 0, futRecord(&ran, i)))
			}
			return nil
		}))
		require.NoError(t, p.Wait(bg))
		require.Equal(t, []int{0, 1, 2, 3, 4}, ran.all())
	})
}

func TestKeyedShutdown(t *testing.T) {
	for _, now := range []bool{false, true} {
		futOnPools(t, func(t *testing.T, maker futMaker) {
			p := maker(t, 1, executor.WithQueueCapacity(1), executor.WithRejectionHandler(executor.Abort))
			if _, ok := p.(futDecorator); ok {
				t.Skip("a decorator's lifecycle is hidden")
			}
			k := executor.NewKeyed[int](p, 10)
			first := newGate(t)
			require.NoError(t, k.Go(bg, 0, first.wait))
			synctest.Wait()
			var ran recorder[int]
			require.NoError(t, p.Go(bg, futRecord(&ran, 0))) // fills the queue
			require.NoError(t, k.Go(bg, 0, futRecord(&ran, 1)))
			last := executor.Submit(bg, k.For(0), returnOne)
			if now {
				require.Len(t, p.ShutdownNow(), 3)
				require.ErrorIs(t, futErr(last), executor.ErrShutdown)
			}
			go p.Close()
			synctest.Wait()
			require.ErrorIs(t, k.Go(bg, 0, nop), executor.ErrShutdown)
			require.ErrorIs(t, k.Go(bg, 1, nop), executor.ErrShutdown)
			first.open()
			require.NoError(t, p.Close())
			require.EqualValues(t, 2, p.Stats().Rejected)
			if !now {
				require.Equal(t, []int{0, 1}, ran.all())
				require.Equal(t, 1, futValue(t, last))
			}
		})
	}
}

func TestKeyedRunsWhatWaitedBehindATaskRefusedAtShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, 1, executor.WithQueueCapacity(1), executor.WithRejectionHandler(executor.RejectionHandlerFunc(
			func(context.Context, *executor.Pool, executor.Task) error { time.Sleep(time.Hour); return errFut })))
		k := executor.NewKeyed[int](p, 1)
		busy := futOccupy(t, p, 2)
		go func() { _ = k.Go(bg, 0, nop) }()
		synctest.Wait()
		accepted := executor.Submit(bg, k.For(0), returnOne)
		busy.open()
		require.NoError(t, p.Close())
		require.Equal(t, 1, futValue(t, accepted))
	})
}

func TestKeyedOutlivesWhatAHandlerDoes(t *testing.T) {
	type handler = executor.RejectionHandlerFunc
	for name, h := range map[string]executor.RejectionHandler{
		"runs":   handler(func(ctx context.Context, _ *executor.Pool, task executor.Task) error { return task.Run(ctx) }),
		"stores": handler(func(context.Context, *executor.Pool, executor.Task) error { return nil }),
		"drops": handler(func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			p.Drop(ctx, task, nil)
			return nil
		}),
		"retries": executor.Retry(1, time.Minute, executor.Abort),
		"blocks":  executor.Retry(1, 0, executor.Block),
	} {
		runInBubble(t, name, func(t *testing.T) {
			p := newPool(t, 2, 2, executor.WithQueueCapacity(1), executor.WithRejectionHandler(h))
			k := executor.NewKeyed[int](p, 1)
			time.AfterFunc(time.Second, futOccupy(t, p, 3).open)
			var peak futPeak
			work := func(context.Context) (int, error) { defer peak.enter()(); time.Sleep(time.Hour); return 0, nil }
			require.NoError(t, k.Go(bg, 0, func(ctx context.Context) error { _, err := work(ctx); return err }))
			time.Sleep(time.Minute)
			futValue(t, executor.Submit(bg, k.For(0), work))
			require.EqualValues(t, 1, peak.most.Load())
		})
	}
}

func TestKeyedKeepsNothingForIdleKeysOrCancelledFutures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := managed(t, executor.NewFixed(1))
		k := executor.NewKeyed[int](p, executor.Unbounded)
		before := liveHeap()
		busy := futOccupy(t, p, 1)
		for i := range 20_000 {
			require.NoError(t, k.Go(bg, i/2, nop))
		}
		busy.open()
		require.NoError(t, p.Wait(bg))
		require.NoError(t, k.Go(bg, 0, newGate(t).wait))
		for range 5000 {
			executor.Submit(bg, k.For(0), returnOne).Cancel()
		}
		require.Less(t, liveHeap()-before, int64(200<<10))
		require.EqualValues(t, 5000, p.Stats().Discarded)
		runtime.KeepAlive(k)
	})
}

func TestKeyedRefusesNaN(t *testing.T) {
	require.ErrorContains(t, executor.NewKeyed[float64](futInline, 1).Go(bg, math.NaN(), nop), "not equal to itself")
}
