package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

const futChildren = 10

func futSubmitChildren(ctx context.Context, exec executor.Executor) (futures []*executor.Future[int]) {
	for range futChildren {
		futures = append(futures, executor.Submit(ctx, exec, returnOne))
	}
	return futures
}

var futChildFuncs = slices.Repeat([]func(context.Context) (int, error){returnOne}, futChildren)

// futParents each start ten children and wait for them in their own way, and return 10.
var futParents = map[string]func(context.Context, executor.Executor) (int, error){
	"Wait": func(ctx context.Context, exec executor.Executor) (sum int, err error) {
		for _, f := range futSubmitChildren(ctx, exec) {
			n, e := f.Wait(ctx)
			sum, err = sum+n, errors.Join(err, e)
		}
		return sum, err
	},
	"Wait with no context": func(ctx context.Context, exec executor.Executor) (int, error) {
		return futChildren, futErr(futSubmitChildren(ctx, exec)[futChildren-1])
	},
	"Wait with a derived context": func(ctx context.Context, exec executor.Executor) (int, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		values, err := executor.All(futSubmitChildren(ctx, exec)...).Wait(ctx)
		return len(values), err
	},
	"Then": func(ctx context.Context, exec executor.Executor) (int, error) {
		f := executor.Submit(ctx, exec, returnOne)
		for range futChildren - 1 {
			f = executor.Then(ctx, exec, f, futIncrement)
		}
		return f.Wait(ctx)
	},
	"All": func(ctx context.Context, exec executor.Executor) (int, error) {
		values, err := executor.All(futSubmitChildren(ctx, exec)...).Wait(ctx)
		return len(values), err
	},
	"First": func(ctx context.Context, exec executor.Executor) (int, error) {
		n, err := executor.First(futSubmitChildren(ctx, exec)...).Wait(ctx)
		return n * futChildren, err
	},
	"InvokeAll": func(ctx context.Context, exec executor.Executor) (int, error) {
		values, err := executor.InvokeAll(ctx, exec, futChildFuncs...)
		return len(values), err
	},
	"InvokeAny": func(ctx context.Context, exec executor.Executor) (int, error) {
		n, err := executor.InvokeAny(ctx, exec, futChildFuncs...)
		return n * futChildren, err
	},
	"AsCompleted": func(ctx context.Context, exec executor.Executor) (sum int, err error) {
		for r := range executor.AsCompleted(ctx, futSubmitChildren(ctx, exec)...) {
			sum, err = sum+r.Value, errors.Join(err, r.Err)
		}
		return sum, err
	},
	"Group": func(ctx context.Context, exec executor.Executor) (int, error) {
		return futGroupOfTen(ctx, exec, executor.Unbounded)
	},
	"limited Group": func(ctx context.Context, exec executor.Executor) (int, error) { return futGroupOfTen(ctx, exec, 2) },
	"Map": func(ctx context.Context, exec executor.Executor) (last int, err error) {
		for n, e := range executor.Map(ctx, exec, futCount(futChildren), futIncrement) {
			last, err = n, errors.Join(err, e)
		}
		return last, err
	},
}

func futGroupOfTen(ctx context.Context, exec executor.Executor, limit int) (int, error) {
	g := executor.NewGroup(ctx, exec)
	g.SetLimit(limit)
	var ran recorder[int]
	for i := range futChildren {
		g.Go(func(context.Context) error { ran.add(i); return nil })
	}
	err := g.Wait()
	return len(ran.all()), err
}

type futKey string

// futValueHooks stack a value on every task's context.
var futValueHooks = executor.WithHooks(executor.Hooks{Before: func(ctx context.Context, _ executor.TaskInfo) context.Context {
	return context.WithValue(ctx, futKey("hook"), true)
}})

func TestLendParentsThatWaitForChildren(t *testing.T) {
	factory := executor.WithWorkerFactory(&executor.WorkerLocal[int]{
		Open: func(_ context.Context, id executor.WorkerID) (int, error) { return id.Number, nil },
	})
	run := func(name string, parents int, maker futMaker, opts func() []executor.Option) {
		for _, workers := range []int{16, 1} {
			runInBubble(t, fmt.Sprint(name, "/", workers), func(t *testing.T) {
				for style, parent := range futParents {
					p := maker(t, workers, opts()...)
					var futures []*executor.Future[int]
					for range parents {
						futures = append(futures, executor.Submit(bg, p, func(ctx context.Context) (int, error) {
							time.Sleep(time.Nanosecond) // until every worker has a parent
							return parent(ctx, p)
						}))
					}
					require.Equal(t, slices.Repeat([]int{futChildren}, parents), futValue(t, executor.All(futures...)), style)
					require.NoError(t, p.Close())
				}
			})
		}
	}
	with := func(opts ...executor.Option) func() []executor.Option {
		return func() []executor.Option { return opts }
	}
	for kind, maker := range futPools {
		run(kind, 100, maker, with())
		run(kind+", full queue", 20, maker, with(executor.WithQueueCapacity(1)))
		run(kind+", factory and hooks", 20, maker, with(factory, futValueHooks))
	}
	run("no queue", 20, futPools["pool"], func() []executor.Option {
		return []executor.Option{executor.WithQueue(executor.NewSynchronousQueue())}
	})
	run("caller runs", 20, futPools["pool"], with(executor.WithQueueCapacity(1), executor.WithRejectionHandler(executor.CallerRuns)))
}

func TestLendIsForTheAwaitedOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := managed(t, executor.NewSingle())
		var order recorder[string]
		step := func(name string) func(context.Context) (int, error) {
			return func(context.Context) (int, error) { order.add(name); return 0, nil }
		}
		futValue(t, executor.Submit(bg, p, func(ctx context.Context) (int, error) {
			defer order.add("parent")
			executor.Submit(ctx, p, step("unrelated"))
			return executor.Submit(ctx, p, step("awaited")).Wait(ctx)
		}))
		require.NoError(t, p.Close())
		require.Equal(t, []string{"awaited", "parent", "unrelated"}, order.all())
	})
}

func TestLendIsDeniedToWhoeverInheritedTheContext(t *testing.T) {
	for style, waiter := range futParents {
		for _, heir := range []string{"goroutine", "other pool"} {
			runInBubble(t, style+"/"+heir, func(t *testing.T) {
				single, other := managed(t, executor.NewSingle()), executor.Executor(futSpawner)
				if heir == "other pool" {
					other = managed(t, executor.NewFixed(1))
				}
				parent := newGate(t)
				var inherited recorder[*executor.Future[int]]
				require.NoError(t, single.Go(bg, func(ctx context.Context) error {
					inherited.add(executor.Submit(ctx, other, func(ctx context.Context) (int, error) { return waiter(ctx, single) }))
					return parent.wait(ctx)
				}))
				synctest.Wait()
				require.Zero(t, single.Stats().Completed, "nothing runs beside the parent")
				parent.open()
				require.Equal(t, futChildren, futValue(t, inherited.all()[0]))
			})
		}
	}
}

func TestLendLeavesTasksToWorkersThatAreFreeOrStarting(t *testing.T) {
	for name, p := range map[string]func() *executor.Pool{
		"starting": func() *executor.Pool { return executor.NewFixed(3) },
		"cached":   func() *executor.Pool { return executor.NewCached() },
		"idle":     func() *executor.Pool { p := executor.NewFixed(3); p.Prestart(); return p },
	} {
		runInBubble(t, name, func(t *testing.T) {
			p := managed(t, p())
			start := time.Now()
			require.Equal(t, 2, futValue(t, executor.Submit(bg, p, func(ctx context.Context) (int, error) {
				stubborn := func(context.Context) (int, error) { time.Sleep(time.Hour); return 1, nil }
				return executor.InvokeAny(ctx, p, stubborn, futAfter(time.Second, 2, nil))
			})))
			require.Equal(t, time.Second, time.Since(start))
		})
	}
}

func TestLendWhenTheExpectedWorkerNeverComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quiet, _ := recordErrors()
		p := managed(t, executor.NewFixed(2, quiet, executor.WithWorkerFactory(executor.WorkerFactoryFunc(
			func(_ context.Context, id executor.WorkerID) (executor.Worker, error) {
				if id.Number == 1 {
					return executor.Worker{}, nil
				}
				time.Sleep(time.Second)
				return executor.Worker{}, errFut
			}))))
		require.Equal(t, futChildren, futValue(t, executor.Submit(bg, p, func(ctx context.Context) (int, error) {
			return futParents["All"](ctx, p)
		})))
	})
}

func TestLendShieldsTheWaiterFromACrash(t *testing.T) {
	for name, outcome := range futOutcomes {
		runInBubble(t, name, func(t *testing.T) {
			quiet, _ := recordErrors()
			p := managed(t, executor.NewSingle(quiet))
			child := futValue(t, executor.Submit(bg, p, func(ctx context.Context) (*executor.Future[int], error) {
				child := executor.Submit(ctx, p, func(context.Context) (int, error) { return outcome.end() })
				_, _ = child.Wait(ctx)
				return child, nil
			}))
			value, err := child.Wait(bg)
			outcome.check(t, value, err)
		})
	}
}

func TestLendNestsDeeply(t *testing.T) {
	futOnPools(t, func(t *testing.T, maker futMaker) {
		p := maker(t, 1)
		var descend func(ctx context.Context, depth int) (int, error)
		descend = func(ctx context.Context, depth int) (int, error) {
			if depth == 500 {
				runtime.GC()
				return depth, nil
			}
			return executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return descend(ctx, depth+1) }).Wait(ctx)
		}
		depth, err := descend(t.Context(), 0)
		require.NoError(t, err)
		require.Equal(t, 500, depth)
	})
}
