package executor_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestPoolPoliciesWhenFull(t *testing.T) {
	for policy, want := range map[executor.Policy]struct {
		answer          error
		queued, dropped []int
	}{
		executor.Abort:         {executor.ErrRejected, []int{2, 3}, []int{}},
		executor.CallerRuns:    {nil, []int{2, 3}, []int{}},
		executor.Discard:       {nil, []int{2, 3}, []int{4}},
		executor.DiscardOldest: {nil, []int{3, 4}, []int{2}},
		executor.Block:         {errStillBlocked, []int{2, 3}, []int{}},
	} {
		t.Run(policy.String(), func(t *testing.T) {
			overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
				r := newRig(t, 1, 1, queue.of(2), whenFull(policy))
				want := want
				if policy == executor.DiscardOldest && r.Stats().Queue == "priority" { // drops what would run last
					want.queued, want.dropped = []int{2, 4}, []int{3}
				}
				r.fill()
				extra := r.submit(bg)
				require.ErrorIs(t, extra.answer(), want.answer)
				require.Equal(t, policy == executor.CallerRuns, extra.inline.Load())
				require.Equal(t, want.queued, r.queued())
				require.Equal(t, want.dropped, r.dropped())
				for _, id := range want.dropped {
					require.Equal(t, []error{executor.ErrDiscarded}, r.task(id).drops.all())
				}
				s := r.Stats()
				require.EqualValues(t, len(want.dropped), s.Discarded)
				require.EqualValues(t, 1, s.Saturated)
			})
		})
	}
}

func TestPoolPoliciesRefuseAfterShutdown(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(1))
		r.fill()
		for _, stop := range []func(){r.stopIntake, func() { r.ShutdownNow() }, r.finishAll} {
			stop()
			queued, dropped := r.queued(), r.dropped()
			for _, policy := range rigPolicies {
				for _, handler := range []executor.RejectionHandler{policy, executor.Retry(3, time.Hour, policy)} {
					r.set(whenFull(handler))
					task := r.submit(bg)
					require.ErrorIs(t, task.answer(), executor.ErrShutdown, "%v", handler)
					require.False(t, task.inline.Load())
				}
			}
			require.ErrorIs(t, r.TryExecute(bg, r.newTask()), executor.ErrShutdown)
			require.Equal(t, queued, r.queued())
			require.Equal(t, dropped, r.dropped())
		}
	})
}

func TestPoolDiscardOldestWithNoQueueDropsTheNewTask(t *testing.T) {
	overQueues(t, handOffQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(0), whenFull(executor.DiscardOldest))
		r.add(3)
		require.Equal(t, []int{1}, r.running())
		require.Equal(t, []int{2, 3}, r.dropped())
	})
}

func TestPoolDiscardOldestDropsOneTaskAboveALoweredCapacity(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(5), whenFull(executor.DiscardOldest))
		r.fill()
		r.set(executor.WithQueueCapacity(2))
		r.add(1)
		require.Len(t, r.dropped(), 1)
		require.Len(t, r.queued(), 5)
	})
}

func TestPoolCallerRunsTreatsAFailureAsAWorkerWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, executor.WithQueueCapacity(1), whenFull(executor.CallerRuns))
		r.fill()
		require.NoError(t, r.Go(bg, func(context.Context) error { return errRig }))
		require.NoError(t, r.Go(bg, func(context.Context) error { panic(errRig) }))
		require.NoError(t, r.Go(bg, func(ctx context.Context) error {
			assert.ErrorContains(t, r.Wait(ctx), "its own pool")
			r.ShutdownNow()
			return ctx.Err()
		}))
		failures := r.failures.all()
		require.Len(t, failures, 3)
		require.Equal(t, errRig, failures[0])
		require.ErrorAs(t, failures[1], new(*executor.PanicError))
		require.Equal(t, context.Canceled, failures[2])
		s := r.Stats()
		require.Equal(t, []uint64{3, 0, 0}, []uint64{s.CallerRan, s.Completed, s.Failed})
	})
}

func TestPoolServesBlockedSubmittersInOrder(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(2), whenFull(executor.Block))
		r.fill()
		first := len(r.tasks) + 1
		for range 4 {
			r.submit(bg)
		}
		for i := range 4 {
			require.Equal(t, idsTo(first+i, first+3), r.blocked())
			require.Equal(t, 4-i, r.Stats().Blocked)
			require.ErrorIs(t, r.TryExecute(bg, executor.TaskFunc(nop)), executor.ErrRejected)
			r.finish(i + 1)
			require.NoError(t, r.task(first+i).answer())
		}
		r.finishAll()
		require.Equal(t, idsTo(1, first+3), r.started.all())
	})
}

func TestPoolLetsNoTaskOvertakeTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := &rigOwnQueue{capacity: 1}
		r := newRig(t, 1, 1, executor.WithQueue(queue), whenFull(executor.Block))
		r.fill()
		r.submit(bg)
		require.NoError(t, queue.SetCap(2)) // room that the pool has not yet noticed
		r.submit(bg)
		require.Equal(t, []int{2, 3}, r.queued())
	})
}

func TestPoolBlockedSubmitterLeavesWhenItsContextEnds(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(1), whenFull(executor.Block))
		r.fill()
		want := idsTo(1, len(r.tasks))
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		var impatient []*rigTask
		for i := range 40 {
			if i%3 == 0 {
				impatient = append(impatient, r.submit(ctx))
			} else {
				want = append(want, r.submit(bg).id)
			}
		}
		r.pass(time.Second)
		for _, task := range impatient {
			require.ErrorIs(t, task.answer(), context.DeadlineExceeded)
		}
		require.Equal(t, 40-len(impatient), r.Stats().Blocked)
		r.finishAll()
		require.Equal(t, want, r.started.all())
		require.Empty(t, r.dropped())
	})
}

func TestPoolGrowthAdmitsBlockedSubmitters(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(1), whenFull(executor.Block))
		r.fill()
		for range 4 {
			r.submit(bg)
		}
		r.set(executor.WithQueueCapacity(2))
		require.Equal(t, []int{4, 5, 6}, r.blocked())
		r.set(executor.WithSize(1, 2))
		require.Equal(t, []int{5, 6}, r.blocked())
		r.set(executor.WithSize(3, 3))
		require.Equal(t, []int{6}, r.blocked())
		require.Len(t, r.running(), 3)
	})
}

func TestPoolShutdownWakesBlockedSubmitters(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		for _, stop := range []func(*rig){(*rig).stopIntake, func(r *rig) { r.ShutdownNow(); synctest.Wait() }} {
			r := newRig(t, 1, 1, queue.of(1), whenFull(executor.Block))
			r.fill()
			blocked := []*rigTask{r.submit(bg), r.submit(t.Context())}
			stop(r)
			r.finishAll()
			for _, task := range blocked {
				require.ErrorIs(t, task.answer(), executor.ErrShutdown)
				require.NotContains(t, append(r.started.all(), r.dropped()...), task.id)
			}
		}
	})
}

func TestPoolRetry(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(r *rig, cancel func())
		took      time.Duration
		want      error
	}{
		"room appears": {func(r *rig, _ func()) { r.finish(1) }, 2 * time.Second, nil},
		"falls back":   {func(*rig, func()) {}, 3 * time.Second, executor.ErrRejected},
		"cancelled":    {func(_ *rig, cancel func()) { cancel() }, 1500 * time.Millisecond, context.Canceled},
		"shut down":    {func(r *rig, _ func()) { r.stopIntake() }, 1500 * time.Millisecond, executor.ErrShutdown},
	} {
		runInBubble(t, name, func(t *testing.T) {
			r := newRig(t, 1, 1, executor.WithQueueCapacity(1), whenFull(executor.Retry(3, time.Second, executor.Abort)))
			r.fill()
			ctx, cancel := context.WithCancel(bg)
			defer cancel()
			start, task := time.Now(), r.newTask()
			time.AfterFunc(1500*time.Millisecond, func() { test.meanwhile(r, cancel) })
			require.ErrorIs(t, r.Execute(ctx, task), test.want)
			require.Equal(t, test.took, time.Since(start))
			s := r.Stats()
			require.Equal(t, "retry-then-abort", s.Policy)
			require.Equal(t, []uint64{3, 1}, []uint64{s.Submitted, s.Saturated})
		})
	}
	require.Panics(t, func() { executor.Retry(0, time.Second, executor.Abort) })
	require.Panics(t, func() { executor.Retry(1, -1, executor.Abort) })
	require.Panics(t, func() { executor.Retry(1, 0, nil) })
}

func TestPoolCustomHandler(t *testing.T) {
	type handler = executor.RejectionHandlerFunc
	for name, test := range map[string]struct {
		handler       handler
		answer, drop  error
		queued        []int
		reportedPanic bool
	}{
		"refuses": {handler: func(context.Context, *executor.Pool, executor.Task) error { return errRig }, answer: errRig},
		"stores":  {handler: func(context.Context, *executor.Pool, executor.Task) error { return nil }},
		"panics": {
			handler: func(context.Context, *executor.Pool, executor.Task) error { panic(errRig) },
			answer:  errRig, reportedPanic: true,
		},
		"drops": {drop: errRig, handler: func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			p.Drop(ctx, task, errRig)
			return nil
		}},
		"tries again": {answer: executor.ErrRejected, handler: func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			return p.TryExecute(ctx, task)
		}},
		"makes room": {queued: []int{3}, handler: func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			assert.NoError(t, p.Reconfigure(executor.WithQueueCapacity(2)))
			return p.TryExecute(ctx, task)
		}},
	} {
		runInBubble(t, name, func(t *testing.T) {
			var seen recorder[executor.Task]
			r := newRig(t, 1, 1, executor.WithQueueCapacity(1), whenFull(handler(
				func(ctx context.Context, p *executor.Pool, task executor.Task) error {
					seen.add(task)
					assert.Equal(t, "value", ctx.Value(rigKey{}))
					return test.handler(ctx, p, task)
				})))
			r.fill()
			task := r.submit(context.WithValue(bg, rigKey{}, "value"))
			require.Equal(t, []int{3}, rigIDs(seen.all()))
			require.ErrorIs(t, task.answer(), test.answer)
			require.Equal(t, append([]int{2}, test.queued...), r.queued())
			require.Equal(t, test.reportedPanic, len(r.failures.all()) == 1)
			require.Equal(t, test.drop != nil, len(task.drops.all()) == 1)
			for _, reason := range task.drops.all() {
				require.ErrorIs(t, reason, executor.ErrDiscarded)
				require.ErrorIs(t, reason, test.drop)
			}
			require.Equal(t, "custom", r.Stats().Policy)
		})
	}
}

func TestPoolTellsAHandlerWhetherATaskIsStandalone(t *testing.T) {
	var standalone []bool
	p := newPool(t, 1, 1, whenFull(executor.RejectionHandlerFunc(func(ctx context.Context, _ *executor.Pool, task executor.Task) error {
		standalone = append(standalone, executor.Standalone(ctx, task))
		return errRig
	})))
	require.NoError(t, p.Close())
	require.Equal(t, errRig, p.Go(bg, nop), "a custom handler also sees what arrives after shutdown")
	executor.Submit(bg, p, func(context.Context) (int, error) { return 0, nil })
	require.Error(t, executor.NewKeyed[int](p, 1).Go(bg, 1, nop))
	require.Equal(t, []bool{true, false, false}, standalone)
}

func TestPoolHandlerMayForwardToAnotherPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spare := newRig(t, 1, 1)
		forward := whenFull(executor.RejectionHandlerFunc(func(ctx context.Context, _ *executor.Pool, task executor.Task) error {
			return spare.TryExecute(ctx, task)
		}))
		scheduled := managed(t, executor.NewScheduled(1, forward))
		require.NoError(t, scheduled.Close())
		require.NoError(t, scheduled.Execute(bg, spare.newTask()))
		_, err := scheduled.Schedule(bg, time.Hour, spare.newTask())
		require.ErrorContains(t, err, "a scheduled task cannot move to another pool")
		synctest.Wait()
		spare.finishAll()
		require.Equal(t, []int{1}, spare.started.all())
	})
}

func TestPoolPoliciesMayBeCalledDirectly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		require.ErrorIs(t, executor.Abort.Reject(bg, r.Pool, r.newTask()), executor.ErrRejected)
		for _, policy := range rigPolicies[1:] {
			require.NoError(t, policy.Reject(bg, r.Pool, r.newTask()))
			synctest.Wait()
		}
		require.True(t, r.task(2).inline.Load())
		require.Equal(t, []int{3}, r.dropped())
		require.Equal(t, []int{4}, r.running(), "with room, nothing is displaced")
		require.Equal(t, []int{5}, r.queued())
		require.Equal(t, "[abort caller-runs discard discard-oldest block] Policy(9)", fmt.Sprint(rigPolicies, executor.Policy(9)))
	})
}
