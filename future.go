package executor

import "context"

// A Future is the result of a task that may not have finished. It resolves exactly once. Its methods
// are safe for concurrent use.
type Future[T any] struct {
	ticket ticket
	fn     func(context.Context) (T, error)
	value  T // may be read once the ticket has resolved, unless the task is still running
}

// futureBody keeps the ticket's methods off the exported type.
type futureBody[T any] Future[T]

func (b *futureBody[T]) call(ctx context.Context) (err error) {
	fn := b.fn
	b.fn = nil
	b.value, err = fn(ctx)
	return err
}

func (b *futureBody[T]) abandon() { b.fn = nil }

func newFuture[T any](fn func(context.Context) (T, error)) *Future[T] {
	return new(Future[T]).init(fn)
}

func (f *Future[T]) init(fn func(context.Context) (T, error)) *Future[T] {
	f.fn, f.ticket.body = fn, (*futureBody[T])(f)
	return f
}

func failedFuture[T any](err error) *Future[T] {
	f := newFuture[T](nil)
	f.ticket.complete(err, nil)
	return f
}

func checkSubmission(ctx context.Context, exec Executor, hasFunc bool) error {
	switch {
	case ctx == nil:
		return errNilContext
	case isNil(exec):
		return errNilExecutor
	case !hasFunc:
		return errNilTask
	}
	return nil
}

// Submit runs fn on the executor and returns its future. It follows the executor's rejection policy: it
// may wait for room or run fn itself, and a refusal resolves the future with that error.
//
// If ctx ends before fn starts, fn is dropped and the future resolves with the context's error.
func Submit[T any](ctx context.Context, exec Executor, fn func(context.Context) (T, error)) *Future[T] {
	if err := checkSubmission(ctx, exec, fn != nil); err != nil {
		return failedFuture[T](err)
	}
	p := poolOf(exec)
	parent := scopeOf(ctx)
	nested := parent != nil
	if nested && p != nil && p.thieves != nil && parent.tree == p.contexts {
		f := newFuture(fn)
		f.ticket.nested = true
		if p.forkNew(ctx, &f.ticket) {
			return f
		}
		if f.ticket.launch(ctx, exec); !f.ticket.claim.forked {
			f.ticket.watchIfNeeded(ctx, p)
		}
		return f
	}
	if !needsWatch(ctx, p) {
		f := newFuture(fn)
		f.ticket.nested = nested
		f.ticket.launchNew(ctx, exec)
		return f
	}
	watched := new(struct {
		Future[T]
		watch
	})
	f := watched.init(fn)
	f.ticket.nested = nested
	f.ticket.launchNew(ctx, exec)
	f.ticket.watchContext(ctx, p, &watched.watch)
	return f
}

// Wait returns the task's result, or the error of ctx if that ends first, which does not cancel the task.
//
// When a task waits for a future of its own pool, with the context that it was given, it lends its worker
// to the awaited task, so that it cannot deadlock. Wait then returns no earlier than that task.
func (f *Future[T]) Wait(ctx context.Context) (T, error) {
	if !f.ticket.claim.resolved() {
		if err := f.ticket.wait(ctx); err != nil {
			var zero T
			return zero, err
		}
	}
	return f.result()
}

func (f *Future[T]) result() (value T, err error) {
	if f.ticket.claim.state.Load() == interrupted {
		return value, f.ticket.err
	}
	return f.value, f.ticket.err
}

// Done returns a channel that is closed when the future resolves.
func (f *Future[T]) Done() <-chan struct{} { return f.ticket.done() }

// Cancel resolves the future with [context.Canceled], and reports whether it was in time to. A queued
// task's place is free when Cancel returns. A running task's context is cancelled, but Cancel does not
// wait for the task.
func (f *Future[T]) Cancel() bool { return f.ticket.cancel() }

// An Awaitable is a [*Future] of any type.
type Awaitable interface {
	Done() <-chan struct{}
	Cancel() bool
	core() *ticket
}

func (f *Future[T]) core() *ticket {
	if f == nil {
		return nil
	}
	return &f.ticket
}

// NewPromise returns a future with no task, and the function that resolves it. That reports whether it
// was the first to do so.
func NewPromise[T any]() (*Future[T], func(T, error) bool) {
	f := newFuture[T](nil)
	return f, f.complete
}

func (f *Future[T]) complete(value T, err error) bool {
	return f.ticket.complete(err, func() { f.value = value })
}
