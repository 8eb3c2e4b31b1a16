package executor

import (
	"context"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/unshared"
)

// A scheduledAttempt is one run of a schedule.
type scheduledAttempt struct {
	scope scope
	run   *scheduledRun
}

// runOn runs a schedule that has been claimed for w, unless it has ended meanwhile.
func (r *scheduledRun) runOn(w *worker, submitted stamp) {
	v, p := &r.Value, w.pool
	a := &scheduledAttempt{run: r}
	a.scope.worker = w
	a.scope.bind(p.contexts, v.ctx)
	unshared.SetUint32(&a.scope.state, scopeOpen)
	w.owed = a
	w.scheduled.Store(a)
	if v.claim.state.Load() != running || a.scope.cause() != 0 || r.periodic() && isClosed(p.closing) {
		p.counts.discarded.Add(1)
		p.tellDropped(NewItem(v.ctx, v.task), r.reason(endOf(&a.scope)))
		return
	}
	if r.periodic() {
		r.chooseTick()
	}
	w.run(&a.scope, v.task, a, submitted, true)
	if r.periodic() {
		w.publish() // before the worker chooses its next task, which may be this one
	}
}

// chooseTick lets the run that is starting stand for the last tick that has passed.
func (r *scheduledRun) chooseTick() {
	p, d := r.pool(), r.Value.details.load()
	if d.tick = r.Due; d.fixedRate && !p.settings.Load().catchUp {
		missed := (clock.Now() - d.tick) / clock.Instant(d.period)
		d.tick += missed * clock.Instant(d.period)
		d.missed.Add(uint64(missed))
		p.counts.missed.Add(uint64(missed))
	}
}

// reason moves a running claim to resolving and returns err, or returns why the run was interrupted.
func (r *scheduledRun) reason(err error) error {
	d := r.Value.details.get()
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.Value.claim.move(running, resolving) {
		d.err = err
	}
	return d.err
}

func (a *scheduledAttempt) call(ctx context.Context) error { return a.run.Value.task.Run(ctx) }

// keep spares the error handler only the error of a run that stopped because it was told to.
func (a *scheduledAttempt) keep(err error) (obeyed bool) {
	if err != nil {
		if obeyed = isCancellation(err) && a.scope.cause() != 0; obeyed && a.run.periodic() {
			err = endOf(&a.scope) // tells ShutdownNow from Cancel
		}
		a.run.Value.details.get().runErr = err
	}
	a.scope.close()
	return obeyed
}

func (a *scheduledAttempt) publish() {
	r := a.run
	a.scope.worker.scheduled.Store(nil)
	var err error
	if d := r.Value.details.load(); d != nil {
		err, d.runErr = d.runErr, nil
	}
	switch {
	case !r.periodic() && err == nil && r.Value.claim.move(running, succeeded):
		r.release()
	case !r.periodic() || err != nil && r.pool().settings.Load().stopOnFailure:
		r.finish(r.reason(err))
	case !r.repeat():
		r.finish(r.reason(endOf(r.Value.ctx)))
	}
}

// repeat queues the next run, unless the schedule or the pool has been stopped.
func (r *scheduledRun) repeat() bool {
	p, d := r.pool(), r.Value.details.load()
	if !d.fixedRate {
		d.tick = clock.Now()
	}
	p.mu.Lock()
	defer p.unlock()
	if p.state != Running || !r.Value.claim.move(running, placed) {
		return false
	}
	r.Due = d.tick.Add(d.period)
	p.arriving = Item{r, r.Value.ctx, p.stampNext(p.accepted)}
	p.forceLocked(&p.arriving)
	p.arriving = Item{}
	p.accepted++
	return true
}
