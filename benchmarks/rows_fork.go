package main

import (
	"context"

	"github.com/executor/executor"
)

// Fibonacci's 30th number takes this many forks when each call forks one branch.
const fibN, fibValue, fibForks = 30, 832_040, 1_346_268

func forkRows() []row {
	return []row{{name: "Fork and join, Fibonacci with no cut-off", n: fibForks, contenders: []contender{
		{"executor", subject, func(int) {
			ctx, p := context.Background(), executor.NewWorkStealing(0)
			root := executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return forkFib(ctx, p, fibN) })
			expect("Fibonacci", must(root.Wait(ctx)), fibValue)
		}},
		{"goroutines", peer, func(int) { expect("Fibonacci", goFib(fibN), fibValue) }},
	}}}
}

func forkFib(ctx context.Context, p *executor.StealingPool, n int) (int, error) {
	if n < 2 {
		return n, nil
	}
	left := executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return forkFib(ctx, p, n-1) })
	b, err := forkFib(ctx, p, n-2)
	if err != nil {
		return 0, err
	}
	a, err := left.Wait(ctx)
	return a + b, err
}

func goFib(n int) int {
	if n < 2 {
		return n
	}
	left := make(chan int, 1)
	go func() { left <- goFib(n - 1) }()
	b := goFib(n - 2)
	return <-left + b
}
