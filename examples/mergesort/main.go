// Mergesort sorts random numbers on a work-stealing pool, first with one worker and then with one for
// each core.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/executor/executor"
)

func main() {
	n := flag.Int("n", 4_000_000, "how many numbers to sort")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, *n); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, n int) error {
	if n < 0 {
		return fmt.Errorf("-n must not be negative, got %d", n)
	}
	input := rand.Perm(n)
	for _, workers := range slices.Compact([]int{1, runtime.GOMAXPROCS(0)}) {
		pool := executor.NewWorkStealing(workers)
		numbers, start := slices.Clone(input), time.Now()
		_, err := forkSort(ctx, pool, numbers, make([]int, n)).Wait(ctx)
		took := time.Since(start).Round(time.Millisecond)
		if err := errors.Join(err, pool.Close()); err != nil {
			return err
		}
		fmt.Fprintf(out, "workers=%d tasks=%d sorted=%t time=%v\n", workers, pool.Stats().Completed, slices.IsSorted(numbers), took)
	}
	return nil
}

// cutOff is the length below which a fork would gain too little.
const cutOff = 4096

// forkSort starts to sort s, with a scratch slice of the same length.
func forkSort(ctx context.Context, pool *executor.StealingPool, s, scratch []int) *executor.Future[struct{}] {
	return executor.Submit(ctx, pool, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, mergeSort(ctx, pool, s, scratch)
	})
}

func mergeSort(ctx context.Context, pool *executor.StealingPool, s, scratch []int) error {
	if len(s) <= cutOff {
		slices.Sort(s)
		return nil
	}
	// Fork one half and sort the other here. If no worker steals the fork, Wait runs it.
	mid := len(s) / 2
	left := forkSort(ctx, pool, s[:mid], scratch[:mid])
	if err := mergeSort(ctx, pool, s[mid:], scratch[mid:]); err != nil {
		return err
	}
	if _, err := left.Wait(ctx); err != nil {
		return err
	}
	merge(s, mid, scratch)
	return nil
}

// merge sorts s, whose parts before and from mid are sorted.
func merge(s []int, mid int, scratch []int) {
	left, right := scratch[:copy(scratch, s[:mid])], s[mid:]
	for i := 0; len(left) > 0; i++ {
		if len(right) > 0 && right[0] < left[0] {
			s[i], right = right[0], right[1:]
		} else {
			s[i], left = left[0], left[1:]
		}
	}
}
