package executor_test

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

var errSchedRun = errors.New("the run failed")

// A schedRig is a scheduled pool in a synctest bubble. Its tests count time in nanoseconds.
type schedRig struct {
	*executor.ScheduledPool
	t        *testing.T
	start    time.Time
	reported *recorder[error]
}

func withScheduled(t *testing.T, workers int, test func(*testing.T, *schedRig), opts ...executor.Option) {
	synctest.Test(t, func(t *testing.T) {
		handler, reported := recordErrors()
		test(t, &schedRig{managed(t, executor.NewScheduled(workers, append(opts, handler)...)), t, time.Now(), reported})
	})
}

func (r *schedRig) now() time.Duration { return time.Since(r.start) }

// advanceTo returns once all that is due by then has happened.
func (r *schedRig) advanceTo(at time.Duration) {
	time.Sleep(at - r.now())
	synctest.Wait()
}

func (r *schedRig) must(h *executor.ScheduledTask, err error) *executor.ScheduledTask {
	r.t.Helper()
	require.NoError(r.t, err)
	return h
}

// ended checks that a schedule is over, and why.
func (r *schedRig) ended(h *executor.ScheduledTask, want error) {
	r.t.Helper()
	synctest.Wait()
	require.True(r.t, isClosed(h.Done()), "the handle is not done")
	require.ErrorIs(r.t, h.Err(), want)
	require.False(r.t, h.Cancel())
}

func (r *schedRig) goesOn(h *executor.ScheduledTask) {
	r.t.Helper()
	synctest.Wait()
	require.False(r.t, isClosed(h.Done()), "the handle is done")
	require.NoError(r.t, h.Err())
}

// A schedJob records when its runs start, and why it was dropped.
type schedJob struct {
	rig     *schedRig
	takes   []time.Duration // how long the first runs take; the others take no time
	last    atomic.Value    // what each run ends with
	starts  recorder[time.Duration]
	dropped recorder[error]
}

func (r *schedRig) job(takes ...time.Duration) *schedJob {
	j := &schedJob{rig: r, takes: takes}
	j.then(nop)
	return j
}

func (j *schedJob) then(f executor.TaskFunc) { j.last.Store(f) }

func (j *schedJob) Run(ctx context.Context) error {
	run := len(j.starts.all())
	j.starts.add(j.rig.now())
	if run < len(j.takes) {
		time.Sleep(j.takes[run])
	}
	return j.last.Load().(executor.TaskFunc)(ctx)
}

func (j *schedJob) Dropped(reason error) { j.dropped.add(reason) }

func (j *schedJob) startedAt(want ...time.Duration) {
	j.rig.t.Helper()
	require.Equal(j.rig.t, want, j.starts.all())
}

func (j *schedJob) wasDropped(want error) {
	j.rig.t.Helper()
	require.Len(j.rig.t, j.dropped.all(), 1)
	require.ErrorIs(j.rig.t, j.dropped.all()[0], want)
}

// A schedKind is one of the three ways to schedule. A one-shot ignores the period.
type schedKind struct {
	name     string
	periodic bool
	schedule func(p *executor.ScheduledPool, ctx context.Context, delay, period time.Duration, task executor.Task) (*executor.ScheduledTask, error)
}

var schedKinds = []schedKind{
	{"one-shot", false, func(p *executor.ScheduledPool, ctx context.Context, delay, _ time.Duration, task executor.Task) (*executor.ScheduledTask, error) {
		return p.Schedule(ctx, delay, task)
	}},
	{"fixed rate", true, (*executor.ScheduledPool).ScheduleAtFixedRate},
	{"fixed delay", true, (*executor.ScheduledPool).ScheduleWithFixedDelay},
}

func forSchedKinds(t *testing.T, kinds []schedKind, test func(*testing.T, *schedRig, schedKind), opts ...executor.Option) {
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			withScheduled(t, 1, func(t *testing.T, r *schedRig) { test(t, r, k) }, opts...)
		})
	}
}

func TestScheduleStartsOnTheNanosecond(t *testing.T) {
	for _, delay := range []time.Duration{math.MinInt64, -1, 0, 1, time.Second + 1, 100 * 365 * 24 * time.Hour} {
		forSchedKinds(t, schedKinds, func(t *testing.T, r *schedRig, k schedKind) {
			job := r.job()
			h := r.must(k.schedule(r.ScheduledPool, bg, delay, time.Hour, job))
			if delay > 0 {
				r.advanceTo(delay - 1)
				job.startedAt()
				r.goesOn(h)
			}
			r.advanceTo(max(delay, 0))
			job.startedAt(max(delay, 0))
			if k.periodic {
				r.goesOn(h)
			} else {
				r.ended(h, nil)
			}
		})
	}
}

func TestScheduleTheLongestDelayDoesNotOverflow(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	forSchedKinds(t, schedKinds, func(t *testing.T, r *schedRig, k schedKind) {
		r.advanceTo(century) // from here on the sum does not fit
		never, once, after := r.job(), r.job(), r.job()
		h := r.must(k.schedule(r.ScheduledPool, bg, math.MaxInt64, 1, never))
		r.must(k.schedule(r.ScheduledPool, bg, 1, math.MaxInt64, once))
		f := executor.SubmitAfter(bg, r.ScheduledPool, math.MaxInt64, func(context.Context) (int, error) { return 0, nil })
		r.advanceTo(century + 5)
		require.NoError(t, r.Execute(bg, after))
		r.advanceTo(2 * century)
		never.startedAt()
		once.startedAt(century + 1)
		after.startedAt(century + 5)
		require.True(t, h.Cancel())
		require.True(t, f.Cancel())
	})
}

func TestSchedulePeriodicTiming(t *testing.T) {
	type times = []time.Duration
	rate, delay := schedKinds[1], schedKinds[2]
	for _, c := range []struct {
		name    string
		kind    schedKind
		catchUp bool
		takes   times
		stall   time.Duration // another task holds the only worker from 6 until then
		want    times
		missed  uint64
	}{
		{name: "rate does not drift", kind: rate, takes: times{3, 9, 0, 7}, want: times{5, 15, 25, 35, 45, 55}},
		{name: "a run of one period", kind: rate, takes: times{10, 10}, want: times{5, 15, 25, 35, 45, 55}},
		{name: "a late tick is not missed", kind: rate, takes: times{19}, want: times{5, 24, 25, 35, 45, 55}},
		{name: "overrun to a tick", kind: rate, takes: times{20}, want: times{5, 25, 35, 45, 55}, missed: 1},
		{name: "overrun", kind: rate, takes: times{37}, want: times{5, 42, 45, 55}, missed: 2},
		{name: "two overruns", kind: rate, takes: times{22, 22}, want: times{5, 27, 49, 55}, missed: 2},
		{name: "stall", kind: rate, stall: 48, want: times{5, 48, 55}, missed: 3},
		{name: "catch up on an overrun", kind: rate, catchUp: true, takes: times{37, 1}, want: times{5, 42, 43, 43, 45, 55}},
		{name: "catch up on a stall", kind: rate, catchUp: true, stall: 48, want: times{5, 48, 48, 48, 48, 55}},
		{name: "delay counts from the end", kind: delay, takes: times{3, 21}, want: times{5, 18, 49, 59}},
		{name: "delay after a stall", kind: delay, catchUp: true, stall: 48, want: times{5, 48, 58}},
	} {
		t.Run(c.name, func(t *testing.T) {
			workers := 4 // spare ones, so that an overlap would show
			if c.stall > 0 {
				workers = 1
			}
			withScheduled(t, workers, func(t *testing.T, r *schedRig) {
				job := r.job(c.takes...)
				h := r.must(c.kind.schedule(r.ScheduledPool, bg, 5, 10, job))
				r.must(r.Schedule(bg, 6, r.job(c.stall-6)))
				r.advanceTo(60)
				job.startedAt(c.want...)
				require.Equal(t, c.missed, h.Missed())
				require.Equal(t, c.missed, r.Stats().MissedTicks)
				require.EqualValues(t, len(c.want)+1, r.Stats().Completed)
			}, executor.WithCatchUp(c.catchUp))
		})
	}
}

func TestScheduleTiesRunInSubmissionOrder(t *testing.T) {
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		var order recorder[int]
		var want []int
		for i := range 300 {
			want = append(want, i)
			task := executor.TaskFunc(func(context.Context) error {
				if r.now() == 600 {
					order.add(i)
				}
				return nil
			})
			r.advanceTo(time.Duration(i))
			switch left := 600 - r.now(); i % 4 {
			case 0:
				r.must(r.Schedule(bg, left, task))
			case 1: // was last queued after all the others
				r.must(r.ScheduleAtFixedRate(bg, left-50, 50, task))
			case 2:
				r.must(r.ScheduleWithFixedDelay(bg, left-7, 7, task))
			default:
				executor.SubmitAfter(bg, r.ScheduledPool, left, func(ctx context.Context) (int, error) { return 0, task(ctx) })
			}
		}
		r.advanceTo(600)
		require.Equal(t, want, order.all())
	})
}

func TestScheduleARunThatEndsOnItsTickKeepsItsTurn(t *testing.T) {
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		first, second := r.job(10, 1), r.job()
		r.must(r.ScheduleAtFixedRate(bg, 0, 10, first))
		r.must(r.Schedule(bg, 10, second))
		r.advanceTo(15)
		first.startedAt(0, 10)
		second.startedAt(11)
	})
}

func TestScheduledExecuteIsADelayOfZero(t *testing.T) {
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		early, executed, negative, late := r.job(1), r.job(1), r.job(1), r.job(1)
		require.NoError(t, r.Execute(bg, r.job(10)))
		r.must(r.Schedule(bg, 6, late))
		r.must(r.Schedule(bg, 4, early))
		r.advanceTo(5)
		require.NoError(t, r.Go(bg, executed.Run))
		r.must(r.Schedule(bg, -time.Hour, negative))
		r.advanceTo(20)
		for i, job := range []*schedJob{early, executed, negative, late} {
			job.startedAt(time.Duration(10 + i))
		}
	})
}

func TestScheduledTasksDueTogetherGetEveryWorker(t *testing.T) {
	withScheduled(t, 8, func(t *testing.T, r *schedRig) {
		for _, at := range []time.Duration{10, 20} { // first new workers, then idle ones
			var barrier sync.WaitGroup
			barrier.Add(8)
			for range 8 {
				r.must(r.Schedule(bg, 10, executor.TaskFunc(func(context.Context) error {
					barrier.Done()
					barrier.Wait()
					return nil
				})))
			}
			barrier.Wait()
			require.Equal(t, at, r.now())
			synctest.Wait()
		}
	})
}

func TestScheduleRefusesBadInput(t *testing.T) {
	forSchedKinds(t, schedKinds, func(t *testing.T, r *schedRig, k schedKind) {
		refused := func(ctx context.Context, period time.Duration, task executor.Task, want string) {
			h, err := k.schedule(r.ScheduledPool, ctx, 1, period, task)
			require.ErrorContains(t, err, want)
			require.Nil(t, h)
		}
		ended, cancel := context.WithCancel(bg)
		cancel()
		refused(bg, 1, nil, "nil task")
		refused(bg, 1, executor.TaskFunc(nil), "nil task")
		refused(nil, 1, r.job(), "nil context")
		refused(ended, 1, r.job(), "context canceled")
		if k.periodic {
			refused(bg, 0, r.job(), "must be positive, got 0s")
			refused(bg, -time.Second, r.job(), "must be positive, got -1s")
		}
		require.Zero(t, r.Stats().Queued)
	})
	require.Panics(t, func() { executor.NewScheduled(0) })
	require.Panics(t, func() { executor.NewScheduled(1, executor.WithWorkerFactory(nil)) })
	require.Panics(t, func() { executor.NewScheduled(1, executor.WithQueue(executor.NewLinkedQueue(1))) })
	require.Error(t, managed(t, executor.NewSingleScheduled()).Reconfigure(executor.WithSize(2, 2)))
}

func TestScheduledFailures(t *testing.T) {
	for name, c := range map[string]struct {
		fail func(context.Context) error
		want string
	}{
		"error":       {func(context.Context) error { return errSchedRun }, errSchedRun.Error()},
		"own timeout": {func(context.Context) error { return context.DeadlineExceeded }, "deadline exceeded"},
		"panic":       {func(context.Context) error { panic("boom") }, "panic: boom"},
		"Goexit":      {func(context.Context) error { runtime.Goexit(); return nil }, "Goexit"},
	} {
		for _, stop := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				forSchedKinds(t, schedKinds, func(t *testing.T, r *schedRig, k schedKind) {
					job := r.job()
					job.then(c.fail)
					h := r.must(k.schedule(r.ScheduledPool, bg, 10, 10, job))
					r.advanceTo(30)
					if k.periodic && !stop {
						job.startedAt(10, 20, 30)
						r.goesOn(h)
					} else {
						job.startedAt(10)
						r.ended(h, r.reported.all()[0])
					}
					require.Len(t, r.reported.all(), len(job.starts.all()))
					require.ErrorContains(t, r.reported.all()[0], c.want)
					require.EqualValues(t, len(job.starts.all()), r.Stats().Failed)
					require.Equal(t, 1, r.Stats().Workers)
					require.Empty(t, job.dropped.all())
				}, executor.WithStopOnFailure(stop))
			})
		}
	}
}

func TestSubmitAfter(t *testing.T) {
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		after := func(ctx context.Context, delay time.Duration) *executor.Future[time.Duration] {
			return executor.SubmitAfter(ctx, r.ScheduledPool, delay, func(context.Context) (time.Duration, error) { return r.now(), nil })
		}
		check := func(f *executor.Future[time.Duration], at, value time.Duration, wantErr error) {
			t.Helper()
			got, err := f.Wait(bg)
			require.ErrorIs(t, err, wantErr)
			require.Equal(t, []time.Duration{at, value}, []time.Duration{r.now(), got})
		}
		check(after(bg, 7), 7, 7, nil)
		check(after(bg, -7), 7, 7, nil)

		ctx, cancel := context.WithTimeout(bg, 3)
		defer cancel()
		check(after(ctx, time.Hour), 10, 0, context.DeadlineExceeded)
		cancelled := after(bg, time.Hour)
		require.True(t, cancelled.Cancel())
		require.Zero(t, r.Stats().Queued)
		check(cancelled, 10, 0, context.Canceled)

		check(executor.SubmitAfter(bg, r.ScheduledPool, 5, func(context.Context) (time.Duration, error) {
			return 0, errSchedRun
		}), 15, 0, errSchedRun)
		require.Empty(t, r.reported.all(), "the future has the error")

		// The only worker waits for a later task of its own pool.
		check(executor.SubmitAfter(bg, r.ScheduledPool, 5, func(ctx context.Context) (time.Duration, error) {
			return after(ctx, 10).Wait(ctx)
		}), 30, 30, nil)

		_, err := executor.SubmitAfter[int](bg, r.ScheduledPool, 1, nil).Wait(bg)
		require.ErrorContains(t, err, "nil task")
		_, err = executor.SubmitAfter(bg, nil, 1, func(context.Context) (int, error) { return 0, nil }).Wait(bg)
		require.ErrorContains(t, err, "nil executor")
	})
}

func TestScheduledPoolRunsFutures(t *testing.T) {
	withScheduled(t, 2, func(t *testing.T, r *schedRig) {
		bad := func(context.Context) (int, error) { return 0, errSchedRun }
		slow := func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }

		value, err := executor.Submit(bg, r.ScheduledPool, returnOne).Wait(bg)
		require.NoError(t, err)
		require.Equal(t, 1, value)

		values, err := executor.InvokeAll(bg, r.ScheduledPool, returnOne, returnOne)
		require.NoError(t, err)
		require.Equal(t, []int{1, 1}, values)
		values, err = executor.InvokeAll[int](bg, r.ScheduledPool)
		require.NoError(t, err)
		require.Empty(t, values)
		_, err = executor.InvokeAll(bg, r.ScheduledPool, returnOne, bad)
		require.ErrorIs(t, err, errSchedRun)
		_, err = executor.InvokeAll(bg, r.ScheduledPool, returnOne, nil)
		require.ErrorContains(t, err, "nil task")
		ctx, cancel := context.WithTimeout(bg, 10)
		defer cancel()
		_, err = executor.InvokeAll(ctx, r.ScheduledPool, returnOne, slow)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.EqualValues(t, 10, r.now())

		value, err = executor.InvokeAny(bg, r.ScheduledPool, bad, slow, returnOne)
		require.NoError(t, err)
		require.Equal(t, 1, value)
		_, err = executor.InvokeAny(bg, r.ScheduledPool, bad)
		require.ErrorIs(t, err, errSchedRun)
		_, err = executor.InvokeAny(bg, r.ScheduledPool, slow, nil)
		require.ErrorContains(t, err, "nil task")
		_, err = executor.InvokeAny[int](bg, r.ScheduledPool)
		require.ErrorContains(t, err, "no inputs")
	})
}

func TestScheduledStatsAndResizing(t *testing.T) {
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		gauges := func(workers, active, largest, queued, completed int) {
			t.Helper()
			s := r.Stats()
			require.Equal(t, []int{workers, active, largest, queued, completed},
				[]int{s.Workers, s.ActiveWorkers, s.LargestWorkers, s.Queued, int(s.Completed)})
		}
		s := r.Stats()
		require.Equal(t, []string{"scheduled", "delay", "abort"}, []string{s.Kind, s.Queue, s.Policy})
		require.Equal(t, []int{1, 1, 4_194_304}, []int{s.CoreWorkers, s.MaxWorkers, s.QueueCapacity})

		job := r.job(10, 10, 10, 10)
		for range 3 {
			r.must(r.Schedule(bg, 10, job))
		}
		r.must(r.Schedule(bg, time.Hour, job))
		require.EqualValues(t, 4, r.Stats().Submitted)
		gauges(0, 0, 0, 4, 0)
		r.advanceTo(12)
		gauges(1, 1, 1, 3, 0)
		require.NoError(t, r.Reconfigure(executor.WithSize(3, 3)))
		r.advanceTo(13)
		gauges(3, 3, 3, 1, 0)
		require.NoError(t, r.Reconfigure(executor.WithSize(1, 1), executor.WithCoreTimeout(true)))
		r.advanceTo(22)
		gauges(1, 0, 3, 1, 3)
		r.advanceTo(time.Hour - 1)
		gauges(0, 0, 3, 1, 3) // a distant task keeps no worker
		r.advanceTo(2 * time.Hour)
		job.startedAt(10, 12, 12, time.Hour)
	})
}

func TestScheduledHooksAndFactory(t *testing.T) {
	var infos recorder[executor.TaskInfo]
	var events recorder[string]
	local := &executor.WorkerLocal[string]{
		Open: func(_ context.Context, id executor.WorkerID) (string, error) {
			if id.Number == 1 {
				return "", errSchedRun
			}
			return id.String(), nil
		},
		Close: func(name string) error { events.add("close " + name); return nil },
	}
	hooks := executor.Hooks{
		Before:     func(ctx context.Context, info executor.TaskInfo) context.Context { infos.add(info); return ctx },
		After:      func(context.Context, executor.TaskInfo, error) { events.add("after") },
		Terminated: func() { events.add("terminated") },
	}
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		const retried = 10 * time.Millisecond // when the factory gets its second try
		job := r.job()
		job.then(func(ctx context.Context) error {
			name, _ := local.Get(ctx)
			assert.Equal(t, name, executor.WorkerName(ctx))
			events.add(name)
			return nil
		})
		r.must(r.ScheduleAtFixedRate(bg, 0, time.Second, job))
		r.advanceTo(time.Second)
		require.NoError(t, r.Close())
		job.startedAt(retried, time.Second)
		require.Equal(t, []executor.TaskInfo{{Task: job, Pool: "cron", Waited: retried}, {Task: job, Pool: "cron"}}, infos.all())
		require.Equal(t, slices.Concat(slices.Repeat([]string{"cron-worker-2", "after"}, 2), []string{"close cron-worker-2", "terminated"}), events.all())
		require.ErrorIs(t, errors.Join(r.reported.all()...), errSchedRun)
	}, executor.WithName("cron"), executor.WithWorkerFactory(local), executor.WithHooks(hooks))
}

// So many timers lie in the wheel, at every level of it.
func TestManyTimersStartOnTimeAndInOrder(t *testing.T) {
	type start struct {
		at time.Duration
		id int
	}
	for seed := range uint64(8) {
		withScheduled(t, 1, func(t *testing.T, r *schedRig) {
			random := rand.New(rand.NewPCG(seed, 6))
			var got recorder[start]
			var want []start
			var cancels []func() bool
			reach := func() time.Duration { return time.Duration(random.Int64N(1 << random.Uint64N(20+5*seed))) }
			for id := range 3000 {
				delay := reach()
				if id%5 == 1 { // a tie
					delay = max(0, want[random.IntN(id)].at-r.now())
				}
				want = append(want, start{r.now() + delay, id})
				task := executor.TaskFunc(func(context.Context) error { got.add(start{r.now(), id}); return nil })
				if id%7 == 0 {
					cancels = append(cancels, executor.SubmitAfter(bg, r.ScheduledPool, delay, func(ctx context.Context) (int, error) {
						return 0, task(ctx)
					}).Cancel)
				} else {
					cancels = append(cancels, r.must(r.Schedule(bg, delay, task)).Cancel)
				}
				if victim := random.IntN(id + 1); id%3 == 0 && want[victim].at > r.now() {
					require.True(t, cancels[victim]())
					want[victim].at = -1
				}
				if id%200 == 0 {
					r.advanceTo(r.now() + reach())
				}
			}
			want = slices.DeleteFunc(want, func(s start) bool { return s.at < 0 })
			slices.SortStableFunc(want, func(a, b start) int { return cmp.Compare(a.at, b.at) })
			synctest.Wait()
			require.Equal(t, len(want)-len(got.all()), r.Stats().Queued)
			require.NoError(t, r.Close())
			require.True(t, slices.Equal(want, got.all()), "seed %d", seed)
			require.Equal(t, want[len(want)-1].at, r.now())
		})
	}
}

func TestCrowdedScheduledPoolKeepsItsLimits(t *testing.T) {
	const capacity = 200
	queue := executor.NewDelayQueue(capacity)
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		var handles []*executor.ScheduledTask
		add := func(delay time.Duration) {
			handles = append(handles, r.must(schedKinds[len(handles)%3].schedule(r.ScheduledPool, bg, delay, time.Hour, r.job())))
		}
		isFull := func() {
			_, err := r.Schedule(bg, time.Hour, r.job())
			require.ErrorIs(t, err, executor.ErrRejected)
		}
		for i := range time.Duration(capacity) {
			add(time.Second + i)
		}
		isFull()
		for _, h := range handles[:150] {
			require.True(t, h.Cancel())
		}
		require.Equal(t, time.Second+150, queue.Delay())
		for range 150 {
			add(time.Minute)
		}
		isFull()

		require.NoError(t, r.Reconfigure(executor.WithRejectionHandler(executor.Block)))
		time.AfterFunc(5, func() { handles[300].Cancel() })
		add(time.Minute)
		require.EqualValues(t, 5, r.now())

		require.NoError(t, r.Reconfigure(executor.WithRejectionHandler(executor.DiscardOldest)))
		add(time.Minute)
		r.ended(handles[150], executor.ErrDiscarded)

		require.Len(t, r.ShutdownNow(), capacity)
		_, err := r.Schedule(bg, time.Hour, r.job())
		require.ErrorIs(t, err, executor.ErrShutdown)
	}, executor.WithQueue(queue))
}

func TestCancelledTimersOfACrowdedPoolLeaveNoTrace(t *testing.T) {
	withScheduled(t, 1, func(t *testing.T, r *schedRig) {
		for range 100 {
			r.must(r.Schedule(bg, time.Hour, executor.TaskFunc(nop))).Cancel()
		}
		var handles []*executor.ScheduledTask
		for i := range time.Duration(300) {
			handles = append(handles, r.must(r.Schedule(bg, time.Hour-i*time.Second, r.job())))
		}
		for _, h := range handles[200:] {
			h.Cancel()
		}
		r.advanceTo(time.Hour - 200*time.Second)
		require.Zero(t, r.Stats().Workers, "a worker started for nothing")

		// The wheel empties, and fills again after the time of all that it held, while no worker looks at it.
		require.NoError(t, r.Execute(bg, r.job(190*time.Second)))
		for _, h := range handles[64:200] {
			h.Cancel()
		}
		r.advanceTo(time.Hour - 20*time.Second)
		later, now := r.job(), r.job()
		r.must(r.Schedule(bg, time.Minute, later))
		r.must(r.Schedule(bg, 0, now))
		require.NoError(t, r.Close())
		now.startedAt(time.Hour - 10*time.Second)
		later.startedAt(time.Hour + 40*time.Second)
	})
}
