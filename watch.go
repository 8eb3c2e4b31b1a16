package executor

import "context"

// A watch drops a ticket whose context ends before it starts. It may share an allocation with the
// ticket's scope, so once spent it lets go of the context, or each task would keep its parent.
type watch struct {
	sub    subscription
	ticket *ticket
	ctx    context.Context
	tree   *contextTree // nil outside a pool
	stop   func() bool  // stands in for the tree
}

func (w *watch) contextEnded() {
	err := endOf(w.ctx)
	w.ctx = nil
	w.ticket.abort(err, false)
}

func needsWatch(ctx context.Context, p *Pool) bool {
	if p == nil {
		return ctx.Done() != nil
	}
	return p.contexts.canEnd(ctx)
}

func (t *ticket) watchIfNeeded(ctx context.Context, p *Pool) {
	if t.claim.state.Load() <= placed && needsWatch(ctx, p) {
		t.watchContext(ctx, p, new(watch))
	}
}

// watchContext arms w, unless the ticket has started, is about to, or has a watch.
func (t *ticket) watchContext(ctx context.Context, p *Pool, w *watch) {
	state := t.claim.state.Load()
	if state > placed || state == placed && p != nil && t.home.Load() == p && p.startsAllSoon() {
		return
	}
	w.sub.Value, w.ticket, w.ctx = w, t, ctx
	if p == nil {
		w.stop = context.AfterFunc(ctx, w.contextEnded)
	} else if w.tree = p.contexts; !w.tree.subscribe(ctx, &w.sub) {
		w.contextEnded()
		return
	}
	// Either whoever starts the ticket sees the watch, or this sees that it has started.
	if !t.watch.CompareAndSwap(nil, w) {
		w.release()
	} else if t.claim.state.Load() > placed {
		t.unwatch()
	}
}

// startsAllSoon reports whether the pool has a free worker for every task that waits. Such a task needs
// no watch, since its worker will look at its context. Later tasks cannot overtake it in a linked queue,
// so only a lowered max can take that worker away: see watchWaiting.
func (p *Pool) startsAllSoon() bool {
	if p.linked == nil || p.thieves != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.workers <= p.max && p.line.len() == 0 && p.assigned.len()+p.linked.len() <= p.searching+p.idling
}

// unwatchedLocked returns the tasks that may have gone without a watch, if their workers are to leave.
func (p *Pool) unwatchedLocked() []Item {
	if p.linked == nil || p.workers <= p.max || p.searching+p.idling == 0 {
		return nil
	}
	return append(p.assigned.items(), p.store.items()...)
}

func (p *Pool) watchWaiting(items []Item) {
	for _, it := range items {
		switch t := it.task.(type) {
		case *ticket:
			if t.group() == nil {
				t.watchIfNeeded(it.ctx, p)
			}
		case *groupRun:
			t.group.watch()
		}
	}
}

func (t *ticket) unwatch() {
	if t.watch.Load() == nil {
		return
	}
	if w := t.watch.Swap(nil); w != nil {
		w.release()
	}
}

func (w *watch) release() {
	if w.tree != nil && w.tree.unsubscribe(&w.sub) || w.tree == nil && w.stop() {
		w.ctx = nil // otherwise contextEnded has it
	}
	w.stop = nil
}

// watchFork arms the watch that a fork goes without until somebody waits for it in the ordinary way.
func (t *ticket) watchFork() {
	if t.claim.state.Load() != placed || !t.claim.forked || t.watch.Load() != nil {
		return
	}
	parent := &scope{root: t.scope.root, tree: t.scope.tree}
	parent.up.Store(t.scope.up.Load())
	t.watchIfNeeded(parent, t.home.Load())
}
