// Periodic runs three jobs on a scheduled pool: one that fails now and then, one that overruns its
// period, and one that is under way when the pool shuts down. It stops after a second, or at Ctrl-C.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/executor/executor"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, log.New(os.Stdout, "", 0)); err != nil {
		log.Fatal(err)
	}
}

func run(interrupted context.Context, out *log.Logger) error {
	start := time.Now()
	say := func(format string, args ...any) {
		out.Printf("%5d ms  %s", time.Since(start).Milliseconds(), fmt.Sprintf(format, args...))
	}
	pool := executor.NewScheduled(3, executor.WithErrorHandler(func(_ context.Context, err error) {
		say("%v; the schedule goes on", err)
	}))
	defer pool.ShutdownNow()

	// Runs of one job never overlap, so its state needs no lock.
	pings := 0
	ping := executor.TaskFunc(func(context.Context) error {
		if pings++; pings == 2 {
			return errors.New("ping: no answer")
		}
		say("ping: ok")
		return nil
	})
	reports := 0
	report := executor.TaskFunc(func(ctx context.Context) error {
		if reports++; reports == 1 {
			say("report: this one is slow")
			return work(ctx, 700*time.Millisecond)
		}
		say("report: written")
		return nil
	})
	backup := executor.TaskFunc(func(ctx context.Context) error {
		if err := work(ctx, 500*time.Millisecond); err != nil {
			return err
		}
		say("backup: saved")
		return nil
	})

	// The jobs do not get the signal's context, which would cancel a backup halfway.
	ctx := context.Background()
	if _, err := pool.ScheduleAtFixedRate(ctx, 0, 300*time.Millisecond, ping); err != nil {
		return err
	}
	reporting, err := pool.ScheduleAtFixedRate(ctx, 50*time.Millisecond, 200*time.Millisecond, report)
	if err != nil {
		return err
	}
	if _, err := pool.ScheduleWithFixedDelay(ctx, 0, 200*time.Millisecond, backup); err != nil {
		return err
	}

	select {
	case <-interrupted.Done():
	case <-time.After(time.Second):
	}
	say("shutting down")
	grace, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := pool.Shutdown(grace); err != nil {
		return err
	}
	stats := pool.Stats()
	say("stopped after %d runs: %d failed, and report skipped %d", stats.Completed, stats.Failed, reporting.Missed())
	return nil
}

// work stands in for something that takes time.
func work(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
