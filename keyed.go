package executor

import (
	"context"
	"fmt"
	"sync"
)

// Keyed runs the tasks of each key one at a time, in submission order, and different keys in parallel.
// A key has at most one task in the executor, and goes to the back of its queue after each, so a slow or
// busy key holds up no other. A key with no task takes no memory. Its methods are safe for concurrent use.
//
// The first task of an idle key follows the executor's rejection policy. The others wait behind it and,
// once accepted, run even if the pool has filled up or been shut down meanwhile. When a key has its limit
// of waiting tasks, a pool's Block and CallerRuns make the submitter wait (unless it is a task of that
// pool), Discard and DiscardOldest drop one of the key's tasks, and all else refuses with [ErrRejected].
//
// A task that a [RejectionHandler] stores or runs by itself gives up its turn when the handler returns.
// If an executor that is not one of this package's pools refuses a task that has waited, the task runs
// on a goroutine of its own.
type Keyed[K comparable] struct {
	shared keyedShared
	keys   map[K]*keyQueue // guarded by shared.mu
	peak   int
}

type keyedShared struct {
	exec  Executor
	pool  *Pool // behind exec, if any
	limit int
	mu    sync.Mutex // guards every keyQueue; taken after the pool's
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
// waits for such a future does not lend its worker. Cancel frees a place behind the key at once, but one
// in the executor's queue only when a worker reaches it.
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
	if key != key { //nolint:gocritic // a NaN could never be found again
		return fmt.Errorf("executor: key %v is not equal to itself", key)
	}
	if err := contextError(ctx); err != nil {
		return k.shared.countRefusal(err)
	}
	run := &keyedRun{task: task, ctx: ctx}
	if run.key = k.lock(key); run.key != nil {
		return run.key.addAndUnlock(run)
	}
	run.key = &keyQueue{keyedShared: &k.shared, forget: func() { k.forgetLocked(key) }}
	k.keys[key] = run.key
	k.peak = max(k.peak, len(k.keys))
	k.shared.mu.Unlock()

	var err error
	answered := false
	defer func() {
		if !answered || err != nil {
			run.endTurn()
		}
	}()
	err = k.shared.exec.Execute(ctx, run)
	answered = true
	return err
}

// lock takes the lock and returns the key's queue, or nil if the key is idle. A queue is enrolled unless
// its pool has been shut down.
func (k *Keyed[K]) lock(key K) *keyQueue {
	k.shared.mu.Lock()
	q, p := k.keys[key], k.shared.pool
	if q == nil || p == nil || q.enrolled() {
		return q
	}
	k.shared.mu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	k.shared.mu.Lock()
	if q = k.keys[key]; q != nil && !q.enrolled() && p.state == Running {
		q.node.Value = q
		p.keys.Push(&q.node)
		p.unsettled++
	}
	return q
}

func (s *keyedShared) countRefusal(err error) error {
	if s.pool == nil {
		return err
	}
	return s.pool.countRefusal(err)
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
