package executor

import (
	"runtime"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/tuning"
)

// # Waking workers
//
// Waking a goroutine costs several times what queueing a task does, so a pool wakes as few as it can.
// A worker is busy, searching (awake and about to look for work) or idle (asleep). The rule, which
// unlock restores before anyone else can take mu:
//
//	If a task is ready and a worker is idle, then some worker is searching.
//
// So a submitter wakes nobody while a searcher is on its way. A searcher that finds a task stops
// searching and calls unlock before it runs the task, which wakes the next worker if more work waits.
// A burst thus wakes workers one by one, for as long as it outlasts them, even if every task blocks.
//
// No wake-up is lost, because tasks are added, and workers stop searching, only under mu. Busy workers
// take tasks without mu, which can only make less work ready. Two things happen outside mu. A task
// falls due: the due alarm then takes mu. A task forks: see thieves.
//
// Room is found the other way round. A busy worker frees a place in the queue and then reads
// attention; a submitter that joins the line sets attention and then tries the queue again. One of the
// two sees the other.

// A crew is a pool's count of its workers. The pool's mu guards it.
type crew struct {
	workers   int // started and not retired
	searching int
	idling    int
	starting  int // still in the worker factory

	core, max int
	floor     int // the keep-alive retires workers down to this many
	growTo    int // queued tasks start workers up to this many
	lent      int // places above the limits, for workers asleep in a join

	idle    list.List[*worker] // longest idle first
	roster  []*worker          // every worker or guest whose counts are not yet in the pool's
	fair    bool               // wake the longest idle worker, not the most recent
	largest int
	serial  int // of the newest worker

	reaper  alarm         // rings when the longest idle worker's keep-alive runs out
	retry   alarm         // is set while the worker factory is rested after a failure
	backOff time.Duration // the last such rest; zero once the factory has succeeded
}

// A sleeper is a goroutine that the pool will wake: an idle worker or a blocked submitter.
type sleeper struct {
	wake chan struct{} // has room for the one signal
	next *sleeper
}

func (p *Pool) wakeLocked(s *sleeper) { s.next, p.toWake = p.toWake, s }

func (p *Pool) freeLocked() int { return p.searching + p.idling + p.starting }

// spareLocked returns how many free workers no task is assigned to. It is negative while assigned
// tasks wait for workers to be started.
func (p *Pool) spareLocked() int { return p.freeLocked() - p.assigned.len() }

// sizeLocked returns the number of workers, with those that are still to be started.
func (p *Pool) sizeLocked() int { return p.workers + max(0, -p.spareLocked()) }

// stalledLocked returns how many assigned tasks no worker can be started for, because the factory is
// failing or max has been lowered since they came. Busy workers change the number of spare ones at any
// time, so the caller says which reading it goes by.
func (p *Pool) stalledLocked(spare int) int {
	startable := 0
	if p.backOff == 0 {
		startable = max(0, p.max+p.lent-p.workers)
	}
	return max(0, max(0, -spare)-startable)
}

func (p *Pool) queuedLocked() int { return max(0, p.store.len()-p.buriedLocked()) }

func (p *Pool) workWaitsLocked() bool {
	return p.assigned.len() > 0 || p.line.len() > 0 || p.store.len() > 0 ||
		p.thieves != nil && p.thieves.orphans.holdsWork()
}

// unlock acts on whatever has changed, releases mu, and then wakes and starts goroutines.
func (p *Pool) unlock() {
	if p.line.len() > 0 {
		p.admitLineLocked()
	}
	if p.workers < p.max+p.lent && (p.workers < p.growTo+p.lent || p.assigned.len() > 0) {
		p.growLocked()
	}
	if p.idling > 0 {
		p.tendIdleLocked()
	}
	unusual := p.state != Running || p.thieves != nil || !p.lenders.Empty()
	terminate := (unusual || p.quiet != nil) && p.settleLocked()
	attention := p.line.len() > 0 || p.workers > p.max+p.lent
	if attention != p.attention.Load() {
		p.attention.Store(attention)
	}
	p.steady = p.intake != nil && !attention && !unusual && p.workers >= p.growTo &&
		(p.linked == nil || p.assigned.len() == 0) &&
		(p.workers <= p.floor || p.idling == 0 || p.reaper.isSet())
	if p.toWake == nil && p.toStart == nil && !terminate {
		p.mu.Unlock()
		return
	}

	sleepers, workers := p.toWake, p.toStart
	p.toWake, p.toStart = nil, nil
	p.mu.Unlock()
	for s := sleepers; s != nil; s = sleepers {
		sleepers, s.next = s.next, nil
		s.wake <- struct{}{}
	}
	for w := workers; w != nil; w = workers {
		workers, w.nextToStart = w.nextToStart, nil
		go w.main()
	}
	if terminate {
		p.terminate()
	}
}

// readyLocked returns how many tasks a worker could take now, at most. If the first queued task is not
// yet due, it sets the alarm for it.
func (p *Pool) readyLocked() int {
	n := p.store.len()
	if n == 0 {
		p.due.stop()
	} else if due := p.store.nextDue(); due != alreadyDue && (due >= p.due.at || due > clock.Now()) {
		p.due.set(due)
		n = 0
	}
	return p.assigned.len() + n
}

func (p *Pool) growLocked() {
	needed := 0
	if p.searching+p.idling == 0 && p.spareLocked() < 0 {
		// One at a time, like waking: a busy worker may come back first, and make the next needless.
		// But a factory may be slow, and its calls must not wait for each other.
		if needed = 1; p.settings.Load().factory != nil {
			needed = -p.spareLocked()
		}
	}
	if room := p.growTo + p.lent - p.workers; room > 0 {
		needed = max(needed, min(room, p.readyLocked()-p.freeLocked()))
	}
	for ; needed > 0 && p.startWorkerLocked(); needed-- {
	}
}

func (p *Pool) tendIdleLocked() {
	// Decided first: a worker that the reaper spares for a task must wake, even if a busy one then takes it.
	wanted := p.searching == 0 && p.readyLocked() > 0
	if p.workers > p.max+p.lent || p.state != Running || p.workers > p.floor && !p.reaper.isSet() {
		p.reapLocked()
	}
	if wanted && p.idling > 0 {
		p.wakeLocked(&p.rouseLocked().sleeper)
	}
}

// rouseLocked makes a searcher of an idle worker, which the caller must wake.
func (p *Pool) rouseLocked() *worker {
	w := p.idle.Back().Value
	if p.fair {
		w = p.idle.Front().Value
	}
	p.unidleLocked(w)
	p.searching++
	return w
}

func (p *Pool) unidleLocked(w *worker) {
	w.idleNode.Remove()
	p.idling--
}

// surplusLocked reports whether a worker with no task should leave whatever its keep-alive.
func (p *Pool) surplusLocked() bool {
	return p.workers > p.max+p.lent || p.state != Running && p.drainedLocked()
}

// reapLocked retires the idle workers that are not wanted, and sets the alarm for the next.
func (p *Pool) reapLocked() {
	for p.idling > 0 {
		w := p.idle.Front().Value
		if !p.surplusLocked() && !p.expiredLocked(w) {
			return
		}
		p.unidleLocked(w)
		p.retireLocked(w)
		p.wakeLocked(&w.sleeper)
	}
}

// startClocksLocked starts the keep-alive of the idle workers that have none running, or of all. A worker
// that falls asleep in a pool no larger than its floor does not read the clock.
func (p *Pool) startClocksLocked(all bool) {
	now := clock.Now()
	for n := p.idle.Front(); n != nil; n = p.idle.After(n) {
		if w := n.Value; all || w.idleSince == clock.Never {
			w.idleSince = now
		}
	}
}

func (p *Pool) expiredLocked(w *worker) bool {
	if p.workers <= p.floor {
		return false
	}
	if deadline := w.idleSince.Add(p.settings.Load().keepAlive); deadline > clock.Now() {
		p.reaper.set(min(deadline, clock.Never-1)) // left unset, it would keep the pool from being steady
		return false
	}
	return p.readyLocked() < p.freeLocked()
}

// next takes and claims the next task for a busy worker. It reports false if the worker has retired.
func (w *worker) next() bool {
	p := w.pool
	if w.deque != nil && w.nextFork() {
		return true
	}
	tombstones := w.pop()
	if tombstones != nil && beginClaim(w.taken.task) {
		if p.attention.Load() {
			p.mu.Lock()
			p.unlock()
		}
		return true
	}
	p.mu.Lock()
	if tombstones != nil {
		*tombstones--
		w.taken = Item{}
		p.trimQueueLocked()
	}
	w.restLocked()
	p.searching++
	return w.search()
}

// pop takes an item without mu. If there was one, it returns the count of tombstones where that was.
func (w *worker) pop() (tombstones *int) {
	p, popped := w.pool, false
	switch {
	case p.attention.Load():
	case p.assigned.fifo.Pop(&w.assignedReader, &w.taken):
		return &p.assigned.tombstones
	case p.linked != nil:
		popped = p.linked.fifo.Pop(&w.queueReader, &w.taken)
	case p.delay != nil:
		popped = p.delay.popFreely(&w.taken, &p.mu)
	default:
		popped = p.store.pop(&w.taken)
	}
	if popped {
		return &p.tombstones
	}
	return nil
}

// restLocked records that the worker has no task.
func (w *worker) restLocked() {
	w.since.Store(int64(clock.Never))
	if w.deque != nil {
		w.closeDequeLocked()
	}
}

// search is entered with mu held and the worker counted as searching. It releases mu.
func (w *worker) search() bool {
	p := w.pool
	yields := 0
	if w.streak > 1 || !p.meter.exact() { // tasks come in a run or at a high rate, so more are likely to follow
		yields = tuning.Yields
	}
	for {
		if p.takeLocked(w) {
			p.searching--
			p.handOff()
			return true
		}
		switch {
		case p.surplusLocked():
			p.searching--
			p.retireLocked(w)
			p.unlock()
			return false
		case w.owed != nil || yields > 0 && p.searching == 1:
			// The worker's place is free by now, so its last task's future may resolve. Yielding
			// lets a submitter that is about to come back find the worker still awake.
			yield := yields > 0 && p.searching == 1
			p.unsettled++
			p.handOff()
			w.publish()
			if yield {
				yields--
				runtime.Gosched()
			}
			p.mu.Lock()
			p.unsettled--
		default:
			if w.sleep(); w.retired {
				return false
			}
			p.mu.Lock()
			yields = 0
		}
	}
}

// sleep releases mu and waits. The worker wakes retired or searching.
func (w *worker) sleep() {
	p := w.pool
	w.idleSince = clock.Never
	if p.workers > p.floor {
		w.idleSince = clock.Now()
		p.steady = p.steady && p.reaper.isSet()
	}
	p.steady = p.steady && p.quiet == nil // Wait may be waiting for this worker alone
	if w.wake == nil {
		w.wake = make(chan struct{}, 1)
	}
	w.forgetQueue()
	w.forgetContext()
	w.streak = 0
	p.searching--
	p.idling++
	p.idle.Push(&w.idleNode)
	p.handOff()
	<-w.wake
}

// takeLocked finds a task for a searching worker, and claims it.
func (p *Pool) takeLocked(w *worker) bool {
	if p.workers > p.max+p.lent {
		return false
	}
	ok := p.takeSubmittedLocked(&w.taken)
	if w.deque != nil {
		return w.resumeLocked(ok)
	}
	return ok
}

func (p *Pool) takeSubmittedLocked(it *Item) bool {
	if p.line.len() > 0 && p.store.len() == 0 {
		p.admitLineLocked()
	}
	return p.assigned.fifo.Len() > 0 && claimNext(&p.assigned, &p.assigned.tombstones, it) ||
		claimNext(p.store, &p.tombstones, it)
}

func claimNext(s store, tombstones *int, it *Item) bool {
	for s.pop(it) {
		if beginClaim(it.task) {
			return true
		}
		*tombstones--
		*it = Item{}
	}
	return false
}

// takeQueuedLocked calls take until it yields a task that has not been withdrawn.
func (p *Pool) takeQueuedLocked(take func(*Item) bool) (Item, bool) {
	defer func() { p.leaving = Item{} }()
	for take(&p.leaving) {
		if !withdrawn(p.leaving.task) {
			return p.leaving, true
		}
		p.tombstones--
	}
	return Item{}, false
}
