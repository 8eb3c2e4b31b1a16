package executor

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/clock"
)

// Stats is a reading of a pool. Counters only grow. Once the pool is idle or has terminated,
//
//	Submitted = Completed + CallerRan + Rejected + Discarded
type Stats struct {
	Name      string        `json:"name"`
	Kind      string        `json:"kind"` // "pool", "scheduled" or "work-stealing"
	State     State         `json:"state"`
	Queue     string        `json:"queue"`  // the queue's kind, such as "linked"
	Policy    string        `json:"policy"` // the rejection handler's String, or "custom"
	KeepAlive time.Duration `json:"keepAliveNanos"`

	CoreWorkers    int `json:"coreWorkers"`
	MaxWorkers     int `json:"maxWorkers"`
	Workers        int `json:"workers"`
	ActiveWorkers  int `json:"activeWorkers"` // have a task
	LargestWorkers int `json:"largestWorkers"`

	Queued            int `json:"queued"`
	QueueCapacity     int `json:"queueCapacity"`     // may be Unbounded
	RemainingCapacity int `json:"remainingCapacity"` // may be Unbounded
	Blocked           int `json:"blocked"`           // in line for room under Block, or for a worker that cannot start
	Forked            int `json:"forked"`            // tasks in a work-stealing pool's deques

	Utilization float64 `json:"utilization"` // ActiveWorkers / MaxWorkers, at most 1
	QueueUsage  float64 `json:"queueUsage"`  // Queued / QueueCapacity, at most 1; 0 with no limit or no room

	// Submitted counts the submissions that were accepted, run by the caller, refused or dropped. It
	// leaves out those that a handler took elsewhere. Each run of a periodic task is one.
	Submitted   uint64 `json:"submitted"`
	Completed   uint64 `json:"completed"`   // ran on a worker, whatever the outcome
	Failed      uint64 `json:"failed"`      // the part of Completed that returned an error or panicked
	CallerRan   uint64 `json:"callerRan"`   // ran under CallerRuns
	Rejected    uint64 `json:"rejected"`    // were refused with an error
	Discarded   uint64 `json:"discarded"`   // were dropped by a policy, removal, cancellation or shutdown
	Saturated   uint64 `json:"saturated"`   // calls of the rejection handler, whatever it then did
	MissedTicks uint64 `json:"missedTicks"` // runs that fixed-rate tasks skipped

	QueueWait Histogram `json:"queueWait"` // from acceptance, or from falling due, to the start
	RunTime   Histogram `json:"runTime"`
	// LongestRunning is the age of the oldest task that is running now. At high rates it may be up to
	// 100 ms too high.
	LongestRunning time.Duration `json:"longestRunningNanos"`
}

// counts are the counters that are not kept by each worker.
type counts struct {
	unqueued  atomic.Uint64 // submissions that were never accepted
	rejected  atomic.Uint64
	discarded atomic.Uint64
	saturated atomic.Uint64
	missed    atomic.Uint64

	departed tally // of workers that have left; guarded by the pool's mu
}

type tally struct{ completed, failed, callerRan uint64 }

func (t *tally) add(w *worker) {
	if w.guest {
		t.callerRan += w.completed.Load()
		return
	}
	t.failed += w.failed.Load() // first, so that it never runs ahead of completed
	t.completed += w.completed.Load()
}

// censusLocked counts the workers as a user sees them, with those that are about to start, and the
// tasks for which none can start.
func (p *Pool) censusLocked() (workers, active, stalled int) {
	spare := p.spareLocked()
	stalled = p.stalledLocked(spare)
	workers, active = p.workers+max(0, -spare)-stalled, max(0, p.workers-p.lent-spare-stalled)
	if p.thieves != nil {
		// Workers asleep in a join, and those that stand in for them, share their places.
		return min(workers, p.max), min(active, p.max), stalled
	}
	return workers, active, stalled
}

// Stats returns a reading of the pool. Its cost grows with the number of workers.
func (p *Pool) Stats() Stats {
	var s Stats
	s.QueueWait, s.RunTime = p.meter.read()
	p.mu.Lock()
	defer p.mu.Unlock()
	settings := p.settings.Load()
	s.Name, s.Kind, s.State, s.KeepAlive = settings.name, settings.kind, p.state, settings.keepAlive
	s.Queue, s.Policy = queueKind(p.queue), settings.policyName
	s.CoreWorkers, s.MaxWorkers = p.core, p.max
	s.Workers, s.ActiveWorkers, s.Blocked = p.censusLocked()
	p.largest = max(p.largest, s.Workers) // which counts those that are about to start
	s.LargestWorkers = p.largest
	s.Utilization = min(1, float64(s.ActiveWorkers)/float64(p.max))

	s.Blocked += p.line.len()
	s.Queued, s.QueueCapacity = p.queuedLocked(), p.queue.Cap()
	s.RemainingCapacity = Unbounded
	if s.QueueCapacity != Unbounded {
		s.RemainingCapacity = max(0, s.QueueCapacity-s.Queued)
		s.QueueUsage = min(1, float64(s.Queued)/float64(max(1, s.QueueCapacity)))
	}
	p.readCountsLocked(&s)
	return s
}

// readCountsLocked reads fates before submissions, so that they never add up to more.
func (p *Pool) readCountsLocked(s *Stats) {
	total, earliest := p.counts.departed, clock.Never
	for _, w := range p.roster {
		total.add(w)
		earliest = min(earliest, clock.Instant(w.since.Load()))
	}
	if earliest != clock.Never {
		s.LongestRunning = time.Duration(clock.Now() - earliest)
	}
	s.Completed, s.Failed, s.CallerRan = total.completed, total.failed, total.callerRan
	s.Rejected, s.Discarded = p.counts.rejected.Load(), p.counts.discarded.Load()
	s.Saturated, s.MissedTicks = p.counts.saturated.Load(), p.counts.missed.Load()
	s.Submitted = p.accepted + p.counts.unqueued.Load()
	for d := range p.dequesLocked {
		waiting, forks := d.census()
		s.Forked += waiting
		s.Submitted += forks
	}
}

// LogValue logs the reading as a group, with durations as such and the histograms summed up.
func (s Stats) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("name", s.Name), slog.String("kind", s.Kind), slog.String("state", s.State.String()),
		slog.Int("coreWorkers", s.CoreWorkers), slog.Int("maxWorkers", s.MaxWorkers),
		slog.Int("workers", s.Workers), slog.Int("activeWorkers", s.ActiveWorkers),
		slog.Int("largestWorkers", s.LargestWorkers), slog.String("queue", s.Queue),
		slog.Int("queued", s.Queued), slog.String("queueCapacity", Capacity(s.QueueCapacity).String()),
		slog.Int("blocked", s.Blocked), slog.Int("forked", s.Forked), slog.String("policy", s.Policy),
		slog.Uint64("submitted", s.Submitted), slog.Uint64("completed", s.Completed),
		slog.Uint64("failed", s.Failed), slog.Uint64("callerRan", s.CallerRan),
		slog.Uint64("rejected", s.Rejected), slog.Uint64("discarded", s.Discarded),
		slog.Uint64("saturated", s.Saturated), slog.Uint64("missedTicks", s.MissedTicks),
		slog.Any("queueWait", s.QueueWait.LogValue()), slog.Any("runTime", s.RunTime.LogValue()),
		slog.Duration("longestRunning", s.LongestRunning))
}
