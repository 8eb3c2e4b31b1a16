package executor_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/executor/executor"
)

// benchSubmit shares b.N calls of submit among the producers, and then drains the pool.
func benchSubmit(b *testing.B, p anyPool, producers int, submit func() error) {
	b.ReportAllocs()
	var wg sync.WaitGroup
	for i := range producers {
		wg.Go(func() {
			for range (b.N + i) / producers {
				if err := submit(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	benchCheck(b, p.Close())
	if s := p.Stats(); s.Completed+s.CallerRan+s.Discarded+s.Rejected < uint64(b.N) {
		b.Fatalf("fewer than %d tasks are accounted for: %v", b.N, s.LogValue())
	}
}

func benchFlood(b *testing.B, ctx context.Context, p anyPool, producers int) {
	benchSubmit(b, p, producers, func() error { return p.Go(ctx, nop) })
}

func benchCheck(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkEmptyTasks(b *testing.B) {
	for _, shape := range [][2]int{{2, 1}, {64, 1}, {64, 100}, {1024, 8}, {7, 3}} {
		b.Run(fmt.Sprintf("workers=%d/producers=%d", shape[0], shape[1]), func(b *testing.B) {
			benchFlood(b, bg, executor.NewFixed(shape[0]), shape[1])
		})
	}
}

func BenchmarkPoolKind(b *testing.B) {
	block := executor.WithRejectionHandler(executor.Block)
	for _, kind := range []struct {
		name string
		open func() anyPool
	}{
		{"single", func() anyPool { return executor.NewSingle() }},
		{"cached", func() anyPool { return executor.NewCached() }},
		{"batch", func() anyPool { return executor.NewBatch(4, 1000) }},
		{"elastic", func() anyPool { return executor.NewFixed(2, executor.WithSize(2, 50)) }},
		{"eager", func() anyPool {
			return executor.NewFixed(2, executor.WithSize(2, 50), executor.WithEagerGrowth(true))
		}},
		{"scheduled", func() anyPool { return executor.NewScheduled(4, block) }},
		{"stealing", func() anyPool { return executor.NewWorkStealing(4) }},
	} {
		b.Run(kind.name, func(b *testing.B) { benchFlood(b, bg, kind.open(), 1) })
	}
}

type benchWrappedQueue struct{ executor.BlockingQueue }

func BenchmarkQueueKind(b *testing.B) {
	byDue := func(a, b executor.Item) int { return cmp.Compare(a.Due().Unix(), b.Due().Unix()) }
	for _, kind := range []struct {
		name string
		open func() executor.BlockingQueue
	}{
		{"linked-1", func() executor.BlockingQueue { return executor.NewLinkedQueue(1) }},
		{"linked-16", func() executor.BlockingQueue { return executor.NewLinkedQueue(16) }},
		{"linked-1024", func() executor.BlockingQueue { return executor.NewLinkedQueue(1024) }},
		{"unbounded", func() executor.BlockingQueue { return executor.NewLinkedQueue(executor.Unbounded) }},
		{"synchronous", func() executor.BlockingQueue { return executor.NewSynchronousQueue() }},
		{"fair", func() executor.BlockingQueue { return executor.NewFairSynchronousQueue() }},
		{"priority", func() executor.BlockingQueue { return executor.NewPriorityQueue(1024, byDue) }},
		{"delay", func() executor.BlockingQueue { return executor.NewDelayQueue(1024) }},
		{"wrapped", func() executor.BlockingQueue { return benchWrappedQueue{executor.NewLinkedQueue(1024)} }},
	} {
		for _, producers := range []int{1, 50} {
			b.Run(fmt.Sprintf("%s/producers=%d", kind.name, producers), func(b *testing.B) {
				benchFlood(b, bg, executor.NewFixed(8, executor.WithQueue(kind.open())), producers)
			})
		}
	}
}

// BenchmarkFullPool times each policy on a pool that stays full.
func BenchmarkFullPool(b *testing.B) {
	for _, policy := range []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest} {
		b.Run(policy.String(), func(b *testing.B) {
			p := newPool(b, 1, 1, executor.WithQueueCapacity(100), executor.WithRejectionHandler(policy))
			stuck := newGate(b)
			for range 101 {
				benchCheck(b, p.Go(bg, stuck.wait))
			}
			b.ReportAllocs()
			for b.Loop() {
				if err := p.Go(bg, nop); (err != nil) != (policy == executor.Abort) {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkContext(b *testing.B) {
	type key struct{}
	askDone := func(ctx context.Context) error { _ = ctx.Done(); return nil }
	b.Run("shared", func(b *testing.B) { benchFlood(b, b.Context(), executor.NewFixed(8), 1) })
	b.Run("fresh", func(b *testing.B) {
		p := executor.NewFixed(8)
		benchSubmit(b, p, 1, func() error { return p.Go(context.WithValue(b.Context(), key{}, p), nop) })
	})
	b.Run("shared-done", func(b *testing.B) {
		p := executor.NewFixed(8)
		benchSubmit(b, p, 1, func() error { return p.Go(b.Context(), askDone) })
	})
	b.Run("own-done", func(b *testing.B) {
		p := executor.NewFixed(8)
		benchSubmit(b, p, 1, func() error {
			ctx, cancel := context.WithCancel(bg)
			return p.Go(ctx, func(ctx context.Context) error { defer cancel(); return askDone(ctx) })
		})
	})
	b.Run("derived", func(b *testing.B) {
		p := executor.NewFixed(8)
		benchSubmit(b, p, 1, func() error {
			return p.Go(b.Context(), func(ctx context.Context) error {
				_, cancel := context.WithCancel(ctx)
				cancel()
				return nil
			})
		})
	})
}

func BenchmarkHooks(b *testing.B) {
	benchFlood(b, bg, executor.NewFixed(8, executor.WithHooks(executor.Hooks{
		Before: func(ctx context.Context, _ executor.TaskInfo) context.Context { return ctx },
		After:  func(context.Context, executor.TaskInfo, error) {},
	})), 1)
}

func BenchmarkRoundTrip(b *testing.B) {
	p, back := managed(b, executor.NewFixed(2)), make(chan struct{}, 1)
	task := func(context.Context) error { back <- struct{}{}; return nil }
	for b.Loop() {
		benchCheck(b, p.Go(bg, task))
		<-back
	}
}

func BenchmarkFanOut(b *testing.B) {
	const clients, width = 32, 8
	p := managed(b, executor.NewFixed(64))
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			var wg sync.WaitGroup
			task := func(context.Context) error { wg.Done(); return nil }
			for range b.N / (clients * width) {
				wg.Add(width)
				for range width {
					if err := p.Go(bg, task); err != nil {
						panic(err)
					}
				}
				wg.Wait()
			}
		})
	}
	all.Wait()
}

// BenchmarkTreeWalk has tasks submit tasks, far beyond the queue's capacity.
func BenchmarkTreeWalk(b *testing.B) {
	p := managed(b, executor.NewFixed(4, executor.WithQueueCapacity(256)))
	var visit func(n int) func(context.Context) error
	visit = func(n int) func(context.Context) error {
		return func(ctx context.Context) error {
			if n <= 1 {
				return nil
			}
			return cmp.Or(p.Go(ctx, visit(n/2)), p.Go(ctx, visit(n-1-n/2)))
		}
	}
	benchCheck(b, cmp.Or(p.Go(bg, visit(b.N)), p.Wait(bg)))
}

func BenchmarkNewAndClose(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		p := executor.NewFixed(4)
		benchCheck(b, cmp.Or(p.Go(bg, nop), p.Close()))
	}
}

func BenchmarkReadStats(b *testing.B) {
	p := managed(b, executor.NewFixed(64))
	p.Prestart()
	for b.Loop() {
		p.Stats()
	}
}

// benchBatches times batches of several sizes, with and without a context that can end, for each task.
func benchBatches(b *testing.B, batch func(ctx context.Context, p *executor.Pool, n int) error) {
	for _, n := range []int{1, 3, 1000} {
		for _, cancellable := range []bool{false, true} {
			b.Run(fmt.Sprintf("tasks=%d/cancellable=%t", n, cancellable), func(b *testing.B) {
				ctx, p := bg, managed(b, executor.NewFixed(8))
				if cancellable {
					ctx = b.Context()
				}
				b.ReportAllocs()
				for done := 0; done < b.N; done += n {
					benchCheck(b, batch(ctx, p, n))
				}
			})
		}
	}
}

func BenchmarkSubmit(b *testing.B) {
	futures := make([]*executor.Future[int], 1000)
	benchBatches(b, func(ctx context.Context, p *executor.Pool, n int) error {
		for i := range n {
			futures[i] = executor.Submit(ctx, p, returnOne)
		}
		for _, f := range futures[:n] {
			if _, err := f.Wait(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// BenchmarkRequest gives each round a deadline of its own, which the tasks look at.
func BenchmarkRequest(b *testing.B) {
	task := func(ctx context.Context) error {
		if isClosed(ctx.Done()) {
			return ctx.Err()
		}
		return nil
	}
	for name, serve := range map[string]func(context.Context, *executor.Pool) error{
		"Submit": func(ctx context.Context, p *executor.Pool) error {
			_, err := executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return 1, task(ctx) }).Wait(ctx)
			return err
		},
		"Group": func(ctx context.Context, p *executor.Pool) error {
			g := executor.NewGroup(ctx, p)
			for range 3 {
				g.Go(task)
			}
			return g.Wait()
		},
	} {
		b.Run(name, func(b *testing.B) {
			p := managed(b, executor.NewFixed(8))
			b.ReportAllocs()
			for b.Loop() {
				ctx, cancel := context.WithTimeout(bg, time.Minute)
				benchCheck(b, serve(ctx, p))
				cancel()
			}
		})
	}
}

func BenchmarkGroup(b *testing.B) {
	for _, limit := range []int{executor.Unbounded, 4} {
		b.Run("limit="+executor.Capacity(limit).String(), func(b *testing.B) {
			benchBatches(b, func(ctx context.Context, p *executor.Pool, n int) error {
				g := executor.NewGroup(ctx, p)
				g.SetLimit(limit)
				for range n {
					g.Go(nop)
				}
				return g.Wait()
			})
		})
	}
}

func BenchmarkInvokeAll(b *testing.B) {
	fns := make([]func(context.Context) (int, error), 1000)
	for i := range fns {
		fns[i] = returnOne
	}
	benchBatches(b, func(ctx context.Context, p *executor.Pool, n int) error {
		_, err := executor.InvokeAll(ctx, p, fns[:n]...)
		return err
	})
}

func BenchmarkMap(b *testing.B) {
	benchBatches(b, func(ctx context.Context, p *executor.Pool, n int) error {
		inputs := func(yield func(int) bool) {
			for i := 0; i < n && yield(i); i++ {
			}
		}
		for _, err := range executor.Map(ctx, p, inputs, func(_ context.Context, i int) (int, error) { return i, nil }) {
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func BenchmarkThen(b *testing.B) {
	benchBatches(b, func(ctx context.Context, p *executor.Pool, n int) error {
		f := executor.Submit(ctx, p, returnOne)
		for range n - 1 {
			f = executor.Then(ctx, p, f, func(_ context.Context, i int) (int, error) { return i + 1, nil })
		}
		_, err := f.Wait(ctx)
		return err
	})
}

// BenchmarkNestedWait has each task wait for a child on the only worker.
func BenchmarkNestedWait(b *testing.B) {
	p := managed(b, executor.NewSingle())
	_, err := executor.Submit(bg, p, func(ctx context.Context) (n int, err error) {
		for i := 0; i < b.N && err == nil; i++ {
			n, err = executor.Submit(ctx, p, returnOne).Wait(ctx)
		}
		return n, err
	}).Wait(bg)
	benchCheck(b, err)
}

func BenchmarkCancelQueued(b *testing.B) {
	p := newPool(b, 1, 1, executor.WithQueueCapacity(executor.Unbounded))
	benchCheck(b, p.Go(bg, newGate(b).wait))
	futures := make([]*executor.Future[int], b.N)
	for i := range futures {
		futures[i] = executor.Submit(bg, p, returnOne)
	}
	b.ResetTimer()
	for _, f := range futures {
		if !f.Cancel() {
			b.Fatal("a queued future could not be cancelled")
		}
	}
}

func BenchmarkKeyed(b *testing.B) {
	for _, keys := range []int{1, 100, 1 << 30} {
		b.Run(fmt.Sprintf("keys=%d", keys), func(b *testing.B) {
			p, random := executor.NewFixed(8), rand.New(rand.NewPCG(1, 2))
			keyed := executor.NewKeyed[int](p, 1000)
			benchSubmit(b, p, 1, func() error { return keyed.Go(bg, random.IntN(keys), nop) })
		})
	}
}

func BenchmarkTimeoutPattern(b *testing.B) {
	p := managed(b, executor.NewScheduled(2))
	b.ReportAllocs()
	for b.Loop() {
		timer, err := p.Schedule(bg, time.Minute, executor.TaskFunc(nop))
		benchCheck(b, err)
		timer.Cancel()
	}
}
