package autosize

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	cases     = flag.Int("autosize.cases", 2, "random loads of each kind to simulate")
	firstSeed = flag.Int("autosize.seed", 0, "seed of the first of them")
)

var wide = Limits{Min: 1, Max: 5000}

// between draws a value whose logarithm is uniform.
func between[T ~int | ~int64 | ~float64](r *rand.Rand, low, high T) T {
	return T(float64(low) * math.Pow(float64(high)/float64(low), r.Float64()))
}

func overloaded(r *rand.Rand, slowdown func(load float64) float64) model {
	knee := between(r, 8, 300)
	return model{wait: between(r, 5*ms, 30*ms), slowdown: func(n int) float64 { return slowdown(float64(n) / float64(knee)) }}
}

var kinds = []struct {
	name string
	draw func(r *rand.Rand) model
}{
	{"computing", func(r *rand.Rand) model { return model{slots: between(r, 1, 33), hold: between(r, ms, 10*ms)} }},
	{"waiting", func(r *rand.Rand) model {
		return model{arrivals: between(r, 300.0, 10000), wait: between(r, 5*ms, 100*ms), capacity: 1 << (10 + r.IntN(7))}
	}},
	{"waiting with no queue", func(r *rand.Rand) model {
		return model{arrivals: between(r, 500.0, 10000), wait: between(r, 5*ms, 100*ms)}
	}},
	{"mix", func(r *rand.Rand) model {
		return model{slots: between(r, 2, 9), hold: between(r, ms/2, 2*ms), wait: between(r, 2*ms, 50*ms)}
	}},
	{"slots", func(r *rand.Rand) model { return model{slots: between(r, 8, 501), hold: between(r, 5*ms, 50*ms)} }},
	{"slots and clients", func(r *rand.Rand) model {
		return model{slots: between(r, 8, 200), hold: between(r, 5*ms, 50*ms), clients: between(r, 20, 1000)}
	}},
	{"slows gently", func(r *rand.Rand) model { return overloaded(r, func(x float64) float64 { return 1 + x*x }) }},
	{"slows sharply", func(r *rand.Rand) model { return overloaded(r, func(x float64) float64 { return max(1, x*x) }) }},
}

func drawModel(r *rand.Rand, kind int) model {
	m := kinds[kind].draw(r)
	m.variation, m.drift = []float64{0, 0.1, 0.3, 0.6}[r.IntN(4)], 0.03*r.Float64()
	return m
}

// shortfall says how the pool missed the mark in the ten seconds from a time, or nothing if it did not.
func (s *simulation) shortfall(from time.Duration) string {
	w := s.between(from, from+10*time.Second)
	top, workers := s.sweep()
	var sizes []int
	for _, o := range w {
		sizes = append(sizes, o.size)
	}
	early := slices.Sorted(slices.Values(sizes[:len(s.between(from, from+2*time.Second))]))
	size := early[len(early)/2]
	slices.Sort(sizes)
	low, high := sizes[len(sizes)/10], sizes[len(sizes)*9/10]
	var miss string
	switch share, lasting := s.throughputAt(size)/top, w.completed()/w.length().Seconds()/top; {
	case share < 0.9:
		miss = fmt.Sprintf("%d workers give %.2f of the top", size, share)
	case lasting < 0.9:
		miss = fmt.Sprintf("%.2f of the top from then on", lasting)
	case max(size, sizes[len(sizes)/2]) > 2*workers:
		miss = fmt.Sprintf("%d workers, then %d", size, sizes[len(sizes)/2])
	case high > max(low+1, low*3/2):
		miss = fmt.Sprintf("swings from %d to %d", low, high)
	default:
		return ""
	}
	return fmt.Sprintf("%s; best is %d for %+v\n%s", miss, workers, s.model, s.log())
}

func (s *simulation) log() string {
	var b strings.Builder
	for _, c := range s.changes {
		fmt.Fprintf(&b, "  %6.2fs %4d %s\n", c.at.Seconds(), c.size, c.reason)
	}
	return b.String()
}

// forRandomLoads simulates loads of every kind, and fails if more than a share of them miss the mark.
func forRandomLoads(t *testing.T, share float64, simulate func(r *rand.Rand, kind int) (miss string)) {
	misses, total := 0, *cases*len(kinds)
	for kind := range kinds {
		for seed := *firstSeed; seed < *firstSeed+*cases; seed++ {
			if miss := simulate(rand.New(rand.NewPCG(uint64(seed), uint64(kind))), kind); miss != "" {
				misses++
				t.Logf("%s, seed %d: %s", kinds[kind].name, seed, miss)
			}
		}
	}
	t.Logf("%d of %d loads miss", misses, total)
	assert.LessOrEqual(t, float64(misses), math.Ceil(share*float64(total)))
}

// unlucky is the share of loads on which noise may make the controller miss.
const unlucky = 0.03

func TestFindsTheSizeInFiveSeconds(t *testing.T) {
	t.Parallel()
	forRandomLoads(t, unlucky, func(r *rand.Rand, kind int) string {
		s := newSimulation(r.Uint64(), 1)
		s.run(drawModel(r, kind), 15*time.Second, newController(wide).decide)
		return s.shortfall(5 * time.Second)
	})
}

func TestSettlesTenSecondsAfterASwitch(t *testing.T) {
	t.Parallel()
	forRandomLoads(t, unlucky, func(r *rand.Rand, kind int) string {
		s, c := newSimulation(r.Uint64(), 1), newController(wide)
		s.run(drawModel(r, r.IntN(len(kinds))), between(r, 3*time.Second, 15*time.Second), c.decide)
		switched := s.pool.at
		m, allowed := drawModel(r, kind), 10*time.Second
		if m.clients > 0 {
			m.clients += s.pool.size // see the limits in docs/sizing.md
		}
		if m.slowdown != nil {
			// No size can hurry the tasks that were let into the overload.
			m.wait = min(m.wait, seconds(1/m.slowdown(s.pool.size)))
			m.wait = max(m.wait, 2*ms)
			allowed += time.Duration(float64(m.wait) * max(0, m.slowdown(s.pool.size)-1/m.wait.Seconds()) * 4)
		}
		s.run(m, allowed+10*time.Second, c.decide)
		if miss := s.shortfall(switched + allowed); miss != "" {
			return fmt.Sprintf("switch at %.1fs: %s", switched.Seconds(), miss)
		}
		s.run(model{idle: true}, 10*time.Second, c.decide)
		assert.Equal(t, 1, s.pool.size, "after the load has stopped")
		return ""
	})
}

// Hundreds of workers that turn to computing keep the submitter and the controller off the cores. The queue
// then drains as if the pool were catching up, and readings come seconds apart.
func TestShedsWorkersThatCrowdTheCores(t *testing.T) {
	for seed := range uint64(*cases) {
		for _, before := range []model{{slots: 500, hold: 20 * ms}, {arrivals: 4000, wait: 50 * ms, capacity: 1024}} {
			s, c := newSimulation(seed, 1), newController(wide)
			s.run(before, 3*time.Second, c.decide)
			switched, size := s.pool.at, s.pool.size
			s.run(model{slots: 2, hold: 700 * time.Microsecond, variation: 0.1, onCores: true}, 20*time.Second, c.decide)
			assert.Empty(t, s.shortfall(switched+10*time.Second), "seed %d", seed)
			_, high := s.sizeRange(switched)
			assert.Equal(t, size, high, "seed %d: it grew with no core free", seed)
		}
	}
}

func TestGrowsThoughOtherWorkFillsTheCores(t *testing.T) {
	for _, after := range []model{{arrivals: 3000, wait: 50 * ms, capacity: 1024}, {slots: 200, hold: 50 * ms}} {
		s, c := newSimulation(1, 1), newController(wide)
		s.pool.late, after.variation = 10*ms, 0.2
		s.run(model{arrivals: 500, wait: 50 * ms, capacity: 1024, variation: 0.2}, 5*time.Second, c.decide)
		switched := s.pool.at
		s.run(after, 15*time.Second, c.decide)
		assert.Empty(t, s.shortfall(switched+5*time.Second))
	}
}

// reversals counts the times that the size turned from growing to shrinking or back, after a time.
func (s *simulation) reversals(from time.Duration) (n int) {
	for i := 2; i < len(s.changes); i++ {
		if c := s.changes[i-2 : i+1]; c[2].at > from && (c[1].size > c[0].size) != (c[2].size > c[1].size) {
			n++
		}
	}
	return n
}

func (s *simulation) sizeRange(from time.Duration) (low, high int) {
	low = math.MaxInt
	for _, o := range s.between(from, s.pool.at) {
		low, high = min(low, o.size), max(high, o.size)
	}
	return low, high
}

func TestSlowTasksDoNotMakeItThrash(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		model
		low, high int // of every size in the second half, probes included
	}{
		"waiting":   {model{arrivals: 20, wait: 3 * time.Second, capacity: 1000}, 60, 120},
		"rare":      {model{arrivals: 0.5, wait: 5 * time.Second, capacity: 1000}, 1, 14},
		"slots":     {model{slots: 40, hold: 2 * time.Second}, 25, 80},
		"few slots": {model{slots: 4, hold: 2 * time.Second}, 2, 10},
	} {
		for seed, variation := range []float64{0, 0.3} {
			t.Run(fmt.Sprint(name, variation), func(t *testing.T) {
				test.variation = variation
				runTime := test.hold + test.wait
				s := newSimulation(uint64(seed), 1)
				s.run(test.model, 200*runTime, newController(wide).decide)
				low, high := s.sizeRange(100 * runTime)
				if !assert.True(t, test.low <= low && high <= test.high, "sizes from %d to %d", low, high) ||
					!assert.LessOrEqual(t, s.reversals(100*runTime), 8) {
					t.Log(s.log())
				}
			})
		}
	}
}

func TestStuckPoolGrowsInBoundedSteps(t *testing.T) {
	s := newSimulation(1, 1)
	s.run(model{wait: time.Hour}, 10*time.Second, newController(Limits{Min: 1, Max: 200}).decide)
	before := change{decision: decision{size: 1}}
	for _, c := range s.changes {
		assert.Contains(t, c.reason, "stuck")
		assert.InDelta(t, before.size+maxStallStep/2, c.size, maxStallStep/2)
		assert.Greater(t, c.at-before.at, 400*ms)
		before = c
	}
	assert.Equal(t, 200, s.pool.size)
}

func TestLongComputationsAreNotMistakenForAStall(t *testing.T) {
	s := newSimulation(1, 1)
	s.pool.late = 10 * ms
	s.run(model{slots: 2, hold: time.Minute}, 30*time.Second, newController(wide).decide)
	assert.Equal(t, 4, s.pool.size)
}

func TestRecoversFromAnOutage(t *testing.T) {
	for _, slots := range []int{10, 200} {
		s, c, healthy := newSimulation(1, 1), newController(wide), model{slots: slots, hold: 20 * ms, variation: 0.2}
		s.run(healthy, 8*time.Second, c.decide)
		s.run(model{slots: slots, hold: 3 * time.Second}, 2500*ms, c.decide)
		s.run(healthy, 18*time.Second, c.decide)
		assert.Empty(t, s.shortfall(s.pool.at-10*time.Second))
	}
}

func TestBurstsDoNotMakeItSwing(t *testing.T) {
	s, c := newSimulation(1, 1), newController(wide)
	for range 15 {
		s.run(model{arrivals: 2000, wait: 20 * ms, capacity: 1000, variation: 0.3}, time.Second, c.decide)
		s.run(model{idle: true, wait: 20 * ms, capacity: 1000}, 3*time.Second, c.decide)
	}
	low, high := s.sizeRange(20 * time.Second)
	assert.True(t, 40 <= low && high <= 100, "sizes from %d to %d\n%s", low, high, s.log())
}

func TestStaysWithinItsLimits(t *testing.T) {
	forRandomLoads(t, 0, func(r *rand.Rand, kind int) string {
		limits := Limits{Min: between(r, 1, 50)}
		limits.Max = limits.Min + between(r, 1, 50) - 1
		s, c := newSimulation(r.Uint64(), between(r, 1, 200)), newController(limits)
		s.run(drawModel(r, kind), 8*time.Second, c.decide)
		s.run(model{idle: true}, 10*time.Second, c.decide)
		if low, high := s.sizeRange(1); low < limits.Min || high > limits.Max || s.pool.size != limits.Min {
			return fmt.Sprintf("sizes from %d to %d, and %d when idle, under %v\n%s", low, high, s.pool.size, limits, s.log())
		}
		return ""
	})
}

func TestDecisionsDependOnObservationsAlone(t *testing.T) {
	s := newSimulation(1, 1)
	s.run(model{slots: 30, hold: 10 * ms, variation: 0.5, drift: 0.03}, 10*time.Second, newController(wide).decide)
	var replayed []change
	c := newController(wide)
	for _, o := range s.history {
		if d := c.decide(o); d.reason != "" {
			replayed = append(replayed, change{o.at, d})
		}
	}
	assert.NotEmpty(t, replayed)
	assert.Equal(t, s.changes, replayed)
}

// Tasks that never end hold some workers, so that a smaller pool may do nothing at all.
func TestWorksAroundEndlessTasks(t *testing.T) {
	for _, endless := range []int{1, 3, 10, 40} {
		s, m := newSimulation(1, 1), model{slots: 8, hold: 10 * ms, variation: 0.2, endless: endless}
		s.run(m, 70*time.Second, newController(wide).decide)
		w := s.between(10*time.Second, s.pool.at)
		if !assert.Greater(t, w.completed()/w.length().Seconds(), 0.9*800, "with %d endless tasks", endless) ||
			!assert.LessOrEqual(t, w.busy(), float64(2*(8+endless))) {
			t.Log(s.log())
		}
	}
}

func TestOneSlowTaskDoesNotSlowItsAnswerToQuickOnes(t *testing.T) {
	s, c := newSimulation(1, 1), newController(wide)
	s.run(model{clients: 1, wait: 10 * time.Minute}, time.Second, c.decide)
	s.run(model{idle: true}, 11*time.Minute, c.decide)
	s.run(model{slots: 50, hold: 10 * ms, variation: 0.2}, 15*time.Second, c.decide)
	assert.Empty(t, s.shortfall(s.pool.at-10*time.Second))
}
