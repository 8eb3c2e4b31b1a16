// Package minmax is a min-max heap: its least and its greatest element both leave in O(log n).
//
// Levels alternate. An element on an even level is the least of its subtree, and one on an odd level
// is the greatest.
package minmax

import (
	"math/bits"
	"slices"
)

const (
	minSize     = 16
	doubleBelow = 512
)

// Heap orders its elements by Compare. It is not safe for concurrent use.
type Heap[T any] struct {
	Compare func(a, b T) int
	items   []T
}

// Len returns the number of elements.
func (h *Heap[T]) Len() int { return len(h.items) }

// Push adds v. If Compare panics, the heap is left as it was.
func (h *Heap[T]) Push(v T) {
	// Find the way up before moving anything.
	var buf [32]int
	i := len(h.items)
	path := append(buf[:0], i)
	if parent := (i - 1) / 2; i > 0 && h.outranks(parent, v, h.items[parent]) {
		i = parent
		path = append(path, i)
	}
	for i > 2 && h.outranks(i, v, h.items[(i-3)/4]) {
		i = (i - 3) / 4
		path = append(path, i)
	}
	if len(h.items) == cap(h.items) {
		h.refit()
	}
	h.items = append(h.items, v)
	for k, from := range path[1:] {
		h.items[path[k]] = h.items[from]
	}
	h.items[i] = v
}

// PopMin removes the least element. The heap must not be empty.
func (h *Heap[T]) PopMin() T { return h.remove(0) }

// PopMax removes the greatest element. The heap must not be empty.
func (h *Heap[T]) PopMax() T {
	if len(h.items) > 2 && h.Compare(h.items[2], h.items[1]) > 0 {
		return h.remove(2)
	}
	return h.remove(min(1, len(h.items)-1))
}

// Sorted returns a copy of the elements, least first.
func (h *Heap[T]) Sorted() []T { return slices.SortedFunc(slices.Values(h.items), h.Compare) }

// DeleteFunc removes the elements that match, in O(n).
func (h *Heap[T]) DeleteFunc(match func(T) bool) {
	h.items = slices.DeleteFunc(h.items, match)
	for i := len(h.items)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
	h.shrink()
}

// outranks reports whether a belongs above b on the kind of level that holds index i.
func (h *Heap[T]) outranks(i int, a, b T) bool {
	if bits.Len(uint(i+1))%2 == 1 {
		return h.Compare(a, b) < 0
	}
	return h.Compare(a, b) > 0
}

func (h *Heap[T]) remove(i int) T {
	v, last := h.items[i], len(h.items)-1
	h.items[i] = h.items[last]
	clear(h.items[last:])
	h.items = h.items[:last]
	h.sink(i)
	h.shrink()
	return v
}

func (h *Heap[T]) sink(i int) {
	for items := h.items; ; {
		best := i
		for _, j := range [...]int{2*i + 1, 2*i + 2, 4*i + 3, 4*i + 4, 4*i + 5, 4*i + 6} {
			// A child with children of its own is at the far end of its subtree, and cannot be best.
			hasChildren := j <= 2*i+2 && 2*j+1 < len(items)
			if j < len(items) && !hasChildren && h.outranks(i, items[j], items[best]) {
				best = j
			}
		}
		if best == i {
			return
		}
		items[i], items[best] = items[best], items[i]
		if best <= 2*i+2 {
			return
		}
		if parent := (best - 1) / 2; h.outranks(parent, items[best], items[parent]) {
			items[best], items[parent] = items[parent], items[best]
		}
		i = best
	}
}

func (h *Heap[T]) shrink() {
	if cap(h.items) > 4*minSize && len(h.items) < cap(h.items)/4 {
		h.refit()
	}
}

// refit leaves a large heap a sixth spare, less than append would, to hold down the bytes per element.
// A small one doubles, since it fills and drains often.
func (h *Heap[T]) refit() {
	n := len(h.items)
	h.items = append(make([]T, 0, n+max(n/6, min(n, doubleBelow), minSize)), h.items...)
}
