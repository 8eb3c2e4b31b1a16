package executor_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/executor/executor"
)

// Run these with -cpu 1,2 for the speed-up: the pool has one worker for each of GOMAXPROCS.

func BenchmarkStealingMergeSort(b *testing.B) {
	const n, cutOff = 1 << 22, 4096
	p := managed(b, executor.NewWorkStealing(0))
	var sort func(s, scratch []int) forkFunc
	sort = func(s, scratch []int) forkFunc {
		return func(ctx context.Context) (int, error) {
			if len(s) <= cutOff {
				slices.Sort(s)
				return 0, nil
			}
			mid := len(s) / 2
			fork := executor.Submit(ctx, p, sort(s[:mid], scratch[:mid]))
			if _, err := sort(s[mid:], scratch[mid:])(ctx); err != nil {
				return 0, err
			}
			_, err := fork.Wait(ctx)
			copy(scratch, s)
			for to, i, j := 0, 0, mid; i < mid; to++ {
				if j < len(s) && scratch[j] < scratch[i] {
					s[to], j = scratch[j], j+1
				} else {
					s[to], i = scratch[i], i+1
				}
			}
			return 0, err
		}
	}
	input, numbers, scratch := rand.New(rand.NewPCG(1, 2)).Perm(n), make([]int, n), make([]int, n)
	for b.Loop() {
		copy(numbers, input)
		_, err := executor.Submit(bg, p, sort(numbers, scratch)).Wait(bg)
		benchCheck(b, err)
	}
	if !slices.IsSorted(numbers) {
		b.Fatal("the numbers are not sorted")
	}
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

func BenchmarkStealingUnbalancedTree(b *testing.B) {
	want := 0
	for nodes := []uint64{0}; len(nodes) > 0; want++ {
		first, n := unbalancedChildren(nodes[0])
		nodes = nodes[1:]
		for i := range uint64(n) {
			nodes = append(nodes, first+i)
		}
	}
	p := managed(b, executor.NewWorkStealing(0))
	var search func(node uint64) forkFunc
	search = func(node uint64) forkFunc {
		return func(ctx context.Context) (int, error) {
			first, n := unbalancedChildren(node)
			forks := make([]*executor.Future[int], 0, 4)
			for i := range uint64(n) {
				forks = append(forks, executor.Submit(ctx, p, search(first+i)))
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
	for b.Loop() {
		size, err := executor.Submit(bg, p, search(0)).Wait(bg)
		if benchCheck(b, err); size != want {
			b.Fatalf("found %d nodes of %d", size, want)
		}
	}
	b.ReportMetric(float64(want), "nodes")
}
