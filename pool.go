package executor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/list"
)

const (
	defaultKeepAlive = time.Minute
	defaultCapacity  = 1024
)

// A Pool runs tasks on a bounded set of worker goroutines, as Java's ThreadPoolExecutor does. A task
// starts a new worker while there are fewer than core; otherwise it is queued; if the queue is full it
// starts a worker while there are fewer than max; otherwise it goes to the [RejectionHandler].
//
// All its methods are safe for concurrent use.
type Pool struct {
	// Workers read these for every task, and they seldom change.
	store     store
	settings  atomic.Pointer[settings]
	attention atomic.Bool // workers must take mu between tasks
	queue     BlockingQueue
	builtin   *Queue       // queue, if it is one of ours
	linked    *linkedStore // store, if it is that kind
	delay     *delayStore  // store, if it is that kind
	intake    *linkedStore // where a steady pool puts tasks: linked, or assigned if the queue is synchronous
	thieves   *thieves     // nil unless the pool steals work
	contexts  *contextTree
	meter     meter

	assigned assignedLane // its padding also keeps mu off the cache lines above

	// mu guards the fields below. Release it with unlock, which acts on what has changed.
	mu       sync.Mutex
	steady   bool // see handOff
	accepted uint64
	crew
	state             State
	arriving, leaving Item // on their way to and from the store, by pointer
	line              lane // submissions that wait for room
	tombstones        int  // items in the store whose tasks have been withdrawn
	unsettled         int  // work outside the workers' loops, which Wait and termination wait for

	toWake  *sleeper // woken after mu is released
	toStart *worker  // started after mu is released
	lenders list.List[*lender]
	quiet   chan struct{} // closed when Wait may return; nil if nobody waits
	due     alarm         // rings when the first queued task falls due
	ending  bool          // termination has begun

	closing    chan struct{} // closed when intake stops
	terminated chan struct{}
	counts     counts
	keys       keyRegistry
}

// New returns a pool that keeps core workers and runs at most max. Unless options say otherwise, extra
// workers leave after a minute idle, the queue holds 1,024 tasks, and a full pool refuses with
// [ErrRejected]. No goroutine starts before the first task.
func New(core, max int, opts ...Option) (*Pool, error) {
	return newPool(preset{core: core, max: max, queue: kindLinked, capacity: defaultCapacity, policy: Abort}, opts)
}

// Execute runs the task on the pool, or passes it to the rejection handler. The task's error goes to
// the error handler.
//
// The context bounds any wait for admission, and its values, deadline and cancellation reach the task.
// Once accepted, the task runs even if the context ends.
func (p *Pool) Execute(ctx context.Context, task Task) error {
	if err := checkTask(ctx, task); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return p.countRefusal(contextError(ctx))
	}
	if p.offer(ctx, task) {
		return nil
	}
	return p.countRefusal(p.reject(ctx, task))
}

// Go is Execute for a function.
func (p *Pool) Go(ctx context.Context, f func(context.Context) error) error {
	return p.Execute(ctx, TaskFunc(f))
}

// TryExecute admits the task only if there is room now. It never waits, and never calls the rejection
// handler, so a handler may use it. Its refusals are not counted in Stats.
func (p *Pool) TryExecute(ctx context.Context, task Task) error {
	if err := checkTask(ctx, task); err != nil {
		return err
	}
	if err := contextError(ctx); err != nil {
		return err
	}
	ctx, task, err := p.takeBack(ctx, task)
	if err != nil {
		return err
	}
	if !p.offer(ctx, task) {
		return p.refusal()
	}
	readmitted(task)
	return nil
}

func (p *Pool) offer(ctx context.Context, task Task) bool {
	p.mu.Lock()
	if p.steady && p.offerSteadily(ctx, task) {
		return true
	}
	defer p.unlock()
	return p.state == Running && p.line.len() == 0 && p.acceptLocked(ctx, task, (*Pool).admitLocked)
}

// admitLocked is the admission rule. It only places the task: unlock starts or wakes a worker for it.
func (p *Pool) admitLocked(it *Item) bool {
	switch {
	case p.sizeLocked() < p.core && p.store.len() == 0 && p.mayStartNow(it):
		p.assignLocked(it)
		p.startWorkerLocked()
	case p.enqueueLocked(it):
	case p.passToFreeWorkerLocked(it):
	case p.sizeLocked() < p.max && p.mayStartNow(it):
		p.assignLocked(it)
		p.largest = max(p.largest, p.sizeLocked())
	default:
		return false
	}
	return true
}

// acceptLocked counts and stamps a submission, if place finds room for it.
func (p *Pool) acceptLocked(ctx context.Context, task Task, place func(*Pool, *Item) bool) (ok bool) {
	it := &p.arriving
	it.task, it.ctx, it.stamp = task, ctx, p.stampNext(p.accepted)
	if c := claimOf(task); c != nil {
		ok = p.placeClaimedLocked(it, c, place)
	} else {
		ok = place(p, it)
	}
	if it.task, it.ctx = nil, nil; ok {
		p.accepted++
	}
	return ok
}

func (p *Pool) assignLocked(it *Item) {
	moveClaim(it.task, inAssigned)
	p.assigned.push(it, Unbounded)
}

// assignHeadLocked moves the queue's first task aside for a free worker, if one is due.
func (p *Pool) assignHeadLocked() bool {
	head, ok := p.takeQueuedLocked(p.store.pop)
	if ok {
		p.assignLocked(&head)
	}
	return ok
}

func (p *Pool) enqueueLocked(it *Item) bool {
	moveClaim(it.task, inQueue)
	if p.builtin != nil {
		// Withdrawn tasks take up no capacity.
		buried := p.buriedLocked()
		return p.store.push(it, min(p.builtin.Cap(), Unbounded-buried)+buried)
	}
	return p.store.push(it, Unbounded) || p.purgeLocked() && p.store.push(it, Unbounded)
}

// passToFreeWorkerLocked handles a queue that is full only because a free worker has not reached it
// yet, or the factory has failed to make a core worker. That worker is given the queue's head, which keeps
// the order, or else the task itself.
func (p *Pool) passToFreeWorkerLocked(it *Item) bool {
	for (p.spareLocked() > 0 || p.sizeLocked() < p.core) && p.store.len() > 0 && p.assignHeadLocked() {
		if p.enqueueLocked(it) {
			return true
		}
	}
	if p.spareLocked() <= 0 || !p.mayStartNow(it) {
		return false
	}
	// Workers may have emptied the queue just now.
	if !p.enqueueLocked(it) {
		p.assignLocked(it)
	}
	return true
}

// Prestart starts all missing core workers, and returns how many it started.
func (p *Pool) Prestart() int {
	p.mu.Lock()
	defer p.unlock()
	started := 0
	for p.state == Running && p.workers < p.core && p.startWorkerLocked() {
		started++
	}
	return started
}
