package autosize_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/autosize"
	"github.com/executor/executor/autosize/internal/load"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

var wide = autosize.Limits{Min: 1, Max: 5000}

func newFixed(n int) *executor.Pool { return executor.NewFixed(n, executor.WithQueueCapacity(1024)) }

// runSized puts a pool under the loads while autosize runs it.
func runSized(tb testing.TB, pool *executor.Pool, phases ...load.Phase) load.Trace {
	sizer := autosize.Sizer{Limits: wide, Logger: slog.New(slog.DiscardHandler)}
	if testing.Verbose() {
		sizer.Logger = slog.New(slog.NewTextHandler(tb.Output(), nil))
	}
	done := make(chan error)
	go func() { done <- sizer.Run(context.Background(), pool) }()
	trace := load.Run(pool, phases...)
	if err := <-done; err != nil {
		tb.Fatal(err)
	}
	return trace
}

// sizes returns the pool's size in each sample, in order of size.
func sizes(trace load.Trace) (sorted []int) {
	for _, s := range trace {
		sorted = append(sorted, s.Size)
	}
	slices.Sort(sorted)
	return sorted
}

func medianSize(trace load.Trace) int { return sizes(trace)[len(trace)/2] }

// A record is a line of a Sizer's log.
type record struct {
	Level, Msg, Pool, Reason string
	From, To                 int
}

// start runs a sizer until stop is called, which returns its log.
func start(t *testing.T, sizer autosize.Sizer, pool *executor.Pool) (stop func() []record) {
	var out bytes.Buffer
	sizer.Logger = slog.New(slog.NewJSONHandler(&out, nil))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- sizer.Run(ctx, pool) }()
	return func() (records []record) {
		cancel()
		if err := <-done; err != nil {
			require.ErrorIs(t, err, context.Canceled)
		}
		for line := range bytes.Lines(out.Bytes()) {
			var r record
			require.NoError(t, json.Unmarshal(line, &r))
			records = append(records, r)
		}
		return records
	}
}

func lasting(l load.Load, length time.Duration) load.Phase {
	return load.Phase{Load: l, Length: length}
}

// A bubble's clock stands still while tasks compute, so those loads are left to the simulations.
func TestSizesARealPool(t *testing.T) {
	for _, test := range []struct {
		name  string
		loads func() []load.Load
		top   float64 // tasks a second, under the last load
	}{
		{"waiting", func() []load.Load { return []load.Load{load.Waiting(1000, 50*ms)} }, 1000},
		{"8 slots", func() []load.Load { return []load.Load{load.Slots(8, 10*ms)} }, 800},
		{"500 slots", func() []load.Load { return []load.Load{load.Slots(500, 100*ms)} }, 5000},
		{"overloading", func() []load.Load { return []load.Load{load.Overloading(30, 20*ms)} }, 1500},
		{"fewer slots", func() []load.Load { return []load.Load{load.Slots(100, 50*ms), load.Slots(8, 10*ms)} }, 800},
		{"more slots", func() []load.Load { return []load.Load{load.Slots(8, 20*ms), load.Slots(40, 20*ms)} }, 2000},
		{"into overload", func() []load.Load { return []load.Load{load.Waiting(2000, 50*ms), load.Overloading(30, 20*ms)} }, 1500},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				loads, settled := test.loads(), 5*time.Second
				last := loads[len(loads)-1]
				phases := []load.Phase{lasting(last, 10*time.Second)}
				if len(loads) > 1 {
					phases, settled = []load.Phase{lasting(loads[0], 4*time.Second), lasting(last, 15*time.Second)}, 14*time.Second
				}
				trace := runSized(t, newFixed(1), phases...).Between(settled, time.Hour)
				assert.Greater(t, trace.Throughput(), 0.9*test.top)
				assert.LessOrEqual(t, medianSize(trace), 2*last.Hint)
			})
		})
	}
}

func TestSizesEveryKindOfPool(t *testing.T) {
	for name, newPool := range map[string]func() *executor.Pool{
		"cached":        func() *executor.Pool { return executor.NewCached(executor.WithSize(0, 300)) },
		"fast response": func() *executor.Pool { return executor.NewFastResponse(1, 2) },
		"batch":         func() *executor.Pool { return executor.NewBatch(1, 100) },
		"too large":     func() *executor.Pool { return newFixed(300) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				trace := runSized(t, newPool(), lasting(load.Waiting(1000, 30*ms), 10*time.Second)).Between(7*time.Second, time.Hour)
				assert.Greater(t, trace.Throughput(), 900.0)
				assert.LessOrEqual(t, medianSize(trace), 60)
			})
		})
	}
}

func TestFailingFastIsNotThroughput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := executor.NewFixed(1, executor.WithQueueCapacity(1000), executor.WithErrorHandler(func(context.Context, error) {}))
		stop := start(t, autosize.Sizer{Limits: wide}, pool)
		var calls atomic.Int32
		call := func(context.Context) error {
			if calls.Add(1) > 20 {
				calls.Add(-1)
				time.Sleep(5 * ms)
				return errors.New("busy")
			}
			time.Sleep(20 * ms)
			calls.Add(-1)
			return nil
		}
		for began := time.Now(); time.Since(began) < 5*time.Second; {
			require.NoError(t, pool.Go(t.Context(), call))
		}
		stop()
		assert.InDelta(t, 29, pool.Stats().MaxWorkers, 11)
		pool.ShutdownNow()
		require.NoError(t, pool.Close())
	})
}

func TestFreesTasksThatWaitForQueuedOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newFixed(1)
		stop := start(t, autosize.Sizer{Limits: wide}, pool)
		var barrier sync.WaitGroup
		barrier.Add(100)
		for range 100 {
			require.NoError(t, pool.Go(t.Context(), func(context.Context) error { barrier.Done(); barrier.Wait(); return nil }))
		}
		require.NoError(t, pool.Wait(t.Context()))
		for _, r := range stop() {
			assert.Contains(t, r.Reason, "every worker is stuck")
			assert.InDelta(t, r.From+8, r.To, 8)
		}
		require.NoError(t, pool.Close())
	})
}

func TestTasksThatAreNotDueAreNoBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := executor.NewFixed(1, executor.WithQueue(executor.NewDelayQueue(100)))
		stop := start(t, autosize.Sizer{Limits: wide}, pool)
		for range 50 {
			require.NoError(t, pool.Execute(t.Context(), dueAt(time.Now().Add(time.Minute))))
		}
		time.Sleep(30 * time.Second)
		assert.Empty(t, stop())
		assert.Len(t, pool.ShutdownNow(), 50)
		require.NoError(t, pool.Close())
	})
}

type dueAt time.Time

func (dueAt) Run(context.Context) error { return nil }
func (d dueAt) Due() time.Time          { return time.Time(d) }

func TestLogsEachChangeAndShrinksWhenTheLoadStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := executor.NewFixed(2, executor.WithName("calls"), executor.WithQueueCapacity(100))
		stop := start(t, autosize.Sizer{Limits: autosize.Limits{Min: 2, Max: 30}}, pool)
		trace := load.Run(pool, lasting(load.Slots(100, 20*ms), 3*time.Second), lasting(load.Idle(), 3*time.Second))
		records, size := stop(), 2
		for _, r := range records {
			assert.Equal(t, record{"INFO", "autosize: resized", "calls", r.Reason, size, r.To}, r)
			assert.NotEqual(t, r.From, r.To)
			size = r.To
		}
		assert.Contains(t, records[0].Reason, "work is waiting")
		assert.Contains(t, records[len(records)-1].Reason, "workers are idle")
		assert.Equal(t, 30, slices.Max(sizes(trace)))
		assert.Equal(t, 2, size)
		assert.Equal(t, 2, pool.Stats().MaxWorkers)
	})
}

func TestCarriesOnFromAnotherResize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newFixed(5)
		stop := start(t, autosize.Sizer{Limits: autosize.Limits{Min: 5, Max: 10}}, pool)
		for _, size := range [][2]int{{50, 50}, {1, 1}, {5, 9}} {
			time.Sleep(3 * time.Second)
			require.NoError(t, pool.Resize(size[0], size[1]))
		}
		time.Sleep(time.Second)
		var changes [][2]int
		for _, r := range stop() {
			changes = append(changes, [2]int{r.From, r.To})
		}
		assert.Equal(t, [][2]int{{50, 10}, {10, 5}, {1, 5}, {5, 5}}, changes)
		assert.Equal(t, 5, pool.Stats().MaxWorkers)
		require.NoError(t, pool.Close())
	})
}

func TestRecommendsWithoutResizing(t *testing.T) {
	stuck := load.Load{Rate: 10, Task: func() { time.Sleep(time.Hour) }}
	for _, test := range []struct {
		load      load.Load
		size      int
		low, high int
		reason    string
	}{
		{load.Waiting(1000, 50*ms), 400, 50, 80, "the pool keeps up"},
		{load.Waiting(100, 500*ms), 10, 50, 80, "tasks/s arrive and take"},
		{load.Waiting(1000, time.Second), 20, 200, 200, "tasks/s arrive and take"},
		{load.Waiting(math.Inf(1), 50*ms), 10, 20, 20, "worth a try"},
		{stuck, 4, 8, 8, "every worker is stuck"},
		{load.Idle(), 10, 2, 2, "the pool keeps up"},
	} {
		t.Run(test.reason, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool := executor.NewFixed(test.size, executor.WithQueueCapacity(20_000))
				stop := start(t, autosize.Sizer{Limits: autosize.Limits{Min: 2, Max: 200}, RecommendOnly: true}, pool)
				trace := load.Run(pool, lasting(test.load, 10*time.Second))
				assert.Equal(t, []int{test.size}, slices.Compact(sizes(trace)))
				records := stop()
				require.NotEmpty(t, records)
				assert.LessOrEqual(t, len(records), 2, "advice is not repeated")
				last := records[len(records)-1]
				assert.Equal(t, "autosize: recommended", last.Msg)
				assert.Equal(t, test.size, last.From)
				assert.True(t, test.low <= last.To && last.To <= test.high, "recommends %d", last.To)
				assert.Contains(t, last.Reason, test.reason)
			})
		})
	}
}

func TestRunEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		defer log.SetOutput(log.Writer())
		log.SetOutput(&out) // where slog.Default writes

		pool := newFixed(8)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		assert.ErrorIs(t, autosize.Run(ctx, pool, autosize.Limits{Min: 3, Max: math.MaxInt}), context.DeadlineExceeded)
		assert.Contains(t, out.String(), "from=8 to=3")
		assert.ErrorIs(t, autosize.Run(ctx, pool, autosize.Limits{Min: 9, Max: 9}), context.DeadlineExceeded)
		assert.Equal(t, 3, pool.Stats().MaxWorkers)

		time.AfterFunc(time.Second, func() { pool.ShutdownNow() })
		assert.NoError(t, autosize.Run(t.Context(), pool, wide))
		assert.NoError(t, autosize.Run(t.Context(), pool, wide), "on a pool that has stopped")
	})
}

func TestRefusesBadArguments(t *testing.T) {
	pool, single := newFixed(4), executor.NewSingle(executor.WithName("ordered"))
	defer pool.Close()
	defer single.Close()
	for _, test := range []struct {
		ctx    context.Context
		pool   *executor.Pool
		limits autosize.Limits
		want   string
	}{
		{nil, pool, wide, "nil context"},
		{t.Context(), nil, wide, "nil pool"},
		{t.Context(), pool, autosize.Limits{}, "Min must be at least 1, got 0"},
		{t.Context(), pool, autosize.Limits{Min: -1, Max: 5}, "got -1"},
		{t.Context(), pool, autosize.Limits{Min: 6, Max: 5}, "Max 5 is less than Limits.Min 6"},
		{t.Context(), single, wide, `pool "ordered"`},
		{t.Context(), single, autosize.Limits{Min: 1, Max: 1}, `pool "ordered"`},
	} {
		assert.ErrorContains(t, autosize.Run(test.ctx, test.pool, test.limits), test.want)
		assert.ErrorContains(t, autosize.Sizer{Limits: test.limits, RecommendOnly: true}.Run(test.ctx, test.pool), test.want)
	}
	assert.Equal(t, 4, pool.Stats().MaxWorkers)
}
