package executor

import (
	"sync/atomic"

	"github.com/executor/executor/internal/tuning"
)

// # Withdrawing a queued task
//
// A future or a schedule can be cancelled while it is queued, and a waiting task can take the one it
// waits for out of turn. Searching the queue each time would make n cancellations cost O(n²), and a
// user's queue offers nothing better. So such a task carries a claim, and whoever moves the claim out
// of the placed state owns the task. If that is not the worker that popped it, the item stays behind
// as a tombstone. Tombstones take up no capacity, and are swept once they are half of the queue.
//
// Every move out of placed is made under the pool's mu, but for a worker's claim on an item that it
// has popped, and for forks, whose deques keep no count.

// The states of a claim.
const (
	unplaced  uint32 = iota // in nobody's queue
	placed                  // in a pool, not started
	running                 // being run
	resolving               // its outcome is decided, but not yet visible
	succeeded
	failed
	interrupted // cancelled, perhaps while its task still runs
)

// A location is the part of a pool that holds a placed task.
type location uint8

const (
	inQueue location = iota
	inAssigned
	inLine
)

type claim struct {
	state    atomic.Uint32
	where    location // guarded by the pool's mu
	sampling sampling // kept here while a delay queue holds the task
	forked   bool     // in a deque; set before the claim is placed
	periodic bool
}

func (c *claim) move(from, to uint32) bool { return c.state.CompareAndSwap(from, to) }

func (c *claim) resolved() bool { return c.state.Load() >= succeeded }

func claimOf(task Task) *claim {
	switch t := task.(type) {
	case *ticket:
		return &t.claim
	case *scheduledRun:
		return &t.Value.claim
	case *groupRun:
		return &t.claim
	}
	return nil
}

func moveClaim(task Task, to location) {
	if c := claimOf(task); c != nil {
		c.where = to
	}
}

// beginClaim reports whether the caller, who has taken the task's item, may run it.
func beginClaim(task Task) bool {
	c := claimOf(task)
	return c == nil || c.move(placed, running)
}

// releaseClaim reports whether the caller, who has taken the task's item, may drop it.
func releaseClaim(task Task) bool {
	c := claimOf(task)
	return c == nil || c.move(placed, unplaced)
}

func withdrawn(task Task) bool {
	c := claimOf(task)
	return c != nil && c.state.Load() != placed
}

// placeClaimedLocked places the claim before the item, which a worker may pop at once.
func (p *Pool) placeClaimedLocked(it *Item, c *claim, place func(*Pool, *Item) bool) bool {
	t, isTicket := it.task.(*ticket)
	if isTicket && !t.place(p, it.ctx, it.stamp) || !isTicket && !c.move(unplaced, placed) {
		p.counts.discarded.Add(1) // cancelled on its way here
	} else if !place(p, it) {
		c.state.Store(unplaced)
		return false
	} else if isTicket {
		t.announce()
	}
	return true
}

// seize moves a task's claim to resolving, and takes the task out of its pool if it is queued. It
// returns the state that the claim was in. A running task is seized only if asked for.
func seize(task Task, home func() *Pool, evenRunning bool) (from uint32, ok bool) {
	c := claimOf(task)
	for {
		switch from = c.state.Load(); {
		case from == placed:
			p := home()
			p.mu.Lock()
			if ok = home() == p && p.withdrawLocked(task, resolving); ok {
				p.counts.discarded.Add(1)
			}
			p.unlock()
		case from == unplaced, from == running && evenRunning:
			ok = c.move(from, resolving)
		default:
			return from, false
		}
		if ok {
			return from, true
		}
	}
}

// withdrawLocked moves a placed claim to the given state, and frees its place.
func (p *Pool) withdrawLocked(task Task, to uint32) bool {
	c := claimOf(task)
	if !c.move(placed, to) {
		return false
	}
	switch {
	case c.forked:
	case c.where == inAssigned:
		p.assigned.bury()
	case c.where == inLine:
		p.line.bury()
	default:
		if p.delay != nil && p.delay.remove(task) {
			if p.delay.len() == 0 {
				p.due.stop()
			}
			break
		}
		p.tombstones++
		if worthPurging(p.tombstones, p.store.len()) {
			p.purgeLocked()
		}
	}
	return true
}

// buriedLocked returns how many of the store's items to count as tombstones. That includes any that a
// worker has just popped, since it takes another item in its stead. In a delay queue it may find none due,
// but there every tombstone is one that has been popped.
func (p *Pool) buriedLocked() int {
	if p.delay != nil {
		return 0
	}
	return p.tombstones
}

// trimQueueLocked is for a worker that had popped a tombstone, whose place a submitter may have filled
// meanwhile. The worker may now take an assigned task or retire, so the queue's head is set aside for it.
func (p *Pool) trimQueueLocked() {
	if p.builtin != nil && p.delay == nil && p.queuedLocked() > p.builtin.Cap() {
		p.assignHeadLocked()
	}
}

func worthPurging(tombstones, length int) bool {
	return 2*tombstones >= length || length <= tuning.PurgeFreely
}

// purgeLocked sweeps the queue, and reports whether that made room.
func (p *Pool) purgeLocked() bool {
	before := p.tombstones
	if before > 0 {
		p.deleteQueuedLocked(func(Item) bool { return false })
	}
	return p.tombstones < before
}

// deleteQueuedLocked removes the tasks that match from the queue, and the tombstones with them.
func (p *Pool) deleteQueuedLocked(match func(Item) bool) {
	deleteSweeping(p.store, &p.tombstones, match)
}

func deleteSweeping(s store, tombstones *int, match func(Item) bool) {
	s.deleteFunc(func(it Item) bool {
		if withdrawn(it.task) {
			*tombstones--
			return true
		}
		return match(it)
	})
}
