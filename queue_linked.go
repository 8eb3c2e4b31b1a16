package executor

import (
	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fifo"
)

// NewLinkedQueue returns a first-in first-out queue. Its memory follows its length, not its capacity.
// It panics unless capacity is at least 1 or [Unbounded].
func NewLinkedQueue(capacity int) *Queue { return newQueue(kindLinked, new(linkedStore), capacity) }

// A linkedStore's methods need the lock of its queue or pool. Busy workers bypass them, with readers of
// their own.
type linkedStore struct {
	fifo   fifo.Queue[Item]
	reader fifo.Reader[Item]
}

func (s *linkedStore) push(it *Item, limit int) bool {
	slot := s.fifo.Reserve(limit)
	if slot == nil {
		return false
	}
	slot.task, slot.ctx, slot.stamp = it.task, it.ctx, it.stamp // field by field, as they were stored
	s.fifo.Commit()
	return true
}

func (s *linkedStore) pop(it *Item) bool                { return s.fifo.Pop(&s.reader, it) }
func (s *linkedStore) evict(it *Item) bool              { return s.pop(it) }
func (s *linkedStore) len() int                         { return s.fifo.Len() }
func (s *linkedStore) nextDue() clock.Instant           { return alreadyDue }
func (s *linkedStore) items() []Item                    { return s.fifo.All() }
func (s *linkedStore) deleteFunc(match func(Item) bool) { s.fifo.DeleteFunc(match) }
