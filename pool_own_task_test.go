package executor_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// atDepth calls f below n more frames.
func atDepth(n int, f func()) {
	if n == 0 {
		f()
		return
	}
	atDepth(n-1, f)
}

func TestPoolOwnTaskJoinsTheLineAndGoesOn(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(1), whenFull(executor.Block))
		outsiderWaits, parentEnds := newGate(t), newGate(t)
		children := []*rigTask{r.newTask(), r.newTask(), r.newTask(), r.newTask()}
		insideTask(t, r.Pool, func(ctx context.Context) {
			assert.NoError(t, r.Execute(ctx, children[0]))
			assert.NoError(t, r.Execute(context.WithValue(ctx, rigKey{}, "derived"), children[1]))
			<-outsiderWaits.opened
			atDepth(1000, func() { assert.NoError(t, r.Execute(ctx, children[2])) })
			assert.NoError(t, r.Execute(ctx, children[3]))
			<-parentEnds.opened
		})
		outsider := r.submit(bg)
		outsiderWaits.open()
		synctest.Wait()
		s := r.Stats()
		require.Equal(t, 5-s.QueueCapacity, s.Blocked)
		require.Equal(t, []int{1, 2, 3, 4}, r.queued())
		require.Empty(t, r.running(), "nothing runs inline")
		require.Equal(t, 1, r.remove(4))

		parentEnds.open()
		synctest.Wait()
		r.finishAll()
		require.Equal(t, []int{1, 2, outsider.id, 3}, r.started.all())
	})
}

func TestPoolOwnTasksLineAtShutdown(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		for _, now := range []bool{false, true} {
			r := newRig(t, 1, 1, queue.of(1), whenFull(executor.Block))
			g := newGate(t)
			insideTask(t, r.Pool, func(ctx context.Context) {
				for range 3 {
					assert.NoError(t, r.Execute(ctx, r.newTask()))
				}
				<-g.opened
				assert.ErrorIs(t, r.Go(ctx, nop), executor.ErrShutdown)
			})
			var fates []int
			if r.stopIntake(); now {
				fates = rigIDs(r.ShutdownNow())
			}
			g.open()
			synctest.Wait()
			r.finishAll()
			require.Equal(t, []int{1, 2, 3}, append(fates, r.started.all()...))
			require.Equal(t, now, len(r.started.all()) == 0)
		}
	})
}

func TestPoolInheritedContextMakesNoInsider(t *testing.T) {
	for name, elsewhere := range map[string]func(t *testing.T, ctx context.Context, f func(context.Context)){
		"a goroutine": func(_ *testing.T, ctx context.Context, f func(context.Context)) { go f(ctx) },
		"another pool's worker": func(t *testing.T, ctx context.Context, f func(context.Context)) {
			assert.NoError(t, newPool(t, 1, 1).Go(ctx, func(ctx context.Context) error { f(ctx); return nil }))
		},
	} {
		runInBubble(t, name, func(t *testing.T) {
			r := newRig(t, 1, 1, executor.WithQueueCapacity(1), whenFull(executor.Block))
			r.fill()
			var answers recorder[error]
			elsewhere(t, *r.task(1).ctx.Load(), func(ctx context.Context) {
				answers.add(r.Go(ctx, nop))
				answers.add(r.Wait(ctx))
				answers.add(r.Shutdown(ctx))
			})
			synctest.Wait()
			require.Empty(t, answers.all())
			r.finish(1)
			require.Equal(t, []error{nil}, answers.all())
			r.finish(2)
			require.Equal(t, []error{nil, nil, nil}, answers.all())
		})
	}
}

func TestPoolOwnTaskCannotWaitForThePool(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 2, queue.of(1))
		r.add(1)
		var errs []error
		insideTask(t, r.Pool, func(ctx context.Context) {
			errs = append(errs, r.Wait(ctx), r.Wait(bg), r.AwaitTermination(ctx))
			assert.Equal(t, executor.Running, r.Stats().State)
			atDepth(1000, func() { errs = append(errs, r.Shutdown(ctx), r.Close()) })
		})
		require.Len(t, errs, 5)
		for _, err := range errs {
			require.EqualError(t, err, `executor: a task cannot wait for its own pool to finish (pool "pool")`)
		}
		require.Equal(t, executor.Shutdown, r.Stats().State)
	})
}

func TestPoolOwnTaskIsKnownInsideAnotherPoolsCallerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer := newRig(t, 1, 1, handOffQueues["synchronous"].of(0), whenFull(executor.Block))
		inner := newRig(t, 1, 1, handOffQueues["synchronous"].of(0), whenFull(executor.CallerRuns))
		inner.fill()
		insideTask(t, outer.Pool, func(ctx context.Context) {
			assert.NoError(t, inner.Go(ctx, func(ctx context.Context) error {
				assert.Error(t, outer.Wait(ctx))
				return outer.Execute(ctx, outer.newTask())
			}))
		})
		require.Equal(t, []int{1}, outer.running())
	})
}

func TestPoolTaskMayWaitForAnotherPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		var closed recorder[error]
		insideTask(t, r.Pool, func(ctx context.Context) {
			child := executor.NewFixed(2)
			closed.add(errors.Join(child.Go(ctx, func(context.Context) error { time.Sleep(time.Second); return nil }), child.Close()))
		})
		r.pass(time.Second)
		require.Equal(t, []error{nil}, closed.all())
	})
}

func TestPoolWalksATreeOfTasks(t *testing.T) {
	nodes := 300_000
	if futRace {
		nodes = 100_000
	}
	walkTree(t, managed(t, executor.NewFixed(4)), nodes)

	// Whether that tree outgrew the default queue depends on how the workers took turns.
	small := managed(t, executor.NewFixed(4, executor.WithQueueCapacity(1)))
	walkTree(t, small, 10_000)
	require.Positive(t, small.Stats().Saturated)
}

func walkTree(t *testing.T, p *executor.Pool, nodes int) {
	const children = 8
	visits := make([]atomic.Int32, nodes)
	var visit func(node int) executor.TaskFunc
	visit = func(node int) executor.TaskFunc {
		return func(ctx context.Context) (err error) {
			visits[node].Add(1)
			for child := node*children + 1; child <= (node+1)*children && child < nodes && err == nil; child++ {
				err = p.Execute(ctx, visit(child))
			}
			return err
		}
	}
	require.NoError(t, p.Execute(bg, visit(0)))
	require.NoError(t, p.Wait(bg))
	for node := range visits {
		if n := visits[node].Load(); n != 1 {
			t.Fatalf("node %d was visited %d times", node, n)
		}
	}
	require.Equal(t, 4, p.Stats().LargestWorkers)
}

// The only worker waits for a task that an outsider runs, which waits for one in the queue.
func TestPoolCallerRunTaskRunsWhatItWaitsFor(t *testing.T) {
	callerRuns := executor.WithRejectionHandler(executor.CallerRuns)
	for name, newPool := range map[string]func(int, ...executor.Option) anyPool{
		"fixed":     func(n int, opts ...executor.Option) anyPool { return executor.NewFixed(n, opts...) },
		"scheduled": func(n int, opts ...executor.Option) anyPool { return executor.NewScheduled(n, opts...) },
		"stealing":  func(n int, opts ...executor.Option) anyPool { return executor.NewWorkStealing(n, opts...) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := managed(t, newPool(1, executor.WithQueueCapacity(1), callerRuns))
				var queued *executor.Future[int]
				promise, resolve := executor.NewPromise[int]()
				stage := executor.Then(bg, p, promise, func(ctx context.Context, _ int) (int, error) { return queued.Wait(ctx) })
				outer := executor.Submit(bg, p, stage.Wait)
				synctest.Wait()
				queued = executor.Submit(bg, p, func(context.Context) (int, error) { return 7, nil })
				resolve(0, nil)
				got, err := outer.Wait(bg)
				require.NoError(t, err)
				require.Equal(t, 7, got)
			})
		})
	}
}
