package executor

import (
	"context"

	"github.com/executor/executor/internal/unshared"
)

// # A long batch
//
// Go takes two locks, the group's and then the pool's, and for a short task locks are most of the
// cost. A group with no limit needs its count of tasks only in Wait. So once its tasks have had to
// queue, it turns express: Go records them under the pool's mu alone. Whatever needs the count or the
// tasks first calls stopExpressLocked. The group's mu comes before the pool's.

// expressRuns are the tasks that a round took in that way. The pool's mu guards them.
type expressRuns struct {
	runs      slabs[groupRun]
	uncounted int64 // not yet in the group's added and launched
}

// startExpressLocked is for a round that is direct and watched, and whose context has not ended.
func (g *Group) startExpressLocked() {
	if g.limit == Unbounded && g.held.Len() == 0 && g.idle == nil && g.express.Load() == nil {
		g.express.Store(g.round)
	}
}

// stopExpressLocked leaves the round's expressRuns to the holder of the group's mu.
func (g *Group) stopExpressLocked() {
	r := g.express.Load()
	if r == nil {
		return
	}
	g.express.Store(nil)
	r.direct.mu.Lock()
	defer r.direct.mu.Unlock()
	g.added += r.express.uncounted
	g.launched += r.express.uncounted
	r.express.uncounted = 0
}

// goExpress reports whether it queued the task.
func (g *Group) goExpress(fn func(context.Context) error) bool {
	r := g.express.Load()
	if r == nil || r.ctx.Err() != nil {
		return false
	}
	p := r.direct
	p.mu.Lock()
	slot := p.reserveLocked()
	if slot == nil || g.express.Load() != r {
		p.mu.Unlock()
		return false
	}
	r.express.uncounted++
	run := r.express.runs.add((*groupRun).unstarted)
	run.group, run.fn = g, fn
	unshared.SetUint32(&run.claim.state, placed)
	slot.task, slot.ctx, slot.stamp = run, r.ctx, p.stampNext(p.accepted)
	p.commitAndUnlock()
	return true
}
