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
	doomed := make(itemBag)
	for _, it := range p.waitingItems() {
		if match(it.Task()) {
			doomed.add(it)
		}
	}
	if len(doomed) == 0 {
		return 0
	}
	return p.takeOut(ErrDiscarded, func() []Item { return p.removeLocked(doomed.take) })
}

// An itemBag counts items, whose tasks need not be comparable.
type itemBag map[[2]identity.Key]int

func (it Item) key() [2]identity.Key {
	return [2]identity.Key{identity.Of(it.task), identity.Of(it.ctx)}
}

func (b itemBag) add(it Item) { b[it.key()]++ }

func (b itemBag) take(it Item) bool {
	if b[it.key()] == 0 {
		return false
	}
	b[it.key()]--
	return true
}

func (p *Pool) waitingItems() (items []Item) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stalledLocked(p.spareLocked()) > 0 {
		items = withoutTombstones(p.assigned.items())
	}
	return p.line.accepted(append(items, withoutTombstones(p.store.items())...))
}

func withoutTombstones(items []Item) []Item {
	return slices.DeleteFunc(items, func(it Item) bool { return withdrawn(it.task) })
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
	if slices.ContainsFunc(items, hasUserListener) {
		p.asGuest(func() { p.tellAllDropped(items, reason) })
	} else {
		p.tellAllDropped(items, reason)
	}
	return len(items)
}

func hasUserListener(it Item) bool {
	task := it.Task()
	_, listens := task.(DropListener)
	return listens && claimOf(task) == nil
}

func (p *Pool) tellAllDropped(items []Item, reason error) {
	defer func() {
		if len(items) > 1 { // a listener called runtime.Goexit
			p.tellAllDropped(items[1:], reason)
		}
	}()
	for ; len(items) > 0; items = items[1:] {
		p.tellDropped(items[0], reason)
	}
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

// removeLocked takes the waiting tasks that match out of the pool.
func (p *Pool) removeLocked(match func(Item) bool) []Item {
	var removed []Item
	take := func(it Item) bool {
		matched := match(it) && releaseClaim(it.task)
		if matched {
			removed = append(removed, it)
		}
		return matched
	}
	if p.stalledLocked(p.spareLocked()) > 0 {
		deleteSweeping(&p.assigned, &p.assigned.tombstones, take)
	}
	p.deleteQueuedLocked(take)
	p.line.deleteFunc(func(e laneEntry) bool { return e.blocked == nil && take(e.Item) })
	return removed
}

// drainLocked takes every task that has not started, in order.
func (p *Pool) drainLocked() []Item {
	// The later tasks go first, or a busy worker could start one of them and leave an earlier one unrun.
	queued := p.drainQueueLocked()
	var items []Item
	deleteSweeping(&p.assigned, &p.assigned.tombstones, func(it Item) bool {
		items = append(items, it)
		return true
	})
	items = p.line.accepted(append(items, queued...))
	p.line = lane{}
	for d := range p.dequesLocked {
		items = d.drain(items)
	}
	return slices.DeleteFunc(items, func(it Item) bool { return !releaseClaim(it.task) })
}

// drainQueueLocked takes the queue's tasks, in order. It empties the queue in one step: popping them one
// by one, a busy worker could start a task from behind others that never run.
func (p *Pool) drainQueueLocked() (items []Item) {
	if p.delay != nil {
		return p.delay.drain()
	}
	var inOrder []Item
	if p.linked == nil { // only that kind deletes in order
		inOrder = p.store.items()
	}
	p.deleteQueuedLocked(func(it Item) bool {
		items = append(items, it)
		return true
	})
	if p.linked != nil {
		return items
	}
	if inOrder = withoutTombstones(inOrder); len(inOrder) > len(items) {
		// Workers took some between the two steps.
		left := make(itemBag)
		for _, it := range items {
			left.add(it)
		}
		slices.Reverse(inOrder)
		inOrder = slices.DeleteFunc(inOrder, func(it Item) bool { return !left.take(it) })
		slices.Reverse(inOrder)
	}
	return inOrder
}
