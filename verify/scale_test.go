package verify

import (
	"context"
	"flag"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

var scale = flag.Bool("scale", false, "run TestScale, which needs about 3 GiB")

// A load makes a pool hold n items, and returns the function that works them off.
type load func(t *testing.T, n int) (finish func())

// TestScale prints the cost of an item at the usual size and at ten times that. It fails on memory only,
// since time depends on the machine.
func TestScale(t *testing.T) {
	if !*scale {
		t.Skip("needs -scale")
	}
	for _, tt := range []struct {
		name  string
		usual int
		load  load
	}{
		{"queued tasks", 1_000_000, queueTasks},
		{"timers", 400_000, setTimers},
		{"workers", 50_000, holdWorkers},
		{"goroutines", 50_000, holdGoroutines}, // the runtime's share of what workers cost
	} {
		t.Run(tt.name, func(t *testing.T) {
			usual, large := measure(t, tt.name, tt.usual, tt.load), measure(t, tt.name, 10*tt.usual, tt.load)
			require.Less(t, large, 1.25*usual, "bytes per item")
		})
	}
}

func measure(t *testing.T, name string, n int, l load) (bytesEach float64) {
	debug.FreeOSMemory() // or a small load would find its pages ready, and a large one would not
	heap, stacks := liveMemory()
	start := time.Now()
	finish := l(t, n)
	adding := time.Since(start)
	fullHeap, fullStacks := liveMemory()
	start = time.Now()
	finish()
	each := time.Duration(n)
	bytesEach = float64(fullHeap+fullStacks-heap-stacks) / float64(n)
	t.Logf("%10d %-12s  %8v to add  %8v to finish  %6.0f bytes", n, name, adding/each, time.Since(start)/each, bytesEach)
	return bytesEach
}

var nothing = executor.TaskFunc(func(context.Context) error { return nil })

func closeAndCount(t *testing.T, pool anyPool, want int) {
	require.NoError(t, pool.Shutdown(context.Background()))
	s := pool.Stats()
	require.EqualValues(t, want, s.Completed+s.Discarded)
}

func queueTasks(t *testing.T, n int) func() {
	pool, gate := executor.NewSingle(executor.WithQueueCapacity(n)), make(chan struct{})
	require.NoError(t, pool.Go(context.Background(), func(context.Context) error { <-gate; return nil }))
	for range n {
		if err := pool.Execute(context.Background(), nothing); err != nil {
			t.Fatal(err)
		}
	}
	return func() {
		close(gate)
		closeAndCount(t, pool, n+1)
	}
}

// The timers are due at random times, and are cancelled in the order in which they were set.
func setTimers(t *testing.T, n int) func() {
	pool, rng := executor.NewScheduled(2), rand.New(rand.NewPCG(1, 0))
	handles := make([]*executor.ScheduledTask, n)
	for i := range handles {
		var err error
		if handles[i], err = pool.Schedule(context.Background(), time.Hour+time.Duration(rng.Int64N(int64(time.Hour))), nothing); err != nil {
			t.Fatal(err)
		}
	}
	return func() {
		for _, handle := range handles {
			handle.Cancel()
		}
		closeAndCount(t, pool, n)
	}
}

func holdWorkers(t *testing.T, n int) func() {
	pool, gate := executor.NewCached(executor.WithSize(0, n)), make(chan struct{})
	var started sync.WaitGroup
	started.Add(n)
	hold := executor.TaskFunc(func(context.Context) error {
		started.Done()
		<-gate
		return nil
	})
	for range n {
		if err := pool.Execute(context.Background(), hold); err != nil {
			t.Fatal(err)
		}
	}
	started.Wait()
	return func() {
		close(gate)
		closeAndCount(t, pool, n)
	}
}

func holdGoroutines(_ *testing.T, n int) func() {
	gate := make(chan struct{})
	var started, ended sync.WaitGroup
	started.Add(n)
	for range n {
		ended.Go(func() {
			started.Done()
			<-gate
		})
	}
	started.Wait()
	return func() {
		close(gate)
		ended.Wait()
	}
}
