package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
)

// An InputError is the failure of one of several inputs.
type InputError struct {
	Index int // counts from zero
	Err   error
}

func (e *InputError) Error() string { return fmt.Sprintf("input %d: %v", e.Index, e.Err) }

func (e *InputError) Unwrap() error { return e.Err }

var errNoInputs = errors.New("executor: no inputs")

// Then returns the future of fn, which runs on exec with the value of f once f has succeeded. If f
// fails, the result fails with the same error.
//
// This holds for every stage. No goroutine waits for it, and it follows the executor's rejection policy:
// if its inputs have already resolved, exactly as [Submit] does; if not, it never holds up whoever
// resolves them, and under [Block] takes a place in the line. Cancelling it, or ending its context,
// leaves its inputs alone.
func Then[T, U any](ctx context.Context, exec Executor, f *Future[T], fn func(context.Context, T) (U, error)) *Future[U] {
	next := newFuture(func(ctx context.Context) (U, error) { return fn(ctx, f.value) })
	next.ticket.stage(ctx, exec, fn != nil, f.core())
	return next
}

// Combine returns the future of fn, which runs on exec once both futures have succeeded. If either
// fails, the result fails at once with the same error.
func Combine[A, B, C any](ctx context.Context, exec Executor, a *Future[A], b *Future[B], fn func(context.Context, A, B) (C, error)) *Future[C] {
	next := newFuture(func(ctx context.Context) (C, error) { return fn(ctx, a.value, b.value) })
	next.ticket.stage(ctx, exec, fn != nil, a.core(), b.core())
	return next
}

// Recover returns a future with the value of f if that succeeds, and otherwise with the result of fn,
// which runs on exec with the error.
func Recover[T any](ctx context.Context, exec Executor, f *Future[T], fn func(context.Context, error) (T, error)) *Future[T] {
	next := newFuture(func(ctx context.Context) (T, error) { return fn(ctx, f.ticket.err) })
	t := &next.ticket
	t.awaitInputs(ctx, exec, fn != nil, []*ticket{f.core()}, func(int) {
		if f.ticket.err != nil {
			t.launchStage(ctx, exec)
		} else {
			next.complete(f.value, nil)
		}
	})
	return next
}

// stage launches t once all its inputs have succeeded.
func (t *ticket) stage(ctx context.Context, exec Executor, hasFunc bool, inputs ...*ticket) {
	var ready atomic.Int32
	t.awaitInputs(ctx, exec, hasFunc, inputs, func(i int) {
		if err := inputs[i].err; err != nil {
			t.abort(err, false)
		} else if int(ready.Add(1)) == len(inputs) {
			t.launchStage(ctx, exec)
		}
	})
}

func (t *ticket) awaitInputs(ctx context.Context, exec Executor, hasFunc bool, inputs []*ticket, resolved func(int)) {
	err := checkSubmission(ctx, exec, hasFunc)
	if err == nil && slices.Contains(inputs, nil) {
		err = errNilFuture
	}
	if err != nil {
		t.abort(err, false)
		return
	}
	t.noWait = slices.ContainsFunc(inputs, func(input *ticket) bool { return !input.claim.resolved() })
	t.nested = scopeOf(ctx) != nil
	t.dependOn(inputs, resolved)
	t.watchIfNeeded(ctx, poolOf(exec))
}

// launchStage lets a stage that was ready from the start hold up its maker, who could otherwise fill the
// pool's line without end.
func (t *ticket) launchStage(ctx context.Context, exec Executor) {
	if t.noWait {
		t.launchSoon(ctx, exec, func() {})
	} else {
		t.launch(ctx, exec)
	}
}

// All returns a future of the values of all the futures, in order. It fails as soon as one does, with an
// [*InputError], and leaves the others running.
func All[T any](futures ...*Future[T]) *Future[[]T] {
	futures = slices.Clone(futures)
	return whenAll(ticketsOf(futures), func() []T {
		values := make([]T, len(futures))
		for i, f := range futures {
			values[i] = f.value
		}
		return values
	})
}

// AllDone is [All] for futures of different types. Once it has succeeded, each gives its value at once.
func AllDone(futures ...Awaitable) *Future[struct{}] {
	return whenAll(ticketsOf(futures), func() struct{} { return struct{}{} })
}

func whenAll[T any](inputs []*ticket, collect func() T) *Future[T] {
	if slices.Contains(inputs, nil) {
		return failedFuture[T](errNilFuture)
	}
	all := newFuture[T](nil)
	if len(inputs) == 0 {
		all.complete(collect(), nil)
	}
	var ready atomic.Int64
	all.ticket.dependOn(inputs, func(i int) {
		if err := inputs[i].err; err != nil {
			all.ticket.complete(&InputError{i, err}, nil)
		} else if ready.Add(1) == int64(len(inputs)) {
			all.complete(collect(), nil)
		}
	})
	return all
}

// First returns a future with the outcome of the first of the futures to resolve, success or failure.
// It leaves the others running.
func First[T any](futures ...*Future[T]) *Future[T] {
	futures = slices.Clone(futures)
	if len(futures) == 0 {
		return failedFuture[T](errNoInputs)
	}
	if slices.Contains(futures, nil) {
		return failedFuture[T](errNilFuture)
	}
	first := newFuture[T](nil)
	first.ticket.dependOn(ticketsOf(futures), func(i int) { first.complete(futures[i].result()) })
	return first
}

func ticketsOf[F Awaitable](futures []F) []*ticket {
	tickets := make([]*ticket, len(futures))
	for i, f := range futures {
		if Awaitable(f) != nil {
			tickets[i] = f.core()
		}
	}
	return tickets
}
