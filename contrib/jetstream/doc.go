// Package jetstream overflows the tasks of a full pool to other machines, through NATS JetStream.
//
// A [Kind] names a handler and its payload type. Its tasks run in memory, like any other, while the pool
// has room. An [Overflow] is the rejection handler that stores them in a stream when it has none, and
// [Overflow.Consume] feeds them from there to any pool that has a worker free.
//
//	var resize = jetstream.NewKind("resize", func(ctx context.Context, image Image) error { ... })
//
//	overflow, err := jetstream.Connect(ctx, url, jetstream.Config{Name: "images"})
//	pool, err := executor.New(8, 8, executor.WithRejectionHandler(overflow))
//	go overflow.Consume(ctx, pool, resize)
//	err = pool.Execute(ctx, resize.Task(image))
//
// Delivery is at least once, so a handler must be safe to run twice. A task that the pool accepted
// lives in memory only: it is not retried, and it is lost with the process.
package jetstream
