package executor

import (
	"log/slog"
	"math"
	"slices"
	"time"
)

const histogramBounds = 55

// bucketBounds run 1, 1.5, 2, 3, 5, 7, 10 and so on, from a microsecond to 1,000 seconds.
var bucketBounds = func() (bounds [histogramBounds]time.Duration) {
	steps := [...]time.Duration{10, 15, 20, 30, 50, 70}
	unit := time.Microsecond / 10
	for i := range bounds {
		if bounds[i] = unit * steps[i%len(steps)]; i%len(steps) == len(steps)-1 {
			unit *= 10
		}
	}
	return bounds
}()

// A Histogram counts durations since its pool was made. Up to about 5,000 tasks a second, every task is
// measured. Above that, one in 251 is, and counts 251 times.
type Histogram struct {
	Count uint64 `json:"count"`
	// Seconds is the sum of the durations, which could overflow a time.Duration.
	Seconds float64 `json:"seconds"`
	// Buckets[i] counts the durations above the bound before and at most HistogramBounds()[i]. The last
	// bucket has no upper bound.
	Buckets [histogramBounds + 1]uint64 `json:"buckets"`
}

// HistogramBounds returns the upper bounds of a histogram's buckets: 1, 1.5, 2, 3, 5 and 7 times each
// power of ten, from a microsecond to 1,000 seconds.
func HistogramBounds() []time.Duration { return slices.Clone(bucketBounds[:]) }

func (h *Histogram) add(d time.Duration, weight uint64) {
	i, _ := slices.BinarySearch(bucketBounds[:], d)
	h.Buckets[i] += weight
	h.Count += weight
	h.Seconds += d.Seconds() * float64(weight)
}

// Sub returns what h has counted since an earlier reading of the same histogram.
func (h Histogram) Sub(earlier Histogram) Histogram {
	h.Count -= earlier.Count
	h.Seconds -= earlier.Seconds
	for i, n := range earlier.Buckets {
		h.Buckets[i] -= n
	}
	return h
}

// Mean returns the mean duration, or zero if there is none.
func (h Histogram) Mean() time.Duration {
	if h.Count == 0 {
		return 0
	}
	return time.Duration(math.Round(h.Seconds / float64(h.Count) * float64(time.Second)))
}

// Quantile estimates the duration that the fraction q of all durations do not exceed, by interpolating
// within its bucket. It returns zero if there is none, and at most the last bound.
func (h Histogram) Quantile(q float64) time.Duration {
	if h.Count == 0 || math.IsNaN(q) {
		return 0
	}
	rank := min(max(q, 0), 1) * float64(h.Count)
	var lower time.Duration
	for i, upper := range bucketBounds {
		n := float64(h.Buckets[i])
		if n > 0 && rank <= n {
			return lower + time.Duration(float64(upper-lower)*rank/n)
		}
		rank, lower = rank-n, upper
	}
	return lower
}

// LogValue logs the count, the mean and two quantiles, in place of the buckets.
func (h Histogram) LogValue() slog.Value {
	return slog.GroupValue(
		slog.Uint64("count", h.Count), slog.Duration("mean", h.Mean()),
		slog.Duration("p50", h.Quantile(0.5)), slog.Duration("p99", h.Quantile(0.99)))
}
