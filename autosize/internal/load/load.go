// Package load puts a real pool under the loads that autosize is measured on, and records what it does.
package load

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// A Load is a kind of task and the pace at which it arrives.
type Load struct {
	Name string
	Rate float64 // tasks a second; +Inf keeps the queue full
	Task func()
	Hint int // about the best size, for a sweep to search around
}

// Idle submits nothing.
func Idle() Load { return Load{Name: "idle", Task: func() {}} }

// Computing is tasks that compute for about a millisecond.
func Computing() Load { return Load{"computing", math.Inf(1), compute, runtime.GOMAXPROCS(0)} }

// Waiting is tasks that only wait, and arrive at a fixed rate.
func Waiting(rate float64, wait time.Duration) Load {
	return Load{"waiting", rate, func() { sleep(wait) }, int(rate * wait.Seconds())}
}

// Mix is tasks that compute for about a millisecond, and then wait.
func Mix(wait time.Duration) Load {
	return Load{"mix", math.Inf(1), func() { compute(); sleep(wait) }, executor.SizeFor(wait, time.Millisecond)}
}

// Slots is tasks that each hold one of n connections.
func Slots(n int, hold time.Duration) Load {
	slots := make(chan struct{}, n)
	return Load{fmt.Sprintf("%d slots", n), math.Inf(1), func() { slots <- struct{}{}; sleep(hold); <-slots }, n}
}

// Overloading is calls of a service whose latency grows with the square of its load, above knee calls at once.
func Overloading(knee int, latency time.Duration) Load {
	var calls atomic.Int64
	return Load{"overloading", math.Inf(1), func() {
		load := max(1, float64(calls.Add(1))/float64(knee))
		sleep(time.Duration(float64(latency) * load * load))
		calls.Add(-1)
	}, knee}
}

var sink atomic.Uint64

func compute() {
	x := uint64(1)
	for range 600_000 {
		x = (x ^ x>>7) * 0x9e3779b97f4a7c15
	}
	sink.Store(x)
}

var jitter = struct {
	sync.Mutex
	*rand.Rand
}{Rand: rand.New(rand.NewPCG(1, 1))}

// sleep waits for the time, give or take a quarter.
func sleep(mean time.Duration) {
	jitter.Lock()
	factor := 0.75 + jitter.Float64()/2
	jitter.Unlock()
	time.Sleep(time.Duration(float64(mean) * factor))
}

// A Phase is a load that lasts for a time.
type Phase struct {
	Load
	Length time.Duration
}

// A Sample is one reading of the pool.
type Sample struct {
	At        time.Duration
	Size      int
	Completed uint64
}

// A Trace is the samples of a run.
type Trace []Sample

// Between returns the part of the trace between two times.
func (t Trace) Between(from, to time.Duration) (part Trace) {
	for _, s := range t {
		if from <= s.At && s.At <= to {
			part = append(part, s)
		}
	}
	return part
}

// Throughput returns the tasks completed a second.
func (t Trace) Throughput() float64 {
	first, last := t[0], t[len(t)-1]
	return float64(last.Completed-first.Completed) / (last.At - first.At).Seconds()
}

// Run puts the pool under each load in turn, and then stops it. Queued tasks change with the load.
func Run(pool *executor.Pool, phases ...Phase) (trace Trace) {
	var current atomic.Pointer[Phase]
	task := func(context.Context) error { current.Load().Task(); return nil }
	start := time.Now()
	for _, phase := range phases {
		current.Store(&phase)
		ctx, cancel := context.WithTimeout(context.Background(), phase.Length)
		var submitter sync.WaitGroup
		submitter.Go(func() { submit(ctx, pool, phase.Rate, task) })
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			stats := pool.Stats()
			trace = append(trace, Sample{time.Since(start), stats.MaxWorkers, stats.Completed})
		}
		submitter.Wait()
		cancel()
	}
	pool.ShutdownNow()
	_ = pool.Close()
	return trace
}

func submit(ctx context.Context, pool *executor.Pool, rate float64, task executor.TaskFunc) {
	start := time.Now()
	for sent := 0.0; ctx.Err() == nil; {
		if sent >= rate*time.Since(start).Seconds() {
			time.Sleep(time.Millisecond)
			continue
		}
		if sent++; pool.Execute(ctx, task) != nil && math.IsInf(rate, 1) {
			time.Sleep(time.Millisecond)
		}
	}
}
