package executor_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestInvokeAllKeepsTheInputOrder(t *testing.T) {
	futOnAll(t, func(t *testing.T, exec executor.Executor) {
		values, err := executor.InvokeAll(bg, exec, futAfter(3, 3, nil), futAfter(1, 1, nil), futAfter(2, 2, nil))
		require.NoError(t, err)
		require.Equal(t, []int{3, 1, 2}, values)
		values, err = executor.InvokeAll[int](bg, exec)
		require.NoError(t, err)
		require.Empty(t, values)
	})
}

func TestInvokeCancelsTheRestOnceDecided(t *testing.T) {
	futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
		var cancelled atomic.Int32
		endless := func(ctx context.Context) (int, error) {
			<-ctx.Done()
			cancelled.Add(1)
			return 0, ctx.Err()
		}
		_, err := executor.InvokeAll(bg, exec, endless, futAfter(time.Second, 0, errFut), endless)
		require.Equal(t, &executor.InputError{Index: 1, Err: errFut}, err)
		require.EqualError(t, err, "input 1: the task failed")

		value, err := executor.InvokeAny(bg, exec, futAfter(1, 0, errFut), endless, futAfter(2, 5, nil))
		require.NoError(t, err)
		require.Equal(t, 5, value)
		synctest.Wait()
		require.EqualValues(t, 3, cancelled.Load())
	})
}

func TestInvokeAllStartsNothingAfterAFailure(t *testing.T) {
	futOnPools(t, func(t *testing.T, maker futMaker) {
		p := maker(t, 1, executor.WithQueueCapacity(2))
		var ran atomic.Int32
		fns := slices.Repeat([]func(context.Context) (int, error){func(context.Context) (int, error) {
			ran.Add(1)
			time.Sleep(time.Second)
			return 0, errFut
		}}, 10)
		_, err := executor.InvokeAll(bg, p, fns...)
		require.ErrorIs(t, err, errFut)
		require.NoError(t, p.Close())
		require.EqualValues(t, 1, ran.Load())
	})
}

func TestInvokeAllRefusesANilTask(t *testing.T) {
	futOnAll(t, func(t *testing.T, exec executor.Executor) {
		_, err := executor.InvokeAll(bg, exec, returnOne, nil)
		require.ErrorContains(t, err, "nil task")
	})
}

func TestInvokeAllOutOfTimeEndsTheTaskThatStillRuns(t *testing.T) {
	futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		start, ended := time.Now(), make(chan struct{})
		values, err := executor.InvokeAll(ctx, exec, returnOne, func(ctx context.Context) (int, error) {
			<-ctx.Done()
			close(ended)
			return 0, ctx.Err()
		}, returnOne)
		<-ended
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Nil(t, values)
		require.Equal(t, time.Second, time.Since(start))
	})
}

func TestInvokeAnyJoinsAllErrors(t *testing.T) {
	futOnAll(t, func(t *testing.T, exec executor.Executor) {
		other := errors.New("other")
		_, err := executor.InvokeAny(bg, exec, futAfter(2, 0, errFut), futAfter(1, 0, other))
		require.ErrorIs(t, err, errFut)
		require.ErrorIs(t, err, other)
		require.EqualError(t, err, "input 0: the task failed\ninput 1: other")
	})
}

// futFanOuts each run three tasks, and return the first error.
var futFanOuts = map[string]func(context.Context, executor.Executor) error{
	"Submit": func(ctx context.Context, exec executor.Executor) error {
		submit := func() *executor.Future[int] { return executor.Submit(ctx, exec, returnOne) }
		return futErr(executor.All(submit(), submit(), submit()))
	},
	"InvokeAll": func(ctx context.Context, exec executor.Executor) error {
		_, err := executor.InvokeAll(ctx, exec, returnOne, returnOne, returnOne)
		return err
	},
	"InvokeAny": func(ctx context.Context, exec executor.Executor) error {
		_, err := executor.InvokeAny(ctx, exec, returnOne, returnOne, returnOne)
		return err
	},
	"Group": func(ctx context.Context, exec executor.Executor) error {
		g := executor.NewGroup(ctx, exec)
		for range 3 {
			g.Go(nop)
		}
		return g.Wait()
	},
	"Map": func(ctx context.Context, exec executor.Executor) error {
		for _, err := range executor.Map(ctx, exec, futCount(3), futIncrement) {
			if err != nil {
				return err
			}
		}
		return nil
	},
	"Keyed": func(ctx context.Context, exec executor.Executor) error {
		_, err := executor.InvokeAll(ctx, executor.NewKeyed[int](exec, 1).For(0), returnOne, returnOne)
		return err
	},
}

func TestInvokeAndTheOtherFanOutsOnAFullPool(t *testing.T) {
	for name, fanOut := range futFanOuts {
		t.Run(name, func(t *testing.T) {
			futOnPools(t, func(t *testing.T, maker futMaker) {
				for _, c := range []struct {
					policy executor.Policy
					queued int
					want   error
					takes  time.Duration
				}{
					{executor.Abort, 4, executor.ErrRejected, 0},
					{executor.Discard, 4, executor.ErrDiscarded, 0},
					{executor.CallerRuns, 4, nil, 0},
					{executor.Block, 4, context.DeadlineExceeded, 100 * time.Millisecond},
					{executor.Abort, 0, context.DeadlineExceeded, 100 * time.Millisecond},
				} {
					p := maker(t, 1, executor.WithQueueCapacity(4), executor.WithRejectionHandler(c.policy))
					futOccupy(t, p, 1+c.queued)
					start := time.Now()
					ctx, cancel := context.WithTimeout(bg, 100*time.Millisecond)
					require.ErrorIs(t, fanOut(ctx, p), c.want, c.policy)
					require.Equal(t, c.takes, time.Since(start), c.policy)
					synctest.Wait()
					if name != "Keyed" { // a key's current task keeps its place
						require.Equal(t, c.queued, p.Stats().Queued, "%v: nothing is left behind", c.policy)
					}
					cancel()
				}
			})
		})
	}
}

func TestAsCompleted(t *testing.T) {
	type result = executor.Result[int]
	futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
		futures := []*executor.Future[int]{
			executor.Submit(bg, exec, futAfter(time.Hour, 9, nil)),
			executor.Submit(bg, exec, futAfter(2*time.Second, 0, errFut)),
			executor.Submit(bg, exec, futAfter(time.Second, 1, nil)),
			futResolved(4, nil),
		}
		for range executor.AsCompleted(bg, futures...) {
			break
		}
		ctx, cancel := context.WithTimeout(bg, time.Minute)
		defer cancel()
		require.Equal(t, []result{
			{Index: 3, Value: 4}, {Index: 2, Value: 1}, {Index: 1, Err: errFut}, {Index: 0, Err: context.DeadlineExceeded},
		}, slices.Collect(executor.AsCompleted(ctx, futures...)))
		require.Equal(t, 9, futValue(t, futures[0]), "neither the break nor the deadline cancelled it")
		require.ErrorContains(t, slices.Collect(executor.AsCompleted[int](bg, nil))[0].Err, "nil future")
	})
}
