package executor

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/executor/executor/internal/list"
)

// A keyQueue holds the tasks that wait behind a key's current one.
type keyQueue struct {
	*keyedShared
	waiting list.List[*keyedRun] // accepted
	length  int                  // of waiting
	blocked list.List[*keyedRun] // their submitters wait for room
	forget  func()               // removes the key

	// Once a task has had to wait, the key is in its pool's keys, and holds off its termination.
	node list.Node[*keyQueue]
}

// keyRegistry lists the keys on one pool that have had tasks waiting. The pool's mu guards it.
type keyRegistry = list.List[*keyQueue]

// A keyedRun is a key's task, as its executor sees it.
type keyedRun struct {
	task Task
	ctx  context.Context
	key  *keyQueue

	node   list.Node[*keyedRun]
	room   chan struct{} // is not nil while the run is blocked, and is closed when it is accepted
	ended  atomic.Bool   // the key has moved on
	inPool atomic.Bool   // a rejection handler has had it admitted
}

func (q *keyQueue) enrolled() bool { return q.node.Value != nil }

func (q *keyQueue) closed() bool { return q.pool != nil && isClosed(q.pool.closing) }

// acceptLocked puts a run, which may be blocked, at the back of those that wait.
func (q *keyQueue) acceptLocked(r *keyedRun) {
	if r.node.Remove() {
		close(r.room)
		r.room = nil
	}
	q.waiting.Push(&r.node)
	q.length++
}

// removeLocked reports whether the run was waiting, and gives its place to a blocked one.
func (q *keyQueue) removeLocked(r *keyedRun) bool {
	if r.room != nil || !r.node.Remove() {
		return false
	}
	if q.length--; q.length < q.limit && !q.blocked.Empty() && !q.closed() {
		q.acceptLocked(q.blocked.Front().Value)
	}
	return true
}

// popLocked removes the oldest waiting run, or returns nil.
func (q *keyQueue) popLocked() *keyedRun {
	n := q.waiting.Front()
	if n == nil {
		return nil
	}
	q.removeLocked(n.Value)
	return n.Value
}

func (q *keyQueue) addAndUnlock(r *keyedRun) error {
	r.node.Value = r
	err := q.admitAndUnlock(r)
	if t, ok := r.task.(*ticket); ok && err == nil {
		t.listen(&listening{resolved: func(int) { r.withdraw() }})
	}
	return q.countRefusal(err)
}

func (q *keyQueue) admitAndUnlock(r *keyedRun) error {
	if q.closed() {
		q.mu.Unlock()
		return q.pool.refusal()
	}
	if q.length < q.limit {
		q.acceptLocked(r)
		q.mu.Unlock()
		return nil
	}

	policy := Abort
	if q.pool != nil {
		policy, _ = q.pool.settings.Load().handler.(Policy)
	}
	switch policy {
	case Block, CallerRuns:
		return q.blockAndUnlock(r)
	case DiscardOldest:
		q.acceptLocked(r)
		r = q.popLocked()
		fallthrough
	case Discard:
		q.mu.Unlock()
		q.pool.Drop(r.ctx, r.task, nil)
		return nil
	default:
		q.mu.Unlock()
		return fmt.Errorf("%w: its key already has %d tasks waiting", ErrRejected, q.limit)
	}
}

func (q *keyQueue) blockAndUnlock(r *keyedRun) error {
	room := make(chan struct{})
	r.room = room
	q.blocked.Push(&r.node)
	q.mu.Unlock()

	if t, ok := r.task.(*ticket); ok && t.noWait || q.pool.callingWorker(r.ctx) != nil {
		q.mu.Lock()
		if r.room != nil && !q.closed() {
			q.acceptLocked(r)
		}
		q.mu.Unlock()
	}
	var err error
	select {
	case <-room:
		return nil
	case <-r.ctx.Done():
		err = contextError(r.ctx)
	case <-abandoned(r.task):
		err = context.Canceled
	case <-q.pool.closing:
		err = q.pool.refusal()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.room == nil {
		return nil
	}
	r.node.Remove()
	return err
}

// withdraw frees the place of a future that has resolved while it waited.
func (r *keyedRun) withdraw() {
	q := r.key
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.removeLocked(r) && q.pool != nil {
		q.pool.counts.unqueued.Add(1)
		q.pool.counts.discarded.Add(1)
	}
}

// drainKeysLocked takes the tasks that wait behind their keys, for ShutdownNow.
func (p *Pool) drainKeysLocked() (items []Item) {
	for n := p.keys.Front(); n != nil; n = p.keys.After(n) {
		q := n.Value
		q.mu.Lock()
		for r := q.popLocked(); r != nil; r = q.popLocked() {
			items = append(items, NewItem(r.ctx, r.task))
		}
		q.mu.Unlock()
	}
	p.counts.unqueued.Add(uint64(len(items)))
	return items
}

// endTurn passes the key's next task to the executor, or forgets the key. It does not wait for room,
// because its caller may hold the only worker.
func (r *keyedRun) endTurn() {
	if r.ended.Swap(true) {
		return
	}
	q := r.key
	q.mu.Lock()
	if q.enrolled() {
		q.mu.Unlock()
		q.advanceInPool()
	} else if next := q.nextAndUnlock(); next != nil {
		go next.resumeOutsidePool()
	}
}

func (q *keyQueue) nextAndUnlock() *keyedRun {
	defer q.mu.Unlock()
	next := q.popLocked()
	if next == nil {
		q.forget()
	}
	return next
}

// advanceInPool holds the pool's lock throughout, so that ShutdownNow finds the task in one place or the
// other. Having been accepted, the task is admitted however full the pool is, and even after Shutdown.
func (q *keyQueue) advanceInPool() {
	p := q.pool
	p.mu.Lock()
	defer p.unlock()
	q.mu.Lock()
	switch next := q.nextAndUnlock(); {
	case next == nil:
		q.node.Remove()
		p.unsettled--
	case p.line.len() > 0 || !p.acceptLocked(next.ctx, next, (*Pool).admitLocked):
		p.acceptLocked(next.ctx, next, (*Pool).joinLineLocked)
	}
}

// resumeOutsidePool submits an accepted task to an executor that may refuse it, and then runs it here.
func (r *keyedRun) resumeOutsidePool() {
	report := func(err error) {
		if err != nil {
			logFailure(r.ctx, "keyed", err)
		}
	}
	guard(func() {
		err := r.key.exec.Execute(r.ctx, r)
		if err != nil && !r.ended.Load() { // an inline executor may return the task's own error
			err = r.Run(r.ctx)
		}
		report(err)
	}, func(crash error) {
		r.endTurn()
		report(crash)
	})
}

func (r *keyedRun) Run(ctx context.Context) error {
	defer r.endTurn()
	return r.task.Run(ctx)
}

func (r *keyedRun) Dropped(reason error) {
	defer r.endTurn()
	if listener, ok := r.task.(DropListener); ok {
		listener.Dropped(reason)
	}
}

// readmitted records that a rejection handler has given its task back to a pool.
func readmitted(task Task) {
	if r, ok := task.(*keyedRun); ok {
		r.inPool.Store(true)
	}
}

// handlerReturned ends the turn of a keyed task that a rejection handler has kept, since no pool will.
func handlerReturned(task Task) {
	if r, ok := task.(*keyedRun); ok && !r.inPool.Load() {
		r.endTurn()
	}
}
