package main

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"math"
	"strings"
)

// A table prints results as Markdown, row by row.
type table struct {
	out     io.Writer
	group   string
	logSum  float64
	grouped int
	bars    []bar
}

type bar struct {
	label string
	ratio float64
}

func newTable(out io.Writer, samples int) *table {
	t := &table{out: out}
	t.printf("%s; median of %d; time and allocations per task\n\n", describeMachine(), samples)
	t.printf("| Work | executor | Best peer | Ratio | Baselines | Allocations, ours / peer's | Peak MiB, ours / peer's |\n")
	t.printf("|---|--:|---|--:|---|--:|--:|\n")
	return t
}

func (t *table) printf(format string, args ...any) { must(fmt.Fprintf(t.out, format, args...)) }

func (t *table) add(r row, results []result) {
	if r.group != t.group {
		t.finish()
		t.group = r.group
	}
	ours := results[0]
	var best *result
	var baselines []string
	for _, res := range results {
		if res.role == baseline {
			baselines = append(baselines, fmt.Sprintf("%s %.0f ns", res.name, res.Nanos))
		} else if res.role == peer && (best == nil || res.Nanos < best.Nanos) {
			best = &res
		}
	}
	if best == nil {
		t.printf("| %s | %.0f ns | | | %s | %.2f | %.0f |\n", r.name, ours.Nanos, strings.Join(baselines, ", "), ours.Allocs, ours.PeakMiB)
		return
	}
	ratio := best.Nanos / ours.Nanos
	t.printf("| %s | %.0f ns | %s %.0f ns | %.2f× | %s | %.2f / %.2f | %.0f / %.0f |\n", r.name, ours.Nanos, best.name, best.Nanos,
		ratio, strings.Join(baselines, ", "), ours.Allocs, best.Allocs, ours.PeakMiB, best.PeakMiB)
	if r.group == "" {
		t.bars = append(t.bars, bar{r.name, ratio})
	} else {
		t.logSum += math.Log(ratio)
		t.grouped++
	}
}

// finish closes the current group with its geometric mean.
func (t *table) finish() {
	if t.grouped > 0 {
		mean := bar{t.group + ": geometric mean", math.Exp(t.logSum / float64(t.grouped))}
		t.printf("| **%s** | | | **%.2f×** | | | |\n", mean.label, mean.ratio)
		t.bars = append(t.bars, mean)
	}
	t.logSum, t.grouped = 0, 0
}

// chart draws the ratios as bars, with a line where the best peer stands.
func (t *table) chart() []byte {
	const left, width, top, step = 300.0, 380.0, 44, 24
	widest := 1.0
	for _, b := range t.bars {
		widest = max(widest, b.ratio)
	}
	height := top + step*len(t.bars) + 26
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 %d" font-family="sans-serif" font-size="13">`+"\n", height)
	fmt.Fprintln(&svg, `<rect width="100%" height="100%" fill="#fff"/>`)
	fmt.Fprintln(&svg, `<text x="12" y="24" font-size="15" font-weight="bold">Times as fast as the best peer</text>`)
	for i, b := range t.bars {
		y, w := top+step*i, width*b.ratio/widest
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d" text-anchor="end">%s</text>`, left-8, y+13, html.EscapeString(b.label))
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.1f" height="17" fill="#2f6fb5"/>`, left, y, w)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%.1f×</text>`+"\n", left+w+6, y+13, b.ratio)
	}
	x := left + width/widest
	fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="#222" stroke-dasharray="3 3"/>`, x, top-6, height-24)
	fmt.Fprintf(&svg, `<text x="%.1f" y="%d" text-anchor="middle">1×</text>`+"\n</svg>\n", x, height-9)
	return svg.Bytes()
}
