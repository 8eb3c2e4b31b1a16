package autosize

import (
	"fmt"
	"math"
	"time"
)

// # Finding the size
//
// The controller is always in one of three modes.
//
//	following  The pool keeps up, so the load sets the throughput. Spare workers are let go.
//	searching  Work waits. Sizes are tried one after another, and what each gives is put on a curve.
//	holding    Work waits, and the curve shows that no other size is better.
//
// A search ends when the backlog does, or when the curve has no gap worth filling. It starts again when
// throughput moves. More room downstream need not move it, so a holding controller also probes now and then.
//
// Time is reckoned in turns, in which each busy worker completes a task, so slow tasks get slow decisions.

type mode int

const (
	following mode = iota
	searching
	holding
)

const (
	roughSpan   = 60 * time.Millisecond  // the least time in which to see a large difference
	preciseSpan = 250 * time.Millisecond // and a small one
	longSpan    = 800 * time.Millisecond // the most time to spend on noise, if tasks are quick
	enoughNoise = 0.02

	probeStep     = 1.2
	probeInterval = 4 * time.Second

	stallPatience = 500 * time.Millisecond
	maxStallStep  = 16
)

// A decision is the controller's answer to an observation.
type decision struct {
	size   int
	reason string        // empty if there is nothing to do
	pause  time.Duration // until the next observation
}

// A controller chooses a pool's size. Its decisions depend on its observations alone.
type controller struct {
	limits Limits
	size   int
	reason string // for a change of size that has not been announced
	mode   mode

	window   window
	settling bool          // the window still shows the size before
	runTime  time.Duration // of recent tasks
	demand   demand

	curve     curve
	step      float64 // the factor by which to go beyond the curve
	downFirst bool
	probing   bool

	usual     usual
	held      int           // windows since the search ended
	level     float64       // their recent throughput
	leftAt    time.Duration // when the last probe began
	probeUp   time.Duration // when the next ones are due
	probeDown time.Duration
	downPause time.Duration

	progress observation // the last one that showed no stall
	stalls   int         // steps taken since then
}

func newController(limits Limits) *controller { return &controller{limits: limits} }

func (c *controller) decide(o observation) decision {
	c.reason = ""
	c.window.add(o)
	switch {
	case o.size != c.size || o.elastic:
		c.adopt(o)
	case c.stalled(o):
	case c.mode == searching:
		c.search()
	case c.window.length() >= watchSpan(c.runTime):
		c.watch()
	}
	span := c.window.length()
	if c.mode != searching {
		span = watchSpan(c.runTime)
	}
	if c.mode == following && o.active == 0 && c.size == c.limits.Min {
		span = math.MaxInt64
	}
	return decision{c.size, c.reason, min(max(span/25, minPause), maxPause)}
}

// watchSpan is the length of a window outside a search.
func watchSpan(runTime time.Duration) time.Duration { return max(preciseSpan, 3*runTime) }

func (c *controller) now() time.Duration { return c.window.last().at }

// resize starts a new window, at the given size.
func (c *controller) resize(size int, format string, args ...any) {
	c.window.restart()
	if c.settling = size != c.size; c.settling {
		c.size, c.reason = size, fmt.Sprintf(format, args...)
	}
}

// adopt takes over a size that someone else has set.
func (c *controller) adopt(o observation) {
	c.size, c.progress, c.stalls = o.size, o, 0
	c.resize(c.limits.clamp(float64(o.size)), "the size was outside the limits")
	if o.elastic && c.reason == "" {
		c.reason = "core and max differed"
	}
	c.startSearch(2, false)
	c.settling = true
}

func (c *controller) startSearch(step float64, downFirst bool) {
	c.mode, c.curve, c.step, c.downFirst, c.probing = searching, c.curve[:0], step, downFirst, false
	c.downPause = probeInterval / 2
}

// stalled deals with a pool in which work waits and nothing completes, and reports whether it acted.
// There is no throughput to go by, and the running tasks may be waiting for the queued ones.
func (c *controller) stalled(o observation) bool {
	stuckFor := o.at - c.progress.at
	if o.completed != c.progress.completed || o.active < c.size && c.stalls == 0 || o.waiting == 0 && o.saturated == c.progress.saturated {
		if c.stalls > 0 {
			c.runTime = max(c.runTime, stuckFor)
			c.window.restart()
		}
		c.progress, c.stalls = o, 0
		return false
	}
	patience := max(stallPatience, 4*c.runTime)
	if stuckFor < time.Duration(c.stalls+1)*patience {
		return false
	}
	if c.mode == searching && len(c.curve) > 0 && c.curve.best().size > c.size {
		c.progress = o
		c.record(point{size: c.size, span: stuckFor.Seconds(), rough: true})
		return true
	}
	c.stalls++
	c.progress.saturated = o.saturated
	size := unstick(c.limits, c.size)
	if c.window.coresBusy() || o.active != c.size {
		size = c.size // the tasks are computing, or the last change has yet to take effect
	}
	c.resize(size, "every worker is stuck: nothing has completed for %v", stuckFor.Round(time.Millisecond))
	c.startSearch(2, c.usual.rate > 0)
	return true
}

// unstick returns the size to try next when every worker is stuck.
func unstick(limits Limits, size int) int {
	return limits.clamp(float64(size) + float64(min(size, maxStallStep)))
}

// search measures the size on trial, and moves on once it knows enough.
func (c *controller) search() {
	w := c.window
	if w.length() < roughSpan && !c.settling {
		return
	}
	var best point
	if len(c.curve) > 0 {
		best = c.curve.best()
	}
	switch {
	case w.length() >= preciseSpan && !w.pressed() && (best.size == 0 || w.busy() <= float64(best.size)):
		c.follow()
	case c.hopeless(best):
		c.record(point{size: c.size, rate: w.completed() / w.length().Seconds(), span: w.length().Seconds(), rough: true})
	case c.settling:
		c.settle(best)
	case w.turns() >= 2:
		c.measure(best)
	}
}

// settle waits until the workers have come or gone, and the tasks from before have left.
func (c *controller) settle(best point) {
	w, o := c.window, c.window.last()
	leaving := o.active > c.size
	coming := o.waiting > 0 && float64(o.active) < 0.9*float64(c.size)
	switch {
	case o.active > max(c.size, best.size) && best.size > 0 && w.length() > 0:
		c.window.restart() // what is left of an overload says nothing about this size
	case leaving || coming && w.length() < probeInterval:
	case w.completed() >= float64(max(1, o.active)):
		c.window.restart()
		c.settling = false
	}
}

// hopeless reports whether the size on trial is so much worse than the best that it should end now. An
// overloaded downstream would take long over the usual turns.
func (c *controller) hopeless(best point) bool {
	w := c.window
	if best.size == 0 || best.size == c.size || w.last().active < c.size {
		return false
	}
	growth, length := float64(c.size)/float64(best.size), w.length().Seconds()
	expected := best.rate * min(1, growth) * length
	return w.length() >= roughSpan && length > (2+growth)*float64(best.size)/best.rate &&
		w.completed()+3*math.Sqrt(expected) < 0.75*expected
}

func (c *controller) measure(best point) {
	w := c.window
	p := point{size: c.size, rate: w.rate(), noise: w.noise(), span: w.length().Seconds()}
	c.runTime = w.runTime(c.runTime)
	p.rough = !(w.length() >= preciseSpan && p.noise <= enoughNoise || w.length() >= longSpan && w.turns() >= 8)
	if p.rough {
		p.noise = max(p.noise, min(0.05, 1/math.Sqrt(w.completed())))
		first := best.size == 0 && c.step >= 2 && !c.downFirst
		clear := best.size != 0 && best.size != c.size && math.Abs(math.Log(p.rate/best.rate)) > 0.12+2*p.noise
		if !first && !clear {
			return
		}
	}
	c.record(p)
}

// record puts a point on the curve, and goes to the next size.
func (c *controller) record(p point) {
	w := c.window
	before := p
	if len(c.curve) > 0 {
		before = c.curve.best()
	}
	if before.size == p.size && !before.rough && !p.rough && len(c.curve) > 0 {
		p = p.merge(before)
	}
	c.curve.set(p)
	i := c.curve.bestIndex()
	best := c.curve[i]
	won := best.size == p.size
	if won && (!w.pressed() || w.catchingUp(max(time.Second, 3*c.runTime))) {
		c.follow()
		return
	}
	if won && c.probing {
		// The curve was wrong about this size, so what it says of those beyond is in doubt.
		if c.downPause = probeInterval / 2; p.size > before.size {
			c.curve = c.curve[:i+1]
		} else {
			c.curve = c.curve[i:]
		}
	}
	if won && before.size != p.size {
		c.step = min(c.step*c.step, 4)
	}
	step := c.step
	if best == c.curve[len(c.curve)-1] && !(c.downFirst && len(c.curve) == 1) {
		// Too many workers can hurt a downstream, so only a small pool that scales well takes long strides.
		step = min(step, 2)
		if c.step >= 2 && best.size <= 16 && p.perWorker() >= 0.8*before.perWorker() && !w.coresBusy() && (best.size == 1 || len(c.curve) > 1) {
			step = 4
		}
	}
	next := c.curve.next(c.limits, step, c.downFirst)
	if c.probing && !won {
		next = best.size
	}
	c.probing = false
	finding := fmt.Sprintf("%d workers do %.4g tasks/s", p.size, p.rate)
	if before.size != p.size {
		finding += fmt.Sprintf(" and %d do %.4g", before.size, before.rate)
	}
	switch {
	case next > best.size:
		c.resize(next, "work is waiting, %s: trying more than %d", finding, best.size)
	case next < best.size:
		c.resize(next, "%s: trying fewer than %d", finding, best.size)
	default:
		c.resize(next, "%s: no size does better than %d", finding, best.size)
		if !best.rough {
			c.hold(best, before.size != best.size || c.usual.size != best.size)
		}
	}
}

func (c *controller) follow() {
	c.mode, c.usual = following, usual{}
	c.watch()
}

func (c *controller) hold(best point, isNew bool) {
	c.mode, c.level = holding, best.rate
	if isNew {
		c.held, c.usual = 0, usual{size: best.size, rate: best.rate, busy: float64(best.size), noise: best.noise}
		c.probeUp, c.probeDown = c.now()+probeInterval, c.now()+c.downPause
		return
	}
	rest := c.now() + min(8*(c.now()-c.leftAt), max(probeInterval, 40*c.runTime))
	c.probeUp, c.probeDown = max(c.probeUp, rest), max(c.probeDown, c.now()+(rest-c.now())/2)
}

// watch ends a window outside a search.
func (c *controller) watch() {
	w := c.window
	c.runTime = w.runTime(c.runTime)
	if c.settling && c.mode == holding {
		c.settling = w.last().active > c.size
		c.window.restart()
		return
	}
	c.settling = false
	pressed := w.pressed()
	shift := c.usual.compare(w, c.mode == following)
	switch {
	case shift < 0.25:
		// Turns have become too slow to measure. Cut to twice the workers that this throughput used to take.
		c.resize(c.limits.clamp(2*shift*w.busy()), "tasks take %.3g times as long as they did", 1/shift)
		c.startSearch(2, shift > 0.1)
	case shift != 1:
		c.window.restart()
		c.startSearch(min(2, max(probeStep, shift, 1/shift)), shift < 1)
	case c.mode == holding && pressed:
		c.keepHolding()
	case pressed && c.usual.doubts == 0 && !w.catchingUp(max(time.Second, 3*c.runTime)):
		c.demand.exceeded(c.now())
		c.window.restart()
		c.startSearch(2, false)
	default:
		if c.mode == holding {
			c.mode, c.usual = following, usual{}
		}
		need, known := c.demand.add(w)
		if size := c.limits.clamp(need); known && (float64(size) <= 0.8*float64(c.size) || need == 0 && size < c.size) {
			c.demand.shrunk(c.now())
			c.resize(size, "workers are idle: %.1f of %d are in use", w.busy(), c.size)
		}
		c.window.restart()
	}
}

// keepHolding checks the size that the search chose, and probes when that is due.
func (c *controller) keepHolding() {
	w, now := c.window, c.now()
	c.demand.forget()
	p := point{size: c.size, rate: w.rate(), noise: w.noise(), span: w.length().Seconds()}
	c.window.restart()
	if c.usual.doubts != 0 {
		return
	}
	best := c.curve.best()
	c.level += (p.rate - c.level) / 3
	if c.held++; c.held <= 4 {
		// The winner of a noisy search was probably lucky. Later on, a difference is more likely drift.
		p = p.merge(best)
		c.curve.set(p)
		c.usual.rate = p.rate
		if better := c.curve.best(); better.size != c.size {
			c.mode = searching
			c.resize(better.size, "%d workers do %.4g tasks/s and %d do %.4g", p.size, p.rate, better.size, better.rate)
		}
		return
	}
	size := float64(c.size)
	switch {
	case now >= c.probeUp && c.size < c.limits.Max:
		c.probeUp, size = now+probeInterval, max(size+1, size*probeStep)
	case now >= c.probeDown && c.size > c.limits.Min:
		c.downPause = min(4*c.downPause, time.Minute)
		c.probeDown, size = now+c.downPause, min(size-1, size/probeStep)
	default:
		return
	}
	for i := range c.curve {
		c.curve[i].rate *= c.level / best.rate
	}
	c.mode, c.probing, c.step, c.leftAt = searching, true, probeStep, now
	c.resize(c.limits.clamp(size), "work is waiting: checking that %d is still the best size", c.size)
}
