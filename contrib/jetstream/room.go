package jetstream

import (
	"context"
	"fmt"
	"time"

	"github.com/executor/executor"
)

// A pool does not announce that a local task has finished, so a consumer with no room looks again, less and
// less often. The end of a fetched task wakes it at once.
const (
	firstLook = 500 * time.Microsecond
	lastLook  = 100 * time.Millisecond
)

// room returns how many more tasks the pool could start now. Room in its queue does not count: a task that
// waited there could be running on another machine.
func (c *consumer) room() (int, error) {
	unstarted := int(c.unstarted.Load())
	s := c.pool.Stats()
	if s.State != executor.Running {
		return 0, fmt.Errorf("%w: pool %q", executor.ErrShutdown, s.Name)
	}
	places := max(1, s.CoreWorkers, min(s.Workers, s.MaxWorkers))
	switch {
	case places == s.MaxWorkers:
	case c.growsEagerly():
		places = s.MaxWorkers
	case s.QueueCapacity <= s.MaxWorkers:
		// The pool grows only once its queue is full, and this one is short enough to fill.
		places = s.MaxWorkers + s.QueueCapacity
	}
	if s.Queue == "delay" { // what it holds may not be due for days
		return min(places-s.ActiveWorkers-unstarted, s.RemainingCapacity), nil
	}
	return places - s.ActiveWorkers - s.Queued - s.Blocked - s.Forked, nil
}

func (c *consumer) growsEagerly() bool {
	eager := c.pool.Config().EagerGrowth
	return eager != nil && *eager
}

// awaitRoom returns once the pool has had room. It stops the consumer if the pool has been shut down.
func (c *consumer) awaitRoom(ctx context.Context) {
	if c.turnedAway.Swap(false) {
		pause(ctx, lastLook) // the pool's Stats showed room that it did not have
	}
	for wait := firstLook; ctx.Err() == nil; {
		room, err := c.room()
		if err != nil {
			c.stop(err)
		}
		if room > 0 {
			return
		}
		select {
		case <-c.finished:
			wait = firstLook // its worker may need a moment more
		case <-time.After(wait):
			wait = min(2*wait, lastLook)
		case <-ctx.Done():
		}
	}
}
