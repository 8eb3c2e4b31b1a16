package executor

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
)

// A ScheduledTask is the handle of a schedule. Its methods are safe for concurrent use.
type ScheduledTask struct{ run scheduledRun }

// Cancel ends the schedule, and reports whether it had not ended already. A waiting task leaves the pool
// at once. A running one has its context cancelled.
func (t *ScheduledTask) Cancel() bool { return t.run.stop(context.Canceled) }

// Done returns a channel that is closed when the schedule has ended and no run is under way.
func (t *ScheduledTask) Done() <-chan struct{} {
	v := &t.run.Value
	if v.claim.resolved() && v.details.load() == nil {
		return closedChannel
	}
	return v.details.get().channel(&v.claim)
}

// Err returns nil until Done is closed. Then it says what became of the task: nil if a one-shot ran and
// succeeded; the error of a one-shot, or of the run that stopped a periodic task; [context.Canceled] after
// Cancel; the error of the schedule's context; [ErrShutdown]; or [ErrDiscarded].
func (t *ScheduledTask) Err() error {
	state := t.run.Value.claim.state.Load()
	if state <= succeeded {
		return nil
	}
	<-t.Done() // finish is about to close it, if it has not yet
	if state == interrupted {
		return context.Canceled
	}
	return t.run.Value.details.load().err
}

// Missed returns how many runs a fixed-rate task has skipped. They are counted when the next run starts.
func (t *ScheduledTask) Missed() uint64 {
	if d := t.run.Value.details.load(); d != nil {
		return d.missed.Load()
	}
	return 0
}

// scheduledRun is a schedule as its pool sees it: the Task, and its entry in the delay queue.
type scheduledRun delayEntry

// scheduleDetails is the part of a schedule that a one-shot can do without, until it fails or is asked
// for its channel.
type scheduleDetails struct {
	latch
	err    error // why the schedule ends; the latch's mu guards it until then
	shown  Task  // what ownTask has returned; the latch's mu guards it
	missed atomic.Uint64

	period    time.Duration
	fixedRate bool

	// Only the worker of the current run uses these.
	tick   clock.Instant // the tick that the run stands for
	runErr error
}

func (r *scheduledRun) pool() *Pool { return r.Value.origin.pool }

func (r *scheduledRun) periodic() bool { return r.Value.claim.periodic }

// ownTask returns the user's task to a caller who does not hold the claim. Since finish lets go of the
// task, it returns r in its place if it is first asked after that.
func (r *scheduledRun) ownTask() Task {
	d := r.Value.details.get()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.shown == nil {
		// Either finish sees the details and takes mu, or this sees that the schedule has finished.
		if r.Value.claim.resolved() {
			return r
		}
		d.shown = r.Value.task
	}
	return d.shown
}

// Run does nothing: a pool uses runOn, and others see r only once it has finished.
func (r *scheduledRun) Run(context.Context) error { return nil }

func (r *scheduledRun) Dropped(reason error) { r.stop(reason) }

func (r *scheduledRun) contextEnded(reason error) {
	if r.periodic() || r.Value.claim.state.Load() != running {
		r.stop(reason)
	}
}

// stop ends the schedule for a reason other than its own outcome.
func (r *scheduledRun) stop(reason error) bool {
	v, p := &r.Value, r.pool()
	for state := v.claim.state.Load(); state <= running; state = v.claim.state.Load() {
		ok := state == placed && p.unstage(r)
		if !ok {
			_, ok = seize(r, r.pool, false)
		}
		if ok {
			r.drop(reason)
			return true
		}
		if r.interrupt(reason) {
			return true
		}
	}
	return false
}

// drop finishes a schedule that was waiting. Its task is told before Done closes, but after its place is
// free, since it may schedule itself again.
func (r *scheduledRun) drop(reason error) {
	r.vacate()
	defer r.resolve(reason)
	r.pool().tellDropped(NewItem(r.Value.ctx, r.Value.task), reason)
}

// interrupt cancels a run that is under way. Its worker will finish the schedule.
func (r *scheduledRun) interrupt(reason error) bool {
	d := r.Value.details.get()
	d.mu.Lock()
	ok := r.Value.claim.move(running, resolving)
	if ok {
		d.err = reason
	}
	d.mu.Unlock()
	if !ok {
		return false
	}
	// Either this sees the attempt, or runOn sees the claim.
	if a := r.attempt(); a != nil {
		a.scope.tree.cancel(&a.scope)
	}
	return true
}

// attempt asks the workers for the run that is under way. A pointer to it would enlarge every timer.
func (r *scheduledRun) attempt() *scheduledAttempt {
	p := r.pool()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.roster {
		if a := w.scheduled.Load(); a != nil && a.run == r {
			return a
		}
	}
	return nil
}

// finish resolves a schedule whose claim is resolving.
func (r *scheduledRun) finish(err error) {
	r.vacate()
	r.resolve(err)
}

func (r *scheduledRun) vacate() {
	if p := r.pool(); r.periodic() {
		p.mu.Lock()
		p.delay.vacate((*delayEntry)(r))
		p.unlock()
	}
}

func (r *scheduledRun) resolve(err error) {
	v := &r.Value
	switch err {
	case nil:
		v.claim.state.Store(succeeded)
	case context.Canceled: //nolint:errorlint // the bare error needs no storing
		v.claim.state.Store(interrupted)
	default:
		v.details.get().err = err
		v.claim.state.Store(failed)
	}
	r.release()
}

// release tells those who wait for a schedule that has resolved, and lets go of what it held. What a run has
// scheduled holds that run's scope, and must not hold every run before it through its context.
func (r *scheduledRun) release() {
	v := &r.Value
	v.origin.leave(r)
	if d := v.details.load(); d != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.openLocked()
	}
	v.task, v.ctx = nil, nil
}
