package executor_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
)

// futHammer runs round on several goroutines against small pools of every kind and policy, each of which
// is stopped near the end. A hang is a deadlock of the bubble, and managed checks the counters.
func futHammer(t *testing.T, round func(t *testing.T, rng *rand.Rand, p executor.Executor)) {
	const clients, rounds = 4, 30
	for _, procs := range []int{1, 2, 8} {
		for _, policy := range []executor.Policy{executor.Block, executor.Abort, executor.CallerRuns, executor.DiscardOldest} {
			t.Run(fmt.Sprint(procs, "/", policy), func(t *testing.T) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
				futOnPools(t, func(t *testing.T, maker futMaker) {
					quiet, _ := recordErrors()
					opts := []executor.Option{quiet, executor.WithQueueCapacity(4), executor.WithRejectionHandler(policy)}
					if procs == 2 {
						opts = append(opts, futValueHooks)
					}
					p := maker(t, 2, opts...)
					var wg sync.WaitGroup
					for client := range uint64(clients) {
						wg.Go(func() {
							rng := rand.New(rand.NewPCG(client, uint64(procs)))
							for i := range rounds {
								if round(t, rng, p); client == 0 && i == rounds-3 {
									p.ShutdownNow()
								}
							}
						})
					}
					wg.Wait()
					synctest.Wait()
				})
			})
		}
	}
}

// futSoon calls f on another goroutine, after a few yields.
func futSoon(rng *rand.Rand, f func()) {
	go func(yields int) {
		for range yields {
			runtime.Gosched()
		}
		f()
	}(rng.IntN(6))
}

func TestFutureHammer(t *testing.T) {
	futHammer(t, func(t *testing.T, rng *rand.Rand, p executor.Executor) {
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		var runs, cancels atomic.Int32
		f := executor.Submit(ctx, p, func(ctx context.Context) (int, error) {
			done := ctx.Done()
			runtime.Gosched()
			assert.True(t, !isClosed(done) || ctx.Err() != nil)
			assert.True(t, ctx.Err() == nil || isClosed(done))
			return int(runs.Add(1)), nil
		})
		next := executor.Then(ctx, p, f, futIncrement)
		var wg sync.WaitGroup
		for range 2 {
			wg.Add(1)
			act := rng.IntN(4)
			futSoon(rng, func() {
				defer wg.Done()
				if act == 0 {
					cancel()
				} else if act == 1 && f.Cancel() {
					cancels.Add(1)
				}
			})
		}
		<-next.Done()
		value, err := f.Wait(bg)
		wg.Wait()
		assert.True(t, err != nil || value == 1 && cancels.Load() == 0)
		assert.LessOrEqual(t, cancels.Load(), int32(1))
		if value, nextErr := next.Wait(bg); nextErr == nil {
			assert.NoError(t, err)
			assert.Equal(t, 2, value)
		}
	})
}

func TestLendHammer(t *testing.T) {
	styles := []string{"Wait", "Then", "All", "InvokeAll", "InvokeAny", "AsCompleted", "Group", "limited Group", "Map"}
	futHammer(t, func(t *testing.T, rng *rand.Rand, p executor.Executor) {
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		style := styles[rng.IntN(len(styles))]
		f := executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return futParents[style](ctx, p) })
		futSoon(rng, []func(){cancel, func() { f.Cancel() }, func() {}, func() {}}[rng.IntN(4)])
		if n, err := f.Wait(bg); err == nil {
			assert.Equal(t, futChildren, n, style)
		}
	})
}

func TestGroupHammer(t *testing.T) {
	futHammer(t, func(t *testing.T, rng *rand.Rand, p executor.Executor) {
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		g := executor.NewGroup(ctx, p)
		limit := []int{1, 2, executor.Unbounded}[rng.IntN(3)]
		g.SetLimit(limit)
		if rng.IntN(3) == 0 {
			futSoon(rng, cancel)
		}
		var peak futPeak
		var ran atomic.Int32
		for range 2 {
			futBreed(g, 2, func() { defer peak.enter()(); ran.Add(1); runtime.Gosched() })
		}
		if g.Wait() == nil {
			assert.EqualValues(t, 14, ran.Load())
		}
		assert.Zero(t, peak.now.Load())
		assert.LessOrEqual(t, peak.most.Load(), int64(limit))
	})
}

func TestKeyedHammer(t *testing.T) {
	var shared sync.Map
	type state struct {
		keyed *executor.Keyed[int]
		peaks [2]futPeak
	}
	futHammer(t, func(t *testing.T, rng *rand.Rand, p executor.Executor) {
		stored, _ := shared.LoadOrStore(p, &state{keyed: executor.NewKeyed[int](p, 2)})
		s, key := stored.(*state), rng.IntN(2)
		var order []int
		var futures []*executor.Future[int]
		for i := range 4 {
			futures = append(futures, executor.Submit(bg, s.keyed.For(key), func(context.Context) (int, error) {
				defer s.peaks[key].enter()()
				runtime.Gosched()
				order = append(order, i)
				assert.IsIncreasing(t, order)
				return i, nil
			}))
		}
		futSoon(rng, func() { futures[2].Cancel() })
		for _, f := range futures {
			<-f.Done()
		}
		assert.LessOrEqual(t, s.peaks[key].most.Load(), int64(1))
	})
}

// Each Wait must cover what its own goroutine added, whatever the others add, limit or wait for meanwhile.
func TestGroupHammerWithSeveralWaiters(t *testing.T) {
	futHammer(t, func(t *testing.T, rng *rand.Rand, p executor.Executor) {
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		g := executor.NewGroup(ctx, p)
		switch rng.IntN(4) {
		case 0:
			futSoon(rng, cancel)
		case 1:
			futSoon(rng, func() { g.SetLimit(2) })
		}
		var callers sync.WaitGroup
		for range 2 {
			callers.Go(func() {
				var started, finished atomic.Int32
				for range 12 {
					g.Go(func(context.Context) error { started.Add(1); runtime.Gosched(); finished.Add(1); return nil })
				}
				if g.Wait() == nil {
					assert.EqualValues(t, 12, finished.Load())
				}
				assert.Equal(t, finished.Load(), started.Load())
			})
		}
		callers.Wait()
	})
}
