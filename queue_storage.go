package executor

import (
	"sync"

	"github.com/executor/executor/internal/clock"
)

// Storage is an ordering of items, with no locking, waiting or capacity: [NewQueue] adds those.
//
// If it has a method Evict() (Item, bool), that picks what [DiscardOldest] drops; otherwise Pop does.
type Storage interface {
	Push(Item)
	// Pop removes the next item. It is called only if there is one.
	Pop() Item
	Len() int
	// Items returns a copy of the items in the order in which Pop would return them.
	Items() []Item
	// DeleteFunc calls match once for each item, and removes those for which it returns true.
	DeleteFunc(match func(Item) bool)
}

// NewQueue returns a queue that keeps its items in storage. It panics if storage is nil, or unless
// capacity is at least 1 or [Unbounded].
func NewQueue(capacity int, storage Storage) *Queue {
	if storage == nil {
		panicf("NewQueue: nil storage")
	}
	return newQueue(kindCustom, &lockedStore{storage: storage}, capacity)
}

type lockedStore struct {
	mu      sync.Mutex
	storage Storage
}

func (s *lockedStore) push(it *Item, limit int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.storage.Len() >= limit {
		return false
	}
	s.storage.Push(*it)
	return true
}

func (s *lockedStore) pop(it *Item) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.storage.Len() == 0 {
		return false
	}
	*it = s.storage.Pop()
	return true
}

func (s *lockedStore) evict(it *Item) bool {
	storage, ok := s.storage.(evicter)
	if !ok {
		return s.pop(it)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	*it, ok = storage.Evict()
	return ok
}

func (s *lockedStore) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.storage.Len()
}

func (s *lockedStore) nextDue() clock.Instant { return alreadyDue }

func (s *lockedStore) items() []Item {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.storage.Items()
}

func (s *lockedStore) deleteFunc(match func(Item) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storage.DeleteFunc(match)
}
