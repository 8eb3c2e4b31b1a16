package executor_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// bg stands in for t.Context where a test needs a context that cannot end.
var bg = context.Background()

func nop(context.Context) error { return nil }

// anyPool is what the three kinds of pool have in common.
type anyPool interface {
	executor.Executor
	executor.Managed
	Go(context.Context, func(context.Context) error) error
	Shutdown(context.Context) error
	ShutdownNow() []executor.Task
	AwaitTermination(context.Context) error
	Close() error
}

// managed stops the pool when the test ends, and then checks that its counters add up.
func managed[P anyPool](t testing.TB, p P) P {
	t.Cleanup(func() {
		p.ShutdownNow()
		require.NoError(t, p.AwaitTermination(bg))
		s := p.Stats()
		require.Equal(t, s.Submitted, s.Completed+s.CallerRan+s.Rejected+s.Discarded, "%v", s.LogValue())
	})
	return p
}

func newPool(t testing.TB, core, max int, opts ...executor.Option) *executor.Pool {
	t.Helper()
	p, err := executor.New(core, max, opts...)
	require.NoError(t, err)
	return managed(t, p)
}

// A gate holds tasks until it is opened, at the latest when the test ends. Make it after the pool, so
// that it opens before the pool is awaited.
type gate struct {
	opened chan struct{}
	open   func()
}

func newGate(t testing.TB) *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

// wait is a task that ignores its context.
func (g *gate) wait(context.Context) error {
	<-g.opened
	return nil
}

// A recorder collects values from many goroutines.
type recorder[T any] struct {
	mu     sync.Mutex
	values []T
}

func (r *recorder[T]) add(v T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, v)
}

func (r *recorder[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]T(nil), r.values...)
}

// recordErrors returns an error handler and what it has been given.
func recordErrors() (executor.Option, *recorder[error]) {
	r := new(recorder[error])
	return executor.WithErrorHandler(func(_ context.Context, err error) { r.add(err) }), r
}

// liveHeap returns the bytes in use once sync.Pools and weak references have been let go.
func liveHeap() int64 {
	for range 4 {
		runtime.GC()
		runtime.Gosched()
	}
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func returnOne(context.Context) (int, error) { return 1, nil }

func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
