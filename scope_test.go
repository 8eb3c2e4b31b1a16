package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

// A futStarter starts a task in one of the two ways.
type futStarter func(context.Context, executor.Executor, func(context.Context))

var futStarters = map[string]futStarter{
	"Execute": func(ctx context.Context, exec executor.Executor, f func(context.Context)) {
		_ = exec.Execute(ctx, executor.TaskFunc(func(ctx context.Context) error { f(ctx); return nil }))
	},
	"Submit": func(ctx context.Context, exec executor.Executor, f func(context.Context)) {
		executor.Submit(ctx, exec, func(ctx context.Context) (int, error) { f(ctx); return 0, nil })
	},
}

// futCustomContext is unknown to package context, and panics if it is compared.
type futCustomContext struct {
	context.Context
	done chan struct{}
	_    []int
}

func (c futCustomContext) Done() <-chan struct{} { return c.done }

func (c futCustomContext) Err() error {
	if isClosed(c.done) {
		return context.Canceled
	}
	return nil
}

// futRoots make a context, and a function that ends it and returns the cause.
var futRoots = map[string]func() (context.Context, func() error){
	"standard": func() (context.Context, func() error) {
		ctx, cancel := context.WithCancelCause(bg)
		return ctx, func() error { cancel(errFut); return errFut }
	},
	"custom": func() (context.Context, func() error) {
		ctx := futCustomContext{Context: bg, done: make(chan struct{})}
		return ctx, sync.OnceValue(func() error { close(ctx.done); return context.Canceled })
	},
}

// futRoutes each make two executors, for a task and its child.
var futRoutes = map[string]func(*testing.T) [2]executor.Executor{
	"one pool": func(t *testing.T) [2]executor.Executor { p := newPool(t, 4, 4); return [2]executor.Executor{p, p} },
	"stealing": func(t *testing.T) [2]executor.Executor {
		p := managed(t, executor.NewWorkStealing(4))
		return [2]executor.Executor{p, p}
	},
	"hooks": func(t *testing.T) [2]executor.Executor {
		p := newPool(t, 4, 4, futValueHooks)
		return [2]executor.Executor{p, p}
	},
	"two pools": func(t *testing.T) [2]executor.Executor {
		return [2]executor.Executor{newPool(t, 4, 4), newPool(t, 4, 4)}
	},
	"foreign": func(t *testing.T) [2]executor.Executor { return [2]executor.Executor{newPool(t, 4, 4), futSpawner} },
}

func futOnRoutes(t *testing.T, f func(t *testing.T, start futStarter, route [2]executor.Executor)) {
	for starter, start := range futStarters {
		for name, route := range futRoutes {
			runInBubble(t, starter+"/"+name, func(t *testing.T) { f(t, start, route(t)) })
		}
	}
}

// futCollect runs two collections, and waits for the sweeps that follow each.
func futCollect() {
	cleanups := []metrics.Sample{{Name: "/gc/cleanups/executed:cleanups"}, {Name: "/gc/cleanups/queued:cleanups"}}
	for range 2 {
		runtime.GC()
		for spins := 0; ; spins++ {
			runtime.Gosched()
			metrics.Read(cleanups)
			executed, queued := cleanups[0].Value, cleanups[1].Value
			if counted := queued.Kind() == metrics.KindUint64; counted && executed.Uint64() >= queued.Uint64() || !counted && spins > 100_000 {
				break
			}
		}
	}
}

// A futProbe looks at a task's context in every way that a task can.
type futProbe struct {
	contexts []context.Context
	channel  <-chan struct{}
	called   atomic.Bool
}

func newFutProbe(t *testing.T, ctx context.Context) *futProbe {
	derived, cancel := context.WithCancel(ctx)
	t.Cleanup(cancel)
	below, cancel := context.WithTimeout(context.WithValue(ctx, futKey("other"), 0), 1000*time.Hour)
	t.Cleanup(cancel)
	p := &futProbe{contexts: []context.Context{ctx, derived, below}, channel: ctx.Done()}
	stop := context.AfterFunc(ctx, func() { p.called.Store(true) })
	t.Cleanup(func() { stop() })
	return p
}

func (p *futProbe) check(t *testing.T, err, cause error) {
	t.Helper()
	synctest.Wait()
	require.Equal(t, err != nil, isClosed(p.channel), "before anybody calls Err")
	require.Equal(t, err != nil, p.called.Load())
	require.Equal(t, p.channel, p.contexts[0].Done())
	for i, ctx := range p.contexts {
		require.Equal(t, err != nil, isClosed(ctx.Done()), i)
		require.Equal(t, err, ctx.Err(), i)
		require.Equal(t, cause, context.Cause(ctx), i)
	}
}

// futProbeFamily probes a task and its child, which both stay until hold opens.
func futProbeFamily(t *testing.T, ctx context.Context, start futStarter, route [2]executor.Executor, hold *gate) []*futProbe {
	var probes recorder[*futProbe]
	start(ctx, route[0], func(ctx context.Context) {
		probes.add(newFutProbe(t, ctx))
		start(ctx, route[1], func(ctx context.Context) {
			probes.add(newFutProbe(t, ctx))
			<-hold.opened
		})
		<-hold.opened
	})
	synctest.Wait()
	require.Len(t, probes.all(), 2)
	return probes.all()
}

func TestTaskContextHasTheValuesAndTheDeadline(t *testing.T) {
	futOnRoutes(t, func(t *testing.T, start futStarter, route [2]executor.Executor) {
		deadline := time.Now().Add(time.Minute)
		ctx, cancel := context.WithDeadlineCause(context.WithValue(bg, futKey("user"), 7), deadline, errFut)
		defer cancel()
		probes := futProbeFamily(t, ctx, start, route, newGate(t))
		time.Sleep(time.Minute)
		for _, p := range probes {
			p.check(t, context.DeadlineExceeded, errFut)
			for _, ctx := range p.contexts {
				got, _ := ctx.Deadline()
				require.Equal(t, deadline, got)
				require.Equal(t, 7, ctx.Value(futKey("user")))
			}
		}
	})
}

func TestTaskContextEndsWithTheSubmitters(t *testing.T) {
	for kind, root := range futRoots {
		for _, when := range []string{"running", "returned", "terminated"} {
			t.Run(kind+"/"+when, func(t *testing.T) {
				futOnRoutes(t, func(t *testing.T, start futStarter, route [2]executor.Executor) {
					ctx, end := root()
					defer end() //nolint:errcheck // it returns the cause
					hold := newGate(t)
					probes := futProbeFamily(t, ctx, start, route, hold)
					if when != "running" {
						hold.open()
						synctest.Wait()
					}
					for _, exec := range route {
						if p, ok := exec.(anyPool); ok && when == "terminated" {
							require.NoError(t, p.Close())
						}
					}
					runtime.GC()
					for _, p := range probes {
						p.check(t, nil, nil)
					}
					cause := end()
					for _, p := range probes {
						p.check(t, context.Canceled, cause)
					}
				})
			})
		}
	}
}

func TestTaskContextEndsForWhoeverHoldsOnlyTheChannel(t *testing.T) {
	for kind, root := range futRoots {
		t.Run(kind, func(t *testing.T) {
			futOnRoutes(t, func(t *testing.T, start futStarter, route [2]executor.Executor) {
				ctx, end := root()
				var woken atomic.Bool
				start(ctx, route[0], func(ctx context.Context) {
					start(ctx, route[1], func(ctx context.Context) {
						go func(done <-chan struct{}) { <-done; woken.Store(true) }(ctx.Done())
					})
				})
				synctest.Wait()
				require.NoError(t, route[0].(anyPool).Close())
				futCollect()
				require.False(t, woken.Load())
				_ = end()
				synctest.Wait()
				require.True(t, woken.Load())
			})
		})
	}
}

func TestTaskContextEndsAtShutdownNow(t *testing.T) {
	for _, endless := range []bool{true, false} {
		futOnRoutes(t, func(t *testing.T, start futStarter, route [2]executor.Executor) {
			ctx := map[bool]context.Context{true: bg, false: t.Context()}[endless]
			probes := futProbeFamily(t, ctx, start, route, newGate(t))
			route[0].(anyPool).ShutdownNow()
			for _, p := range probes {
				p.check(t, context.Canceled, executor.ErrShutdown)
			}
			require.NoError(t, ctx.Err())
		})
	}
}

func TestTaskContextCanBeDetached(t *testing.T) {
	for name, start := range futStarters {
		runInBubble(t, name, func(t *testing.T) {
			p := newPool(t, 1, 1)
			for _, other := range []executor.Executor{futSpawner, newPool(t, 1, 1)} {
				detached := make(chan context.Context, 1)
				start(bg, p, func(ctx context.Context) {
					start(context.WithoutCancel(ctx), other, func(ctx context.Context) { detached <- ctx })
				})
				defer func(ctx context.Context) { newFutProbe(t, ctx).check(t, nil, nil) }(<-detached)
			}
			require.NoError(t, p.Go(bg, newGate(t).wait))
			p.ShutdownNow()
		})
	}
}

func TestTaskContextEndsWithARunningAncestorsFuture(t *testing.T) {
	futOnRoutes(t, func(t *testing.T, start futStarter, route [2]executor.Executor) {
		hold := newGate(t)
		given := make(chan context.Context)
		parent := executor.Submit(t.Context(), route[0], func(ctx context.Context) (int, error) {
			given <- ctx
			return 0, hold.wait(ctx)
		})
		returned := newGate(t)
		returned.open()
		ctx := <-given
		family := append(futProbeFamily(t, ctx, start, route, returned), futProbeFamily(t, ctx, start, route, hold)...)
		strangers := futProbeFamily(t, t.Context(), start, route, returned)
		runtime.GC()
		require.True(t, parent.Cancel())
		for _, p := range family {
			p.check(t, context.Canceled, context.Canceled)
		}
		strangers[1].check(t, nil, nil)
	})
}

func TestTaskContextThatHasEnded(t *testing.T) {
	futOnPools(t, func(t *testing.T, maker futMaker) {
		p := maker(t, 1)
		busy := futOccupy(t, p, 1)
		ctx, cancel := context.WithCancel(bg)
		var seen recorder[error]
		for _, start := range futStarters {
			start(ctx, p, func(ctx context.Context) { <-ctx.Done(); seen.add(ctx.Err()) })
		}
		cancel()
		require.ErrorIs(t, p.Go(ctx, nop), context.Canceled)
		busy.open()
		require.NoError(t, p.Close())
		require.Equal(t, []error{context.Canceled}, seen.all(), "Execute's task runs, and Submit's is dropped")
	})
}

func TestTaskContextErrAndDoneAgreeAtOnce(t *testing.T) {
	futOnRoutes(t, func(t *testing.T, start futStarter, route [2]executor.Executor) {
		for range 20 {
			ctx, cancel := context.WithCancel(bg)
			given := make(chan context.Context)
			start(ctx, route[0], func(ctx context.Context) { start(ctx, route[1], func(ctx context.Context) { given <- ctx }) })
			child := <-given
			done := child.Done()
			cancel()
			require.Error(t, child.Err())
			require.True(t, isClosed(done))
		}
	})
}

// Chains are rebuilt as they grow, which must change nothing about when they end.
func TestTaskContextOfALongChain(t *testing.T) {
	for _, name := range []string{"hooks", "two pools"} {
		for _, ending := range []string{"root", "parent", "shutdown"} {
			for depth := 29; depth < 36; depth++ {
				runInBubble(t, fmt.Sprint(name, "/", ending, "/", depth), func(t *testing.T) {
					route := futRoutes[name](t)
					root, cancel := context.WithCancel(context.WithValue(bg, futKey("user"), 7))
					defer cancel()
					ctx := root
					for i := range depth {
						ctx = futValue(t, executor.Submit(ctx, route[i%2], func(ctx context.Context) (context.Context, error) { return ctx, nil }))
					}
					hold := newGate(t)
					var probes recorder[*futProbe]
					parent := executor.Submit(ctx, route[0], func(ctx context.Context) (int, error) {
						probes.add(newFutProbe(t, ctx))
						for _, start := range futStarters {
							start(ctx, route[1], func(ctx context.Context) { probes.add(newFutProbe(t, ctx)) })
						}
						return 0, hold.wait(ctx)
					})
					synctest.Wait()
					cause := context.Canceled
					switch ending {
					case "root":
						cancel()
					case "parent":
						parent.Cancel()
					default:
						route[0].(anyPool).ShutdownNow()
						cause = executor.ErrShutdown
					}
					require.Len(t, probes.all(), 3)
					for _, p := range probes.all() {
						p.check(t, context.Canceled, cause)
						require.Equal(t, 7, p.contexts[0].Value(futKey("user")))
					}
				})
			}
		}
	}
}

func TestTaskContextKeepsAHooksDeadlineDownALongChain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := newPool(t, 1, 1, executor.WithHooks(executor.Hooks{Before: func(ctx context.Context, _ executor.TaskInfo) context.Context {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			t.Cleanup(cancel)
			return ctx
		}}))
		own := func(ctx context.Context) (context.Context, error) { return ctx, nil }
		ctx, rest := futValue(t, executor.Submit(bg, first, own)), newPool(t, 1, 1, futValueHooks)
		for range 100 {
			ctx = futValue(t, executor.Submit(ctx, rest, own))
		}
		probe := newFutProbe(t, ctx)
		time.Sleep(time.Minute)
		probe.check(t, context.DeadlineExceeded, context.DeadlineExceeded)
	})
}

// futStaysSmall runs a round many times, and requires that the heap comes back to where it was. It allows
// few collections, since what takes many to free piles up under load.
func futStaysSmall(t *testing.T, rounds int, round func()) {
	t.Helper()
	round()
	before := liveHeap()
	for range rounds {
		round()
	}
	grown := liveHeap() - before
	for tries := 0; grown > futSlack && tries < 2; tries++ {
		futCollect()
		grown = liveHeap() - before
	}
	assert.Less(t, grown, int64(futSlack))
}

const futSlack = 200 << 10

func TestTaskContextsDoNotPileUpUnderALongLivedParent(t *testing.T) {
	futOnRoutes(t, func(t *testing.T, start futStarter, route [2]executor.Executor) {
		finished := make(chan struct{})
		futStaysSmall(t, 2000, func() {
			start(context.WithValue(t.Context(), futKey("request"), new([256]byte)), route[0], func(ctx context.Context) {
				start(ctx, route[1], func(ctx context.Context) {
					_, cancel := context.WithCancel(ctx)
					cancel()
					finished <- struct{}{}
				})
			})
			<-finished
		})
	})
}

func TestTaskContextsDoNotPileUpFromShortPools(t *testing.T) {
	for name, start := range futStarters {
		runInBubble(t, name, func(t *testing.T) {
			futStaysSmall(t, 1000, func() {
				p := executor.NewFixed(1)
				start(t.Context(), p, func(ctx context.Context) { ctx.Done() })
				_ = p.Close()
			})
			ctx := t.Context()
			futStaysSmall(t, 2000, func() { // each pool's task begets the next
				p := executor.NewFixed(1)
				start(ctx, p, func(given context.Context) { ctx = given })
				_ = p.Close()
			})
		})
	}
}

func TestTaskContextsDoNotPileUpWhenATaskResubmitsItself(t *testing.T) {
	for _, overlap := range []bool{false, true} {
		t.Run(fmt.Sprint("overlap=", overlap), func(t *testing.T) {
			futOnRoutes(t, func(t *testing.T, start futStarter, route [2]executor.Executor) {
				type generation struct {
					ctx  context.Context
					exit chan struct{}
				}
				born := make(chan generation)
				last, n := generation{t.Context(), make(chan struct{})}, 0
				futStaysSmall(t, 3000, func() {
					exit := make(chan struct{})
					start(last.ctx, route[n%2], func(ctx context.Context) {
						ctx.Done()
						born <- generation{ctx, exit}
						if overlap { // with its child
							<-exit
						}
					})
					next := <-born
					close(last.exit)
					last, n = next, n+1
					synctest.Wait()
				})
				close(last.exit)
				require.NoError(t, last.ctx.Err())
			})
		})
	}
}

// A custom context can only be watched with a goroutine, which must go once nobody holds a channel.
func TestTaskContextLeavesNoWatcherOnACustomContext(t *testing.T) {
	others := goleak.IgnoreCurrent()
	ctx := futCustomContext{Context: bg, done: make(chan struct{})}
	p := executor.NewFixed(1)
	for _, exec := range []executor.Executor{p, futInline} {
		for range 20 {
			futValue(t, executor.Submit(ctx, exec, func(ctx context.Context) (bool, error) { return isClosed(ctx.Done()), nil }))
		}
	}
	require.NoError(t, p.Close())
	err := errors.New("not yet looked")
	for tries := 0; err != nil && tries < 10; tries++ {
		futCollect()
		err = goleak.Find(others)
	}
	require.NoError(t, err)
}
