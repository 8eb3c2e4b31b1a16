package executor

import (
	"context"
	"errors"
	"time"
)

// A Task is a unit of work.
type Task interface {
	Run(ctx context.Context) error
}

// TaskFunc makes a function a [Task].
type TaskFunc func(context.Context) error

// Run calls f.
func (f TaskFunc) Run(ctx context.Context) error { return f(ctx) }

// An Executor runs tasks. If Execute returns an error, the task was refused and will not run.
type Executor interface {
	Execute(ctx context.Context, task Task) error
}

// A DropListener is a [Task] that wants to know when it will never run although Execute returned nil.
// Dropped is called once, with no lock held. The reason is [ErrDiscarded] for a discard policy or a
// removal, [ErrShutdown] for ShutdownNow, and a context's error for a cancelled schedule.
//
// An Executor that wraps tasks should pass the call on, since that is how a future learns of a drop.
type DropListener interface {
	Dropped(reason error)
}

// Delayed is a [Task] that a delay queue holds until it is due. Other queues ignore it.
type Delayed interface {
	Due() time.Time
}

var (
	errNilContext  = errors.New("executor: nil context")
	errNilTask     = errors.New("executor: nil task")
	errNilExecutor = errors.New("executor: nil executor")
	errNilFuture   = errors.New("executor: nil future")
)

func checkTask(ctx context.Context, task Task) error {
	if f, isFunc := task.(TaskFunc); task == nil || isFunc && f == nil {
		return errNilTask
	}
	if ctx == nil {
		return errNilContext
	}
	return nil
}

// userTask returns the task as its submitter knows it.
func userTask(task Task) Task {
	switch t := task.(type) {
	case *scheduledRun:
		return t.ownTask()
	case *keyedRun:
		return t.task
	}
	return task
}
