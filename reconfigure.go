package executor

import "github.com/executor/executor/internal/identity"

// Reconfigure applies all the options or, if it returns an error, none. It works in any state. Any
// setting can change but the queue itself.
//
// Lowering a limit drops nothing. Workers above a lowered max leave once they have no task, and those
// above a lowered core when their keep-alive runs out. Raising core starts workers for queued tasks.
func (p *Pool) Reconfigure(opts ...Option) error {
	var unwatched []Item
	defer func() { p.watchWaiting(unwatched) }()
	p.mu.Lock()
	defer p.unlock()
	d, err := p.draftLocked(opts)
	if err != nil {
		return err
	}
	if err := p.resizeQueueLocked(d.capacity); err != nil {
		return err
	}
	if identity.Of(d.factory) != identity.Of(p.settings.Load().factory) {
		p.retry.stop() // a new factory need not sit out the old one's rest
		p.backOff = 0
	}
	clocksRunning := p.workers > p.floor
	p.adoptLocked(&d.settings)
	unwatched = p.unwatchedLocked()
	p.startClocksLocked(!clocksRunning)
	p.reaper.stop()
	return nil
}

// Resize is Reconfigure(WithSize(core, max)).
func (p *Pool) Resize(core, max int) error { return p.Reconfigure(WithSize(core, max)) }

// Validate returns the error that Reconfigure would, and changes nothing. It lets a caller change
// several pools or none.
func (p *Pool) Validate(opts ...Option) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.draftLocked(opts)
	return err
}

func (p *Pool) draftLocked(opts []Option) (*draft, error) {
	kind := queueKind(p.queue)
	d := &draft{settings: *p.settings.Load(), queue: p.queue, queueKind: kind}
	if err := d.apply(opts); err != nil {
		return nil, err
	}
	if d.queueKind != kind || identity.Of(d.queue) != identity.Of(p.queue) {
		return nil, invalid("queue", "a pool keeps its %s queue, and cannot change to a new %s one", kind, d.queueKind)
	}
	return d, d.checkCapacity()
}

func (p *Pool) resizeQueueLocked(capacity *int) error {
	if capacity == nil || *capacity == p.queue.Cap() {
		return nil
	}
	if p.builtin != nil {
		p.builtin.capacity.Store(int64(*capacity))
		return nil
	}
	return p.queue.(resizer).SetCap(*capacity)
}

func (p *Pool) adoptLocked(s *settings) {
	p.settings.Store(s)
	p.core, p.max, p.floor, p.growTo = s.core, s.max, s.core, max(s.core, 1)
	if s.coreTimeout {
		p.floor = 0
	}
	if s.eager || s.kind == kindStealing {
		p.growTo = s.max
	}
}
