package executor

import "context"

// # The steady state
//
// A pool is steady while it runs with a linked or a synchronous queue, has its core workers, and has
// nobody waiting for room. That is how nearly every task finds it, so admitLocked and unlock have short
// cuts for it here. Unlock decides whether the pool is steady.

// offerSteadily places the task as admitLocked would, and releases mu. If it reports false it has done
// neither.
func (p *Pool) offerSteadily(ctx context.Context, task Task) bool {
	var slot *Item
	where := inAssigned
	if p.linked != nil {
		slot, where = p.linked.fifo.Reserve(p.builtin.Cap()), inQueue
	} else {
		slot = p.assigned.fifo.Reserve(p.max - p.workers + p.freeLocked())
	}
	if slot == nil {
		return false
	}
	stamp := p.stampNext(p.accepted)
	t, isTicket := task.(*ticket)
	if isTicket && !t.place(p, ctx, stamp) {
		return false
	}
	if r, ok := task.(*groupRun); ok && !r.claim.move(unplaced, placed) { // its pool is linked, and inQueue is zero
		return false
	}
	slot.task, slot.ctx, slot.stamp = task, ctx, stamp
	if isTicket {
		t.claim.where = where
		t.announce()
	}
	p.commitAndUnlock()
	return true
}

// reserveLocked returns the next slot of a linked queue, if the pool is steady and has room.
func (p *Pool) reserveLocked() *Item {
	if !p.steady {
		return nil
	}
	return p.linked.fifo.Reserve(p.builtin.Cap())
}

// commitAndUnlock accepts the task in the reserved slot.
func (p *Pool) commitAndUnlock() {
	p.accepted++
	p.intake.fifo.Commit()
	p.handOff()
}

// handOff is unlock for a caller that has only placed a task or changed what its own worker is doing.
func (p *Pool) handOff() {
	switch {
	case !p.steady:
		p.unlock()
	case p.searching > 0 || p.idling == 0 && p.linked != nil || p.intake.len() == 0:
		p.mu.Unlock()
	case p.idling == 0:
		p.unlock() // starts a worker for the assigned task
	default:
		w := p.rouseLocked()
		p.mu.Unlock()
		w.wake <- struct{}{}
	}
}
