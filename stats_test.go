package executor_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func lasting(d time.Duration) executor.TaskFunc {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

// burstOf runs n tasks to their end, far too fast for all to be timed.
func burstOf(t *testing.T, p *executor.Pool, n int) {
	for range n {
		require.NoError(t, p.Go(bg, nop))
	}
	require.NoError(t, p.Wait(bg))
}

func TestStatsGauges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, 4, executor.WithQueueCapacity(4), executor.WithRejectionHandler(executor.Block))
		g := newGate(t)
		expect := func(want ...float64) {
			t.Helper()
			synctest.Wait()
			s := p.Stats()
			require.Equal(t, want, []float64{
				float64(s.Workers), float64(s.ActiveWorkers), s.Utilization,
				float64(s.Queued), float64(s.RemainingCapacity), s.QueueUsage, float64(s.Blocked),
			})
		}
		hold := func(n int) {
			for range n {
				go func() { _ = p.Go(bg, g.wait) }()
			}
		}
		expect(0, 0, 0, 0, 4, 0, 0)
		p.Prestart()
		expect(2, 0, 0, 0, 4, 0, 0)
		hold(3)
		expect(2, 2, 0.5, 1, 3, 0.25, 0)
		hold(6)
		expect(4, 4, 1, 4, 0, 1, 1)
		require.NoError(t, p.Reconfigure(executor.WithSize(1, 2), executor.WithQueueCapacity(1)))
		expect(4, 4, 1, 4, 0, 1, 1)
		require.NoError(t, p.Reconfigure(executor.WithQueueCapacity(executor.Unbounded)))
		expect(4, 4, 1, 5, executor.Unbounded, 0, 0)
		g.open()
		expect(2, 0, 0, 0, executor.Unbounded, 0, 0)
		require.Equal(t, 4, p.Stats().LargestWorkers)
	})
}

func TestStatsCountNoWorkerThatTheFactoryFailedToMake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quiet, _ := recordErrors()
		p := newPool(t, 4, 4, quiet, executor.WithWorkerFactory(executor.WorkerFactoryFunc(
			func(context.Context, executor.WorkerID) (executor.Worker, error) {
				return executor.Worker{}, errors.New("down")
			})))
		for range 4 {
			require.NoError(t, p.Go(bg, nop))
		}
		synctest.Wait()
		s := p.Stats()
		require.Equal(t, []int{0, 0, 4}, []int{s.Workers, s.ActiveWorkers, s.Blocked})
	})
}

func TestStatsStayTrueWhileOneWorkerTakesTheTasksOfAFailingFactory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 20_000
		r := newRig(t, n, n)
		r.add(1)
		r.set(executor.WithWorkerFactory(failingFactory()))
		r.add(1)
		for range n - 2 {
			require.NoError(t, r.Go(bg, nop))
		}
		r.finish(1)
		r.task(2).release <- nil
		for s := r.Stats(); s.Blocked > 0; s = r.Stats() {
			if s.Workers != 1 || s.ActiveWorkers > 1 {
				t.Fatal(s.LogValue())
			}
		}
	})
}

// Extra workers start one by one, so most of these never do.
func TestStatsCountNoWorkerThatALoweredMaxKeptFromStarting(t *testing.T) {
	overQueues(t, handOffQueues, func(t *testing.T, queue rigQueue) {
		const n = 200
		r := newRig(t, 0, n, queue.of(0))
		for range n {
			require.NoError(t, r.Execute(bg, r.newTask()))
		}
		r.set(executor.WithSize(0, 1))
		s, running := r.Stats(), len(r.running())
		require.Equal(t, []int{running, running, n - running}, []int{s.Workers, s.ActiveWorkers, s.Blocked})
		require.Equal(t, idsTo(running+1, n), r.queued())
		require.Equal(t, min(1, n-running), r.remove(n))
		r.finishAll()
		require.Len(t, r.started.all(), max(running, n-1))
	})
}

// Extra workers start one by one, so most of these have not yet when the pool refuses.
func TestARefusalCountsWorkersAsStatsDo(t *testing.T) {
	p, g := managed(t, executor.NewFastResponse(0, 200)), newGate(t)
	for range 200 {
		require.NoError(t, p.Go(bg, g.wait))
	}
	require.ErrorContains(t, p.Go(bg, nop), "200 of 200 workers (200 active)")
}

func TestStatsAsJSONAndInLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := managed(t, executor.NewCached(executor.WithName("a \"b\"\nc")))
		require.NoError(t, p.Execute(bg, lasting(time.Second)))
		require.NoError(t, p.Close())
		s := p.Stats()

		text, err := json.Marshal(s)
		require.NoError(t, err)
		require.Contains(t, string(text), `"state":"terminated","queue":"synchronous","policy":"block","keepAliveNanos":60000000000`)
		var decoded executor.Stats
		require.NoError(t, json.Unmarshal(text, &decoded))
		require.Equal(t, s, decoded)

		var log strings.Builder
		slog.New(slog.NewTextHandler(&log, nil)).Info("reading", "pool", s)
		for _, want := range []string{`pool.name="a \"b\"\nc"`, "pool.state=terminated", "pool.completed=1", "pool.runTime.mean=1s"} {
			require.Contains(t, log.String(), want)
		}
		require.Equal(t, 1, strings.Count(log.String(), "\n"))
	})
}

// histogramOf is the histogram that the durations should make.
func histogramOf(durations ...time.Duration) (h executor.Histogram) {
	for _, d := range durations {
		i, _ := slices.BinarySearch(executor.HistogramBounds(), d)
		h.Buckets[i]++
		h.Count++
		h.Seconds += d.Seconds()
	}
	return h
}

func TestStatsTimeEveryTaskAtLowRates(t *testing.T) {
	const s = time.Second
	for name, before := range map[string]func(*testing.T, *executor.Pool){
		"from the start": func(*testing.T, *executor.Pool) {},
		"after a burst": func(t *testing.T, p *executor.Pool) {
			burstOf(t, p, 5000)
			time.Sleep(100 * time.Millisecond)
			synctest.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := managed(t, executor.NewSingle())
				before(t, p)
				earlier := p.Stats()
				for _, d := range []time.Duration{s, 4 * s, 0, 3000 * s} {
					require.NoError(t, p.Execute(bg, lasting(d)))
				}
				require.NoError(t, p.Wait(bg))
				require.Equal(t, histogramOf(s, 4*s, 0, 3000*s), p.Stats().RunTime.Sub(earlier.RunTime))
				require.Equal(t, histogramOf(0, s, 5*s, 5*s), p.Stats().QueueWait.Sub(earlier.QueueWait))
			})
		})
	}
}

func TestStatsTimeEveryTaskAmidRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := managed(t, executor.NewFastResponse(1, 1))
		for range 5 {
			require.NoError(t, p.Execute(bg, lasting(time.Millisecond)))
			for range 1100 {
				require.ErrorIs(t, p.Go(bg, nop), executor.ErrRejected)
			}
			require.NoError(t, p.Wait(bg))
		}
		require.EqualValues(t, 5, p.Stats().RunTime.Count)
	})
}

func TestStatsAreUnbiasedAtHighRates(t *testing.T) {
	const tasks, batch = 50_000, 10
	rng := rand.New(rand.NewPCG(1, 2))
	for name, slow := range map[string]func(n int) bool{
		"every other": func(n int) bool { return n%2 == 0 },
		"at random":   func(int) bool { return rng.IntN(2) == 0 },
		"in phases":   func(n int) bool { return n/3000%2 == 0 },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, pause := managed(t, executor.NewSingle()), lasting(20*time.Microsecond)
				var ran, waited time.Duration
				for n := 0; n < tasks; {
					start := ran
					for range batch {
						task := executor.TaskFunc(nop)
						if waited += ran - start; slow(n) {
							task, ran = pause, ran+20*time.Microsecond
						}
						if n++; p.Execute(bg, task) != nil {
							t.Fatal("refused")
						}
					}
					require.NoError(t, p.Wait(bg))
				}
				s := p.Stats()
				require.NotEqualValues(t, tasks, s.RunTime.Count, "they were not sampled")
				require.InEpsilon(t, tasks, s.RunTime.Count, 0.05)
				require.InEpsilon(t, tasks, s.QueueWait.Count, 0.05)
				require.InEpsilon(t, ran/tasks, s.RunTime.Mean(), 0.15)
				require.InEpsilon(t, waited/tasks, s.QueueWait.Mean(), 0.15)
			})
		})
	}
}

func TestStatsSampleCallerRunTasksToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := managed(t, executor.NewFastResponse(1, 1, executor.WithRejectionHandler(executor.CallerRuns)))
		require.NoError(t, p.Go(bg, newGate(t).wait))
		for range 10_000 {
			require.NoError(t, p.Go(bg, nop))
		}
		synctest.Wait()
		require.InEpsilon(t, 10_000, p.Stats().RunTime.Count, 0.05)
		require.LessOrEqual(t, p.Stats().QueueWait.Count, uint64(1), "they never waited")
	})
}

func TestStatsShowAStuckTask(t *testing.T) {
	for name, burst := range map[string]int{"at a low rate": 0, "in a burst": 5000} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := managed(t, executor.NewFixed(2))
				g := newGate(t)
				burstOf(t, p, burst)
				time.Sleep(30 * time.Millisecond)
				require.Zero(t, p.Stats().LongestRunning)
				require.NoError(t, p.Go(bg, g.wait))
				time.Sleep(time.Minute)
				for range 5000 { // a later burst, on the other worker, changes nothing
					require.NoError(t, p.Go(bg, nop))
				}
				time.Sleep(time.Minute)
				age := p.Stats().LongestRunning
				require.GreaterOrEqual(t, age, 2*time.Minute)
				require.LessOrEqual(t, age, 2*time.Minute+time.Duration(min(burst, 100))*time.Millisecond)
				g.open()
				synctest.Wait()
				require.Zero(t, p.Stats().LongestRunning)
			})
		})
	}
}

func TestHistogramBounds(t *testing.T) {
	bounds := executor.HistogramBounds()
	require.Len(t, bounds, len(executor.Histogram{}.Buckets)-1)
	require.Equal(t, []time.Duration{1000, 1500, 2000, 3000, 5000, 7000, 10_000}, bounds[:7])
	require.Equal(t, 1000*time.Second, bounds[len(bounds)-1])
	require.IsIncreasing(t, bounds)
	clear(bounds)
	require.NotZero(t, executor.HistogramBounds()[0], "it is a copy")
}

func TestHistogramSummaries(t *testing.T) {
	const ms = time.Millisecond
	h := histogramOf(4*ms, 4*ms, 4*ms, 8*ms)
	require.Equal(t, 5*ms, h.Mean())
	for q, want := range map[float64]time.Duration{-1: 3 * ms, 0: 3 * ms, 0.375: 4 * ms, 0.75: 5 * ms, 0.875: 8500 * time.Microsecond, 1: 10 * ms, 2: 10 * ms} {
		require.Equal(t, want, h.Quantile(q), "q = %v", q)
	}
	require.Zero(t, h.Quantile(math.NaN()))
	require.Equal(t, 1000*time.Second, histogramOf(time.Hour).Quantile(0.5))
	require.Zero(t, h.Sub(h).Mean())
	require.Zero(t, h.Sub(h).Quantile(0.5))
}
