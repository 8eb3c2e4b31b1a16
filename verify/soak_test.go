package verify

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

var (
	soakFor  = flag.Duration("soak", 6*time.Second, "how long TestSoak runs")
	patience = flag.Duration("patience", time.Minute, "how long a round may take before it counts as hung")
	soakSeed = flag.Uint64("seed", 1, "the seed of TestSoak's first round")
)

// TestSoak runs short rounds of chaos, each on a new pool of a random make. A round's seed fixes the pool
// and the choices, though not how the goroutines interleave.
func TestSoak(t *testing.T) {
	// One context outlives all the rounds, so that anything left hanging from it shows in the heap.
	lifelong, cancel := context.WithCancel(context.Background())
	defer cancel()
	others := goleak.IgnoreCurrent()
	before, _ := liveMemory()
	seed, tasks := *soakSeed, 0
	var reachable sync.Map // the seeds of the rounds that have not been collected
	for start := time.Now(); time.Since(start) < *soakFor; seed++ {
		r := newRound(lifelong, seed)
		if faults := r.run(); len(faults) > 0 {
			t.Fatalf("-seed %d, %s:\n%s", seed, r.about, strings.Join(faults, "\n"))
		}
		tasks += len(r.jobs)
		reachable.Store(seed, r.about)
		runtime.AddCleanup(r, func(seed uint64) { reachable.Delete(seed) }, seed)
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		runtime.GC()
		for seed, about := range reachable.Range {
			t.Errorf("-seed %d, %s: the pool or a task is still reachable", seed, about)
		}
	}, 20*time.Second, 10*time.Millisecond)
	require.NoError(t, goleak.Find(others))
	after, _ := liveMemory()
	t.Logf("%d rounds, %d tasks; the heap went from %d to %d KiB", seed-*soakSeed, tasks, before>>10, after>>10)
	require.Less(t, after-before, int64(1<<20), "the heap has grown") // the runtime keeps its records of goroutines
}

type anyPool interface {
	executor.Executor
	executor.Managed
	Shutdown(context.Context) error
	ShutdownNow() []executor.Task
	AwaitTermination(context.Context) error
}

const (
	drivers = 4
	keys    = 3
)

// A round is the life of one pool.
type round struct {
	seed  uint64
	about string
	ctx   context.Context
	pool  anyPool
	keyed *executor.Keyed[int]

	maxWorkers, maxQueued int // no reconfiguration goes above these
	stealing              bool

	busy, factoryOpen, hooksOpen, terminations atomic.Int64
	runs                                       atomic.Uint64
	keyBusy                                    [keys]atomic.Int32
	lastOfKey                                  [keys][drivers]int // the key itself orders access
	cancelledBehindKey                         atomic.Bool        // such a future counts as completed, with no run

	mu     sync.Mutex
	jobs   []*job
	faults []string
}

func (r *round) expect(ok bool, format string, args ...any) {
	if ok {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.faults) < 10 {
		r.faults = append(r.faults, fmt.Sprintf(format, args...))
	}
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func oneIn(rng *rand.Rand, n int) bool { return rng.IntN(n) == 0 }

type (
	foreignQueue struct{ *executor.Queue }
	rankKey      struct{}
)

func byContextRank(a, b executor.Item) int {
	x, _ := a.Context().Value(rankKey{}).(int)
	y, _ := b.Context().Value(rankKey{}).(int)
	return cmp.Compare(x, y)
}

func newRound(ctx context.Context, seed uint64) *round {
	rng := rand.New(rand.NewPCG(seed, 0))
	r := &round{seed: seed, ctx: ctx, maxWorkers: oneOf(rng, 1, 2, 3, 8), maxQueued: oneOf(rng, 1, 2, 8, 300)}
	opts := []executor.Option{executor.WithErrorHandler(r.onError), executor.WithRejectionHandler(randomHandler(rng))}
	if oneIn(rng, 3) {
		opts, r.about = append(opts, executor.WithHooks(r.hooks())), r.about+"hooks, "
	}
	if oneIn(rng, 4) {
		opts, r.about = append(opts, executor.WithWorkerFactory(r.factory())), r.about+"factory, "
	}
	switch capacity := executor.WithQueueCapacity(r.maxQueued); seed % 4 {
	case 0:
		r.pool = executor.NewScheduled(r.maxWorkers, append(opts, capacity)...)
	case 1:
		r.pool, r.stealing = executor.NewWorkStealing(r.maxWorkers, append(opts, capacity)...), true
	default:
		queue := oneOf[executor.BlockingQueue](rng,
			executor.NewLinkedQueue(r.maxQueued), executor.NewLinkedQueue(r.maxQueued), executor.NewDelayQueue(r.maxQueued),
			executor.NewSynchronousQueue(), executor.NewFairSynchronousQueue(),
			executor.NewPriorityQueue(r.maxQueued, byContextRank), foreignQueue{executor.NewLinkedQueue(r.maxQueued)})
		r.maxQueued = queue.Cap()
		r.pool = executor.NewFixed(r.maxWorkers, append(opts, executor.WithQueue(queue))...)
	}
	r.keyed = executor.NewKeyed[int](r.pool, oneOf(rng, 1, 4, executor.Unbounded))
	s := r.pool.Stats()
	r.about += fmt.Sprintf("%s of %d, %s queue of %d", s.Kind, s.MaxWorkers, s.Queue, s.QueueCapacity)
	return r
}

func randomHandler(rng *rand.Rand) executor.RejectionHandler {
	policy := oneOf(rng, append(policies, executor.Block, executor.Block)...)
	switch rng.IntN(10) {
	case 0:
		return executor.Retry(2, 10*time.Microsecond, policy)
	case 1:
		return executor.RejectionHandlerFunc(admitOrDrop)
	}
	return policy
}

func admitOrDrop(ctx context.Context, pool *executor.Pool, task executor.Task) error {
	err := pool.TryExecute(ctx, task)
	if errors.Is(err, executor.ErrRejected) {
		pool.Drop(ctx, task, errChaos)
		return nil
	}
	return err
}

var errChaos = errors.New("chaos")

func (r *round) hooks() executor.Hooks {
	type hookKey struct{}
	return executor.Hooks{
		Before: func(ctx context.Context, _ executor.TaskInfo) context.Context {
			r.hooksOpen.Add(1)
			if r.runs.Load()%50 == 49 {
				panic(errChaos)
			}
			return context.WithValue(ctx, hookKey{}, true)
		},
		After:      func(context.Context, executor.TaskInfo, error) { r.hooksOpen.Add(-1) },
		Terminated: func() { r.expect(r.terminations.Add(1) == 1, "the pool terminated twice") },
	}
}

func (r *round) factory() executor.WorkerFactory {
	return executor.WorkerFactoryFunc(func(_ context.Context, id executor.WorkerID) (executor.Worker, error) {
		switch id.Number {
		case 3:
			return executor.Worker{}, errChaos
		case 11:
			panic(errChaos)
		}
		r.factoryOpen.Add(1)
		return executor.Worker{Close: func() error {
			r.factoryOpen.Add(-1)
			return nil
		}}, nil
	})
}

func (r *round) onError(_ context.Context, err error) {
	if j := (*job)(nil); errors.As(err, &j) {
		j.reports.Add(1)
	}
}

// run returns the faults that it found.
func (r *round) run() []string {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		r.live()
	}()
	var last executor.Stats
	tick := time.NewTicker(200 * time.Microsecond)
	defer tick.Stop()
	for hung := time.After(*patience); ; {
		select {
		case <-tick.C:
			last = r.checkReading(last)
			continue
		case <-hung:
			var stacks strings.Builder
			_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a Builder cannot fail
			r.expect(false, "hung at %v\n%s", last.LogValue(), &stacks)
		case <-ended:
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.faults
	}
}

func (r *round) live() {
	rng := rand.New(rand.NewPCG(r.seed, 1))
	steps := oneOf(rng, 10, 60, 300)
	var driving sync.WaitGroup
	for id := range drivers {
		d := &driver{round: r, id: id, rng: rand.New(rand.NewPCG(r.seed, uint64(2+id))), steps: steps, stopAt: -1}
		if oneIn(rng, 6) {
			d.stopAt = rng.IntN(steps)
		}
		d.start(&driving)
	}
	driving.Wait()
	if oneIn(rng, 4) {
		r.shutdownNow()
	}
	r.expect(r.pool.Shutdown(context.Background()) == nil, "Shutdown failed")
	r.checkEnd()
}

func (r *round) shutdownNow() {
	for _, task := range r.pool.ShutdownNow() {
		if j, ok := task.(*job); ok {
			j.returned.Add(1)
		}
	}
}

// checkReading checks what must hold of Stats at any moment.
func (r *round) checkReading(last executor.Stats) executor.Stats {
	s := r.pool.Stats()
	for claim, ok := range map[string]bool{
		"0 <= active <= workers <= max": 0 <= s.ActiveWorkers && s.ActiveWorkers <= s.Workers && s.Workers <= r.maxWorkers,
		"workers <= largest <= max":     s.Workers <= s.LargestWorkers && s.LargestWorkers <= r.maxWorkers,
		"0 <= queued <= capacity":       0 <= s.Queued && s.Queued <= r.maxQueued,
		"no gauge is negative":          min(s.Blocked, s.Forked, s.RemainingCapacity) >= 0 && s.LongestRunning >= 0,
		"failed <= completed":           s.Failed <= s.Completed,
		"fates <= submitted":            s.Completed+s.CallerRan+s.Rejected+s.Discarded <= s.Submitted,
		"the state moves forward":       s.State >= last.State,
		"counters only grow": s.Submitted >= last.Submitted && s.Completed >= last.Completed && s.Failed >= last.Failed &&
			s.CallerRan >= last.CallerRan && s.Rejected >= last.Rejected && s.Discarded >= last.Discarded,
	} {
		if !ok {
			r.expect(false, "not so that %s: %v after %v", claim, s.LogValue(), last.LogValue())
		}
	}
	return s
}

func (r *round) checkEnd() {
	runs := r.runs.Load()
	r.expect(r.factoryOpen.Load() == 0, "%d workers were not closed", r.factoryOpen.Load())
	r.expect(r.hooksOpen.Load() == 0, "%d tasks had no After hook", r.hooksOpen.Load())
	r.mu.Lock()
	jobs := r.jobs
	r.mu.Unlock()
	for _, j := range jobs {
		j.checkFate()
	}
	r.expect(r.runs.Load() == runs, "a task ran after termination")

	// A stage may still be on its way to being refused.
	s := r.pool.Stats()
	for tries := 0; s.Submitted != s.Completed+s.CallerRan+s.Rejected+s.Discarded && tries < 1000; tries++ {
		time.Sleep(time.Millisecond)
		s = r.pool.Stats()
	}
	r.expect(s.State == executor.Terminated && s.Workers+s.Queued+s.Blocked+s.Forked == 0 && s.LongestRunning == 0, "not at rest: %v", s.LogValue())
	r.expect(s.Submitted == s.Completed+s.CallerRan+s.Rejected+s.Discarded, "the counters do not add up: %v", s.LogValue())
	counted := s.Completed + s.CallerRan
	r.expect(counted == runs || counted > runs && r.cancelledBehindKey.Load(), "there were %d runs: %v", runs, s.LogValue())
}
