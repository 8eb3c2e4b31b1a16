package autosize

import (
	"fmt"
	"math"
	"time"
)

// # Finding the size
//
// While the pool keeps up, the load sets the throughput, so the controller follows the demand and lets
// spare workers go. While work waits, it searches: it measures one size after another and puts each on a
// curve, striding outwards until the best has a worse size on either side, and then filling the gaps. Then
// it rests at the best size, and goes on measuring.
//
// A measurement that contradicts the curve starts a new search. More room downstream need not show at the
// present size, so each rest also ends in a search, with a stride so short that it is only a probe.
//
// Time is reckoned in turns, in which each busy worker completes a task, so slow tasks get slow decisions.

const (
	roughSpan   = 60 * time.Millisecond  // the least time in which to see a large difference
	preciseSpan = 250 * time.Millisecond // and a small one
	longSpan    = 700 * time.Millisecond // the most time to spend on noise, if tasks are quick
	enoughNoise = 0.02

	probeStride      = 1.2
	maxCrowdedStride = 8 // downwards, when no core is free
	minRest          = 5 * time.Second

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

	window   window
	settling bool          // the window still shows the size before
	runTime  time.Duration // of recent tasks

	following bool
	demand    demand

	curve     curve
	stride    float64 // the factor by which to go beyond the curve
	downFirst bool
	floor     int  // the least size to try
	doubted   bool // the last measurement contradicted the curve
	restUntil time.Duration
	rests     int // since the load last changed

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
	case c.following:
		c.follow()
	case c.keepsUp():
		c.following = true
		c.follow()
	default:
		if p, done := c.measure(); done {
			c.record(p)
		}
	}
	pause := max(c.window.length(), c.runTime) / 25
	if c.following && o.active == 0 && c.size == c.limits.Min {
		pause = maxPause
	}
	return decision{c.size, c.reason, min(max(pause, minPause), maxPause)}
}

// resize starts a new window, at the given size.
func (c *controller) resize(size int, format string, args ...any) {
	c.window.restart()
	if c.settling = size != c.size; c.settling {
		c.size, c.reason = size, fmt.Sprintf(format, args...)
	}
}

// adopt takes over a size that someone else has set.
func (c *controller) adopt(o observation) {
	c.size, c.progress, c.stalls, c.curve = o.size, o, 0, nil
	c.resize(c.limits.clamp(float64(o.size)), "the size was outside the limits")
	if o.elastic && c.reason == "" {
		c.reason = "core and max differed"
	}
	c.startSearch(4, false)
	c.settling = true
}

func (c *controller) startSearch(stride float64, downFirst bool) {
	c.following, c.stride, c.downFirst, c.floor, c.restUntil, c.rests = false, stride, downFirst, c.limits.Min, 0, 0
}

// stalled deals with a pool in which work waits and nothing completes, and reports whether it acted.
// There is no throughput to go by, and the running tasks may be waiting for the queued ones.
func (c *controller) stalled(o observation) bool {
	stuckFor := o.at - c.progress.at
	noneWaits := o.waiting == 0 && o.saturated == c.progress.saturated
	if o.completed != c.progress.completed || o.active < c.size && c.stalls == 0 || noneWaits {
		if c.stalls > 0 {
			c.runTime = max(c.runTime, stuckFor)
		}
		c.progress, c.stalls = o, 0
		return false
	}
	if stuckFor < time.Duration(c.stalls+1)*max(stallPatience, 4*c.runTime) {
		return c.stalls > 0
	}
	if best := c.curve.best(); best.size > c.size && !c.following {
		c.curve.add(point{size: c.size, span: stuckFor.Seconds()})
		c.resize(best.size, "nothing completes at size %d", c.size)
		c.progress = o
		return true
	}
	c.stalls++
	c.progress.saturated = o.saturated
	size := unstick(c.limits, c.size)
	if c.window.coresBusy() || o.active < c.size {
		size = c.size // the tasks are computing, or the last change has yet to take effect
	}
	c.resize(size, "every worker is stuck: nothing has completed for %v", stuckFor.Round(time.Millisecond))
	c.startSearch(2, false)
	return true
}

// unstick returns the size to try next when every worker is stuck.
func unstick(limits Limits, size int) int {
	return limits.clamp(float64(size) + float64(min(size, maxStallStep)))
}

// follow lets spare workers go, or starts a search if the pool has fallen behind.
func (c *controller) follow() {
	w := c.window
	if !w.showsDemand(c.runTime) {
		return
	}
	if w.pressed() && !w.catchingUp(c.runTime) {
		c.demand.exceeded(w.last().at)
		c.window.restart()
		c.startSearch(1.5, false)
		return
	}
	size := c.size
	c.runTime = w.runTime(c.runTime)
	need, known := c.demand.add(w)
	if fewer := c.limits.clamp(need); known && fewer < size && (float64(fewer) <= 0.8*float64(size) || fewer == c.limits.Min) {
		c.demand.shrunk(w.last().at)
		size = fewer
	}
	c.resize(size, "workers are idle: %.1f of %d are in use", w.busy(), c.size)
	c.settling, c.curve = false, nil
	if c.runTime > 0 {
		// What this size could do, against which a slowdown will show.
		c.curve = curve{{size: size, rate: float64(size) / c.runTime.Seconds(), noise: 0.2, rough: true}}
	}
}

// keepsUp reports whether the search can end because no work waits. It cannot if the workers in use are
// much slower than fewer were: then the submitters each wait for their task, and it is they who ran out.
func (c *controller) keepsUp() bool {
	w := c.window
	if !w.showsDemand(c.runTime) || w.pressed() && w.last().active > 0 {
		return false
	}
	return len(c.curve) < 2 || w.busy() <= 1.4*max(1, w.rate()/c.curve.best().rate)*c.curve.knee()
}

// measure returns the throughput at the present size, once it is known well enough.
func (c *controller) measure() (p point, done bool) {
	w, best := c.window, c.curve.best()
	if c.hopeless(best) {
		return point{c.size, w.completed() / w.length().Seconds(), 1 / math.Sqrt(w.completed()+1), w.length().Seconds(), true}, true
	}
	if c.settling {
		// Workers must come or go, and the tasks from before must leave.
		active := w.last().active
		if c.settling = active > c.size || w.completed() < float64(max(1, active)); !c.settling || active > c.size {
			c.window.restart()
		}
		return p, false
	}
	if w.length() < roughSpan || w.turns() < 2 {
		return p, false
	}
	p = point{size: c.size, rate: w.rate(), noise: w.noise(), span: w.length().Seconds()}
	if w.length() >= preciseSpan && p.noise <= enoughNoise || w.length() >= longSpan && w.completed() >= min(max(60, 6*w.busy()), 1000) {
		return p, true
	}
	p.rough, p.noise = true, max(p.noise, min(0.05, 1/math.Sqrt(w.completed())))
	return p, c.curve.roughWillDo(p)
}

// hopeless reports whether so little completes that measuring should end now. An overloaded downstream
// would take long over the usual turns.
func (c *controller) hopeless(best point) bool {
	w := c.window
	if best.size == 0 || w.last().active != c.size {
		return false
	}
	expected := best.perWorker() * float64(min(best.size, c.size)) * w.length().Seconds()
	most := w.completed() + 3*math.Sqrt(expected)
	if c.size > best.size {
		return w.length() >= roughSpan && expected > float64(2*best.size+c.size) && most < 0.75*expected
	}
	return w.length() >= preciseSpan && expected > float64(3*c.size) && most < 0.25*expected && w.completed() > 0
}

// record puts a point on the curve, and goes to the next size.
func (c *controller) record(p point) {
	w, before := c.window, c.curve.best()
	if before.size > 0 && p.contradicts(before) {
		if c.doubted = !c.doubted; c.doubted {
			c.window.restart() // it may be a hiccup, or show half of each load
			return
		}
		slowdown := before.perWorker() / p.perWorker()
		c.curve = nil
		c.startSearch(max(2, slowdown/2), slowdown > 1)
	}
	c.doubted = false
	c.curve.add(p)
	best := c.curve.best()
	if best.size == p.size {
		c.runTime = seconds(p.span / w.turns())
		if c.following = w.catchingUp(c.runTime); c.following {
			c.window.restart()
			return
		}
		if len(c.curve) > 1 && before.size != p.size {
			c.stride = min(c.stride*c.stride, 4)
		}
	}
	next := best.size
	if w.last().at >= c.restUntil {
		next = c.next(best)
	}
	if next == best.size && next == p.size && !p.rough && w.last().at >= c.restUntil {
		c.rest(best)
	}

	finding := fmt.Sprintf("%.1f tasks/s at size %d", p.rate, p.size)
	switch {
	case next > best.size:
		c.resize(next, "work is waiting, with %s: trying more than %d", finding, best.size)
	case next < best.size:
		c.resize(next, "%s: trying fewer than %d", finding, best.size)
	default:
		c.resize(next, "%s: size %d is better", finding, best.size)
	}
}

// next returns the size most worth measuring, or the best size if none is.
func (c *controller) next(best point) int {
	size := float64(best.size)
	// Too many workers can hurt a downstream, so only a small pool with cores to spare takes long strides up.
	up := min(c.stride, 2)
	if best.size <= 16 && !c.window.coresBusy() {
		up = min(c.stride, 4)
	}
	if o := c.window.last(); c.window.saturated() == 0 {
		up = min(up, max(probeStride, float64(o.active+o.waiting)/size)) // more would have nothing to do
	}
	mayGrow := best == c.curve[len(c.curve)-1] && best.size < c.limits.Max
	mayShrink := best == c.curve[0] && best.size > c.floor
	switch knee := c.limits.clamp(1.1 * c.curve.knee()); {
	case knee < best.size && !c.curve.near(knee) && (!mayGrow || 1.5*float64(knee) < size):
		return knee
	case mayShrink && c.rests == 0 && c.window.coresBusy():
		// Spare workers that compute hold up the whole process, and these readings too, so haste matters.
		down := max(c.stride, min(c.window.crowding(), maxCrowdedStride))
		return c.limits.clamp(min(size-1, max(size/down, float64(c.window.last().cores))))
	case mayShrink && (c.downFirst || !mayGrow):
		return c.limits.clamp(min(size-1, size/max(c.stride, 1.5)))
	case mayGrow:
		return c.limits.clamp(max(size+1, size*up))
	}
	return c.curve.refine()
}

// rest ends a search, and prepares the probe that will follow. Too many workers cost little, so probes
// look downwards ever more rarely: after rests 1, 2, 4, 8 and 16 of every 32.
func (c *controller) rest(best point) {
	c.curve, c.stride, c.downFirst, c.floor = curve{best}, probeStride, false, best.size
	c.restUntil = c.window.last().at + max(minRest, 50*c.runTime)
	if c.rests = c.rests%32 + 1; c.rests&(c.rests-1) == 0 {
		c.floor = c.limits.Min
	}
}
