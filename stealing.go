package executor

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/executor/executor/internal/tuning"
)

// A StealingPool runs tasks that split themselves into smaller ones. What a task submits with the
// context that it was given is a fork: it goes to that worker's own deque, never waits and is never
// refused before ShutdownNow, and idle workers steal from there. [Future.Wait] is then a join: it runs the
// awaited task itself if no other worker has, and otherwise hands its place to another worker until that
// task is done. Recursion of any depth thus finishes on one worker.
//
// The number of workers is a target. It is exceeded for a while when a join resumes, when a goroutine that
// a task started joins, and when outside work has waited behind a long computation.
type StealingPool struct{ engine }

// NewWorkStealing returns a work-stealing pool of n workers, or of GOMAXPROCS if n is zero. It queues
// 65,536 tasks from outside, and then makes submitters wait ([Block]). It panics if an argument or an
// option is invalid.
func NewWorkStealing(n int, opts ...Option) *StealingPool {
	if n == 0 {
		n = runtime.GOMAXPROCS(0)
	}
	return &StealingPool{engine{must(newPool(preset{
		kind: kindStealing, core: n, max: n, queue: kindLinked, capacity: fixedCapacity, policy: Block,
	}, opts))}}
}

// Execute forks the task if ctx is that of one of the pool's running tasks, and otherwise queues it. See
// [Pool.Execute].
func (s *StealingPool) Execute(ctx context.Context, task Task) error {
	if checkTask(ctx, task) == nil && ctx.Err() == nil && s.pool.fork(ctx, task) {
		return nil
	}
	return s.pool.Execute(ctx, task)
}

// Go is Execute for a function.
func (s *StealingPool) Go(ctx context.Context, f func(context.Context) error) error {
	return s.Execute(ctx, TaskFunc(f))
}

// thieves is what a pool needs in order to steal.
//
// A fork does not take the pool's mu. It pushes and then reads wanted; unlock sets wanted and then looks
// in the deques. One of the two sees the other, so no fork waits while a worker could be had.
type thieves struct {
	wanted atomic.Bool // a fork would wake or start a worker

	_ tuning.CacheLine

	// The pool's mu guards these.
	orphans deque // forks that a worker left behind
	victim  int   // where the next search for a fork begins
	turn    bool  // a place has been lent for one task from outside
}

func (p *Pool) offerOrFork(ctx context.Context, task Task) bool {
	return p.thieves != nil && p.fork(ctx, task) || p.offer(ctx, task)
}

func (p *Pool) fork(ctx context.Context, task Task) bool {
	s := p.scopeIn(ctx)
	if s == nil {
		return false
	}
	w := s.worker.slotHolder()
	if w == nil {
		return false
	}
	if !w.deque.push(p, ctx, task) {
		// A fork that outlives its worker's task is accepted work, and may split even after Shutdown.
		return w.deque.hasStrays() && p.resume(ctx, task)
	}
	if t, ok := task.(*ticket); ok {
		t.announce()
	}
	p.offerFork()
	return true
}

// forkNew is a short cut through Execute for a ticket that nobody else has seen, given the context of one
// of the pool's tasks.
func (p *Pool) forkNew(ctx context.Context, t *ticket) bool {
	parent, ok := ctx.(*scope)
	if !ok || parent.worker == nil || parent.worker.deque == nil || parent.cause() != 0 ||
		!parent.worker.deque.pushNew(p, parent, t) {
		return false
	}
	p.offerFork()
	return true
}

func (p *Pool) offerFork() {
	if p.thieves.wanted.Load() {
		p.mu.Lock()
		p.unlock()
	}
}

// dequesLocked yields every deque of a stealing pool.
func (p *Pool) dequesLocked(yield func(*deque) bool) {
	if p.thieves == nil || !yield(&p.thieves.orphans) {
		return
	}
	for i := range p.roster {
		if d := p.roster[(i+p.thieves.victim)%len(p.roster)].deque; d != nil && !yield(d) {
			return
		}
	}
}

func (p *Pool) recruitThiefLocked() {
	wanted := p.searching == 0 && (p.idling > 0 || p.workers < p.growTo+p.lent)
	if wanted != p.thieves.wanted.Load() {
		p.thieves.wanted.Store(wanted)
	}
	if !wanted {
		return
	}
	for d := range p.dequesLocked {
		if !d.holdsWork() {
			continue
		}
		if p.idling > 0 {
			p.wakeLocked(&p.rouseLocked().sleeper)
		} else {
			p.startWorkerLocked()
		}
		p.thieves.wanted.Store(p.searching == 0)
		return
	}
}

// stealLocked takes the oldest fork of any deque but except.
func (p *Pool) stealLocked(it *Item, except *deque) bool {
	p.thieves.victim = (p.thieves.victim + 1) % len(p.roster)
	for d := range p.dequesLocked {
		if d != except && d.take(it, oldest) {
			return true
		}
	}
	return false
}

// resumeLocked ends a search: it steals if the queue had nothing, and opens the deque for the task.
func (w *worker) resumeLocked(ok bool) bool {
	p := w.pool
	if p.thieves.turn {
		p.thieves.turn = false
		p.lent--
	}
	ok = ok || p.stealLocked(&w.taken, nil)
	if ok && p.state < Stopping {
		w.deque.reopen()
	}
	return ok
}

// closeDequeLocked passes on what other goroutines have forked or are joining with a finished task's
// context.
func (w *worker) closeDequeLocked() {
	p := w.pool
	forks, joins := w.deque.close(&p.thieves.orphans)
	p.accepted += forks
	p.unsettled += joins
	w.pins += int32(joins)
}

// nextFork takes the worker's newest fork, but now and then something that has waited longer.
func (w *worker) nextFork() bool {
	p, d, it := w.pool, w.deque, &w.taken
	if d.ticks++; d.ticks%tuning.FairnessPeriod != 0 {
		return d.take(it, newest)
	}
	round := d.ticks / tuning.FairnessPeriod
	p.mu.Lock()
	ok := false
	switch {
	case p.workers > p.max+p.lent:
		p.unlock()
		return false
	case round%tuning.FairnessPeriod == 1:
		ok = d.take(it, oldest)
	case round%3 == 0:
		ok = p.stealLocked(it, d)
	}
	ok = ok || p.takeSubmittedLocked(it)
	p.unlock()
	return ok || d.take(it, newest)
}
