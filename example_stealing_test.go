package executor_test

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/executor/executor"
)

func ExampleNewWorkStealing() {
	ctx, pool := context.Background(), executor.NewWorkStealing(0)
	defer pool.Close()

	var sum func(ctx context.Context, from, to int) (int, error)
	sum = func(ctx context.Context, from, to int) (total int, err error) {
		if to-from <= 1000 {
			for i := from; i < to; i++ {
				total += i
			}
			return total, nil
		}
		mid := (from + to) / 2
		fork := executor.Submit(ctx, pool, func(ctx context.Context) (int, error) { return sum(ctx, from, mid) })
		right, err := sum(ctx, mid, to)
		if err != nil {
			return 0, err
		}
		left, err := fork.Wait(ctx) // runs the fork here, unless another worker has stolen it
		return left + right, err
	}

	root := executor.Submit(ctx, pool, func(ctx context.Context) (int, error) { return sum(ctx, 0, 50_000) })
	fmt.Println(root.Wait(ctx))
	// Output: 1249975000 <nil>
}

// Forks need no join. Close waits for them, and lets them fork in turn.
func ExampleStealingPool_Go() {
	pool := executor.NewWorkStealing(0)

	var visited atomic.Int64
	var visit func(depth int) executor.TaskFunc
	visit = func(depth int) executor.TaskFunc {
		return func(ctx context.Context) error {
			visited.Add(1)
			for range depth {
				if err := pool.Go(ctx, visit(depth-1)); err != nil {
					return err
				}
			}
			return nil
		}
	}

	if err := pool.Go(context.Background(), visit(5)); err != nil {
		panic(err)
	}
	pool.Close()
	fmt.Println(visited.Load())
	// Output: 326
}
