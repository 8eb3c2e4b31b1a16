// Command benchmarks times this library beside its peers and prints the table of ratios.
//
// Every sample runs in a process of its own, so that no contender inherits another's heap or goroutines,
// and the contenders of a row take turns.
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"time"
)

type role int

const (
	subject  role = iota // this library
	peer                 // what its targets are measured against
	baseline             // shown beside them
)

type contender struct {
	name string
	role role
	run  func(n int) // does n operations, and checks that they were done
}

type row struct {
	group      string // rows that share a geometric mean
	name       string
	n          int
	contenders []contender
}

// A sample is one timed run. Times and allocations are per operation.
type sample struct{ Nanos, Allocs, PeakMiB float64 }

type result struct {
	contender
	sample
}

func allRows() []row { return slices.Concat(poolRows(), futureRows(), timerRows(), forkRows()) }

func main() {
	log.SetFlags(0)
	rowPattern := flag.String("rows", "", "run only the rows that match this regular expression")
	namePattern := flag.String("with", "", "compare only with the contenders that match this regular expression")
	samples := flag.Int("samples", 5, "samples for each contender, of which the median is shown")
	verbose := flag.Bool("v", false, "show every contender on standard error")
	chart := flag.String("chart", "", "write a chart of the ratios to this SVG file")
	child := flag.Bool("child", false, "take one sample of the row and contender with the given numbers")
	profile := flag.String("cpuprofile", "", "write a profile of this library's last sample to this file")
	flag.Parse()

	if *child {
		r := allRows()[must(strconv.Atoi(flag.Arg(0)))]
		check(json.NewEncoder(os.Stdout).Encode(takeSample(r.contenders[must(strconv.Atoi(flag.Arg(1)))], r.n, *profile)))
		return
	}
	rows, err := regexp.Compile(*rowPattern)
	names, nameErr := regexp.Compile(*namePattern)
	if err := cmp.Or(err, nameErr); err != nil {
		log.Fatal(err)
	}
	if *samples < 1 {
		log.Fatalf("-samples must be at least 1, got %d", *samples)
	}

	table := newTable(os.Stdout, *samples)
	for i, r := range allRows() {
		if !rows.MatchString(r.name) {
			continue
		}
		results := measure(i, r, names, *samples, *profile)
		if *verbose {
			for _, res := range results {
				log.Printf("  %-12s %8.1f ns %6.2f allocs %6.0f MiB", res.name, res.Nanos, res.Allocs, res.PeakMiB)
			}
		}
		table.add(r, results)
	}
	table.finish()
	if *chart != "" {
		check(os.WriteFile(*chart, table.chart(), 0o644))
	}
}

func measure(index int, r row, names *regexp.Regexp, count int, profile string) []result {
	samples := make([][]sample, len(r.contenders))
	for range count {
		for i, c := range r.contenders {
			if c.role != subject && !names.MatchString(c.name) {
				continue
			}
			cmd := exec.Command(must(os.Executable()), "-child", "-cpuprofile", profile, strconv.Itoa(index), strconv.Itoa(i))
			cmd.Stderr = os.Stderr
			var s sample
			check(json.Unmarshal(must(cmd.Output()), &s))
			samples[i] = append(samples[i], s)
		}
	}
	var results []result
	for i, all := range samples {
		if len(all) > 0 {
			results = append(results, result{r.contenders[i], sample{
				Nanos:   median(all, func(s sample) float64 { return s.Nanos }),
				Allocs:  median(all, func(s sample) float64 { return s.Allocs }),
				PeakMiB: median(all, func(s sample) float64 { return s.PeakMiB }),
			}})
		}
	}
	return results
}

func median(samples []sample, field func(sample) float64) float64 {
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(field(a), field(b)) })
	return field(samples[len(samples)/2])
}

func takeSample(c contender, n int, profile string) sample {
	if profile != "" && c.role == subject {
		check(pprof.StartCPUProfile(must(os.Create(profile))))
		defer pprof.StopCPUProfile()
		for range 9 { // one run gives too few samples
			c.run(n)
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	c.run(n)
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	return sample{
		Nanos:   float64(elapsed) / float64(n),
		Allocs:  float64(after.Mallocs-before.Mallocs) / float64(n),
		PeakMiB: float64(after.Sys) / (1 << 20), // what the runtime has taken from the system never falls
	}
}

func describeMachine() string {
	return fmt.Sprintf("%s %s/%s, GOMAXPROCS %d", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
}
