package jetstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/executor/executor"
)

// Reject stores the task, and returns nil once the server has acknowledged it. A task that is not stored
// goes to the fallback, and an error from that also matches the cause, such as [ErrFull]. A pool that has
// been shut down stores nothing: the cause is then [executor.ErrShutdown].
//
// If ctx ends first, Reject returns its error without calling the fallback. Neither the values nor the
// deadline of ctx travel with the task.
func (o *Overflow) Reject(ctx context.Context, pool *executor.Pool, task executor.Task) error {
	// This tells a full pool from one that is shut down, and room may have come free.
	cause := pool.TryExecute(ctx, task)
	if errors.Is(cause, executor.ErrRejected) {
		if executor.Standalone(ctx, task) {
			cause = o.store(ctx, task)
		} else {
			cause = fmt.Errorf("%w: a future, a schedule or a key waits for it", ErrNotPortable)
		}
	}
	if cause == nil || ctx.Err() != nil && errors.Is(cause, ctx.Err()) {
		return cause
	}
	if _, builtin := o.config.Fallback.(executor.Policy); !builtin {
		ctx = context.WithValue(ctx, causeKey{}, cause)
	}
	err := o.config.Fallback.Reject(ctx, pool, task)
	if err == nil || errors.Is(err, cause) || errors.Is(err, executor.ErrShutdown) && errors.Is(cause, executor.ErrShutdown) {
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}

type causeKey struct{}

// Cause tells a fallback handler, given its context, why the task was not stored.
func Cause(ctx context.Context) error {
	cause, _ := ctx.Value(causeKey{}).(error)
	return cause
}

// savers is how many tasks Save has on their way to the server at once.
const savers = 32

// Save stores tasks, such as those that ShutdownNow returns, in no fixed order. It returns those that it
// could not store, and each distinct cause. It skips fetched tasks, which are still in the stream.
//
// A task's schedule or key is not stored with it: a saved task runs once, as soon as there is room.
func (o *Overflow) Save(ctx context.Context, tasks ...executor.Task) (unsaved []executor.Task, err error) {
	pool := executor.NewFixed(savers, executor.WithName("jetstream-save"))
	defer pool.Close()
	// The futures do not get ctx: cut short, one could not tell whether its task had been sent.
	background, outcomes := context.Background(), make([]*executor.Future[struct{}], len(tasks))
	for i, task := range tasks {
		outcomes[i] = executor.Submit(background, pool, func(context.Context) (none struct{}, err error) {
			if _, fetched := task.(*delivery); !fetched {
				err = o.store(ctx, task)
			}
			return none, err
		})
	}
	var causes []error
	seen := map[string]bool{}
	for i, outcome := range outcomes {
		if _, cause := outcome.Wait(background); cause != nil {
			unsaved = append(unsaved, tasks[i])
			if text := cause.Error(); !seen[text] {
				seen[text], causes = true, append(causes, cause)
			}
		}
	}
	return unsaved, errors.Join(causes...)
}

func (o *Overflow) store(ctx context.Context, task executor.Task) error {
	p, ok := task.(portable)
	if !ok {
		return fmt.Errorf("%w: a %T is not of a Kind", ErrNotPortable, task)
	}
	subject, data, err := p.encode()
	if err != nil {
		return fmt.Errorf("%w: kind %q: %w", ErrNotPortable, task, err)
	}
	if o.offline.Load() {
		return ErrUnavailable
	}
	if limit := o.conn.MaxPayload() - headerRoom; int64(len(data)) > limit {
		return fmt.Errorf("%w: kind %q: %d bytes, and the server's limit allows %d", ErrTooLarge, task, len(data), limit)
	}
	return o.publish(ctx, &nats.Msg{Subject: o.tasks.prefix + subject, Data: data})
}
