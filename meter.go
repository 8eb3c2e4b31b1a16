package executor

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
	"github.com/executor/executor/internal/tuning"
)

// # Timing tasks
//
// Three readings of the clock would triple the cost of a small task. So a meter times every task only
// until a window's budget is spent. For the rest of the window it times one submission in sampleStride,
// and counts that one sampleStride times. A timer ends the window, so that a quiet spell after a burst
// is timed exactly again. A task that is not timed is taken to have begun when the sampling did.

const (
	meterWindow  = 100 * time.Millisecond
	meterBudget  = 1024 // submissions and starts in a window
	sampleStride = 251  // a prime, so as not to fall in step with a pattern of tasks
)

// sampling says what is to be measured of one task.
type sampling uint8

const (
	stampTimed sampling = 1 << iota // the stamp holds the time of submission
	stampExact                      // every submission was being timed
	stampNth                        // it is the one in sampleStride

	samplingBits = 3
)

// A stamp is an instant, less its top bits, and a sampling. Only differences of stamps have meaning.
type stamp int64

func (s sampling) at(t clock.Instant) stamp {
	if s == 0 {
		return 0
	}
	return stamp(t)<<samplingBits | stamp(s)
}

func (s stamp) sampling() sampling { return sampling(s & (1<<samplingBits - 1)) }

func (s stamp) sub(o stamp) time.Duration {
	return time.Duration(s>>samplingBits-o>>samplingBits) << samplingBits >> samplingBits
}

func (s stamp) compare(o stamp) int { return cmp.Compare(s.sub(o), 0) }

// after returns s, moved if need be to the nanosecond after previous.
func (s stamp) after(previous stamp) stamp {
	if s.sampling() != 0 && s.compare(previous) > 0 {
		return s
	}
	return (previous>>samplingBits+1)<<samplingBits | stamp(s.sampling())
}

type meter struct {
	samplingSince atomic.Int64 // clock.Never while every task is timed

	_ tuning.CacheLine

	mu          sync.Mutex
	windowStart clock.Instant
	spent       int
	stamped     uint64 // the number of the last submission that was charged to the budget
	windowEnd   alarm
	latency     *latency // nil until a task has been timed
}

type latency struct{ wait, run Histogram }

// timing is the measurement of one run.
type timing struct {
	start  clock.Instant
	waited time.Duration
	weight uint64 // zero if the run is not timed
}

func (m *meter) init() {
	m.samplingSince.Store(int64(clock.Never))
	m.windowEnd.init(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.windowEnd.fired()
		m.spent = 0
		m.samplingSince.Store(int64(clock.Never))
	})
}

func (m *meter) exact() bool { return m.samplingSince.Load() == int64(clock.Never) }

func (m *meter) spendLocked(now clock.Instant) {
	if m.spent == 0 || now >= m.windowStart.Add(meterWindow) {
		m.windowStart, m.spent = now, 0
	}
	if m.spent++; m.spent == meterBudget {
		m.samplingSince.Store(int64(now))
		m.windowEnd.set(m.windowStart.Add(meterWindow))
	}
}

func (m *meter) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.windowEnd.stop()
}

// stampNext returns the stamp for a submission that follows n others.
func (p *Pool) stampNext(n uint64) stamp {
	if n%sampleStride != sampleStride-1 && !p.meter.exact() && p.settings.Load().hooks == nil {
		return 0
	}
	return p.meter.stamp(n)
}

func (m *meter) stamp(n uint64) stamp {
	s, now := stampTimed, clock.Now()
	if n%sampleStride == sampleStride-1 {
		s |= stampNth
	}
	if m.exact() {
		s |= stampExact
		m.mu.Lock()
		// A refused submission leaves its number to the next. Charging for those would leave an overloaded
		// pool with few samples of the tasks that it does run.
		if m.stamped != n+1 {
			m.stamped = n + 1
			m.spendLocked(now)
		}
		m.mu.Unlock()
	}
	return s.at(now)
}

// stampUnqueued returns the stamp for a task that its caller runs after n others. It has no wait to time.
func stampUnqueued(n uint64) stamp {
	if n%sampleStride == sampleStride-1 {
		return stamp(stampNth)
	}
	return 0
}

func (s sampling) weight(exact bool) uint64 {
	switch {
	case exact:
		return 1
	case s&stampNth != 0:
		return sampleStride
	}
	return 0
}

func (m *meter) begin(t *timing, submitted stamp) {
	s, exact := submitted.sampling(), m.exact()
	t.start, t.weight = clock.Now(), s.weight(exact)
	var waitWeight uint64
	if s&stampTimed != 0 {
		t.waited, waitWeight = max(0, stampTimed.at(t.start).sub(submitted)), s.weight(s&stampExact != 0)
	}
	if t.weight == 0 && waitWeight == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latency == nil {
		m.latency = new(latency)
	}
	m.latency.wait.add(t.waited, waitWeight)
	if exact {
		m.spendLocked(t.start)
	}
}

func (m *meter) end(t timing) {
	ran := time.Duration(clock.Now() - t.start)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latency.run.add(ran, t.weight)
}

func (m *meter) read() (wait, run Histogram) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latency == nil {
		return wait, run
	}
	return m.latency.wait, m.latency.run
}
