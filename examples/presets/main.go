// Presets shows how each ready-made pool is set up, and runs the same job on all of them.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/executor/executor"
)

// pool is what this program needs of the three kinds of pool.
type pool interface {
	executor.Executor
	Stats() executor.Stats
	Close() error
}

func main() {
	const row = "%-26v %4v %6v  %-12v %8v  %-12v %v\n"
	fmt.Printf(row, "preset", "core", "max", "queue", "capacity", "when full", "squares")
	for _, preset := range []struct {
		name string
		pool pool
	}{
		{"NewFixed(4)", executor.NewFixed(4)},
		{"NewSingle()", executor.NewSingle()},
		{"NewCached()", executor.NewCached()},
		{"NewFastResponse(8, 200)", executor.NewFastResponse(8, 200)},
		{"NewBatch(4, 1000)", executor.NewBatch(4, 1000)},
		{"NewScheduled(2)", executor.NewScheduled(2)},
		{"NewSingleScheduled()", executor.NewSingleScheduled()},
		{"NewWorkStealing(4)", executor.NewWorkStealing(4)},
	} {
		squares, err := executor.InvokeAll(context.Background(), preset.pool, square(1), square(2), square(3))
		if err := errors.Join(err, preset.pool.Close()); err != nil {
			log.Fatal(err)
		}
		s := preset.pool.Stats()
		fmt.Printf(row, preset.name, s.CoreWorkers, s.MaxWorkers, s.Queue, s.QueueCapacity, s.Policy, squares)
	}
}

func square(n int) func(context.Context) (int, error) {
	return func(context.Context) (int, error) { return n * n, nil }
}
