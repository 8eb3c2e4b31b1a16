package executor_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/executor/executor"
)

// BenchmarkPendingTimers reports the live heap for each of a million timers, its place in the heap included.
func BenchmarkPendingTimers(b *testing.B) {
	for name, ctx := range map[string]context.Context{"executor": bg, "executor-cancellable": b.Context()} {
		b.Run(name, func(b *testing.B) {
			p := managed(b, executor.NewScheduled(2))
			benchPendingTimers(b, func() *executor.ScheduledTask {
				h, err := p.Schedule(ctx, time.Hour, executor.TaskFunc(nop))
				benchCheck(b, err)
				return h
			}, (*executor.ScheduledTask).Cancel)
		})
	}
	b.Run("AfterFunc", func(b *testing.B) {
		benchPendingTimers(b, func() *time.Timer { return time.AfterFunc(time.Hour, func() {}) }, (*time.Timer).Stop)
	})
}

func benchPendingTimers[H any](b *testing.B, start func() H, stop func(H) bool) {
	handles := make([]H, 1_000_000)
	var largest int64
	for b.Loop() {
		before := liveHeap()
		for i := range handles {
			handles[i] = start()
		}
		largest = max(largest, liveHeap()-before)
		for _, h := range handles {
			if !stop(h) {
				b.Fatal("a timer was not pending")
			}
		}
		clear(handles)
	}
	b.ReportMetric(float64(largest)/float64(len(handles)), "B/timer")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkTimerLateness fires timers at random moments of one second. Each computes for a microsecond.
func BenchmarkTimerLateness(b *testing.B) {
	for _, load := range []struct {
		name      string
		perSecond int
	}{{"1k-per-second", 1000}, {"100k-per-second", 100_000}, {"500k-per-second", 500_000}} {
		b.Run(load.name+"/executor", func(b *testing.B) {
			p := managed(b, executor.NewScheduled(runtime.GOMAXPROCS(0)))
			benchLateness(b, load.perSecond, func(delay time.Duration, f func()) {
				_, err := p.Schedule(bg, delay, executor.TaskFunc(func(context.Context) error { f(); return nil }))
				benchCheck(b, err)
			})
		})
		b.Run(load.name+"/AfterFunc", func(b *testing.B) {
			benchLateness(b, load.perSecond, func(delay time.Duration, f func()) { time.AfterFunc(delay, f) })
		})
	}
}

func benchLateness(b *testing.B, n int, after func(time.Duration, func())) {
	const setUp = 500 * time.Millisecond
	random := rand.New(rand.NewPCG(1, 2))
	var all []time.Duration
	for b.Loop() {
		late, first := make([]time.Duration, n), time.Now().Add(setUp)
		var fired sync.WaitGroup
		fired.Add(n)
		for i := range late {
			due := first.Add(time.Duration(random.Int64N(int64(time.Second))))
			after(time.Until(due), func() {
				for late[i] = time.Since(due); time.Since(due) < late[i]+time.Microsecond; {
				}
				fired.Done()
			})
		}
		fired.Wait()
		all = append(all, late...)
	}
	if slices.Sort(all); all[0] < 0 {
		b.Fatalf("a timer fired %v early", -all[0])
	}
	b.ReportMetric(all[len(all)/2].Seconds()*1e6, "p50-µs")
	b.ReportMetric(all[len(all)*99/100].Seconds()*1e6, "p99-µs")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkTimeouts cancels the oldest of some pending timers for each that it schedules, as a server does.
func BenchmarkTimeouts(b *testing.B) {
	for _, pending := range []int{1, 50, 1000, 100_000} {
		for name, ctx := range map[string]context.Context{"executor": bg, "executor-cancellable": b.Context()} {
			b.Run(fmt.Sprintf("%d/%s", pending, name), func(b *testing.B) {
				p := managed(b, executor.NewScheduled(2))
				benchTimeouts(b, pending, func() *executor.ScheduledTask {
					h, err := p.Schedule(ctx, 30*time.Second, executor.TaskFunc(nop))
					benchCheck(b, err)
					return h
				}, (*executor.ScheduledTask).Cancel)
			})
		}
		b.Run(fmt.Sprintf("%d/AfterFunc", pending), func(b *testing.B) {
			benchTimeouts(b, pending, func() *time.Timer { return time.AfterFunc(30*time.Second, func() {}) }, (*time.Timer).Stop)
		})
	}
}

func benchTimeouts[H any](b *testing.B, pending int, start func() H, stop func(H) bool) {
	handles := make([]H, pending)
	for i := range handles {
		handles[i] = start()
	}
	for i := 0; b.Loop(); i = (i + 1) % pending {
		if !stop(handles[i]) {
			b.Fatal("a timer was not pending")
		}
		handles[i] = start()
	}
	for _, h := range handles {
		stop(h)
	}
}

// BenchmarkPeriodicRuns times one run, when the schedules are always behind.
func BenchmarkPeriodicRuns(b *testing.B) {
	for _, schedules := range []int{1, 10_000} {
		b.Run(strconv.Itoa(schedules), func(b *testing.B) {
			p, done := managed(b, executor.NewScheduled(2)), make(chan struct{})
			var runs atomic.Int64
			for range schedules {
				_, err := p.ScheduleWithFixedDelay(bg, 0, 1, executor.TaskFunc(func(context.Context) error {
					if runs.Add(1) == int64(b.N) {
						close(done)
					}
					return nil
				}))
				benchCheck(b, err)
			}
			<-done
		})
	}
}
