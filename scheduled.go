package executor

import (
	"context"
	"fmt"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/unshared"
)

// A ScheduledPool runs tasks after a delay, or again and again. It is a [Pool] with a delay queue, and
// one runtime timer serves all its tasks. A task never starts early, and tasks that are due at the same
// moment start in submission order.
//
// Shutdown ends the periodic tasks, and still runs the others when they fall due, unless the pool has
// [WithDropOnShutdown].
type ScheduledPool struct {
	engine
	origins origins
}

// NewScheduled returns a scheduled pool of n workers. It holds 4,194,304 tasks, and refuses more with
// [ErrRejected]. It panics if an argument or an option is invalid.
func NewScheduled(n int, opts ...Option) *ScheduledPool { return newScheduled(n, false, opts) }

// NewSingleScheduled returns a scheduled pool that runs one task at a time, and refuses to be resized.
func NewSingleScheduled(opts ...Option) *ScheduledPool { return newScheduled(1, true, opts) }

func newScheduled(n int, single bool, opts []Option) *ScheduledPool {
	p := must(newPool(preset{
		kind: kindScheduled, core: n, max: n, single: single, queue: kindDelay, capacity: scheduledCapacity, policy: Abort,
	}, opts))
	return &ScheduledPool{engine{p}, origins{endless: origin{pool: p}}}
}

// Execute runs the task with a delay of zero. See [Pool.Execute].
func (s *ScheduledPool) Execute(ctx context.Context, task Task) error {
	return s.pool.Execute(ctx, task)
}

// Go is Execute for a function.
func (s *ScheduledPool) Go(ctx context.Context, f func(context.Context) error) error {
	return s.pool.Execute(ctx, TaskFunc(f))
}

// Schedule runs the task once, after the delay. A negative delay means now. If ctx ends first, the task
// is cancelled. A failure goes to the error handler, and to the handle.
func (s *ScheduledPool) Schedule(ctx context.Context, delay time.Duration, task Task) (*ScheduledTask, error) {
	return s.schedule(ctx, delay, task, nil)
}

// ScheduleAtFixedRate runs the task after initialDelay and then once every period, without drift, until
// it is cancelled, ctx ends or the pool is shut down.
//
// Runs never overlap. Ticks that pass during a long run or a stall become one run, and the rest are
// counted as missed (but see [WithCatchUp]). A failed run goes to the error handler, and the schedule goes
// on (but see [WithStopOnFailure]).
func (s *ScheduledPool) ScheduleAtFixedRate(ctx context.Context, initialDelay, period time.Duration, task Task) (*ScheduledTask, error) {
	return s.schedule(ctx, initialDelay, task, &scheduleDetails{period: period, fixedRate: true})
}

// ScheduleWithFixedDelay is like [ScheduledPool.ScheduleAtFixedRate], but each run is due the given delay
// after the end of the one before.
func (s *ScheduledPool) ScheduleWithFixedDelay(ctx context.Context, initialDelay, delay time.Duration, task Task) (*ScheduledTask, error) {
	return s.schedule(ctx, initialDelay, task, &scheduleDetails{period: delay})
}

func (s *ScheduledPool) schedule(ctx context.Context, delay time.Duration, task Task, repeat *scheduleDetails) (*ScheduledTask, error) {
	if err := checkTask(ctx, task); err != nil {
		return nil, err
	}
	if repeat != nil && repeat.period <= 0 {
		return nil, fmt.Errorf("executor: the time between runs must be positive, got %v", repeat.period)
	}
	handle := new(ScheduledTask)
	run := &handle.run
	run.Due = dueAfter(delay)
	run.Value.task, run.Value.ctx = task, ctx
	if repeat != nil {
		run.Value.claim.periodic = true
		run.Value.details.p.Store(repeat)
	}
	from := s.origins.join(ctx, run)
	if !s.pool.stage(ctx, run, delay) {
		if err := s.pool.Execute(ctx, run); err != nil {
			from.leave(run)
			return nil, err
		}
	}
	from.admit(ctx, run)
	return handle, nil
}

// stage is a short cut through Execute for a schedule that is not the next to fall due, or that has a
// delay. All that unlock could do for it is to set the alarm.
func (p *Pool) stage(ctx context.Context, run *scheduledRun, delay time.Duration) bool {
	if ctx.Err() != nil {
		return false
	}
	e := (*delayEntry)(run)
	p.mu.Lock()
	later := p.delay.fitsWheel(e)
	ok := (later || delay > 0) && p.state == Running && p.line.len() == 0 && p.delay.used < p.builtin.Cap()
	if ok {
		unshared.SetUint32(&run.Value.claim.state, placed) // its origin leaves it alone until it is admitted
		p.delay.enrol(e, p.stampNext(p.accepted))
		p.accepted++
		if later {
			p.delay.wheel.Add(e)
		} else {
			p.delay.insert(e)
			p.due.set(e.Due)
		}
	}
	p.mu.Unlock()
	return ok
}

// unstage is the same short cut through seize, for when nobody waits for room or for termination.
func (p *Pool) unstage(run *scheduledRun) (ok bool) {
	p.mu.Lock()
	switch {
	case p.line.len() > 0:
	case p.delay.unstage((*delayEntry)(run)):
		run.Value.claim.state.Store(resolving) // no worker can reach a schedule that is in the wheel
		ok = true
	case p.state == Running && run.Value.claim.where == inQueue:
		ok = p.withdrawLocked(run, resolving)
	}
	if ok {
		p.counts.discarded.Add(1)
	}
	p.mu.Unlock()
	return ok
}

func dueAfter(delay time.Duration) clock.Instant { return clock.Now().Add(max(delay, 0)) }

// SubmitAfter is [Submit] after a delay. A negative delay means now.
func SubmitAfter[T any](ctx context.Context, pool *ScheduledPool, delay time.Duration, fn func(context.Context) (T, error)) *Future[T] {
	if err := checkSubmission(ctx, pool, fn != nil); err != nil {
		return failedFuture[T](err)
	}
	body := &delayedFuture[T]{at: dueAfter(delay)}
	f := (*Future[T])(&body.futureBody)
	f.fn, f.ticket.body = fn, body
	_, f.ticket.nested = ctx.(*scope)
	f.ticket.launch(ctx, pool)
	f.ticket.watchIfNeeded(ctx, pool.pool)
	return f
}

type delayedFuture[T any] struct {
	futureBody[T]
	at clock.Instant
}

func (f *delayedFuture[T]) due() clock.Instant { return f.at }

func (p *Pool) endsAtShutdown(it Item) bool {
	if run, ok := it.task.(*scheduledRun); ok && run.periodic() {
		return true
	}
	return p.settings.Load().dropOnShutdown && !it.mayStartNow()
}
