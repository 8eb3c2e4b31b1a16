package main

import (
	"context"
	"sync/atomic"

	"github.com/alitto/pond/v2"
	concpool "github.com/sourcegraph/conc/pool"
	"github.com/sourcegraph/conc/stream"
	"golang.org/x/sync/errgroup"

	"github.com/executor/executor"
)

const (
	futureWorkers = 8
	batchSize     = 1000
)

func futureRows() []row {
	return []row{
		{name: "1,000 futures submitted, then awaited", n: 500_000, contenders: futures(batchSize)},
		{name: "One future, there and back", n: 300_000, contenders: futures(1)},
		{name: "A group of 1,000", n: 500_000, contenders: groups()},
		{name: "Ordered streaming map", n: 500_000, contenders: maps()},
	}
}

func futures(batch int) []contender {
	return []contender{
		{"executor", subject, func(n int) {
			ctx, p := context.Background(), executor.NewFixed(futureWorkers)
			inBatches(n, batch,
				func() *executor.Future[int] {
					return executor.Submit(ctx, p, func(context.Context) (int, error) { return 1, nil })
				},
				func(f *executor.Future[int]) (int, error) { return f.Wait(ctx) })
		}},
		{"pond", peer, func(n int) {
			p := pond.NewResultPool[int](futureWorkers)
			inBatches(n, batch,
				func() pond.ResultTask[int] { return p.Submit(func() int { return 1 }) },
				pond.ResultTask[int].Wait)
		}},
	}
}

func inBatches[F any](n, batch int, submit func() F, wait func(F) (int, error)) {
	pending, sum := make([]F, batch), 0
	for range n / batch {
		for i := range pending {
			pending[i] = submit()
		}
		for _, f := range pending {
			sum += must(wait(f))
		}
	}
	expect("sum of results", sum, n)
}

func groups() []contender {
	// each runs one group of batchSize calls of task.
	contend := func(name string, role role, open func(task func() error) (each func() error)) contender {
		return contender{name, role, func(n int) {
			var ran atomic.Int64
			each := open(func() error { ran.Add(1); return nil })
			for range n / batchSize {
				check(each())
			}
			expect("tasks run", int(ran.Load()), n)
		}}
	}
	return []contender{
		contend("executor", subject, func(task func() error) func() error {
			p, withContext := executor.NewFixed(futureWorkers), func(context.Context) error { return task() }
			return func() error {
				g := executor.NewGroup(context.Background(), p)
				for range batchSize {
					g.Go(withContext)
				}
				return g.Wait()
			}
		}),
		contend("pond", peer, func(task func() error) func() error {
			p := pond.NewPool(futureWorkers)
			return func() error {
				g := p.NewGroup()
				for range batchSize {
					g.SubmitErr(task)
				}
				return g.Wait()
			}
		}),
		contend("conc", peer, func(task func() error) func() error {
			return func() error {
				g := concpool.New().WithMaxGoroutines(futureWorkers).WithErrors()
				for range batchSize {
					g.Go(task)
				}
				return g.Wait()
			}
		}),
		contend("errgroup", peer, func(task func() error) func() error {
			return func() error {
				var g errgroup.Group
				g.SetLimit(futureWorkers)
				for range batchSize {
					g.Go(task)
				}
				return g.Wait()
			}
		}),
	}
}

func maps() []contender {
	return []contender{
		{"executor", subject, func(n int) {
			inputs := func(yield func(int) bool) {
				for i := 0; i < n && yield(i); i++ {
				}
			}
			next := 0
			identity := func(_ context.Context, i int) (int, error) { return i, nil }
			for i, err := range executor.Map(context.Background(), executor.NewFixed(futureWorkers), inputs, identity) {
				expect("result", must(i, err), next)
				next++
			}
			expect("results", next, n)
		}},
		{"conc", peer, func(n int) {
			s, next := stream.New().WithMaxGoroutines(futureWorkers), 0
			for i := range n {
				s.Go(func() stream.Callback {
					return func() {
						expect("result", i, next)
						next++
					}
				})
			}
			s.Wait()
			expect("results", next, n)
		}},
	}
}
