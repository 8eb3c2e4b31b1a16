package executorprom

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
)

type stats = executor.Stats

type metric[T float64 | uint64] struct {
	desc *prometheus.Desc
	read func(*stats) T
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("executor_"+name, help, append([]string{"pool"}, labels...), nil)
}

var (
	infoDesc      = describe("pool_info", "Always 1. The labels describe the pool.", "kind", "state", "queue", "policy")
	queueWaitDesc = describe("task_queue_wait_seconds", "Time from a task's acceptance, or from its falling due, to its start.")
	runTimeDesc   = describe("task_run_seconds", "Time from a task's start to its end.")
)

var gauges = []metric[float64]{
	{describe("workers", "Workers, busy or idle."), func(s *stats) float64 { return float64(s.Workers) }},
	{describe("workers_active", "Workers that have a task."), func(s *stats) float64 { return float64(s.ActiveWorkers) }},
	{describe("workers_core", "Workers that are kept when idle."), func(s *stats) float64 { return float64(s.CoreWorkers) }},
	{describe("workers_max", "The limit on workers."), func(s *stats) float64 { return float64(s.MaxWorkers) }},
	{describe("workers_largest", "The most workers there have been at once."), func(s *stats) float64 { return float64(s.LargestWorkers) }},
	{describe("tasks_queued", "Tasks in the queue."), func(s *stats) float64 { return float64(s.Queued) }},
	{describe("tasks_blocked", "Submissions that wait for room in the queue."), func(s *stats) float64 { return float64(s.Blocked) }},
	{describe("tasks_forked", "Tasks in the deques of a work-stealing pool."), func(s *stats) float64 { return float64(s.Forked) }},
	{describe("queue_capacity", "The limit on queued tasks, or +Inf."), func(s *stats) float64 {
		if s.QueueCapacity == executor.Unbounded {
			return math.Inf(1)
		}
		return float64(s.QueueCapacity)
	}},
	{describe("task_longest_running_seconds", "Age of the oldest task that is running now."), func(s *stats) float64 { return s.LongestRunning.Seconds() }},
}

var counters = []metric[uint64]{
	{describe("tasks_submitted_total", "Tasks that were accepted, run by the caller, refused or dropped."), func(s *stats) uint64 { return s.Submitted }},
	{describe("tasks_completed_total", "Tasks that ran on a worker, whatever the outcome."), func(s *stats) uint64 { return s.Completed }},
	{describe("tasks_failed_total", "Completed tasks that returned an error or panicked."), func(s *stats) uint64 { return s.Failed }},
	{describe("tasks_caller_ran_total", "Tasks that their submitter ran because the pool was full."), func(s *stats) uint64 { return s.CallerRan }},
	{describe("tasks_rejected_total", "Tasks that were refused with an error."), func(s *stats) uint64 { return s.Rejected }},
	{describe("tasks_discarded_total", "Tasks that were dropped by a policy, removal, cancellation or shutdown."), func(s *stats) uint64 { return s.Discarded }},
	{describe("saturations_total", "Calls of the rejection handler, whatever it then did."), func(s *stats) uint64 { return s.Saturated }},
	{describe("missed_ticks_total", "Runs that fixed-rate tasks skipped."), func(s *stats) uint64 { return s.MissedTicks }},
}
