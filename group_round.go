package executor

import (
	"context"
	"slices"

	"github.com/executor/executor/internal/stackmark"
)

// A groupRound lasts from a group's first Go until a Wait finds nothing left. The group's mu guards the
// fields that change.
type groupRound struct {
	group  *Group
	ctx    context.Context
	cancel context.CancelCauseFunc
	direct *Pool // the pool, if it takes groupRuns

	stopWatch func() bool // nil until a task may have to wait
	runs      slabs[groupRun]
	tasks     slabs[groupTask]
	express   expressRuns
}

func newGroupRound(g *Group) *groupRound {
	r := &groupRound{group: g}
	r.ctx, r.cancel = context.WithCancelCause(g.parent)
	// A group that a task has made may be lent that task's worker, which takes tickets.
	if p := poolOf(g.exec); p != nil && p.linked != nil && p.thieves == nil && workerOf(g.parent) == nil {
		r.direct = p
	}
	return r
}

// watchLocked has the tasks that wait dropped when the round's context ends.
func (r *groupRound) watchLocked() {
	if r.stopWatch == nil {
		r.stopWatch = context.AfterFunc(r.ctx, r.dropUnstarted)
	}
}

func (g *Group) watch() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.round != nil {
		g.round.watchLocked()
	}
}

func (r *groupRound) dropUnstarted() {
	r.group.mu.Lock()
	r.group.stopExpressLocked()
	runs := append(r.runs.filter((*groupRun).unstarted), r.express.runs.filter((*groupRun).unstarted)...)
	tasks := r.tasks.filter((*groupTask).unstarted)
	r.group.mu.Unlock()
	err := contextError(r.ctx)
	for _, run := range runs {
		run.Dropped(err)
	}
	for _, t := range tasks {
		t.ticket.Dropped(err)
	}
}

// A groupTask is a group's task with a ticket, so it can be held, lent, forked or given to any executor.
type groupTask struct {
	ticket ticket
	group  *Group
	fn     func(context.Context) error
	marked bool // it may run on a goroutine that is not one of the pool's workers
}

func (r *groupRound) newTaskLocked(fn func(context.Context) error) *groupTask {
	r.watchLocked()
	g, t := r.group, r.tasks.add((*groupTask).unstarted)
	t.group, t.fn, t.ticket.body = g, fn, t
	// A handler may run a task anywhere, and any goroutine may join a fork.
	p := poolOf(g.exec)
	t.marked = p == nil || !p.hasPolicy() || p.thieves != nil && g.limit != Unbounded
	return t
}

func (t *groupTask) unstarted() bool { return t.ticket.claim.state.Load() <= placed }

func (t *groupTask) call(ctx context.Context) (err error) {
	fn := t.fn
	t.fn = nil
	if !t.marked {
		return fn(ctx)
	}
	// Nothing else may mark this goroutine as one that Go must not hold up.
	stackmark.Run(stackmark.Of(t.group), func() { err = fn(ctx) })
	return err
}

func (t *groupTask) abandon() { t.fn = nil }

// A groupRun is a group's task that goes straight into a pool with room for it, as nearly all do. It
// needs no result and no context of its own, and so is a seventh of the size of a groupTask.
type groupRun struct {
	claim claim
	group *Group // not its round, whose cache line Go keeps writing
	fn    func(context.Context) error
}

func (r *groupRound) newRunLocked(fn func(context.Context) error) *groupRun {
	run := r.runs.add((*groupRun).unstarted)
	run.group, run.fn = r.group, fn
	return run
}

func (r *groupRun) unstarted() bool { return r.claim.state.Load() <= placed }

// runOn runs a task that has been claimed for w, unless its context has ended. The caller publishes.
func (r *groupRun) runOn(w *worker, s *scope, submitted stamp) {
	if s.cause() == 0 {
		w.run(s, r, r, submitted, true)
		return
	}
	r.fn = nil
	r.keep(contextError(s))
	w.pool.counts.discarded.Add(1)
}

func (r *groupRun) call(ctx context.Context) error {
	fn := r.fn
	r.fn = nil
	return fn(ctx)
}

func (r *groupRun) keep(err error) bool {
	if err != nil {
		r.group.fail(err) // at once, so that nothing more starts
	}
	return true
}

func (r *groupRun) publish() { r.group.finish(nil) }

// Dropped implements DropListener.
func (r *groupRun) Dropped(reason error) {
	if _, ok := seize(r, func() *Pool { return poolOf(r.group.exec) }, false); ok {
		r.fn = nil
		r.group.finish(reason)
	}
}

// Run has nothing to do: whenever a user can see the task, it is its pool's to run or has been dropped.
func (r *groupRun) Run(context.Context) error { return nil }

const (
	firstSlab   = 4
	largestSlab = 48
)

// slabs allocates values several at a time, and can find those that are still needed.
type slabs[T any] struct {
	full    [][]T
	last    []T
	pruneAt int
}

// add returns a new value. Now and then it forgets the slabs in which none is needed.
func (s *slabs[T]) add(needed func(*T) bool) *T {
	if len(s.last) == cap(s.last) {
		if len(s.full) > s.pruneAt {
			s.full = slices.DeleteFunc(s.full, func(slab []T) bool {
				for i := range slab {
					if needed(&slab[i]) {
						return false
					}
				}
				return true
			})
			s.pruneAt = 2*len(s.full) + 64
		}
		if s.last != nil {
			s.full = append(s.full, s.last)
		}
		s.last = make([]T, 0, min(max(2*len(s.last), firstSlab), largestSlab))
	}
	s.last = s.last[:len(s.last)+1]
	return &s.last[len(s.last)-1]
}

func (s *slabs[T]) filter(needed func(*T) bool) (found []*T) {
	for _, slab := range append(s.full, s.last) {
		for i := range slab {
			if needed(&slab[i]) {
				found = append(found, &slab[i])
			}
		}
	}
	return found
}
