package executorprom_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func list(pools ...executor.Managed) func() []executor.Managed {
	return func() []executor.Managed { return pools }
}

func collect(pools ...executor.Managed) prometheus.Collector {
	return executorprom.NewCollector(list(pools...))
}

// scrape returns the text that a pedantic registry serves.
func scrape(t *testing.T, c prometheus.Collector) string {
	registry := prometheus.NewPedanticRegistry()
	assert.NoError(t, registry.Register(c))
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	assert.Equal(t, http.StatusOK, response.Code, response.Body)
	return response.Body.String()
}

func assertLines(t *testing.T, exposition, want string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(want)) {
		assert.Contains(t, exposition, "\nexecutor_"+strings.TrimSpace(line)+"\n")
	}
}

func sleep(d time.Duration, err error) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return err }
}

func everyKind(t *testing.T) []executor.Managed {
	plain := executor.NewFixed(1, executor.WithName("unbounded"), executor.WithQueueCapacity(executor.Unbounded))
	require.NoError(t, plain.Go(t.Context(), sleep(0, nil)))
	require.NoError(t, plain.Close())
	return []executor.Managed{
		plain, executor.NewCached(executor.WithName("cached")),
		executor.NewScheduled(1, executor.WithName("timers")), executor.NewWorkStealing(2, executor.WithName("forks")),
	}
}

func TestLint(t *testing.T) {
	problems, err := testutil.CollectAndLint(collect(everyKind(t)...))
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestEveryKindOfPool(t *testing.T) {
	exposition := scrape(t, collect(everyKind(t)...))
	assertLines(t, exposition, `
		pool_info{kind="pool",policy="block",pool="unbounded",queue="linked",state="terminated"} 1
		queue_capacity{pool="unbounded"} +Inf
		queue_capacity{pool="cached"} 0
		missed_ticks_total{pool="timers"} 0
		tasks_forked{pool="forks"} 0`)
	assert.NotContains(t, exposition, `tasks_forked{pool="timers"}`)
}

func TestABusyPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, err := executor.New(1, 1, executor.WithName("p"), executor.WithQueueCapacity(2),
			executor.WithErrorHandler(func(context.Context, error) {}))
		require.NoError(t, err)
		defer pool.Close()
		require.NoError(t, pool.Go(t.Context(), sleep(50*time.Millisecond, nil)))
		require.NoError(t, pool.Go(t.Context(), sleep(950*time.Millisecond, errors.New("failed"))))
		require.NoError(t, pool.Go(t.Context(), sleep(time.Hour, nil)))
		require.ErrorIs(t, pool.Go(t.Context(), sleep(0, nil)), executor.ErrRejected)
		time.Sleep(61 * time.Second)
		assertLines(t, scrape(t, collect(pool)), `
			workers_active{pool="p"} 1
			tasks_submitted_total{pool="p"} 4
			tasks_completed_total{pool="p"} 2
			tasks_failed_total{pool="p"} 1
			tasks_rejected_total{pool="p"} 1
			saturations_total{pool="p"} 1
			longest_running_seconds{pool="p"} 60
			run_seconds_bucket{pool="p",le="0.01"} 0
			run_seconds_bucket{pool="p",le="0.05"} 1
			run_seconds_bucket{pool="p",le="0.2"} 1
			run_seconds_bucket{pool="p",le="1"} 2
			run_seconds_sum{pool="p"} 1
			queue_wait_seconds_bucket{pool="p",le="0.001"} 1
			queue_wait_seconds_count{pool="p"} 3`)

		require.NoError(t, pool.Wait(t.Context()))
		assertLines(t, scrape(t, executorprom.NewCollector(list(pool), executorprom.WithBuckets(time.Second, 15*time.Microsecond, time.Second))), `
			run_seconds_bucket{pool="p",le="1.5e-05"} 0
			run_seconds_bucket{pool="p",le="1"} 2
			run_seconds_bucket{pool="p",le="+Inf"} 3`)
	})
}

type fixedStats struct {
	executor.Managed
	stats executor.Stats
}

func (f fixedStats) Stats() executor.Stats { return f.stats }

func TestEachSeriesHasItsOwnField(t *testing.T) {
	s := executor.Stats{
		Name: "p", Kind: "work-stealing", Workers: 1, ActiveWorkers: 2, CoreWorkers: 3, MaxWorkers: 4, Queued: 6,
		Blocked: 7, Forked: 8, QueueCapacity: 9, Submitted: 10, Completed: 11, Failed: 12, CallerRan: 13, Rejected: 14, Discarded: 15, Saturated: 16,
	}
	assertLines(t, scrape(t, collect(fixedStats{stats: s}, fixedStats{stats: executor.Stats{Name: "s", Kind: "scheduled", MissedTicks: 17}})), `
		workers{pool="p"} 1
		workers_active{pool="p"} 2
		workers_core{pool="p"} 3
		workers_max{pool="p"} 4
		tasks_queued{pool="p"} 6
		tasks_blocked{pool="p"} 7
		tasks_forked{pool="p"} 8
		queue_capacity{pool="p"} 9
		tasks_submitted_total{pool="p"} 10
		tasks_completed_total{pool="p"} 11
		tasks_failed_total{pool="p"} 12
		tasks_caller_ran_total{pool="p"} 13
		tasks_rejected_total{pool="p"} 14
		tasks_discarded_total{pool="p"} 15
		saturations_total{pool="p"} 16
		missed_ticks_total{pool="s"} 17`)
}

func TestOddNames(t *testing.T) {
	pools := []executor.Managed{nil, fixedStats{stats: executor.Stats{Name: "policy", Policy: "\xff"}}}
	for _, name := range []string{"pool", "pool", "caf\xe9", "a\"} 1\nb\\", "池"} {
		pools = append(pools, executor.NewSingle(executor.WithName(name)))
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(scrape(t, collect(pools...))))
	require.NoError(t, err)
	var names []string
	for _, m := range families["executor_workers"].GetMetric() {
		names = append(names, m.GetLabel()[0].GetValue())
	}
	assert.ElementsMatch(t, []string{"policy", "pool", "pool#2", `caf\xe9`, "a\"} 1\nb\\", "池"}, names)
}

func TestThePoolsMayChange(t *testing.T) {
	var pools []executor.Managed
	c := executorprom.NewCollector(func() []executor.Managed { return pools })
	assert.Empty(t, scrape(t, c))
	pools = append(pools, executor.NewSingle())
	assertLines(t, scrape(t, c), `workers_max{pool="pool"} 1`)
}

func TestWrappedScrapesUnderLoad(t *testing.T) {
	pool := executor.NewFixed(2)
	defer pool.Close()
	c := prometheus.WrapCollectorWith(prometheus.Labels{"app": "shop"}, collect(pool))
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 20 {
				assert.NoError(t, pool.Go(t.Context(), sleep(0, nil)))
				assertLines(t, scrape(t, c), `workers_max{app="shop",pool="pool"} 2`)
			}
		})
	}
	wg.Wait()
}

func TestBadArguments(t *testing.T) {
	assert.PanicsWithValue(t, "executorprom: the function that lists the pools is nil", func() { executorprom.NewCollector(nil) })
	defer func() { assert.ErrorContains(t, recover().(error), "no bucket that ends at 250ms") }()
	executorprom.NewCollector(list(), executorprom.WithBuckets(250*time.Millisecond))
}
