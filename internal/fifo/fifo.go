// Package fifo is a first-in first-out queue whose two ends share no lock and few cache lines.
package fifo

import (
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/tuning"
)

const (
	// recycleBelow is the backlog up to which emptied chunks are kept for reuse, until the collector
	// next runs. A longer queue gives them straight back.
	recycleBelow = 1 << 16
	// frozen is set in Queue.popped to keep readers out.
	frozen = 1 << 63
)

type chunk[T any] struct {
	first atomic.Uint64 // the number of the element in slot 0
	uses  atomic.Int32  // one for each slot that is not reported read, and one until the head has passed
	next  *chunk[T]
	slots [tuning.ChunkSlots]T
}

// Queue is a list of chunks. The zero value is empty.
//
// The caller serializes Reserve and Commit, All and DeleteFunc. Pop and Len may be called at any time.
//
// Elements are numbered. A slot belongs to the producer until pushed passes it, and then to the reader
// that moves popped past it, who clears it. Each end keeps its last sight of the other's count, and
// looks again only when that would stop it. Neither count ever falls.
type Queue[T any] struct {
	_ tuning.CacheLine

	tail       *chunk[T]
	tailSlot   int
	poppedSeen uint64
	pushed     atomic.Uint64

	_ tuning.CacheLine

	popped atomic.Uint64
	head   atomic.Pointer[chunk[T]]
	headMu sync.Mutex // held to move head, and while popped is frozen

	_ tuning.CacheLine

	spare *sync.Pool // apart from the queue, which the runtime's list of pools would keep alive
}

// A Reader is one consumer's place in a queue. It reports the slots that it has read a chunk at a time,
// which leaves one atomic operation for each element. The zero value is ready for use.
type Reader[T any] struct {
	chunk      *chunk[T]
	pushedSeen uint64
	unreported int32
}

// Len returns the number of elements. It is exact if either end is at rest.
func (q *Queue[T]) Len() int {
	popped := q.popped.Load() &^ frozen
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
		q.extend(pushed)
	}
	return &q.tail.slots[q.tailSlot]
}

// Commit adds the reserved slot to the queue.
func (q *Queue[T]) Commit() {
	q.tailSlot++
	q.pushed.Add(1)
}

func (q *Queue[T]) extend(first uint64) {
	if q.spare == nil {
		q.spare = &sync.Pool{New: func() any { return new(chunk[T]) }}
	}
	c := q.spare.Get().(*chunk[T])
	c.uses.Store(tuning.ChunkSlots + 1)
	c.first.Store(first)
	if q.tail == nil {
		q.head.Store(c)
	} else {
		q.tail.next = c
	}
	q.tail, q.tailSlot = c, 0
}

// Pop moves the oldest element to v, if there is one.
func (q *Queue[T]) Pop(r *Reader[T], v *T) bool {
	for lost := 0; ; {
		n := q.popped.Load()
		if n >= r.pushedSeen {
			if r.pushedSeen = q.pushed.Load(); n == r.pushedSeen {
				return false
			}
		}
		// The chunk may be reused at any time until the swap, which then fails.
		c := q.head.Load()
		i := n - c.first.Load()
		switch {
		case i >= tuning.ChunkSlots:
			q.advance()
		case q.popped.CompareAndSwap(n, n+1):
			var zero T
			*v, c.slots[i] = c.slots[i], zero
			if c != r.chunk {
				q.Rest(r)
				r.chunk = c
			}
			r.unreported++
			return true
		default:
			lost++
			backOff(lost)
		}
	}
}

// Rest lets go of the chunk that r has been reading, so that it can be reused.
func (q *Queue[T]) Rest(r *Reader[T]) {
	if r.chunk != nil {
		q.release(r.chunk, r.unreported)
		r.chunk, r.unreported = nil, 0
	}
}

func (q *Queue[T]) release(c *chunk[T], uses int32) {
	if c.uses.Add(-uses) == 0 && q.Len() <= recycleBelow {
		q.spare.Put(c)
	}
}

// advance moves head to the oldest element's chunk, once popped is not frozen.
func (q *Queue[T]) advance() {
	q.headMu.Lock()
	q.advanceLocked(q.popped.Load())
	q.headMu.Unlock()
}

func (q *Queue[T]) advanceLocked(popped uint64) {
	// The chunk of the newest element stays, since its link is the producer's.
	oldest := min(popped, q.pushed.Load()-1)
	for c := q.head.Load(); oldest >= c.first.Load()+tuning.ChunkSlots; c = q.head.Load() {
		q.head.Store(c.next)
		c.next = nil
		q.release(c, 1)
	}
}

// hold keeps readers out while it calls edit, which reaches n elements through at, oldest first. Edit
// returns how many slots at the front it has emptied.
func (q *Queue[T]) hold(edit func(n int, at func(i int) *T) (emptied int)) {
	if q.Len() == 0 {
		return
	}
	q.headMu.Lock()
	defer q.headMu.Unlock()
	popped := q.popped.Or(frozen)
	defer func() {
		q.advanceLocked(popped)
		q.popped.Store(popped)
	}()
	var chunks []*chunk[T]
	for c := q.head.Load(); c != nil; c = c.next {
		chunks = append(chunks, c)
	}
	skip := int(popped - chunks[0].first.Load())
	popped += uint64(edit(q.Len(), func(i int) *T {
		return &chunks[(skip+i)/tuning.ChunkSlots].slots[(skip+i)%tuning.ChunkSlots]
	}))
}

// All returns a copy of the elements, oldest first.
func (q *Queue[T]) All() []T {
	all := []T{}
	q.hold(func(n int, at func(int) *T) int {
		all = make([]T, n)
		for i := range all {
			all[i] = *at(i)
		}
		return 0
	})
	return all
}

// DeleteFunc removes the elements that match, oldest first, and keeps the order of the others.
func (q *Queue[T]) DeleteFunc(match func(T) bool) {
	q.hold(func(n int, at func(int) *T) int {
		// Decide first, so that a panic in match loses nothing.
		doomed := make([]bool, n)
		for i := range doomed {
			doomed[i] = match(*at(i))
		}
		front := n
		for i := n - 1; i >= 0; i-- {
			var v T
			if v, *at(i) = *at(i), v; !doomed[i] {
				front--
				*at(front) = v
			}
		}
		return front
	})
}

// backOff lets the reader that won a race go on alone for a moment. Readers meet only over tiny elements,
// and then passing the count between processors costs more than the second reader adds.
func backOff(lost int) {
	for range tuning.BackOffSpins << min(lost, 6) {
	}
}
