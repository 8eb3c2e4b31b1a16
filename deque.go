package executor

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/ring"
	"github.com/executor/executor/internal/tuning"
	"github.com/executor/executor/internal/unshared"
)

// A deque holds one worker's forks. It has a lock because any goroutine with a task's context may fork
// and join; the lock is rarely contended, since a thief takes the oldest fork, which is the largest.
//
// A fork that is claimed where it lies stays as a tombstone until it reaches an end.
type deque struct {
	_ tuning.CacheLine

	mu      sync.Mutex
	items   ring.Ring[Item]
	open    bool   // the worker has a task, and so will look here again
	joins   uint32 // joins begun since the last close
	strays  uint32 // joins under way from before the last close
	forks   uint64 // pushes since the last close
	purgeAt int

	// ended holds how often the deque has been closed, and below that the joins that have ended since. So a
	// join ends without the lock, yet knows whether close has counted it.
	ended atomic.Uint64

	ticks    uint32       // tasks taken; only the worker uses it
	lastTurn atomic.Int64 // when a join last offered outside work a turn
}

type dequeEnd bool

const (
	oldest dequeEnd = false
	newest dequeEnd = true
)

// A joinRecord is one join under way.
type joinRecord struct{ closes, depth, serial uint32 }

func (d *deque) push(p *Pool, ctx context.Context, task Task) bool {
	d.mu.Lock()
	if !d.open {
		d.mu.Unlock()
		return false
	}
	stamp := p.stampNext(d.forks)
	d.forks++
	if t, ok := task.(*ticket); ok && !t.placeAsFork(p, ctx, stamp) {
		d.mu.Unlock()
		p.counts.discarded.Add(1) // cancelled on its way here
		return true
	}
	d.appendLocked(ctx, task, stamp)
	d.mu.Unlock()
	return true
}

// pushNew is push for a ticket that nobody else can reach until the lock is released.
func (d *deque) pushNew(p *Pool, parent *scope, t *ticket) bool {
	d.mu.Lock()
	if !d.open {
		d.mu.Unlock()
		return false
	}
	t.stamp = p.stampNext(d.forks)
	d.forks++
	t.scope.root, t.scope.tree, t.claim.forked = parent.root, parent.tree, true
	unshared.SetPointer(&t.scope.up, parent.nearestLive())
	unshared.SetUint32(&t.scope.state, scopeOpen)
	unshared.SetPointer(&t.home, p)
	unshared.SetUint32(&t.claim.state, placed)
	d.appendLocked(parent, t, t.stamp)
	d.mu.Unlock()
	return true
}

func (d *deque) appendLocked(ctx context.Context, task Task, stamp stamp) {
	if d.items.Full() && d.items.Len() >= d.purgeAt {
		d.items.DeleteFunc(func(it Item) bool { return withdrawn(it.task) })
		d.purgeAt = 2 * d.items.Len()
	}
	slot := d.items.Extend()
	slot.task, slot.ctx, slot.stamp = task, ctx, stamp
}

func (t *ticket) placeAsFork(p *Pool, ctx context.Context, stamp stamp) bool {
	if !t.enter(p, ctx, stamp) {
		return false
	}
	t.claim.forked = true
	return t.claim.move(unplaced, placed)
}

// take removes a fork, and claims it for the caller.
func (d *deque) take(it *Item, end dequeEnd) (ok bool) {
	d.mu.Lock()
	for !ok && d.items.Len() > 0 {
		if end == newest {
			*it = *d.items.At(d.items.Len() - 1)
			d.items.DropBack()
		} else {
			*it = *d.items.At(0)
			d.items.DropFront()
		}
		if ok = beginClaim(it.task); !ok {
			*it = Item{}
		}
	}
	d.mu.Unlock()
	return ok
}

func (d *deque) trimLocked() {
	for n := d.items.Len(); n > 0 && withdrawn(d.items.At(n-1).task); n-- {
		d.items.DropBack()
	}
}

func (d *deque) beginJoin(t *ticket) (j joinRecord, ok bool) {
	d.mu.Lock()
	if ok = d.open && t.claim.move(placed, running); ok {
		d.trimLocked()
		d.joins++
		ended := d.ended.Load()
		j = joinRecord{uint32(ended >> 32), d.joins - uint32(ended), d.joins}
	}
	d.mu.Unlock()
	return j, ok
}

// endJoin reports false if close has handed the join to the pool.
func (d *deque) endJoin(j joinRecord) bool {
	for ended := d.ended.Load(); uint32(ended>>32) == j.closes; ended = d.ended.Load() {
		if d.ended.CompareAndSwap(ended, ended>>32<<32|uint64(uint32(ended)+1)) {
			return true
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.strays--
	return false
}

func (d *deque) reopen() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open = true
	d.lastTurn.Store(math.MinInt64)
}

// close moves what is left to orphans, and returns the counts that the pool now takes over.
func (d *deque) close(orphans *deque) (forks uint64, joining int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.items.Len() > 0 {
		orphans.mu.Lock()
		defer orphans.mu.Unlock()
		for d.items.Len() > 0 {
			orphans.items.Push(d.items.PopFront())
		}
	}
	forks, left := d.forks, d.joins-uint32(d.ended.Swap((d.ended.Load()>>32+1)<<32))
	d.strays += left
	d.open, d.forks, d.joins, d.purgeAt = false, 0, 0, 0
	return forks, int(left)
}

// drain refuses further forks, and appends those that it holds, oldest first.
func (d *deque) drain(items []Item) []Item {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.open = false; d.items.Len() > 0; {
		items = append(items, d.items.PopFront())
	}
	return items
}

func (d *deque) isOpen() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open
}

// hasStrays reports whether other goroutines still run forks in the name of a task that has returned.
func (d *deque) hasStrays() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.strays > 0
}

func (d *deque) depth() uint32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.joins - uint32(d.ended.Load())
}

func (d *deque) holdsWork() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trimLocked()
	return d.items.Len() > 0
}

// census returns the forks that wait, and those that the pool has not yet counted as accepted.
func (d *deque) census() (waiting int, forks uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for it := range d.items.All() {
		if !withdrawn(it.task) {
			waiting++
		}
	}
	return waiting, d.forks
}
