package executor_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestCancellationRunsDownAForkTree(t *testing.T) {
	for _, way := range []string{"Cancel", "context", "ShutdownNow"} {
		t.Run(way, func(t *testing.T) {
			forStealVariants(t, func(t *testing.T, r stealRig) {
				ctx, cancel := context.WithCancel(bg)
				defer cancel()
				var started atomic.Int32
				root := r.fork(ctx, r.tree(6, func(ctx context.Context) (int, error) {
					started.Add(1)
					return forkUntilCancelled(ctx)
				}))
				synctest.Wait()
				require.EqualValues(t, r.Stats().MaxWorkers, started.Load())
				switch way {
				case "Cancel":
					require.True(t, root.Cancel())
				case "context":
					cancel()
				default:
					r.ShutdownNow()
				}
				_, err := root.Wait(bg)
				require.ErrorIs(t, err, context.Canceled)
				require.NoError(t, r.Close())
				require.EqualValues(t, r.Stats().MaxWorkers, started.Load(), "a leaf started after the end")
				require.Positive(t, r.Stats().Discarded)
			})
		})
	}
}

func TestCancellingAForkSparesItsRelatives(t *testing.T) {
	withStealing(t, 3, func(t *testing.T, r stealRig) {
		r.gives(t, 8, func(ctx context.Context) (int, error) {
			doomed := r.fork(ctx, r.tree(3, forkUntilCancelled))
			sibling := r.fork(ctx, r.tree(3, func(ctx context.Context) (int, error) {
				time.Sleep(time.Minute)
				return 1, ctx.Err()
			}))
			time.Sleep(time.Second)
			assert.True(t, doomed.Cancel())
			n, err := sibling.Wait(ctx)
			return n, errors.Join(err, ctx.Err())
		})
		require.NoError(t, r.Close())
	})
}

func TestUnstartedForkIsDroppedWithItsContext(t *testing.T) {
	withStealing(t, 1, func(t *testing.T, r stealRig) {
		g := newGate(t)
		ctx, cancel := context.WithCancel(bg)
		forked := make(chan *executor.Future[int])
		var plainRan bool
		r.fork(ctx, func(ctx context.Context) (int, error) {
			assert.NoError(t, r.Go(ctx, func(context.Context) error { plainRan = true; return nil }))
			forked <- r.fork(ctx, returnOne)
			return 0, g.wait(ctx)
		})
		f := <-forked
		time.AfterFunc(time.Second, cancel)
		_, err := f.Wait(bg)
		require.ErrorIs(t, err, context.Canceled)
		g.open()
		require.NoError(t, r.Close())
		require.True(t, plainRan)
	})
}

func TestForkFailures(t *testing.T) {
	for name, c := range map[string]struct {
		leaf     forkFunc
		want     string
		reported bool
	}{
		"error":  {func(context.Context) (int, error) { return 0, errForkFailed }, errForkFailed.Error(), false},
		"panic":  {func(context.Context) (int, error) { panic("boom") }, "panic: boom", true},
		"Goexit": {func(context.Context) (int, error) { runtime.Goexit(); return 0, nil }, "Goexit", true},
	} {
		t.Run(name, func(t *testing.T) {
			forStealVariants(t, func(t *testing.T, r stealRig) {
				var unjoined atomic.Int32
				_, err := r.call(bg, r.chain(10, func(ctx context.Context) (int, error) {
					assert.NoError(t, r.Go(ctx, func(context.Context) error { unjoined.Add(1); return nil }))
					return c.leaf(ctx)
				}))
				require.ErrorContains(t, err, c.want)
				synctest.Wait()
				require.EqualValues(t, 1, unjoined.Load())
				require.EqualValues(t, 11, r.Stats().Failed)
				require.Equal(t, c.reported, len(r.reported.all()) > 0)
				if name == "panic" {
					require.Len(t, r.reported.all(), 1, "where it happened, not at each join")
				}
				r.gives(t, 8, r.tree(3, returnOne))
			})
		})
	}
}

func TestShutdownLetsAComputationFinish(t *testing.T) {
	forStealVariants(t, func(t *testing.T, r stealRig) {
		start := time.Now()
		root := r.fork(bg, func(ctx context.Context) (int, error) {
			time.Sleep(time.Second)
			assert.ErrorIs(t, r.Go(bg, nop), executor.ErrShutdown)
			return r.tree(4, func(ctx context.Context) (int, error) {
				assert.ErrorContains(t, r.Shutdown(ctx), "its own pool")
				time.Sleep(time.Second)
				return 1, nil
			})(ctx)
		})
		require.NoError(t, r.Close())
		require.LessOrEqual(t, time.Since(start), time.Duration(1+16/r.Stats().MaxWorkers)*time.Second, "every worker helped")
		n, err := root.Wait(bg)
		require.NoError(t, err)
		require.Equal(t, 16, n)
	})
}

func TestShutdownNowReturnsForks(t *testing.T) {
	withStealing(t, 1, func(t *testing.T, r stealRig) {
		queued, first, second := new(countedFork), new(countedFork), new(countedFork)
		root := r.fork(bg, func(ctx context.Context) (int, error) {
			assert.NoError(t, errors.Join(r.Execute(bg, queued), r.Execute(ctx, first), r.Execute(ctx, second)))
			f := r.fork(ctx, returnOne)
			<-ctx.Done()
			assert.ErrorIs(t, r.Go(ctx, nop), executor.ErrShutdown)
			assert.ErrorIs(t, r.Go(context.WithoutCancel(ctx), nop), executor.ErrShutdown)
			return f.Wait(bg)
		})
		synctest.Wait()
		returned := r.ShutdownNow()
		require.Len(t, returned, 4)
		for i, task := range []*countedFork{queued, first, second} {
			require.Same(t, task, returned[i])
			require.EqualValues(t, 1, task.fates.Load())
		}
		_, err := root.Wait(bg)
		require.ErrorIs(t, err, executor.ErrShutdown)
	})
}

func TestFinishedForksAreNotRetained(t *testing.T) {
	const n = 20_000
	r := newStealRig(t, 1)
	r.gives(t, 0, func(ctx context.Context) (int, error) {
		before := liveHeap()
		// Each is joined or cancelled under a newer one, so it cannot simply be popped.
		previous := r.fork(ctx, returnOne)
		for i := range n {
			next := r.fork(ctx, returnOne)
			if i%2 == 0 {
				previous.Cancel()
			}
			_, _ = previous.Wait(ctx)
			previous = next
		}
		assert.Less(t, liveHeap()-before, int64(8*n))
		return 0, nil
	})
}

// A countedFork counts how often it has been run, dropped or refused.
type countedFork struct{ fates atomic.Int32 }

func (c *countedFork) Run(context.Context) error { c.fates.Add(1); return nil }

func (c *countedFork) Dropped(error) { c.fates.Add(1) }

// Owners push, pop and join, thieves steal, and other goroutines fork, join and cancel, all on the same deques.
func TestEveryForkHasExactlyOneFate(t *testing.T) {
	for seed := range uint64(24) {
		r := newStealRig(t, 1+int(seed%4), stealVariants[[]string{"plain", "hooks", "factory"}[seed%3]]...)
		type submitted struct {
			future *executor.Future[int]
			runs   atomic.Int32
		}
		var plain recorder[*countedFork]
		var futures recorder[*submitted]
		var users sync.WaitGroup
		var use func(ctx context.Context, stream uint64, depth int)
		use = func(ctx context.Context, stream uint64, depth int) {
			random := rand.New(rand.NewPCG(seed, stream))
			var own []*executor.Future[int]
			for range 4 << (2 * depth) {
				switch op, next := random.IntN(100), random.Uint64(); {
				case op < 35:
					task := new(countedFork)
					if plain.add(task); r.Execute(ctx, task) != nil {
						task.fates.Add(1)
					}
				case op < 70 || len(own) == 0:
					s := new(submitted)
					s.future = r.fork(ctx, func(ctx context.Context) (int, error) {
						if s.runs.Add(1); depth > 0 && next%4 == 0 {
							use(ctx, next, depth-1)
						}
						return 1, nil
					})
					futures.add(s)
					own = append(own, s.future)
				case op < 85:
					_, _ = own[random.IntN(len(own))].Wait(ctx)
				case op < 93:
					own[random.IntN(len(own))].Cancel()
				case op < 95:
					size := 1 + random.IntN(4)
					assert.NoError(t, r.Reconfigure(executor.WithSize(size, size)))
				case op < 97:
					s := r.Stats()
					assert.LessOrEqual(t, s.Completed+s.Rejected, s.Submitted)
				default:
					runtime.Gosched()
				}
			}
		}
		halfway := make(chan struct{}, 3)
		for root := range uint64(3) {
			users.Add(2)
			require.NoError(t, r.Go(bg, func(ctx context.Context) error {
				defer users.Done()
				go func() { defer users.Done(); use(ctx, root+10, 2) }()
				use(ctx, root, 2)
				halfway <- struct{}{}
				use(ctx, root+20, 2)
				return nil
			}))
		}
		for range 3 {
			<-halfway
		}
		if seed%8 >= 5 {
			r.ShutdownNow()
		}
		require.NoError(t, r.Close())
		users.Wait()

		for _, task := range plain.all() {
			require.EqualValues(t, 1, task.fates.Load(), "seed %d", seed)
		}
		for _, s := range futures.all() {
			if _, err := s.future.Wait(bg); err == nil {
				require.EqualValues(t, 1, s.runs.Load(), "seed %d", seed)
			}
			require.LessOrEqual(t, s.runs.Load(), int32(1), "seed %d", seed)
		}
		require.EqualValues(t, 3+len(plain.all())+len(futures.all()), r.Stats().Submitted, "seed %d", seed)
	}
}
