package main

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/configfile"
)

const (
	taskTime    = 100 * time.Millisecond // on average
	wavePeriod  = 40 * time.Second
	overload    = 1.25 // the peak of the load, over what the workers can do
	mostWorkers = 500  // that a load is made for, however large the pool
	connections = 24   // of the database behind the self-sizing pool
)

// loadPools keeps a load on each pool that the file has, until ctx ends.
func loadPools(ctx context.Context, file *configfile.File, reloaded <-chan struct{}) {
	var loads sync.WaitGroup
	defer loads.Wait()
	running := map[*executor.Pool]context.CancelFunc{}
	for {
		wanted := map[*executor.Pool]context.CancelFunc{}
		for _, managed := range file.Pools() {
			pool := managed.(*executor.Pool)
			stop, ok := running[pool]
			if !ok {
				var loadCtx context.Context
				loadCtx, stop = context.WithCancel(ctx)
				loads.Go(func() { load(loadCtx, pool) })
			}
			wanted[pool] = stop
			delete(running, pool)
		}
		for _, stop := range running { // those that have left the file
			stop()
		}
		running = wanted

		select {
		case <-reloaded:
		case <-ctx.Done():
			return
		}
	}
}

// load submits tasks at a rate that rises and falls. The rate is set by the pool's size at the start, so
// that tuning the pool has an effect.
func load(ctx context.Context, pool *executor.Pool) {
	stats := pool.Stats()
	workers, task := min(stats.MaxWorkers, mostWorkers), work
	if stats.Name == selfSizing {
		workers, task = connections, newDatabase()
	}
	peak := overload * float64(workers) / taskTime.Seconds()

	start := time.Now().Add(-rand.N(wavePeriod))
	due := 0.0
	const tick = 10 * time.Millisecond
	for ticks := time.Tick(tick); ctx.Err() == nil; <-ticks {
		wave := math.Sin(2 * math.Pi * time.Since(start).Seconds() / wavePeriod.Seconds())
		for due += peak * (0.6 + 0.4*wave) * tick.Seconds(); due >= 1; due-- {
			_ = pool.Go(ctx, task) // a refusal is counted, and shows on the dashboard
		}
	}
}

// work stands for a call to another service.
func work(ctx context.Context) error {
	select {
	case <-time.After(time.Duration((1 + rand.ExpFloat64()) * float64(taskTime/2))):
	case <-ctx.Done():
	}
	return nil
}

// newDatabase returns a task that needs a connection: a bottleneck for autosize to find.
func newDatabase() func(context.Context) error {
	inUse := make(chan struct{}, connections)
	return func(ctx context.Context) error {
		inUse <- struct{}{}
		defer func() { <-inUse }()
		return work(ctx)
	}
}
