package executorotel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/internal/census"
)

var errNilPools = errors.New("executorotel: the function that lists the pools is nil")

// RegisterMetrics makes the instruments for the pools' workers, queues and counters, with the global
// provider if provider is nil. It calls pools at each collection, until the registration is undone.
//
// Give each pool a name of its own. Otherwise the second of a name is reported as "name#2", and so on, in
// the order in which pools returns them.
func RegisterMetrics(provider metric.MeterProvider, pools func() []executor.Managed) (metric.Registration, error) {
	if pools == nil {
		return nil, errNilPools
	}
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	b := &builder{meter: provider.Meter(scopeName)}
	var (
		workers  = b.level("executor.worker.count", "{worker}", "Workers, by state.")
		core     = b.level("executor.worker.core", "{worker}", "Workers that are kept when idle.")
		limit    = b.level("executor.worker.limit", "{worker}", "The limit on workers.")
		queued   = b.level("executor.queue.usage", "{task}", "Tasks in the queue.")
		capacity = b.level("executor.queue.limit", "{task}", "The limit on queued tasks, if there is one.")
		blocked  = b.level("executor.task.blocked", "{task}", "Submissions that wait for room in the queue.")
		forked   = b.level("executor.task.forked", "{task}", "Tasks in the deques of a work-stealing pool.")

		submitted = b.counter("executor.task.submitted", "{task}", "Tasks that were accepted, run by the caller, refused or dropped.")
		completed = b.counter("executor.task.completed", "{task}", "Tasks that ran on a worker, whatever the outcome.")
		failed    = b.counter("executor.task.failed", "{task}", "Completed tasks that returned an error or panicked.")
		callerRan = b.counter("executor.task.caller_ran", "{task}", "Tasks that their submitter ran because the pool was full.")
		rejected  = b.counter("executor.task.rejected", "{task}", "Tasks that were refused with an error.")
		discarded = b.counter("executor.task.discarded", "{task}", "Tasks that were dropped by a policy, removal, cancellation or shutdown.")
		missed    = b.counter("executor.task.missed", "{task}", "Runs that fixed-rate tasks skipped.")
		saturated = b.counter("executor.pool.saturations", "{saturation}", "Calls of the rejection handler, whatever it then did.")

		busy    = b.gauge("executor.worker.utilization", "1", "Active workers as a fraction of the limit.")
		full    = b.gauge("executor.queue.utilization", "1", "Queued tasks as a fraction of the limit.")
		longest = b.gauge("executor.task.longest_running", "s", "Age of the oldest task that is running now.")
	)
	if b.err != nil {
		return nil, b.err
	}
	return b.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		readings := census.Take(pools())
		for i := range readings {
			s := &readings[i]
			name := poolNameKey.String(s.Name)
			pool := metric.WithAttributeSet(attribute.NewSet(name))
			level := func(to metric.Int64Observable, n int) { o.ObserveInt64(to, int64(n), pool) }
			count := func(to metric.Int64Observable, n uint64) { o.ObserveInt64(to, int64(n), pool) }

			o.ObserveInt64(workers, int64(s.ActiveWorkers), metric.WithAttributes(name, workerStateKey.String("active")))
			o.ObserveInt64(workers, int64(max(0, s.Workers-s.ActiveWorkers)), metric.WithAttributes(name, workerStateKey.String("idle")))
			level(core, s.CoreWorkers)
			level(limit, s.MaxWorkers)
			level(queued, s.Queued)
			level(blocked, s.Blocked)
			count(submitted, s.Submitted)
			count(completed, s.Completed)
			count(failed, s.Failed)
			count(callerRan, s.CallerRan)
			count(rejected, s.Rejected)
			count(discarded, s.Discarded)
			count(saturated, s.Saturated)
			o.ObserveFloat64(busy, s.Utilization, pool)
			o.ObserveFloat64(longest, s.LongestRunning.Seconds(), pool)
			if s.QueueCapacity != executor.Unbounded {
				level(capacity, s.QueueCapacity)
				o.ObserveFloat64(full, s.QueueUsage, pool)
			}
			switch s.Kind {
			case "work-stealing":
				level(forked, s.Forked)
			case "scheduled":
				count(missed, s.MissedTicks)
			}
		}
		return nil
	}, b.instruments...)
}

// A builder makes instruments, and keeps them and their errors.
type builder struct {
	meter       metric.Meter
	instruments []metric.Observable
	err         error
}

func keep[T metric.Observable](b *builder, instrument T, err error) T {
	b.instruments, b.err = append(b.instruments, instrument), errors.Join(b.err, err)
	return instrument
}

func (b *builder) level(name, unit, description string) metric.Int64Observable {
	instrument, err := b.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	return keep(b, instrument, err)
}

func (b *builder) counter(name, unit, description string) metric.Int64Observable {
	instrument, err := b.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	return keep(b, instrument, err)
}

func (b *builder) gauge(name, unit, description string) metric.Float64Observable {
	instrument, err := b.meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
	return keep(b, instrument, err)
}
