package main

import (
	"context"
	"sync"

	"github.com/alitto/pond/v2"
	"github.com/bytedance/gopkg/util/gopool"
	"github.com/gammazero/workerpool"
	"github.com/panjf2000/ants/v2"
	concpool "github.com/sourcegraph/conc/pool"
	"golang.org/x/sync/errgroup"

	"github.com/executor/executor"
)

// A pool is one library behind the two calls that the plain rows need.
type pool struct {
	// bind adapts f once, and returns the call that submits it.
	bind func(ctx context.Context, f func()) (submit func())
	// bindFresh is bind for a task that is given a new context each time.
	bindFresh func(f func(context.Context)) (submit func(context.Context))
}

type library struct {
	name string
	role role
	open func(workers int) pool
}

var libraries = []library{
	{"executor", subject, func(workers int) pool { return executorPool(executor.NewFixed(workers)) }},
	{"ants", peer, func(workers int) pool {
		p := must(ants.NewPool(workers))
		return plainPool(func(f func()) { check(p.Submit(f)) })
	}},
	{"pond", peer, func(workers int) pool {
		p := pond.NewPool(workers)
		return plainPool(func(f func()) { check(p.Go(f)) })
	}},
	{"conc", peer, func(workers int) pool { return plainPool(concpool.New().WithMaxGoroutines(workers).Go) }},
	{"errgroup", peer, errgroupPool},
	{"workerpool", peer, func(workers int) pool { return plainPool(workerpool.New(workers).Submit) }},
	{"gopool", peer, func(workers int) pool {
		return plainPool(gopool.NewPool("bench", int32(workers), gopool.NewConfig()).Go)
	}},
	{"go", baseline, func(int) pool { return plainPool(func(f func()) { go f() }) }},
	{"channel", baseline, channelPool},
}

func executorPool(p *executor.Pool) pool {
	return pool{
		bind: func(ctx context.Context, f func()) func() {
			task := func(context.Context) error { f(); return nil }
			return func() { check(p.Go(ctx, task)) }
		},
		bindFresh: func(f func(context.Context)) func(context.Context) {
			task := func(ctx context.Context) error { f(ctx); return nil }
			return func(ctx context.Context) { check(p.Go(ctx, task)) }
		},
	}
}

func plainPool(submit func(func())) pool {
	return pool{
		bind: func(_ context.Context, f func()) func() { return func() { submit(f) } },
		bindFresh: func(f func(context.Context)) func(context.Context) {
			return func(ctx context.Context) { submit(func() { f(ctx) }) }
		},
	}
}

func errgroupPool(workers int) pool {
	g := new(errgroup.Group)
	g.SetLimit(workers)
	return pool{
		bind: func(_ context.Context, f func()) func() {
			task := func() error { f(); return nil }
			return func() { g.Go(task) }
		},
		bindFresh: func(f func(context.Context)) func(context.Context) {
			return func(ctx context.Context) { g.Go(func() error { f(ctx); return nil }) }
		},
	}
}

// channelPool is the pool that people write by hand, with the buffer of NewFixed's queue.
func channelPool(workers int) pool {
	tasks := make(chan func(), 1<<16)
	for range workers {
		go func() {
			for f := range tasks {
				f()
			}
		}()
	}
	return plainPool(func(f func()) { tasks <- f })
}

// inParallel shares n operations among goroutines, and waits for those.
func inParallel(goroutines, n int, work func(n int)) {
	var wg sync.WaitGroup
	for i := range goroutines {
		wg.Go(func() { work((n + i) / goroutines) })
	}
	wg.Wait()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
