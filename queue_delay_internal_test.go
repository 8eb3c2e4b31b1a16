package executor

import (
	"context"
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
