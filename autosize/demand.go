package autosize

import (
	"math"
	"slices"
	"time"
)

const (
	headroom    = 1.25
	minPatience = 750 * time.Millisecond
	maxPatience = 6 * time.Second
)

// demand is the number of workers that the load has lately needed, while the pool kept up.
type demand struct {
	needs    []need
	patience time.Duration // how far back to look, beyond minPatience
	shrunkAt time.Duration // zero once it has been regretted
}

type need struct {
	since   time.Duration
	workers float64
}

// add returns the most workers that any recent window needed, and whether there have been enough windows.
func (d *demand) add(w window) (workers float64, known bool) {
	workers = headroom*w.busy() + 0.5
	for _, o := range w {
		workers = max(workers, headroom*float64(o.active+o.waiting-o.capacity)) // a peak that no queue holds
	}
	if w.saturated() > 0 {
		workers = max(workers, float64(w.last().size))
	}
	d.needs = append(d.needs, need{w[0].at, math.Ceil(workers)})
	horizon := w.last().at - max(minPatience, d.patience)
	for len(d.needs) > 3 && d.needs[1].since <= horizon {
		d.needs = slices.Delete(d.needs, 0, 1)
	}
	for _, n := range d.needs {
		workers = max(workers, n.workers)
	}
	return workers, len(d.needs) >= 3 && d.needs[0].since <= horizon
}

func (d *demand) forget() { d.needs = d.needs[:0] }

func (d *demand) shrunk(now time.Duration) { d.shrunkAt = now }

// exceeded notes that the pool has fallen behind. If it shrank only lately, the load comes in bursts, and
// the next lull must be longer to count.
func (d *demand) exceeded(now time.Duration) {
	d.forget()
	switch {
	case d.shrunkAt == 0:
	case now-d.shrunkAt < maxPatience:
		d.patience = min(3*max(minPatience, d.patience), maxPatience)
	default:
		d.patience = 0
	}
	d.shrunkAt = 0
}
