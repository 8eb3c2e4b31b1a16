package executor

import (
	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/minmax"
)

// NewPriorityQueue returns a queue that gives out the least item first, by compare, and equal items in
// the order of their arrival. The task of a future is opaque, so give it its priority by its context.
//
// Compare is called on submitters' and workers' goroutines, and must neither panic nor use the pool.
// NewPriorityQueue panics if it is nil, or unless capacity is at least 1 or [Unbounded].
func NewPriorityQueue(capacity int, compare func(a, b Item) int) *Queue {
	if compare == nil {
		panicf("NewPriorityQueue: nil compare function")
	}
	s := &priorityStorage{newest: stampTimed.at(clock.Now() - 1)}
	s.heap.Compare = func(a, b Item) int {
		if order := compare(a, b); order != 0 {
			return order
		}
		return a.stamp.compare(b.stamp)
	}
	return newQueue(kindPriority, &lockedStore{storage: s}, capacity)
}

// priorityStorage breaks ties by the items' stamps, which it makes strictly increasing. A sequence
// number would cost every item another eight bytes.
type priorityStorage struct {
	heap   minmax.Heap[Item]
	newest stamp
}

func (s *priorityStorage) Push(it Item) {
	it.stamp = it.stamp.after(s.newest)
	s.heap.Push(it)
	s.newest = it.stamp
}

func (s *priorityStorage) Evict() (Item, bool) {
	if s.heap.Len() == 0 {
		return Item{}, false
	}
	return s.heap.PopMax(), true
}

func (s *priorityStorage) Pop() Item                        { return s.heap.PopMin() }
func (s *priorityStorage) Len() int                         { return s.heap.Len() }
func (s *priorityStorage) Items() []Item                    { return s.heap.Sorted() }
func (s *priorityStorage) DeleteFunc(match func(Item) bool) { s.heap.DeleteFunc(match) }
