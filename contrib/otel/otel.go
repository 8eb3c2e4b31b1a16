// Package executorotel reports pools to OpenTelemetry.
//
// [RegisterMetrics] and [NewProducer] read each pool's Stats when metrics are collected, so they add nothing
// to the cost of a task. [Hooks] gives each task of a pool a span.
package executorotel

import "go.opentelemetry.io/otel/attribute"

const scopeName = "github.com/executor/executor/contrib/otel"

const (
	poolNameKey    = attribute.Key("executor.pool.name")
	workerNameKey  = attribute.Key("executor.worker.name")
	workerStateKey = attribute.Key("executor.worker.state")
	queueWaitKey   = attribute.Key("executor.task.wait_time")
)
