package autosize

import (
	"math"
	"time"
)

// An observation is one reading of a pool. The controller knows nothing else, not even the time.
type observation struct {
	at    time.Duration
	late  time.Duration // how long the scheduler kept the reader waiting
	cores int

	size     int
	elastic  bool // core is below max
	active   int
	waiting  int // tasks that are queued or blocked
	capacity int // of the queue

	submitted, completed, failed, saturated uint64

	timed      uint64 // runs in runSeconds
	runSeconds float64
}

// useful counts the work done. Failures weigh next to nothing, or a downstream that fails fast when
// overloaded would reward growth; but not nothing, so that tasks which all fail still have a throughput.
func (o observation) useful() float64 {
	return float64(o.completed-o.failed) + float64(o.failed)/1024
}

// A window is a series of observations of a pool at one size.
type window []observation

const (
	maxObservations = 256
	leastRate       = 1e-9 // keeps logarithms finite
	minPause        = 10 * time.Millisecond
	maxPause        = 80 * time.Millisecond
	// Go preempts after 10 ms, so a timer is about that late when no core is free.
	lateWhenCoresBusy = 5 * time.Millisecond
)

func (w *window) add(o observation) {
	if len(*w) == maxObservations {
		for i := range maxObservations / 2 {
			(*w)[i] = (*w)[2*i] // counters are cumulative, so only detail is lost
		}
		*w = (*w)[:maxObservations/2]
	}
	*w = append(*w, o)
}

// restart keeps only the last observation.
func (w *window) restart() { *w = append((*w)[:0], w.last()) }

func (w window) last() observation     { return w[len(w)-1] }
func (w window) length() time.Duration { return w.last().at - w[0].at }
func (w window) completed() float64    { return float64(w.last().completed - w[0].completed) }
func (w window) saturated() float64    { return float64(w.last().saturated - w[0].saturated) }

func (w window) mean(of func(observation) float64) float64 {
	sum := 0.0
	for _, o := range w {
		sum += of(o)
	}
	return sum / float64(len(w))
}

func (w window) share(where func(observation) bool) float64 {
	return w.mean(func(o observation) float64 {
		if where(o) {
			return 1
		}
		return 0
	})
}

// busy returns the mean number of workers with a task.
func (w window) busy() float64 {
	return w.mean(func(o observation) float64 { return float64(o.active) })
}

// turns returns how many tasks each busy worker has completed.
func (w window) turns() float64 { return w.completed() / max(1, w.busy()) }

// runTime returns the mean run time of the tasks that ended, or otherwise if none was timed.
func (w window) runTime(otherwise time.Duration) time.Duration {
	timed := w.last().timed - w[0].timed
	if timed == 0 {
		return otherwise
	}
	return seconds((w.last().runSeconds - w[0].runSeconds) / float64(timed))
}

// showsDemand reports whether the window is long enough to tell how many workers are in use.
func (w window) showsDemand(runTime time.Duration) bool {
	length := w.length()
	return length >= preciseSpan && (length >= 3*runTime || w.turns() >= 6 || length >= runTime/2 && w.busy() == 0)
}

// pressed reports whether the load could have used more workers: nearly always none was free, or a fair
// share of the tasks found the pool full.
func (w window) pressed() bool {
	return w.saturated() > 0.03*w.completed() ||
		w.share(func(o observation) bool { return o.waiting > 0 || o.active >= o.size }) >= 0.85
}

// catchingUp reports whether the backlog, at the rate that it is falling, will soon be gone. With
// no core free, a fall may mean only that the submitters cannot run.
func (w window) catchingUp(runTime time.Duration) bool {
	within := max(time.Second, 3*runTime)
	left := float64(w.last().waiting)
	fall := float64(w[0].waiting) - left
	return w.saturated() == 0 && fall > 0 && left*w.length().Seconds() < fall*within.Seconds() && !w.coresBusy()
}

// coresBusy reports whether the process has no core to spare, and the pool a worker for each.
func (w window) coresBusy() bool {
	return w.last().size > w.last().cores && w.share(func(o observation) bool { return o.late > lateWhenCoresBusy }) > 0.5
}

// crowding returns how many times longer the reader waited for a core than it would behind one goroutine.
func (w window) crowding() float64 {
	return w.mean(func(o observation) float64 { return float64(o.late) / float64(lateWhenCoresBusy) })
}

// rate returns the throughput, in tasks a second.
func (w window) rate() float64 { return max(w.rateBetween(0, 1), leastRate) }

// rateBetween returns the throughput between two fractions of the window. Workers that start together
// finish together, so a plain count depends on whether a batch falls just inside. Fading the ends out (a
// Hann window) brings that error below 3% once the span holds two turns.
func (w window) rateBetween(from, to float64) float64 {
	length := w.length().Seconds()
	// weightUpTo is the integral of the weight, which is 1 over the whole span.
	weightUpTo := func(o observation) float64 {
		x := min(1, max(0, ((o.at-w[0].at).Seconds()/length-from)/(to-from)))
		return x - math.Sin(2*math.Pi*x)/(2*math.Pi)
	}
	rate := 0.0
	for i, o := range w[1:] {
		if before := w[i]; o.at > before.at {
			rate += (weightUpTo(o) - weightUpTo(before)) * (o.useful() - before.useful()) / (o.at - before.at).Seconds()
		}
	}
	return rate
}

// noise returns the relative standard error of rate. It goes by how much parts of the window differ. If
// they are too short to tell, it assumes that tasks end at random.
func (w window) noise() float64 {
	const parts = 5 // each a third of the window, and half over the next
	rate, squares := w.rate(), 0.0
	for i := range parts {
		d := w.rateBetween(float64(i)/6, float64(i+2)/6)/rate - 1
		squares += d * d
	}
	spread, random := math.Sqrt(squares/(parts-1)/3), 1/math.Sqrt(w.completed())
	if w.turns() < 6 {
		return random
	}
	// So few parts often agree by chance.
	return max(spread, random/4)
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e8) * float64(time.Second)) }
