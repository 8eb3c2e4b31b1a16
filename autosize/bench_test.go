package autosize_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/executor/executor/autosize/internal/load"
)

// A fixed is what a pool of one size does.
type fixed struct {
	size int
	rate float64
}

// sweep returns the top throughput of any fixed size, with the fewest workers that come within 3% of it.
func sweep(b *testing.B, l load.Load) (best fixed) {
	var all []fixed
	for _, factor := range []float64{0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 2, 3} {
		size := max(1, int(math.Round(factor*float64(l.Hint))))
		if len(all) == 0 || size > all[len(all)-1].size {
			trace := load.Run(newFixed(size), load.Phase{Load: l, Length: time.Second})
			all = append(all, fixed{size, math.Round(trace.Between(250*ms, time.Second).Throughput())})
			best.rate = max(best.rate, all[len(all)-1].rate)
		}
	}
	b.Logf("fixed sizes: %v", all)
	best.size = all[slices.IndexFunc(all, func(f fixed) bool { return f.rate >= 0.97*best.rate })].size
	return best
}

// BenchmarkSizing starts from one worker, and compares the pool with the best of a sweep of fixed sizes,
// 5 s into a load or 10 s after a switch. Each case takes 20 to 30 s, so run it with -benchtime 1x.
//
//	%best       throughput in the next second
//	%best-later throughput in the next 6 s
//	workers     the median size in that second, and ×best its ratio to the best size
//	swing       the largest size in those 6 s over the smallest
//	%steady     the share of them spent at one size
func BenchmarkSizing(b *testing.B) {
	computing, waiting, mix := load.Computing(), load.Waiting(4000, 50*ms), load.Mix(10*ms)
	few, some, many := load.Slots(8, 10*ms), load.Slots(60, 20*ms), load.Slots(500, 20*ms)
	overloading := load.Overloading(50, 10*ms)
	swept := map[string]fixed{}
	for _, loads := range [][]load.Load{
		{computing}, {waiting}, {mix}, {few}, {some}, {many}, {overloading},
		{many, computing}, {computing, waiting}, {waiting, overloading}, {few, mix}, {some, many},
	} {
		l, name, settled := loads[len(loads)-1], loads[0].Name, 5*time.Second
		phases := []load.Phase{{Load: l, Length: 11 * time.Second}}
		if len(loads) > 1 {
			name, settled = name+" to "+l.Name, 15*time.Second
			phases = []load.Phase{{Load: loads[0], Length: 5 * time.Second}, {Load: l, Length: 16 * time.Second}}
		}
		b.Run(strings.ReplaceAll(name, " ", "-"), func(b *testing.B) {
			if _, ok := swept[l.Name]; !ok {
				swept[l.Name] = sweep(b, l)
			}
			var trace load.Trace
			for b.Loop() {
				trace = runSized(b, newFixed(1), phases...)
			}
			best, next, later := swept[l.Name], trace.Between(settled, settled+time.Second), trace.Between(settled, time.Hour)
			all := sizes(later)
			usual := slices.DeleteFunc(slices.Clone(all), func(size int) bool { return size != all[len(all)/2] })
			if later.Throughput() > 1.1*best.rate {
				b.Errorf("%.0f tasks/s beats every fixed size, so other work disturbed the sweep", later.Throughput())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*next.Throughput()/best.rate, "%best")
			b.ReportMetric(100*later.Throughput()/best.rate, "%best-later")
			b.ReportMetric(float64(medianSize(next)), "workers")
			b.ReportMetric(float64(medianSize(next))/float64(best.size), "×best")
			b.ReportMetric(float64(all[len(all)-1])/float64(all[0]), "swing")
			b.ReportMetric(100*float64(len(usual))/float64(len(all)), "%steady")
		})
	}
}

// BenchmarkStopping reports how long a pool takes to return to one worker once its load has stopped.
func BenchmarkStopping(b *testing.B) {
	const stop = 3 * time.Second
	var trace load.Trace
	for b.Loop() {
		trace = runSized(b, newFixed(1), load.Phase{Load: load.Slots(500, 20*ms), Length: stop}, load.Phase{Load: load.Idle(), Length: stop})
	}
	trace = trace.Between(stop, time.Hour)
	i := slices.IndexFunc(trace, func(s load.Sample) bool { return s.Size == 1 })
	if i < 0 {
		b.Fatal("the pool has not shrunk")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(trace[0].Size), "workers")
	b.ReportMetric((trace[i].At - stop).Seconds(), "s-to-shrink")
}
