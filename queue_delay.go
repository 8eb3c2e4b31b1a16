package executor

import (
	"context"
	"sync"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/timeheap"
)

// NewDelayQueue returns a queue that holds each [Delayed] task until it is due. Any other task is due
// on arrival. Tasks leave in order of due time, then of arrival. It panics unless capacity is at least
// 1 or [Unbounded].
func NewDelayQueue(capacity int) *Queue {
	return newQueue(kindDelay, &delayStore{now: alreadyDue}, capacity)
}

type delayEntry = timeheap.Entry[delayed]

// delayed is an item in a delay queue. A scheduled task brings its own entry, which is also its
// handle, so that a timer costs one allocation. Only those entries have a pool.
type delayed struct {
	task    Task
	ctx     context.Context
	pool    *Pool
	details lazy[scheduleDetails]
	claim   claim
}

func (it *Item) setFrom(e *delayEntry) {
	it.task, it.ctx, it.stamp = e.Value.task, e.Value.ctx, e.Value.claim.sampling.at(e.Due)
	if e.Value.pool != nil {
		it.task = (*scheduledRun)(e)
	}
}

func delayedItem(e *delayEntry) (it Item) {
	it.setFrom(e)
	return it
}

type delayStore struct {
	mu      sync.Mutex
	heap    timeheap.Heap[delayed]
	now     clock.Instant           // the last reading, which spares one for each item of a backlog
	futures map[*ticket]*delayEntry // so that a cancelled future leaves at once

	// A periodic task keeps its place while it runs. These count all of them, and those in the heap.
	periodic, periodicQueued int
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
	if s.heap.Len()+s.periodic-s.periodicQueued >= limit {
		return false
	}
	if scheduled && run.periodic() {
		s.periodicQueued++
		if d := run.Value.details.load(); !d.holdsPlace {
			d.holdsPlace = true
			s.periodic++
		}
	}
	e.Value.claim.sampling = it.stamp.sampling()
	if t, ok := it.task.(*ticket); ok {
		if s.futures == nil {
			s.futures = make(map[*ticket]*delayEntry)
		}
		s.futures[t] = e
	}
	s.heap.Push(e)
	return true
}

func (s *delayStore) firstDueLocked() *delayEntry {
	e := s.heap.First()
	if e != nil && e.Due > s.now {
		if s.now = clock.Now(); e.Due > s.now {
			return nil
		}
	}
	return e
}

func (s *delayStore) takeLocked(e *delayEntry, it *Item) bool {
	if e == nil || !s.heap.Remove(e) {
		return false
	}
	s.forgetLocked(e)
	it.setFrom(e)
	return true
}

// vacate gives up the place of a periodic task that has ended.
func (s *delayStore) vacate(d *scheduleDetails) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.holdsPlace {
		s.periodic--
	}
}

func (s *delayStore) forgetLocked(e *delayEntry) {
	if (*scheduledRun)(e).periodic() {
		s.periodicQueued--
	}
	if s.futures == nil {
		return
	}
	if t, ok := e.Value.task.(*ticket); ok {
		if delete(s.futures, t); len(s.futures) == 0 {
			s.futures = nil // a map never shrinks
		}
	}
}

func (s *delayStore) pop(it *Item) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(s.firstDueLocked(), it)
}

func (s *delayStore) evict(it *Item) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(s.heap.Oldest(), it)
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
	return s.takeLocked(e, new(Item))
}

func (s *delayStore) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heap.Len()
}

func (s *delayStore) nextDue() clock.Instant {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.heap.First(); e != nil && e.Due > s.now {
		return e.Due
	}
	return alreadyDue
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
	s.heap.DeleteFunc(func(*delayEntry) bool { return true })
	s.futures, s.periodicQueued = nil, 0
	return items
}

func (s *delayStore) itemsLocked() []Item {
	items := make([]Item, 0, s.heap.Len())
	for _, e := range s.heap.Sorted() {
		items = append(items, delayedItem(e))
	}
	return items
}

func (s *delayStore) deleteFunc(match func(Item) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heap.DeleteFunc(func(e *delayEntry) bool {
		matched := match(delayedItem(e))
		if matched {
			s.forgetLocked(e)
		}
		return matched
	})
}
