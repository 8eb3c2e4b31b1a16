package executor_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/tuning"
)

func skipWithTinyChunks(t *testing.T) {
	if tuning.ChunkSlots < 100 {
		t.Skip("the budgets are for chunks of the normal size")
	}
}

func TestPoolAllocatesNothingForATask(t *testing.T) {
	skipWithTinyChunks(t)
	for name, p := range map[string]*executor.Pool{"fixed": executor.NewFixed(2), "cached": executor.NewCached(executor.WithSize(0, 2))} {
		managed(t, p)
		ran := make(chan struct{})
		task := func(context.Context) error { ran <- struct{}{}; return nil }
		allocs := testing.AllocsPerRun(5000, func() {
			_ = p.Go(bg, task)
			<-ran
		})
		require.Zero(t, allocs, name)
	}

	// A context that can end costs a worker one allocation each time it wakes, not one for each task.
	const burst = 2000
	p, ctx := managed(t, executor.NewSingle()), t.Context()
	allocs := testing.AllocsPerRun(10, func() {
		for range burst {
			_ = p.Go(ctx, nop)
		}
		_ = p.Wait(bg)
	})
	require.Less(t, allocs/burst, 0.02)
}

func TestPoolHoldsFewKilobytesWhenEmpty(t *testing.T) {
	pools := make([]*executor.Pool, 200)
	before := liveHeap()
	for i := range pools {
		pools[i] = executor.NewFixed(1000)
	}
	size := (liveHeap() - before) / int64(len(pools))
	t.Logf("%d bytes", size)
	require.Less(t, size, int64(4096))
	runtime.KeepAlive(pools)
}

func TestPoolQueuesATaskIn48BytesAndGivesThemBack(t *testing.T) {
	skipWithTinyChunks(t)
	const n = 100_000
	for name, drain := range map[string]func(*executor.Pool, *gate){
		"run":     func(p *executor.Pool, g *gate) { g.open(); _ = p.Wait(bg) },
		"removed": func(p *executor.Pool, _ *gate) { p.RemoveFunc(func(executor.Task) bool { return true }) },
		"stopped": func(p *executor.Pool, _ *gate) { p.ShutdownNow() },
	} {
		runInBubble(t, name, func(t *testing.T) {
			p := managed(t, executor.NewSingle(executor.WithQueueCapacity(executor.Unbounded)))
			g := newGate(t)
			require.NoError(t, p.Go(bg, g.wait))
			synctest.Wait()
			before := liveHeap()
			for range n {
				_ = p.Go(bg, nop)
			}
			perTask := float64(liveHeap()-before) / n
			t.Logf("%.1f bytes", perTask)
			require.Equal(t, n, p.Stats().Queued)
			require.LessOrEqual(t, perTask, 48.0)
			drain(p, g)
			require.Less(t, liveHeap()-before, int64(n))
		})
	}
}

func TestPoolIdleWorkersKeepNoPartOfTheQueue(t *testing.T) {
	skipWithTinyChunks(t)
	synctest.Test(t, func(t *testing.T) {
		const workers = 200
		p := managed(t, executor.NewFixed(workers))
		first, second := newGate(t), newGate(t)
		for range workers {
			require.NoError(t, p.Go(bg, first.wait))
		}
		synctest.Wait()
		before := liveHeap()
		for range workers { // each worker's last task is in a different chunk
			require.NoError(t, p.Go(bg, second.wait))
			for range tuning.ChunkSlots {
				_ = p.Go(bg, nop)
			}
		}
		first.open()
		synctest.Wait()
		second.open()
		synctest.Wait()
		require.Less(t, liveHeap()-before, int64(workers*1024))
	})
}

func TestPoolTaskThatResubmitsItselfPilesNothingUp(t *testing.T) {
	const n = 50_000
	p := managed(t, executor.NewFixed(2))
	var heap []int64
	var step executor.TaskFunc
	steps := 0
	step = func(ctx context.Context) error {
		ctx.Done()
		if steps++; steps == 100 || steps == n {
			heap = append(heap, liveHeap())
		}
		if steps == n {
			return nil
		}
		return p.Execute(ctx, step)
	}
	require.NoError(t, p.Execute(t.Context(), step))
	require.NoError(t, p.Wait(bg))
	require.Less(t, heap[1]-heap[0], int64(4*n))
}

func TestPoolRetainsNoTaskOrContextThatItIsDoneWith(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		var payloads []weak.Pointer[[64]byte]
		r := newRig(t, 1, 1, queue.of(2))
		submit := func(ctx context.Context) {
			payload := new([64]byte)
			payloads = append(payloads, weak.Make(payload))
			go r.Go(context.WithValue(ctx, rigKey{}, payload), func(context.Context) error { payload[0]++; return nil }) //nolint:errcheck // some are refused
			synctest.Wait()
		}
		r.add(1)
		ctx, cancel := context.WithCancel(bg)
		for _, policy := range rigPolicies {
			r.set(whenFull(policy))
			submit(bg)
			submit(ctx)
			submit(bg)
		}
		cancel()
		r.finishAll()
		liveHeap()
		for i, payload := range payloads {
			require.Nil(t, payload.Value(), "submission %d", i)
		}
	})
}

func TestPoolLeavesNoTimerThatKeepsItAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executor.NewFixed(2, executor.WithCoreTimeout(true))
		for range 5000 { // so fast that the pool samples its timings, until a timer says otherwise
			require.NoError(t, p.Go(bg, nop))
		}
		require.NoError(t, errors.Join(p.Wait(bg), p.Close()))
		closed := weak.Make(p)
		time.Sleep(time.Nanosecond) // the runtime lets go of stopped timers when it next looks at them
		liveHeap()
		require.Nil(t, closed.Value())
	})
}
