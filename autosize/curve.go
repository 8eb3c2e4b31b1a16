package autosize

import (
	"cmp"
	"math"
	"slices"
)

// A point is the throughput that was measured at one size.
type point struct {
	size  int
	rate  float64
	noise float64 // the relative standard error of rate
	span  float64 // seconds measured
	rough bool    // measured only for long enough to tell it from the best
}

const (
	// workerCost turns "the smallest size with full throughput" into a peak to be found: twice the workers
	// must do 2^workerCost times the work, about a tenth more.
	workerCost = 0.14
	// drift is how much a machine's speed wanders between measurements, which no one of them shows.
	drift = 0.01
	// memory is the seconds of earlier measurement that count against a new one.
	memory = 1.0
)

func (p point) perWorker() float64 { return p.rate / float64(p.size) }

func (p point) score() float64 {
	return math.Log(max(p.rate, leastRate)) - workerCost*math.Log(float64(p.size))
}

// merge adds to p an earlier measurement of the same size.
func (p point) merge(earlier point) point {
	weight := min(earlier.span, max(memory, 2*p.span))
	span := p.span + weight
	p.rate = (p.rate*p.span + earlier.rate*weight) / span
	p.noise = math.Hypot(p.noise*p.span, earlier.noise*weight) / span
	p.span = span
	return p
}

// contradicts reports whether the load must have changed between q and p. Under one load, workers get no
// faster for being more, and no slower for being fewer.
func (p point) contradicts(q point) bool {
	faster, margin := math.Log(p.perWorker()/q.perWorker()), 0.1+2*math.Hypot(p.noise, q.noise)
	return p.size >= q.size && faster > margin || p.size <= q.size && faster < -margin
}

// A curve is what is known of throughput under the present load, in order of size.
type curve []point

func (c *curve) add(p point) {
	i, found := slices.BinarySearchFunc(*c, p, func(p, q point) int { return cmp.Compare(p.size, q.size) })
	switch {
	case !found:
		*c = slices.Insert(*c, i, p)
	case (*c)[i].rough:
		(*c)[i] = p
	default:
		(*c)[i] = p.merge((*c)[i])
	}
}

// best returns the point that scores highest, or the zero point. More workers must win by more than the noise.
func (c curve) best() (best point) {
	for i, p := range c {
		if i == 0 || p.score()-p.noise-drift > best.score()-best.noise/2 {
			best = p
		}
	}
	return best
}

// knee returns the fewest workers that could match the best, if each were as fast as at a size nearby.
func (c curve) knee() float64 {
	best := c.best()
	fastest := best.perWorker()
	for i, p := range c {
		if 4*p.size >= best.size || c[i+1] == best {
			fastest = max(fastest, p.perWorker()/(1+p.noise/3))
		}
	}
	return best.rate / fastest
}

// near reports whether a size within a tenth of the given one has been measured.
func (c curve) near(size int) bool {
	return slices.ContainsFunc(c, func(p point) bool { return 10*max(p.size, size) <= 11*min(p.size, size) })
}

// refine returns the size beside the best that is most worth measuring, or the best size if none is.
func (c curve) refine() int {
	best := c.best()
	for _, p := range c {
		if p != best && p.rough && p.score()+p.noise/2 > best.score() {
			return p.size // it lost only for being uncertain
		}
	}
	i := slices.Index(c, best)
	size, most := best.size, 0.19 // the least gain worth a measurement
	if slices.ContainsFunc(c[i:], func(p point) bool { return p.rate*(1.1+p.noise) < best.rate }) {
		most = 0.055 // too many workers do harm, so there is no plateau to be content with
	}
	for _, neighbour := range c[max(0, i-1):min(len(c), i+2)] {
		// If throughput rises and falls no faster than in proportion to the size, the most that a gap can
		// hide is half its width, less half the drop across it. A greater drop is a cliff, anywhere in the gap.
		width, drop := math.Log(float64(neighbour.size)/float64(best.size)), math.Log(best.rate/neighbour.rate)
		hidden := (math.Abs(width) - drop) / 2
		if width > 0 {
			hidden = min(math.Abs(hidden), width/2)
		}
		middle := int(math.Round(float64(best.size) * math.Exp(width/2)))
		if hidden > most && middle != best.size && middle != neighbour.size {
			size, most = middle, hidden
		}
	}
	return size
}

// roughWillDo reports whether a short measurement is enough to choose the next size.
func (c curve) roughWillDo(p point) bool {
	best := c.best()
	switch {
	case len(c) == 0:
		return true
	case slices.ContainsFunc(c, func(q point) bool { return q.size == p.size }):
		return len(c) == 1 && best.rough && !p.contradicts(best)
	case p.size < best.size && p.perWorker() < 0.9*best.perWorker():
		return false // slow tasks are left over from a larger size
	case 2*p.size >= 3*best.size && p.perWorker() >= 0.85*best.perWorker():
		return true // it scales
	}
	return math.Abs(p.score()-best.score()) > 0.05+2*p.noise
}
