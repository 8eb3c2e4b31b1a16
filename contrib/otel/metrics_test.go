package executorotel_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ignoreFailures = executor.WithErrorHandler(func(context.Context, error) {})

func sleep(d time.Duration, err error) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return err }
}

// collect returns each number by its metric's name and type, and its attributes' values.
func collect(t *testing.T, reader sdkmetric.Reader) (map[string]float64, map[string]metricdata.HistogramDataPoint[float64]) {
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &data))
	numbers, histograms := map[string]float64{}, map[string]metricdata.HistogramDataPoint[float64]{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			assert.NotEmpty(t, m.Unit, m.Name)
			key := func(kind string, attrs attribute.Set) string {
				key := kind + " " + m.Name
				for _, attr := range attrs.ToSlice() {
					key += " " + attr.Value.AsString()
				}
				return key
			}
			switch d := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range d.DataPoints {
					numbers[key(map[bool]string{true: "counter", false: "level"}[d.IsMonotonic], p.Attributes)] = float64(p.Value)
				}
			case metricdata.Gauge[float64]:
				for _, p := range d.DataPoints {
					numbers[key("gauge", p.Attributes)] = p.Value
				}
			case metricdata.Histogram[float64]:
				for _, p := range d.DataPoints {
					histograms[key(m.Unit, p.Attributes)] = p
				}
			}
		}
	}
	return numbers, histograms
}

func observe(t *testing.T, pools *[]executor.Managed) (sdkmetric.Reader, func() error) {
	list := func() []executor.Managed { return *pools }
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(executorotel.NewProducer(list)))
	registration, err := executorotel.RegisterMetrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), list)
	require.NoError(t, err)
	return reader, registration.Unregister
}

type fixedStats struct {
	executor.Managed
	stats executor.Stats
}

func (f fixedStats) Stats() executor.Stats { return f.stats }

func TestEachInstrumentHasItsOwnField(t *testing.T) {
	reader, _ := observe(t, &[]executor.Managed{fixedStats{stats: executor.Stats{
		Name: "p", Kind: "work-stealing", Workers: 3, ActiveWorkers: 1, CoreWorkers: 3, MaxWorkers: 4, Queued: 5, QueueCapacity: 6,
		Blocked: 7, Forked: 8, Submitted: 9, Completed: 10, Failed: 11, CallerRan: 12, Rejected: 13, Discarded: 14, Saturated: 15,
		Utilization: 0.25, QueueUsage: 0.5, LongestRunning: 1500 * time.Millisecond,
	}}})
	numbers, _ := collect(t, reader)
	assert.Equal(t, map[string]float64{
		"level executor.worker.count p active": 1, "level executor.worker.count p idle": 2,
		"level executor.worker.core p": 3, "level executor.worker.limit p": 4,
		"level executor.queue.usage p": 5, "level executor.queue.limit p": 6,
		"level executor.task.blocked p": 7, "level executor.task.forked p": 8,
		"counter executor.task.submitted p": 9, "counter executor.task.completed p": 10,
		"counter executor.task.failed p": 11, "counter executor.task.caller_ran p": 12,
		"counter executor.task.rejected p": 13, "counter executor.task.discarded p": 14,
		"counter executor.pool.saturations p": 15, "gauge executor.worker.utilization p": 0.25,
		"gauge executor.queue.utilization p": 0.5, "gauge executor.task.longest_running p": 1.5,
	}, numbers)
}

func TestHistograms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := executor.NewSingle(ignoreFailures)
		reader, _ := observe(t, &[]executor.Managed{pool})
		require.NoError(t, pool.Go(t.Context(), sleep(time.Second, errors.New("failed"))))
		require.NoError(t, pool.Go(t.Context(), sleep(time.Hour, nil)))
		require.NoError(t, pool.Close())

		numbers, histograms := collect(t, reader)
		assert.EqualValues(t, 1, numbers["counter executor.task.failed pool"])
		run, wait := histograms["s executor.task.duration pool"], histograms["s executor.task.wait_time pool"]
		require.Len(t, run.BucketCounts, len(run.Bounds)+1)
		assert.EqualValues(t, 2, run.Count)
		assert.EqualValues(t, 3601, run.Sum)
		assert.EqualValues(t, 1, run.BucketCounts[slices.Index(run.Bounds, 1)])
		assert.EqualValues(t, 1, run.BucketCounts[len(run.Bounds)])
		assert.EqualValues(t, 1, wait.Sum)
		assert.Equal(t, 3601*time.Second, run.Time.Sub(run.StartTime))
	})
}

func TestOddAndChangingPools(t *testing.T) {
	pools := []executor.Managed{
		executor.NewFixed(1, executor.WithQueueCapacity(executor.Unbounded)), executor.NewFixed(2), nil,
		executor.NewScheduled(3, executor.WithName("caf\xe9")),
	}
	reader, unregister := observe(t, &pools)
	numbers, histograms := collect(t, reader)
	assert.Subset(t, numbers, map[string]float64{
		"level executor.worker.limit pool": 1, "level executor.worker.limit pool#2": 2, `counter executor.task.missed caf\xe9`: 0,
	})
	assert.NotContains(t, numbers, "level executor.queue.limit pool")
	assert.Len(t, histograms, 6)

	pools = pools[:1]
	numbers, histograms = collect(t, reader)
	assert.NotContains(t, numbers, "level executor.worker.limit pool#2")
	assert.Len(t, histograms, 2)

	require.NoError(t, unregister())
	numbers, _ = collect(t, reader)
	assert.Empty(t, numbers)
}

func TestNilArguments(t *testing.T) {
	_, err := executorotel.RegisterMetrics(nil, nil)
	require.ErrorContains(t, err, "lists the pools is nil")
	assert.PanicsWithError(t, err.Error(), func() { executorotel.NewProducer(nil) })

	registration, err := executorotel.RegisterMetrics(nil, func() []executor.Managed { return nil })
	require.NoError(t, err)
	assert.NoError(t, registration.Unregister())
}
