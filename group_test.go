package executor_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// futPeak records how many tasks were between enter and leave at once.
type futPeak struct{ now, most atomic.Int64 }

func (p *futPeak) enter() (leave func()) {
	n := p.now.Add(1)
	for most := p.most.Load(); n > most && !p.most.CompareAndSwap(most, n); most = p.most.Load() {
	}
	return func() { p.now.Add(-1) }
}

// futBreed adds a task that adds two more, to the given depth.
func futBreed(g *executor.Group, depth int, work func()) {
	g.Go(func(context.Context) error {
		if work(); depth > 0 {
			futBreed(g, depth-1, work)
			futBreed(g, depth-1, work)
		}
		return nil
	})
}

func TestGroupWaitsForALateChild(t *testing.T) {
	futOnAll(t, func(t *testing.T, exec executor.Executor) {
		g := executor.NewGroup(bg, exec)
		require.NoError(t, g.Wait())
		var first context.Context
		g.Go(func(ctx context.Context) error { first = ctx; return nil })
		require.NoError(t, g.Wait())
		require.Error(t, first.Err(), "Wait ends the tasks' context")

		g.Go(func(ctx context.Context) error {
			time.Sleep(time.Second)
			g.Go(func(context.Context) error { time.Sleep(time.Second); return errFut })
			return ctx.Err()
		})
		require.Same(t, errFut, g.Wait())
		g.Go(func(context.Context) error { panic("the group has failed") })
		require.Same(t, errFut, g.Wait())
	})
}

func TestGroupFirstErrorCancelsAndWaitsForTheStarted(t *testing.T) {
	for name, outcome := range futOutcomes {
		if name == "value" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
				g := executor.NewGroup(bg, exec)
				var cause error
				g.Go(func(ctx context.Context) error {
					<-ctx.Done()
					time.Sleep(time.Hour)
					cause = context.Cause(ctx)
					return errors.New("a consequence")
				})
				g.Go(func(context.Context) error {
					time.Sleep(time.Second)
					_, err := outcome.end()
					return err
				})
				outcome.check(t, 3, g.Wait())
				outcome.check(t, 3, cause)
			})
		})
	}
}

func TestGroupStartsNothingAfterAnError(t *testing.T) {
	for _, limit := range []int{1, 2, executor.Unbounded} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			futOnPools(t, func(t *testing.T, maker futMaker) {
				g := executor.NewGroup(bg, maker(t, 1, executor.WithQueueCapacity(3)))
				g.SetLimit(limit)
				ran := 0
				for range 10 {
					g.Go(func(context.Context) error { ran++; time.Sleep(time.Second); return errFut })
				}
				require.Same(t, errFut, g.Wait())
				require.Equal(t, 1, ran)
			})
		})
	}
}

func TestGroupPrefersARealError(t *testing.T) {
	ownTimeout := fmt.Errorf("dial: %w", context.DeadlineExceeded)
	for name, c := range map[string]struct {
		timeout     time.Duration
		first, want error
	}{
		"to a cancellation":               {time.Hour, context.Canceled, errFut},
		"to a wrapped cancellation":       {time.Hour, fmt.Errorf("read: %w", context.Canceled), errFut},
		"to the group's deadline":         {time.Millisecond, ownTimeout, errFut},
		"and a task's own timeout is one": {time.Hour, ownTimeout, ownTimeout},
	} {
		runInBubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(bg, c.timeout)
			defer cancel()
			g := executor.NewGroup(ctx, newPool(t, 2, 2))
			g.Go(func(context.Context) error { time.Sleep(time.Second); return c.first })
			g.Go(func(context.Context) error { time.Sleep(time.Minute); return errFut })
			require.Equal(t, c.want, g.Wait())
		})
	}
}

func TestGroupReportsTasksThatNeverRan(t *testing.T) {
	futOnPools(t, func(t *testing.T, maker futMaker) {
		p := maker(t, 1)
		futOccupy(t, p, 1)
		ctx, cancel := context.WithCancel(bg)
		cancelled, stopped := executor.NewGroup(ctx, p), executor.NewGroup(bg, p)
		cancelled.Go(nop)
		stopped.Go(nop)
		cancel()
		require.ErrorIs(t, cancelled.Wait(), context.Canceled)
		p.ShutdownNow()
		require.ErrorIs(t, stopped.Wait(), executor.ErrShutdown)
	})
}

func TestGroupLearnsOfDropsAndFreesItsPlaces(t *testing.T) {
	for name, drop := range map[string]func(*executor.Pool){
		"removal":       func(p *executor.Pool) { p.RemoveFunc(func(executor.Task) bool { return true }) },
		"DiscardOldest": func(p *executor.Pool) { executor.Submit(bg, p, returnOne).Cancel() },
	} {
		runInBubble(t, name, func(t *testing.T) {
			p := newPool(t, 1, 1, executor.WithQueueCapacity(100), executor.WithRejectionHandler(executor.DiscardOldest))
			futOccupy(t, p, 1)
			g := executor.NewGroup(bg, p)
			for range 100 {
				g.Go(func(context.Context) error { panic("it was dropped") })
			}
			require.NoError(t, p.QueuedTasks()[0].Run(bg), "only the pool can run it")
			drop(p)
			require.ErrorIs(t, g.Wait(), executor.ErrDiscarded)
			require.Zero(t, p.Stats().Queued)
		})
	}
}

func TestGroupLimit(t *testing.T) {
	futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
		g := executor.NewGroup(bg, exec)
		g.SetLimit(3)
		var peak futPeak
		work := func() { defer peak.enter()(); time.Sleep(time.Second) }
		start := time.Now()
		for range 9 {
			futBreed(g, 0, work)
		}
		require.Equal(t, 2*time.Second, time.Since(start), "an outsider waits for the limit")
		futBreed(g, 4, work)
		require.NoError(t, g.Wait())
		require.EqualValues(t, 3, peak.most.Load())

		g.SetLimit(1)
		futBreed(g, 0, work)
		time.AfterFunc(time.Millisecond, func() { g.SetLimit(executor.Unbounded) })
		start = time.Now()
		futBreed(g, 0, work)
		require.Equal(t, time.Millisecond, time.Since(start), "raising the limit releases it")
		require.NoError(t, g.Wait())
	})
}

func TestGroupTasksNeverWaitToAddTasks(t *testing.T) {
	breed := func(t *testing.T, exec executor.Executor) {
		for _, limit := range []int{1, 3, executor.Unbounded} {
			g := executor.NewGroup(bg, exec)
			g.SetLimit(limit)
			var ran atomic.Int32
			futBreed(g, 6, func() { ran.Add(1) })
			require.NoError(t, g.Wait())
			require.EqualValues(t, 127, ran.Load())
		}
	}
	futOnPools(t, func(t *testing.T, maker futMaker) {
		breed(t, maker(t, 1, executor.WithQueueCapacity(1)))
		breed(t, maker(t, 1, executor.WithQueueCapacity(1), executor.WithRejectionHandler(executor.CallerRuns)))
	})
	runInBubble(t, "inline", func(t *testing.T) { breed(t, futInline) })
	runInBubble(t, "spawner", func(t *testing.T) { breed(t, futSpawner) })
	runInBubble(t, "a handler runs them elsewhere", func(t *testing.T) {
		p := newPool(t, 1, 1, executor.WithQueueCapacity(1), executor.WithRejectionHandler(executor.RejectionHandlerFunc(
			func(ctx context.Context, _ *executor.Pool, task executor.Task) error { return futSpawner(ctx, task) })))
		futOccupy(t, p, 2)
		breed(t, p)
	})
}

func TestGroupForgetsFinishedTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := executor.NewGroup(bg, managed(t, executor.NewFixed(2, executor.WithQueueCapacity(64))))
		slow := newGate(t)
		g.Go(slow.wait)
		before := liveHeap()
		for range 40_000 {
			g.Go(nop)
		}
		require.Less(t, liveHeap()-before, int64(2<<20))
		slow.open()
		require.NoError(t, g.Wait())
	})
}

// A long batch is counted late, and a limit or a cancellation must still see all of it.
func TestGroupAccountsForALongBatch(t *testing.T) {
	queued := func(t *testing.T, ctx context.Context, task func(context.Context) error) (*executor.Pool, *executor.Group) {
		p := newPool(t, 1, 1)
		g := executor.NewGroup(ctx, p)
		for range 100 {
			g.Go(task)
		}
		synctest.Wait()
		return p, g
	}
	runInBubble(t, "limit", func(t *testing.T) {
		_, g := queued(t, bg, func(context.Context) error { time.Sleep(time.Second); return nil })
		start := time.Now()
		g.SetLimit(91)
		g.Go(nop)
		require.Equal(t, 10*time.Second, time.Since(start))
		require.NoError(t, g.Wait())
		require.Equal(t, 100*time.Second, time.Since(start))
	})
	runInBubble(t, "cancellation", func(t *testing.T) {
		ctx, cancel := context.WithCancel(bg)
		first := newGate(t)
		p, g := queued(t, ctx, func(context.Context) error { return first.wait(bg) })
		cancel()
		synctest.Wait()
		g.Go(nop)
		require.Zero(t, p.Stats().Queued)
		require.EqualValues(t, 99, p.Stats().Discarded)
		first.open()
		require.ErrorIs(t, g.Wait(), context.Canceled)
	})
}
