package configfile_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/configfile"
)

func TestAFileMeansTheSameHoweverItIsReached(t *testing.T) {
	files := []string{
		"{}", "{a: {}}", "{a: {core-size: 3}}", "{a: {max-size: 9}, b: {queue: synchronous}}",
		"{a: {core-size: 0, max-size: 4, keep-alive-time: 0, policy: block}, c: {core-size: 40}}",
		"{a: {core-timeout: true, eager-growth: true, queue: linked, queue-capacity: unbounded}}",
		"{b: {queue: synchronous, queue-capacity: 0, keep-alive-time: 5m}, c: {policy: discard, queue-capacity: 5}}",
		"{timers: {max-size: 5, catch-up: true}, forks: {core-size: 1, queue-capacity: 10}, a: {max-size: 1}}",
	}
	for _, defaults := range [][]executor.Option{nil, {executor.WithSize(2, 16), executor.WithKeepAlive(0), executor.WithRejectionHandler(executor.CallerRuns)}} {
		open := func(text string) fixture {
			return load(t, "pools: "+text, withOptions(defaults...),
				configfile.WithPool(executor.NewScheduled(2, executor.WithName("timers"))),
				configfile.WithPool(executor.NewWorkStealing(3, executor.WithName("forks"))))
		}
		if defaults != nil {
			files[5] = "{a: {core-timeout: true, keep-alive-time: 1}}"
		}
		for _, last := range files {
			fresh, edited := open(last), open(files[0])
			for _, first := range files {
				for _, between := range []string{first, "{}"} {
					for _, text := range []string{first, between, last} {
						require.NoError(t, edited.edit("pools: "+text))
					}
					require.Equal(t, fresh.configs(), edited.configs(), "%s, then %s, then %s", first, between, last)
				}
			}
		}
	}
}

func TestOneSizeAlone(t *testing.T) {
	n := runtime.GOMAXPROCS(0)
	elastic := []executor.Option{executor.WithSize(4, 16)}
	for _, c := range []struct {
		code    []executor.Option
		section string
		want    [2]int
	}{
		{nil, "", [2]int{n, n}},
		{nil, "core-size: 1", [2]int{1, 1}},
		{nil, "max-size: 500", [2]int{500, 500}},
		{elastic, "", [2]int{4, 16}},
		{elastic, "core-size: 0", [2]int{0, 16}},
		{elastic, "core-size: 32", [2]int{32, 32}},
		{elastic, "max-size: 32", [2]int{4, 32}},
		{elastic, "max-size: 2", [2]int{2, 2}},
	} {
		assert.Equal(t, c.want, sizes(load(t, "pools: {p: {"+c.section+"}}", withOptions(c.code...)).pool("p")), c.section)
	}
}

func TestARemovedPoolLosesNothing(t *testing.T) {
	f := load(t, "pools: {p: {max-size: 1}}")
	pool, gate := f.pool("p"), make(chan struct{})
	wait := func(context.Context) error { <-gate; return nil }
	for range 3 {
		require.NoError(t, pool.Go(t.Context(), wait))
	}
	require.NoError(t, f.edit("pools: {}"))
	_, listed := f.Pool("p")
	assert.False(t, listed)
	assert.Empty(t, f.Pools())
	assert.True(t, *pool.Config().CoreTimeout, "its workers leave when idle")
	assert.NoError(t, pool.Go(t.Context(), wait))

	close(gate)
	require.NoError(t, f.Close())
	assert.EqualValues(t, 4, pool.Stats().Completed)
	assert.Equal(t, executor.Terminated, pool.Stats().State)
}

func TestLiveChangesSurviveUnrelatedEdits(t *testing.T) {
	f := load(t, "pools: {a: {max-size: 2}, b: {max-size: 2}}")
	a := f.pool("a")
	require.NoError(t, a.Reconfigure(executor.WithSize(5, 5), executor.WithQueueCapacity(7)))
	require.NoError(t, f.edit("# a comment\npools: {b: {max-size: 3}, a: {max-size: 2}}"))
	assert.Equal(t, [2]int{5, 5}, sizes(a))

	require.NoError(t, f.edit("pools: {a: {max-size: 2, policy: block}}"))
	assert.Equal(t, [2]int{2, 2}, sizes(a), "an edited section is applied whole")
	assert.Equal(t, 7, a.Stats().QueueCapacity, "the file never set this")
}

func TestAPoolKeepsItsQueue(t *testing.T) {
	f := load(t, "pools: {a: {}, b: {queue: synchronous}}")
	before := f.configs()
	assert.ErrorContains(t, f.edit("pools:\n a:\n  queue: synchronous"), `:3: pool "a": key "queue": a pool keeps its linked queue`)
	assert.ErrorContains(t, f.edit("pools:\n b: {}"), `:2: pool "b": key "queue": a pool keeps its synchronous queue`)
	assert.Equal(t, before, f.configs())
}

func TestOptionsFromCode(t *testing.T) {
	var hooked atomic.Int32
	failures := make(chan error, 1)
	f := load(t, "pools: {p: {max-size: 1, queue-capacity: 3}}",
		withOptions(executor.WithErrorHandler(func(_ context.Context, err error) { failures <- err })),
		configfile.WithPoolOptions(func(string) []executor.Option {
			return []executor.Option{
				executor.WithName("overridden"),
				executor.WithQueue(executor.NewPriorityQueue(10, func(_, _ executor.Item) int { return 0 })),
				executor.WithRejectionHandler(executor.Retry(1, time.Millisecond, executor.Abort)),
				executor.WithHooks(executor.Hooks{After: func(context.Context, executor.TaskInfo, error) { hooked.Add(1) }}),
			}
		}))
	policy := f.pool("p").Stats().Policy
	require.NoError(t, f.edit("pools: {p: {max-size: 2}}"))
	assert.ErrorContains(t, f.edit("pools: {p: {policy: abort}}"), "handler of its own")

	s := f.pool("p").Stats()
	assert.Equal(t, []string{"p", "priority", policy}, []string{s.Name, s.Queue, s.Policy})
	assert.Equal(t, 10, s.QueueCapacity)
	require.NoError(t, f.pool("p").Go(t.Context(), func(context.Context) error { return assert.AnError }))
	assert.ErrorIs(t, <-failures, assert.AnError)
	assert.EqualValues(t, 1, hooked.Load())
}

func TestPoolsFromCode(t *testing.T) {
	timers, single := executor.NewScheduled(2, executor.WithName("timers")), executor.NewSingle(executor.WithName("single"))
	f := load(t, "pools: {timers: {max-size: 4}, a: {}}", configfile.WithPool(timers), configfile.WithPool(single))
	assert.Equal(t, []executor.Managed{f.pool("a"), single, timers}, f.Pools())
	assert.Equal(t, [2]int{4, 4}, sizes(timers))
	assert.ErrorContains(t, f.edit("pools: {single: {max-size: 2}}"), "cannot be resized")
	require.NoError(t, f.edit("pools: {}"))
	assert.Equal(t, [2]int{2, 2}, sizes(timers))
	require.NoError(t, f.Close())
	assert.Equal(t, executor.Running, timers.Stats().State)
}

// fickle passes validation, and then refuses.
type fickle struct{ executor.Managed }

func (fickle) Reconfigure(...executor.Option) error { return assert.AnError }

func TestALateRefusalIsRolledBack(t *testing.T) {
	f := load(t, "pools: {a: {max-size: 2}}", configfile.WithPool(fickle{executor.NewFixed(1, executor.WithName("z"))}))
	before := f.configs()
	require.ErrorIs(t, f.edit("pools: {a: {max-size: 9, policy: block}, b: {}, z: {max-size: 2}}"), assert.AnError)
	assert.Equal(t, before, f.configs())
}

func TestChangesAreLogged(t *testing.T) {
	var log bytes.Buffer
	f := load(t, "pools: {a: {core-size: 1, max-size: 2}, b: {}}", configfile.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	require.NoError(t, f.Reload())
	assert.Empty(t, log.String())
	require.NoError(t, f.edit("pools: {a: {core-size: 1, max-size: 3, keep-alive-time: 5}, c: {max-size: 4}}"))
	assert.Contains(t, log.String(), "pool=a old.max-size=2 old.keep-alive-time=1m0s new.max-size=3 new.keep-alive-time=5s\n")
	assert.Regexp(t, `pool added.* pool=c new.core-size=4 `, log.String())
	assert.Regexp(t, `WARN.*pool removed.* pool=b\n`, log.String())
}

func TestReloadsUnderLoadLoseNoTask(t *testing.T) {
	f := load(t, "pools: {p: {policy: block}}")
	pool := f.pool("p")
	var accepted, ran atomic.Uint64
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			for ctx.Err() == nil {
				f.Pools()
				if err := pool.Go(ctx, func(context.Context) error { ran.Add(1); return nil }); err == nil {
					accepted.Add(1)
				} else {
					assert.ErrorIs(t, err, context.Canceled)
				}
				runtime.Gosched()
			}
		})
	}
	for i := range 300 {
		text := fmt.Sprintf("pools: {p: {policy: block, core-size: %d, max-size: %d, queue-capacity: %d}}", i%3, 3+i%5, 1+i%7)
		if i%10 == 0 {
			text = "pools: {}"
		}
		require.NoError(t, f.edit(text))
		runtime.Gosched()
	}
	stop()
	wg.Wait()
	require.NoError(t, f.Close())
	assert.Positive(t, accepted.Load())
	assert.Equal(t, accepted.Load(), ran.Load())
}

func TestShutdown(t *testing.T) {
	f := load(t, "pools: {a: {max-size: 1}, b: {}}")
	started := make(chan struct{}, 2)
	for range 2 {
		require.NoError(t, f.pool("a").Go(t.Context(), func(ctx context.Context) error {
			started <- struct{}{}
			<-ctx.Done()
			return nil
		}))
	}
	<-started
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, f.Shutdown(ended), context.Canceled)
	assert.NotEqual(t, executor.Running, f.pool("b").Stats().State, "a slow pool does not keep the others open")
	assert.ErrorIs(t, f.edit("pools: {c: {}}"), executor.ErrShutdown)
	assert.Len(t, f.ShutdownNow(), 1)
}

func TestBadOptions(t *testing.T) {
	path := tempFile(t, clean)
	for says, opts := range map[string][]configfile.Option{
		"option 1 is nil":            {nil},
		"pool 1 is nil":              {configfile.WithPool((*executor.Pool)(nil))},
		`two pools are named "pool"`: {configfile.WithPool(executor.NewSingle()), configfile.WithPool(executor.NewCached())},
		"must be above zero":         {configfile.WithSettleTime(0)},
		`"error-handler": must not`:  {withOptions(executor.WithErrorHandler(nil))},
	} {
		_, err := configfile.Load(path, opts...)
		assert.ErrorContains(t, err, says)
	}
}

func TestShutdownTwiceWithAnEndedContext(t *testing.T) {
	f := load(t, clean)
	require.NoError(t, f.Close())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 20 {
		require.NoError(t, f.Shutdown(ended))
	}
}
