// Package executorprom exports pools to Prometheus.
//
// Its Collector reads each pool's Stats when it is scraped, so it adds nothing to the cost of a task. Every
// series has the label pool. Alert rules for them are in alerts.yml, beside this package's source.
package executorprom

import (
	"fmt"
	"slices"
	"strings"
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
// [executor.HistogramBounds], or NewCollector panics. The default is 1, 10, 50 and 200 ms, 1 s and
// 10 s. Each bound adds two series to every pool.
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
	WithBuckets(ms, 10*ms, 50*ms, 200*ms, s, 10*s)(c)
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
	for _, m := range scalars {
		ch <- m.desc
	}
}

// Collect implements [prometheus.Collector].
//
// The registry sorts each metric's series and then encodes them one after another. Both go much faster
// when the series arrive in that order, and lie in that order in memory.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	readings := census.Take(c.pools())
	pools := make([]labelled, len(readings))
	for i := range readings {
		// A pool's series share their labels. Wrapping registries append to them, hence no spare room.
		pools[i] = labelled{&readings[i], slices.Clip(prometheus.MakeLabelPairs(queueWaitDesc, []string{readings[i].Name}))}
	}
	slices.SortFunc(pools, func(a, b labelled) int { return strings.Compare(a.Name, b.Name) })

	for _, p := range pools {
		ch <- prometheus.MustNewConstMetric(infoDesc, prometheus.GaugeValue, 1, p.Name, p.Kind, p.State.String(), p.Queue, p.Policy)
	}
	for _, m := range scalars {
		if m.counter {
			collectScalar(ch, m, pools, func(c *dto.Counter, v *float64) { c.Value = v })
		} else {
			collectScalar(ch, m, pools, func(g *dto.Gauge, v *float64) { g.Value = v })
		}
	}
	for _, p := range pools {
		ch <- c.histogram(queueWaitDesc, p.labels, &p.QueueWait)
	}
	for _, p := range pools {
		ch <- c.histogram(runTimeDesc, p.labels, &p.RunTime)
	}
}

type labelled struct {
	*stats
	labels []*dto.LabelPair
}

// A series is a metric that is ready to encode. The library's constant metrics would do, but they build
// their labels anew for each series, and their buckets on the registry's goroutine.
type series[T dto.Gauge | dto.Counter | dto.Histogram] struct {
	desc   *prometheus.Desc
	labels []*dto.LabelPair
	value  float64 // for data to point to
	data   T
}

func (s *series[T]) Desc() *prometheus.Desc { return s.desc }

func (s *series[T]) Write(out *dto.Metric) error {
	out.Label = s.labels
	switch data := any(&s.data).(type) {
	case *dto.Gauge:
		out.Gauge = data
	case *dto.Counter:
		out.Counter = data
	case *dto.Histogram:
		out.Histogram = data
	}
	return nil
}

func collectScalar[T dto.Gauge | dto.Counter](ch chan<- prometheus.Metric, m scalar, pools []labelled, set func(*T, *float64)) {
	all := make([]series[T], len(pools))
	for i, p := range pools {
		if m.kind == "" || m.kind == p.Kind {
			s := &all[i]
			s.desc, s.labels, s.value = m.desc, p.labels, m.read(p.stats)
			set(&s.data, &s.value)
			ch <- s
		}
	}
}

func (c *Collector) histogram(desc *prometheus.Desc, labels []*dto.LabelPair, source *executor.Histogram) prometheus.Metric {
	cells := make([]struct {
		bucket dto.Bucket
		bound  float64
		count  uint64
	}, len(c.buckets))
	buckets := make([]*dto.Bucket, len(cells))
	var total uint64
	next := 0
	for i, b := range c.buckets {
		for ; next <= b.last; next++ {
			total += source.Buckets[next]
		}
		cell := &cells[i]
		cell.bound, cell.count = b.seconds, total
		cell.bucket.UpperBound, cell.bucket.CumulativeCount = &cell.bound, &cell.count
		buckets[i] = &cell.bucket
	}
	return &series[dto.Histogram]{
		desc: desc, labels: labels,
		data: dto.Histogram{SampleCount: &source.Count, SampleSum: &source.Seconds, Bucket: buckets},
	}
}
