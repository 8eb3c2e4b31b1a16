package executorotel

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/internal/census"
)

// NewProducer returns the pools' histograms of queue wait and run time, for [sdkmetric.WithProducer].
// They cannot come from [RegisterMetrics], because OpenTelemetry has no instrument that observes a
// histogram. They are always cumulative. It panics if pools is nil.
func NewProducer(pools func() []executor.Managed) sdkmetric.Producer {
	if pools == nil {
		panic(errNilPools)
	}
	p := &producer{pools: pools, start: time.Now()}
	for _, bound := range executor.HistogramBounds() {
		p.bounds = append(p.bounds, float64(bound)/float64(time.Second))
	}
	return p
}

type producer struct {
	pools  func() []executor.Managed
	start  time.Time
	bounds []float64
}

func (p *producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	readings, now := census.Take(p.pools()), time.Now()
	if len(readings) == 0 {
		return nil, nil
	}
	histogram := func(name, description string, of func(*executor.Stats) *executor.Histogram) metricdata.Metrics {
		data := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality}
		for i := range readings {
			h := of(&readings[i])
			data.DataPoints = append(data.DataPoints, metricdata.HistogramDataPoint[float64]{
				Attributes: attribute.NewSet(poolNameKey.String(readings[i].Name)), StartTime: p.start, Time: now,
				Count: h.Count, Sum: h.Seconds, Bounds: slices.Clone(p.bounds), BucketCounts: h.Buckets[:],
			})
		}
		return metricdata.Metrics{Name: name, Description: description, Unit: "s", Data: data}
	}
	return []metricdata.ScopeMetrics{{
		Scope: instrumentation.Scope{Name: scopeName},
		Metrics: []metricdata.Metrics{
			histogram("executor.task.wait_time", "Time from a task's acceptance, or from its falling due, to its start.",
				func(s *executor.Stats) *executor.Histogram { return &s.QueueWait }),
			histogram("executor.task.duration", "Time from a task's start to its end.",
				func(s *executor.Stats) *executor.Histogram { return &s.RunTime }),
		},
	}}, nil
}
