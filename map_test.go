package executor_test

import (
	"context"
	"iter"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func futCount(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

func TestMapKeepsTheOrderAndGoesOnAfterFailures(t *testing.T) {
	futOnAll(t, func(t *testing.T, exec executor.Executor) {
		results := executor.Map(bg, exec, futCount(200), func(_ context.Context, i int) (int, error) {
			time.Sleep(time.Duration(i * 37 % 11))
			switch i {
			case 50:
				return 0, errFut
			case 60:
				panic("boom")
			}
			return -i, nil
		})
		for range 2 { // each loop starts afresh
			i := 0
			for value, err := range results {
				switch i {
				case 50:
					require.Equal(t, &executor.InputError{Index: 50, Err: errFut}, err)
				case 60:
					require.ErrorAs(t, err, new(*executor.PanicError))
				default:
					require.NoError(t, err)
					require.Equal(t, -i, value)
				}
				i++
			}
			require.Equal(t, 200, i)
		}
	})
}

func TestMapIsLazyAndReadsAheadOnlySoFar(t *testing.T) {
	futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
		read, yielded, furthest := 0, 0, 0
		inputs := func(yield func(int) bool) {
			for read++; yield(read); read++ {
				furthest = max(furthest, read-yielded)
			}
		}
		results := executor.MapN(bg, exec, 5, inputs, func(ctx context.Context, i int) (int, error) {
			return futAfter(time.Second, i, nil)(ctx)
		})
		synctest.Wait()
		require.Zero(t, read)
		for _, err := range results {
			require.NoError(t, err)
			require.LessOrEqual(t, read-yielded, 5)
			if yielded++; yielded == 100 {
				break
			}
		}
		require.Equal(t, 4, furthest, "the window is used")
	})
}

func TestMapTakesConstantMemory(t *testing.T) {
	p := managed(t, executor.NewFixed(4))
	before := liveHeap()
	for n, err := range executor.Map(t.Context(), p, futCount(math.MaxInt), futIncrement) {
		if err != nil || n == 50_000 {
			require.NoError(t, err)
			require.Less(t, liveHeap()-before, int64(500<<10))
			break
		}
	}
}

func TestMapCancelsTheRest(t *testing.T) {
	for _, how := range []string{"break", "panic", "context"} {
		t.Run(how, func(t *testing.T) {
			futOnConcurrent(t, func(t *testing.T, exec executor.Executor) {
				ctx, cancel := context.WithCancel(bg)
				defer cancel()
				var running atomic.Int32
				var errs []error
				loop := func() {
					for _, err := range executor.Map(ctx, exec, futCount(math.MaxInt), func(ctx context.Context, i int) (int, error) {
						running.Add(1)
						defer running.Add(-1)
						return futAfter(time.Second+time.Duration(i)*time.Hour, i, nil)(ctx)
					}) {
						switch errs = append(errs, err); how {
						case "break":
							return
						case "panic":
							panic("in the loop")
						}
						cancel()
					}
				}
				if how == "panic" {
					require.Panics(t, loop)
				} else {
					loop()
				}
				if how == "context" {
					require.Equal(t, []error{nil, context.Canceled}, errs)
				}
				synctest.Wait()
				require.Zero(t, running.Load())
				if p, ok := exec.(anyPool); ok {
					require.Zero(t, p.Stats().Queued)
				}
			})
		})
	}
}

func TestMapNeverOverfillsAnIdleAbortPool(t *testing.T) {
	for name, queue := range map[string]executor.BlockingQueue{
		"no queue": executor.NewSynchronousQueue(), "short queue": executor.NewLinkedQueue(3),
	} {
		runInBubble(t, name, func(t *testing.T) {
			p := newPool(t, 2, 3, executor.WithQueue(queue))
			loop := func(ctx context.Context) (int, error) {
				for _, err := range executor.Map(ctx, p, futCount(200), func(ctx context.Context, i int) (int, error) {
					return futAfter(time.Duration(1+i%3), i, nil)(ctx)
				}) {
					if err != nil {
						return 0, err
					}
				}
				return 0, nil
			}
			_, err := loop(bg)
			require.NoError(t, err)
			require.NoError(t, futErr(executor.Submit(bg, p, loop)), "from one of its own tasks")
		})
	}
}
