package executor

import (
	"context"

	"github.com/executor/executor/internal/unshared"
)

// launchNew is launch for a ticket that nobody else has seen, and that is not a group's.
func (t *ticket) launchNew(ctx context.Context, exec Executor) {
	if p, ok := exec.(*Pool); !ok || p.linked == nil || ctx.Err() != nil || !p.offerNew(ctx, t) {
		t.launch(ctx, exec)
	}
}

// offerNew is offerSteadily for such a ticket and a linked queue. The queue publishes the ticket, so its
// own fields need no barriers.
func (p *Pool) offerNew(ctx context.Context, t *ticket) bool {
	t.scope.bind(p.contexts, ctx)
	p.mu.Lock()
	slot := p.reserveLocked()
	if slot == nil {
		p.mu.Unlock()
		return false
	}
	t.stamp = p.stampNext(p.accepted)
	unshared.SetUint32(&t.scope.state, scopeOpen)
	unshared.SetPointer(&t.home, p)
	unshared.SetUint32(&t.claim.state, placed)
	slot.task, slot.ctx, slot.stamp = t, ctx, t.stamp
	p.commitAndUnlock()
	return true
}
