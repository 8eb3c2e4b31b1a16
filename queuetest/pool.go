package queuetest

import (
	"context"
	"sync/atomic"

	"github.com/executor/executor"
)

func (c *checker) newPool(core, max int) *executor.Pool {
	pool, err := executor.New(core, max, executor.WithQueue(c.q), executor.WithRejectionHandler(executor.Block),
		executor.WithErrorHandler(func(_ context.Context, err error) { c.stop(err) }))
	c.expect(err == nil, "%v", err)
	return pool
}

func (c *checker) execute(pool *executor.Pool, n int, task executor.Task) {
	it := c.itemFor(n, task)
	err := pool.Execute(it.Context(), it.Task())
	c.expect(err == nil, "Execute: %v", err)
}

func (c *checker) closePool(pool *executor.Pool) executor.Stats {
	err := pool.Shutdown(c.ctx)
	c.expect(err == nil, "Shutdown: %v", err)
	s := pool.Stats()
	c.expect(s.Queued == 0 && s.Submitted == s.Completed+s.Discarded, "the counters do not add up: %v", s.LogValue())
	return s
}

// Sleeping workers must all wake, and a full pool must give back exactly the tasks that it has queued.
func checkPoolBarrier(c *checker) {
	const workers = 4
	pool := c.newPool(workers, workers)
	defer pool.ShutdownNow()
	pool.Prestart()
	arrived := make(chan struct{}, workers)
	for n := range workers {
		c.execute(pool, n, executor.TaskFunc(func(ctx context.Context) error {
			arrived <- struct{}{}
			<-ctx.Done()
			return nil
		}))
	}
	for range workers {
		receive(c, arrived)
	}

	queued := min(c.q.Cap(), 50)
	for n := range queued {
		c.execute(pool, workers+n, idle)
	}
	// A future's task is opaque, so only a queue that takes any task can hold one.
	it := c.item(workers + queued)
	if _, plain := it.Task().(executor.TaskFunc); plain && queued > 0 {
		first := true
		removed := pool.RemoveFunc(func(executor.Task) (match bool) {
			match, first = first, false
			return match
		})
		c.expect(removed == 1, "Pool.RemoveFunc removed %d tasks, want 1", removed)
		for range 3 { // each must free its place for the next
			f := executor.Submit(it.Context(), pool, func(context.Context) (int, error) { return 0, nil })
			c.expect(f.Cancel(), "a queued future could not be cancelled")
		}
		queued--
	}
	c.expect(pool.Stats().Queued == queued, "Stats shows %d queued, want %d", pool.Stats().Queued, queued)
	returned := len(pool.ShutdownNow())
	c.expect(returned == queued, "ShutdownNow returned %d tasks, want %d", returned, queued)
	c.closePool(pool)
}

// Every task runs once, or is discarded, while workers come and go and the policy changes.
func checkPoolLoad(c *checker) {
	const submitters, each = 4, 300
	pool := c.newPool(2, 4)
	defer pool.ShutdownNow()
	runs := make([]atomic.Int32, 2*submitters*each)
	for half, policy := range []executor.Policy{executor.Block, executor.DiscardOldest} {
		err := pool.Reconfigure(executor.WithRejectionHandler(policy), executor.WithKeepAlive(0))
		c.expect(err == nil, "%v", err)
		submitted := make(chan struct{}, submitters)
		for s := range submitters {
			c.spawn(func() {
				for i := range each {
					n := (half*submitters+s)*each + i
					c.execute(pool, n, executor.TaskFunc(func(context.Context) error {
						runs[n].Add(1)
						return nil
					}))
				}
				submitted <- struct{}{}
			})
		}
		for range submitters {
			receive(c, submitted)
		}
		c.expect(pool.Wait(c.ctx) == nil, "Wait did not return")
	}
	s, ran := c.closePool(pool), 0
	for n := range runs {
		times := int(runs[n].Load())
		c.expect(times == 1 || times == 0 && n >= len(runs)/2, "task %d ran %d times", n, times)
		ran += times
	}
	c.expect(ran+int(s.Discarded) == len(runs), "of %d tasks, %d ran and %d were discarded", len(runs), ran, s.Discarded)
}
