package executor

import (
	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/fifo"
)

// NewLinkedQueue returns a first-in first-out queue. Its memory follows its length, not its capacity.
// It panics unless capacity is at least 1 or [Unbounded].
func NewLinkedQueue(capacity int) *Queue { return newQueue(kindLinked, new(linkedStore), capacity) }

type linkedStore struct{ fifo fifo.Queue[Item] }

func (s *linkedStore) push(it Item, limit int) bool     { return s.fifo.Push(it, limit) }
func (s *linkedStore) pop() (Item, bool)                { return s.fifo.Pop() }
func (s *linkedStore) evict() (Item, bool)              { return s.fifo.Pop() }
func (s *linkedStore) len() int                         { return s.fifo.Len() }
func (s *linkedStore) nextDue() clock.Instant           { return alreadyDue }
func (s *linkedStore) items() []Item                    { return s.fifo.All() }
func (s *linkedStore) deleteFunc(match func(Item) bool) { s.fifo.DeleteFunc(match) }
