package executor

import (
	"context"
	"slices"
	"sync"

	"github.com/executor/executor/internal/identity"
)

// originSize bounds the search for a member, and is the width of origin.admitted.
const originSize = 32

// An origin is what schedules have in common: their pool and, if their context can end, one subscription
// to it. A subscription each would double the size of a timer.
type origin struct {
	pool *Pool
	all  *origins // nil if the context cannot end; otherwise its mu guards the fields below

	ctx      context.Context // nil once the last member has left
	sub      subscription
	members  []*scheduledRun // nil where one has left
	count    int
	admitted uint32 // a bit for each member; the others may yet be refused, and must not be dropped as well
}

// origins are those of one pool.
type origins struct {
	endless origin

	mu     sync.Mutex
	newest map[identity.Key]*origin // by context
}

// join gives a new schedule its origin.
func (all *origins) join(ctx context.Context, r *scheduledRun) *origin {
	p := all.endless.pool
	if !p.contexts.canEnd(ctx) {
		r.Value.origin = &all.endless
		return &all.endless
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	o := all.newest[identity.Of(ctx)]
	if o == nil || o.count == originSize {
		o = &origin{pool: p, all: all, ctx: ctx}
		o.sub.Value = o
		p.contexts.subscribe(ctx, &o.sub) // if it has ended, admit will see that
		if all.newest == nil {
			all.newest = make(map[identity.Key]*origin)
		}
		all.newest[identity.Of(ctx)] = o
	}
	if o.count++; o.count > len(o.members) {
		o.members = append(o.members, r)
	} else {
		o.members[slices.Index(o.members, nil)] = r
	}
	r.Value.origin = o
	return o
}

// admit lets the end of ctx stop a schedule that the pool has taken.
func (o *origin) admit(ctx context.Context, r *scheduledRun) {
	if o.all == nil {
		return
	}
	o.all.mu.Lock()
	if i := slices.Index(o.members, r); i >= 0 {
		o.admitted |= 1 << i
	}
	o.all.mu.Unlock()
	// Either contextEnded sees the bit, or this sees the end.
	if ctx.Err() != nil || o.pool.contexts.stop.Err() != nil {
		r.contextEnded(endOf(ctx))
	}
}

func (o *origin) leave(r *scheduledRun) {
	all := o.all
	if all == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	i := slices.Index(o.members, r)
	if i < 0 {
		return
	}
	o.members[i] = nil
	o.admitted &^= 1 << i
	if o.count--; o.count > 0 {
		return
	}
	o.pool.contexts.unsubscribe(&o.sub)
	if key := identity.Of(o.ctx); all.newest[key] == o {
		if delete(all.newest, key); len(all.newest) == 0 {
			all.newest = nil // a map never shrinks
		}
	}
	o.ctx, o.members = nil, nil
}

func (o *origin) contextEnded() {
	var members [originSize]*scheduledRun
	o.all.mu.Lock()
	ctx, admitted := o.ctx, o.admitted
	copy(members[:], o.members)
	o.all.mu.Unlock()
	for i, r := range members {
		if admitted&(1<<i) != 0 {
			r.contextEnded(endOf(ctx))
		}
	}
}
