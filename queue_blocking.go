package executor

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/list"
)

// Queue is the [BlockingQueue] that this package's constructors return. It adds a capacity and
// waiting to a storage.
//
// Once a pool has the queue, Len, Cap, SetCap, Delay and Items still work, and the methods that add or
// remove items panic: a task that went round the pool would be lost to its future and to Stats.
type Queue struct {
	kind     string
	store    store
	capacity atomic.Int64
	owner    atomic.Pointer[Pool] // whose lock then guards the store

	mu      sync.Mutex // guards the fields below, and the store
	putters list.List[*transfer]
	takers  list.List[*transfer]
	due     alarm
	passing Item
}

// A transfer is a blocked Put or Take. It is done once it has left its list.
type transfer struct {
	node list.Node[*transfer]
	item Item
	done chan struct{}
}

func newQueue(kind string, s store, capacity int) *Queue {
	if err := checkCapacity(kind, capacity); err != nil {
		panic(err)
	}
	q := &Queue{kind: kind, store: s}
	q.capacity.Store(int64(capacity))
	q.due.init(func() {
		q.mu.Lock()
		defer q.unlock() // with nobody blocked, as in a pool's queue, this leaves the store alone
		q.due.fired()
	})
	return q
}

// lock is for the methods that add or remove items.
func (q *Queue) lock() {
	q.mu.Lock()
	if p := q.owner.Load(); p != nil {
		q.mu.Unlock()
		panicf("this queue belongs to pool %q: use the pool's Execute or RemoveFunc", p.settings.Load().name)
	}
}

// share takes the lock of the queue's pool if it has one, and otherwise the queue's. It returns the pool.
func (q *Queue) share() *Pool {
	q.mu.Lock()
	p := q.owner.Load()
	if p != nil {
		q.mu.Unlock()
		p.mu.Lock()
	}
	return p
}

func (q *Queue) unshare(p *Pool) {
	if p != nil {
		p.unlock()
	} else {
		q.unlock()
	}
}

// unlock first serves every blocked call that can now proceed.
func (q *Queue) unlock() {
	defer q.mu.Unlock()
	for q.serveTaker() || q.servePutter() {
	}
	q.passing = Item{}
	if !q.takers.Empty() && q.store.len() > 0 {
		q.due.set(q.store.nextDue())
	} else {
		q.due.stop()
	}
}

// next picks the blocked call to serve. Only the unfair synchronous queue prefers the newest.
func (q *Queue) next(blocked *list.List[*transfer]) *transfer {
	if q.kind == kindSynchronous {
		return blocked.Back().Value
	}
	return blocked.Front().Value
}

func (t *transfer) finish() {
	t.node.Remove()
	close(t.done)
}

func (q *Queue) serveTaker() bool {
	if q.takers.Empty() {
		return false
	}
	it, ok := q.pollLocked()
	if ok {
		q.handOver(it)
	}
	return ok
}

func (q *Queue) handOver(it Item) {
	taker := q.next(&q.takers)
	taker.item = it
	taker.finish()
}

func (q *Queue) servePutter() bool {
	if q.putters.Empty() {
		return false
	}
	putter := q.next(&q.putters)
	ok := q.store.push(&putter.item, q.Cap())
	if ok {
		putter.finish()
	}
	return ok
}

func (q *Queue) offerLocked(it Item) bool {
	if q.Cap() == 0 && !q.takers.Empty() {
		q.handOver(it)
		return true
	}
	return q.store.push(q.pass(it), q.Cap())
}

// pass lends the store a place for an item, since a pointer to a variable would move that to the heap.
func (q *Queue) pass(it Item) *Item {
	q.passing = it
	return &q.passing
}

func (q *Queue) pollLocked() (Item, bool) {
	if q.Cap() == 0 && !q.putters.Empty() {
		putter := q.next(&q.putters)
		putter.finish()
		return putter.item, true
	}
	ok := q.store.pop(q.pass(Item{}))
	return q.passing, ok
}

// await makes the attempt and, if that fails, waits among the blocked calls.
func (q *Queue) await(ctx context.Context, blocked *list.List[*transfer], it Item, attempt func() (Item, bool)) (Item, error) {
	if ctx == nil {
		return Item{}, errNilContext
	}
	if err := ctx.Err(); err != nil {
		return Item{}, err
	}
	var t *transfer
	func() {
		q.lock()
		defer q.unlock()
		if got, ok := attempt(); ok {
			it = got
			return
		}
		t = &transfer{item: it, done: make(chan struct{})}
		t.node.Value = t
		blocked.Push(&t.node)
	}()
	if t == nil {
		return it, nil
	}
	select {
	case <-t.done:
	case <-ctx.Done():
		q.mu.Lock()
		defer q.unlock()
		if t.node.Remove() {
			return Item{}, ctx.Err()
		}
	}
	return t.item, nil
}

// Offer adds the item if there is room.
func (q *Queue) Offer(it Item) bool {
	q.lock()
	defer q.unlock()
	return q.offerLocked(it)
}

// Put adds the item, waiting for room.
func (q *Queue) Put(ctx context.Context, it Item) error {
	_, err := q.await(ctx, &q.putters, it, func() (Item, bool) { return it, q.offerLocked(it) })
	return err
}

// Poll removes the next item, if one is due.
func (q *Queue) Poll() (Item, bool) {
	q.lock()
	defer q.unlock()
	return q.pollLocked()
}

// Take removes the next item, waiting for one to be due.
func (q *Queue) Take(ctx context.Context) (Item, error) {
	return q.await(ctx, &q.takers, Item{}, q.pollLocked)
}

// Evict removes the item that [DiscardOldest] would drop: the oldest, or in a priority queue the
// least urgent.
func (q *Queue) Evict() (Item, bool) {
	q.lock()
	defer q.unlock()
	ok := q.store.evict(q.pass(Item{}))
	return q.passing, ok
}

// Delay returns how long it is until the next item is due: zero if it is, or if there is none.
func (q *Queue) Delay() time.Duration {
	defer q.unshare(q.share())
	if delay, ok := q.store.(*delayStore); ok {
		delay.sort()
	}
	if due := q.store.nextDue(); due != alreadyDue {
		return due.Until()
	}
	return 0
}

// Len returns the number of items, due or not.
func (q *Queue) Len() int {
	p := q.share()
	defer q.unshare(p)
	if p != nil {
		return p.queuedLocked()
	}
	return q.store.len()
}

// Cap returns the capacity.
func (q *Queue) Cap() int { return int(q.capacity.Load()) }

// SetCap changes the capacity, even while a pool uses the queue. Lowering it drops nothing.
func (q *Queue) SetCap(capacity int) error {
	if err := checkCapacity(q.kind, capacity); err != nil {
		return err
	}
	defer q.unshare(q.share())
	q.capacity.Store(int64(capacity))
	return nil
}

// Items returns a copy of the items in the order in which they would be taken.
func (q *Queue) Items() []Item {
	p := q.share()
	defer q.unshare(p)
	items := q.store.items()
	if p != nil {
		items = slices.DeleteFunc(items, func(it Item) bool { return withdrawn(it.task) })
	}
	return items
}

// RemoveFunc removes the items that match and returns their number. For a pool's queue, call
// [Pool.RemoveFunc] instead.
func (q *Queue) RemoveFunc(match func(Item) bool) (removed int) {
	q.lock()
	defer q.unlock()
	// A panic waits until the store is whole again.
	var panicked any
	q.store.deleteFunc(func(it Item) (matched bool) {
		if panicked != nil {
			return false
		}
		defer func() { panicked = recover() }()
		if matched = match(it); matched {
			removed++
		}
		return matched
	})
	if panicked != nil {
		panic(panicked)
	}
	return removed
}

// giveTo makes the queue a pool's, unless it is another's or somebody is blocked on it.
func (q *Queue) giveTo(p *Pool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.takers.Empty() && q.putters.Empty() && q.owner.CompareAndSwap(nil, p)
}
