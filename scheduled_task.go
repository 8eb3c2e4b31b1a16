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

// scheduleDetails is the part of a schedule that a waiting one-shot can do without.
type scheduleDetails struct {
	latch
	err     error // why the schedule ends; the latch's mu guards it until then
	shown   Task  // what ownTask has returned; the latch's mu guards it
	sub     subscription
	current atomic.Pointer[scheduledAttempt]
	missed  atomic.Uint64

	period     time.Duration
	fixedRate  bool
	holdsPlace bool // guarded by the delay queue
	watched    atomic.Bool
}

// A scheduledAttempt is one run of a schedule.
type scheduledAttempt struct {
	scope   scope
	run     *scheduledRun
	tick    clock.Instant // the tick that the run stands for
	err     error
	started bool
}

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

func (r *scheduledRun) contextEnded() {
	if r.periodic() || r.Value.claim.state.Load() != running {
		r.stop(endOf(r.Value.ctx))
	}
}

func (r *scheduledRun) watchContext() {
	d, tree := r.Value.details.get(), r.Value.pool.contexts
	d.sub.Value = r
	if !tree.subscribe(r.Value.ctx, &d.sub) {
		r.contextEnded()
		return
	}
	// Either finish sees the watch, or this sees that the schedule has finished.
	if d.watched.Store(true); r.Value.claim.resolved() {
		tree.unsubscribe(&d.sub)
	}
}

// stop ends the schedule for a reason other than its own outcome.
func (r *scheduledRun) stop(reason error) bool {
	v := &r.Value
	for v.claim.state.Load() <= running {
		if _, ok := seize(r, func() *Pool { return v.pool }, false); ok {
			task := v.task
			r.finish(reason)
			v.pool.tellDropped(NewItem(v.ctx, task), reason)
			return true
		}
		if r.interrupt(reason) {
			return true
		}
	}
	return false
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
	// Either this sees the attempt, or runOn sees the claim.
	if a := d.current.Load(); ok && a != nil {
		a.scope.tree.cancel(&a.scope)
	}
	return ok
}

// finish resolves a schedule whose claim is resolving.
func (r *scheduledRun) finish(err error) {
	v := &r.Value
	if r.periodic() {
		v.pool.mu.Lock()
		v.pool.store.(*delayStore).vacate(v.details.load())
		v.pool.unlock()
	}
	switch err { //nolint:errorlint // the bare error needs no storing
	case nil:
		v.claim.state.Store(succeeded)
	case context.Canceled:
		v.claim.state.Store(interrupted)
	default:
		v.details.get().err = err
		v.claim.state.Store(failed)
	}
	if d := v.details.load(); d != nil {
		if d.watched.Load() {
			v.pool.contexts.unsubscribe(&d.sub)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.openLocked()
	}
	v.task = nil
}

// runOn runs a schedule that has been claimed for w, unless it has ended meanwhile.
func (r *scheduledRun) runOn(w *worker, submitted stamp) {
	v, p := &r.Value, w.pool
	a := &scheduledAttempt{run: r, tick: r.Due}
	a.scope.worker = w
	a.scope.bind(p.contexts, v.ctx)
	a.scope.state.Store(scopeOpen)
	w.owed = a
	d := v.details.get()
	d.current.Store(a)
	if v.claim.state.Load() != running || a.scope.cause() != 0 || r.periodic() && isClosed(p.closing) {
		p.counts.discarded.Add(1)
		a.err = endOf(&a.scope)
		p.tellDropped(NewItem(v.ctx, v.task), r.reason(a.err))
		return
	}
	if d.fixedRate && !p.settings.Load().catchUp {
		missed := (clock.Now() - a.tick) / clock.Instant(d.period)
		a.tick += missed * clock.Instant(d.period)
		d.missed.Add(uint64(missed))
		p.counts.missed.Add(uint64(missed))
	}
	a.started = true
	w.run(&a.scope, v.task, a, submitted, true)
	if r.periodic() {
		w.publish() // before the worker chooses its next task, which may be this one
	}
}

// reason moves a running claim to resolving and returns err, or returns why the run was interrupted.
func (r *scheduledRun) reason(err error) error {
	d := r.Value.details.load()
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.Value.claim.move(running, resolving) {
		d.err = err
	}
	return d.err
}

func (a *scheduledAttempt) call(ctx context.Context) error { return a.run.Value.task.Run(ctx) }

// keep spares the error handler only the error of a run that stopped because it was told to.
func (a *scheduledAttempt) keep(err error) bool {
	obeyed := err != nil && isCancellation(err) && a.scope.cause() != 0
	if a.err = err; obeyed && a.run.periodic() {
		a.err = endOf(&a.scope) // tells ShutdownNow from Cancel
	}
	a.scope.close()
	return obeyed
}

func (a *scheduledAttempt) publish() {
	r, err := a.run, a.err
	// What the run has scheduled holds the scope, and must not hold every run before it through that.
	a.run, a.err = nil, nil
	r.Value.details.load().current.Store(nil)
	if a.started && r.periodic() && (err == nil || !r.Value.pool.settings.Load().stopOnFailure) {
		if r.repeat(a.tick) {
			return
		}
		err = endOf(r.Value.ctx)
	}
	r.finish(r.reason(err))
}

// repeat queues the next run, unless the schedule or the pool has been stopped.
func (r *scheduledRun) repeat(tick clock.Instant) bool {
	p, d := r.Value.pool, r.Value.details.load()
	if !d.fixedRate {
		tick = clock.Now()
	}
	p.mu.Lock()
	defer p.unlock()
	if p.state != Running || !r.Value.claim.move(running, placed) {
		return false
	}
	r.Due = tick.Add(d.period)
	p.forceLocked(&Item{r, r.Value.ctx, p.stampNext(p.accepted)})
	p.accepted++
	return true
}
