package executor

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The test stands in for a worker that has popped a task, and not yet claimed it, when it is cancelled.
func TestCancellingAPoppedTimerFreesOnePlace(t *testing.T) {
	ctx, task := context.Background(), TaskFunc(func(context.Context) error { return nil })
	s := NewScheduled(1, WithQueueCapacity(1))
	defer s.Close()
	defer s.ShutdownNow()
	popped, err := s.Schedule(ctx, time.Hour, task)
	require.NoError(t, err)
	s.pool.mu.Lock()
	evicted := s.pool.store.evict(new(Item))
	s.pool.mu.Unlock()
	require.True(t, evicted)
	require.True(t, popped.Cancel())

	_, err = s.Schedule(ctx, time.Hour, task)
	require.NoError(t, err)
	require.Equal(t, 1, s.Stats().Queued)
	_, err = s.Schedule(ctx, time.Hour, task)
	require.ErrorIs(t, err, ErrRejected)
}

// Once a sweep has released a schedule's claim, Cancel may finish it without any of the pool's locks.
func TestDelayQueueRaceRemovalAgainstCancel(t *testing.T) {
	ctx, s := context.Background(), NewSingleScheduled()
	handle, err := s.Schedule(ctx, time.Hour, TaskFunc(func(context.Context) error { return nil }))
	require.NoError(t, err)
	future := SubmitAfter(ctx, s, time.Hour, func(context.Context) (int, error) { return 0, nil })

	var cancelling sync.WaitGroup
	s.pool.mu.Lock()
	s.pool.deleteQueuedLocked(func(it Item) bool {
		taken := it.task == Task(&handle.run) && releaseClaim(it.task)
		if taken {
			cancelling.Go(func() { handle.Cancel() })
		}
		return taken
	})
	cancelling.Wait()
	s.pool.unlock()

	require.ErrorIs(t, handle.Err(), context.Canceled)
	require.True(t, future.Cancel())
	require.NoError(t, s.Close())
}
