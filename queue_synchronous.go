package executor

import "github.com/executor/executor/internal/clock"

// NewSynchronousQueue returns a queue that holds nothing: a task goes straight to a worker or not at
// all. The worker that fell idle last is used first, so that spare workers reach their keep-alive.
func NewSynchronousQueue() *Queue { return newQueue(kindSynchronous, emptyStore{}, 0) }

// NewFairSynchronousQueue returns a synchronous queue that serves whoever has waited longest.
func NewFairSynchronousQueue() *Queue { return newQueue(kindFairSynchronous, emptyStore{}, 0) }

type emptyStore struct{}

func (emptyStore) push(*Item, int) bool       { return false }
func (emptyStore) pop(*Item) bool             { return false }
func (emptyStore) evict(*Item) bool           { return false }
func (emptyStore) len() int                   { return 0 }
func (emptyStore) nextDue() clock.Instant     { return alreadyDue }
func (emptyStore) items() []Item              { return nil }
func (emptyStore) deleteFunc(func(Item) bool) {}
