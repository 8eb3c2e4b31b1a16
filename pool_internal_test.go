package executor

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func untilStopped(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// The test holds the pool's lock, to keep a worker between popping a tombstone and saying so.
func TestPoolKeepsItsCapacityWhenAWorkerPopsACancelledFuture(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const capacity = 40 // so many that one tombstone is not swept
		ctx, release := context.Background(), make(chan struct{})
		p := must(New(1, 2, WithQueueCapacity(capacity)))
		defer p.Close()
		defer p.ShutdownNow()
		require.NoError(t, p.Go(ctx, func(context.Context) error { <-release; return nil }))
		synctest.Wait()
		require.NoError(t, p.Reconfigure(WithWorkerFactory(WorkerFactoryFunc(func(ctx context.Context, _ WorkerID) (Worker, error) {
			return Worker{}, untilStopped(ctx)
		}))))
		first := Submit(ctx, p, func(context.Context) (int, error) { return 0, nil })
		for range capacity - 1 {
			require.NoError(t, p.Go(ctx, untilStopped))
		}
		require.True(t, first.Cancel())

		p.mu.Lock()
		close(release)
		for p.store.len() == capacity {
			runtime.Gosched()
		}
		admitted := 0
		for p.acceptLocked(ctx, TaskFunc(untilStopped), (*Pool).admitLocked) {
			admitted++
		}
		p.unlock()
		synctest.Wait()
		require.Equal(t, 3, admitted, "the cancelled task's place, the worker's and an extra worker's")
		s := p.Stats()
		require.Equal(t, []int{2, capacity}, []int{s.ActiveWorkers, s.Queued})
	})
}
