package executor

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/ring"
	"github.com/executor/executor/internal/stackmark"
)

// # Lending a worker
//
// A task that waits for a queued task of its own pool may hold the only worker that could run it. So it
// runs the awaited task in its own place, and no other: an unrelated task might in turn wait for it.
// While the pool has a worker that is free or on its way, it leaves the task to that one, and so keeps
// its own deadline.

// A lender is a pool's task that waits for futures.
type lender struct {
	worker *worker
	node   list.Node[*lender] // in the pool's lenders while it relies on a free worker
	nudge  chan struct{}

	followed map[*ticket]*listening
	timers   []*time.Timer

	mu         sync.Mutex
	candidates ring.Ring[*ticket] // awaited tickets that have been seen placed
}

// wait waits for an unresolved ticket, or returns the error of ctx.
func (t *ticket) wait(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if s := scopeOf(ctx); s != nil && s.worker.joinsFreely() && s.worker.join(t) && t.claim.resolved() {
		return nil
	}
	l := lenderFor(ctx)
	if p := t.home.Load(); l == nil && t.nested && p != nil && p.scopeIn(ctx) == nil {
		l = newLender(p.markedWorker(nil).slotHolder())
	}
	if l == nil {
		// A short task is done after one yield, which costs less than a channel and a wake-up.
		if t.home.Load() != nil {
			if runtime.Gosched(); t.claim.resolved() {
				return nil
			}
		}
		return await(ctx, t.done())
	}
	defer l.close()
	if ctx.Err() == nil && l.lend(ctx, t) && t.claim.resolved() {
		return nil
	}
	l.follow(t)
	return l.await(ctx, t.done())
}

// lenderFor returns nil unless the caller is the task that was given ctx, or another of the same pool.
func lenderFor(ctx context.Context) *lender {
	w := workerOf(ctx)
	switch {
	case w == nil:
		return nil
	case w.joinsFreely() && w.deque.isOpen():
		return newLender(w)
	}
	return newLender(w.pool.markedWorker(w).slotHolder())
}

func newLender(w *worker) *lender {
	if w == nil {
		return nil
	}
	l := &lender{worker: w, nudge: make(chan struct{}, 1)}
	l.node.Value = l
	return l
}

// follow makes t, and all that it depends on, candidates whenever they are placed. A nil lender does
// nothing, here and in await and close.
func (l *lender) follow(t *ticket) {
	if l == nil {
		return
	}
	if l.followed == nil {
		l.followed = make(map[*ticket]*listening)
	}
	for pending := []*ticket{t}; len(pending) > 0; pending = pending[1:] {
		t := pending[0]
		if t.claim.resolved() || l.followed[t] != nil {
			continue
		}
		l.followed[t] = &listening{lender: l}
		t.listen(l.followed[t])
		l.offer(t)
		for sources, i := t.sources(), 0; i < len(sources); i++ {
			pending = append(pending, sources[i].source)
		}
	}
}

// offer makes t a candidate if it is placed.
func (l *lender) offer(t *ticket) {
	if t.claim.state.Load() != placed {
		return
	}
	l.mu.Lock()
	l.candidates.Push(t)
	l.mu.Unlock()
	l.poke()
}

func (l *lender) poke() {
	select {
	case l.nudge <- struct{}{}:
	default:
	}
}

// hasHelpLocked reports whether a worker is about to take a task, with no lender's doing.
func (p *Pool) hasHelpLocked() bool {
	return p.spareLocked() > 0 || p.assigned.len() > 0 && p.sizeLocked() <= p.max+p.lent && !p.retry.isSet()
}

func (p *Pool) nudgeLendersLocked() {
	if p.hasHelpLocked() {
		return
	}
	for n := p.lenders.Pop(); n != nil; n = p.lenders.Pop() {
		n.Value.poke()
	}
}

// await runs candidates until it receives from event or ctx ends.
func (l *lender) await(ctx context.Context, event <-chan struct{}) error {
	if l == nil {
		return await(ctx, event)
	}
	for !isClosed(event) {
		if err := contextError(ctx); err != nil {
			return err
		}
		if !l.lendToNext(ctx) && l.sleep(ctx, event) {
			break
		}
	}
	return nil
}

func (l *lender) lendToNext(ctx context.Context) bool {
	l.mu.Lock()
	if l.candidates.Len() == 0 {
		l.mu.Unlock()
		return false
	}
	t := *l.candidates.At(0)
	l.mu.Unlock()
	if !l.lend(ctx, t) {
		return false
	}
	l.mu.Lock()
	l.candidates.PopFront()
	l.mu.Unlock()
	return true
}

// sleep reports whether it received from event.
func (l *lender) sleep(ctx context.Context, event <-chan struct{}) bool {
	if p := l.worker.pool; p.thieves != nil && p.lendPlace() {
		defer p.reclaimPlace()
	}
	select {
	case <-event:
		return true
	case <-l.nudge:
	case <-ctx.Done():
	}
	return false
}

// lend runs t if it can. It reports false if it has left t to a free worker, and will be nudged should
// the pool run out of those.
func (l *lender) lend(ctx context.Context, t *ticket) bool {
	w, p := l.worker, l.worker.pool
	if t.claim.state.Load() != placed || t.home.Load() != p {
		return true
	}
	if due := t.due(); due != alreadyDue && due.Until() > 0 {
		l.timers = append(l.timers, time.AfterFunc(due.Until(), func() { l.offer(t) }))
		return true
	}
	if t.claim.forked && (outlasts(t.scope.root, ctx) && p.canLendPlace() || w.join(t)) {
		return true
	}

	p.mu.Lock()
	if p.hasHelpLocked() && t.claim.where != inLine {
		if !l.node.Linked() {
			p.lenders.Push(&l.node)
		}
		p.unlock()
		return false
	}
	if w.retired || t.home.Load() != p || !p.withdrawLocked(t, running) {
		p.unlock()
		return true
	}
	w.pins++
	p.unsettled++
	p.unlock()
	defer p.dismiss(w)
	w.runLent(t, true)
	return true
}

// outlasts reports whether a task with the given context may run past the deadline of a waiter's.
func outlasts(task, waiter context.Context) bool {
	waitUntil, limited := waiter.Deadline()
	if !limited {
		return false
	}
	runUntil, limited := task.Deadline()
	return !limited || runUntil.After(waitUntil)
}

// runLent runs a claimed ticket in the middle of w's task. Aside asks for another goroutine, which
// shields the waiter from a Goexit and keeps its stack short. A factory may have tied state to this
// goroutine, so with one it stays here.
func (w *worker) runLent(t *ticket, aside bool) {
	switch {
	case !w.guest && w.startWith.factory != nil:
		w.runMarked(t) // a near mark is quicker to find
	case aside:
		finished := make(chan struct{})
		go func() {
			defer close(finished)
			w.runMarked(t)
		}()
		<-finished
	default:
		w.runNested(t)
	}
}

func (w *worker) runMarked(t *ticket) { stackmark.Run(w.mark(), func() { w.runNested(t) }) }

func (w *worker) runNested(t *ticket) {
	defer t.publish()
	t.runOn(w, false)
}

func (l *lender) close() {
	if l == nil {
		return
	}
	for _, listening := range l.followed {
		listening.stop()
	}
	for _, timer := range l.timers {
		timer.Stop()
	}
	p := l.worker.pool
	p.mu.Lock()
	l.node.Remove()
	p.mu.Unlock()
}
