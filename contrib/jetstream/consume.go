package jetstream

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/executor/executor"
)

const (
	// idleWait is how long a request waits on an empty stream. Requests are left to expire, since a task on
	// its way to a cancelled one would be stuck for AckWait. So this is also how long a stop takes.
	idleWait = 500 * time.Millisecond
	// batchWait is how long a request for a known backlog waits, if other processes got there first.
	batchWait = 10 * time.Millisecond
	maxBatch  = 256
)

// A Pool is an [executor.Pool], an [executor.ScheduledPool] or an [executor.StealingPool].
type Pool interface {
	TryExecute(ctx context.Context, task executor.Task) error
	Stats() executor.Stats
	Config() executor.Config
}

// Consume feeds the pool with stored tasks of the given kinds, as many as it has workers free, and leaves
// other kinds to other processes. It outlasts any absence of the server.
//
// When ctx ends, Consume hands back the tasks that have not started, waits for the others and acknowledges
// them, and returns nil. Tasks see the values of ctx, but only the pool's ShutdownNow cancels them. It stops
// in the same way, with an error, if the pool is shut down ([executor.ErrShutdown]), the Overflow is closed,
// or a kind's consumer on the server has unsafe settings.
func (o *Overflow) Consume(ctx context.Context, pool Pool, kinds ...AnyKind) error {
	if err := checkConsume(pool, kinds); err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(o.open, func() { stop(fmt.Errorf("%w: %w", ErrUnavailable, nats.ErrConnectionClosed)) })()
	c := &consumer{
		Overflow: o, pool: pool, taskContext: context.WithoutCancel(ctx), stopped: running.Done(), stop: stop,
		turn: make(chan struct{}, 1), finished: make(chan struct{}, 1),
	}
	for _, kind := range kinds {
		c.goroutines.Go(func() { (&feed{consumer: c, kind: kind}).run(running) })
	}
	c.goroutines.Wait()
	if cause := context.Cause(running); !errors.Is(cause, context.Cause(ctx)) {
		return cause
	}
	return nil
}

func checkConsume(pool Pool, kinds []AnyKind) error {
	if isNil(pool) {
		return errors.New("jetstream: nil pool")
	}
	if len(kinds) == 0 {
		return errors.New("jetstream: no kind to consume")
	}
	seen := map[string]bool{}
	for i, kind := range kinds {
		if isNil(kind) {
			return fmt.Errorf("jetstream: kind %d is nil", i+1)
		}
		if seen[kind.Name()] {
			return fmt.Errorf("jetstream: two kinds are named %q", kind.Name())
		}
		seen[kind.Name()] = true
	}
	return nil
}

func isNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// A consumer is one call of Consume.
type consumer struct {
	*Overflow
	pool        Pool
	taskContext context.Context
	stopped     <-chan struct{}
	stop        context.CancelCauseFunc
	goroutines  sync.WaitGroup // of feeds and deliveries

	turn       chan struct{} // feeds wait for room one at a time, in order, so that no kind starves another
	filling    sync.Mutex    // is held from counting room until it has been filled
	finished   chan struct{} // signals that a fetched task has ended
	unstarted  atomic.Int64  // fetched tasks in the pool's queue
	turnedAway atomic.Bool   // the pool has refused or dropped a fetched task
	suspect    atomic.Bool   // a task is running that may have crashed a process before
}

// A feed fetches the tasks of one kind.
type feed struct {
	*consumer
	kind    AnyKind
	source  natsjs.Consumer // nil until it has been opened, and after an error
	backlog int             // as last heard
}

func (f *feed) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := f.step(ctx)
		if err == nil || ctx.Err() != nil {
			continue
		}
		doing := fmt.Sprintf("fetching kind %q", f.kind.Name())
		switch {
		case errors.Is(err, errUnsafe):
			f.stop(fmt.Errorf("jetstream: %s: %w", doing, err))
		case !f.offline.Load(): // or else that has been reported
			f.report(doing, err)
		}
		f.source = nil
		pause(ctx, idleWait)
	}
}

func (f *feed) step(ctx context.Context) (err error) {
	if f.source == nil {
		if _, err := f.room(); err != nil {
			f.stop(err)
		}
		f.source, err = f.openConsumer(ctx, f.kind.Name())
		return err
	}
	f.turn <- struct{}{}
	f.awaitRoom(ctx)
	if f.backlog > 0 || ctx.Err() != nil {
		defer func() { <-f.turn }()
		return f.fetchBacklog(ctx)
	}
	<-f.turn
	return f.awaitTask(ctx)
}

func (f *feed) fetchBacklog(ctx context.Context) error {
	f.filling.Lock()
	defer f.filling.Unlock()
	room, _ := f.room()
	if room <= 0 || ctx.Err() != nil {
		return nil
	}
	n := min(room, f.backlog, maxBatch)
	if limit := f.source.CachedInfo().Config.MaxRequestBatch; limit > 0 {
		n = min(n, limit)
	}
	f.backlog = 0
	return f.fetch(n, batchWait, (*delivery).submit)
}

// awaitTask sets no room aside while it waits, or idle kinds would keep workers from busy ones. So the room
// may be gone when a task arrives.
func (f *feed) awaitTask(ctx context.Context) error {
	return f.fetch(1, idleWait, func(d *delivery) {
		f.filling.Lock()
		defer f.filling.Unlock()
		if room, _ := f.room(); room > 0 && ctx.Err() == nil {
			d.submit()
			return
		}
		f.backlog++
		d.handBack()
	})
}

func (f *feed) fetch(n int, wait time.Duration, take func(*delivery)) error {
	batch, err := f.source.Fetch(n, natsjs.FetchMaxWait(wait))
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		f.backlog = int(min(meta.NumPending, maxBatch))
		take(f.newDelivery(msg, meta))
	}
	return batch.Error()
}
