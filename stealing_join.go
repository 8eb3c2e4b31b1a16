package executor

import (
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/tuning"
)

const (
	// maxStandIns bounds the workers that a stealing pool starts in place of those asleep in a join.
	maxStandIns = 256
	// maxPinnedDepth is how deep joins nest on a factory's worker, whose tasks may not change goroutines.
	maxPinnedDepth = 1 << 15
	// A computation offers outside work a turn every turnInterval. It reads the clock once in joinsPerLook.
	turnInterval = 10 * time.Millisecond
	joinsPerLook = min(64, tuning.JoinsPerTurn)
)

// joinsFreely reports whether any goroutine with the context of w's task may join in its name. With a
// factory, two of them would share the worker's state.
func (w *worker) joinsFreely() bool { return w != nil && w.deque != nil && w.startWith.factory == nil }

// join runs a fork on the calling goroutine, unless another has claimed it. If the stack is too deep for
// that, it reports true all the same: the caller then sleeps, and its stand-in steals the fork.
func (w *worker) join(t *ticket) bool {
	if t.claim.state.Load() != placed || !t.claim.forked || t.home.Load() != w.pool {
		return false
	}
	pinned := w.startWith.factory != nil
	if pinned && w.deque.depth() >= maxPinnedDepth && w.pool.canLendPlace() {
		return true
	}
	j, ok := w.deque.beginJoin(t)
	if !ok {
		return false
	}
	defer w.endJoin(j, t)
	if j.serial%joinsPerLook == 0 && w.turnIsDue(j.serial) {
		w.pool.giveOutsideATurn()
	}
	if hop := j.depth%tuning.StackHop == 0; hop || pinned {
		w.runLent(t, hop)
	} else {
		t.runOn(w, false) // every frame here is one more at each level of a recursion
	}
	return true
}

func (w *worker) endJoin(j joinRecord, t *ticket) {
	if !t.claim.resolved() { // runLent publishes for itself
		t.publish()
	}
	if !w.deque.endJoin(j) {
		w.pool.dismiss(w)
	}
}

// turnIsDue goes by the clock, since joins may be slow, and by their count, since in testing/synctest a
// computation takes no time.
func (w *worker) turnIsDue(joins uint32) bool {
	now, last := clock.Now(), clock.Instant(max(w.since.Load(), w.deque.lastTurn.Load()))
	if joins%tuning.JoinsPerTurn != 0 && now < last.Add(turnInterval) {
		return false
	}
	w.deque.lastTurn.Store(int64(now))
	return true
}

// giveOutsideATurn starts a worker for one queued task, if all the others are deep in their joins.
func (p *Pool) giveOutsideATurn() {
	p.mu.Lock()
	defer p.unlock()
	if !p.thieves.turn && p.freeLocked() == 0 && p.workers == p.max+p.lent && p.readyLocked() > 0 {
		p.thieves.turn = true
		p.lent++
	}
}

func (p *Pool) canLendPlace() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lent < maxStandIns
}

// lendPlace lets another worker run while the caller sleeps.
func (p *Pool) lendPlace() bool {
	p.mu.Lock()
	defer p.unlock()
	if p.lent >= maxStandIns {
		return false
	}
	p.lent++
	return true
}

func (p *Pool) reclaimPlace() {
	p.mu.Lock()
	p.lent--
	p.unlock()
}
