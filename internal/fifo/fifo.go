// Package fifo is a first-in first-out queue whose two ends share no lock and few cache lines.
package fifo

import (
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/tuning"
)

// recycleBelow is the backlog up to which emptied chunks are kept for reuse, until the collector
// next runs. A longer queue gives them straight back.
const recycleBelow = 1 << 16

type chunk[T any] struct {
	slots [tuning.ChunkSlots]T
	next  *chunk[T]
}

// Queue is a list of chunks. The zero value is empty.
//
// The caller serializes Reserve and Commit, All and DeleteFunc. Pop and Len may be called at any time.
//
// A slot belongs to the producer until pushed passes it, and then to the consumers, who clear it.
// Each end keeps its last sight of the other's count, and looks again only when that would stop it.
type Queue[T any] struct {
	_ tuning.CacheLine

	tail       *chunk[T]
	tailSlot   int
	poppedSeen uint64
	spare      *sync.Pool // apart from the queue, which the runtime's list of pools would keep alive
	pushed     atomic.Uint64

	_ tuning.CacheLine

	popMu      sync.Mutex
	head       *chunk[T]
	headSlot   int
	pushedSeen uint64
	popped     atomic.Uint64
	recycle    *sync.Pool // spare, on the consumers' cache line

	_ tuning.CacheLine
}

// Len returns the number of elements. It is exact if either end is at rest.
func (q *Queue[T]) Len() int {
	popped := q.popped.Load()
	return int(q.pushed.Load() - popped)
}

// Reserve returns the next slot, or nil if the queue holds limit elements or more. The caller fills it
// in place, which is much faster than passing a large T by value, and then calls Commit.
func (q *Queue[T]) Reserve(limit int) *T {
	pushed := q.pushed.Load()
	if pushed-q.poppedSeen >= uint64(limit) {
		if q.poppedSeen = q.popped.Load(); pushed-q.poppedSeen >= uint64(limit) {
			return nil
		}
	}
	if q.tail == nil || q.tailSlot == tuning.ChunkSlots {
		q.extend()
	}
	return &q.tail.slots[q.tailSlot]
}

// Commit adds the reserved slot to the queue.
func (q *Queue[T]) Commit() {
	q.tailSlot++
	q.pushed.Add(1)
}

func (q *Queue[T]) extend() {
	if q.tail == nil {
		q.spare = &sync.Pool{New: func() any { return new(chunk[T]) }}
		q.recycle = q.spare
		q.tail = new(chunk[T])
		q.head = q.tail
		return
	}
	q.tail.next = q.spare.Get().(*chunk[T])
	q.tail, q.tailSlot = q.tail.next, 0
}

// Pop moves the oldest element to v, if there is one.
func (q *Queue[T]) Pop(v *T) bool {
	q.popMu.Lock()
	popped := q.popped.Load()
	if popped == q.pushedSeen {
		if q.pushedSeen = q.pushed.Load(); popped == q.pushedSeen {
			q.popMu.Unlock()
			return false
		}
	}
	if q.headSlot == tuning.ChunkSlots {
		q.advance(q.pushedSeen - popped)
	}
	slot := &q.head.slots[q.headSlot]
	var zero T
	*v = *slot
	*slot = zero
	q.headSlot++
	q.popped.Store(popped + 1)
	q.popMu.Unlock()
	return true
}

func (q *Queue[T]) advance(backlog uint64) {
	used := q.head
	q.head, q.headSlot, used.next = used.next, 0, nil
	if backlog <= recycleBelow {
		q.recycle.Put(used)
	}
}

// All returns a copy of the elements, oldest first.
func (q *Queue[T]) All() []T {
	q.popMu.Lock()
	defer q.popMu.Unlock()
	all := make([]T, q.Len())
	read := cursor[T]{q.head, q.headSlot}
	for i := range all {
		all[i] = *read.next()
	}
	return all
}

// DeleteFunc removes the elements that match, oldest first, and keeps the order of the others.
func (q *Queue[T]) DeleteFunc(match func(T) bool) {
	q.popMu.Lock()
	defer q.popMu.Unlock()
	n := q.Len()
	// Decide first, so that a panic in match loses nothing.
	doomed := make([]bool, n)
	read := cursor[T]{q.head, q.headSlot}
	write := read
	for i := range doomed {
		doomed[i] = match(*read.next())
	}
	read, kept := write, q.popped.Load()
	for _, gone := range doomed {
		if v := *read.next(); !gone {
			*write.next() = v
			kept++
		}
	}
	if n > 0 {
		clear(write.chunk.slots[write.slot:])
		write.chunk.next = nil
		q.tail, q.tailSlot, q.pushedSeen = write.chunk, write.slot, kept
		q.pushed.Store(kept)
	}
}

type cursor[T any] struct {
	chunk *chunk[T]
	slot  int
}

func (c *cursor[T]) next() *T {
	if c.slot == tuning.ChunkSlots {
		c.chunk, c.slot = c.chunk.next, 0
	}
	c.slot++
	return &c.chunk.slots[c.slot-1]
}
