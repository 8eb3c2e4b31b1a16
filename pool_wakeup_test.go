package executor_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// These tests force the interleavings that the wake-up and keep-alive protocols exist for.

// A slowPoll is a queue that holds up one call of Poll, and lets a test act when Offer fails.
type slowPoll struct {
	rigWrapper
	hold   atomic.Pointer[gate]
	polled chan struct{} // closed once the call that was held has taken its item
	onFull func()
}

func (q *slowPoll) Poll() (executor.Item, bool) {
	if g := q.hold.Swap(nil); g != nil {
		<-g.opened
		defer close(q.polled)
	}
	return q.rigWrapper.Poll()
}

func (q *slowPoll) Offer(it executor.Item) bool {
	ok := q.rigWrapper.Offer(it)
	if !ok && q.onFull != nil {
		q.onFull()
	}
	return ok
}

func TestPoolGivesASubmitterThePlaceThatFreesUpAsItBlocks(t *testing.T) {
	for name, duringItsLastTry := range map[string]bool{"during its last try": true, "after it": false} {
		runInBubble(t, name, func(t *testing.T) {
			queue := &slowPoll{rigWrapper: rigWrapper{executor.NewLinkedQueue(1)}, polled: make(chan struct{})}
			r := newRig(t, 1, 1, executor.WithQueue(queue))
			r.fill()
			poll := newGate(t)
			queue.hold.Store(poll)
			r.finish(1) // the worker has seen nobody in line, and is about to take task 2
			if duringItsLastTry {
				queue.onFull = func() {
					poll.open()
					<-queue.polled
					yieldTimes(1000)
				}
			}
			admitted := pendingCall(func(ctx context.Context) error { return executor.Block.Reject(ctx, r.Pool, r.newTask()) })
			poll.open()
			require.NoError(t, admitted())
			require.Equal(t, []int{3}, r.queued())
		})
	}
}

func TestPoolRunsATaskThatWaitsForASlowFactoryBeforeLaterOnes(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 2, queue.of(2))
		r.add(1)
		r.set(executor.WithWorkerFactory(stuckFactory()))
		r.add(3)
		r.finishAll()
		require.Equal(t, idsTo(1, 4), r.started.all())
	})
}

// Extra workers start each other, so the chain must not break once the submitter has gone.
func TestPoolStartsAWorkerForEachTaskOfABurst(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		const n = 50
		r := newRig(t, 1, n, queue.of(1))
		r.add(1)
		for range n - 1 + r.Stats().QueueCapacity {
			require.NoError(t, r.Execute(bg, r.newTask()))
		}
		synctest.Wait()
		require.Len(t, r.running(), n)
	})
}

func TestPoolRetiresNoWorkerThatAQueuedTaskNeeds(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		for range 20 {
			r := newRig(t, 0, 3, queue.of(3))
			r.fill()
			r.finishAll()
			for range 3 {
				require.NoError(t, r.Execute(bg, r.newTask()))
			}
			r.set(executor.WithKeepAlive(0)) // before the workers have woken each other
			require.Len(t, r.running(), 3)
		}
	})
}

func TestPoolRetiresASparedWorkerWhoseTaskAnotherTook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 100 {
			r := newRig(t, 0, 3, executor.WithQueueCapacity(2))
			r.fill()
			r.finish(1, 2, 3, 4)
			for range 2 {
				require.NoError(t, r.Execute(bg, r.newTask()))
			}
			require.NoError(t, r.Reconfigure(executor.WithKeepAlive(0)))
			r.finish(5)
			require.Equal(t, []int{6, 7}, r.running())
			require.Equal(t, 2, r.workers())
		}
	})
}

func TestPoolShrinksAfterABurstThatLeftACoreWorkerAsleep(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 8, 16, queue.of(16), executor.WithEagerGrowth(true))
		r.Prestart()
		for range 20 {
			synctest.Wait()
			for range 16 {
				require.NoError(t, r.Go(bg, nop))
			}
			r.pass(time.Minute)
			require.Equal(t, 8, r.workers())
		}
	})
}

// countWorkers returns a factory, and the numbers of workers that it has opened and closed.
func countWorkers() (factory executor.Option, opened, closed *atomic.Int64) {
	opened, closed = new(atomic.Int64), new(atomic.Int64)
	return executor.WithWorkerFactory(&executor.WorkerLocal[int64]{
		Open:  func(context.Context, executor.WorkerID) (int64, error) { return opened.Add(1), nil },
		Close: func(int64) error { closed.Add(1); return nil },
	}), opened, closed
}

func TestPoolKeepsItsWorkerAfterShutdownForATaskNotYetDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		factory, opened, _ := countWorkers()
		r := newRig(t, 1, 1, holdingQueues["delay"].of(1), factory)
		r.Prestart()
		require.NoError(t, r.Execute(bg, rigDelayed{r.newTask(), time.Now().Add(time.Hour)}))
		r.stopIntake()
		r.pass(time.Hour)
		require.Equal(t, []int{1}, r.running())
		require.EqualValues(t, 1, opened.Load())
	})
}

func TestPoolReplacesNoWorkerThatItHasNoUseFor(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"shut down":   (*rig).stopIntake,
		"max lowered": func(r *rig) { r.set(executor.WithSize(1, 1)) },
	} {
		runInBubble(t, name, func(t *testing.T) {
			factory, opened, _ := countWorkers()
			r := newRig(t, 2, 2, factory)
			g := newGate(t)
			r.add(1)
			insideTask(t, r.Pool, func(context.Context) { <-g.opened; runtime.Goexit() })
			change(r)
			g.open()
			synctest.Wait()
			require.EqualValues(t, 2, opened.Load())
		})
	}
}

func TestPoolShowsNoRunningTaskWhileAnExitedWorkerCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, executor.WithWorkerFactory(&executor.WorkerLocal[int]{
			Open:  func(context.Context, executor.WorkerID) (int, error) { return 0, nil },
			Close: func(int) error { time.Sleep(time.Hour); return nil },
		}))
		insideTask(t, r.Pool, func(context.Context) { runtime.Goexit() })
		r.pass(time.Minute)
		require.Zero(t, r.Stats().LongestRunning)
	})
}

func TestPoolRetiresAnIdleStandInWhenTheJoinEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		factory, opened, closed := countWorkers()
		p := managed(t, executor.NewWorkStealing(1, factory))
		g := newGate(t)
		promise, resolve := executor.NewPromise[int]()
		require.NoError(t, p.Go(bg, func(ctx context.Context) error {
			_, err := promise.Wait(ctx)
			<-g.opened
			return err
		}))
		require.NoError(t, p.Go(bg, nop))
		synctest.Wait()
		resolve(0, nil)
		synctest.Wait()
		require.Equal(t, []int64{2, 1}, []int64{opened.Load(), closed.Load()})
	})
}

// strayContext returns the context of a fork that another goroutine goes on running, until g opens, after
// the task that made it has returned.
func strayContext(t *testing.T, p *executor.StealingPool, g *gate) (stray context.Context) {
	require.NoError(t, p.Go(bg, func(ctx context.Context) error {
		started := make(chan struct{})
		fork := executor.Submit(ctx, p, func(ctx context.Context) (int, error) {
			stray = context.WithoutCancel(ctx)
			close(started)
			return 0, g.wait(ctx)
		})
		go fork.Wait(ctx) //nolint:errcheck // it is here to run the fork
		<-started
		return nil
	}))
	synctest.Wait()
	return stray
}

func TestPoolTakesAStrayForksTasksInTurnUntilItStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := &rigOwnQueue{capacity: 1}
		p := managed(t, executor.NewWorkStealing(1, executor.WithQueue(queue)))
		g := newGate(t)
		stray := strayContext(t, p, g)
		require.NoError(t, p.Go(bg, g.wait))
		synctest.Wait()
		for id := 1; id <= 3; id++ {
			if id == 3 {
				require.NoError(t, queue.SetCap(2)) // room that is due to task 2, which is in the line
			}
			require.NoError(t, p.Execute(stray, &rigTask{id: id}))
		}
		require.Equal(t, []int{1, 2, 3}, rigIDs(p.ShutdownNow()))
		require.ErrorIs(t, p.Go(stray, nop), executor.ErrShutdown)
	})
}

func TestDelayQueueWakesEachOfItsTakersInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, start := executor.NewDelayQueue(2), time.Now()
		var took recorder[time.Duration]
		for _, delay := range []time.Duration{time.Hour, 2 * time.Hour} {
			require.True(t, queue.Offer(executor.NewItem(bg, rigDelayed{due: start.Add(delay)})))
			go func() {
				if _, err := queue.Take(t.Context()); err == nil {
					took.add(time.Since(start))
				}
			}()
		}
		time.Sleep(3 * time.Hour)
		require.Equal(t, []time.Duration{time.Hour, 2 * time.Hour}, took.all())
	})
}
