package executor_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// requireRetirementAfter checks that exactly d passes before the pool shrinks to the given size.
func (r *rig) requireRetirementAfter(d time.Duration, workers int) {
	r.t.Helper()
	before := r.workers()
	require.Greater(r.t, before, workers)
	r.pass(d - 1)
	require.Equal(r.t, before, r.workers())
	r.pass(1)
	require.Equal(r.t, workers, r.workers())
}

func TestPoolRetiresEachExtraWorkerOnItsOwnClock(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 4, queue.of(1), executor.WithEagerGrowth(true))
		r.add(4)
		r.pass(time.Hour) // being busy does not count
		for id := range 4 {
			r.finish(id + 1)
			r.pass(10 * time.Second)
		}
		r.requireRetirementAfter(20*time.Second, 3)
		r.requireRetirementAfter(10*time.Second, 2)
		r.requireRetirementAfter(10*time.Second, 1)
		r.pass(time.Hour)
		require.Equal(t, 1, r.workers())
	})
}

func TestPoolCoreTimeoutEmptiesThePool(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 2, 2, queue.of(1), executor.WithCoreTimeout(true))
		for range 2 {
			r.add(2)
			r.finishAll()
			r.pass(30 * time.Second)
			r.add(2) // restarts both clocks
			r.finishAll()
			r.requireRetirementAfter(time.Minute, 0)
		}
	})
}

func TestPoolKeepAliveAtItsExtremes(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		for keepAlive, want := range map[time.Duration]int{0: 1, math.MaxInt64: 3} {
			r := newRig(t, 1, 3, queue.of(1), executor.WithKeepAlive(keepAlive))
			r.fill()
			r.finishAll()
			require.Equal(t, want, r.workers())
			r.pass(1000 * time.Hour)
			require.Equal(t, want, r.workers())
		}
	})
}

func TestPoolShrinksUnderATrickleUnlessItIsFair(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 0, 4, queue.of(1))
		r.fill()
		r.finishAll()
		for range 20 {
			r.add(1)
			r.finishAll()
			r.pass(10 * time.Second)
		}
		want := 1
		if r.Stats().Queue == "fair-synchronous" {
			want = 4
		}
		require.Equal(t, want, r.workers())
	})
}

func TestPoolKeepAliveFollowsReconfigure(t *testing.T) {
	for name, test := range map[string]struct {
		core    int
		change  executor.Option
		after   time.Duration // from the change, which comes after 20 s idle
		workers int
	}{
		"shorter":        {1, executor.WithKeepAlive(30 * time.Second), 10 * time.Second, 1},
		"longer":         {1, executor.WithKeepAlive(2 * time.Minute), 100 * time.Second, 1},
		"something else": {1, executor.WithName("other"), 40 * time.Second, 1},
		"a higher core":  {1, executor.WithSize(2, 3), 40 * time.Second, 2},
		"a lower core":   {3, executor.WithSize(1, 3), time.Minute, 1},
		"core times out": {3, executor.WithCoreTimeout(true), time.Minute, 0},
	} {
		runInBubble(t, name, func(t *testing.T) {
			r := newRig(t, test.core, 3, executor.WithQueueCapacity(1))
			r.fill()
			r.finishAll()
			r.pass(20 * time.Second)
			r.set(test.change)
			r.requireRetirementAfter(test.after, test.workers)
		})
	}
}

func TestPoolLoweredCoreGivesOldExtraWorkersAFullKeepAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 2, 3, executor.WithQueueCapacity(1))
		r.fill()
		r.finishAll()
		r.pass(time.Hour)
		r.set(executor.WithSize(0, 3))
		r.requireRetirementAfter(time.Minute, 0)
	})
}
