package verify

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// A way is how a job was submitted.
type way string

const (
	viaExecute  way = "Execute"
	viaKey      way = "Keyed"
	viaFuture   way = "Submit"
	viaGroup    way = "Group or fan-out"
	viaSchedule way = "Schedule"
	viaPeriodic way = "periodic"
)

type ending int

const (
	succeeds ending = iota
	fails
	panics
	exits
)

// A job is a task of the soak, and the record of what became of it. It is its own error.
type job struct {
	round  *round
	way    way
	seed   uint64
	depth  int
	ending ending
	enter  func() (leave func()) // checks of its own, or nil

	runs, running, refusals, drops, returned, reports atomic.Int32
	reachedEnd                                        atomic.Int32 // a Goexit in a task that it ran may stop it short

	// The submitter sets these.
	future atomic.Pointer[executor.Future[*job]]
	handle atomic.Pointer[executor.ScheduledTask]
}

func (r *round) newJob(rng *rand.Rand, w way, depth int) *job {
	j := &job{round: r, way: w, seed: rng.Uint64(), depth: depth}
	if oneIn(rng, 12) {
		j.ending = oneOf(rng, fails, fails, panics, exits)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobs = append(r.jobs, j)
	return j
}

func (j *job) Error() string {
	return fmt.Sprintf("%s job at depth %d (ending %d, runs %d, refusals %d, drops %d, returned %d, reports %d)",
		j.way, j.depth, j.ending, j.runs.Load(), j.refusals.Load(), j.drops.Load(), j.returned.Load(), j.reports.Load())
}

func (j *job) Dropped(reason error) {
	j.round.expect(isRefusal(reason), "%v was dropped with %v", j, reason)
	j.drops.Add(1)
}

func (j *job) answered(err error) {
	if err != nil {
		j.round.expect(isRefusal(err), "%v was refused with %v", j, err)
		j.refusals.Add(1)
	}
}

func isRefusal(err error) bool {
	return errors.Is(err, executor.ErrRejected) || errors.Is(err, executor.ErrShutdown) || errors.Is(err, executor.ErrDiscarded) ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

func (j *job) call(ctx context.Context) (*job, error) { return j, j.Run(ctx) }

func (j *job) Run(ctx context.Context) error {
	r, rng := j.round, rand.New(rand.NewPCG(j.seed, 0))
	r.runs.Add(1)
	first := j.runs.Add(1) == 1
	r.expect(j.running.Add(1) == 1, "%v overlaps itself", j)
	defer j.running.Add(-1)
	if j.enter != nil {
		defer j.enter()()
	}

	// Only the work itself counts against the limit: later, the job may lend its place.
	limited := !r.stealing && executor.WorkerName(ctx) != ""
	if limited {
		busy := r.busy.Add(1)
		r.expect(busy <= int64(r.maxWorkers), "%d tasks run at once", busy)
	}
	switch rng.IntN(40) {
	case 0:
		select {
		case <-ctx.Done():
		case <-time.After(200 * time.Microsecond):
		}
	case 1, 2, 3, 4, 5, 6:
		runtime.Gosched()
	}
	if limited {
		r.busy.Add(-1)
	}

	if first && j.depth < 5 && oneIn(rng, 4) {
		for range 1 + rng.IntN(3) {
			oneOf(rng, r.execute, r.submit, r.submit, r.group, r.fanOut, r.executeKeyed)(ctx, rng, j.depth+1)
		}
	}
	j.reachedEnd.Add(1)
	switch j.ending {
	case fails:
		return j
	case panics:
		panic(j)
	case exits:
		runtime.Goexit()
	}
	return nil
}

// checkFate runs after termination. If a future or a handle never resolves, the round hangs here.
func (j *job) checkFate() {
	r, runs, ended := j.round, j.runs.Load(), j.reachedEnd.Load()
	r.expect(j.running.Load() == 0, "%v still runs", j)
	if handle := j.handle.Load(); handle != nil {
		<-handle.Done()
		r.expect(handle.Err() != nil || j.way == viaSchedule && ended == 1 && j.ending == succeeds, "%v has no error", j)
	}
	// After the handle, since a Cancel that met ShutdownNow may be the one to tell the task.
	r.expect(j.returned.Load() <= j.drops.Load(), "ShutdownNow returned %v, but did not drop it", j)
	switch fates := runs + j.refusals.Load() + j.drops.Load(); j.way {
	case viaExecute, viaKey, viaSchedule:
		r.expect(fates == 1, "%v has %d fates", j, fates)
	case viaPeriodic:
		r.expect(fates-runs <= 1, "%v ended twice", j)
	default:
		r.expect(runs <= 1, "%v ran again", j)
	}

	switch reports := j.reports.Load(); {
	case j.ending == panics, j.ending == fails && j.way != viaFuture && j.way != viaGroup:
		r.expect(reports == ended, "%v failed %d times", j, ended)
	default:
		r.expect(reports <= ended, "%v was reported too often", j)
	}
	if f := j.future.Load(); f != nil {
		got, err := f.Wait(context.Background())
		switch {
		case err == nil:
			r.expect(got == j && ended == 1 && j.ending == succeeds, "the future of %v succeeded", j)
		case runs == 0:
			r.expect(isRefusal(err), "the future of %v has %v", j, err)
		case ended == 1 && j.ending == succeeds:
			r.expect(errors.Is(err, context.Canceled), "the future of %v has %v", j, err)
		case ended == 1 && j.ending == fails:
			r.expect(errors.Is(err, j) != (j.reports.Load() == 1), "the error of %v must reach its future or the handler; the future has %v", j, err)
		}
	}
}
