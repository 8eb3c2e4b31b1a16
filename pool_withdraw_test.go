package executor_test

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// manyWaiting is enough waiting tasks that the pool leaves a few withdrawn ones in place.
const manyWaiting = 40

// futures submits n tasks of the rig through Submit.
func (r *rig) futures(ctx context.Context, n int) (futures []*executor.Future[int]) {
	for range n {
		task := r.newTask()
		futures = append(futures, executor.Submit(ctx, r.Pool, func(ctx context.Context) (int, error) { return task.id, task.Run(ctx) }))
	}
	return futures
}

func TestPoolCountsItsQueuePastCancelledFutures(t *testing.T) {
	for name, passThem := range map[string]func(*rig){
		"a worker passes them": func(r *rig) { r.finish(1) },
		"DiscardOldest passes them": func(r *rig) {
			r.set(executor.WithQueueCapacity(manyWaiting-2), whenFull(executor.DiscardOldest))
			r.add(1)
			r.set(executor.WithQueueCapacity(manyWaiting))
			require.Equal(r.t, 1, r.RemoveFunc(func(task executor.Task) bool { return task == executor.Task(r.tasks[len(r.tasks)-1]) }))
		},
	} {
		runInBubble(t, name, func(t *testing.T) {
			r := newRig(t, 1, 1, executor.WithQueueCapacity(manyWaiting))
			r.add(1)
			for _, f := range r.futures(bg, manyWaiting)[:2] {
				require.True(t, f.Cancel())
			}
			passThem(r)
			require.Equal(t, manyWaiting-3, r.Stats().Queued)
			r.add(3)
			require.ErrorIs(t, r.TryExecute(bg, r.newTask()), executor.ErrRejected)
		})
	}
}

func TestPoolGivesACancelledFuturesPlaceToABlockedSubmitter(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(manyWaiting), whenFull(executor.Block))
		r.add(1)
		futures := r.futures(bg, manyWaiting)
		blocked := r.submit(bg)
		require.True(t, futures[5].Cancel())
		synctest.Wait()
		require.NoError(t, blocked.answer())
	})
}

// futuresForExtraWorkers returns a pool with no queue and one busy worker, whose factory makes no other.
func futuresForExtraWorkers(t *testing.T) (*rig, []*executor.Future[int]) {
	r := newRig(t, 0, 1+manyWaiting, handOffQueues["synchronous"].of(0))
	r.add(1)
	r.set(executor.WithWorkerFactory(failingFactory()))
	defer synctest.Wait()
	return r, r.futures(bg, manyWaiting)
}

func TestPoolCountsTasksForExtraWorkersPastACancelledFuture(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, futures := futuresForExtraWorkers(t)
		require.True(t, futures[0].Cancel())
		r.finish(1)
		s := r.Stats()
		require.Equal(t, []int{3}, r.running())
		require.Equal(t, []int{0, manyWaiting - 2}, []int{s.Queued, s.Blocked})
	})
}

func TestPoolLetsGoOfACancelledFutureThatAWorkerPassedLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		r.add(manyWaiting)
		cancelled := func() weak.Pointer[[64]byte] {
			payload := new([64]byte)
			require.True(t, r.futures(context.WithValue(bg, rigKey{}, payload), 1)[0].Cancel())
			return weak.Make(payload)
		}()
		r.finishAll()
		liveHeap()
		require.Nil(t, cancelled.Value())
	})
}

func TestPoolLetsGoOfFuturesCancelledWhileTheFactoryFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := futuresForExtraWorkers(t)
		r.set(executor.WithSize(0, 2+manyWaiting))
		var payloads []weak.Pointer[[64]byte]
		for range 10 * manyWaiting {
			payload := new([64]byte)
			payloads = append(payloads, weak.Make(payload))
			require.True(t, r.futures(context.WithValue(bg, rigKey{}, payload), 1)[0].Cancel())
		}
		liveHeap()
		held := slices.DeleteFunc(payloads, func(p weak.Pointer[[64]byte]) bool { return p.Value() == nil })
		require.LessOrEqual(t, len(held), manyWaiting, "no more than there are tasks waiting")
	})
}

func TestPoolForgetsFuturesCancelledOutsideItsQueue(t *testing.T) {
	for name, submit := range map[string]func(*testing.T) (*rig, []*executor.Future[int]){
		"in the line": func(t *testing.T) (r *rig, futures []*executor.Future[int]) {
			r = newRig(t, 1, 1, handOffQueues["synchronous"].of(0), whenFull(executor.Block))
			insideTask(t, r.Pool, func(ctx context.Context) {
				futures = r.futures(ctx, manyWaiting)
				<-r.ended.opened
			})
			return r, futures
		},
		"waiting for the factory": func(t *testing.T) (*rig, []*executor.Future[int]) {
			r := newRig(t, manyWaiting, manyWaiting, executor.WithWorkerFactory(failingFactory()))
			defer synctest.Wait()
			return r, r.futures(bg, manyWaiting)
		},
		"waiting for an extra worker": futuresForExtraWorkers,
	} {
		runInBubble(t, name, func(t *testing.T) {
			r, futures := submit(t)
			futures[1], futures[9] = futures[9], futures[1] // not only from the front
			for i, f := range futures {
				require.True(t, f.Cancel())
				require.Equal(t, manyWaiting-1-i, r.Stats().Blocked)
				require.Len(t, r.QueuedTasks(), manyWaiting-1-i)
			}
		})
	}
}

func TestPoolLetsGoOfSubmittersThatLeftTheLine(t *testing.T) {
	for name, stay := range map[string]int{"all leave": 0, "the last few leave": manyWaiting - 3} {
		runInBubble(t, name, func(t *testing.T) {
			r := newRig(t, 1, 1, handOffQueues["synchronous"].of(0), whenFull(executor.Block))
			r.fill()
			for range stay {
				r.submit(bg)
			}
			ctx, cancel := context.WithCancel(bg)
			var payloads []weak.Pointer[[64]byte]
			for range manyWaiting - stay {
				payload := new([64]byte)
				payloads = append(payloads, weak.Make(payload))
				go r.Go(ctx, func(context.Context) error { payload[0]++; return nil }) //nolint:errcheck // it is cancelled
			}
			synctest.Wait()
			cancel()
			synctest.Wait()
			require.Equal(t, stay, r.Stats().Blocked)
			r.finishAll()
			liveHeap()
			require.False(t, slices.ContainsFunc(payloads, func(p weak.Pointer[[64]byte]) bool { return p.Value() != nil }))
			r.add(1)
		})
	}
}

func TestPoolResolvesAFutureWhateverItsWorkerDoesNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		first := r.futures(bg, 1)[0]
		r.add(1)
		r.finish(1)
		_, err := first.Wait(bg)
		require.NoError(t, err, "it runs a long task")

		exited := executor.Submit(bg, r.Pool, func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
		r.finish(2)
		_, err = exited.Wait(bg)
		require.ErrorContains(t, err, "Goexit")
	})
}
