package executor

import (
	"context"
	"sync/atomic"
	"time"
)

// # A task's context
//
// A task's context ends when the submitter's does, at ShutdownNow, or when its future or that of a
// running ancestor is cancelled; but not when the task returns. Deriving it with package context would
// cost allocations and a lock for every task, and nothing could ever release it.
//
// So a scope registers nowhere. Err asks the sources, and only Done makes a channel and subscribes it
// (see contextTree). Scopes do not stack either: a child takes over its parent's root, and points only
// to the nearest ancestor that can still be cancelled. A task can thus resubmit itself for ever.

// A scope is the context that a pool gives a task.
type scope struct {
	root   context.Context // the nearest context that is not a scope of this tree
	tree   *contextTree
	worker *worker               // nil outside a pool
	up     atomic.Pointer[scope] // the nearest ancestor that is open or was cancelled, if any
	signal lazy[signal]
	state  atomic.Uint32
	clean  atomic.Uint32 // the tree's count of cancellations when no ancestor was last seen cancelled
}

// The bits of a scope's state. At most one of the causes is ever set.
const (
	scopeOpen uint32 = 1 << iota // its task is running, and can be cancelled by itself
	endedByRoot
	endedByStop
	endedByCancel

	scopeEnded = endedByRoot | endedByStop | endedByCancel
)

// scopeKey finds the nearest scope in a context, or the nearest of one tree.
type scopeKey struct{ tree *contextTree }

func workerOf(ctx context.Context) *worker {
	if ctx == nil {
		return nil
	}
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok {
		return s.worker
	}
	return nil
}

// scopeIn returns the scope of this pool that ctx is or derives from, or nil.
func (p *Pool) scopeIn(ctx context.Context) *scope {
	if s, ok := ctx.(*scope); ok && s.tree == p.contexts {
		return s
	}
	s, _ := ctx.Value(scopeKey{p.contexts}).(*scope)
	return s
}

// bind makes s a child of parent.
func (s *scope) bind(tree *contextTree, parent context.Context) {
	root, up := tree.lineage(parent)
	s.tree, s.root = tree, root
	if up != s.up.Load() {
		s.up.Store(up)
	}
}

// live reports whether s has a cancellation of its own to pass on, now or later.
func (s *scope) live() bool { return s.state.Load()&(scopeOpen|endedByCancel) != 0 }

func (s *scope) nearestLive() *scope {
	for s != nil && !s.live() {
		s = s.up.Load()
	}
	return s
}

func (s *scope) skipSpentAncestors() {
	if up := s.up.Load(); up != nil && !up.live() {
		s.up.Store(up.nearestLive())
	}
}

// close records that the task of an open scope has returned.
func (s *scope) close() {
	s.state.And(^scopeOpen)
	s.skipSpentAncestors()
	if s.signal.load() != nil {
		s.tree.dissolve(s)
	}
}

// end records the cause unless there is one, and returns the cause that stands.
func (s *scope) end(cause uint32) uint32 {
	for {
		state := s.state.Load()
		if state&scopeEnded != 0 {
			return state & scopeEnded
		}
		if s.state.CompareAndSwap(state, state|cause) {
			return cause
		}
	}
}

// cause returns why the scope has ended, or zero.
func (s *scope) cause() uint32 {
	switch cause := s.state.Load() & scopeEnded; {
	case cause != 0:
		return cause
	case s.root.Err() != nil:
		return s.end(endedByRoot)
	case s.tree.stop.Err() != nil:
		return s.end(endedByStop)
	case s.up.Load() != nil && s.ancestorCancelled():
		return s.end(endedByCancel)
	}
	return 0
}

// ancestorCancelled leaves its answer on the ancestors it passes, so that deep recursion stays linear.
func (s *scope) ancestorCancelled() bool {
	epoch := s.tree.cancellations.Load()
	top, cancelled := s, false
	for ; top != nil; top = top.up.Load() {
		if cancelled = top.state.Load()&endedByCancel != 0; cancelled || top.clean.Load() == epoch {
			break
		}
	}
	// A link may have been shortened past top meanwhile, but never past a cancellation's source.
	for a := s; a != top && a != nil && a.state.Load()&endedByCancel == 0; a = a.up.Load() {
		if cancelled {
			a.end(endedByCancel)
		} else {
			a.clean.Store(epoch)
		}
	}
	return cancelled
}

func (s *scope) Deadline() (time.Time, bool) { return s.root.Deadline() }

func (s *scope) Err() error {
	cause := s.cause()
	if cause == 0 {
		return nil
	}
	// The news may still be on its way to the channel.
	if done := s.madeDone(); done != nil && !isClosed(done) {
		s.tree.closeEarly(s)
	}
	if cause == endedByRoot {
		return s.root.Err()
	}
	return context.Canceled
}

func (s *scope) Done() <-chan struct{} {
	if s.state.Load()&(scopeOpen|endedByCancel) == 0 && s.signal.load() == nil && s.up.Load() == nil &&
		s.root.Done() == nil {
		return s.tree.stop.Done()
	}
	done := s.madeDone()
	if done == nil {
		done = s.tree.makeDone(s)
	} else if s.state.Load()&scopeEnded == 0 {
		return done
	}
	_ = s.Err() // closes the channel if the scope has ended
	return done
}

func (s *scope) Value(key any) any {
	if k, ok := key.(scopeKey); ok {
		if k.tree == nil || k.tree == s.tree {
			return s
		}
		return s.root.Value(key)
	}
	// The stop context knows only the key by which package context finds a cause or a parent.
	if stop := s.tree.stop.Value(key); stop != nil {
		switch cause := s.cause(); {
		case cause == endedByCancel:
			return nil
		case cause == endedByStop, cause == 0 && s.root.Done() == nil:
			return stop
		}
		return s.root.Value(key)
	}
	w := s.worker
	if w != nil && w.values != nil {
		if v := w.values.Value(key); v != nil {
			return v
		}
	}
	v := s.root.Value(key)
	if v == nil && w != nil && w.labels != nil {
		// With the labels here, pprof.Do in a task adds to them and restores them.
		return w.labels.Value(key)
	}
	return v
}

func (s *scope) String() string { return "executor task context" }

// AfterFunc lets package context derive from a scope without starting a goroutine.
func (s *scope) AfterFunc(f func()) (stop func() bool) {
	tree, sub := s.tree, &subscription{Value: callback(f)}
	if !tree.subscribe(s, sub) {
		go f()
	}
	return func() bool { return tree.unsubscribe(sub) } // must not keep s
}

type callback func()

func (f callback) contextEnded() { f() }
