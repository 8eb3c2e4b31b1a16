package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/executor/executor/internal/identity"
	"github.com/executor/executor/internal/stackmark"
)

// A RejectionHandler decides what becomes of a task that a pool has no room for, or that arrives after
// shutdown. It runs on the submitter's goroutine with no lock held.
//
// An error refuses the task. Nil means that the handler has taken it: it ran it (by calling
// [CallerRuns]), had it admitted ([Pool.TryExecute], [Block]), dropped it ([Pool.Drop]) or stored it
// (see [Standalone]). Pass on the context and the task as they were given.
type RejectionHandler interface {
	Reject(ctx context.Context, pool *Pool, task Task) error
}

// RejectionHandlerFunc makes a function a [RejectionHandler].
type RejectionHandlerFunc func(ctx context.Context, pool *Pool, task Task) error

// Reject calls f.
func (f RejectionHandlerFunc) Reject(ctx context.Context, pool *Pool, task Task) error {
	return f(ctx, pool, task)
}

// A Policy is a built-in [RejectionHandler]. After shutdown, each returns [ErrShutdown].
type Policy int

const (
	// Abort refuses the task with [ErrRejected].
	Abort Policy = iota
	// CallerRuns runs the task on the submitter's goroutine, which slows the submitter down. A failure
	// goes where it would from a worker. A periodic task, or one not yet due, is refused.
	CallerRuns
	// Discard drops the task, with [ErrDiscarded] to its future, and returns nil.
	Discard
	// DiscardOldest drops the oldest queued task (in a priority queue, the least urgent) to make room,
	// or the new task if none is queued.
	DiscardOldest
	// Block waits for room, in order of arrival, until the context ends. A task of the same pool does
	// not wait: its submission takes a place in the line, and the call returns.
	Block
)

var policyNames = [...]string{"abort", "caller-runs", "discard", "discard-oldest", "block"}

func (policy Policy) valid() bool { return policy >= 0 && int(policy) < len(policyNames) }

func (policy Policy) String() string {
	if !policy.valid() {
		return fmt.Sprintf("Policy(%d)", int(policy))
	}
	return policyNames[policy]
}

// Reject applies the policy.
func (policy Policy) Reject(ctx context.Context, pool *Pool, task Task) error {
	if err := checkTask(ctx, task); err != nil {
		return err
	}
	ctx, task, err := pool.takeBack(ctx, task)
	if err != nil {
		return err
	}
	switch policy {
	case CallerRuns:
		return pool.runOnCaller(ctx, task)
	case Discard:
		if isClosed(pool.closing) {
			return pool.refusal()
		}
		pool.Drop(ctx, task, nil)
		return nil
	case DiscardOldest:
		err = pool.displaceOldest(ctx, task)
	case Block:
		err = pool.block(ctx, task)
	default:
		return pool.refusal()
	}
	if err == nil {
		readmitted(task)
	}
	return err
}

// Retry returns a handler that tries to admit the task up to attempts more times, each after a pause,
// and then calls fallback. It panics unless attempts is at least 1, pause is not negative and fallback
// is not nil.
func Retry(attempts int, pause time.Duration, fallback RejectionHandler) RejectionHandler {
	if attempts < 1 || pause < 0 {
		panicf("Retry: need at least 1 attempt and a pause that is not negative, got %d and %v", attempts, pause)
	}
	return must(retry{attempts, pause, fallback}, checkHandler(fallback))
}

type retry struct {
	attempts int
	pause    time.Duration
	fallback RejectionHandler
}

func (r retry) String() string { return "retry-then-" + handlerName(r.fallback) }

func (r retry) Reject(ctx context.Context, pool *Pool, task Task) error {
	timer := time.NewTimer(r.pause)
	defer timer.Stop()
	for range r.attempts {
		select {
		case <-timer.C:
		case <-pool.closing:
		case <-ctx.Done():
		}
		err := pool.TryExecute(ctx, task)
		if ctx.Err() == nil && errors.Is(err, ErrShutdown) {
			break
		}
		if !errors.Is(err, ErrRejected) {
			return err
		}
		timer.Reset(r.pause)
	}
	return r.fallback.Reject(ctx, pool, task)
}

// Drop is for a [RejectionHandler] that gives up the task that it was handed. The task is counted as
// discarded, and its future or [DropListener] gets an error that matches [ErrDiscarded] and, if it is
// not nil, reason. It panics if ctx or task is nil.
func (p *Pool) Drop(ctx context.Context, task Task, reason error) {
	if err := checkTask(ctx, task); err != nil {
		panic(err)
	}
	err := ErrDiscarded
	if reason != nil {
		err = fmt.Errorf("%w: %w", ErrDiscarded, reason)
	}
	p.counts.unqueued.Add(1)
	p.counts.discarded.Add(1)
	p.tellDropped(NewItem(rejected(ctx, task)), err)
}

// Standalone reports whether the task that a [RejectionHandler] was handed may be stored, or run by other
// means. It is false if a future, a group, a schedule or a [Keyed] waits for the task: the handler must
// then admit, drop or refuse it, or pass it to a [Policy].
func Standalone(ctx context.Context, task Task) bool {
	_, task = rejected(ctx, task)
	_, keyed := task.(*keyedRun)
	return !keyed && claimOf(task) == nil
}

func checkHandler(handler RejectionHandler) error {
	if f, isFunc := handler.(RejectionHandlerFunc); handler == nil || isFunc && f == nil {
		return invalid("policy", "the rejection handler must not be nil")
	}
	if policy, ok := handler.(Policy); ok && !policy.valid() {
		return invalid("policy", "there is no %v", policy)
	}
	return nil
}

func (p *Pool) hasPolicy() bool {
	_, ok := p.settings.Load().handler.(Policy)
	return ok
}

func handlerName(handler RejectionHandler) string {
	if named, ok := handler.(fmt.Stringer); ok {
		return named.String()
	}
	return "custom"
}

// A handler is shown the user's own task. If the pool had wrapped that, as a schedule does, the wrapper
// travels in the handler's context, and rejected finds it again.
type rejectionKey struct{}

func rejected(ctx context.Context, task Task) (context.Context, Task) {
	if it, ok := ctx.Value(rejectionKey{}).(*Item); ok && identity.Of(it.Task()) == identity.Of(task) {
		return it.ctx, it.task
	}
	return ctx, task
}

// takeBack is rejected for a pool that is asked to take the task, and may not be the one that refused it.
func (p *Pool) takeBack(ctx context.Context, task Task) (context.Context, Task, error) {
	ctx, task = rejected(ctx, task)
	if run, ok := task.(*scheduledRun); ok && run.pool() != p {
		return nil, nil, errors.New("executor: a scheduled task cannot move to another pool")
	}
	return ctx, task, nil
}

func (p *Pool) reject(ctx context.Context, task Task) (err error) {
	p.counts.saturated.Add(1)
	handler := p.settings.Load().handler
	if policy, ok := handler.(Policy); ok {
		return policy.Reject(ctx, p, task)
	}
	defer handlerReturned(task)
	if own := userTask(task); identity.Of(own) != identity.Of(task) {
		ctx, task = context.WithValue(ctx, rejectionKey{}, &Item{task: task, ctx: ctx}), own
	}
	guard(func() { err = handler.Reject(ctx, p, task) }, func(crash error) {
		err = crash
		p.report(ctx, crash)
	})
	return err
}

func (p *Pool) countRefusal(err error) error {
	if err != nil {
		p.counts.unqueued.Add(1)
		p.counts.rejected.Add(1)
	}
	return err
}

func (p *Pool) refusal() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refusalLocked()
}

func (p *Pool) refusalLocked() error {
	reason := ErrRejected
	if p.state != Running {
		reason = ErrShutdown
	}
	workers, active, _ := p.censusLocked()
	return &refusal{
		reason: reason, name: p.settings.Load().name, state: p.state,
		workers: workers, max: p.max, active: active, queued: p.queuedLocked(), limit: p.queue.Cap(),
	}
}

func (p *Pool) displaceOldest(ctx context.Context, task Task) (err error) {
	p.takeOut(ErrDiscarded, func() (victims []Item) {
		if p.state != Running {
			err = p.refusalLocked()
			return nil
		}
		admit := (*Pool).admitLocked
		for !p.acceptLocked(ctx, task, admit) {
			oldest, ok := p.evictLocked()
			if !ok {
				// Workers may have emptied the queue just now.
				if p.acceptLocked(ctx, task, (*Pool).admitLocked) {
					break
				}
				p.counts.unqueued.Add(1)
				return append(victims, NewItem(ctx, task))
			}
			releaseClaim(oldest.task)
			// One for one, even above a capacity that has been lowered.
			victims, admit = append(victims, oldest), (*Pool).forceLocked
		}
		return victims
	})
	return err
}

// evictLocked takes the task that DiscardOldest drops. A user's queue above a lowered capacity gives
// none, since it would have to lose its whole excess to take one more.
func (p *Pool) evictLocked() (Item, bool) {
	if p.builtin == nil && p.queuedLocked() > p.queue.Cap() {
		return Item{}, false
	}
	return p.takeQueuedLocked(p.store.evict)
}

// forceLocked queues a task whatever the capacity, if the queue is one of ours.
func (p *Pool) forceLocked(it *Item) bool {
	moveClaim(it.task, inQueue)
	return p.store.push(it, Unbounded)
}

func (p *Pool) runOnCaller(ctx context.Context, task Task) error {
	it := NewItem(ctx, task)
	runsNow := p.mayStartNow(&it)
	guest := newWorker(p, true)
	if host := p.callingWorker(ctx); host != nil {
		guest.host = host.slotHolder()
	}
	if guest.host == nil && p.thieves == nil {
		// Every worker may be waiting for this task, so it must be able to run what it waits for in turn.
		// A stealing pool replaces the workers that wait.
		guest.host = guest
	}

	p.mu.Lock()
	if p.state != Running || !runsNow {
		defer p.unlock()
		return p.refusalLocked()
	}
	it.stamp = stampUnqueued(p.counts.unqueued.Add(1))
	p.unsettled++
	p.enrolLocked(guest)
	p.unlock()
	defer p.dismiss(guest)

	c := claimOf(task)
	if t, ok := task.(*ticket); ok {
		t.enter(p, ctx, it.stamp)
	}
	if c != nil && !c.move(unplaced, running) {
		p.counts.discarded.Add(1)
		return nil
	}
	defer guest.publish()
	guest.taken = it
	stackmark.Run(guest.mark(), guest.execute)
	return nil
}
