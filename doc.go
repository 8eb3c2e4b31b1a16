// Package executor is a worker pool with the semantics of Java's ThreadPoolExecutor, and around it
// futures, scheduling, work stealing, statistics and live tuning.
//
// # Pools
//
// A [Pool] keeps a core number of workers, queues what they cannot take at once, grows to a maximum when
// the queue is full, and then asks its [RejectionHandler]:
//
//	pool, err := executor.New(4, 16,
//		executor.WithQueueCapacity(100),
//		executor.WithRejectionHandler(executor.CallerRuns))
//	if err != nil {
//		return err
//	}
//	defer pool.Close()
//	err = pool.Go(ctx, func(ctx context.Context) error { return send(ctx, mail) })
//
// [NewFixed], [NewSingle], [NewCached], [NewFastResponse] and [NewBatch] are presets. [NewScheduled] runs
// tasks after a delay or periodically, and [NewWorkStealing] runs tasks that split themselves.
//
// # Results
//
// [Submit] returns a [Future], which [Then], [Recover], [Combine], [All] and [First] compose. [InvokeAll]
// and [InvokeAny] fan a request out, a [Group] runs a batch until its first error, [Map] streams results
// in order, and [Keyed] keeps order within a key. They work on any [Executor].
//
// # What you can rely on
//
//   - Every task is refused with an error, or runs once, or is dropped for a reason that you chose, and
//     then its future says so.
//   - No failure is silent. An error goes to the task's future or group, or else to the error handler. A
//     panic becomes a [*PanicError], always reaches the error handler, and costs no worker.
//   - Memory is bounded, unless you write [Unbounded] or tasks submit tasks.
//   - A pool rejects no task while it has room, and no worker sleeps while a task is due.
//   - A task may submit to its own pool, and wait for what it submitted, without deadlock. Pass on the
//     context that the task was given: that is how the pool knows it.
//   - A context means what it does in go f(ctx). It is not cancelled when the task returns.
//   - A pool has no goroutine before its first task or after its termination, and works inside
//     testing/synctest.
//
// # Operating
//
// [Pool.Stats] reads gauges, counters and latency histograms, [Pool.Reconfigure] changes a running pool,
// and a [Config] holds its settings as plain data. Package admin serves a dashboard, and package autosize
// finds a pool's size.
package executor
