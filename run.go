package executor

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"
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

// An attempt is one run of a task that needs more than to be counted.
type attempt struct {
	settings *settings
	keeper   keeper
	timing   timing
	hooked   *hookedContext
}

// run is the one place where a task runs. Outermost is false if w is in the middle of another task.
func (w *worker) run(s *scope, task Task, k keeper, submitted stamp, outermost bool) {
	a := attempt{settings: w.pool.settings.Load(), keeper: k}
	w.pool.meter.begin(&a.timing, w, submitted, outermost)
	var ctx context.Context = s
	var err error
	returned := false
	defer func() {
		if !returned {
			w.conclude(&a, ctx, crash(recover()), true)
		}
	}()
	if a.settings.hooks != nil {
		a.hooked = &hookedContext{Context: s, scope: s}
		a.hooked.before(a.settings.hooks, TaskInfo{userTask(task), a.settings.name, a.timing.waited})
		ctx = a.hooked
	}
	if k != nil {
		err = k.call(ctx)
	} else {
		err = task.Run(ctx)
	}
	returned = true
	if err == nil && k == nil && a.hooked == nil && a.timing.weight == 0 {
		w.completed.Add(1)
		return
	}
	w.conclude(&a, ctx, err, false)
}

func (w *worker) conclude(a *attempt, ctx context.Context, err error, crashed bool) {
	if a.timing.weight != 0 {
		w.pool.meter.end(a.timing)
	}
	kept := a.keeper != nil && a.keeper.keep(err)
	w.completed.Add(1)
	if err != nil {
		w.failed.Add(1)
		if crashed || !kept {
			defer w.pool.report(ctx, err) // deferred, in case a hook calls Goexit
		}
	}
	if a.hooked != nil {
		a.hooked.after(a.settings.hooks, err)
	}
}

// hookedContext is the context that a pool's hooks made for a task.
type hookedContext struct {
	context.Context
	scope  *scope
	info   TaskInfo
	layers []context.Context // what each set of hooks returned
}

func (c *hookedContext) before(hooks []Hooks, info TaskInfo) {
	c.info, c.layers = info, make([]context.Context, 0, len(hooks))
	for _, h := range hooks {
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

func (c *hookedContext) after(hooks []Hooks, err error) {
	info := c.info
	c.info = TaskInfo{} // the context may outlive the task
	for i, ctx := range slices.Backward(c.layers) {
		if after := hooks[i].After; after != nil {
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
	if panicked := (*PanicError)(nil); errors.As(err, &panicked) {
		attrs = append(attrs, slog.String("stack", string(panicked.Stack)))
	}
	slog.LogAttrs(ctx, slog.LevelError, "executor: task failed", attrs...)
}
