package autosize_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/autosize"
)

// The pool starts with one worker, and grows while that gets more done.
func ExampleRun() {
	ctx := context.Background()
	pool := executor.NewFixed(1, executor.WithName("fetch"))
	var sizer sync.WaitGroup
	sizer.Go(func() {
		if err := autosize.Run(ctx, pool, autosize.Limits{Min: 1, Max: 500}); err != nil {
			fmt.Println(err)
		}
	})

	for range 1000 {
		_ = pool.Go(ctx, func(context.Context) error {
			time.Sleep(10 * time.Millisecond) // a call to another service
			return nil
		})
	}
	_ = pool.Wait(ctx) // first, since sizing ends with shutdown
	_ = pool.Close()
	sizer.Wait()

	stats := pool.Stats()
	fmt.Println("completed:", stats.Completed, "grew:", stats.LargestWorkers > 1)
	// Output: completed: 1000 grew: true
}

// A Sizer can watch a pool and only log the size that it would choose.
func ExampleSizer() {
	pool := executor.NewFixed(64, executor.WithName("mail"))
	defer pool.Close()

	sizer := autosize.Sizer{
		Limits:        autosize.Limits{Min: 4, Max: 500},
		Logger:        slog.Default().With("component", "sizing"),
		RecommendOnly: true,
	}
	go func() {
		if err := sizer.Run(context.Background(), pool); err != nil {
			slog.Error("no recommendations", "error", err)
		}
	}()
}
