package executor

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/identity"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/stackmark"
)

// workerIdentity is what a task's context shows of its worker. It is fixed before the first task.
type workerIdentity struct {
	name   string
	values context.Context // from the factory, or nil
	labels context.Context
}

// A worker is a goroutine that runs a pool's tasks. A guest is the record of some other goroutine that
// runs one task or hook for the pool.
type worker struct {
	pool *Pool
	workerIdentity
	guest bool
	host  *worker // the worker whose task a guest interrupts, or the guest that lends its own goroutine
	deque *deque  // nil unless the pool steals work

	completed, failed atomic.Uint64
	since             atomic.Int64                     // when the current task began, or clock.Never
	scheduled         atomic.Pointer[scheduledAttempt] // the current task, if it is a schedule's

	// Only the worker's goroutine uses these.
	taken                       Item
	assignedReader, queueReader fifo.Reader[Item]
	streak                      uint   // tasks run since it last slept
	owed                        keeper // the last task's outcome, published once the worker's place is free
	lastCtx                     identity.Key
	lastScope                   *scope
	tearDown                    func() error

	// The pool's mu guards these.
	sleeper
	idleNode    list.Node[*worker]
	idleSince   clock.Instant
	nextToStart *worker
	startWith   *settings
	number      int
	rosterIndex int32
	pins        int32 // goroutines that may still add to the counts
	retired     bool
}

func newWorker(p *Pool, guest bool) *worker {
	w := &worker{pool: p, guest: guest}
	w.idleNode.Value = w
	w.since.Store(int64(clock.Never))
	return w
}

func (w *worker) mark() stackmark.Mark { return stackmark.Of(w) }

// slotHolder returns the worker whose place in the pool w's task takes up, or nil.
func (w *worker) slotHolder() *worker {
	if w != nil && w.guest {
		return w.host
	}
	return w
}

// callingWorker returns the worker or guest that is the calling goroutine, provided that ctx came from
// one of this pool's tasks. The context alone cannot say, since other goroutines inherit it.
func (p *Pool) callingWorker(ctx context.Context) *worker {
	if s := p.scopeIn(ctx); s != nil {
		return p.markedWorker(s.worker)
	}
	return nil
}

// markedWorker returns the worker or guest that is the calling goroutine, or nil. It tries likely first.
func (p *Pool) markedWorker(likely *worker) (found *worker) {
	stackmark.Find(func(mark stackmark.Mark) bool {
		if likely != nil && likely.mark() == mark {
			found = likely
			return true
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, w := range p.roster {
			if w.mark() == mark {
				found = w
				return true
			}
		}
		return false
	})
	return found
}

// startWorkerLocked adds a worker, unless the pool is at its limit or is resting its factory.
func (p *Pool) startWorkerLocked() bool {
	if p.workers >= p.max+p.lent || p.retry.isSet() {
		return false
	}
	if p.workers == p.floor {
		p.startClocksLocked(false)
	}
	w := newWorker(p, false)
	p.serial++
	p.workers++
	p.largest = max(p.largest, min(p.workers, p.max))
	w.number, w.startWith = p.serial, p.settings.Load()
	if w.startWith.factory != nil {
		p.starting++ // not searching, or a slow factory would keep idle workers asleep
	} else {
		p.searching++
	}
	if p.thieves != nil {
		w.deque = new(deque)
	}
	p.enrolLocked(w)
	w.nextToStart, p.toStart = p.toStart, w
	return true
}

func (p *Pool) enrolLocked(w *worker) *worker {
	w.pins, w.rosterIndex = 1, int32(len(p.roster))
	p.roster = append(p.roster, w)
	return w
}

// unpinLocked moves a worker's counts to the pool once nothing can add to them.
func (p *Pool) unpinLocked(w *worker) {
	if w.pins--; w.pins > 0 {
		return
	}
	p.counts.departed.add(w)
	last := len(p.roster) - 1
	p.roster[w.rosterIndex] = p.roster[last]
	p.roster[last].rosterIndex = w.rosterIndex
	p.roster[last] = nil
	if p.roster = p.roster[:last]; last < cap(p.roster)/8 {
		p.roster = append([]*worker(nil), p.roster...)
	}
}

// retireLocked frees the place of a worker that is no longer counted as free. The worker then exits.
func (p *Pool) retireLocked(w *worker) {
	w.retired = true
	p.workers--
	p.unsettled++
}

// dismiss ends a goroutine's work for w.
func (p *Pool) dismiss(w *worker) {
	p.mu.Lock()
	p.unpinLocked(w)
	p.unsettled--
	p.unlock()
}

// asGuest calls user code that the pool waits for, marked so that it cannot in turn wait for the pool.
func (p *Pool) asGuest(call func()) {
	p.mu.Lock()
	guest := p.enrolLocked(newWorker(p, true))
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unpinLocked(guest)
	}()
	stackmark.Run(guest.mark(), call)
}

func (w *worker) main() { stackmark.Run(w.mark(), w.work) }

func (w *worker) work() {
	defer w.exit()
	p, s := w.pool, w.startWith
	if !w.setUp(s) {
		return
	}
	p.mu.Lock()
	if s.factory != nil {
		p.starting--
		p.searching++
		p.backOff = 0
	}
	for ok := w.search(); ok; ok = w.next() {
		w.publish()
		w.execute()
	}
}

func (w *worker) exit() {
	if panicked := recover(); panicked != nil {
		// Only a user's queue can get here. It may have held mu, so going on would freeze the pool in silence.
		panic(panicked)
	}
	p := w.pool
	defer p.dismiss(w)
	if !w.retired {
		// A task called runtime.Goexit. Another goroutine takes the worker's place.
		p.mu.Lock()
		w.restLocked()
		p.retireLocked(w)
		if p.state == Running {
			p.startWorkerLocked()
		}
		p.unlock()
	}
	w.publish()
	w.forgetQueue()
	w.forgetContext()
	if w.tearDown != nil {
		ctx := context.Background()
		p.guard(ctx, func() {
			if err := w.tearDown(); err != nil {
				p.report(ctx, fmt.Errorf("executor: closing %s: %w", w.name, err))
			}
		})
	}
}

func (w *worker) publish() {
	if owed := w.owed; owed != nil {
		w.owed = nil
		owed.publish()
	}
}

// execute runs the task that w has taken and claimed. The caller publishes its outcome.
func (w *worker) execute() {
	task, ctx, stamp := w.taken.task, w.taken.ctx, w.taken.stamp
	w.taken.task, w.taken.ctx = nil, nil
	w.streak++
	switch t := task.(type) {
	case *ticket:
		w.owed = t
		t.runOn(w, true)
	case *scheduledRun:
		t.runOn(w, stamp)
	case *groupRun:
		if w.owed = t; identity.Of(ctx) != w.lastCtx {
			w.adoptContext(ctx)
		}
		t.runOn(w, w.lastScope, stamp)
	default:
		if identity.Of(ctx) != w.lastCtx {
			w.adoptContext(ctx)
		}
		w.run(w.lastScope, task, nil, stamp, true)
	}
}

// adoptContext makes lastScope the context for tasks that were submitted with ctx. Tasks that follow each
// other with the same one share it, and so allocate nothing.
func (w *worker) adoptContext(ctx context.Context) {
	root, up := w.pool.contexts.lineage(ctx)
	if last := w.lastScope; last == nil || identity.Of(last.root) != identity.Of(root) || last.up.Load() != up {
		w.lastScope = &scope{root: root, tree: w.pool.contexts, worker: w}
		if up != nil {
			w.lastScope.up.Store(up)
		}
	}
	w.lastCtx = identity.Of(ctx)
}

// forgetQueue lets go of the part of the queue that the worker last read.
func (w *worker) forgetQueue() {
	w.pool.assigned.fifo.Rest(&w.assignedReader)
	if linked := w.pool.linked; linked != nil {
		linked.fifo.Rest(&w.queueReader)
	}
}

// forgetContext lets go of the last task's context, unless that holds nothing.
func (w *worker) forgetContext() {
	if w.lastCtx != identity.Of(context.Background()) {
		w.lastCtx, w.lastScope = identity.Key{}, nil
	}
}
