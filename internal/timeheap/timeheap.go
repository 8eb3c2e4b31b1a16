// Package timeheap orders deadlines. Any entry leaves its Heap in O(log n), and its Wheel, which holds
// entries until they are worth sorting, in O(1).
package timeheap

import (
	"cmp"
	"slices"

	"github.com/executor/executor/internal/clock"
)

const (
	arity    = 4 // siblings fill one cache line
	minSize  = 16
	keptSize = 2048 // kept until Release, since a wheel fills a heap again and again
)

// Entry is a value and its place in a heap or a wheel. Embed it in the element to avoid an allocation.
type Entry[T any] struct {
	Due   clock.Instant // must not change while the entry is held
	Value T
	Order uint64 // of its first arrival, which breaks ties; no two are equal
	index int32  // one more than its position in a heap, or zero
	seat  int32  // the same for a wheel's bucket; apart, so that each may have a lock of its own
}

func compare[T any](a, b *Entry[T]) int {
	return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Order, b.Order))
}

// slot repeats the deadline, so that sifting need not read the entries.
type slot[T any] struct {
	due   clock.Instant
	entry *Entry[T]
}

func (s slot[T]) before(o slot[T]) bool {
	return s.due < o.due || s.due == o.due && s.entry.Order < o.entry.Order
}

// Heap orders entries by deadline, then by arrival. The zero value is empty. It is not safe for concurrent use.
type Heap[T any] struct {
	slots []slot[T]
	byAge []arrival[T] // every entry up to some arrival, in order; empty unless Oldest is in use
}

type arrival[T any] struct {
	order uint64
	entry *Entry[T] // nil while it is out of the heap
}

// Len returns the number of entries.
func (h *Heap[T]) Len() int { return len(h.slots) }

// First returns the entry that is due first, or nil.
func (h *Heap[T]) First() *Entry[T] {
	if len(h.slots) == 0 {
		return nil
	}
	return h.slots[0].entry
}

// Oldest returns the entry that arrived first, or nil. One sort serves until all the entries that it saw
// have left, so removing the oldest again and again costs O(log n) each time, amortised.
func (h *Heap[T]) Oldest() *Entry[T] {
	for ; len(h.byAge) > 0; h.byAge = h.byAge[1:] {
		if e := h.byAge[0].entry; e != nil {
			return e
		}
	}
	if len(h.slots) == 0 {
		return nil
	}
	h.byAge = make([]arrival[T], len(h.slots))
	for i, s := range h.slots {
		h.byAge[i] = arrival[T]{s.entry.Order, s.entry}
	}
	slices.SortFunc(h.byAge, func(a, b arrival[T]) int { return cmp.Compare(a.order, b.order) })
	return h.byAge[0].entry
}

// setArrival keeps byAge true as an entry leaves or comes back.
func (h *Heap[T]) setArrival(order uint64, e *Entry[T]) {
	i, found := slices.BinarySearchFunc(h.byAge, order, func(a arrival[T], order uint64) int {
		return cmp.Compare(a.order, order)
	})
	if found {
		h.byAge[i].entry = e
	} else if i < len(h.byAge) {
		h.byAge = slices.Insert(h.byAge, i, arrival[T]{order, e})
	}
}

// Sorted returns the entries in the order in which they fall due.
func (h *Heap[T]) Sorted() []*Entry[T] {
	entries := make([]*Entry[T], len(h.slots))
	for i, s := range h.slots {
		entries[i] = s.entry
	}
	slices.SortFunc(entries, compare)
	return entries
}

// Push adds e, which must be in no heap.
func (h *Heap[T]) Push(e *Entry[T]) {
	if len(h.byAge) > 0 {
		h.setArrival(e.Order, e)
	}
	if len(h.slots) == cap(h.slots) {
		h.refit()
	}
	h.slots = h.slots[:len(h.slots)+1]
	h.rise(len(h.slots)-1, slot[T]{e.Due, e})
}

// Remove takes e out, and reports whether it was in the heap.
func (h *Heap[T]) Remove(e *Entry[T]) bool {
	if e.index == 0 {
		return false
	}
	if len(h.byAge) > 0 {
		h.setArrival(e.Order, nil)
	}
	i, last := int(e.index-1), len(h.slots)-1
	moved := h.slots[last]
	e.index, h.slots[last] = 0, slot[T]{}
	h.slots = h.slots[:last]
	switch {
	case i == last:
	case i > 0 && moved.before(h.slots[(i-1)/arity]):
		h.rise(i, moved)
	default:
		h.sink(i, moved)
	}
	h.shrink()
	return true
}

// DeleteFunc removes the entries that match, in O(n).
func (h *Heap[T]) DeleteFunc(match func(*Entry[T]) bool) {
	defer h.rebuild() // even if match panics
	for _, s := range h.slots {
		if match(s.entry) {
			s.entry.index = 0
		}
	}
}

// rebuild makes a heap of the entries that still have an index.
func (h *Heap[T]) rebuild() {
	h.slots = slices.DeleteFunc(h.slots, func(s slot[T]) bool { return s.entry.index == 0 })
	h.byAge = nil
	for i := len(h.slots) - 1; i >= 0; i-- {
		h.sink(i, h.slots[i])
	}
	h.shrink()
}

func (h *Heap[T]) put(i int, s slot[T]) {
	h.slots[i] = s
	s.entry.index = int32(i + 1)
}

func (h *Heap[T]) rise(i int, s slot[T]) {
	for i > 0 {
		parent := (i - 1) / arity
		if !s.before(h.slots[parent]) {
			break
		}
		h.put(i, h.slots[parent])
		i = parent
	}
	h.put(i, s)
}

func (h *Heap[T]) sink(i int, s slot[T]) {
	slots := h.slots
	for first := i*arity + 1; first < len(slots); first = i*arity + 1 {
		best := first
		for j := first + 1; j < min(first+arity, len(slots)); j++ {
			if slots[j].before(slots[best]) {
				best = j
			}
		}
		if !slots[best].before(s) {
			break
		}
		h.put(i, slots[best])
		i = best
	}
	h.put(i, s)
}

func (h *Heap[T]) shrink() {
	if cap(h.slots) > keptSize && len(h.slots) < cap(h.slots)/8 {
		h.byAge = nil
		h.refit()
	}
}

// Release gives back the memory of an empty heap, but for a little that spares light use an allocation.
func (h *Heap[T]) Release() {
	if cap(h.slots) > 4*minSize {
		*h = Heap[T]{}
	}
}

func (h *Heap[T]) refit() {
	h.slots = append(make([]slot[T], 0, len(h.slots)+len(h.slots)*3/4+minSize), h.slots...)
}
