// Package autosize keeps a pool at the smallest size that gives its full throughput.
//
//	pool := executor.NewFixed(1)
//	go autosize.Run(ctx, pool, autosize.Limits{Min: 1, Max: 5000})
//
// While work waits for workers, it tries other sizes, and keeps more workers only if throughput rose by
// more than the noise. So it stops at whatever the bottleneck is: the cores, a database's connections, or
// a service that slows under load. While no work waits, it keeps the workers in use and a quarter more.
//
// A [Sizer] can log elsewhere, or only recommend.
package autosize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"time"

	"github.com/executor/executor"
)

// Limits are the fewest and the most workers that a pool may be given. Min is at least 1.
type Limits struct{ Min, Max int }

func (l Limits) clamp(size float64) int {
	if size >= float64(l.Max) {
		return l.Max
	}
	return max(l.Min, int(math.Round(size)))
}

// Run sizes the pool until it is shut down, and then returns nil, or until ctx ends, and then returns
// ctx.Err(). Bad limits, or a pool that cannot be resized, are an error at once.
//
// It sets both core and max to the size that it chooses, and logs each change with its reason to
// [slog.Default]. If someone else resizes the pool, it carries on from there, within the limits. The pool
// keeps its last size when Run returns.
func Run(ctx context.Context, pool *executor.Pool, limits Limits) error {
	return Sizer{Limits: limits}.Run(ctx, pool)
}

// A Sizer is [Run] with choices.
type Sizer struct {
	Limits Limits
	// Logger gets a record at Info level for each change, with the attributes pool, from, to and reason.
	// Nil means [slog.Default].
	Logger *slog.Logger
	// RecommendOnly leaves the pool as it is, and logs the size that its load calls for. No size is
	// tried, so advice to grow cannot allow for a bottleneck downstream.
	RecommendOnly bool
}

// Run is as the function [Run].
func (s Sizer) Run(ctx context.Context, pool *executor.Pool) error {
	if err := s.check(ctx, pool); err != nil {
		return err
	}
	decide, message := newController(s.Limits).decide, "autosize: resized"
	if s.RecommendOnly {
		decide, message = newAdviser(s.Limits).decide, "autosize: recommended"
	}
	start := time.Now()
	var due time.Duration
	for tick := 0; ctx.Err() == nil; tick++ {
		stats := pool.Stats()
		if stats.State != executor.Running {
			return nil
		}
		o := observe(&stats, time.Since(start), due)
		d := decide(o)
		if d.reason != "" {
			if !s.RecommendOnly {
				if err := pool.Resize(d.size, d.size); err != nil {
					return fmt.Errorf("autosize: resizing pool %q: %w", stats.Name, err)
				}
			}
			cmp.Or(s.Logger, slog.Default()).LogAttrs(ctx, slog.LevelInfo, message, slog.String("pool", stats.Name),
				slog.Int("from", o.size), slog.Int("to", d.size), slog.String("reason", d.reason))
		}
		pause := dither(d.pause, tick)
		due = time.Since(start) + pause
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return ctx.Err()
}

func (s Sizer) check(ctx context.Context, pool *executor.Pool) error {
	switch {
	case ctx == nil:
		return errors.New("autosize: nil context")
	case pool == nil:
		return errors.New("autosize: nil pool")
	case s.Limits.Min < 1:
		return fmt.Errorf("autosize: Limits.Min must be at least 1, got %d", s.Limits.Min)
	case s.Limits.Max < s.Limits.Min:
		return fmt.Errorf("autosize: Limits.Max %d is less than Limits.Min %d", s.Limits.Max, s.Limits.Min)
	}
	size := max(s.Limits.Max, 2) // even a pool that cannot be resized accepts 1
	if err := pool.Validate(executor.WithSize(size, size)); err != nil {
		return fmt.Errorf("autosize: pool %q: %w", pool.Stats().Name, err)
	}
	return nil
}

// observe takes from a pool's stats, read at a time when they were due, what the controller needs.
func observe(s *executor.Stats, at, due time.Duration) observation {
	o := observation{
		at: at, late: at - due, cores: runtime.GOMAXPROCS(0),
		size: max(1, s.CoreWorkers, min(s.Workers, s.MaxWorkers)), elastic: s.CoreWorkers != s.MaxWorkers,
		active: s.ActiveWorkers, waiting: s.Queued + s.Blocked, capacity: s.QueueCapacity,
		submitted: s.Submitted, completed: s.Completed, failed: s.Failed, saturated: s.Saturated,
		timed: s.RunTime.Count, runSeconds: s.RunTime.Seconds,
	}
	if mayDelay := s.Queue == "delay" || s.Queue == "custom"; mayDelay && o.active < o.size {
		o.waiting = 0 // none is due, or the free worker would have it
	}
	return o
}

// dither varies the nth pause by up to a quarter, so that readings do not fall in step with a load that
// comes from a ticker.
func dither(pause time.Duration, n int) time.Duration {
	_, fraction := math.Modf(float64(n) * math.Phi)
	return time.Duration(float64(pause) * (0.75 + fraction/2))
}
