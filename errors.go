package executor

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// Test for these with [errors.Is]. The errors that pools return also name the pool and show its state.
var (
	// ErrRejected means that a task was refused because the pool was full.
	ErrRejected = errors.New("executor: task rejected")
	// ErrShutdown means that a task was refused or dropped because the pool was shut down.
	ErrShutdown = errors.New("executor: pool is shut down")
	// ErrDiscarded means that a task was dropped by a rejection policy or removed from the queue.
	ErrDiscarded = errors.New("executor: task discarded")
)

var (
	errGoexit  = errors.New("executor: runtime.Goexit was called")
	errOwnTask = errors.New("executor: a task cannot wait for its own pool to finish")
)

// PanicError is a panic that was recovered from a task, hook, handler or factory.
type PanicError struct {
	Value any    // the argument of panic
	Stack []byte // the goroutine's stack at the panic
}

func (e *PanicError) Error() string { return fmt.Sprintf("executor: panic: %v", e.Value) }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// crash is a failure that was raised here and now, as opposed to a *PanicError that a task got from
// a future and passed on. Only a crash goes to the error handler as well as to its future.
func crash(recovered any) error {
	if recovered == nil {
		return errGoexit
	}
	return &PanicError{Value: recovered, Stack: debug.Stack()}
}

// guard calls user code, and passes a panic or a Goexit to crashed. A Goexit then goes on unwinding.
func guard(call func(), crashed func(error)) {
	returned := false
	defer func() {
		if !returned {
			crashed(crash(recover()))
		}
	}()
	call()
	returned = true
}

// refusal is formatted only when it is read, because shedding load must be cheap.
type refusal struct {
	reason                              error
	name                                string
	state                               State
	workers, max, active, queued, limit int
}

func (e *refusal) Unwrap() error { return e.reason }

func (e *refusal) Error() string {
	return fmt.Sprintf("%v: pool %q is %v, with %d of %d workers (%d active) and %d of %v queued",
		e.reason, e.name, e.state, e.workers, e.max, e.active, e.queued, Capacity(e.limit))
}

// contextError is ctx.Err, which also matches ErrShutdown if ShutdownNow is what ended the context.
func contextError(ctx context.Context) error {
	err := ctx.Err()
	if err != nil && errors.Is(context.Cause(ctx), ErrShutdown) {
		return fmt.Errorf("%w: %w", ErrShutdown, err)
	}
	return err
}

func isCancellation(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
