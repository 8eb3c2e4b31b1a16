package autosize

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const ms = time.Millisecond

// A model is a load. Each task holds one of some slots (cores, or connections), and then waits.
type model struct {
	slots      int
	hold, wait time.Duration
	slowdown   func(running int) float64 // stretches the wait
	variation  float64                   // of each task's times: their standard deviation over their mean
	drift      float64                   // of the machine's speed, likewise

	arrivals float64 // a second, at random
	clients  int     // each submits a task when its last has ended; with neither, the queue is always full
	capacity int     // of the queue, beyond which arrivals are refused
	idle     bool
	endless  int  // the first tasks, which never end
	onCores  bool // the slots are cores, for which the submitter and the controller must also wait
}

type event struct {
	at      time.Duration
	began   time.Duration
	holding bool
}

// A simulation is a pool under a model, task by task. It runs on one goroutine, so its inner loops go
// without the race detector, which would only slow them.
type simulation struct {
	model
	rand     *rand.Rand
	pool     observation
	events   []event // a heap
	inSlots  int
	forSlots []time.Duration // when each task that waits for a slot began
	arrival  time.Duration
	pace     float64 // the logarithm of the machine's slowness
	history  []observation
	changes  []change
	tick     int
}

type change struct {
	at time.Duration
	decision
}

func newSimulation(seed uint64, size int) *simulation {
	return &simulation{rand: rand.New(rand.NewPCG(seed, 1)), pool: observation{size: size, cores: 2}}
}

//go:norace
func (s *simulation) push(e event) {
	s.events = append(s.events, e)
	for i := len(s.events) - 1; i > 0 && s.events[(i-1)/2].at > e.at; i = (i - 1) / 2 {
		s.events[i], s.events[(i-1)/2] = s.events[(i-1)/2], e
	}
}

//go:norace
func (s *simulation) pop() event {
	h, n := s.events, len(s.events)-1
	first, e, i := h[0], h[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && h[child+1].at < h[child].at {
			child++
		}
		if e.at <= h[child].at {
			break
		}
		h[i], i = h[child], child
	}
	h[i], s.events = e, h[:n]
	return first
}

// vary draws a time from a log-normal distribution.
//
//go:norace
func (s *simulation) vary(mean time.Duration) time.Duration {
	variance := math.Log1p(s.variation * s.variation)
	return time.Duration(float64(mean) * math.Exp(s.pace+math.Sqrt(variance)*s.rand.NormFloat64()-variance/2))
}

//go:norace
func (s *simulation) startWaiting(began time.Duration) {
	wait := s.wait
	if s.slowdown != nil {
		wait = time.Duration(float64(wait) * s.slowdown(s.pool.active))
	}
	s.push(event{at: s.pool.at + s.vary(wait), began: began})
}

//go:norace
func (s *simulation) dispatch() {
	p := &s.pool
	if s.arrivals == 0 && !s.idle {
		p.waiting = 10_000
		if s.clients > 0 {
			p.waiting = max(0, s.clients-p.active)
		}
		if s.onCores && p.active > 10*s.slots {
			p.waiting = 1024 - int(p.completed%1024) // the submitter seldom gets to refill the queue
		}
	}
	for p.active < p.size && p.waiting > 0 {
		p.active++
		if s.arrivals > 0 || s.clients > 0 || s.idle {
			p.waiting--
		}
		if p.active > s.endless {
			s.forSlots = append(s.forSlots, p.at)
		}
	}
	for ; len(s.forSlots) > 0 && (s.slots == 0 || s.inSlots < s.slots); s.forSlots = s.forSlots[1:] {
		if s.slots == 0 {
			s.startWaiting(s.forSlots[0])
			continue
		}
		s.inSlots++
		s.push(event{at: p.at + s.vary(s.hold), began: s.forSlots[0], holding: true})
	}
}

//go:norace
func (s *simulation) advance(until time.Duration) {
	p := &s.pool
	const driftTime = 300 * ms
	kept := math.Exp(-float64(until-p.at) / float64(driftTime))
	s.pace = kept*s.pace + s.drift*math.Sqrt(1-kept*kept)*s.rand.NormFloat64()
	for s.dispatch(); ; s.dispatch() {
		next := until
		if len(s.events) > 0 {
			next = min(next, s.events[0].at)
		}
		switch {
		case s.arrivals > 0 && s.arrival < next:
			p.at = s.arrival
			s.arrival += seconds(s.rand.ExpFloat64() / s.arrivals)
			if p.submitted++; p.waiting < s.capacity || p.active < p.size {
				p.waiting++
			} else {
				p.saturated++
			}
		case next < until:
			p.at = next
			e := s.pop()
			if e.holding {
				if s.inSlots--; s.wait > 0 {
					s.startWaiting(e.began)
					continue
				}
			}
			p.active--
			p.completed++
			p.timed++
			p.runSeconds += (p.at - e.began).Seconds()
		default:
			p.at = until
			return
		}
	}
}

// run puts the pool under a load for a time, and resizes it as decide says.
func (s *simulation) run(m model, length time.Duration, decide func(observation) decision) {
	s.model, s.arrival, s.pool.capacity = m, max(s.arrival, s.pool.at), m.capacity
	if m.arrivals == 0 {
		s.pool.waiting, s.pool.capacity = 0, 1000
	}
	for end := s.pool.at + length; s.pool.at < end; s.tick++ {
		s.history = append(s.history, s.pool)
		d := decide(s.pool)
		if d.reason != "" {
			s.pool.size = d.size
			s.changes = append(s.changes, change{s.pool.at, d})
		}
		pause := dither(d.pause, s.tick)
		if m.onCores {
			s.pool.cores, s.pool.late = m.slots, s.lateness()
			pause += s.pool.late
		}
		s.advance(s.pool.at + pause)
	}
}

// lateness draws the controller's wait for a core. As under Go's scheduler, it mostly runs next, but now
// and then it is behind every worker that computes.
func (s *simulation) lateness() time.Duration {
	ahead := float64(len(s.forSlots)) / float64(s.slots)
	if s.rand.IntN(10) > 0 {
		ahead = min(ahead, 3)
	}
	return time.Duration(ahead * s.rand.Float64() * float64(10*ms))
}

func (s *simulation) between(from, to time.Duration) window {
	return slices.DeleteFunc(slices.Clone(s.history), func(o observation) bool { return o.at < from || o.at > to })
}

// throughputAt returns what a pool of a fixed size does under the load, with the noise averaged out.
func (m model) throughputAt(size int) float64 {
	m.drift, m.variation, m.capacity, m.onCores = 0, max(m.variation, 0.1), min(m.capacity, 100), false
	s := newSimulation(0, size)
	fixed := func(observation) decision { return decision{pause: m.hold + m.wait} }
	runUntil := func(tasks int) {
		for s.history = nil; s.pool.completed < uint64(tasks); {
			s.run(m, 1, fixed)
		}
	}
	runUntil(2 * size)
	runUntil(6*size + int(1500*m.variation) + int(min(m.arrivals, 1)*3000) + 500)
	return window(s.history).rate()
}

// sweep returns the top throughput of any fixed size, and the fewest workers that come within 3% of it.
func (m model) sweep() (top float64, workers int) {
	var points []point
	flat := 0
	for size := 1; size <= 5000 && flat < 6; size = max(size+1, size*9/8) {
		p := point{size: size, rate: m.throughputAt(size)}
		if flat++; p.rate > 1.01*top {
			flat = 0
		}
		top, points = max(top, p.rate), append(points, p)
	}
	return top, points[slices.IndexFunc(points, func(p point) bool { return p.rate >= 0.97*top })].size
}
