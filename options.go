package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// An Option sets one property of a pool, in a constructor or in Reconfigure. Their order does not
// matter, except that a later option overrides an earlier one of the same name.
type Option func(*draft)

// A SettingError is an invalid argument, option or config value.
type SettingError struct {
	Key    string // the setting's name in a config file, such as "core-size"
	Reason string
}

func (e *SettingError) Error() string { return fmt.Sprintf("executor: %s: %s", e.Key, e.Reason) }

func invalid(key, format string, args ...any) error {
	return &SettingError{Key: key, Reason: fmt.Sprintf(format, args...)}
}

// Kinds of pool, as Stats names them.
const (
	kindPool      = "pool"
	kindScheduled = "scheduled"
	kindStealing  = "work-stealing"
)

// settings are replaced whole and never changed, so workers read them without a lock.
type settings struct {
	hooks       []Hooks
	name        string
	core, max   int
	keepAlive   time.Duration
	coreTimeout bool
	eager       bool
	handler     RejectionHandler
	policyName  string
	factory     WorkerFactory
	onError     func(context.Context, error)

	stopOnFailure, catchUp, dropOnShutdown bool

	kind   string
	single bool
}

// A draft is settings that options have been applied to, but that no pool has yet.
type draft struct {
	settings
	queue     BlockingQueue
	queueKind string
	capacity  *int
	newHooks  bool
	err       error
}

func (d *draft) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// WithName names the pool in errors, logs, stats and workers' names. The default is "pool".
func WithName(name string) Option { return func(d *draft) { d.name = name } }

// WithSize sets the number of workers that are kept when idle, and the most that may run.
func WithSize(core, max int) Option { return func(d *draft) { d.core, d.max = core, max } }

// WithEagerGrowth starts workers beyond core whenever none is idle, rather than when the queue is full.
func WithEagerGrowth(eager bool) Option { return func(d *draft) { d.eager = eager } }

// WithKeepAlive sets how long a worker beyond core may be idle. Zero retires it at once.
func WithKeepAlive(keepAlive time.Duration) Option {
	return func(d *draft) { d.keepAlive = keepAlive }
}

// WithCoreTimeout applies the keep-alive, which must then be above zero, to core workers too.
func WithCoreTimeout(timeout bool) Option { return func(d *draft) { d.coreTimeout = timeout } }

// WithQueue gives a new pool its queue, which must be empty and used by nothing else.
func WithQueue(queue BlockingQueue) Option {
	return func(d *draft) {
		if builtin, ok := queue.(*Queue); queue == nil || ok && (builtin == nil || builtin.store == nil) {
			d.fail(invalid("queue", "must not be nil or the zero Queue"))
			return
		}
		d.queue, d.queueKind = queue, queueKind(queue)
	}
}

// WithQueueCapacity sets the capacity of the pool's queue: at least 1, or [Unbounded].
func WithQueueCapacity(capacity int) Option { return func(d *draft) { d.capacity = &capacity } }

// WithRejectionHandler sets what becomes of a task that the pool has no room for.
func WithRejectionHandler(handler RejectionHandler) Option {
	return func(d *draft) { d.handler = handler }
}

// WithWorkerFactory sets up each worker that starts from now on.
func WithWorkerFactory(factory WorkerFactory) Option {
	return func(d *draft) {
		if f, isFunc := factory.(WorkerFactoryFunc); factory == nil || isFunc && f == nil {
			d.fail(invalid("worker-factory", "must not be nil"))
		}
		if local, ok := factory.(interface{ lacksOpen(WorkerFactory) bool }); ok && local.lacksOpen(factory) {
			d.fail(invalid("worker-factory", "a WorkerLocal needs an Open function"))
		}
		d.factory = factory
	}
}

// WithErrorHandler receives every failure that no future or group takes, and every panic. It may be
// called from many goroutines at once. The default logs through [log/slog].
func WithErrorHandler(handler func(context.Context, error)) Option {
	return func(d *draft) {
		if handler == nil {
			d.fail(invalid("error-handler", "must not be nil"))
		}
		d.onError = handler
	}
}

// WithHooks adds hooks. Several sets nest, the first outermost. Those given to one call of
// Reconfigure replace all earlier ones.
func WithHooks(hooks Hooks) Option {
	return func(d *draft) {
		if !d.newHooks {
			d.hooks, d.newHooks = nil, true
		}
		d.hooks = append(slices.Clip(d.hooks), hooks)
	}
}

// WithStopOnFailure makes a [ScheduledPool] end a periodic schedule when one of its runs fails.
func WithStopOnFailure(stop bool) Option { return func(d *draft) { d.stopOnFailure = stop } }

// WithCatchUp makes a [ScheduledPool] run a fixed-rate task once for every tick that it missed.
func WithCatchUp(catchUp bool) Option { return func(d *draft) { d.catchUp = catchUp } }

// WithDropOnShutdown makes a [ScheduledPool]'s Shutdown drop the one-shot tasks that are not yet due.
func WithDropOnShutdown(drop bool) Option { return func(d *draft) { d.dropOnShutdown = drop } }

func (d *draft) apply(opts []Option) error {
	for i, opt := range opts {
		if opt == nil {
			return fmt.Errorf("executor: option %d is nil", i+1)
		}
		opt(d)
	}
	if d.err != nil {
		return d.err
	}
	if err := cmp.Or(d.checkWorkers(), checkHandler(d.handler), d.checkKind()); err != nil {
		return err
	}
	d.policyName = handlerName(d.handler)
	return nil
}

func (d *draft) checkWorkers() error {
	switch {
	case d.name == "":
		return invalid("name", "must not be empty")
	case d.core < 0:
		return invalid("core-size", "must not be negative, got %d", d.core)
	case d.max < 1:
		return invalid("max-size", "must be at least 1, got %d", d.max)
	case d.max < d.core:
		return invalid("max-size", "%d is less than core-size %d", d.max, d.core)
	case d.single && (d.core != 1 || d.max != 1):
		return invalid("max-size", "a single-worker pool cannot be resized to core %d, max %d", d.core, d.max)
	case d.keepAlive < 0:
		return invalid("keep-alive-time", "must not be negative, got %v", d.keepAlive)
	case d.keepAlive == 0 && d.coreTimeout:
		return invalid("keep-alive-time", "must be above 0s when core workers time out")
	}
	return nil
}

func (d *draft) checkKind() error {
	const onlyScheduled = "applies only to a scheduled pool, got true"
	switch {
	case d.kind == kindScheduled:
		if d.queueKind != kindDelay {
			return invalid("queue", "a scheduled pool needs a delay queue, got %s", d.queueKind)
		}
	case d.stopOnFailure:
		return invalid("stop-on-failure", onlyScheduled)
	case d.catchUp:
		return invalid("catch-up", onlyScheduled)
	case d.dropOnShutdown:
		return invalid("drop-on-shutdown", onlyScheduled)
	}
	return nil
}

// checkCapacity checks a requested capacity against the draft's queue, without changing that.
func (d *draft) checkCapacity() error {
	if d.capacity == nil || *d.capacity == d.queue.Cap() {
		return nil
	}
	if _, ok := d.queue.(resizer); !ok {
		return invalid("queue-capacity", "a %T cannot be resized to %v", d.queue, Capacity(*d.capacity))
	}
	return checkCapacity(d.queueKind, *d.capacity)
}
