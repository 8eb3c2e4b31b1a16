package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// A tally is the work of an empty task: it proves that every task ran.
type tally struct {
	_    [128]byte
	left atomic.Int64
	done chan struct{}
	_    [128]byte
}

func newTally(n int) *tally {
	t := &tally{done: make(chan struct{})}
	t.left.Store(int64(n))
	return t
}

func (t *tally) count() {
	if t.left.Add(-1) == 0 {
		close(t.done)
	}
}

func expect(what string, got, want int) {
	if got != want {
		panic(fmt.Sprintf("%s: got %d, want %d", what, got, want))
	}
}

// everyLibrary makes a contender of each library.
func everyLibrary(workers int, run func(p pool, n int)) []contender {
	var all []contender
	for _, lib := range libraries {
		all = append(all, contender{lib.name, lib.role, func(n int) { run(lib.open(workers), n) }})
	}
	return all
}

var shapes = []struct {
	name               string
	workers, producers int
}{
	{"2 workers, 1 producer", 2, 1},
	{"64 workers, 1 producer", 64, 1},
	{"64 workers, 100 producers", 64, 100},
	{"1,024 workers, 8 producers", 1024, 8},
}

func flood(ctx context.Context, p pool, producers, n int, work func()) {
	t := newTally(n)
	task := t.count
	if work != nil {
		task = func() { work(); t.count() }
	}
	submit := p.bind(ctx, task)
	inParallel(producers, n, func(n int) {
		for range n {
			submit()
		}
	})
	<-t.done
}

type requestKey struct{}

func poolRows() []row {
	var rows []row
	for _, kind := range []struct {
		group string
		run   func(p pool, producers, n int)
	}{
		{"Empty tasks", func(p pool, producers, n int) { flood(context.Background(), p, producers, n, nil) }},
		{"One cancellable context", func(p pool, producers, n int) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			flood(ctx, p, producers, n, nil)
		}},
		{"A fresh context per task", floodFresh},
	} {
		for _, shape := range shapes {
			rows = append(rows, row{
				group: kind.group, name: kind.group + ": " + shape.name, n: 1_000_000,
				contenders: everyLibrary(shape.workers, func(p pool, n int) { kind.run(p, shape.producers, n) }),
			})
		}
	}
	compute := everyLibrary(2, func(p pool, n int) { flood(context.Background(), p, 1, n, computeMicrosecond) })
	compute = append(compute, contender{"limit", baseline, func(n int) {
		inParallel(runtime.GOMAXPROCS(0), n, func(n int) {
			for range n {
				computeMicrosecond()
			}
		})
	}})
	sleeps := everyLibrary(50_000, sleepTenMilliseconds)
	sleeps[0].run = func(n int) {
		// Like ants, this preset starts a worker only when none is idle.
		sleepTenMilliseconds(executorPool(executor.NewCached(executor.WithSize(0, 50_000))), n)
	}
	return append(rows,
		row{name: "32 clients fan out 8 tasks, 64 workers", n: 1_024_000, contenders: everyLibrary(64, fanOut)},
		row{name: "One task at a time, there and back", n: 400_000, contenders: everyLibrary(2, roundTrip)},
		row{name: "1 µs of computing, 2 workers", n: 400_000, contenders: compute},
		row{name: "10 ms sleeps, 50,000 workers", n: 1_000_000, contenders: sleeps},
	)
}

func floodFresh(p pool, producers, n int) {
	parent, cancel := context.WithCancel(context.Background())
	defer cancel()
	t := newTally(n)
	submit := p.bindFresh(func(ctx context.Context) {
		check(ctx.Err())
		t.count()
	})
	inParallel(producers, n, func(n int) {
		for range n {
			submit(context.WithValue(parent, requestKey{}, t))
		}
	})
	<-t.done
}

func fanOut(p pool, n int) {
	const clients, width = 32, 8
	inParallel(clients, n/width, func(rounds int) {
		var wg sync.WaitGroup
		submit := p.bind(context.Background(), wg.Done)
		for range rounds {
			wg.Add(width)
			for range width {
				submit()
			}
			wg.Wait()
		}
	})
}

func roundTrip(p pool, n int) {
	back := make(chan struct{}, 1)
	submit := p.bind(context.Background(), func() { back <- struct{}{} })
	for range n {
		submit()
		<-back
	}
}

func sleepTenMilliseconds(p pool, n int) {
	flood(context.Background(), p, 1, n, func() { time.Sleep(10 * time.Millisecond) })
}

// computeMicrosecond takes about that long on a 3 GHz core.
func computeMicrosecond() {
	if scramble(1, 500) == 0 {
		panic("xorshift reached zero")
	}
}

//go:noinline
func scramble(x uint64, rounds int) uint64 {
	for range rounds {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	return x
}
