package timeheap

import (
	"math/bits"
	"slices"

	"github.com/executor/executor/internal/clock"
)

const (
	tickBits  = 16 // deadlines within 66 µs of each other are left for a heap to sort
	digitBits = 8
	digits    = 1 << digitBits
	levels    = (64 - tickBits) / digitBits

	fetchSize = 128
)

// A Wheel holds entries that need no sorting yet. One comes and goes in O(1), amortised. The zero value
// is empty. It is not safe for concurrent use.
//
// It reads a deadline as a number of ticks in base 256. An entry lies at the level of the highest digit in
// which it differs from the cursor, in the bucket for that digit. So buckets are in order of time, level by
// level, and moving the cursor into the first bucket disturbs no other.
type Wheel[T any] struct {
	n      int
	cursor uint64 // earlier than every entry
	levels [levels]*level[T]
}

type level[T any] struct {
	occupied [digits / 64]uint64
	buckets  [digits]bucket[T]
}

// A bucket leaves a hole where an entry was. Filling it would write to an entry that is not in the cache.
type bucket[T any] struct {
	entries []*Entry[T]
	live    int
	bound   clock.Instant // the earliest deadline that it has held
}

func tickOf(t clock.Instant) uint64 { return (uint64(t) ^ 1<<63) >> tickBits }

// Len returns the number of entries.
func (w *Wheel[T]) Len() int { return w.n }

// Start moves an empty wheel to the present.
func (w *Wheel[T]) Start(now clock.Instant) { w.cursor = tickOf(now) }

func (w *Wheel[T]) place(tick uint64) (level, digit uint) {
	level = uint(bits.Len64(tick^w.cursor)-1) / digitBits
	return level, uint(tick>>(level*digitBits)) % digits
}

// Add adds e, which must be in no heap or wheel. It reports false if the wheel has reached its tick.
func (w *Wheel[T]) Add(e *Entry[T]) bool {
	tick := tickOf(e.Due)
	if tick <= w.cursor {
		return false
	}
	at, digit := w.place(tick)
	if w.levels[at] == nil {
		w.levels[at] = new(level[T])
	}
	l := w.levels[at]
	b := &l.buckets[digit]
	if b.live == 0 {
		l.occupied[digit/64] |= 1 << (digit % 64)
		b.bound = e.Due
	}
	if len(b.entries) == cap(b.entries) {
		b.refit()
	}
	b.entries = append(b.entries, e)
	b.bound = min(b.bound, e.Due)
	b.live++
	e.seat = int32(len(b.entries))
	w.n++
	return true
}

// Remove takes e out, and reports whether it was in the wheel.
func (w *Wheel[T]) Remove(e *Entry[T]) bool {
	tick := tickOf(e.Due)
	if tick <= w.cursor || e.seat == 0 { // in this order, since PushTo may be clearing the seat
		return false
	}
	at, digit := w.place(tick)
	b := &w.levels[at].buckets[digit]
	b.entries[e.seat-1], e.seat = nil, 0
	w.n--
	if b.live--; b.live == 0 {
		w.levels[at].empty(digit)
	} else if b.live < cap(b.entries)/16 {
		b.refit()
	}
	return true
}

func (l *level[T]) empty(digit uint) {
	l.occupied[digit/64] &^= 1 << (digit % 64)
	l.buckets[digit] = bucket[T]{}
}

// refit closes the holes, and leaves room for as many entries again.
func (b *bucket[T]) refit() {
	old := b.entries
	b.entries = make([]*Entry[T], 0, max(4, 2*b.live))
	if len(old) == b.live {
		b.entries = append(b.entries, old...)
		return
	}
	for _, e := range old {
		if e != nil {
			b.entries = append(b.entries, e)
			e.seat = int32(len(b.entries))
		}
	}
}

// first returns the earliest bucket of a wheel that is not empty.
func (w *Wheel[T]) first() (*level[T], uint) {
	for _, l := range w.levels {
		for i := 0; l != nil && i < len(l.occupied); i++ {
			if word := l.occupied[i]; word != 0 {
				return l, uint(64*i + bits.TrailingZeros64(word))
			}
		}
	}
	panic("timeheap: the wheel is empty")
}

// Bound returns the first deadline, or an earlier one that has been removed. It is Never for an empty wheel.
func (w *Wheel[T]) Bound() clock.Instant {
	if w.n == 0 {
		return clock.Never
	}
	l, digit := w.first()
	return l.buckets[digit].bound
}

// A Batch is entries on their way from a wheel to a heap, with gaps.
type Batch[T any] []*Entry[T]

// Advance turns a wheel that is not empty to its Bound, and returns the entries of that tick. The others
// of their bucket go down a level or more, which happens to an entry five times at most.
func (w *Wheel[T]) Advance() (due Batch[T]) {
	l, digit := w.first()
	w.cursor = tickOf(l.buckets[digit].bound)
	taken := w.take(l, digit)
	if l == w.levels[0] {
		return taken
	}
	for part := range slices.Chunk(taken, fetchSize) {
		fetch(part)
		for _, e := range part {
			if e != nil && !w.Add(e) {
				due = append(due, e)
			}
		}
	}
	return due
}

// Spill moves every entry to h.
func (w *Wheel[T]) Spill(h *Heap[T]) {
	for w.n > 0 {
		w.take(w.first()).PushTo(h)
	}
}

// PushTo adds the entries to h. The wheel that Advance took them from may be in use meanwhile.
func (b Batch[T]) PushTo(h *Heap[T]) {
	for part := range slices.Chunk(b, fetchSize) {
		fetch(part)
		for _, e := range part {
			if e != nil {
				e.seat = 0
				h.Push(e)
			}
		}
	}
}

// fetch reads both ends of each entry. In so plain a loop the processor waits for all the cache misses at
// once. Inlined, it would be optimised away.
//
//go:noinline
func fetch[T any](entries Batch[T]) (sum int32) {
	for _, e := range entries {
		if e != nil {
			sum += int32(e.Due) + e.seat
		}
	}
	return sum
}

func (w *Wheel[T]) take(l *level[T], digit uint) Batch[T] {
	b := l.buckets[digit]
	l.empty(digit)
	w.n -= b.live
	return b.entries
}
