package executor

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/executor/executor/internal/clock"
)

// Unbounded is the capacity of a queue with no limit.
const Unbounded = math.MaxInt

// An Item is a task in a queue.
type Item struct {
	task  Task
	ctx   context.Context
	stamp stamp
}

// NewItem returns an item, for using or testing a queue apart from a pool.
func NewItem(ctx context.Context, task Task) Item { return Item{task: task, ctx: ctx} }

// Task returns the task. For a future or a group it is an opaque value.
func (it Item) Task() Task { return userTask(it.task) }

// Context returns the context that the task was submitted with.
func (it Item) Context() context.Context { return it.ctx }

// Due returns when a scheduled or [Delayed] task is due, and the zero time for any other.
func (it Item) Due() time.Time {
	if run, ok := it.task.(*keyedRun); ok {
		it.task = run.task
	}
	if d, ok := it.task.(Delayed); ok {
		return d.Due()
	}
	if due := it.due(); due != alreadyDue {
		return due.Time()
	}
	return time.Time{}
}

const alreadyDue clock.Instant = math.MinInt64

func (it *Item) due() clock.Instant {
	switch t := it.task.(type) {
	case *scheduledRun:
		return t.Due
	case *ticket:
		return t.due()
	case *keyedRun:
		inner := Item{task: t.task}
		return inner.due()
	case Delayed:
		if due := t.Due(); !due.IsZero() {
			return clock.At(due)
		}
	}
	return alreadyDue
}

// mayStartNow reports whether the task may skip the queue. A periodic task needs its place there.
func (it *Item) mayStartNow() bool {
	if run, ok := it.task.(*scheduledRun); ok && run.periodic() {
		return false
	}
	due := it.due()
	return due == alreadyDue || due <= clock.Now()
}

// mayStartNow is the item's, in a pool whose queue can hold a task back. Any other ignores due times.
func (p *Pool) mayStartNow(it *Item) bool {
	return it.mayStartNow() || p.queue.Cap() == 0 || p.builtin != nil && p.builtin.kind != kindDelay
}

// A BlockingQueue holds a pool's waiting tasks. All its methods are safe for concurrent use.
//
// To give a pool a new ordering, implement [Storage] and call [NewQueue]. Implement BlockingQueue
// itself only to wrap or replace the whole queue, and check it with package queuetest.
//
// A pool calls only the methods that do not block, and puts its own workers to sleep, so its promises
// hold for any queue. It may hold its lock meanwhile: a queue must not call the pool. A queue belongs
// to one pool, which alone adds and removes items.
//
// A queue may also have the methods SetCap and Evict of [Queue]. Without SetCap it cannot be resized.
// Without Evict, [DiscardOldest] drops what Poll returns.
type BlockingQueue interface {
	// Offer adds the item if there is room.
	Offer(Item) bool
	// Put adds the item, waiting for room. It adds nothing if it returns the context's error.
	Put(context.Context, Item) error
	// Poll removes the next item, if one is due.
	Poll() (Item, bool)
	// Take removes the next item, waiting for one to be due. It removes nothing if it returns the
	// context's error.
	Take(context.Context) (Item, error)
	// Delay returns how long it is until the next item is due: zero if it is, or if there is none.
	Delay() time.Duration
	// Len returns the number of items, due or not.
	Len() int
	// Cap returns the capacity: [Unbounded] for no limit, and zero for a synchronous queue.
	Cap() int
	// Items returns a copy of the items in the order in which they would be taken.
	Items() []Item
	// RemoveFunc calls match once for each item, in any order, removes those for which it returns
	// true, and returns their number. The match function must not use the queue.
	RemoveFunc(match func(Item) bool) int
}

type (
	resizer interface{ SetCap(int) error }
	evicter interface{ Evict() (Item, bool) }
)

// A store is the part of a queue that never waits, and all that a pool asks of one. Its owner's lock
// is held for every call but pop, which workers call freely (in a delay store, they call popFreely).
//
// Items go by pointer, since one is too large for the compiler to keep in registers, and copying it from
// call to call would double the cost of a task.
type store interface {
	push(it *Item, limit int) bool // false if it holds limit items or more
	pop(*Item) bool
	evict(*Item) bool
	len() int
	nextDue() clock.Instant // meaningful only if there are items
	items() []Item
	deleteFunc(func(Item) bool)
}

// foreignStore shows a user's BlockingQueue as a store. The queue applies its own limit.
type foreignStore struct{ q BlockingQueue }

func (s foreignStore) push(it *Item, _ int) bool        { return s.q.Offer(*it) }
func (s foreignStore) len() int                         { return s.q.Len() }
func (s foreignStore) items() []Item                    { return s.q.Items() }
func (s foreignStore) deleteFunc(match func(Item) bool) { s.q.RemoveFunc(match) }

func (s foreignStore) pop(it *Item) (ok bool) {
	*it, ok = s.q.Poll()
	return ok
}

func (s foreignStore) evict(it *Item) bool {
	q, ok := s.q.(evicter)
	if !ok {
		return s.pop(it)
	}
	*it, ok = q.Evict()
	return ok
}

func (s foreignStore) nextDue() clock.Instant {
	if delay := s.q.Delay(); delay > 0 {
		return clock.Now().Add(delay)
	}
	return alreadyDue
}

// Names of the kinds of queue, as Stats and Config give them.
const (
	kindLinked          = "linked"
	kindSynchronous     = "synchronous"
	kindFairSynchronous = "fair-synchronous"
	kindDelay           = "delay"
	kindPriority        = "priority"
	kindCustom          = "custom"
)

func queueKind(q BlockingQueue) string {
	if q, ok := q.(*Queue); ok {
		return q.kind
	}
	return kindCustom
}

func checkCapacity(kind string, capacity int) error {
	if kind == kindSynchronous || kind == kindFairSynchronous {
		if capacity != 0 {
			return invalid("queue-capacity", "a synchronous queue has no capacity, got %v", Capacity(capacity))
		}
	} else if capacity < 1 {
		return invalid("queue-capacity", "must be at least 1 or unbounded, got %d", capacity)
	}
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func panicf(format string, args ...any) { panic(fmt.Errorf("executor: "+format, args...)) }
