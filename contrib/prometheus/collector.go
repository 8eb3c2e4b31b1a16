// Package executorprom exports pools to Prometheus.
//
// Its Collector reads each pool's Stats when it is scraped, so it adds nothing to the cost of a task. Every
// series has the label pool. Alert rules for them are in alerts.yml, beside this package's source.
package executorprom

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/internal/census"
)

// A Collector is a [prometheus.Collector] for a set of pools.
type Collector struct {
	pools   func() []executor.Managed
	buckets []bucket
}

// A bucket is one of those that are exported.
type bucket struct {
	seconds float64
	last    int // the last index of executor.Histogram's Buckets that it counts
}

// An Option is an optional argument of [NewCollector].
type Option func(*Collector)

// WithBuckets sets the upper bounds of both histograms' buckets. Each must be one of
// [executor.HistogramBounds], or NewCollector panics. The default is 100 µs, then 1 and 3 times each power
// of ten from 1 ms to 100 s.
func WithBuckets(bounds ...time.Duration) Option {
	return func(c *Collector) {
		known := executor.HistogramBounds()
		c.buckets = nil
		for _, bound := range slices.Compact(slices.Sorted(slices.Values(bounds))) {
			i := slices.Index(known, bound)
			if i < 0 {
				panic(fmt.Errorf("executorprom: pools have no bucket that ends at %v; theirs end at %v", bound, known))
			}
			c.buckets = append(c.buckets, bucket{seconds: float64(bound) / float64(time.Second), last: i})
		}
	}
}

// NewCollector returns a collector that calls pools at each scrape, perhaps from several goroutines at
// once. It panics if pools is nil.
//
// Give each pool a name of its own. Otherwise the second of a name is labelled "name#2", and so on, in the
// order in which pools returns them. A name that is not UTF-8 is escaped as in Go source.
func NewCollector(pools func() []executor.Managed, opts ...Option) *Collector {
	if pools == nil {
		panic("executorprom: the function that lists the pools is nil")
	}
	const ms, s = time.Millisecond, time.Second
	c := &Collector{pools: pools}
	WithBuckets(ms/10, ms, 3*ms, 10*ms, 30*ms, 100*ms, 300*ms, s, 3*s, 10*s, 30*s, 100*s)(c)
	for _, opt := range opts {
		opt(c)
	}
	return c
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	ch <- infoDesc
	ch <- queueWaitDesc
	ch <- runTimeDesc
	for _, m := range gauges {
		ch <- m.desc
	}
	for _, m := range counters {
		ch <- m.desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	readings := census.Take(c.pools())
	for i := range readings {
		s := &readings[i]
		ch <- prometheus.MustNewConstMetric(infoDesc, prometheus.GaugeValue, 1, s.Name, s.Kind, s.State.String(), s.Queue, s.Policy)
		// The registry only reads labels, so a pool's series share them. Wrappers append, hence no spare room.
		labels := slices.Clip(prometheus.MakeLabelPairs(queueWaitDesc, []string{s.Name}))
		samples := make([]sample, 0, len(gauges)+len(counters))
		for _, m := range gauges {
			samples = append(samples, sample{desc: m.desc, labels: labels, value: m.read(s)})
		}
		for _, m := range counters {
			samples = append(samples, sample{desc: m.desc, labels: labels, value: float64(m.read(s)), counter: true})
		}
		for i := range samples {
			ch <- &samples[i]
		}
		ch <- &histogram{queueWaitDesc, labels, &s.QueueWait, c.buckets}
		ch <- &histogram{runTimeDesc, labels, &s.RunTime, c.buckets}
	}
}

// A sample is a gauge or a counter. The library's constant metrics would do, but they build the labels
// anew for each series.
type sample struct {
	desc    *prometheus.Desc
	labels  []*dto.LabelPair
	value   float64
	counter bool
}

func (s *sample) Desc() *prometheus.Desc { return s.desc }

func (s *sample) Write(out *dto.Metric) error {
	if out.Label = s.labels; s.counter {
		out.Counter = &dto.Counter{Value: &s.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &s.value}
	}
	return nil
}

type histogram struct {
	desc    *prometheus.Desc
	labels  []*dto.LabelPair
	source  *executor.Histogram
	buckets []bucket
}

func (h *histogram) Desc() *prometheus.Desc { return h.desc }

func (h *histogram) Write(out *dto.Metric) error {
	cells := make([]struct {
		bucket dto.Bucket
		bound  float64
		count  uint64
	}, len(h.buckets))
	buckets := make([]*dto.Bucket, len(cells))
	var total uint64
	next := 0
	for i, b := range h.buckets {
		for ; next <= b.last; next++ {
			total += h.source.Buckets[next]
		}
		cell := &cells[i]
		cell.bound, cell.count = b.seconds, total
		cell.bucket.UpperBound, cell.bucket.CumulativeCount = &cell.bound, &cell.count
		buckets[i] = &cell.bucket
	}
	out.Label = h.labels
	out.Histogram = &dto.Histogram{SampleCount: &h.source.Count, SampleSum: &h.source.Seconds, Bucket: buckets}
	return nil
}
