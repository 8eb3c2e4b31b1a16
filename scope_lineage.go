package executor

import "context"

// # Chains of contexts
//
// A scope flattens onto a parent of its own pool, but has to stack on one that hooks have added to, or on
// one of another pool. A task that resubmits itself that way would grow its context for ever. So once
// maxSpentLayers finished tasks lie under a new one, the chain is rebuilt from the layers that can still
// end it: the running futures, and one for each pool. The values that hooks and factories had put in the
// others are lost to the new task; the submitter's never are.

const maxSpentLayers = 32

// scopeOf returns the scope of the task that was given exactly ctx, or nil.
func scopeOf(ctx context.Context) *scope {
	switch c := ctx.(type) {
	case *scope:
		return c
	case *hookedContext:
		return c.scope
	}
	return nil
}

// lineage returns the root and the ancestor of a scope whose parent is ctx.
func (t *contextTree) lineage(ctx context.Context) (root context.Context, up *scope) {
	s := scopeOf(ctx)
	if s == nil {
		return ctx, nil
	}
	if s.tree != t || hooksAddedTo(ctx) {
		ctx = shorten(ctx)
		if s = scopeOf(ctx); s == nil || s.tree != t || hooksAddedTo(ctx) {
			return ctx, nil
		}
	}
	return s.root, s.nearestLive()
}

func hooksAddedTo(ctx context.Context) bool {
	hooked, ok := ctx.(*hookedContext)
	return ok && hooked.Context != context.Context(hooked.scope)
}

// shorten returns ctx, or if its chain has grown long a shorter one that ends when it does.
func shorten(ctx context.Context) context.Context {
	spent, running := 0, 0
	for layer := ctx; spent < maxSpentLayers; {
		s := scopeOf(layer)
		if s == nil || running == maxSpentLayers {
			return ctx
		}
		if s.skipSpentAncestors(); s.nearestLive() != nil {
			running++
		} else {
			spent++
		}
		layer = s.root
	}
	return rebuild(ctx, spent+running)
}

// rebuild replaces the top layers of ctx with stand-ins for those that can still end it.
func rebuild(ctx context.Context, layers int) context.Context {
	s := scopeOf(ctx)
	if layers == 0 || hooksAddedTo(ctx) && ctx.Done() != s.Done() { // a hook's cancellation must stay
		return ctx
	}
	root, live := rebuild(s.root, layers-1), s.nearestLive()
	if live == nil && !s.tree.addsStopTo(root) {
		return root
	}
	standIn := &scope{root: root, tree: s.tree}
	if live != nil {
		standIn.up.Store(live)
		s.tree.rehang(root, live)
	}
	return standIn
}

// addsStopTo reports whether the tree has stopped or yet may, without ctx hearing of it.
func (t *contextTree) addsStopTo(ctx context.Context) bool {
	for s := scopeOf(ctx); s != nil; s = scopeOf(s.root) {
		if s.tree == t {
			return false
		}
	}
	return !t.retired.Load() || t.stop.Err() != nil
}
