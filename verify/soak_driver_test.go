package verify

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/executor/executor"
)

// A driver is a goroutine that uses a round's pool from outside.
type driver struct {
	*round
	id            int
	rng           *rand.Rand
	steps, stopAt int
	keyedJobs     int
	later         []func() bool // cancellations that are still to be made
}

func (d *driver) start(driving *sync.WaitGroup) {
	driving.Go(func() {
		defer func() {
			if d.steps > 0 { // a job that it ran under CallerRuns called Goexit
				d.start(driving)
				return
			}
			for _, cancel := range d.later {
				cancel()
			}
		}()
		for d.steps > 0 {
			d.steps--
			d.step()
		}
	})
}

func (d *driver) step() {
	rng := d.rng
	if d.steps == d.stopAt && oneIn(rng, 2) {
		d.shutdownNow()
	} else if d.steps == d.stopAt {
		briefly(func(ctx context.Context) { _ = d.pool.Shutdown(ctx) })
	}
	ctx := oneOf(rng, d.ctx, context.Background())
	scheduled, _ := d.pool.(*executor.ScheduledPool)
	switch n := rng.IntN(20); {
	case n < 6 && scheduled != nil:
		d.schedule(ctx, scheduled)
	case n < 14:
		oneOf(rng, d.execute, d.execute, d.submit, d.submit, d.group, d.fanOut)(ctx, rng, 0)
	case n < 16:
		d.executeInOrder(ctx)
	case n == 16:
		d.chain(ctx)
	case n == 17:
		d.reconfigure()
	case n == 18 && len(d.later) > 0:
		d.later[0]()
		d.later = d.later[1:]
	default:
		d.meddle()
	}
}

func briefly(wait func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Microsecond)
	defer cancel()
	wait(ctx)
}

// vary derives a context that may end at any moment.
func vary(ctx context.Context, rng *rand.Rand) context.Context {
	switch rng.IntN(10) {
	case 0:
		ctx, cancel := context.WithCancel(ctx)
		go cancel()
		return ctx
	case 1:
		ctx, cancel := context.WithTimeout(ctx, time.Duration(rng.IntN(300))*time.Microsecond)
		context.AfterFunc(ctx, cancel)
		return ctx
	case 2, 3:
		return context.WithValue(ctx, rankKey{}, rng.IntN(3))
	}
	return ctx
}

func (r *round) execute(ctx context.Context, rng *rand.Rand, depth int) {
	j := r.newJob(rng, viaExecute, depth)
	j.answered(r.pool.Execute(vary(ctx, rng), j))
}

func (r *round) submit(ctx context.Context, rng *rand.Rand, depth int) {
	j := r.newJob(rng, viaFuture, depth)
	f := executor.Submit(vary(ctx, rng), r.pool, j.call)
	j.future.Store(f)
	switch rng.IntN(6) {
	case 0:
		f.Cancel()
	case 1:
		go f.Cancel()
	case 2, 3, 4:
		_, _ = f.Wait(vary(ctx, rng)) // checkFate looks at the result
	}
}

func (r *round) group(ctx context.Context, rng *rand.Rand, depth int) {
	ctx, cancel := context.WithCancel(vary(ctx, rng))
	defer cancel()
	g := executor.NewGroup(ctx, r.pool)
	g.SetLimit(oneOf(rng, 1, 2, executor.Unbounded, executor.Unbounded))
	var jobs []*job
	for range 1 + rng.IntN(3) {
		j := r.newJob(rng, viaGroup, depth+1)
		if jobs = append(jobs, j); oneIn(rng, 4) {
			child := r.newJob(rng, viaGroup, depth+2)
			late := oneIn(rng, 2) // and so perhaps during a panic or a Goexit
			jobs, j.enter = append(jobs, child), func() func() {
				if late {
					return func() {
						// If the child runs here and calls Goexit, that replaces the job's own ending.
						ended := j.reachedEnd.Swap(0)
						g.Go(child.Run)
						j.reachedEnd.Store(ended)
					}
				}
				g.Go(child.Run)
				return func() {}
			}
		}
		g.Go(j.Run)
	}
	err := g.Wait()
	for _, j := range jobs {
		r.expect(j.running.Load() == 0, "Wait returned while %v ran", j)
		r.expect(err != nil || j.reachedEnd.Load() == 1 && j.ending == succeeds, "Wait returned nil in spite of %v", j)
	}
}

// fanOut runs a few jobs through a helper that may cancel the rest at any moment.
func (r *round) fanOut(ctx context.Context, rng *rand.Rand, depth int) {
	var jobs []*job
	var calls []func(context.Context) (*job, error)
	for range 1 + rng.IntN(3) {
		j := r.newJob(rng, viaGroup, depth+1)
		jobs, calls = append(jobs, j), append(calls, j.call)
	}
	switch ctx = vary(ctx, rng); rng.IntN(3) {
	case 0:
		got, err := executor.InvokeAll(ctx, r.pool, calls...)
		r.expect(err != nil || slices.Equal(got, jobs), "InvokeAll mixed up its results")
	case 1:
		got, err := executor.InvokeAny(ctx, r.pool, calls...)
		r.expect(err != nil || slices.Contains(jobs, got) && got.ending == succeeds, "InvokeAny returned no success")
	default:
		next := 0
		call := func(ctx context.Context, j *job) (*job, error) { return j.call(ctx) }
		for got, err := range executor.Map(ctx, r.pool, slices.Values(jobs), call) {
			r.expect(err != nil || got == jobs[next], "Map mixed up its results")
			if next++; oneIn(rng, 6) {
				break
			}
		}
	}
}

func (r *round) newKeyedJob(rng *rand.Rand, w way, depth, key int, alone func()) *job {
	j := r.newJob(rng, w, depth)
	j.enter = func() func() {
		r.expect(r.keyBusy[key].Add(1) == 1, "two tasks of one key overlap")
		alone()
		return func() { r.keyBusy[key].Add(-1) }
	}
	return j
}

func (r *round) executeKeyed(ctx context.Context, rng *rand.Rand, depth int) {
	key := rng.IntN(keys)
	j := r.newKeyedJob(rng, viaKey, depth, key, func() {})
	j.answered(r.keyed.Execute(vary(ctx, rng), key, j))
}

func (d *driver) executeInOrder(ctx context.Context) {
	d.keyedJobs++
	key, serial := d.rng.IntN(keys), d.keyedJobs
	j := d.newKeyedJob(d.rng, viaKey, 0, key, func() {
		last := &d.lastOfKey[key][d.id]
		d.expect(*last < serial, "keyed task %d ran after %d", serial, *last)
		*last = serial
	})
	if d.seed%3 > 0 || !oneIn(d.rng, 3) {
		j.answered(d.keyed.Execute(vary(ctx, d.rng), key, j))
		return
	}
	d.cancelledBehindKey.Store(true)
	j.way = viaFuture
	f := executor.Submit(vary(ctx, d.rng), d.keyed.For(key), j.call)
	j.future.Store(f)
	d.later = append(d.later, f.Cancel)
}

// chain runs a job once a promise resolves.
func (d *driver) chain(ctx context.Context) {
	promise, resolve := executor.NewPromise[int]()
	j := d.newJob(d.rng, viaFuture, 0)
	f := executor.Then(vary(ctx, d.rng), d.pool, promise, func(ctx context.Context, _ int) (*job, error) { return j.call(ctx) })
	j.future.Store(f)
	if d.later = append(d.later, func() bool { return resolve(0, nil) }); oneIn(d.rng, 3) {
		d.later = append(d.later, f.Cancel)
	}
}

func (d *driver) schedule(ctx context.Context, pool *executor.ScheduledPool) {
	ctx, j := vary(ctx, d.rng), d.newJob(d.rng, viaSchedule, 0)
	delay := oneOf(d.rng, -1, 0, 50*time.Microsecond, time.Millisecond, time.Hour)
	due := time.Now().Add(delay)
	j.enter = func() func() {
		d.expect(!time.Now().Before(due), "%v started early", j)
		return func() {}
	}
	// Not left to the driver, which may be blocked for the very place that the task holds.
	cancelSoon := func(cancel func() bool) {
		time.AfterFunc(time.Duration(d.rng.IntN(2000))*time.Microsecond, func() { cancel() })
	}
	var handle *executor.ScheduledTask
	var err error
	switch d.rng.IntN(5) {
	case 0:
		j.way = viaFuture
		f := executor.SubmitAfter(ctx, pool, delay, j.call)
		j.future.Store(f)
		cancelSoon(f.Cancel)
		return
	case 1:
		j.way = viaPeriodic
		handle, err = oneOf(d.rng, pool.ScheduleAtFixedRate, pool.ScheduleWithFixedDelay)(ctx, delay, 300*time.Microsecond, j)
	default:
		handle, err = pool.Schedule(ctx, delay, j)
	}
	if j.answered(err); err != nil {
		return
	}
	j.handle.Store(handle)
	if delay == time.Hour || j.way == viaPeriodic || oneIn(d.rng, 3) {
		cancelSoon(handle.Cancel)
	}
}

func (d *driver) reconfigure() {
	rng := d.rng
	limit := 1 + rng.IntN(d.maxWorkers)
	opts := []executor.Option{
		executor.WithSize(rng.IntN(limit+1), limit), executor.WithEagerGrowth(oneIn(rng, 2)), executor.WithCoreTimeout(oneIn(rng, 3)),
		executor.WithKeepAlive(oneOf(rng, 0, time.Microsecond, time.Millisecond, time.Minute)),
		executor.WithQueueCapacity(rng.IntN(d.maxQueued + 1)), executor.WithRejectionHandler(randomHandler(rng)),
		executor.WithCatchUp(oneIn(rng, 2)), executor.WithStopOnFailure(oneIn(rng, 2)), executor.WithDropOnShutdown(oneIn(rng, 2)),
	}
	_ = d.pool.Reconfigure(oneOf(rng, opts...), oneOf(rng, opts...)) // some are invalid, on purpose
}

func (d *driver) meddle() {
	pool, ok := d.pool.(*executor.Pool)
	switch n := d.rng.IntN(5); {
	case !ok || n == 0:
		runtime.Gosched()
	case n == 1:
		pool.Prestart()
	case n == 2:
		pool.RemoveFunc(func(executor.Task) bool { return oneIn(d.rng, 3) })
	case n == 3:
		briefly(func(ctx context.Context) { _ = pool.Wait(ctx) })
	default:
		j := d.newJob(d.rng, viaExecute, 0)
		j.answered(pool.TryExecute(d.ctx, j))
	}
}
