package executor

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/executor/executor/internal/clock"
)

// Hooks are called around each task that a pool runs, and at its end. Any of them may be nil. A panic
// in one goes to the error handler, and does not affect the task.
type Hooks struct {
	// Before is called on the task's goroutine. The task is given the context that it returns, which
	// must derive from ctx.
	Before func(ctx context.Context, info TaskInfo) context.Context
	// After is called with the context that Before returned and the task's error, before any future
	// resolves.
	After func(ctx context.Context, info TaskInfo, err error)
	// Terminated is called once, when the last worker has left and before AwaitTermination returns.
	Terminated func()
}

// TaskInfo tells a hook about a task.
type TaskInfo struct {
	Task   Task
	Pool   string
	Waited time.Duration // from its acceptance, or from when it fell due, to its start
}

// A keeper takes a task's outcome: a future, a group or a schedule.
type keeper interface {
	// call is the task's body.
	call(ctx context.Context) error
	// keep records the outcome, and reports whether the error handler can be spared it.
	keep(err error) bool
	// publish makes the outcome visible. It neither blocks nor runs a user's code.
	publish()
}

// An attempt is one run of a task.
type attempt struct {
	ctx      context.Context
	returned bool
	keeper   keeper
	timing   timing
	hooked   *hookedContext
}

// run is the one place where a task runs. Outermost is false if w is in the middle of another task.
func (w *worker) run(s *scope, task Task, k keeper, submitted stamp, outermost bool) {
	a := attempt{ctx: s, keeper: k}
	defer a.endIfCrashed(w)
	p := w.pool
	since := p.meter.samplingSince.Load()
	observed := since == int64(clock.Never) || submitted.sampling() != 0 || p.settings.Load().hooks != nil
	if observed {
		a.begin(w, task, submitted, outermost)
	} else if outermost && w.since.Load() != since {
		w.since.Store(since)
	}
	var err error
	if k != nil {
		err = k.call(a.ctx)
	} else {
		err = task.Run(a.ctx)
	}
	a.returned = true
	if observed || err != nil {
		a.end(w, err, false)
		return
	}
	if k != nil {
		k.keep(nil)
	}
	w.completed.Add(1)
}

func (a *attempt) begin(w *worker, task Task, submitted stamp, outermost bool) {
	if w.pool.meter.begin(&a.timing, submitted); outermost {
		w.since.Store(int64(a.timing.start))
	}
	if s := w.pool.settings.Load(); s.hooks != nil {
		a.hooked = &hookedContext{Context: a.ctx, scope: a.ctx.(*scope), hooks: s.hooks}
		a.hooked.before(TaskInfo{userTask(task), s.name, a.timing.waited})
		a.ctx = a.hooked
	}
}

func (a *attempt) endIfCrashed(w *worker) {
	if !a.returned {
		a.end(w, crash(recover()), true)
	}
}

func (a *attempt) end(w *worker, err error, crashed bool) {
	if a.timing.weight != 0 {
		w.pool.meter.end(a.timing)
	}
	kept := a.keeper != nil && a.keeper.keep(err)
	w.completed.Add(1)
	if err != nil {
		w.failed.Add(1)
		if crashed || !kept {
			defer w.pool.report(a.ctx, err) // deferred, in case a hook calls Goexit
		}
	}
	if a.hooked != nil {
		a.hooked.after(err)
	}
}

// hookedContext is the context that a pool's hooks made for a task.
type hookedContext struct {
	context.Context
	scope  *scope
	hooks  []Hooks
	info   TaskInfo
	layers []context.Context // what each set of hooks returned
}

func (c *hookedContext) before(info TaskInfo) {
	c.info, c.layers = info, make([]context.Context, 0, len(c.hooks))
	for _, h := range c.hooks {
		if h.Before != nil {
			c.scope.worker.pool.guard(c.Context, func() {
				if ctx := h.Before(c.Context, info); ctx != nil {
					c.Context = ctx
				}
			})
		}
		c.layers = append(c.layers, c.Context)
	}
}

func (c *hookedContext) after(err error) {
	info := c.info
	c.info = TaskInfo{} // the context may outlive the task
	for i, ctx := range slices.Backward(c.layers) {
		if after := c.hooks[i].After; after != nil {
			c.scope.worker.pool.guard(ctx, func() { after(ctx, info, err) })
		}
	}
}

// guard calls user code, and reports a panic in it.
func (p *Pool) guard(ctx context.Context, call func()) {
	guard(call, func(crash error) { p.report(ctx, crash) })
}

// report passes a failure to the error handler.
func (p *Pool) report(ctx context.Context, err error) {
	s := p.settings.Load()
	if s.onError == nil {
		logFailure(ctx, s.name, err)
		return
	}
	guard(func() { s.onError(ctx, err) }, func(crash error) {
		logFailure(ctx, s.name, err)
		logFailure(ctx, s.name, crash)
	})
}

func logFailure(ctx context.Context, pool string, err error) {
	attrs := []slog.Attr{slog.String("pool", pool), slog.Any("error", err)}
	if name := WorkerName(ctx); name != "" {
		attrs = append(attrs, slog.String("worker", name))
	}
	guard(func() {
		if panicked := (*PanicError)(nil); errors.As(err, &panicked) {
			attrs = append(attrs, slog.String("stack", string(panicked.Stack)))
		}
	}, func(error) {}) // a nil pointer returned as an error panics when it is unwrapped
	slog.LogAttrs(ctx, slog.LevelError, "executor: task failed", attrs...)
}
