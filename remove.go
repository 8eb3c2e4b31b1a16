package executor

import (
	"slices"

	"github.com/executor/executor/internal/identity"
)

// QueuedTasks returns the tasks that wait for a worker, in the order in which they would start.
func (p *Pool) QueuedTasks() []Task {
	items := p.waitingItems()
	tasks := make([]Task, len(items))
	for i, it := range items {
		tasks[i] = it.Task()
	}
	return tasks
}

// RemoveFunc drops the queued tasks that match, with [ErrDiscarded], and returns their number. It calls
// match with no lock held, so a task that matches may start before it can be removed.
func (p *Pool) RemoveFunc(match func(Task) bool) int {
	if match == nil {
		return 0
	}
	type key struct{ task, ctx identity.Key }
	keyOf := func(it Item) key { return key{identity.Of(it.task), identity.Of(it.ctx)} }
	doomed := make(map[key]int)
	for _, it := range p.waitingItems() {
		if match(it.Task()) {
			doomed[keyOf(it)]++
		}
	}
	if len(doomed) == 0 {
		return 0
	}
	return p.takeOut(ErrDiscarded, func() []Item {
		return p.removeLocked(func(it Item) bool {
			if doomed[keyOf(it)] == 0 {
				return false
			}
			doomed[keyOf(it)]--
			return true
		})
	})
}

func (p *Pool) waitingItems() []Item {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.line.accepted(slices.DeleteFunc(p.store.items(), func(it Item) bool {
		// A worker may have begun a task since the copy was made.
		return withdrawn(it.task)
	}))
}

// takeOut drops the items that take, called under mu, has taken from the pool, and returns their number.
// The pool does not terminate until their tasks have been told.
func (p *Pool) takeOut(reason error, take func() []Item) int {
	var items []Item
	stopping := false
	defer p.settle()
	func() {
		p.mu.Lock()
		defer p.unlock()
		p.unsettled++
		items = take()
		stopping = p.state == Stopping
		p.counts.discarded.Add(uint64(len(items)))
	}()
	if stopping {
		p.contexts.stopAll()
	}
	for _, it := range items {
		p.tellDropped(it, reason)
	}
	return len(items)
}

// settle ends what unsettled++ began.
func (p *Pool) settle() {
	p.mu.Lock()
	p.unsettled--
	p.unlock()
}

func (p *Pool) tellDropped(it Item, reason error) {
	if listener, ok := it.task.(DropListener); ok {
		p.guard(it.ctx, func() { listener.Dropped(reason) })
	}
}

// removeLocked takes the accepted tasks that match out of the queue and the line.
func (p *Pool) removeLocked(match func(Item) bool) []Item {
	var removed []Item
	take := func(it Item) bool {
		matched := match(it) && releaseClaim(it.task)
		if matched {
			removed = append(removed, it)
		}
		return matched
	}
	p.deleteQueuedLocked(take)
	p.line.deleteFunc(func(e laneEntry) bool { return e.blocked == nil && take(e.Item) })
	return removed
}

// drainLocked takes every task that has not started, in order.
func (p *Pool) drainLocked() []Item {
	items := p.assigned.accepted(nil)
	if heap, ok := p.store.(*delayStore); ok {
		items = append(items, heap.drain()...)
	}
	for it, ok := p.takeQueuedLocked(p.store.pop); ok; it, ok = p.takeQueuedLocked(p.store.pop) {
		items = append(items, it)
	}
	// What is left is not yet due.
	p.deleteQueuedLocked(func(it Item) bool {
		items = append(items, it)
		return true
	})
	items = p.line.accepted(items)
	p.assigned, p.line = lane{}, lane{}
	for d := range p.dequesLocked {
		items = d.drain(items)
	}
	return slices.DeleteFunc(items, func(it Item) bool { return !releaseClaim(it.task) })
}
