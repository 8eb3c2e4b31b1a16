package executor

import (
	"context"
	"fmt"
	"sync"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/ring"
)

// Keyed runs the tasks of each key one at a time, in submission order, and different keys in parallel.
// A key has at most one task in the executor, and goes to the back of its queue after each, so a slow or
// busy key holds up no other. A key with no task takes no memory. Its methods are safe for concurrent use.
//
// The first task of an idle key follows the executor's rejection policy. The others wait behind it and,
// once accepted, run even if the pool has filled up or been shut down meanwhile. When a key has its limit
// of waiting tasks, a pool's Block and CallerRuns make the submitter wait (unless it is a task of that
// pool), Discard and DiscardOldest drop one of the key's tasks, and all else refuses with [ErrRejected].
type Keyed[K comparable] struct {
	shared keyedShared
	keys   map[K]*keyQueue // guarded by shared.mu
	peak   int
}

type keyedShared struct {
	exec  Executor
	pool  *Pool // behind exec, if any
	limit int
	mu    sync.Mutex // guards every keyQueue
}

// A keyQueue holds the tasks that wait behind a key's current one.
type keyQueue struct {
	*keyedShared
	waiting ring.Ring[Item]
	blocked list.List[*transfer]
	forget  func() // removes the key

	node     list.Node[*keyQueue] // in the pool's keys, once a task has had to wait
	enrolled bool
}

// A keyedRun is a key's current task, as its executor sees it.
type keyedRun struct {
	task Task
	key  *keyQueue
}

// NewKeyed returns a Keyed that runs tasks on exec and lets limit of them wait for each key. It panics
// if exec is nil, or unless limit is at least 1 or [Unbounded].
func NewKeyed[K comparable](exec Executor, limit int) *Keyed[K] {
	if isNil(exec) {
		panic(errNilExecutor)
	}
	if limit < 1 {
		panicf("NewKeyed: the limit must be at least 1 or Unbounded, got %d", limit)
	}
	return &Keyed[K]{shared: keyedShared{exec: exec, pool: poolOf(exec), limit: limit}, keys: make(map[K]*keyQueue)}
}

// For returns an executor that runs its tasks under key, for [Submit] and the other helpers. A task that
// waits for such a future does not lend its worker.
func (k *Keyed[K]) For(key K) Executor { return keyExecutor[K]{k, key} }

type keyExecutor[K comparable] struct {
	keyed *Keyed[K]
	key   K
}

func (e keyExecutor[K]) Execute(ctx context.Context, task Task) error {
	return e.keyed.Execute(ctx, e.key, task)
}

// Go is Execute for a function.
func (k *Keyed[K]) Go(ctx context.Context, key K, f func(context.Context) error) error {
	return k.Execute(ctx, key, TaskFunc(f))
}

// Execute runs the task after those that were submitted earlier with the same key.
func (k *Keyed[K]) Execute(ctx context.Context, key K, task Task) error {
	if err := checkTask(ctx, task); err != nil {
		return err
	}
	if err := contextError(ctx); err != nil {
		return err
	}
	if key != key { //nolint:staticcheck,gocritic // a NaN could never be found again
		return fmt.Errorf("executor: key %v is not equal to itself", key)
	}
	k.shared.mu.Lock()
	if q := k.keys[key]; q != nil {
		return q.addAndUnlock(NewItem(ctx, task))
	}
	q := &keyQueue{keyedShared: &k.shared, forget: func() { k.forgetLocked(key) }}
	k.keys[key] = q
	k.peak = max(k.peak, len(k.keys))
	k.shared.mu.Unlock()

	err := k.shared.exec.Execute(ctx, &keyedRun{task, q})
	if err != nil {
		q.advance()
	}
	return err
}

func (k *Keyed[K]) forgetLocked(key K) {
	delete(k.keys, key)
	if k.peak > 64 && len(k.keys) < k.peak/8 { // a map never shrinks
		smaller := make(map[K]*keyQueue, len(k.keys))
		for key, q := range k.keys {
			smaller[key] = q
		}
		k.keys, k.peak = smaller, len(smaller)
	}
}

// enrolLocked lets the pool find the key's waiting tasks. It reports whether the pool is running.
func (q *keyQueue) enrolLocked() bool {
	if !q.enrolled {
		q.enrolled, q.node.Value = true, q
		q.pool.keys.add(&q.node)
	}
	return !isClosed(q.pool.closing)
}

// keyRegistry lists the keys on one pool that have had tasks waiting. Its lock is taken last.
type keyRegistry struct {
	mu   sync.Mutex
	keys list.List[*keyQueue]
}

func (r *keyRegistry) add(n *list.Node[*keyQueue]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keys.Push(n)
}

func (r *keyRegistry) remove(n *list.Node[*keyQueue]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n.Remove()
}

func (r *keyRegistry) pop() *list.Node[*keyQueue] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.keys.Pop()
}

// drainKeysLocked takes the tasks that wait behind their keys, for ShutdownNow.
func (p *Pool) drainKeysLocked() (items []Item) {
	for n := p.keys.pop(); n != nil; n = p.keys.pop() {
		q := n.Value
		q.mu.Lock()
		for q.waiting.Len() > 0 {
			items = append(items, q.waiting.PopFront())
		}
		q.mu.Unlock()
	}
	p.counts.unqueued.Add(uint64(len(items)))
	return items
}

func (q *keyQueue) addAndUnlock(it Item) error {
	p := q.pool
	if p != nil && !q.enrolLocked() {
		q.mu.Unlock()
		return p.refusal()
	}
	if q.waiting.Len() >= q.limit && q.blocked.Empty() {
		q.waiting.DeleteFunc(func(it Item) bool { // cancelled futures
			c := claimOf(it.task)
			return c != nil && c.resolved()
		})
	}
	if q.waiting.Len() < q.limit && q.blocked.Empty() {
		q.waiting.Push(it)
		q.mu.Unlock()
		return nil
	}

	policy := Abort
	if p != nil {
		policy, _ = p.settings.Load().handler.(Policy)
	}
	switch policy {
	case Block, CallerRuns:
		return q.blockAndUnlock(it)
	case DiscardOldest:
		q.waiting.Push(it)
		it = q.waiting.PopFront()
		fallthrough
	case Discard:
		q.mu.Unlock()
		p.Drop(it.ctx, it.task, nil)
		return nil
	default:
		q.mu.Unlock()
		err := fmt.Errorf("%w: its key already has %d tasks waiting", ErrRejected, q.limit)
		if p != nil {
			return p.countRefusal(err)
		}
		return err
	}
}

func (q *keyQueue) blockAndUnlock(it Item) error {
	t := &transfer{item: it, done: make(chan struct{})}
	t.node.Value = t
	q.blocked.Push(&t.node)
	q.mu.Unlock()

	if future, ok := it.task.(*ticket); ok && future.noWait || q.pool.callingWorker(it.ctx) != nil {
		q.mu.Lock()
		if t.node.Linked() && !isClosed(q.pool.closing) {
			q.waiting.Push(it)
			t.finish()
		}
		q.mu.Unlock()
	}
	select {
	case <-t.done:
		return nil
	case <-it.ctx.Done():
	case <-q.pool.closing:
	}
	q.mu.Lock()
	gaveUp := t.node.Remove()
	q.mu.Unlock()
	switch {
	case !gaveUp:
		return nil
	case it.ctx.Err() != nil:
		return contextError(it.ctx)
	}
	return q.pool.refusal()
}

// next removes the key's next task. If there is none, the key is forgotten.
func (q *keyQueue) next() (Item, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := q.blocked.Front(); n != nil && q.waiting.Len() <= q.limit && !isClosed(q.pool.closing) {
		q.waiting.Push(n.Value.item)
		n.Value.finish()
	}
	if q.waiting.Len() == 0 {
		if q.forget(); q.enrolled {
			q.pool.keys.remove(&q.node)
		}
		return Item{}, false
	}
	return q.waiting.PopFront(), true
}

// advance passes the key's next task to the executor. It does not wait for room, because its caller may
// hold the only worker.
func (q *keyQueue) advance() {
	for it, ok := q.next(); ok; it, ok = q.next() {
		run := &keyedRun{it.task, q}
		if q.pool == nil {
			go run.resumeOn(it.ctx, q.exec)
			return
		}
		if q.pool.resume(it.ctx, run) {
			return
		}
		q.pool.counts.unqueued.Add(1)
		q.pool.counts.discarded.Add(1)
		q.pool.tellDropped(it, ErrShutdown)
	}
}

// resumeOn submits an accepted task to an executor that may refuse it, and then runs it here instead.
func (r *keyedRun) resumeOn(ctx context.Context, exec Executor) {
	if exec.Execute(ctx, r) == nil {
		return
	}
	report := func(err error) {
		if err != nil {
			logFailure(ctx, "keyed", err)
		}
	}
	guard(func() { report(r.Run(ctx)) }, report)
}

func (r *keyedRun) Run(ctx context.Context) error {
	defer r.key.advance()
	return r.task.Run(ctx)
}

func (r *keyedRun) Dropped(reason error) {
	defer r.key.advance()
	if listener, ok := r.task.(DropListener); ok {
		listener.Dropped(reason)
	}
}
