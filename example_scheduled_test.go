package executor_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/executor/executor"
)

func ExampleScheduledPool_Schedule() {
	ctx, pool := context.Background(), executor.NewSingleScheduled()
	say := func(text string) executor.TaskFunc {
		return func(context.Context) error {
			fmt.Println(text)
			return nil
		}
	}

	timeout, err := pool.Schedule(ctx, time.Hour, say("timed out"))
	if err != nil {
		panic(err)
	}
	timeout.Cancel()
	fmt.Println(timeout.Err())

	if _, err := pool.Schedule(ctx, 10*time.Millisecond, say("reminder")); err != nil {
		panic(err)
	}
	pool.Close() // waits for the reminder
	// Output:
	// context canceled
	// reminder
}

func ExampleScheduledPool_ScheduleAtFixedRate() {
	pool := executor.NewScheduled(2, executor.WithErrorHandler(func(_ context.Context, err error) {
		fmt.Println("failed:", err)
	}))
	defer pool.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	runs := 0 // runs never overlap, so this needs no lock
	poll, err := pool.ScheduleAtFixedRate(ctx, 0, time.Millisecond, executor.TaskFunc(func(context.Context) error {
		if runs++; runs < 3 {
			return errors.New("not ready")
		}
		fmt.Println("ready")
		stop()
		return nil
	}))
	if err != nil {
		panic(err)
	}
	<-poll.Done()
	fmt.Println(poll.Err())
	// Output:
	// failed: not ready
	// failed: not ready
	// ready
	// context canceled
}

func ExampleWithStopOnFailure() {
	pool := executor.NewSingleScheduled(executor.WithStopOnFailure(true), executor.WithErrorHandler(func(_ context.Context, err error) {
		fmt.Println("failed:", err)
	}))
	defer pool.Close()

	renewals := 0
	lease, err := pool.ScheduleWithFixedDelay(context.Background(), 0, time.Millisecond, executor.TaskFunc(func(context.Context) error {
		if renewals++; renewals == 3 {
			return errors.New("lease lost")
		}
		return nil
	}))
	if err != nil {
		panic(err)
	}
	<-lease.Done()
	fmt.Println("ended at run", renewals, "with:", lease.Err())
	// Output:
	// failed: lease lost
	// ended at run 3 with: lease lost
}

func ExampleSubmitAfter() {
	ctx, pool := context.Background(), executor.NewScheduled(1)
	defer pool.Close()

	answer := executor.SubmitAfter(ctx, pool, 10*time.Millisecond, func(context.Context) (int, error) {
		return 42, nil
	})
	fmt.Println(answer.Wait(ctx))
	// Output: 42 <nil>
}
