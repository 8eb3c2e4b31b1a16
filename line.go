package executor

import "context"

// A blockedSubmitter is a goroutine that waits in a pool's line. The pool's mu guards it.
type blockedSubmitter struct {
	sleeper
	answered bool // it was admitted or refused, or it gave up
	err      error
}

// block is the Block policy.
func (p *Pool) block(ctx context.Context, task Task) error {
	// A worker that waited for room could be the only one able to make it.
	if t, ok := task.(*ticket); ok && t.noWait || p.callingWorker(ctx) != nil {
		p.mu.Lock()
		defer p.unlock()
		if p.state != Running {
			return p.refusalLocked()
		}
		p.acceptLocked(ctx, task, (*Pool).joinLineLocked)
		return nil
	}

	b := &blockedSubmitter{sleeper: sleeper{wake: make(chan struct{}, 1)}}
	p.mu.Lock()
	if p.state != Running {
		defer p.unlock()
		return p.refusalLocked()
	}
	p.line.push(&Item{task: task, ctx: ctx}, b)
	p.unlock()

	select {
	case <-b.wake:
		return b.err
	case <-ctx.Done():
		return p.leaveLine(b, contextError(ctx))
	case <-abandoned(task):
		return p.leaveLine(b, context.Canceled)
	}
}

// abandoned returns a channel that closes if somebody cancels the task before its submitter returns.
func abandoned(task Task) <-chan struct{} {
	if t, ok := task.(*ticket); ok && t.observers.load() != nil {
		return t.done()
	}
	return nil
}

func (p *Pool) leaveLine(b *blockedSubmitter, why error) error {
	p.mu.Lock()
	defer p.unlock()
	if b.answered {
		return b.err
	}
	b.answered = true
	p.line.bury()
	return why
}

func (p *Pool) joinLineLocked(it *Item) bool {
	moveClaim(it.task, inLine)
	p.line.push(it, nil)
	return true
}

// admitLineLocked admits the line, in order, for as long as there is room.
func (p *Pool) admitLineLocked() {
	// Set before the attempt, so that a worker that frees a place after it comes back here.
	if !p.attention.Load() {
		p.attention.Store(true)
	}
	for p.line.len() > 0 {
		e := p.line.front()
		if e.blocked != nil {
			if !p.acceptLocked(e.ctx, e.task, (*Pool).admitLocked) {
				return
			}
			p.answerLocked(e.blocked, nil)
		} else if !p.admitLocked(&e.Item) {
			moveClaim(e.task, inLine)
			return
		}
		p.line.dropFront()
	}
}

func (p *Pool) answerLocked(b *blockedSubmitter, err error) {
	b.answered, b.err = true, err
	p.wakeLocked(&b.sleeper)
}

// refuseLineLocked wakes every blocked submitter with ErrShutdown.
func (p *Pool) refuseLineLocked() {
	if p.line.len() == 0 {
		return
	}
	err := p.refusalLocked()
	p.line.deleteFunc(func(e laneEntry) bool {
		if e.blocked != nil {
			p.answerLocked(e.blocked, err)
		}
		return e.blocked != nil
	})
}

// resume accepts the next part of work that the pool has already accepted, however full it is and even
// after Shutdown. It reports false if the pool is stopping or has terminated.
func (p *Pool) resume(ctx context.Context, task Task) bool {
	p.mu.Lock()
	defer p.unlock()
	if p.state >= Stopping || p.ending {
		return false
	}
	return p.line.len() == 0 && p.acceptLocked(ctx, task, (*Pool).admitLocked) || p.acceptLocked(ctx, task, (*Pool).joinLineLocked)
}
