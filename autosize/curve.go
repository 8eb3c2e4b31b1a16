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

func (p point) perWorker() float64 { return p.rate / float64(p.size) }

// merge combines two measurements of one size.
func (p point) merge(q point) point {
	span := p.span + q.span
	return point{
		size: p.size, rate: (p.rate*p.span + q.rate*q.span) / span, span: span,
		noise: math.Hypot(p.noise*p.span, q.noise*q.span) / span, rough: p.rough && q.rough,
	}
}

// A curve is what is known of throughput under the present load, in order of size.
type curve []point

// tolerance is the share of the top throughput that is not worth more workers.
const tolerance = 0.04

func (c curve) find(size int) (int, bool) {
	return slices.BinarySearchFunc(c, size, func(p point, size int) int { return cmp.Compare(p.size, size) })
}

func (c *curve) set(p point) {
	if i, found := c.find(p.size); found {
		(*c)[i] = p
	} else {
		*c = slices.Insert(*c, i, p)
	}
}

// bestIndex finds the smallest size that no other beats by more than the tolerance and its own noise.
func (c curve) bestIndex() int {
	top := 0.0
	for _, p := range c {
		top = max(top, p.rate/(1+p.noise))
	}
	return slices.IndexFunc(c, func(p point) bool { return p.rate >= (1-tolerance)*top })
}

func (c curve) best() point { return c[c.bestIndex()] }

// next returns the size most worth trying, or the best size if none is. Beyond the ends of the curve it
// moves by the factor step, and if there is only one point, downwards only if told to.
func (c curve) next(limits Limits, step float64, downFirst bool) int {
	i := c.bestIndex()
	best, size := c[i], float64(c[i].size)
	canGrow, canShrink := i == len(c)-1 && best.size < limits.Max, i == 0 && best.size > limits.Min
	switch {
	case canGrow && (!canShrink || !downFirst):
		return limits.clamp(max(size+1, size*step))
	case canShrink:
		return limits.clamp(min(size-1, size/step))
	}

	// Where more workers do harm, the best size is a peak, and must be found closely. On a plateau, it is
	// better to stay a little way in from the edge.
	peaked := slices.ContainsFunc(c[i+1:], func(p point) bool { return p.rate*(1+2*p.noise) < 0.9*best.rate })
	var lower, higher, lowerGap, higherGap float64
	if i > 0 {
		// Workers get no faster for being more, so fewer than these cannot match the best.
		below := c[i-1]
		fewest := max(float64(below.size), best.rate/max(below.perWorker()*(1+below.noise/2), best.perWorker()))
		switch gap := size / fewest; {
		case below.rate < best.rate/100 && size > 1.25*float64(below.size):
			lower, lowerGap = math.Sqrt(size*float64(below.size)), size/float64(below.size)
		case peaked && gap > 1.12:
			lower, lowerGap = math.Sqrt(size*fewest), gap
		case gap > 1.45:
			lower, lowerGap = 1.2*fewest, math.Inf(1)
		}
	}
	if i < len(c)-1 {
		if gap := float64(c[i+1].size) / size; gap > 1.5 || peaked && gap > 1.1 {
			higher, higherGap = size*math.Sqrt(gap), gap
		}
	}
	if higherGap > lowerGap {
		lower, higher = higher, lower
	}
	for _, candidate := range []float64{lower, higher} {
		if _, tried := c.find(limits.clamp(candidate)); candidate > 0 && !tried {
			return limits.clamp(candidate)
		}
	}
	return best.size
}
