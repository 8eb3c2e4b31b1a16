package autosize

import (
	"fmt"
	"math"
	"time"
)

// An adviser recommends a size for a pool that it may not change. It can try nothing, so it goes by
// Little's law: the workers in use are the arrival rate times the run time.
type adviser struct {
	limits  Limits
	window  window
	runTime time.Duration
	demand  demand
	advised int
}

func newAdviser(limits Limits) *adviser { return &adviser{limits: limits} }

func (a *adviser) decide(o observation) decision {
	d := decision{pause: maxPause / 2}
	a.window.add(o)
	if a.window.length() < time.Second || !a.window.showsDemand(a.runTime) {
		return d
	}
	a.runTime = a.window.runTime(a.runTime)
	workers, reason := a.estimate()
	a.window.restart()
	size := a.limits.clamp(workers)
	if news := math.Abs(math.Log(float64(size)/float64(a.advised))) > math.Log(headroom); news && reason != "" {
		a.advised, d.size, d.reason = size, size, reason
	}
	return d
}

// estimate returns the workers that the load calls for and why, or no reason if it is too soon to say.
func (a *adviser) estimate() (workers float64, reason string) {
	w, o := a.window, a.window.last()
	if !w.pressed() || w.saturated() == 0 && o.waiting == 0 {
		if workers, known := a.demand.add(w); known {
			return workers, fmt.Sprintf("the pool keeps up, with %.1f workers in use", w.busy())
		}
		return 0, ""
	}
	a.demand.forget()
	arrivals := float64(o.submitted-w[0].submitted) / w.length().Seconds()
	needed, size := arrivals*a.runTime.Seconds(), float64(o.size)
	switch {
	case w.coresBusy():
		return size, "work is waiting, but no core is free"
	case w.completed() == 0:
		return float64(unstick(a.limits, o.size)), "every worker is stuck"
	case needed > 1.1*size:
		return math.Ceil(headroom * needed), fmt.Sprintf("%.4g tasks/s arrive and take %v each", arrivals, a.runTime.Round(time.Microsecond))
	}
	// Submitters that wait hide how much more they would send.
	return 2 * size, "work is waiting: more workers are worth a try"
}
