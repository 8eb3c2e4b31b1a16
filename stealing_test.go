package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

var errForkFailed = errors.New("the fork failed")

// A stealRig is a work-stealing pool, and computations to run on it.
type stealRig struct {
	*executor.StealingPool
	reported *recorder[error]
}

func newStealRig(t *testing.T, workers int, opts ...executor.Option) stealRig {
	handler, reported := recordErrors()
	return stealRig{managed(t, executor.NewWorkStealing(workers, append(opts, handler)...)), reported}
}

func withStealing(t *testing.T, workers int, test func(*testing.T, stealRig), opts ...executor.Option) {
	synctest.Test(t, func(t *testing.T) { test(t, newStealRig(t, workers, opts...)) })
}

type forkFunc = func(context.Context) (int, error)

func forkUntilCancelled(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func (r stealRig) fork(ctx context.Context, f forkFunc) *executor.Future[int] {
	return executor.Submit(ctx, r.StealingPool, f)
}

func (r stealRig) call(ctx context.Context, f forkFunc) (int, error) { return r.fork(ctx, f).Wait(ctx) }

func (r stealRig) gives(t *testing.T, want int, f forkFunc) {
	t.Helper()
	got, err := r.call(bg, f)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

// tree sums 2^depth leaves. It forks both halves and joins the older first, the harder order for a deque.
func (r stealRig) tree(depth int, leaf forkFunc) forkFunc {
	if depth == 0 {
		return leaf
	}
	half := r.tree(depth-1, leaf)
	return func(ctx context.Context) (int, error) {
		left, right := r.fork(ctx, half), r.fork(ctx, half)
		a, errA := left.Wait(ctx)
		b, errB := right.Wait(ctx)
		return a + b, errors.Join(errA, errB)
	}
}

// chain joins depth forks, each inside the last, and adds depth to the result of the innermost.
func (r stealRig) chain(depth int, innermost forkFunc) forkFunc {
	if depth == 0 {
		return innermost
	}
	return func(ctx context.Context) (int, error) {
		n, err := r.call(ctx, r.chain(depth-1, innermost))
		return n + 1, err
	}
}

// stealVariants are the settings that give a join a path of its own.
var stealVariants = map[string][]executor.Option{
	"plain":   nil,
	"hooks":   {executor.WithHooks(executor.Hooks{After: func(context.Context, executor.TaskInfo, error) {}})},
	"factory": {executor.WithWorkerFactory(&executor.WorkerLocal[int]{Open: func(context.Context, executor.WorkerID) (int, error) { return 0, nil }})},
}

func forStealVariants(t *testing.T, test func(*testing.T, stealRig)) {
	for name, opts := range stealVariants {
		for _, workers := range []int{1, 4} {
			t.Run(fmt.Sprintf("%s/workers=%d", name, workers), func(t *testing.T) { withStealing(t, workers, test, opts...) })
		}
	}
}

func TestStealingDefaults(t *testing.T) {
	s := newStealRig(t, 0).Stats()
	require.Equal(t, []string{"work-stealing", "linked", "block"}, []string{s.Kind, s.Queue, s.Policy})
	require.Equal(t, []int{runtime.GOMAXPROCS(0), 0, 65_536}, []int{s.MaxWorkers, s.Workers, s.QueueCapacity})
	require.Panics(t, func() { executor.NewWorkStealing(-1) })
	require.Panics(t, func() { executor.NewWorkStealing(1, executor.WithCatchUp(true)) })
	require.ErrorContains(t, newStealRig(t, 1).Go(bg, nil), "nil task")
}

func TestForkAndJoin(t *testing.T) {
	forStealVariants(t, func(t *testing.T, r stealRig) {
		r.gives(t, 512, r.tree(9, returnOne))
		synctest.Wait() // returns only if no idle worker spins
		s := r.Stats()
		require.Equal(t, []uint64{1023, 1023}, []uint64{s.Submitted, s.Completed})
		require.Equal(t, []int{0, 0}, []int{s.ActiveWorkers, s.Forked})
	})
}

func TestJoinsNestDeeperThanOneStackHolds(t *testing.T) {
	depth := 200_000
	if testing.Short() || futRace {
		depth = 20_000 // the race detector multiplies every stack
	}
	defer debug.SetMaxStack(debug.SetMaxStack(16 << 20))
	r := newStealRig(t, 1)
	r.gives(t, depth+1, r.chain(depth, func(ctx context.Context) (int, error) {
		assert.Equal(t, "pool-worker-1", executor.WorkerName(ctx))
		return 1, nil
	}))
}

func TestDeepJoinsOnAFactorysWorkerMoveToAnother(t *testing.T) {
	r := newStealRig(t, 1, stealVariants["factory"]...)
	r.gives(t, 33_001, r.chain(33_000, func(ctx context.Context) (int, error) {
		assert.Equal(t, "pool-worker-2", executor.WorkerName(ctx))
		return 1, nil
	}))
}

func TestForksNeverWaitForRoom(t *testing.T) {
	withStealing(t, 1, func(t *testing.T, r stealRig) {
		g := newGate(t)
		var order recorder[int]
		require.NoError(t, r.Go(bg, func(ctx context.Context) error {
			for i := range 5 {
				assert.NoError(t, r.Go(ctx, func(context.Context) error { order.add(i); return nil }))
			}
			r.fork(ctx, returnOne).Cancel()
			return g.wait(ctx)
		}))
		synctest.Wait()
		require.NoError(t, r.Go(bg, nop))
		require.ErrorIs(t, r.Go(bg, nop), executor.ErrRejected)
		s := r.Stats()
		require.Equal(t, []int{1, 1, 5}, []int{s.ActiveWorkers, s.Queued, s.Forked})
		require.Equal(t, []uint64{9, 1, 1}, []uint64{s.Submitted, s.Rejected, s.Discarded})
		g.open()
		synctest.Wait()
		require.ElementsMatch(t, []int{0, 1, 2, 3, 4}, order.all())
	}, executor.WithQueueCapacity(1), executor.WithRejectionHandler(executor.Abort))
}

func TestBlockedTaskDoesNotStrandItsForks(t *testing.T) {
	t.Run("idle workers take them, oldest first", func(t *testing.T) {
		withStealing(t, 2, func(t *testing.T, r stealRig) {
			for range 2 { // first a new worker, then an idle one
				r.gives(t, 0, func(ctx context.Context) (int, error) {
					ran := make(chan int)
					for i := range 10 {
						assert.NoError(t, r.Go(ctx, func(context.Context) error { ran <- i; return nil }))
					}
					for i := range 10 {
						assert.Equal(t, i, <-ran)
					}
					return 0, nil
				})
				synctest.Wait()
			}
		})
	})
	t.Run("every worker joins a barrier", func(t *testing.T) {
		withStealing(t, 16, func(t *testing.T, r stealRig) {
			for range 2 {
				var barrier sync.WaitGroup
				barrier.Add(16)
				r.gives(t, 16, r.tree(4, func(context.Context) (int, error) {
					barrier.Done()
					barrier.Wait()
					return 1, nil
				}))
			}
		})
	})
	t.Run("a worker that never runs dry takes them too", func(t *testing.T) {
		withStealing(t, 2, func(t *testing.T, r stealRig) {
			var stop atomic.Bool
			require.NoError(t, r.Go(bg, r.breedUntil(&stop)))
			r.gives(t, 0, func(ctx context.Context) (int, error) {
				<-r.fork(ctx, returnOne).Done()
				stop.Store(true)
				return 0, nil
			})
		})
	})
}

func (r stealRig) breedUntil(stop *atomic.Bool) (task executor.TaskFunc) {
	return func(ctx context.Context) error {
		if stop.Load() {
			return nil
		}
		runtime.Gosched()
		return r.Go(ctx, task)
	}
}

func TestStealingDoesNotStarveOlderWork(t *testing.T) {
	joinUntil := func(r stealRig, stop *atomic.Bool, f forkFunc) executor.TaskFunc {
		return func(ctx context.Context) (err error) {
			for err == nil && !stop.Load() {
				_, err = r.call(ctx, f)
			}
			return err
		}
	}
	for name, busy := range map[string]func(stealRig, *atomic.Bool) executor.TaskFunc{
		"endless forks": stealRig.breedUntil,
		"endless joins": func(r stealRig, stop *atomic.Bool) executor.TaskFunc { return joinUntil(r, stop, returnOne) },
		"slow joins": func(r stealRig, stop *atomic.Bool) executor.TaskFunc {
			return joinUntil(r, stop, func(context.Context) (int, error) { time.Sleep(time.Millisecond); return 0, nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			withStealing(t, 1, func(t *testing.T, r stealRig) {
				var stop atomic.Bool
				start := time.Now()
				require.NoError(t, r.Go(bg, busy(r, &stop)))
				r.gives(t, 1, returnOne)
				r.gives(t, 1, returnOne)
				stop.Store(true)
				require.Less(t, time.Since(start), 200*time.Millisecond)
			})
		})
	}
	t.Run("a fork under endless newer ones", func(t *testing.T) {
		withStealing(t, 1, func(t *testing.T, r stealRig) {
			var stop atomic.Bool
			require.NoError(t, r.Go(bg, func(ctx context.Context) error {
				return errors.Join(r.Go(ctx, func(context.Context) error { stop.Store(true); return nil }), r.Go(ctx, r.breedUntil(&stop)))
			}))
			require.NoError(t, r.Close())
			require.True(t, stop.Load())
		})
	})
}

func TestJoinsOfEveryKind(t *testing.T) {
	type key struct{}
	double := func(_ context.Context, n int) (int, error) { return 2 * n, nil }
	for name, join := range map[string]func(context.Context, stealRig) (int, error){
		"a promise that a fork keeps": func(ctx context.Context, r stealRig) (int, error) {
			promise, keep := executor.NewPromise[int]()
			r.fork(ctx, func(context.Context) (int, error) { keep(2, nil); return 0, nil })
			return promise.Wait(ctx)
		},
		"a promise that outside work keeps": func(ctx context.Context, r stealRig) (int, error) {
			promise, keep := executor.NewPromise[int]()
			r.fork(bg, func(context.Context) (int, error) { keep(2, nil); return 0, nil })
			return promise.Wait(ctx)
		},
		"outside work": func(ctx context.Context, r stealRig) (int, error) { return r.fork(bg, r.tree(1, returnOne)).Wait(ctx) },
		"a stage": func(ctx context.Context, r stealRig) (int, error) {
			return executor.Then(ctx, r.StealingPool, r.fork(ctx, returnOne), double).Wait(ctx)
		},
		"a stage after a late promise": func(ctx context.Context, r stealRig) (int, error) {
			promise, keep := executor.NewPromise[int]()
			time.AfterFunc(time.Second, func() { keep(1, nil) })
			return executor.Then(ctx, r.StealingPool, promise, double).Wait(ctx)
		},
		"All": func(ctx context.Context, r stealRig) (int, error) {
			values, err := executor.All(r.fork(ctx, returnOne), r.fork(ctx, returnOne)).Wait(ctx)
			return len(values), err
		},
		"InvokeAll": func(ctx context.Context, r stealRig) (int, error) {
			values, err := executor.InvokeAll(ctx, r.StealingPool, returnOne, returnOne)
			return len(values), err
		},
		"a group": func(ctx context.Context, r stealRig) (int, error) {
			var n atomic.Int32
			g := executor.NewGroup(ctx, r.StealingPool)
			for range 2 {
				g.Go(func(context.Context) error { n.Add(1); return nil })
			}
			err := g.Wait()
			return int(n.Load()), err
		},
		"a derived context": func(ctx context.Context, r stealRig) (int, error) {
			ctx, cancel := context.WithTimeout(context.WithValue(ctx, key{}, 2), time.Hour)
			defer cancel()
			return r.call(ctx, func(ctx context.Context) (int, error) { return ctx.Value(key{}).(int), nil })
		},
		"an unrelated context": func(ctx context.Context, r stealRig) (int, error) { return r.fork(ctx, r.tree(1, returnOne)).Wait(bg) },
		"another pool, and back": func(ctx context.Context, r stealRig) (int, error) {
			other := executor.NewWorkStealing(1)
			defer other.Close()
			return executor.Submit(ctx, other, func(ctx context.Context) (int, error) { return r.call(ctx, r.tree(1, returnOne)) }).Wait(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			forStealVariants(t, func(t *testing.T, r stealRig) {
				r.gives(t, 16, r.tree(3, func(ctx context.Context) (int, error) { return join(ctx, r) }))
			})
		})
	}
}

func TestJoinKeepsItsDeadline(t *testing.T) {
	withStealing(t, 1, func(t *testing.T, r stealRig) {
		start := time.Now()
		_, err := r.call(bg, func(ctx context.Context) (int, error) {
			slow := r.fork(ctx, forkUntilCancelled)
			defer slow.Cancel()
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return slow.Wait(ctx)
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, time.Second, time.Since(start))
	})
}

func TestStandInsAreBoundedAndLeave(t *testing.T) {
	withStealing(t, 2, func(t *testing.T, r stealRig) {
		promise, keep := executor.NewPromise[int]()
		var waiting atomic.Int32
		goroutines := runtime.NumGoroutine()
		for range 300 {
			r.fork(bg, func(ctx context.Context) (int, error) { waiting.Add(1); return promise.Wait(ctx) })
		}
		synctest.Wait()
		require.EqualValues(t, 2+256, waiting.Load())
		require.Equal(t, 2, r.Stats().Workers)
		keep(1, nil)
		synctest.Wait()
		require.EqualValues(t, 300, r.Stats().Completed)
		require.Less(t, runtime.NumGoroutine(), goroutines+20)
	})
}

func TestForksAndJoinsFromOtherGoroutines(t *testing.T) {
	forStealVariants(t, func(t *testing.T, r stealRig) {
		var sum atomic.Int64
		var helpers sync.WaitGroup
		spread := func(ctx context.Context) {
			for range 4 {
				helpers.Go(func() {
					n, err := r.call(ctx, r.tree(5, returnOne))
					assert.NoError(t, err)
					sum.Add(int64(n))
				})
			}
		}
		for range 5 { // these goroutines outlive their tasks
			r.gives(t, 0, func(ctx context.Context) (int, error) { spread(ctx); return 0, nil })
		}
		helpers.Wait()
		r.gives(t, 32, func(ctx context.Context) (int, error) { spread(ctx); return r.tree(5, returnOne)(ctx) })
		helpers.Wait()
		require.EqualValues(t, 6*4*32, sum.Load())
	})
}

func TestJoinThatOutlivesItsTaskIsStillThePoolsWork(t *testing.T) {
	withStealing(t, 1, func(t *testing.T, r stealRig) {
		promise, keep := executor.NewPromise[int]()
		r.gives(t, 0, func(ctx context.Context) (int, error) {
			joined := make(chan struct{})
			go func() {
				keep(r.call(ctx, func(ctx context.Context) (int, error) {
					close(joined)
					time.Sleep(time.Second)
					return r.tree(4, returnOne)(ctx)
				}))
			}()
			<-joined
			return 0, nil
		})
		start := time.Now()
		require.NoError(t, r.Close())
		require.Equal(t, time.Second, time.Since(start))
		n, err := promise.Wait(bg)
		require.NoError(t, err)
		require.Equal(t, 16, n)
	})
}

func TestStealingPoolResizes(t *testing.T) {
	withStealing(t, 1, func(t *testing.T, r stealRig) {
		var running atomic.Int32
		require.NoError(t, r.Go(bg, func(ctx context.Context) (err error) {
			for i := 0; i < 1000 && err == nil; i++ {
				err = r.Go(ctx, func(context.Context) error {
					running.Add(1)
					defer running.Add(-1)
					time.Sleep(time.Second)
					return nil
				})
			}
			return err
		}))
		time.Sleep(time.Second / 2)
		for _, size := range []int{1, 4, 2} {
			require.NoError(t, r.Reconfigure(executor.WithSize(size, size)))
			time.Sleep(time.Second)
			synctest.Wait()
			s := r.Stats()
			require.Equal(t, []int{size, size, size}, []int{int(running.Load()), s.Workers, s.ActiveWorkers})
		}
		require.NoError(t, r.Close())
		require.EqualValues(t, 1001, r.Stats().Completed)
	})
}

func TestStealingHooksAndWorkerState(t *testing.T) {
	var before, after, opened, closed atomic.Int32
	local := &executor.WorkerLocal[*int]{
		Open:  func(context.Context, executor.WorkerID) (*int, error) { opened.Add(1); return new(int), nil },
		Close: func(*int) error { closed.Add(1); return nil },
	}
	r := newStealRig(t, 3, executor.WithWorkerFactory(local), executor.WithHooks(executor.Hooks{
		Before: func(ctx context.Context, _ executor.TaskInfo) context.Context { before.Add(1); return ctx },
		After:  func(context.Context, executor.TaskInfo, error) { after.Add(1) },
	}))
	subtree := r.tree(5, func(ctx context.Context) (int, error) {
		state, _ := local.Get(ctx)
		*state++ // a race, if two goroutines ever share a worker
		runtime.Gosched()
		return 1, nil
	})
	r.gives(t, 64, func(ctx context.Context) (int, error) {
		promise, keep := executor.NewPromise[int]()
		go func() { keep(r.call(ctx, subtree)) }()
		a, errA := r.call(ctx, subtree)
		b, errB := promise.Wait(ctx)
		return a + b, errors.Join(errA, errB)
	})
	require.NoError(t, r.Close())
	require.Equal(t, []int32{127, 127, opened.Load()}, []int32{before.Load(), after.Load(), closed.Load()})
}
