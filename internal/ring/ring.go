// Package ring is a double-ended queue whose memory follows its length.
package ring

import "iter"

const (
	minSize  = 4
	keptSize = 64 // the buffer that an emptied ring keeps, so that light use does not allocate
)

// Ring is a double-ended queue. The zero value is empty. It is not safe for concurrent use.
type Ring[T any] struct {
	buf  []T // its length is zero or a power of two
	head int
	n    int
}

// Len returns the number of elements.
func (r *Ring[T]) Len() int { return r.n }

// Full reports whether the next Push will grow the buffer.
func (r *Ring[T]) Full() bool { return r.n == len(r.buf) }

// At returns the element i places from the front.
func (r *Ring[T]) At(i int) *T { return &r.buf[(r.head+i)&(len(r.buf)-1)] }

// Push adds v at the back.
func (r *Ring[T]) Push(v T) { *r.Extend() = v }

// Extend adds a zero element at the back, for the caller to fill in place.
func (r *Ring[T]) Extend() *T {
	if r.Full() {
		r.resize(max(minSize, 2*r.n))
	}
	r.n++
	return r.At(r.n - 1)
}

// PopFront removes the oldest element. The ring must not be empty.
func (r *Ring[T]) PopFront() T {
	v := *r.At(0)
	r.DropFront()
	return v
}

// PopBack removes the newest element. The ring must not be empty.
func (r *Ring[T]) PopBack() T {
	v := *r.At(r.n - 1)
	r.DropBack()
	return v
}

// DropFront is PopFront without the copy.
func (r *Ring[T]) DropFront() {
	r.head++
	r.release(r.At(-1))
}

// DropBack is PopBack without the copy.
func (r *Ring[T]) DropBack() { r.release(r.At(r.n - 1)) }

func (r *Ring[T]) release(slot *T) {
	var zero T
	*slot = zero
	r.n--
	if len(r.buf) > keptSize && r.n <= len(r.buf)/8 {
		r.resize(max(keptSize, len(r.buf)/4))
	}
}

// All yields the elements from front to back.
func (r *Ring[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < r.n && yield(*r.At(i)); i++ {
		}
	}
}

// DeleteFunc removes the elements that match, front to back, and keeps the order of the others.
func (r *Ring[T]) DeleteFunc(match func(T) bool) {
	kept := 0
	for i := range r.n {
		if v := *r.At(i); !match(v) {
			*r.At(kept) = v
			kept++
		}
	}
	for r.n > kept {
		r.DropBack()
	}
}

func (r *Ring[T]) resize(size int) {
	buf := make([]T, size)
	for i := range r.n {
		buf[i] = *r.At(i)
	}
	r.buf, r.head = buf, 0
}
