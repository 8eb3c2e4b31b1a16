package executor_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// These tests run in bubbles, whose goroutines race as any others do. A lost wake-up then fails at once as
// a deadlock, and goroutines that sleep until the same instant collide with the pool's timers.

// A fateCount is a task that counts what becomes of it.
type fateCount struct{ atomic.Int32 }

func (c *fateCount) Run(context.Context) error { c.Add(1); return nil }
func (c *fateCount) Dropped(error)             { c.Add(1) }

// submitCounted submits the tasks from four goroutines, calls meanwhile, and waits for them.
func submitCounted(ctx context.Context, p *executor.Pool, tasks []fateCount, meanwhile func()) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for first := range 4 {
		wg.Go(func() {
			for i := first; i < len(tasks); i += 4 {
				if p.Execute(ctx, &tasks[i]) != nil {
					tasks[i].Add(1)
				}
			}
		})
	}
	meanwhile()
}

func requireOneFateEach(t *testing.T, tasks []fateCount) {
	t.Helper()
	for i := range tasks {
		if n := tasks[i].Load(); n != 1 {
			t.Fatalf("task %d had %d fates", i, n)
		}
	}
}

func yieldTimes(n int) {
	for range n {
		runtime.Gosched()
	}
}

func TestPoolRaceSubmitAgainstShutdown(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		for round := range 100 {
			var terminations atomic.Int32
			p := newPool(t, round%3, 3, queue.of(4), whenFull(rigPolicies[round%5]),
				executor.WithHooks(executor.Hooks{Terminated: func() { terminations.Add(1) }}))
			tasks := make([]fateCount, 60)
			var atTermination executor.Stats
			submitCounted(bg, p, tasks, func() {
				if yieldTimes(round % 7); round%2 == 0 {
					go p.ShutdownNow()
				}
				assert.NoError(t, p.Close())
				atTermination = p.Stats()
			})
			requireOneFateEach(t, tasks)
			s := p.Stats()
			require.EqualValues(t, len(tasks), s.Submitted)
			require.Equal(t, atTermination.Completed+atTermination.CallerRan, s.Completed+s.CallerRan)
			require.EqualValues(t, 1, terminations.Load())
		}
	})
}

func TestPoolRaceSubmitAgainstTheLastKeepAlive(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		for _, keepAlive := range []time.Duration{0, time.Second} {
			p := newPool(t, 0, 1, queue.of(1), executor.WithKeepAlive(keepAlive), whenFull(executor.Block))
			ran := make(chan struct{})
			for round := range 300 {
				time.Sleep(keepAlive)
				yieldTimes(round % 3)
				start := time.Now()
				require.NoError(t, p.Go(bg, func(context.Context) error { ran <- struct{}{}; return nil }))
				<-ran
				require.Zero(t, time.Since(start), "the task waited for a timer")
			}
		}
	})
}

func TestPoolRaceGrowthAgainstABlockedSubmitter(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		for round := range 100 {
			p := newPool(t, 1, 1, queue.of(1), whenFull(executor.Block))
			g := newGate(t)
			capacity, grow := p.Stats().QueueCapacity, executor.WithSize(1+round%2, 2)
			if capacity > 0 && round%3 == 0 {
				grow = executor.WithQueueCapacity(2)
			}
			go func() {
				yieldTimes(round % 4)
				assert.NoError(t, p.Reconfigure(grow))
			}()
			for range 2 + capacity {
				require.NoError(t, p.Go(bg, g.wait))
			}
			g.open()
		}
	})
}

func TestPoolRaceRoomAgainstABlockedSubmitter(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		p := newPool(t, 1, 1, queue.of(1), whenFull(executor.Block))
		room := 1 + p.Stats().QueueCapacity
		for range 500 {
			// The one place that frees up must reach the last submission, for no other will.
			submitted := make(chan struct{})
			require.NoError(t, p.Go(bg, nop))
			for range room {
				require.NoError(t, p.Go(bg, func(context.Context) error { <-submitted; return nil }))
			}
			close(submitted)
		}
	})
}

func TestPoolRaceCancelAgainstAdmission(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		p := newPool(t, 1, 1, queue.of(1), whenFull(executor.Block))
		for round := range 100 {
			ctx, cancel := context.WithCancel(bg)
			tasks := make([]fateCount, 24)
			submitCounted(ctx, p, tasks, func() { yieldTimes(round % 9); cancel() })
			require.NoError(t, p.Wait(bg))
			requireOneFateEach(t, tasks)
		}
	})
}

func TestPoolRaceBarrierOnSleepingWorkers(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		const n = 6
		for _, coreTimeout := range []bool{false, true} {
			p := newPool(t, n, n, queue.of(n), executor.WithCoreTimeout(coreTimeout))
			p.Prestart()
			for round := range 100 {
				time.Sleep(time.Duration(round%3) * 30 * time.Second)
				start, meet := time.Now(), meetingTask(n)
				for range n {
					require.NoError(t, p.Execute(bg, meet))
				}
				require.NoError(t, p.Wait(bg))
				require.Zero(t, time.Since(start), "a task waited for a timer")
			}
		}
	})
}

func TestPoolRaceSingleKeepsItsOrderUnderBackPressure(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		p := managed(t, executor.NewSingle(queue.of(2), executor.WithErrorHandler(func(context.Context, error) {})))
		var ran [3][]int // no lock: two tasks at once would be a data race
		var wg sync.WaitGroup
		for submitter := range ran {
			wg.Go(func() {
				for i := range 700 {
					assert.NoError(t, p.Go(bg, func(context.Context) error {
						if ran[submitter] = append(ran[submitter], i); i%100 == 0 {
							runtime.Goexit()
						}
						return nil
					}))
				}
			})
		}
		wg.Wait()
		require.NoError(t, p.Close())
		for _, order := range ran {
			require.Equal(t, idsTo(0, 699), order)
		}
	})
}

func TestPoolRaceSingleRunsAPrefixAtShutdownNow(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		for range 5 {
			const n = 500
			p := managed(t, executor.NewSingle(queue.of(n)))
			queued, busy := newGate(t), make(chan struct{})
			require.NoError(t, p.Go(bg, queued.wait))
			var ran []int
			for i := range n {
				require.NoError(t, p.Go(bg, func(context.Context) error {
					if ran = append(ran, i); i == 0 {
						close(busy)
					}
					runtime.Gosched()
					return nil
				}))
			}
			queued.open()
			<-busy
			returned := len(p.ShutdownNow())
			require.NoError(t, p.AwaitTermination(bg))
			require.Equal(t, idsTo(0, n-returned-1), ran)
		}
	})
}

func TestPoolRaceReconfigureUnderLoad(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		const maxWorkers, maxQueued = 6, 8
		random := rand.New(rand.NewPCG(1, 2))
		p := newPool(t, 2, 4, queue.of(4), whenFull(executor.Block))
		var submitted, ran, running atomic.Uint64
		task := func(context.Context) error {
			assert.LessOrEqual(t, running.Add(1), uint64(maxWorkers))
			time.Sleep(time.Duration(ran.Add(1)%4) * time.Millisecond)
			running.Add(^uint64(0))
			return nil
		}
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for p.Go(bg, task) == nil {
					time.Sleep(time.Duration(submitted.Add(1)%3) * time.Millisecond)
				}
			})
		}
		for range 1000 {
			time.Sleep(time.Millisecond)
			limit, keepAlive := 1+random.IntN(maxWorkers), time.Duration(random.IntN(3))*time.Millisecond
			s := p.Stats()
			err := p.Reconfigure(executor.WithSize(random.IntN(limit+1), limit), executor.WithEagerGrowth(random.IntN(2) == 0),
				executor.WithKeepAlive(keepAlive), executor.WithCoreTimeout(keepAlive > 0 && random.IntN(2) == 0),
				executor.WithQueueCapacity(min(s.QueueCapacity, 1)*(1+random.IntN(maxQueued))))
			if err != nil || s.ActiveWorkers > s.Workers || s.Workers > maxWorkers || s.Queued > maxQueued || s.Completed > s.Submitted {
				t.Errorf("%v: %v", err, s.LogValue())
			}
		}
		require.NoError(t, p.Close())
		wg.Wait()
		require.Greater(t, submitted.Load(), uint64(500))
		require.Equal(t, submitted.Load(), ran.Load())
	})
}

func TestPoolRaceReconfigureAndRemoveAtFullSpeed(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		p := newPool(t, 2, 4, queue.of(8))
		tasks := make([]fateCount, 4000)
		submitCounted(bg, p, tasks, func() {
			for i := 0; p.Stats().Submitted < uint64(len(tasks)); i++ {
				assert.NoError(t, p.Reconfigure(executor.WithSize(i%2, 1+i%4), whenFull(rigPolicies[i%5]), executor.WithKeepAlive(time.Duration(i%3))))
				p.RemoveFunc(func(executor.Task) bool { return i%7 == 0 })
				runtime.Gosched()
			}
		})
		require.NoError(t, p.Wait(bg))
		requireOneFateEach(t, tasks)
	})
}

// Busy workers take tasks without the pool's lock, while others are withdrawn from under them.
func TestPoolRaceGaugesAgainstWithdrawal(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		const workers, rounds, burst = 24, 30, 40
		p := newPool(t, 1, workers, queue.of(20), whenFull(executor.Block), executor.WithKeepAlive(0))
		var ran, succeeded atomic.Uint64
		var wg sync.WaitGroup
		for submitter := range 3 {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(uint64(submitter), 0))
				for range rounds {
					var futures []*executor.Future[int]
					for range burst {
						futures = append(futures, executor.Submit(bg, p, func(context.Context) (int, error) { ran.Add(1); return 0, nil }))
						if random.IntN(2) == 0 {
							futures[len(futures)-1-random.IntN(min(len(futures), 20))].Cancel()
						}
						if s := p.Stats(); s.Queued > s.QueueCapacity || s.ActiveWorkers > s.Workers || s.Workers > workers {
							t.Error(s.LogValue())
						}
					}
					for _, f := range futures {
						if _, err := f.Wait(bg); err == nil {
							succeeded.Add(1)
						}
					}
				}
			})
		}
		wg.Wait()
		require.NoError(t, p.Wait(bg))
		s := p.Stats()
		require.Equal(t, []int{0, 0, 0}, []int{s.ActiveWorkers, s.Queued, s.Blocked})
		require.Equal(t, ran.Load(), s.Completed)
		require.LessOrEqual(t, succeeded.Load(), s.Completed)

		// No count of tombstones has drifted: the pool holds what it did when new.
		g := newGate(t)
		for range workers + s.QueueCapacity {
			require.NoError(t, p.TryExecute(bg, executor.TaskFunc(g.wait)))
		}
		require.ErrorIs(t, p.TryExecute(bg, executor.TaskFunc(nop)), executor.ErrRejected)
	})
}
