package servertest

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/jetstream"
)

// BenchmarkConsumers drains a backlog of 10 ms tasks with one consumer process, and then with two.
func BenchmarkConsumers(b *testing.B) {
	const n = 4000
	drain := func(consumers int) time.Duration {
		s := newSite(b)
		o := s.connect(jetstream.Config{})
		overflowJobs(b, o, n, 10*time.Millisecond)()
		began := time.Now()
		var processes []*process
		for range consumers {
			processes = append(processes, start(b, "consumer", s.url, 0))
		}
		awaitPending(b, o, 0)
		took := time.Since(began)
		for _, p := range processes {
			p.stop(b)
		}
		return took
	}
	var one, two time.Duration
	for b.Loop() {
		one, two = one+drain(1), two+drain(2)
	}
	compare(b, n, "one", one, "two", two)
}

// BenchmarkOverflow takes turns between Execute on a full pool and the client's own acknowledged Publish,
// of the same bytes to a stream with the same settings.
func BenchmarkOverflow(b *testing.B) {
	for _, syncAlways := range []bool{false, true} {
		for _, submitters := range []int{1, 16} {
			b.Run(fmt.Sprintf("sync=%v/submitters=%d", syncAlways, submitters), func(b *testing.B) {
				s := newSite(b, func(o *server.Options) { o.SyncAlways = syncAlways })
				pool, payload := fullPool(b, s.connect(jetstream.Config{})), job{ID: 1234, Sleep: time.Second}
				data, err := json.Marshal(payload)
				require.NoError(b, err)
				s.connect(jetstream.Config{Name: "baseline"})

				const n = 512 // short turns, so that both meet the same disk
				turn := func(publish func(context.Context) error) time.Duration {
					began := time.Now()
					var group sync.WaitGroup
					for range submitters {
						group.Go(func() {
							for range n / submitters {
								if err := publish(context.Background()); err != nil {
									b.Error(err)
								}
							}
						})
					}
					group.Wait()
					return time.Since(began)
				}
				var plain, overflow time.Duration
				for b.Loop() {
					plain += turn(func(ctx context.Context) error {
						_, err := s.js.Publish(ctx, "executor.baseline.tasks.v1.job", data)
						return err
					})
					overflow += turn(func(ctx context.Context) error { return pool.Execute(ctx, jobs.Task(payload)) })
				}
				compare(b, n, "plain", plain, "overflow", overflow)
			})
		}
	}
}

// BenchmarkLocal runs empty tasks on a pool with room: closures on a plain pool, and tasks of a kind on one
// that would overflow.
func BenchmarkLocal(b *testing.B) {
	handle := func(context.Context, job) error { return nil }
	kind := jetstream.NewKind("k", handle)
	run := func(b *testing.B, handler executor.RejectionHandler, task func(job) executor.Task) {
		ctx, pool := context.Background(), executor.NewFixed(2, executor.WithRejectionHandler(handler))
		defer pool.Close()
		b.ReportAllocs()
		for id := 1; b.Loop(); id++ {
			if err := pool.Execute(ctx, task(job{ID: id})); err != nil {
				b.Fatal(err)
			}
			if id%4096 == 0 { // so that the queue never fills
				require.NoError(b, pool.Wait(ctx))
			}
		}
		require.Zero(b, pool.Stats().Saturated)
	}
	b.Run("closure", func(b *testing.B) {
		run(b, executor.Abort, func(j job) executor.Task {
			return executor.TaskFunc(func(ctx context.Context) error { return handle(ctx, j) })
		})
	})
	b.Run("kind", func(b *testing.B) { run(b, newSite(b).connect(jetstream.Config{}), kind.Task) })
}

func compare(b *testing.B, perLoop int, baseName string, base time.Duration, name string, took time.Duration) {
	tasks := float64(b.N * perLoop)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(tasks/base.Seconds(), baseName+"-tasks/s")
	b.ReportMetric(tasks/took.Seconds(), name+"-tasks/s")
	b.ReportMetric(base.Seconds()/took.Seconds(), "ratio")
}
