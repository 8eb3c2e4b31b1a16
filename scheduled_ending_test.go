package executor_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// forSchedEndings runs the test for each kind of schedule and each way to end it at once.
func forSchedEndings(t *testing.T, test func(t *testing.T, r *schedRig, k schedKind, job *schedJob, h *executor.ScheduledTask, end func(), want error), opts ...executor.Option) {
	for way, want := range map[string]error{"Cancel": context.Canceled, "context": context.Canceled, "ShutdownNow": executor.ErrShutdown} {
		t.Run(way, func(t *testing.T) {
			forSchedKinds(t, schedKinds, func(t *testing.T, r *schedRig, k schedKind) {
				ctx, cancel := context.WithCancel(bg)
				defer cancel()
				job := r.job()
				h := r.must(k.schedule(r.ScheduledPool, ctx, 10, 10, job))
				test(t, r, k, job, h, func() {
					switch way {
					case "Cancel":
						require.True(t, h.Cancel())
					case "context":
						cancel()
					default:
						r.ShutdownNow()
					}
				}, want)
			}, opts...)
		})
	}
}

func TestScheduleEndsWhileWaiting(t *testing.T) {
	for _, at := range []time.Duration{0, 9, 15} { // at 15 it is overdue, behind another task
		forSchedEndings(t, func(t *testing.T, r *schedRig, _ schedKind, job *schedJob, h *executor.ScheduledTask, end func(), want error) {
			require.NoError(t, r.Execute(bg, r.job(20)))
			r.advanceTo(at)
			end()
			r.ended(h, want)
			require.Zero(t, r.Stats().Queued)
			require.EqualValues(t, 1, r.Stats().Discarded)
			r.advanceTo(100)
			job.startedAt()
			job.wasDropped(want)
		})
	}
}

func TestScheduleEndsWhileRunning(t *testing.T) {
	for _, stopOnFailure := range []bool{false, true} {
		forSchedEndings(t, func(t *testing.T, r *schedRig, k schedKind, job *schedJob, h *executor.ScheduledTask, end func(), want error) {
			job.then(func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(5 * time.Nanosecond)
				return ctx.Err()
			})
			r.advanceTo(12)
			end()
			r.advanceTo(16)
			r.goesOn(h) // the run is still under way
			r.advanceTo(17)
			if !k.periodic {
				want = context.Canceled // what it returned
			}
			r.ended(h, want)
			r.advanceTo(100)
			job.startedAt(10)
			require.Empty(t, r.reported.all())
			require.Empty(t, job.dropped.all())
		}, executor.WithStopOnFailure(stopOnFailure))
	}
}

func TestScheduleEndsBetweenRuns(t *testing.T) {
	forSchedEndings(t, func(_ *testing.T, r *schedRig, k schedKind, job *schedJob, h *executor.ScheduledTask, end func(), want error) {
		r.advanceTo(25)
		if k.periodic {
			end()
			r.ended(h, want)
			r.advanceTo(100)
			job.startedAt(10, 20)
		} else {
			r.ended(h, nil)
		}
	})
}

func TestScheduleCancelsItself(t *testing.T) {
	forSchedKinds(t, schedKinds, func(t *testing.T, r *schedRig, k schedKind) {
		job := r.job()
		h := r.must(k.schedule(r.ScheduledPool, bg, 10, 10, job))
		job.then(func(ctx context.Context) error {
			assert.True(t, h.Cancel())
			assert.False(t, h.Cancel())
			assert.ErrorIs(t, ctx.Err(), context.Canceled)
			return errSchedRun
		})
		r.advanceTo(100)
		r.ended(h, context.Canceled)
		job.startedAt(10)
		require.Equal(t, []error{errSchedRun}, r.reported.all(), "a real failure is not hidden")
	})
}

func TestScheduleFollowsItsContext(t *testing.T) {
	type key struct{}
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		ctx, cancel := context.WithTimeout(context.WithValue(bg, key{}, "value"), 25)
		defer cancel()
		job, child := r.job(), r.job()
		job.then(func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			assert.EqualValues(t, 25, deadline.Sub(r.start))
			assert.Equal(t, "value", ctx.Value(key{}))
			_, err := r.Schedule(ctx, 8, child) // outlives the run, but not the deadline
			return err
		})
		h := r.must(r.ScheduleAtFixedRate(ctx, 10, 10, job))
		<-h.Done()
		require.EqualValues(t, 25, r.now())
		r.ended(h, context.DeadlineExceeded)
		job.startedAt(10, 20)
		child.startedAt(18)
		child.wasDropped(context.DeadlineExceeded)
	})
}

func TestScheduledShutdown(t *testing.T) {
	for _, drop := range []bool{false, true} {
		withScheduled(t, 2, func(t *testing.T, r *schedRig) {
			running, waiting, overdue, later := r.job(10), r.job(), r.job(), r.job()
			running.then(func(ctx context.Context) error { return ctx.Err() })
			hRunning := r.must(r.ScheduleAtFixedRate(bg, 0, 1, running))
			require.NoError(t, r.Execute(bg, r.job(10)))
			hWaiting := r.must(r.ScheduleWithFixedDelay(bg, 1, 1, waiting))
			hOverdue := r.must(r.Schedule(bg, 2, overdue))
			hLater := r.must(r.Schedule(bg, 50, later))
			future := executor.SubmitAfter(bg, r.ScheduledPool, 60, func(context.Context) (int, error) { return 0, nil })

			r.advanceTo(4)
			ctx, cancel := context.WithTimeout(bg, 1)
			defer cancel()
			require.ErrorIs(t, r.Shutdown(ctx), context.DeadlineExceeded)
			require.Equal(t, executor.Shutdown, r.Stats().State)
			r.ended(hWaiting, executor.ErrShutdown)
			waiting.wasDropped(executor.ErrShutdown)
			r.goesOn(hRunning)
			require.Equal(t, drop, isClosed(hLater.Done()))
			for _, k := range schedKinds {
				_, err := k.schedule(r.ScheduledPool, bg, 1, 1, r.job())
				require.ErrorIs(t, err, executor.ErrShutdown)
			}

			require.NoError(t, r.Close())
			require.Equal(t, executor.Terminated, r.Stats().State)
			require.ErrorIs(t, r.Go(bg, nop), executor.ErrShutdown)
			r.ended(hRunning, executor.ErrShutdown)
			r.ended(hOverdue, nil)
			running.startedAt(0)
			waiting.startedAt()
			overdue.startedAt(10)
			require.Zero(t, r.Stats().Failed, "Shutdown leaves a running task's context alone")
			if _, err := future.Wait(bg); drop {
				require.ErrorIs(t, err, executor.ErrShutdown)
				r.ended(hLater, executor.ErrShutdown)
				require.EqualValues(t, 10, r.now())
			} else {
				require.NoError(t, err)
				later.startedAt(50)
				require.EqualValues(t, 60, r.now())
			}
		}, executor.WithDropOnShutdown(drop))
	}
}

func TestScheduledShutdownEndsWhenTheLastTaskIsCancelled(t *testing.T) {
	for _, withWorker := range []bool{false, true} {
		withScheduled(t, 1, func(t *testing.T, r *schedRig) {
			if withWorker {
				require.NoError(t, r.Go(bg, nop))
			}
			h := r.must(r.Schedule(bg, time.Hour, r.job()))
			time.AfterFunc(5, func() { h.Cancel() })
			require.NoError(t, r.Close())
			require.EqualValues(t, 5, r.now())
		})
	}
}

func TestScheduledShutdownNowReturnsTasksInOrder(t *testing.T) {
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		jobs := make([]executor.Task, 9)
		for i := 8; i >= 0; i-- {
			jobs[i] = r.job()
			r.must(schedKinds[i%3].schedule(r.ScheduledPool, bg, time.Duration(1+i), 1, jobs[i]))
		}
		r.must(r.Schedule(bg, 5, r.job())).Cancel()
		returned := r.ShutdownNow()
		require.Len(t, returned, len(jobs))
		for i := range jobs {
			require.Same(t, jobs[i], returned[i])
		}
		require.NoError(t, r.AwaitTermination(bg))
		require.Zero(t, r.now())
	})
}

func TestFullScheduledPool(t *testing.T) {
	type handle = *executor.ScheduledTask
	// Each case submits a third task to a pool that holds two: the oldest due at 30, and one due at 10.
	type submit func(ctx context.Context, delay time.Duration) (handle, error)
	type check func(t *testing.T, r *schedRig, k schedKind, submit submit, job *schedJob, oldest handle)
	refused := func(want error) check {
		return func(t *testing.T, _ *schedRig, _ schedKind, submit submit, job *schedJob, _ handle) {
			h, err := submit(bg, 5)
			require.ErrorIs(t, err, want)
			require.Nil(t, h)
			require.Empty(t, job.dropped.all())
		}
	}
	dropped := func(want error) check {
		return func(_ *testing.T, r *schedRig, _ schedKind, submit submit, job *schedJob, _ handle) {
			r.ended(r.must(submit(bg, 5)), want)
			job.wasDropped(executor.ErrDiscarded)
		}
	}
	admittedAt := func(at time.Duration) check {
		return func(t *testing.T, r *schedRig, _ schedKind, submit submit, job *schedJob, _ handle) {
			h := r.must(submit(bg, 20))
			require.Equal(t, at, r.now())
			r.advanceTo(25)
			job.startedAt(20) // the delay counts from the call
			h.Cancel()
			require.True(t, isClosed(h.Done()))
		}
	}
	custom := func(f executor.RejectionHandlerFunc) executor.RejectionHandler { return f }
	for name, c := range map[string]struct {
		handler executor.RejectionHandler
		check   check
	}{
		"Abort":                   {executor.Abort, refused(executor.ErrRejected)},
		"CallerRuns, not yet due": {executor.CallerRuns, refused(executor.ErrRejected)},
		"CallerRuns, due": {executor.CallerRuns, func(t *testing.T, r *schedRig, k schedKind, submit submit, job *schedJob, _ handle) {
			require.NoError(t, r.Execute(bg, r.job(8))) // takes the worker
			job.then(func(context.Context) error { return errSchedRun })
			h, err := submit(bg, 0)
			if k.periodic {
				require.ErrorIs(t, err, executor.ErrRejected)
				return
			}
			job.startedAt(0)
			r.ended(h, errSchedRun)
			require.Equal(t, []error{errSchedRun}, r.reported.all())
			require.EqualValues(t, 1, r.Stats().CallerRan)
		}},
		"Discard": {executor.Discard, dropped(executor.ErrDiscarded)},
		"DiscardOldest": {executor.DiscardOldest, func(t *testing.T, r *schedRig, k schedKind, submit submit, job *schedJob, oldest handle) {
			admittedAt(0)(t, r, k, submit, job, oldest)
			r.ended(oldest, executor.ErrDiscarded)
		}},
		"Block": {executor.Block, admittedAt(10)},
		"Block until the context ends": {executor.Block, func(t *testing.T, r *schedRig, _ schedKind, submit submit, _ *schedJob, _ handle) {
			ctx, cancel := context.WithTimeout(bg, 3)
			defer cancel()
			_, err := submit(ctx, 5)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.EqualValues(t, 3, r.now())
		}},
		"Block until Shutdown": {executor.Block, func(t *testing.T, r *schedRig, k schedKind, submit submit, job *schedJob, oldest handle) {
			time.AfterFunc(3, func() { assert.NoError(t, r.Close()) })
			refused(executor.ErrShutdown)(t, r, k, submit, job, oldest)
		}},
		"Block by the pool's own task": {executor.Block, func(t *testing.T, r *schedRig, _ schedKind, submit submit, job *schedJob, _ handle) {
			require.NoError(t, r.Go(bg, func(ctx context.Context) error {
				cancelled, err := submit(ctx, 15)
				assert.True(t, cancelled.Cancel())
				_, second := submit(ctx, 20)
				return errors.Join(err, second)
			}))
			r.advanceTo(9)
			require.Equal(t, 1, r.Stats().Blocked)
			r.advanceTo(25)
			job.startedAt(20)
		}},
		"Retry": {executor.Retry(5, 4, executor.Abort), admittedAt(12)},
		"a handler refuses the user's own task": {custom(func(_ context.Context, _ *executor.Pool, task executor.Task) error {
			_ = task.(*schedJob)
			return errSchedRun
		}), refused(errSchedRun)},
		"a handler drops": {custom(func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			p.Drop(ctx, task, errSchedRun)
			return nil
		}), dropped(errSchedRun)},
		"a handler removes others": {custom(func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			queued := p.QueuedTasks()
			p.RemoveFunc(func(other executor.Task) bool { return other == queued[0].(*schedJob) })
			return p.TryExecute(ctx, task)
		}), admittedAt(0)},
		"a handler admits later": {custom(func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			time.AfterFunc(11, func() { assert.NoError(t, p.TryExecute(ctx, task)) })
			return nil
		}), func(t *testing.T, r *schedRig, k schedKind, submit submit, job *schedJob, oldest handle) {
			cancelled := r.must(submit(bg, 15))
			r.goesOn(cancelled)
			require.True(t, cancelled.Cancel())
			admittedAt(0)(t, r, k, submit, job, oldest)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			forSchedKinds(t, schedKinds, func(t *testing.T, r *schedRig, k schedKind) {
				job, oldest := r.job(), r.must(r.Schedule(bg, 30, r.job()))
				r.must(r.Schedule(bg, 10, r.job()))
				c.check(t, r, k, func(ctx context.Context, delay time.Duration) (handle, error) {
					return k.schedule(r.ScheduledPool, ctx, delay, 100, job)
				}, job, oldest)
				require.LessOrEqual(t, r.Stats().Queued, 2)
			}, executor.WithQueueCapacity(2), executor.WithRejectionHandler(c.handler))
		})
	}
}

func TestPeriodicTaskKeepsItsPlaceWhileItRuns(t *testing.T) {
	forSchedKinds(t, schedKinds[1:], func(t *testing.T, r *schedRig, k schedKind) {
		job := r.job(5)
		h := r.must(k.schedule(r.ScheduledPool, bg, 0, 10, job))
		for _, at := range []time.Duration{2, 7} {
			r.advanceTo(at)
			_, err := r.Schedule(bg, 1, r.job())
			require.ErrorIs(t, err, executor.ErrRejected)
		}
		r.advanceTo(15)
		require.Len(t, job.starts.all(), 2)
		h.Cancel()
		r.must(r.Schedule(bg, 1, r.job()))
	}, executor.WithQueueCapacity(1))
}

func TestEndedScheduleReleasesItsTask(t *testing.T) {
	forSchedKinds(t, schedKinds, func(t *testing.T, r *schedRig, k schedKind) {
		for _, ctx := range []context.Context{bg, t.Context()} {
			for _, delay := range []time.Duration{0, time.Hour} {
				job := r.job()
				left := weak.Make(job)
				h := r.must(k.schedule(r.ScheduledPool, ctx, delay, time.Hour, job))
				synctest.Wait()
				h.Cancel()
				runtime.GC()
				require.True(t, left.Value() == nil, "the task is still reachable")
				runtime.KeepAlive(h)
			}
		}
	})
}

func TestPendingTimersAreSmallAndLeaveNothing(t *testing.T) {
	const n = 50_000
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		handles := make([]*executor.ScheduledTask, n)
		fill := func(ctx context.Context) {
			for i := range handles {
				handles[i], _ = r.Schedule(ctx, time.Hour+time.Duration(i*7919%n), executor.TaskFunc(nop))
			}
			require.Equal(t, n, r.Stats().Queued)
		}
		goroutines, empty := runtime.NumGoroutine(), liveHeap()
		for _, ctx := range []context.Context{bg, t.Context()} {
			fill(ctx)
			require.Less(t, (liveHeap()-empty)/n, int64(112))
			require.LessOrEqual(t, runtime.NumGoroutine(), goroutines+1)
			for _, h := range handles {
				h.Cancel()
			}
			clear(handles)
			require.Less(t, liveHeap()-empty, int64(2*n))
		}
		runtime.KeepAlive(handles)
	})
}

func TestTaskThatReschedulesItselfPilesNothingUp(t *testing.T) {
	const n = 20_000
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		var again executor.TaskFunc
		again = func(ctx context.Context) error {
			_, err := r.Schedule(ctx, 1, again)
			return err
		}
		require.NoError(t, r.Execute(t.Context(), again))
		r.advanceTo(100)
		before := liveHeap()
		r.advanceTo(100 + n)
		require.Less(t, liveHeap()-before, int64(8*n))
		require.EqualValues(t, 101+n, r.Stats().Completed)
	})
}

// A hammerSchedule checks, on the real clock, what must hold however a schedule ends.
type hammerSchedule struct {
	t             *testing.T
	due           time.Time
	periodic      bool
	handle        *executor.ScheduledTask
	runs          int // the pool orders a schedule's runs and its end, or the race detector says so
	active, drops atomic.Int32
}

func (s *hammerSchedule) Run(context.Context) error {
	assert.EqualValues(s.t, 1, s.active.Add(1), "runs overlap")
	assert.False(s.t, time.Now().Before(s.due), "early")
	s.runs++
	runtime.Gosched()
	s.active.Add(-1)
	return nil
}

func (s *hammerSchedule) Dropped(error) { s.drops.Add(1) }

func TestScheduledPoolUnderRandomUse(t *testing.T) {
	for seed := range uint64(40) {
		p := managed(t, executor.NewScheduled(3, executor.WithQueueCapacity(8<<(seed%3)), executor.WithCatchUp(seed%7 == 0),
			executor.WithRejectionHandler(executor.Policy(seed%5)), executor.WithDropOnShutdown(seed%4 == 0)))
		var accepted recorder[*hammerSchedule]
		var users sync.WaitGroup
		for user := range uint64(4) {
			users.Go(func() {
				random := rand.New(rand.NewPCG(seed, user))
				for i := range 100 {
					ctx, cancel := context.WithTimeout(bg, time.Duration(random.IntN(2000))*time.Microsecond)
					t.Cleanup(cancel)
					k, delay := schedKinds[random.IntN(3)], time.Duration(random.IntN(4))*50*time.Microsecond
					s := &hammerSchedule{t: t, due: time.Now().Add(delay), periodic: k.periodic}
					var err error
					if s.handle, err = k.schedule(p, ctx, delay, time.Duration(1+random.IntN(50_000)), s); err != nil {
						continue
					}
					accepted.add(s)
					runtime.Gosched()
					switch op := random.IntN(8); {
					case user == 0 && i > 80 && seed%2 == 0:
						assert.NoError(t, p.Close())
					case user == 0 && i > 80:
						p.ShutdownNow()
					case op < 3 && s.handle.Cancel():
						<-s.handle.Done()
						assert.ErrorIs(t, s.handle.Err(), context.Canceled)
					case op == 3:
						cancel()
					case op == 4:
						<-s.handle.Done()
					case op == 5:
						size := 1 + random.IntN(4)
						assert.NoError(t, p.Reconfigure(executor.WithSize(size, size)))
					}
				}
			})
		}
		users.Wait()
		require.NoError(t, p.Close())
		runs := 0
		for _, s := range accepted.all() {
			<-s.handle.Done()
			runs += s.runs
			require.LessOrEqual(t, s.drops.Load(), int32(1))
			if s.periodic {
				require.Error(t, s.handle.Err())
			} else if require.LessOrEqual(t, s.runs+int(s.drops.Load()), 1); s.runs == 0 {
				require.Error(t, s.handle.Err())
			}
		}
		s := p.Stats()
		require.EqualValues(t, runs, s.Completed+s.CallerRan, "seed %d", seed)
	}
}

func TestContextEndsAllItsSchedulesAndNoOthers(t *testing.T) {
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		doomed, cancel := context.WithCancelCause(bg)
		defer cancel(nil)
		var jobs []*schedJob
		var handles []*executor.ScheduledTask
		for i := range 600 {
			jobs = append(jobs, r.job())
			ctx := []context.Context{doomed, t.Context()}[i%2]
			handles = append(handles, r.must(schedKinds[i%3].schedule(r.ScheduledPool, ctx, time.Hour, time.Hour, jobs[i])))
			if i%5 == 4 { // leaves a gap among those that share the context
				require.True(t, handles[i-4].Cancel())
			}
		}
		cancel(errSchedRun)
		for i, h := range handles {
			if i%2 == 0 || i%5 == 0 {
				r.ended(h, context.Canceled)
				jobs[i].wasDropped(context.Canceled)
			} else {
				r.goesOn(h)
			}
		}
		require.Equal(t, 240, r.Stats().Queued)
	})
}

type slowListener struct {
	executor.TaskFunc
	told atomic.Bool
}

func (l *slowListener) Dropped(error) {
	time.Sleep(time.Second)
	l.told.Store(true)
}

func TestScheduledTaskIsToldOfItsDropBeforeDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, task := managed(t, executor.NewScheduled(1)), &slowListener{TaskFunc: nop}
		ctx, cancel := context.WithCancel(bg)
		handle, err := p.Schedule(ctx, time.Hour, task)
		require.NoError(t, err)
		cancel()
		<-handle.Done()
		require.True(t, task.told.Load())
	})
}

func TestScheduledShutdownOutlastsEveryTimerButNoMore(t *testing.T) {
	for _, timers := range []int{1, 200} {
		withScheduled(t, 1, func(t *testing.T, r *schedRig) {
			for i := range time.Duration(timers) {
				h := r.must(r.Schedule(bg, time.Hour, r.job()))
				time.AfterFunc(1+i, func() { h.Cancel() })
			}
			require.NoError(t, r.Close())
			require.EqualValues(t, timers, r.now())
			require.EqualValues(t, timers, r.Stats().Discarded)
		})
	}
}

func TestScheduledShutdownNowOfABusyPool(t *testing.T) {
	withScheduled(t, 2, func(t *testing.T, r *schedRig) {
		slowToStop := r.job(10, 10)
		slowToStop.then(func(ctx context.Context) error { <-ctx.Done(); return nil })
		for range 5 {
			require.NoError(t, r.Execute(bg, slowToStop))
		}
		r.advanceTo(1)
		require.Len(t, r.ShutdownNow(), 3)
		s := r.Stats()
		require.Equal(t, executor.Stopping, s.State)
		require.Equal(t, []int{2, 0, 0}, []int{s.ActiveWorkers, s.Queued, int(s.Completed)})
		for _, k := range schedKinds {
			_, err := k.schedule(r.ScheduledPool, bg, 1, 1, r.job())
			require.ErrorIs(t, err, executor.ErrShutdown)
		}

		require.NoError(t, r.AwaitTermination(bg))
		require.EqualValues(t, 10, r.now())
		require.EqualValues(t, 2, r.Stats().Completed)
	})
}
