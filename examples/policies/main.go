// Policies gives nine tasks to a pool of 2 core workers, 5 at most and a queue of 3, once under each of
// the JDK's four rejection policies. Tasks 1 and 2 start the core workers, 3 to 5 are queued, 6 to 8
// start extra workers, and 9 finds the pool full.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/executor/executor"
)

// A job holds its worker until it is released, and records what became of it.
type job struct {
	release <-chan struct{}
	fate    string
}

func (j *job) Run(ctx context.Context) error {
	if executor.WorkerName(ctx) == "" {
		j.fate = "ran on the caller"
		return nil
	}
	<-j.release
	return nil
}

// Dropped makes a job an executor.DropListener.
func (j *job) Dropped(reason error) { j.fate = "was dropped: " + reason.Error() }

func main() {
	for _, policy := range []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest} {
		if err := overfill(context.Background(), policy); err != nil {
			log.Fatal(err)
		}
	}
}

func overfill(ctx context.Context, policy executor.Policy) error {
	pool, err := executor.New(2, 5, executor.WithQueueCapacity(3), executor.WithRejectionHandler(policy))
	if err != nil {
		return err
	}
	release := make(chan struct{})
	jobs := make([]job, 9)
	for i := range jobs {
		jobs[i].release = release
		if err := pool.Execute(ctx, &jobs[i]); err != nil {
			jobs[i].fate = "was refused: " + err.Error()
		}
	}
	close(release)
	if err := pool.Shutdown(ctx); err != nil {
		return err
	}

	stats := pool.Stats()
	fmt.Printf("%v: %d tasks ran on %d workers\n", policy, stats.Completed, stats.LargestWorkers)
	for i, j := range jobs {
		if j.fate != "" {
			fmt.Printf("  task %d %s\n", i+1, j.fate)
		}
	}
	return nil
}
