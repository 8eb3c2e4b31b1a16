package executor

import (
	"context"
	"sync"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/timeheap"
	"github.com/executor/executor/internal/tuning"
)

// NewDelayQueue returns a queue that holds each [Delayed] task until it is due. Any other task is due
// on arrival. Tasks leave in order of due time, then of arrival. It panics unless capacity is at least
// 1 or [Unbounded].
func NewDelayQueue(capacity int) *Queue {
	return newQueue(kindDelay, &delayStore{now: alreadyDue, bound: clock.Never}, capacity)
}

type delayEntry = timeheap.Entry[delayed]

// delayed is an item in a delay queue. A scheduled task brings its own entry, which is also its
// handle, so that a timer costs one allocation. Only those entries have an origin.
type delayed struct {
	task    Task
	ctx     context.Context
	origin  *origin
	details lazy[scheduleDetails]
	claim   claim
}

func (it *Item) setFrom(e *delayEntry) {
	it.task, it.ctx, it.stamp = e.Value.task, e.Value.ctx, e.Value.claim.sampling.at(e.Due)
	if e.Value.origin != nil {
		it.task = (*scheduledRun)(e)
	}
}

func delayedItem(e *delayEntry) (it Item) {
	it.setFrom(e)
	return it
}

// A delayStore keeps a few items, and those about to fall due, in a heap, and the rest in a wheel. The
// owner's lock alone guards the wheel, and busy workers take from the heap without that lock, so the two
// sides seldom meet.
type delayStore struct {
	// The owner's lock guards these.
	wheel    timeheap.Wheel[delayed]
	arrivals uint64
	used     int // places, counting those in freed; a periodic task keeps its own while it runs

	_ tuning.CacheLine

	bound clock.Instant // nothing in the wheel is earlier, and Never if it is empty; written under both locks

	_ tuning.CacheLine

	mu      sync.Mutex
	heap    timeheap.Heap[delayed]
	freed   int
	now     clock.Instant           // the last reading, which spares one for each item of a backlog
	futures map[*ticket]*delayEntry // so that a cancelled future leaves at once
}

func (s *delayStore) push(it *Item, limit int) bool {
	run, scheduled := it.task.(*scheduledRun)
	e := (*delayEntry)(run)
	if !scheduled {
		e = &delayEntry{Value: delayed{task: it.task, ctx: it.ctx}, Due: it.due()}
		if e.Due == alreadyDue {
			e.Due = clock.Now()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used, s.freed = s.used-s.freed, 0; s.used >= limit {
		return false
	}
	s.enrol(e, it.stamp)
	if t, ok := it.task.(*ticket); ok {
		if s.futures == nil {
			s.futures = make(map[*ticket]*delayEntry)
		}
		s.futures[t] = e
	}
	s.insertLocked(e)
	return true
}

// insert adds an entry that has been enrolled.
func (s *delayStore) insert(e *delayEntry) {
	s.mu.Lock()
	s.used, s.freed = s.used-s.freed, 0
	s.insertLocked(e)
	s.mu.Unlock()
}

func (s *delayStore) insertLocked(e *delayEntry) {
	crowded := s.heap.Len() >= tuning.SortedTimers
	if crowded && s.wheel.Len() == 0 {
		s.wheel.Start(clock.Now())
	}
	if (crowded || s.wheel.Len() > 0) && s.wheel.Add(e) {
		s.bound = min(s.bound, e.Due)
	} else {
		s.heap.Push(e)
	}
}

// enrol gives a place and a rank to an entry that has none. A periodic task comes back with both.
func (s *delayStore) enrol(e *delayEntry, submitted stamp) {
	e.Value.claim.sampling = submitted.sampling()
	if e.Order == 0 {
		s.arrivals++
		e.Order = s.arrivals
		s.used++
	}
}

// fitsWheel reports whether e can go straight to the wheel, since it would not be the next to fall due.
func (s *delayStore) fitsWheel(e *delayEntry) bool { return e.Due >= s.bound && s.wheel.Len() > 0 }

// unstage removes a scheduled task from the wheel, unless it is the last one there.
func (s *delayStore) unstage(e *delayEntry) bool {
	ok := s.wheel.Len() > 1 && s.wheel.Remove(e)
	if ok && !e.Value.claim.periodic {
		s.used--
	}
	return ok
}

// vacate gives up the place of a periodic task that has ended.
func (s *delayStore) vacate(e *delayEntry) {
	if e.Order != 0 {
		s.used--
	}
}

func (s *delayStore) hasPassedLocked(t clock.Instant) bool {
	if t > s.now {
		s.now = clock.Now()
	}
	return t <= s.now
}

// mustTurnLocked reports whether the first item may be in the wheel, and due.
func (s *delayStore) mustTurnLocked() bool {
	e := s.heap.First()
	return s.bound != clock.Never && (e == nil || e.Due >= s.bound) && s.hasPassedLocked(s.bound)
}

// turnLocked returns the items that must go to the heap before mu is released.
func (s *delayStore) turnLocked() (due timeheap.Batch[delayed]) {
	for len(due) == 0 && s.mustTurnLocked() {
		if s.bound == s.wheel.Bound() { // or else its bucket has been cancelled
			due = s.wheel.Advance()
		}
		s.bound = s.wheel.Bound()
	}
	return due
}

// spillLocked moves everything to the heap, for the rare calls that need all the items in order.
func (s *delayStore) spillLocked() {
	s.wheel.Spill(&s.heap)
	s.bound = clock.Never
}

func (s *delayStore) releaseLocked() {
	if s.wheel.Len()+s.heap.Len() == 0 {
		s.wheel = timeheap.Wheel[delayed]{}
		s.heap.Release()
	}
}

func (s *delayStore) forgetLocked(e *delayEntry) {
	if !e.Value.claim.periodic {
		s.freed++
	}
	if s.futures == nil || e.Value.origin != nil { // a schedule's Cancel may be clearing its task by now
		return
	}
	if t, ok := e.Value.task.(*ticket); ok {
		if delete(s.futures, t); len(s.futures) == 0 {
			s.futures = nil // a map never shrinks
		}
	}
}

func (s *delayStore) takeLocked(e *delayEntry, it *Item) {
	s.heap.Remove(e)
	s.forgetLocked(e)
	it.setFrom(e)
}

func (s *delayStore) popLocked(it *Item) bool {
	e := s.heap.First()
	ok := e != nil && e.Due < s.bound && s.hasPassedLocked(e.Due)
	if ok {
		s.takeLocked(e, it)
	}
	return ok
}

// popFreely is pop for a busy worker, which takes the owner's lock only to turn the wheel.
func (s *delayStore) popFreely(it *Item, owner *sync.Mutex) bool {
	s.mu.Lock()
	ok := s.popLocked(it)
	if !ok && s.mustTurnLocked() {
		s.mu.Unlock()
		owner.Lock()
		s.mu.Lock()
		due := s.turnLocked()
		owner.Unlock()
		due.PushTo(&s.heap)
		ok = s.popLocked(it)
	}
	s.mu.Unlock()
	return ok
}

func (s *delayStore) pop(it *Item) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turnLocked().PushTo(&s.heap)
	ok := s.popLocked(it)
	s.releaseLocked()
	return ok
}

func (s *delayStore) evict(it *Item) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spillLocked()
	e := s.heap.Oldest()
	if e != nil {
		s.takeLocked(e, it)
		s.releaseLocked()
	}
	return e != nil
}

// remove takes out a scheduled task or a future, and reports whether it was there.
func (s *delayStore) remove(task Task) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var e *delayEntry
	switch t := task.(type) {
	case *scheduledRun:
		e = (*delayEntry)(t)
	case *ticket:
		e = s.futures[t]
	}
	if e == nil || !s.wheel.Remove(e) && !s.heap.Remove(e) {
		return false
	}
	s.bound = s.wheel.Bound()
	s.forgetLocked(e)
	s.releaseLocked()
	return true
}

func (s *delayStore) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wheel.Len() + s.heap.Len()
}

// nextDue may give the time of an item that has been cancelled, unless sort has been called.
func (s *delayStore) nextDue() clock.Instant {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turnLocked().PushTo(&s.heap) // so that no worker wakes for an item that has been cancelled
	due := s.bound
	if e := s.heap.First(); e != nil {
		due = min(due, e.Due)
	} else if s.wheel.Len() == 0 {
		return alreadyDue
	}
	if due <= s.now {
		return alreadyDue
	}
	return due
}

func (s *delayStore) sort() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spillLocked()
}

func (s *delayStore) items() []Item {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.itemsLocked()
}

// drain removes all the items, due or not, and returns them in order.
func (s *delayStore) drain() []Item {
	s.mu.Lock()
	defer s.mu.Unlock()
	items := s.itemsLocked()
	s.deleteLocked(func(Item) bool { return true })
	return items
}

func (s *delayStore) itemsLocked() []Item {
	s.spillLocked()
	items := make([]Item, 0, s.heap.Len())
	for _, e := range s.heap.Sorted() {
		items = append(items, delayedItem(e))
	}
	return items
}

func (s *delayStore) deleteFunc(match func(Item) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleteLocked(match)
}

func (s *delayStore) deleteLocked(match func(Item) bool) {
	s.spillLocked()
	s.heap.DeleteFunc(func(e *delayEntry) bool {
		matched := match(delayedItem(e))
		if matched {
			s.forgetLocked(e)
		}
		return matched
	})
	s.releaseLocked()
}
