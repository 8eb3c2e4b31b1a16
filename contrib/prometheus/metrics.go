package executorprom

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
)

type stats = executor.Stats

// A scalar is a metric with one series for each pool.
type scalar struct {
	desc    *prometheus.Desc
	read    func(*stats) float64
	counter bool
	kind    string // if set, only pools of this kind have it
}

func gauge(name, help string, read func(*stats) float64) scalar {
	return scalar{desc: describe(name, help), read: read}
}

func counter(name, help string, read func(*stats) uint64) scalar {
	return scalar{desc: describe(name, help), read: func(s *stats) float64 { return float64(read(s)) }, counter: true}
}

func (m scalar) only(kind string) scalar {
	m.kind = kind
	return m
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("executor_"+name, help, append([]string{"pool"}, labels...), nil)
}

var (
	infoDesc      = describe("pool_info", "Always 1. The labels describe the pool.", "kind", "state", "queue", "policy")
	queueWaitDesc = describe("queue_wait_seconds", "Time from a task's acceptance, or from its falling due, to its start.")
	runTimeDesc   = describe("run_seconds", "Time from a task's start to its end.")
)

var scalars = []scalar{
	gauge("workers", "Workers, busy or idle.",
		func(s *stats) float64 { return float64(s.Workers) }),
	gauge("workers_active", "Workers that have a task.",
		func(s *stats) float64 { return float64(s.ActiveWorkers) }),
	gauge("workers_core", "Workers that are kept when idle.",
		func(s *stats) float64 { return float64(s.CoreWorkers) }),
	gauge("workers_max", "The limit on workers.",
		func(s *stats) float64 { return float64(s.MaxWorkers) }),
	gauge("tasks_queued", "Tasks in the queue.",
		func(s *stats) float64 { return float64(s.Queued) }),
	gauge("tasks_blocked", "Submissions that wait for room in the queue.",
		func(s *stats) float64 { return float64(s.Blocked) }),
	gauge("tasks_forked", "Tasks in the deques of a work-stealing pool.",
		func(s *stats) float64 { return float64(s.Forked) }).only("work-stealing"),
	gauge("queue_capacity", "The limit on queued tasks, or +Inf.",
		func(s *stats) float64 {
			if s.QueueCapacity == executor.Unbounded {
				return math.Inf(1)
			}
			return float64(s.QueueCapacity)
		}),
	gauge("longest_running_seconds", "Age of the oldest task that is running now.",
		func(s *stats) float64 { return s.LongestRunning.Seconds() }),

	counter("tasks_submitted_total", "Tasks that were accepted, run by the caller, refused or dropped.",
		func(s *stats) uint64 { return s.Submitted }),
	counter("tasks_completed_total", "Tasks that ran on a worker, whatever the outcome.",
		func(s *stats) uint64 { return s.Completed }),
	counter("tasks_failed_total", "Completed tasks that returned an error or panicked.",
		func(s *stats) uint64 { return s.Failed }),
	counter("tasks_caller_ran_total", "Tasks that their submitter ran because the pool was full.",
		func(s *stats) uint64 { return s.CallerRan }),
	counter("tasks_rejected_total", "Tasks that were refused with an error.",
		func(s *stats) uint64 { return s.Rejected }),
	counter("tasks_discarded_total", "Tasks that were dropped by a policy, removal, cancellation or shutdown.",
		func(s *stats) uint64 { return s.Discarded }),
	counter("saturations_total", "Calls of the rejection handler, whatever it then did.",
		func(s *stats) uint64 { return s.Saturated }),
	counter("missed_ticks_total", "Runs that fixed-rate tasks skipped.",
		func(s *stats) uint64 { return s.MissedTicks }).only("scheduled"),
}
