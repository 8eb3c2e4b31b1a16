package executor_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestPoolAdmitsToCoreThenQueueThenMax(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 5, queue.of(3), executor.WithName("mail"))
		r.fill()
		require.Equal(t, []int{1, 2, 6, 7, 8}, r.running())
		require.Equal(t, []int{3, 4, 5}, r.queued())

		err := r.submit(bg).answer()
		require.ErrorIs(t, err, executor.ErrRejected)
		require.NotErrorIs(t, err, executor.ErrShutdown)
		require.ErrorContains(t, err, `pool "mail" is running, with 5 of 5 workers (5 active) and 3 of 3 queued`)

		r.finishAll()
		require.Equal(t, []int{1, 2, 6, 7, 8, 3, 4, 5}, r.started.all())
		s := r.Stats()
		require.Equal(t, []int{5, 0, 5, 0}, []int{s.Workers, s.ActiveWorkers, s.LargestWorkers, s.Queued})
		require.Equal(t, []uint64{9, 8, 1}, []uint64{s.Submitted, s.Completed, s.Rejected})
	})
}

func TestPoolStartsCoreWorkersThoughOthersAreIdle(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 3, 5, queue.of(2))
		require.Zero(t, r.workers())
		for _, want := range []int{1, 2, 3, 3} {
			r.add(1)
			r.finishAll()
			require.Equal(t, want, r.workers())
		}
	})
}

func TestPoolWithNoCoreStartsOneWorkerForItsQueue(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 0, 4, queue.of(5))
		r.add(3)
		require.Equal(t, []int{1}, r.running())
		require.Equal(t, []int{2, 3}, r.queued())
	})
}

func TestPoolPrestartsMissingCoreWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 3, 6)
		r.add(1)
		require.Equal(t, 2, r.Prestart())
		require.Zero(t, r.Prestart())
		r.set(executor.WithSize(5, 6))
		require.Equal(t, 3, r.workers())
		require.Equal(t, 2, r.Prestart())
		require.Equal(t, 1, r.Stats().ActiveWorkers)
		r.stopIntake()
		require.Zero(t, r.Prestart())
	})
}

func TestPoolGrowsEagerly(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 3, queue.of(2), executor.WithEagerGrowth(true))
		r.add(2)
		r.finish(2)
		r.add(1)
		require.Equal(t, 2, r.workers(), "an idle worker is used first")
		r.add(3)
		require.Equal(t, []int{1, 3, 4}, r.running())
		require.Equal(t, []int{5, 6}, r.queued())
		require.ErrorIs(t, r.submit(bg).answer(), executor.ErrRejected)

		r.set(executor.WithSize(1, 4))
		require.Equal(t, []int{6}, r.queued())
		r.finishAll()
		r.pass(time.Minute)
		require.Equal(t, 1, r.workers())
	})
}

func TestPoolAcceptsABurstThatFits(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		for _, eager := range []bool{false, true} {
			for _, core := range []int{0, 2, 5} {
				p := newPool(t, core, 5, queue.of(3), executor.WithEagerGrowth(eager))
				for round := range 12 {
					g := newGate(t)
					for range 5 + p.Stats().QueueCapacity {
						require.NoError(t, p.Go(bg, g.wait))
					}
					require.ErrorIs(t, p.Go(bg, nop), executor.ErrRejected)
					g.open()
					require.NoError(t, p.Wait(bg))
					if round%3 == 0 {
						time.Sleep(time.Minute) // the next burst races with the keep-alive
					}
				}
			}
		}
	})
}

func TestPoolHasRoomOnceAFutureResolves(t *testing.T) {
	overQueues(t, handOffQueues, func(t *testing.T, queue rigQueue) {
		p := newPool(t, 1, 1, queue.of(0))
		for i := range 500 {
			got, err := executor.Submit(bg, p, func(context.Context) (int, error) { return i, nil }).Wait(bg)
			require.NoError(t, err)
			require.Equal(t, i, got)
		}
	})
}

func TestPoolRunsOneTaskValueAsOftenAsItIsAccepted(t *testing.T) {
	p := newPool(t, 1, 30, executor.WithQueueCapacity(30))
	var ran atomic.Int64
	task := executor.TaskFunc(func(context.Context) error { ran.Add(1); return nil })
	for range 1000 {
		for errors.Is(p.Execute(bg, task), executor.ErrRejected) {
			runtime.Gosched()
		}
	}
	require.NoError(t, p.Close())
	require.EqualValues(t, 1000, ran.Load())
}

type rigDelayed struct {
	*rigTask
	due time.Time
}

func (task rigDelayed) Due() time.Time { return task.due }

func TestPoolWakesForEachTaskThatFallsDue(t *testing.T) {
	queues := map[string]rigQueue{
		"delay":   holdingQueues["delay"],
		"wrapped": func(n int) executor.BlockingQueue { return rigWrapper{executor.NewDelayQueue(n)} },
	}
	overQueues(t, queues, func(t *testing.T, queue rigQueue) {
		for _, coreTimeout := range []bool{false, true} {
			r := newRig(t, 3, 3, queue.of(9), executor.WithCoreTimeout(coreTimeout))
			r.Prestart()
			for _, hours := range []time.Duration{3, 1, 2} {
				require.NoError(t, r.Execute(bg, rigDelayed{r.newTask(), time.Now().Add(hours * time.Hour)}))
				synctest.Wait() // the pool has set its alarm for that one
			}
			r.pass(time.Hour - 1)
			require.Empty(t, r.running())
			r.pass(1)
			require.Equal(t, []int{2}, r.running())
			r.stopIntake()
			r.pass(2 * time.Hour)
			require.Equal(t, []int{2, 3, 1}, r.started.all())
			r.finishAll()
			require.Equal(t, executor.Terminated, r.Stats().State)
		}
	})
}

func TestPoolIgnoresDueTimesWithoutADelayQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 0, 1, handOffQueues["synchronous"].of(0), whenFull(executor.CallerRuns))
		for range 2 {
			require.NoError(t, r.Execute(bg, rigDelayed{r.newTask(), time.Now().Add(time.Hour)}))
			synctest.Wait()
		}
		require.Equal(t, []int{1}, r.running())
		require.True(t, r.task(2).inline.Load())
	})
}

func TestPoolPassesTheContextOn(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 2, queue.of(2))
		ctx, cancel := context.WithTimeout(context.WithValue(bg, rigKey{}, "value"), time.Hour)
		defer cancel()
		got := *r.submit(ctx).ctx.Load()
		require.Equal(t, "value", got.Value(rigKey{}))
		deadline, _ := got.Deadline()
		require.Equal(t, time.Hour, time.Until(deadline))

		r.finishAll()
		require.NoError(t, got.Err(), "returning does not cancel it")
		other := *r.submit(bg).ctx.Load()
		require.Nil(t, other.Value(rigKey{}))
		<-got.Done()
		require.ErrorIs(t, got.Err(), context.DeadlineExceeded)
		require.NoError(t, other.Err())

		require.ErrorIs(t, r.submit(ctx).answer(), context.DeadlineExceeded)
		require.ErrorIs(t, r.TryExecute(ctx, r.newTask()), context.DeadlineExceeded)
		require.Equal(t, []int{1, 2}, r.started.all())
		require.EqualValues(t, 1, r.Stats().Rejected)
	})
}

func TestPoolRunsAnAcceptedTaskWhoseContextHasEnded(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(2))
		r.add(1)
		ctx, cancel := context.WithCancel(context.WithValue(bg, rigKey{}, "value"))
		late, plain := r.submit(ctx), r.submit(bg)
		cancel()
		r.finish(1)
		require.ErrorIs(t, (*late.ctx.Load()).Err(), context.Canceled)
		r.finish(2)
		require.NoError(t, (*plain.ctx.Load()).Err(), "the worker's last context does not linger")
		require.Nil(t, (*plain.ctx.Load()).Value(rigKey{}))
	})
}

func TestPoolRefusesNilArguments(t *testing.T) {
	p := newPool(t, 1, 1)
	var noCtx context.Context
	task := executor.TaskFunc(nop)
	for _, err := range []error{
		p.Execute(bg, nil), p.Execute(bg, executor.TaskFunc(nil)), p.Go(bg, nil), p.TryExecute(bg, nil),
		executor.Block.Reject(bg, p, nil),
	} {
		assert.EqualError(t, err, "executor: nil task")
	}
	for _, err := range []error{
		p.Execute(noCtx, task), p.TryExecute(noCtx, task), p.Wait(noCtx), p.Shutdown(noCtx), p.AwaitTermination(noCtx),
		executor.CallerRuns.Reject(noCtx, p, task),
	} {
		assert.EqualError(t, err, "executor: nil context")
	}
	require.PanicsWithError(t, "executor: nil task", func() { p.Drop(bg, nil, nil) })
	require.Zero(t, p.RemoveFunc(nil))
	require.Empty(t, executor.WorkerName(noCtx))
	s := p.Stats()
	require.Equal(t, executor.Running, s.State)
	require.Zero(t, s.Submitted)
}

func TestPoolRemovesQueuedTasks(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(4), whenFull(executor.Block))
		r.fill()
		r.submit(bg)
		require.Zero(t, r.remove(1, 6), "one is running, and the other is not accepted")
		require.Equal(t, 2, r.remove(2, 4))
		require.Zero(t, r.remove(2, 4))
		require.Equal(t, []error{executor.ErrDiscarded}, r.task(4).drops.all())
		require.Equal(t, []int{3, 5, 6}, r.queued())
		require.EqualValues(t, 2, r.Stats().Discarded)
		r.finishAll()
		require.Equal(t, []int{1, 3, 5, 6}, r.started.all())
	})
}

func TestPoolRemoveFuncMayUseThePoolAndPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		r.add(1)
		for range 3 {
			require.NoError(t, r.Go(bg, nop)) // not comparable
		}
		require.Panics(t, func() { r.RemoveFunc(func(executor.Task) bool { panic("match") }) })
		seen := 0
		require.Equal(t, 2, r.RemoveFunc(func(executor.Task) bool {
			seen++
			return seen < r.Stats().Queued
		}))
		require.Len(t, r.QueuedTasks(), 1)
	})
}

func TestPoolPresets(t *testing.T) {
	type shape struct {
		core, max, capacity int
		queue, policy       string
	}
	for want, p := range map[shape]*executor.Pool{
		{2, 5, 1024, "linked", "abort"}:       newPool(t, 2, 5),
		{3, 3, 65536, "linked", "block"}:      executor.NewFixed(3),
		{3, 3, 7, "linked", "abort"}:          executor.NewFixed(3, executor.WithQueueCapacity(7), whenFull(executor.Abort)),
		{1, 1, 65536, "linked", "block"}:      executor.NewSingle(),
		{0, 65536, 0, "synchronous", "block"}: executor.NewCached(),
		{2, 50, 0, "synchronous", "abort"}:    executor.NewFastResponse(2, 50),
		{4, 4, 100, "linked", "caller-runs"}:  executor.NewBatch(4, 100),
	} {
		s := managed(t, p).Stats()
		assert.Equal(t, want, shape{s.CoreWorkers, s.MaxWorkers, s.QueueCapacity, s.Queue, s.Policy})
		assert.Equal(t, time.Minute, s.KeepAlive)
		assert.False(t, *p.Config().CoreTimeout)
		assert.Equal(t, "pool", s.Name)
	}
}

func TestPoolPresetsPanicOnBadArguments(t *testing.T) {
	for want, construct := range map[string]func(){
		"max-size: must be at least 1, got 0":                               func() { executor.NewFixed(0) },
		"core-size: must not be negative, got -1":                           func() { executor.NewFixed(-1) },
		"max-size: 2 is less than core-size 3":                              func() { executor.NewFastResponse(3, 2) },
		"queue-capacity: must be at least 1 or unbounded, got 0":            func() { executor.NewBatch(1, 0) },
		"queue-capacity: a synchronous queue has no capacity, got 5":        func() { executor.NewCached(executor.WithQueueCapacity(5)) },
		"max-size: a single-worker pool cannot be resized to core 2, max 2": func() { executor.NewSingle(executor.WithSize(2, 2)) },
	} {
		assert.PanicsWithError(t, "executor: "+want, construct)
	}
}

func TestPoolNeedsAQueueOfItsOwn(t *testing.T) {
	queue := executor.NewLinkedQueue(4)
	require.True(t, queue.Offer(executor.NewItem(bg, executor.TaskFunc(nop))))
	_, err := executor.New(1, 1, executor.WithQueue(queue))
	require.ErrorContains(t, err, "must be empty")
	queue.Poll()
	_, err = executor.New(2, 1, executor.WithQueue(queue))
	require.Error(t, err)
	newPool(t, 1, 1, executor.WithQueue(queue)) // the failures did not claim it
	_, err = executor.New(1, 1, executor.WithQueue(queue))
	require.ErrorContains(t, err, "already in use")
}

func TestPoolSizingHelpers(t *testing.T) {
	cores := runtime.GOMAXPROCS(0)
	require.Equal(t, cores+1, executor.CPUBoundSize())
	require.Equal(t, 2*cores, executor.IOBoundSize())
	require.Equal(t, cores, executor.SizeFor(0, time.Second))
	require.Equal(t, 10*cores, executor.SizeFor(90*time.Millisecond, 10*time.Millisecond))
	require.Equal(t, cores+1, executor.SizeFor(time.Microsecond, time.Second), "rounds up")
	require.Equal(t, 1<<31-1, executor.SizeFor(1<<63-1, 1))
	require.Panics(t, func() { executor.SizeFor(-1, 1) })
	require.Panics(t, func() { executor.SizeFor(1, 0) })
}
