package executor

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
)

// InvokeAll runs the functions on exec and returns their results in the same order.
//
// At the first failure, refusal included, it cancels the rest and returns an [*InputError] that says
// which input failed. If ctx ends first, it cancels them all and returns the context's error. It does
// not wait for cancelled functions to return; a [Group] does.
func InvokeAll[T any](ctx context.Context, exec Executor, fns ...func(context.Context) (T, error)) ([]T, error) {
	return invoke(ctx, exec, fns, func(futures []*Future[T]) *Future[[]T] { return All(futures...) })
}

// InvokeAny runs the functions on exec, returns the first result that is not an error, and cancels the
// rest. If all fail, it returns their errors joined, each an [*InputError].
func InvokeAny[T any](ctx context.Context, exec Executor, fns ...func(context.Context) (T, error)) (T, error) {
	return invoke(ctx, exec, fns, firstSuccess)
}

func firstSuccess[T any](futures []*Future[T]) *Future[T] {
	if len(futures) == 0 {
		return failedFuture[T](errNoInputs)
	}
	first := newFuture[T](nil)
	var failures atomic.Int64
	first.ticket.dependOn(ticketsOf(futures), func(i int) {
		if value, err := futures[i].result(); err == nil {
			first.complete(value, nil)
		} else if failures.Add(1) == int64(len(futures)) {
			errs := make([]error, len(futures))
			for i, f := range futures {
				errs[i] = &InputError{i, f.ticket.err}
			}
			first.ticket.complete(errors.Join(errs...), nil)
		}
	})
	return first
}

// invoke submits the functions until the future that decide makes of them resolves.
func invoke[T, R any](ctx context.Context, exec Executor, fns []func(context.Context) (T, error), decide func([]*Future[T]) *Future[R]) (result R, err error) {
	hasFuncs := !slices.ContainsFunc(fns, func(fn func(context.Context) (T, error)) bool { return fn == nil })
	if err := checkSubmission(ctx, exec, hasFuncs); err != nil {
		return result, err
	}
	futures := make([]*Future[T], len(fns))
	for i, fn := range fns {
		futures[i] = newFuture(fn)
	}
	decision := decide(futures)
	cancelRest := func() {
		// Last first, or a worker freed by one cancellation would start the next task.
		for _, f := range slices.Backward(futures) {
			f.Cancel()
		}
	}
	defer cancelRest()
	// Not left to this goroutine, which may be waiting for room or running one of the functions.
	decision.ticket.listen(&listening{resolved: func(int) { cancelRest() }})
	for _, f := range futures {
		if decision.ticket.claim.resolved() {
			break
		}
		f.ticket.launch(ctx, exec)
	}
	result, err = decision.Wait(ctx)
	if ctx.Err() != nil && isCancellation(err) {
		err = contextError(ctx)
	}
	return result, err
}
