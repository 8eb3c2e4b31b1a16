package executor_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// tracingHooks record their calls, and the name of the hooks that last wrapped the context.
func tracingHooks(name string, calls *recorder[string]) executor.Option {
	return executor.WithHooks(executor.Hooks{
		Before: func(ctx context.Context, _ executor.TaskInfo) context.Context {
			calls.add(fmt.Sprint("before ", name, " in ", ctx.Value(rigKey{})))
			return context.WithValue(ctx, rigKey{}, name)
		},
		After: func(ctx context.Context, _ executor.TaskInfo, err error) {
			calls.add(fmt.Sprint("after ", name, " in ", ctx.Value(rigKey{}), ": ", err))
		},
		Terminated: func() { calls.add("terminated " + name) },
	})
}

func TestPoolHooksNestAndAreReplacedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls recorder[string]
		r := newRig(t, 1, 1, tracingHooks("a", &calls), executor.WithHooks(executor.Hooks{}), tracingHooks("b", &calls))
		r.set(executor.WithName("keeps the hooks"))
		task := r.submit(bg)
		require.Equal(t, "b", (*task.ctx.Load()).Value(rigKey{}))
		r.set(tracingHooks("c", &calls))
		task.release <- errRig
		require.NoError(t, r.Go(bg, func(context.Context) error { panic("boom") }))
		require.NoError(t, r.Close())
		require.NoError(t, r.Close())
		r.ShutdownNow()
		require.Equal(t, []string{
			"before a in <nil>", "before b in a", "after b in b: planned failure", "after a in a: planned failure",
			"before c in <nil>", "after c in c: executor: panic: boom", "terminated c",
		}, calls.all())
	})
}

func TestPoolHooksSeeEveryTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const backlog = 3000 // more than the pool times one by one
		var infos recorder[executor.TaskInfo]
		r := newRig(t, 1, 1, executor.WithName("mail"), executor.WithQueueCapacity(backlog), whenFull(executor.CallerRuns),
			executor.WithHooks(executor.Hooks{
				Before: func(context.Context, executor.TaskInfo) context.Context { return nil }, // keeps the context
				After:  func(_ context.Context, info executor.TaskInfo, _ error) { infos.add(info) },
			}))
		r.add(1)
		for range backlog {
			require.NoError(t, r.Go(bg, nop))
		}
		r.add(1)
		r.pass(time.Second)
		r.finish(1)
		got := infos.all()
		require.Len(t, got, backlog+2)
		for i, id := range []int{2, 1} {
			require.True(t, got[i] == executor.TaskInfo{Task: r.task(id), Pool: "mail"}, "task %d", id)
		}
		for _, info := range got[2:] {
			require.Equal(t, time.Second, info.Waited)
		}
	})
}

func TestPoolSurvivesHooksThatCrash(t *testing.T) {
	for name, crash := range rigCrashes {
		for when, hooks := range map[string]executor.Hooks{
			"before": {Before: func(ctx context.Context, _ executor.TaskInfo) context.Context { crash(); return ctx }},
			"after":  {After: func(context.Context, executor.TaskInfo, error) { crash() }},
		} {
			runInBubble(t, name+" "+when, func(t *testing.T) {
				r := newRig(t, 1, 1, executor.WithHooks(hooks))
				r.add(2)
				r.finishAll()
				s := r.Stats()
				require.EqualValues(t, 2, s.Completed)
				require.Equal(t, 1, s.Workers)
				require.ErrorContains(t, r.failures.all()[1], name)
				if name == "Goexit" && when == "before" {
					require.EqualValues(t, 2, s.Failed, "the task's goroutine is gone")
				} else {
					require.Equal(t, []int{1, 2}, r.started.all())
					require.Zero(t, s.Failed)
				}
			})
		}
		runInBubble(t, name+" terminated", func(t *testing.T) {
			r := newRig(t, 1, 1, executor.WithHooks(executor.Hooks{Terminated: crash}))
			r.add(1)
			r.stopIntake()
			r.finishAll()
			require.Equal(t, executor.Terminated, r.Stats().State)
			require.ErrorContains(t, r.failures.all()[0], name)
		})
	}
}

func TestPoolTerminatedHookRunsLastAndMayUseThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		var calls recorder[string]
		r = newRig(t, 2, 2,
			executor.WithWorkerFactory(executor.WorkerFactoryFunc(func(context.Context, executor.WorkerID) (executor.Worker, error) {
				return executor.Worker{Close: func() error { time.Sleep(time.Second); calls.add("closed"); return nil }}, nil
			})),
			executor.WithHooks(executor.Hooks{Terminated: func() {
				assert.Zero(t, r.workers())
				assert.Error(t, r.Close())
				assert.Empty(t, r.ShutdownNow())
				assert.Equal(t, executor.Shutdown, r.Stats().State)
				time.Sleep(time.Second)
				calls.add("terminated")
			}}))
		r.Prestart()
		require.NoError(t, r.Close())
		require.Equal(t, []string{"closed", "closed", "terminated"}, calls.all())
	})
}
