package executor

import (
	"context"
	"math"
	"runtime"
	"time"
)

const (
	fixedCapacity     = 1 << 16
	cachedMaxWorkers  = 1 << 16
	scheduledCapacity = 1 << 22
)

// NewFixed returns a pool of n workers whose queue holds 65,536 tasks. When that is full, submitters
// wait ([Block]).
//
// Like every preset, it panics if an argument or an option is invalid.
func NewFixed(n int, opts ...Option) *Pool {
	return must(newPool(preset{core: n, max: n, queue: kindLinked, capacity: fixedCapacity, policy: Block}, opts))
}

// NewSingle returns a pool that runs one task at a time, in submission order. It is NewFixed(1), but
// refuses to be resized.
func NewSingle(opts ...Option) *Pool {
	return must(newPool(preset{core: 1, max: 1, single: true, queue: kindLinked, capacity: fixedCapacity, policy: Block}, opts))
}

// NewCached returns a pool with no queue, which starts a worker whenever none is idle and retires it
// after a minute idle. At 65,536 workers, submitters wait ([Block]).
func NewCached(opts ...Option) *Pool {
	return must(newPool(preset{max: cachedMaxWorkers, queue: kindSynchronous, policy: Block}, opts))
}

// NewFastResponse returns a pool for work that a user is waiting for. It has no queue: a task starts at
// once on one of up to max workers, or is refused with [ErrRejected].
func NewFastResponse(core, max int, opts ...Option) *Pool {
	return must(newPool(preset{core: core, max: max, queue: kindSynchronous, policy: Abort}, opts))
}

// NewBatch returns a pool for work where throughput matters: n workers and a resizable queue. When that
// is full, the submitter runs the task itself ([CallerRuns]).
func NewBatch(n, capacity int, opts ...Option) *Pool {
	return must(newPool(preset{core: n, max: n, queue: kindLinked, capacity: capacity, policy: CallerRuns}, opts))
}

// CPUBoundSize returns GOMAXPROCS + 1, a number of workers for tasks that only compute.
func CPUBoundSize() int { return runtime.GOMAXPROCS(0) + 1 }

// IOBoundSize returns 2 × GOMAXPROCS, a first guess for tasks that wait about as long as they compute.
func IOBoundSize() int { return 2 * runtime.GOMAXPROCS(0) }

// SizeFor returns GOMAXPROCS × (1 + wait/compute), rounded up: the workers that keep every core busy
// when each task waits and computes for those times. It panics if wait is negative or compute is not
// positive.
func SizeFor(wait, compute time.Duration) int {
	if wait < 0 || compute <= 0 {
		panicf("SizeFor: need a wait that is not negative and a positive compute, got %v and %v", wait, compute)
	}
	cores := float64(runtime.GOMAXPROCS(0))
	return int(min(math.Ceil(cores+cores*float64(wait)/float64(compute)), math.MaxInt32))
}

// A preset is a constructor's defaults.
type preset struct {
	kind      string
	core, max int
	single    bool
	queue     string
	capacity  int
	policy    Policy
}

func newPool(defaults preset, opts []Option) (*Pool, error) {
	d := &draft{queueKind: defaults.queue, settings: settings{
		name: "pool", kind: defaults.kind, core: defaults.core, max: defaults.max, single: defaults.single,
		keepAlive: defaultKeepAlive, handler: defaults.policy,
	}}
	if d.kind == "" {
		d.kind = kindPool
	}
	if err := d.apply(opts); err != nil {
		return nil, err
	}
	if err := d.makeQueue(defaults); err != nil {
		return nil, err
	}
	p := &Pool{
		queue: d.queue, store: foreignStore{d.queue}, contexts: newContextTree(),
		closing: make(chan struct{}), terminated: make(chan struct{}),
	}
	p.adoptLocked(&d.settings)
	p.meter.init()
	for _, a := range []*alarm{&p.due, &p.reaper, &p.retry} {
		a.init(func() {
			p.mu.Lock()
			a.fired()
			p.unlock()
		})
	}
	if d.kind == kindStealing {
		p.thieves = new(thieves)
	}
	if q, ok := d.queue.(*Queue); ok {
		p.builtin, p.store = q, q.store
		p.fair = q.kind == kindFairSynchronous
		p.linked, _ = q.store.(*linkedStore)
		p.delay, _ = q.store.(*delayStore)
		if p.intake = p.linked; q.Cap() == 0 {
			p.intake = &p.assigned.linkedStore
		}
		if !q.giveTo(p) {
			return nil, invalid("queue", "this %s queue is already in use", q.kind)
		}
	}
	if err := p.resizeQueueLocked(d.capacity); err != nil {
		return nil, err
	}
	return p, nil
}

// makeQueue checks the queue that a new pool was given, or makes the kind that it asks for.
func (d *draft) makeQueue(defaults preset) error {
	if d.queue != nil {
		if n := d.queue.Len(); n > 0 {
			return invalid("queue", "must be empty, but holds %d", n)
		}
		return d.checkCapacity()
	}
	capacity := defaults.capacity
	switch d.queueKind {
	case kindSynchronous:
		d.queue, capacity = NewSynchronousQueue(), 0
	case kindFairSynchronous:
		d.queue, capacity = NewFairSynchronousQueue(), 0
	case kindLinked:
		d.queue = NewLinkedQueue(defaultCapacity)
	case kindDelay:
		d.queue = NewDelayQueue(defaultCapacity)
	default:
		return invalid("queue", "a %s queue needs code: give it to the pool with WithQueue", d.queueKind)
	}
	if d.capacity == nil && d.queueKind == defaults.queue {
		d.capacity = &capacity
	}
	return d.checkCapacity()
}

// An engine is the Pool that does the work of a scheduled or a work-stealing pool.
type engine struct{ pool *Pool }

// TryExecute admits the task only if there is room now. See [Pool.TryExecute].
func (e engine) TryExecute(ctx context.Context, task Task) error { return e.pool.TryExecute(ctx, task) }

// Shutdown stops intake, and then waits until the accepted tasks have run or ctx ends. See
// [Pool.Shutdown].
func (e engine) Shutdown(ctx context.Context) error { return e.pool.Shutdown(ctx) }

// ShutdownNow stops intake, cancels the contexts of the running tasks, and returns the tasks that never
// started. It does not wait.
func (e engine) ShutdownNow() []Task { return e.pool.ShutdownNow() }

// AwaitTermination waits until the pool has been shut down and all its workers have left, or until ctx
// ends.
func (e engine) AwaitTermination(ctx context.Context) error { return e.pool.AwaitTermination(ctx) }

// Close is Shutdown with no deadline.
func (e engine) Close() error { return e.pool.Close() }

// Stats returns a reading of the pool.
func (e engine) Stats() Stats { return e.pool.Stats() }

// Config returns the pool's settings.
func (e engine) Config() Config { return e.pool.Config() }

// Reconfigure applies all the options or none. See [Pool.Reconfigure].
func (e engine) Reconfigure(opts ...Option) error { return e.pool.Reconfigure(opts...) }

// Validate returns the error that Reconfigure would, and changes nothing.
func (e engine) Validate(opts ...Option) error { return e.pool.Validate(opts...) }

// Managed is what all three kinds of pool offer to the code that watches and tunes them.
type Managed interface {
	Stats() Stats
	Config() Config
	Validate(opts ...Option) error
	Reconfigure(opts ...Option) error
}

// poolOf returns the Pool behind an executor, or nil. A type that embeds a pool may have an Execute of
// its own, so it does not count.
func poolOf(exec Executor) *Pool {
	switch e := exec.(type) {
	case *Pool:
		return e
	case *ScheduledPool:
		return e.pool
	case *StealingPool:
		return e.pool
	}
	return nil
}

func isNil(exec Executor) bool {
	switch e := exec.(type) {
	case *Pool:
		return e == nil
	case *ScheduledPool:
		return e == nil
	case *StealingPool:
		return e == nil
	}
	return exec == nil
}
