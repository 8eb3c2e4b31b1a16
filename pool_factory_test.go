package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// rigFactory is a factory that only calls open.
func rigFactory(open func(context.Context, executor.WorkerID) error) executor.WorkerFactory {
	return executor.WorkerFactoryFunc(func(ctx context.Context, id executor.WorkerID) (executor.Worker, error) {
		return executor.Worker{}, open(ctx, id)
	})
}

func failingFactory() executor.WorkerFactory {
	return rigFactory(func(context.Context, executor.WorkerID) error { return errRig })
}

// stuckFactory makes no worker until ShutdownNow.
func stuckFactory() executor.WorkerFactory {
	return rigFactory(func(ctx context.Context, _ executor.WorkerID) error {
		<-ctx.Done()
		return nil
	})
}

func TestPoolNamesAndLabelsItsWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 2, 2, executor.WithName("mail"))
		first := *r.submit(bg).ctx.Load()
		r.set(executor.WithWorkerFactory(executor.WorkerFactoryFunc(func(_ context.Context, id executor.WorkerID) (executor.Worker, error) {
			return executor.Worker{Name: fmt.Sprint("smtp-", id.Number), Context: context.WithValue(bg, rigKey{}, id.Pool)}, nil
		})))
		second := *r.submit(bg).ctx.Load()
		require.Nil(t, first.Value(rigKey{}))
		require.Equal(t, "mail", second.Value(rigKey{}))
		require.Empty(t, executor.WorkerName(bg))

		var profile strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		for name, ctx := range map[string]context.Context{"mail-worker-1": first, "smtp-2": second} {
			require.Equal(t, name, executor.WorkerName(ctx))
			label, _ := pprof.Label(ctx, "worker")
			require.Equal(t, name, label)
			require.Contains(t, profile.String(), fmt.Sprintf(`{"pool":"mail", "worker":%q}`, name))
		}
	})
}

func TestPoolWorkerLocalBelongsToOneWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var closed recorder[int]
		local := &executor.WorkerLocal[int]{
			Open:  func(_ context.Context, id executor.WorkerID) (int, error) { return id.Number, nil },
			Close: func(n int) error { closed.add(n); return nil },
		}
		r := newRig(t, 1, 2, executor.WithWorkerFactory(local), handOffQueues["synchronous"].of(0), whenFull(executor.CallerRuns))
		valueIn := func(ctx context.Context) string { return fmt.Sprint(local.Get(ctx)) }
		parent := *r.submit(bg).ctx.Load()
		child := *r.submit(context.WithValue(parent, rigKey{}, "derived")).ctx.Load()
		require.Equal(t, []string{"1 true", "2 true", "0 false"}, []string{valueIn(parent), valueIn(child), valueIn(bg)})
		var inline string
		require.NoError(t, r.Go(parent, func(ctx context.Context) error { inline = valueIn(ctx); return nil }))
		require.Equal(t, "0 false", inline)

		r.finish(2, 1)
		r.pass(time.Minute)
		require.Equal(t, []int{2}, closed.all())
		require.NoError(t, r.Go(bg, func(context.Context) error { rigCrashes["Goexit"](); return nil }))
		synctest.Wait()
		require.NoError(t, r.Close())
		require.Equal(t, []int{2, 1, 3}, closed.all())
	})
}

func TestPoolReportsAWorkerThatFailsToClose(t *testing.T) {
	for name, crash := range map[string]func(){"planned failure": func() {}, "panic": rigCrashes["panic"], "Goexit": rigCrashes["Goexit"]} {
		runInBubble(t, name, func(t *testing.T) {
			r := newRig(t, 1, 1, executor.WithWorkerFactory(&executor.WorkerLocal[int]{
				Open:  func(context.Context, executor.WorkerID) (int, error) { return 0, nil },
				Close: func(int) error { crash(); return errRig },
			}))
			r.Prestart()
			require.NoError(t, r.Close())
			require.Len(t, r.failures.all(), 1)
			require.ErrorContains(t, r.failures.all()[0], name)
		})
	}
}

func TestPoolRetriesAFailedFactoryWithBackOff(t *testing.T) {
	for name, crash := range map[string]func(){"planned failure": func() {}, "panic": rigCrashes["panic"], "Goexit": rigCrashes["Goexit"]} {
		t.Run(name, func(t *testing.T) {
			overAllQueues(t, func(t *testing.T, queue rigQueue) {
				var pauses []int64
				last, failures := time.Now(), 11
				r := newRig(t, 0, 1, queue.of(1), executor.WithWorkerFactory(rigFactory(func(context.Context, executor.WorkerID) error {
					pauses, last = append(pauses, time.Since(last).Milliseconds()), time.Now()
					if failures--; failures < 0 {
						return nil
					}
					crash()
					return errRig
				})))
				run := func() {
					require.NoError(t, errors.Join(r.Go(bg, nop), r.Wait(bg)))
				}
				run()
				require.Equal(t, []int64{0, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5000, 5000}, pauses)
				require.Len(t, r.failures.all(), 11)
				require.ErrorContains(t, r.failures.all()[0], "setting up pool-worker-1: ")
				require.ErrorContains(t, r.failures.all()[0], name)

				r.pass(time.Minute)
				pauses, last, failures = nil, time.Now(), 1
				run()
				require.Equal(t, []int64{0, 10}, pauses, "a success resets the pause")
				require.EqualValues(t, 2, r.Stats().Completed)
			})
		})
	}
}

func TestPoolKeepsTasksWhileItsFactoryFails(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 2, queue.of(2), executor.WithWorkerFactory(failingFactory()))
		r.fill()
		require.ErrorIs(t, r.submit(bg).answer(), executor.ErrRejected)
		r.stopIntake()
		r.pass(time.Minute)
		require.Equal(t, []int{1, 2, 3, 4}, r.queued())
		require.Equal(t, 1, r.remove(1))

		r.set(executor.WithWorkerFactory(rigFactory(func(context.Context, executor.WorkerID) error { return nil })))
		require.Equal(t, []int{2, 3}, r.running(), "a new factory is tried at once")
	})
}

func TestPoolOfOneKeepsItsOrderWhileItsFactoryFails(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(2), executor.WithWorkerFactory(failingFactory()))
		r.fill()
		require.Equal(t, 1, r.remove(1)) // leaves a full queue, and no task for the worker
		r.add(1)
		require.ErrorIs(t, r.submit(bg).answer(), executor.ErrRejected)
		r.set(executor.WithWorkerFactory(rigFactory(func(context.Context, executor.WorkerID) error { return nil })))
		r.finishAll()
		require.Equal(t, []int{2, 3, 4}, r.started.all())
	})
}

func TestPoolRetriesNoFactoryWithoutWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, executor.WithWorkerFactory(failingFactory()))
		r.Prestart()
		r.pass(time.Hour)
		require.Len(t, r.failures.all(), 1)
		r.add(2)
		require.Equal(t, []int{1, 2}, rigIDs(r.ShutdownNow()))
	})
}

func TestPoolRunsOnTheWorkersThatItHas(t *testing.T) {
	for name, open := range map[string]func(context.Context) error{
		"the others fail": func(context.Context) error { return errRig },
		"the others hang": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			overAllQueues(t, func(t *testing.T, queue rigQueue) {
				r := newRig(t, 20, 20, queue.of(5), executor.WithWorkerFactory(rigFactory(func(ctx context.Context, id executor.WorkerID) error {
					if id.Number == 1 {
						return nil
					}
					return open(ctx)
				})))
				for range 2 {
					r.add(10)
					r.finishAll()
				}
				require.Equal(t, idsTo(1, 20), r.started.all())
			})
		})
	}
}

func TestPoolSetsUpWorkersInParallel(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		var opened atomic.Int64
		r := newRig(t, 0, 1, queue.of(1), whenFull(executor.Block), executor.WithWorkerFactory(rigFactory(func(context.Context, executor.WorkerID) error {
			opened.Add(1)
			time.Sleep(time.Second)
			return nil
		})))
		for range 10 {
			r.submit(bg)
		}
		r.set(executor.WithSize(0, 8))
		r.pass(time.Second)
		assert.Len(t, r.running(), 8)
		assert.EqualValues(t, 8, opened.Load())
	})
}
