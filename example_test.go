package executor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// A pool fills its core workers, then its queue, then its extra workers, and then refuses.
func ExampleNew() {
	pool, err := executor.New(1, 2, executor.WithQueueCapacity(2))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	release := make(chan struct{})
	defer close(release)
	for range 5 {
		err := pool.Go(context.Background(), func(context.Context) error {
			<-release
			return nil
		})
		s := pool.Stats()
		fmt.Printf("workers %d, rejected %t\n", s.Workers, errors.Is(err, executor.ErrRejected))
	}
	// Output:
	// workers 1, rejected false
	// workers 1, rejected false
	// workers 1, rejected false
	// workers 2, rejected false
	// workers 2, rejected true
}

func ExampleNewFixed() {
	pool := executor.NewFixed(4)
	var sum atomic.Int64
	for i := range int64(100) {
		if err := pool.Go(context.Background(), func(context.Context) error {
			sum.Add(i)
			return nil
		}); err != nil {
			log.Fatal(err)
		}
	}
	pool.Close() // waits for the tasks
	fmt.Println(sum.Load())
	// Output: 4950
}

func ExampleNewSingle() {
	pool := executor.NewSingle()
	var journal []string // needs no lock, since the tasks run one at a time
	for _, entry := range []string{"open", "write", "close"} {
		if err := pool.Go(context.Background(), func(context.Context) error {
			journal = append(journal, entry)
			return nil
		}); err != nil {
			log.Fatal(err)
		}
	}
	pool.Close()
	fmt.Println(journal)
	// Output: [open write close]
}

func ExampleNewCached() {
	pool := executor.NewCached()
	defer pool.Close()

	release := make(chan struct{})
	defer close(release)
	for range 50 {
		if err := pool.Go(context.Background(), func(context.Context) error {
			<-release
			return nil
		}); err != nil {
			log.Fatal(err)
		}
	}
	s := pool.Stats()
	fmt.Printf("%d workers, %d queued\n", s.Workers, s.Queued)
	// Output: 50 workers, 0 queued
}

func ExampleNewFastResponse() {
	pool := executor.NewFastResponse(1, 2, executor.WithName("search"))
	defer pool.Close()

	release := make(chan struct{})
	defer close(release)
	for range 3 {
		fmt.Println(pool.Go(context.Background(), func(context.Context) error {
			<-release
			return nil
		}))
	}
	// Output:
	// <nil>
	// <nil>
	// executor: task rejected: pool "search" is running, with 2 of 2 workers (2 active) and 0 of 0 queued
}

// When the queue is full the loop runs a task itself, so it never gets far ahead of the workers.
func ExampleNewBatch() {
	pool := executor.NewBatch(2, 10)
	for range 1000 {
		if err := pool.Go(context.Background(), func(context.Context) error { return nil }); err != nil {
			log.Fatal(err)
		}
	}
	pool.Close()
	s := pool.Stats()
	fmt.Println(s.Completed+s.CallerRan, "ran,", s.Rejected, "rejected")
	// Output: 1000 ran, 0 rejected
}

// Three tasks meet a pool that has room for two.
func ExamplePolicy() {
	for _, policy := range []executor.Policy{
		executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest, executor.Block,
	} {
		pool := executor.NewFixed(1, executor.WithQueueCapacity(1), executor.WithRejectionHandler(policy))
		ctx, release := context.Background(), make(chan struct{})
		var ran []string
		letter := func(name string) executor.TaskFunc {
			return func(context.Context) error {
				if name == "a" {
					<-release
				}
				ran = append(ran, name)
				return nil
			}
		}
		if err := errors.Join(pool.Execute(ctx, letter("a")), pool.Execute(ctx, letter("b"))); err != nil {
			log.Fatal(err)
		}
		if policy == executor.Block {
			time.AfterFunc(10*time.Millisecond, func() { close(release) })
		}
		err := pool.Execute(ctx, letter("c"))
		if policy != executor.Block {
			close(release)
		}
		pool.Close()
		fmt.Printf("%v: ran %v, refused %t\n", policy, ran, err != nil)
	}
	// Output:
	// abort: ran [a b], refused true
	// caller-runs: ran [c a b], refused false
	// discard: ran [a b], refused false
	// discard-oldest: ran [a c], refused false
	// block: ran [a b c], refused false
}

// A handler can do its own work and then leave the decision to a policy.
func ExampleRejectionHandlerFunc() {
	logged := executor.RejectionHandlerFunc(func(ctx context.Context, pool *executor.Pool, task executor.Task) error {
		fmt.Println(pool.Stats().Name, "is full")
		return executor.CallerRuns.Reject(ctx, pool, task)
	})
	pool := executor.NewFastResponse(1, 1, executor.WithName("mail"), executor.WithRejectionHandler(logged))
	defer pool.Close()

	ctx, release := context.Background(), make(chan struct{})
	defer close(release)
	err := errors.Join(
		pool.Go(ctx, func(context.Context) error { <-release; return nil }),
		pool.Go(ctx, func(context.Context) error { fmt.Println("sent by the caller"); return nil }))
	fmt.Println(err)
	// Output:
	// mail is full
	// sent by the caller
	// <nil>
}

func ExamplePool_Reconfigure() {
	pool := executor.NewFixed(2)
	defer pool.Close()
	show := func(err error) {
		s := pool.Stats()
		fmt.Printf("core %d, max %d, capacity %d: %v\n", s.CoreWorkers, s.MaxWorkers, s.QueueCapacity, err)
	}
	show(pool.Reconfigure(executor.WithSize(4, 8), executor.WithQueueCapacity(100)))
	show(pool.Reconfigure(executor.WithQueueCapacity(5), executor.WithSize(9, 8))) // changes nothing
	// Output:
	// core 4, max 8, capacity 100: <nil>
	// core 4, max 8, capacity 100: executor: max-size: 8 is less than core-size 9
}

// Give the tasks a grace period, and then stop those that are left.
func ExamplePool_Shutdown() {
	pool := executor.NewSingle()
	started := make(chan struct{}, 3)
	for range 3 {
		if err := pool.Go(context.Background(), func(ctx context.Context) error {
			started <- struct{}{}
			<-ctx.Done()
			return nil
		}); err != nil {
			log.Fatal(err)
		}
	}
	<-started

	grace, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	if err := pool.Shutdown(grace); err != nil {
		fmt.Println(err)
		fmt.Println(len(pool.ShutdownNow()), "never started")
	}
	fmt.Println(pool.AwaitTermination(context.Background()), pool.Stats().State)
	// Output:
	// context deadline exceeded
	// 2 never started
	// <nil> terminated
}

// Tasks may submit tasks. Wait returns when the whole tree has run.
func ExamplePool_Wait() {
	pool := executor.NewFixed(4)
	defer pool.Close()

	var leaves atomic.Int64
	var visit func(depth int) executor.TaskFunc
	visit = func(depth int) executor.TaskFunc {
		return func(ctx context.Context) error {
			if depth == 0 {
				leaves.Add(1)
				return nil
			}
			return errors.Join(pool.Execute(ctx, visit(depth-1)), pool.Execute(ctx, visit(depth-1)))
		}
	}
	ctx := context.Background()
	if err := errors.Join(pool.Execute(ctx, visit(10)), pool.Wait(ctx)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(leaves.Load())
	// Output: 1024
}

func ExampleWithErrorHandler() {
	pool := executor.NewSingle(executor.WithErrorHandler(func(ctx context.Context, err error) {
		if panicked := (*executor.PanicError)(nil); errors.As(err, &panicked) {
			fmt.Println(executor.WorkerName(ctx), "recovered:", panicked.Value)
			return
		}
		fmt.Println(executor.WorkerName(ctx), "failed:", err)
	}))
	defer pool.Close()

	ctx := context.Background()
	if err := errors.Join(
		pool.Go(ctx, func(context.Context) error { panic("out of range") }),
		pool.Go(ctx, func(context.Context) error { return errors.New("disk full") }),
	); err != nil {
		log.Fatal(err)
	}
	// Output:
	// pool-worker-1 recovered: out of range
	// pool-worker-1 failed: disk full
}

func ExampleHooks() {
	type spanKey struct{}
	pool := executor.NewSingle(executor.WithName("mail"), executor.WithHooks(executor.Hooks{
		Before: func(ctx context.Context, info executor.TaskInfo) context.Context {
			return context.WithValue(ctx, spanKey{}, info.Pool+"/send")
		},
		After: func(ctx context.Context, _ executor.TaskInfo, err error) {
			fmt.Println("end of", ctx.Value(spanKey{}), err)
		},
		Terminated: func() { fmt.Println("terminated") },
	}))
	defer pool.Close()

	if err := pool.Go(context.Background(), func(ctx context.Context) error {
		fmt.Println("inside", ctx.Value(spanKey{}))
		return nil
	}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// inside mail/send
	// end of mail/send <nil>
	// terminated
}

func ExampleWorkerFactoryFunc() {
	factory := executor.WorkerFactoryFunc(func(_ context.Context, id executor.WorkerID) (executor.Worker, error) {
		name := fmt.Sprint("smtp-", id.Number)
		fmt.Println(name, "connects")
		return executor.Worker{Name: name, Close: func() error {
			fmt.Println(name, "hangs up")
			return nil
		}}, nil
	})
	pool := executor.NewSingle(executor.WithWorkerFactory(factory))
	defer pool.Close()

	if err := pool.Go(context.Background(), func(ctx context.Context) error {
		fmt.Println(executor.WorkerName(ctx), "sends")
		return nil
	}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// smtp-1 connects
	// smtp-1 sends
	// smtp-1 hangs up
}

func ExampleWorkerLocal() {
	buffers := &executor.WorkerLocal[*bytes.Buffer]{
		Open: func(context.Context, executor.WorkerID) (*bytes.Buffer, error) { return new(bytes.Buffer), nil },
		Close: func(b *bytes.Buffer) error {
			fmt.Println("flushed:", b)
			return nil
		},
	}
	pool := executor.NewSingle(executor.WithWorkerFactory(buffers))
	defer pool.Close()

	for _, part := range []string{"one ", "worker's ", "buffer"} {
		if err := pool.Go(context.Background(), func(ctx context.Context) error {
			buffer, ok := buffers.Get(ctx)
			if !ok {
				return errors.New("not on a worker")
			}
			buffer.WriteString(part)
			return nil
		}); err != nil {
			log.Fatal(err)
		}
	}
	// Output: flushed: one worker's buffer
}
