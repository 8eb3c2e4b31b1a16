package executor

import (
	"context"
	"fmt"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/executor/executor/internal/clock"
)

// A WorkerFactory sets up each new worker, on that worker's goroutine, before its first task.
//
// Its context ends at ShutdownNow. If it fails, the error goes to the error handler, and the pool tries
// again while work waits, after a pause that doubles from 10 ms to 5 s. No task is lost meanwhile.
type WorkerFactory interface {
	NewWorker(ctx context.Context, id WorkerID) (Worker, error)
}

// WorkerFactoryFunc makes a function a [WorkerFactory].
type WorkerFactoryFunc func(ctx context.Context, id WorkerID) (Worker, error)

// NewWorker calls f.
func (f WorkerFactoryFunc) NewWorker(ctx context.Context, id WorkerID) (Worker, error) {
	return f(ctx, id)
}

// WorkerID tells a factory which worker it is setting up.
type WorkerID struct {
	Pool   string
	Number int // counts from 1, and is not reused
}

// String returns the worker's default name, such as "pool-worker-3".
func (id WorkerID) String() string { return id.Pool + "-worker-" + strconv.Itoa(id.Number) }

// Worker is what a [WorkerFactory] makes. Every field is optional.
type Worker struct {
	// Name is what [WorkerName] returns, and the pprof label "worker".
	Name string
	// Context holds values that the worker's tasks see in their own contexts. Its cancellation is
	// ignored.
	Context context.Context
	// Close is called on the worker's goroutine when the worker leaves. Its error goes to the error
	// handler.
	Close func() error
}

// WorkerName returns the name of the worker that runs the task that was given ctx. It is empty for
// any other context, and under [CallerRuns].
func WorkerName(ctx context.Context) string {
	if w := workerOf(ctx); w != nil {
		return w.name
	}
	return ""
}

// A WorkerLocal is a [WorkerFactory] that gives each worker a value of its own, such as a connection
// or a buffer.
type WorkerLocal[T any] struct {
	// Open makes a worker's value.
	Open func(ctx context.Context, id WorkerID) (T, error)
	// Close, which may be nil, releases it when the worker leaves.
	Close func(T) error
}

// NewWorker implements [WorkerFactory].
func (l *WorkerLocal[T]) NewWorker(ctx context.Context, id WorkerID) (Worker, error) {
	value, err := l.Open(ctx, id)
	if err != nil {
		return Worker{}, err
	}
	w := Worker{Context: context.WithValue(ctx, l, &value)}
	if l.Close != nil {
		w.Close = func() error { return l.Close(value) }
	}
	return w, nil
}

// lacksOpen reports whether factory is l itself, not a type that embeds it, and cannot work.
func (l *WorkerLocal[T]) lacksOpen(factory WorkerFactory) bool {
	return factory == WorkerFactory(l) && (l == nil || l.Open == nil)
}

// Get returns the value of the worker that runs the task that was given ctx. It reports false if the
// task is not on such a worker, as under [CallerRuns].
func (l *WorkerLocal[T]) Get(ctx context.Context) (value T, ok bool) {
	if w := workerOf(ctx); w != nil && w.values != nil {
		if v, ok := w.values.Value(l).(*T); ok {
			return *v, true
		}
	}
	return value, false
}

const (
	firstBackOff = 10 * time.Millisecond
	lastBackOff  = 5 * time.Second
)

// setUp names the worker and runs the factory. It reports whether the worker may take tasks.
func (w *worker) setUp(s *settings) (ok bool) {
	id := WorkerID{Pool: s.name, Number: w.number}
	w.label(id.Pool, id.String())
	if s.factory == nil {
		return true
	}
	p, ctx := w.pool, w.pool.contexts.stop
	fail := func(err error) {
		p.restFactory(w)
		p.report(ctx, fmt.Errorf("executor: setting up %s: %w", id, err))
	}
	var made Worker
	var err error
	guard(func() { made, err = s.factory.NewWorker(ctx, id) }, func(crash error) {
		if err = crash; crash == errGoexit { //nolint:errorlint // never wrapped here
			fail(crash)
		}
	})
	if err != nil {
		fail(err)
		return false
	}
	if made.Name != "" {
		w.label(id.Pool, made.Name)
	}
	w.values, w.tearDown = made.Context, made.Close
	return true
}

func (w *worker) label(pool, name string) {
	w.name = name
	w.labels = pprof.WithLabels(context.Background(), pprof.Labels("pool", pool, "worker", name))
	pprof.SetGoroutineLabels(w.labels)
}

// restFactory retires a worker whose factory failed, and starts no other for a while.
func (p *Pool) restFactory(w *worker) {
	p.mu.Lock()
	defer p.unlock()
	p.starting--
	p.retireLocked(w)
	if !p.retry.isSet() {
		p.backOff = min(max(2*p.backOff, firstBackOff), lastBackOff)
		p.retry.set(clock.Now().Add(p.backOff))
	}
}
