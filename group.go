package executor

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/ring"
	"github.com/executor/executor/internal/stackmark"
	"github.com/executor/executor/internal/tuning"
)

// A Group runs related tasks on an executor and waits for them, as errgroup does with goroutines. The
// first error cancels the context of those that are running, and no other starts. Its methods are safe
// for concurrent use.
type Group struct {
	parent  context.Context
	exec    Executor
	express atomic.Pointer[groupRound] // the round, while Go may do without mu; changed under mu

	mu       sync.Mutex // guards the fields below
	round    *groupRound
	err      error
	added    int64
	launched int64
	limit    int64
	held     ring.Ring[heldTask] // wait for the limit
	lenders  []*lender
	idle     chan struct{} // closed when every task has finished; nil if nobody waits

	_ tuning.CacheLine

	// Finishing a task takes mu only for an error, a held task, or the last task of a Wait.
	finished atomic.Int64
	goal     atomic.Int64
	holding  atomic.Bool // held is not empty
	lending  atomic.Bool
}

type heldTask struct {
	task *groupTask
	turn chan struct{} // nil unless the caller of Go waits to launch it
}

// NewGroup returns a group whose tasks run on exec, with a context derived from ctx.
func NewGroup(ctx context.Context, exec Executor) *Group {
	return &Group{parent: ctx, exec: exec, limit: Unbounded, err: checkSubmission(ctx, exec, true)}
}

// SetLimit lets at most n of the group's tasks be queued or running at once. It panics unless n is at
// least 1 or [Unbounded].
func (g *Group) SetLimit(n int) {
	if n < 1 {
		panicf("Group.SetLimit: the limit must be at least 1 or Unbounded, got %d", n)
	}
	g.mu.Lock()
	g.stopExpressLocked()
	g.limit = int64(n)
	g.releaseAndUnlock()
}

// Go adds a task, unless the group has failed. It waits for the group's limit, and follows the executor's
// rejection policy: a refusal or a discard is an error of the group.
//
// The group's own tasks may call Go, even during Wait, and are never made to wait.
func (g *Group) Go(fn func(context.Context) error) {
	if fn == nil {
		g.fail(errNilTask)
		return
	}
	if !g.goExpress(fn) {
		g.add(fn)
	}
}

func (g *Group) add(fn func(context.Context) error) {
	g.mu.Lock()
	if g.atLimitLocked() && g.held.Len() == 0 {
		g.yieldLocked()
	}
	r := g.addLocked()
	switch {
	case r == nil:
		g.mu.Unlock()
	case g.atLimitLocked():
		t := r.newTaskLocked(fn)
		g.mu.Unlock()
		g.hold(r.ctx, t)
	case r.direct == nil:
		g.launched++
		t := r.newTaskLocked(fn)
		g.mu.Unlock()
		g.launch(r.ctx, t)
	default:
		g.launched++
		run, watched := r.newRunLocked(fn), r.stopWatch != nil
		if watched {
			g.startExpressLocked()
		}
		g.mu.Unlock()
		if !r.direct.offer(r.ctx, run) {
			g.relaunch(r, run)
		} else if !watched && !r.direct.startsAllSoon() {
			g.watch()
		}
	}
}

func (g *Group) atLimitLocked() bool {
	return g.limit != Unbounded && (g.held.Len() > 0 || g.launched-g.finished.Load() >= g.limit)
}

// yieldLocked gives short tasks the time to finish, which costs much less than sleeping until they have.
func (g *Group) yieldLocked() {
	g.mu.Unlock()
	runtime.Gosched()
	g.mu.Lock()
}

// addLocked counts a new task and returns its round, or nil if the group has failed.
func (g *Group) addLocked() *groupRound {
	if g.err != nil {
		return nil
	}
	if g.round == nil {
		g.round = newGroupRound(g)
	}
	if g.round.ctx.Err() != nil {
		g.err = contextError(g.round.ctx)
		return nil
	}
	if g.added++; g.idle != nil {
		g.goal.Store(g.added)
	}
	return g.round
}

// relaunch gives a ticket to a task that found the pool full, and so must meet its rejection handler.
func (g *Group) relaunch(r *groupRound, run *groupRun) {
	if !run.claim.move(unplaced, resolving) {
		return // dropped meanwhile
	}
	fn := run.fn
	run.fn = nil
	g.mu.Lock()
	t := r.newTaskLocked(fn)
	g.mu.Unlock()
	if err := contextError(r.ctx); err != nil { // dropUnstarted may have come and gone
		t.ticket.Dropped(err)
	} else {
		g.launch(r.ctx, t)
	}
}

// calledByTask reports whether the caller may be one of the group's tasks. Any task of its pool may.
func (g *Group) calledByTask() bool {
	p, own := poolOf(g.exec), stackmark.Of(g)
	marked := false
	return stackmark.Find(func(mark stackmark.Mark) bool {
		marked = true
		return p == nil || mark == own
	}) || marked && p.markedWorker(nil) != nil
}

func (g *Group) launch(ctx context.Context, t *groupTask) {
	p := poolOf(g.exec)
	switch {
	case p != nil && p.offerOrFork(ctx, &t.ticket):
	case !g.calledByTask():
		t.ticket.launch(ctx, g.exec)
	default:
		t.ticket.noWait = true
		if p == nil || !p.hasPolicy() {
			g.launchSoon(ctx, t)
			return
		}
		t.ticket.launch(ctx, g.exec)
	}
	g.announce(t)
}

func (g *Group) launchSoon(ctx context.Context, t *groupTask) {
	t.ticket.launchSoon(ctx, g.exec, func() { g.announce(t) })
}

// announce shows a task that has been submitted to the tasks that wait for the group.
func (g *Group) announce(t *groupTask) {
	if !g.lending.Load() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range g.lenders {
		l.offer(&t.ticket)
	}
}

// hold keeps a task back for the limit.
func (g *Group) hold(ctx context.Context, t *groupTask) {
	held := heldTask{task: t}
	if t.ticket.noWait = g.calledByTask(); !t.ticket.noWait {
		held.turn = make(chan struct{})
	}
	g.mu.Lock()
	g.held.Push(held)
	g.holding.Store(true) // either a task that finishes sees this, or what follows sees it finished
	g.releaseAndUnlock()
	if held.turn != nil && await(ctx, held.turn) == nil {
		g.launch(ctx, t)
	}
}

// releaseAndUnlock lets held tasks go as far as the limit allows, and ends a Wait if none is left.
func (g *Group) releaseAndUnlock() {
	var buf [2]*groupTask
	released := buf[:0]
	round := g.round
	if g.held.Len() > 0 && (round == nil || round.ctx.Err() != nil) {
		g.held = ring.Ring[heldTask]{} // dropUnstarted sees to them
	}
	for g.held.Len() > 0 && g.launched-g.finished.Load() < g.limit {
		g.launched++
		if held := g.held.PopFront(); held.turn != nil {
			close(held.turn)
		} else {
			released = append(released, held.task)
		}
	}
	if g.held.Len() == 0 {
		g.holding.Store(false)
	}
	if g.idle != nil && g.finished.Load() == g.added {
		close(g.idle)
		g.idle = nil
	}
	g.mu.Unlock()
	for _, t := range released {
		g.launchSoon(round.ctx, t)
	}
}

// fail records an error. A real one replaces a cancellation, which is more likely its effect.
func (g *Group) fail(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A deadline is a task's own failure, unless it was the group's.
	cancelled := errors.Is(g.err, context.Canceled) || isCancellation(g.err) && g.parent.Err() != nil
	if g.err == nil || cancelled && !isCancellation(err) {
		g.err = err
	}
	if g.round != nil {
		g.round.cancel(err)
	}
}

func (g *Group) finish(err error) {
	if err != nil {
		g.fail(err)
	}
	if g.finished.Add(1) == g.goal.Load() || g.holding.Load() {
		g.mu.Lock()
		g.releaseAndUnlock()
	}
}

// Wait waits until every task that started has returned and no other can start, then cancels the tasks'
// context and returns the first error. A cancellation is returned only if no task had a real error. If it
// returns nil, the group may be used again.
//
// A task that waits for a group of its own pool, made with the context that the task was given, lends its
// worker to the group's tasks.
func (g *Group) Wait() error {
	var l *lender
	if g.parent != nil {
		l = lenderFor(g.parent)
	}
	g.mu.Lock()
	if l != nil && g.round != nil {
		defer g.stopLending(l)
		g.lenders = append(g.lenders, l)
		g.lending.Store(true)
		for _, t := range g.round.tasks.filter((*groupTask).unstarted) {
			l.offer(&t.ticket)
		}
	}
	if l == nil && g.busyLocked() {
		g.yieldLocked()
	}
	for g.busyLocked() {
		if g.idle == nil {
			g.idle = make(chan struct{})
		}
		idle := g.idle
		g.mu.Unlock()
		_ = l.await(context.Background(), idle) // only a context's end is an error
		g.mu.Lock()
	}
	defer g.mu.Unlock()
	if r := g.round; r != nil {
		g.round = nil
		if r.stopWatch != nil {
			r.stopWatch()
		}
		r.cancel(nil)
	}
	return g.err
}

// busyLocked reports whether tasks are unfinished. If so, the last of them will take mu.
func (g *Group) busyLocked() bool {
	g.stopExpressLocked()
	g.goal.Store(g.added)
	return g.finished.Load() < g.added
}

func (g *Group) stopLending(l *lender) {
	l.close()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lenders = slices.DeleteFunc(g.lenders, func(other *lender) bool { return other == l })
	g.lending.Store(len(g.lenders) > 0)
}
