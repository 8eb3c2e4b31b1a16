package executor

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
)

// A ticket is the part of a future that does not depend on its type. It is also the future's Task, its
// place in a queue and its task's context, so that a submission costs one allocation.
type ticket struct {
	claim     claim
	body      ticketBody
	err       error // written by whoever moves the claim to resolving
	home      atomic.Pointer[Pool]
	watch     atomic.Pointer[watch]
	observers lazy[observers]
	stamp     stamp
	scope     scope
	stages    uint32 // the longest chain of futures that leads to this one
	nested    bool   // it was submitted with a task's context
	noWait    bool   // Block must not hold up the goroutine that submits it
	owed      bool   // the run decided the outcome, and must publish it
}

// A ticketBody is the typed side of a ticket.
type ticketBody interface {
	// call runs the user's function, and lets go of it.
	call(ctx context.Context) error
	// abandon lets go of a function that will never be called.
	abandon()
}

// place prepares the ticket to run on p and marks it placed, unless it has been cancelled.
func (t *ticket) place(p *Pool, ctx context.Context, stamp stamp) bool {
	return t.enter(p, ctx, stamp) && t.claim.move(unplaced, placed)
}

// enter is for the one holder of an unplaced ticket, who alone may write these fields.
func (t *ticket) enter(p *Pool, ctx context.Context, stamp stamp) bool {
	if t.claim.state.Load() != unplaced {
		return false
	}
	t.bind(p.contexts, ctx)
	t.stamp = stamp
	t.home.Store(p)
	return true
}

func (t *ticket) bind(tree *contextTree, ctx context.Context) {
	t.scope.bind(tree, ctx)
	if t.group() == nil { // a group's tasks are cancelled together, through their root
		t.scope.state.Store(scopeOpen)
	}
}

func (t *ticket) group() *Group {
	if member, ok := t.body.(*groupTask); ok {
		return member.group
	}
	return nil
}

func (t *ticket) due() clock.Instant {
	if body, ok := t.body.(interface{ due() clock.Instant }); ok {
		return body.due()
	}
	return alreadyDue
}

// launch submits the ticket. A refusal resolves it.
func (t *ticket) launch(ctx context.Context, exec Executor) {
	if err := exec.Execute(ctx, t); err != nil {
		t.abort(err, false)
	}
}

// launchSoon is launch for a goroutine that may neither wait nor run a user's code. The ticket must have
// noWait set. Then is called once the executor has answered.
func (t *ticket) launchSoon(ctx context.Context, exec Executor, then func()) {
	if p := poolOf(exec); p != nil {
		handler := p.settings.Load().handler
		if policy, ok := handler.(Policy); ok && (policy == Abort || policy == Block) {
			t.launch(ctx, exec)
			then()
			return
		}
		if ctx.Err() == nil && p.offerOrFork(ctx, t) {
			then()
			return
		}
	}
	go func() {
		defer then()
		guard(func() { t.launch(ctx, exec) }, func(crash error) { t.abort(crash, false) })
	}()
}

// runOn runs a ticket that has been claimed for w, unless its context has ended. The caller publishes.
func (t *ticket) runOn(w *worker, outermost bool) {
	t.scope.worker = w
	if t.start() {
		w.run(&t.scope, t, t, t.stamp, outermost)
	} else {
		w.pool.counts.discarded.Add(1)
	}
}

// start reports whether a claimed ticket should still run.
func (t *ticket) start() bool {
	t.unwatch()
	if t.scope.cause() == 0 {
		return true
	}
	t.body.abandon()
	t.keep(contextError(&t.scope))
	return false
}

func (t *ticket) call(ctx context.Context) error { return t.body.call(ctx) }

func (t *ticket) keep(err error) bool {
	if t.owed = t.claim.move(running, resolving); t.owed {
		t.err = err
	} else {
		t.scope.tree.cancel(&t.scope) // Cancel may not have got this far
	}
	if g := t.group(); g == nil {
		t.scope.close()
	} else if err != nil {
		g.fail(err) // at once, so that nothing more starts
	}
	return t.owed || errors.Is(err, context.Canceled)
}

func (t *ticket) publish() {
	if t.owed {
		t.resolve()
	}
}

// resolve makes the outcome of a resolving ticket visible.
func (t *ticket) resolve() {
	if t.err == nil {
		t.resolveAs(succeeded)
	} else {
		t.resolveAs(failed)
	}
}

func (t *ticket) resolveAs(state uint32) {
	g := t.group()
	t.claim.state.Store(state)
	if o := t.observers.load(); o != nil {
		o.notify()
	}
	if g != nil {
		g.finish(t.err)
	}
}

// abort resolves the ticket with err if it has not started, or with evenRunning if it has not returned.
func (t *ticket) abort(err error, evenRunning bool) bool {
	from, ok := seize(t, t.home.Load, evenRunning)
	if !ok {
		return false
	}
	t.err = err
	if from == running {
		t.scope.tree.cancel(&t.scope)
		t.resolveAs(interrupted)
	} else {
		t.resolveUnstarted()
	}
	return true
}

func (t *ticket) cancel() bool { return t.abort(context.Canceled, true) }

func (t *ticket) resolveUnstarted() {
	t.unwatch()
	t.body.abandon()
	t.resolve()
}

// complete resolves a ticket that has no task of its own. Set, if not nil, stores its value.
func (t *ticket) complete(err error, set func()) bool {
	if !t.claim.move(unplaced, resolving) {
		return false
	}
	if t.err = err; set != nil {
		set()
	}
	t.resolveUnstarted()
	return true
}

// Dropped implements DropListener.
func (t *ticket) Dropped(reason error) { t.abort(reason, false) }

// Run is how an executor other than a pool runs the future. The task's error goes to the future, and
// only a panic, or an error that came too late for the future, is returned.
func (t *ticket) Run(ctx context.Context) (unclaimed error) {
	if !t.claimForCaller(ctx) {
		return nil
	}
	defer t.publish()
	if !t.start() {
		return nil
	}
	guard(func() {
		if err := t.call(&t.scope); !t.keep(err) {
			unclaimed = err
		}
	}, func(crash error) {
		t.keep(crash)
		unclaimed = crash
	})
	return unclaimed
}

func (t *ticket) claimForCaller(ctx context.Context) bool {
	if t.claim.state.Load() != unplaced {
		return false
	}
	// A context that only derives from a task's may have been detached from that pool's ShutdownNow.
	if s := scopeOf(ctx); s != nil {
		t.bind(s.tree, ctx)
	} else {
		t.bind(newContextTree(), ctx)
	}
	t.scope.worker = workerOf(ctx)
	return t.claim.move(unplaced, running)
}
