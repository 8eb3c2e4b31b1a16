package executor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/executor/executor"
)

// benchSpeedUp times the work on one core and on two by turns, and reports the medians. Give it a count
// such as -benchtime 9x.
func benchSpeedUp(b *testing.B, work func(p *executor.StealingPool) time.Duration) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	on := func(cores int) float64 {
		runtime.GOMAXPROCS(cores)
		p := executor.NewWorkStealing(cores)
		defer p.Close()
		return work(p).Seconds()
	}
	var one, ratios []float64
	for b.Loop() {
		one = append(one, on(1))
		ratios = append(ratios, one[len(one)-1]/on(2))
	}
	b.ReportMetric(slices.Sorted(slices.Values(one))[len(one)/2]*1e3, "ms-on-one")
	b.ReportMetric(slices.Sorted(slices.Values(ratios))[len(one)/2], "speed-up")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkSpeedUpLimit shows what the machine allows: two goroutines that compute, with no pool.
func BenchmarkSpeedUpLimit(b *testing.B) {
	benchSpeedUp(b, func(*executor.StealingPool) time.Duration {
		start := time.Now()
		var halves sync.WaitGroup
		for range 2 {
			halves.Go(func() {
				for node := range uint64(200_000) {
					unbalancedChildren(node)
				}
			})
		}
		halves.Wait()
		return time.Since(start)
	})
}

// A benchSorter is a merge sort whose merges are split too, so that no long step is left to one core.
type benchSorter struct{ pool *executor.StealingPool }

const benchSortCutOff = 4096

func (s benchSorter) both(ctx context.Context, a, b forkFunc) (int, error) {
	fork := executor.Submit(ctx, s.pool, a)
	_, errB := b(ctx)
	_, errA := fork.Wait(ctx)
	return 0, errors.Join(errA, errB)
}

// sort takes two copies of the same numbers, and leaves them sorted in to.
func (s benchSorter) sort(to, from []int) forkFunc {
	return func(ctx context.Context) (int, error) {
		if len(to) <= benchSortCutOff {
			slices.Sort(to)
			return 0, nil
		}
		mid := len(to) / 2
		if _, err := s.both(ctx, s.sort(from[:mid], to[:mid]), s.sort(from[mid:], to[mid:])); err != nil {
			return 0, err
		}
		return s.merge(to, from[:mid], from[mid:])(ctx)
	}
}

func (s benchSorter) merge(to, a, b []int) forkFunc {
	return func(ctx context.Context) (int, error) {
		if min(len(a), len(b)) > benchSortCutOff {
			i := len(a) / 2
			j, _ := slices.BinarySearch(b, a[i])
			return s.both(ctx, s.merge(to[:i+j], a[:i], b[:j]), s.merge(to[i+j:], a[i:], b[j:]))
		}
		i, j := 0, 0
		for k := range to {
			if j == len(b) || i < len(a) && a[i] <= b[j] {
				to[k], i = a[i], i+1
			} else {
				to[k], j = b[j], j+1
			}
		}
		return 0, nil
	}
}

func BenchmarkSpeedUpMergeSort(b *testing.B) {
	const n = 1 << 22
	input, numbers, scratch := rand.New(rand.NewPCG(1, 2)).Perm(n), make([]int, n), make([]int, n)
	benchSpeedUp(b, func(p *executor.StealingPool) time.Duration {
		copy(numbers, input)
		copy(scratch, input)
		start := time.Now()
		_, err := executor.Submit(bg, p, benchSorter{p}.sort(numbers, scratch)).Wait(bg)
		took := time.Since(start)
		benchCheck(b, err)
		for i, number := range numbers {
			if number != i {
				b.Fatal("the numbers are not sorted")
			}
		}
		return took
	})
}

// unbalancedChildren hashes a node into its children, which takes about a microsecond. Below the root, a
// node has four children or, a little more than three times in four, none. So most subtrees are tiny, a
// few are huge, and nothing tells them apart beforehand.
func unbalancedChildren(node uint64) (first uint64, n int) {
	random := rand.NewPCG(node, 1)
	for range 500 {
		first = random.Uint64()
	}
	switch {
	case node == 0:
		return first, 2000
	case first%10_000 < 2490:
		return first, 4
	}
	return first, 0
}

func BenchmarkSpeedUpUnbalancedTree(b *testing.B) {
	want := 0
	for nodes := []uint64{0}; len(nodes) > 0; want++ {
		first, n := unbalancedChildren(nodes[0])
		nodes = nodes[1:]
		for i := range uint64(n) {
			nodes = append(nodes, first+i)
		}
	}
	var search func(p *executor.StealingPool, node uint64) forkFunc
	search = func(p *executor.StealingPool, node uint64) forkFunc {
		return func(ctx context.Context) (int, error) {
			first, n := unbalancedChildren(node)
			forks := make([]*executor.Future[int], 0, 4)
			for i := range uint64(n) {
				forks = append(forks, executor.Submit(ctx, p, search(p, first+i)))
			}
			size := 1
			for _, fork := range slices.Backward(forks) {
				below, err := fork.Wait(ctx)
				if err != nil {
					return 0, err
				}
				size += below
			}
			return size, nil
		}
	}
	benchSpeedUp(b, func(p *executor.StealingPool) time.Duration {
		start := time.Now()
		size, err := executor.Submit(bg, p, search(p, 0)).Wait(bg)
		if benchCheck(b, err); size != want {
			b.Fatalf("found %d nodes of %d", size, want)
		}
		return time.Since(start)
	})
	b.ReportMetric(float64(want), "nodes")
}

// BenchmarkForkLimit shows what the allocator allows: Fibonacci on two goroutines with no pool, where a
// fork only allocates its future and its closure.
func BenchmarkForkLimit(b *testing.B) {
	const n, value, forks = 29, 514_229, 832_039
	for b.Loop() {
		var halves sync.WaitGroup
		for range 2 {
			halves.Go(func() {
				if got := new(benchAllocator).fib(n); got != value {
					b.Errorf("got %d, want %d", got, value)
				}
			})
		}
		halves.Wait()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*2*forks), "ns/op")
}

// A benchAllocator makes what it is given escape to the heap.
type benchAllocator struct {
	future *executor.Future[int]
	fork   func() int
	_      [128]byte
}

func (a *benchAllocator) fib(n int) int {
	if n < 2 {
		return n
	}
	fork := func() int { return a.fib(n - 1) }
	a.future, a.fork = new(executor.Future[int]), fork
	return a.fib(n-2) + fork()
}

// BenchmarkForkShapes times one fork, in trees of other shapes than the comparison's Fibonacci.
func BenchmarkForkShapes(b *testing.B) {
	const n = 1 << 16
	type key struct{}
	wide := func(r stealRig, ctx context.Context) (sum int, err error) {
		forks := make([]*executor.Future[int], n)
		for i := range forks {
			forks[i] = r.fork(ctx, returnOne)
		}
		for i := 0; i < n && err == nil; i++ {
			var one int
			one, err = forks[i].Wait(ctx)
			sum += one
		}
		return sum, err
	}
	for name, shape := range map[string]func(stealRig, context.Context) (int, error){
		"wide":         wide,
		"wide-derived": func(r stealRig, ctx context.Context) (int, error) { return wide(r, context.WithValue(ctx, key{}, 0)) },
		"deep":         func(r stealRig, ctx context.Context) (int, error) { return r.chain(n-1, returnOne)(ctx) },
		"older-first": func(r stealRig, ctx context.Context) (int, error) {
			leaves, err := r.tree(15, returnOne)(ctx)
			return 2 * leaves, err
		},
		"one-by-one": func(r stealRig, ctx context.Context) (sum int, err error) {
			for i := 0; i < n && err == nil; i++ {
				var one int
				one, err = r.call(ctx, returnOne)
				sum += one
			}
			return sum, err
		},
	} {
		for _, workers := range []int{1, 2, 16} {
			b.Run(fmt.Sprintf("%s/workers=%d", name, workers), func(b *testing.B) {
				r := stealRig{StealingPool: managed(b, executor.NewWorkStealing(workers))}
				for b.Loop() {
					got, err := r.call(b.Context(), func(ctx context.Context) (int, error) { return shape(r, ctx) })
					if benchCheck(b, err); got != n {
						b.Fatalf("got %d, want %d", got, n)
					}
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/op")
			})
		}
	}
}
