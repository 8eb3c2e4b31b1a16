package executor_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/executor/executor"
)

// A priority in the context works for futures and groups too, whose tasks are opaque.
func ExampleNewPriorityQueue() {
	type urgencyKey struct{}
	urgency := func(it executor.Item) int {
		n, _ := it.Context().Value(urgencyKey{}).(int)
		return n
	}
	mostUrgentFirst := func(a, b executor.Item) int { return cmp.Compare(urgency(b), urgency(a)) }
	pool := executor.NewFixed(1, executor.WithQueue(executor.NewPriorityQueue(100, mostUrgentFirst)))
	defer pool.Close()

	busy := make(chan struct{}) // holds the worker while the queue fills
	defer close(busy)
	_ = pool.Go(context.Background(), func(context.Context) error { <-busy; return nil })

	for i, n := range []int{1, 9, 1, 5} {
		ctx := context.WithValue(context.Background(), urgencyKey{}, n)
		_ = pool.Go(ctx, func(context.Context) error {
			fmt.Println("task", i, "of urgency", n)
			return nil
		})
	}
	// Output:
	// task 1 of urgency 9
	// task 3 of urgency 5
	// task 0 of urgency 1
	// task 2 of urgency 1
}

// A reminder is an executor.Delayed task.
type reminder struct {
	text string
	at   time.Time
}

func (r reminder) Due() time.Time { return r.at }

func (r reminder) Run(context.Context) error {
	fmt.Println(r.text)
	return nil
}

func ExampleNewDelayQueue() {
	pool := executor.NewFixed(1, executor.WithQueue(executor.NewDelayQueue(100)))
	defer pool.Close()

	now := time.Now()
	_ = pool.Execute(context.Background(), reminder{"tomorrow", now.Add(24 * time.Hour)})
	_ = pool.Execute(context.Background(), reminder{"in a moment", now.Add(time.Millisecond)})
	pool.RemoveFunc(func(task executor.Task) bool { return task.(reminder).text == "tomorrow" })
	// Output: in a moment
}

func ExampleQueue_SetCap() {
	queue := executor.NewLinkedQueue(100)
	pool := executor.NewFixed(4, executor.WithQueue(queue))
	defer pool.Close()

	fmt.Println(queue.SetCap(500), pool.Stats().QueueCapacity)
	fmt.Println(queue.SetCap(0))
	// Output:
	// <nil> 500
	// executor: queue-capacity: must be at least 1 or unbounded, got 0
}

func ExampleConfig() {
	var config executor.Config
	text := `{"core-size": 20, "max-size": 200, "keep-alive-time": 90, "policy": "CallerRunsPolicy"}`
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		log.Fatal(err)
	}
	pool, err := executor.New(1, 1, config.Options()...)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	config = pool.Config()
	fmt.Println(*config.MaxSize, config.KeepAliveTime, config.Queue, config.QueueCapacity, config.Policy)
	// Output: 200 1m30s linked 1024 caller-runs
}

func ExampleStats() {
	pool := executor.NewBatch(2, 10)
	release := make(chan struct{})
	for range 6 {
		_ = pool.Go(context.Background(), func(context.Context) error { <-release; return nil })
	}
	s := pool.Stats()
	fmt.Println("active:", s.ActiveWorkers, "queued:", s.Queued, "queue usage:", s.QueueUsage)

	close(release)
	pool.Close()
	s = pool.Stats()
	fmt.Println("state:", s.State, "completed:", s.Completed, "timed:", s.RunTime.Count)
	// Output:
	// active: 2 queued: 4 queue usage: 0.4
	// state: terminated completed: 6 timed: 6
}
