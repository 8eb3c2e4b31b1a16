// Chart runs a self-sizing pool under one load after another, and draws its size and throughput as SVG.
//
//	go run ./autosize/internal/chart > docs/sizing.svg
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"strings"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/autosize"
	"github.com/executor/executor/autosize/internal/load"
)

const (
	width, height = 860, 450
	left, right   = 56.0, 844.0
	top, bottom   = 8.0, 408.0
	plotHeight    = 150.0

	samplesPerRate = 10 // a count over one sample is mostly noise
)

func main() {
	const ms = time.Millisecond
	phase := func(title string, l load.Load, seconds time.Duration) load.Phase {
		l.Name = title
		return load.Phase{Load: l, Length: seconds * time.Second}
	}
	phases := []load.Phase{
		phase("60 connections,\nheld for 20 ms", load.Slots(60, 20*ms), 8),
		phase("4,000 tasks/s\nthat wait 50 ms", load.Waiting(4000, 50*ms), 8),
		phase("A service that slows\nabove 50 calls at once", load.Overloading(50, 10*ms), 8),
		phase("Computing\non every core", load.Computing(), 8),
		phase("No load", load.Load{Task: load.Computing().Task}, 4), // what is queued still computes
	}
	pool := executor.NewFixed(1, executor.WithQueueCapacity(1024))
	go func() {
		if err := autosize.Run(context.Background(), pool, autosize.Limits{Min: 1, Max: 5000}); err != nil {
			log.Fatal(err)
		}
	}()
	draw(phases, load.Run(pool, phases...))
}

type point struct{ x, y float64 }

func draw(phases []load.Phase, trace load.Trace) {
	end := trace[len(trace)-1].At
	x := func(at time.Duration) float64 { return left + (right-left)*float64(min(at, end))/float64(end) }

	fmt.Printf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#333">
<title>The size and throughput of a self-sizing pool under %d loads in turn</title>
<rect width="100%%" height="100%%" fill="#fff"/>
`, width, height, len(phases))
	var from time.Duration
	for i, phase := range phases {
		to := from + phase.Length
		if i%2 == 0 {
			fmt.Printf(`<rect x="%.1f" y="%g" width="%.1f" height="%g" fill="#f2f4f7"/>`+"\n", x(from), top, x(to)-x(from), bottom-top)
		}
		for row, line := range strings.Split(phase.Name, "\n") {
			label((x(from)+x(to))/2, top+17+15*float64(row), "middle", line)
		}
		from = to
	}
	for at := time.Duration(0); at <= from; at += 4 * time.Second {
		label(x(at), bottom+16, "middle", fmt.Sprint(at.Seconds()))
	}
	label((left+right)/2, bottom+34, "middle", "seconds")

	var sizes, rates []point
	for i, s := range trace {
		if i > 0 && s.Size != trace[i-1].Size {
			sizes = append(sizes, point{x(s.At), float64(trace[i-1].Size)})
		}
		if i == 0 || s.Size != trace[i-1].Size || i == len(trace)-1 {
			sizes = append(sizes, point{x(s.At), float64(s.Size)})
		}
		if i > 0 && i%samplesPerRate == 0 {
			part := trace[i-samplesPerRate : i+1]
			rates = append(rates, point{x((part[0].At + s.At) / 2), part.Throughput()})
		}
	}
	plot("Workers (log scale)", "#1f62b8", bottom-plotHeight-36, sizes, logarithmic)
	plot("Tasks completed a second", "#b8500f", bottom, rates, linear)
	fmt.Println("</svg>")
}

// A scale returns grid lines that reach a value, and the height of any value, from 0 to 1 at the last line.
type scale func(most float64) (grid []float64, height func(float64) float64)

func linear(most float64) (grid []float64, height func(float64) float64) {
	step := math.Pow(10, math.Ceil(math.Log10(most))-1)
	for _, factor := range []float64{0.5, 1, 2} {
		if most <= 5*factor*step {
			step *= factor
			break
		}
	}
	for value := 0.0; value < most+step; value += step {
		grid = append(grid, value)
	}
	return grid, func(value float64) float64 { return value / grid[len(grid)-1] }
}

func logarithmic(most float64) (grid []float64, height func(float64) float64) {
	for value := 1.0; value < 4*most; value *= 4 {
		grid = append(grid, value)
	}
	return grid, func(value float64) float64 { return math.Log(value) / math.Log(grid[len(grid)-1]) }
}

// plot draws a line over a grid whose lowest line is at base.
func plot(title, colour string, base float64, points []point, scale scale) {
	most := 2.0
	for _, p := range points {
		most = max(most, p.y)
	}
	grid, height := scale(most)
	y := func(value float64) float64 { return base - plotHeight*height(value) }
	for _, value := range grid {
		fmt.Printf(`<path d="M%g %.1fH%g" stroke="#d5d9df"/>`+"\n", left, y(value), right)
		label(left-6, y(value)+4, "end", fmt.Sprint(value))
	}
	fmt.Printf(`<text x="%g" y="%g" font-weight="bold" fill="%s">%s</text>`+"\n", left+4, base-plotHeight-7, colour, title)
	fmt.Printf(`<polyline fill="none" stroke="%s" stroke-width="1.6" stroke-linejoin="round" points="`, colour)
	for _, p := range points {
		fmt.Printf("%.1f,%.1f ", p.x, y(p.y))
	}
	fmt.Println(`"/>`)
}

func label(x, y float64, anchor, text string) {
	fmt.Printf(`<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, text)
}
