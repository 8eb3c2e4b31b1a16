package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/executor/executor"
)

// A timers is one way to run f after a delay. The handle's type differs, so that none is boxed.
type timers[H any] struct {
	open   func(f func()) (after func(time.Duration) H)
	cancel func(H) bool
}

var (
	executorTimers = timers[*executor.ScheduledTask]{
		open: func(f func()) func(time.Duration) *executor.ScheduledTask {
			p, task := executor.NewScheduled(2), executor.TaskFunc(func(context.Context) error { f(); return nil })
			return func(d time.Duration) *executor.ScheduledTask { return must(p.Schedule(context.Background(), d, task)) }
		},
		cancel: (*executor.ScheduledTask).Cancel,
	}
	runtimeTimers = timers[*time.Timer]{
		open: func(f func()) func(time.Duration) *time.Timer {
			return func(d time.Duration) *time.Timer { return time.AfterFunc(d, f) }
		},
		cancel: (*time.Timer).Stop,
	}
)

func timerRows() []row {
	return []row{
		{name: "Schedule, then cancel, a million timers", n: 1_000_000, contenders: []contender{
			{"executor", subject, executorTimers.scheduleAndCancel},
			{"AfterFunc", peer, runtimeTimers.scheduleAndCancel},
		}},
		{name: "Fire a million timers due within 200 ms", n: 1_000_000, contenders: []contender{
			{"executor", subject, executorTimers.fire},
			{"AfterFunc", peer, runtimeTimers.fire},
		}},
	}
}

func (t timers[H]) scheduleAndCancel(n int) {
	after, random := t.open(func() { panic("a cancelled timer fired") }), rand.New(rand.NewPCG(1, 2))
	handles := make([]H, n)
	for i := range handles {
		handles[i] = after(time.Hour + time.Duration(random.Int64N(int64(time.Hour))))
	}
	cancelled := 0
	for _, h := range handles {
		if t.cancel(h) {
			cancelled++
		}
	}
	expect("timers cancelled", cancelled, n)
}

func (t timers[H]) fire(n int) {
	fired, random := newTally(n), rand.New(rand.NewPCG(1, 2))
	after := t.open(fired.count)
	for range n {
		after(time.Duration(random.Int64N(int64(200 * time.Millisecond))))
	}
	<-fired.done
}
