// Customqueue gives a pool a new ordering, newest first, which serves an overloaded service well: the
// request that has just arrived is the one whose client is most likely still waiting. Its test checks the
// queue with package queuetest.
package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/executor/executor"
)

// stack is an executor.Storage. NewQueue adds the locking, the waiting and the capacity.
type stack struct{ items []executor.Item }

func (s *stack) Push(it executor.Item) { s.items = append(s.items, it) }
func (s *stack) Pop() executor.Item    { return s.remove(len(s.items) - 1) }
func (s *stack) Len() int              { return len(s.items) }

func (s *stack) Items() []executor.Item {
	items := slices.Clone(s.items)
	slices.Reverse(items)
	return items
}

func (s *stack) DeleteFunc(match func(executor.Item) bool) {
	s.items = slices.DeleteFunc(s.items, match)
}

// Evict is optional. Without it, DiscardOldest would drop what Pop returns: the newest.
func (s *stack) Evict() (executor.Item, bool) {
	if len(s.items) == 0 {
		return executor.Item{}, false
	}
	return s.remove(0), true
}

func (s *stack) remove(i int) executor.Item {
	it := s.items[i]
	s.items = slices.Delete(s.items, i, i+1) // which clears the slot, so that the task is not retained
	return it
}

func newStackQueue(capacity int) *executor.Queue { return executor.NewQueue(capacity, new(stack)) }

type request int

func (r request) Run(context.Context) error {
	fmt.Println("served request", int(r))
	return nil
}

func (r request) Dropped(error) { fmt.Println("dropped request", int(r)) }

func main() {
	ctx := context.Background()
	pool := executor.NewFixed(1, executor.WithQueue(newStackQueue(3)), executor.WithRejectionHandler(executor.DiscardOldest))
	defer pool.Close()

	// Keep the worker busy while five requests arrive.
	busy := make(chan struct{})
	defer close(busy)
	if err := pool.Go(ctx, func(context.Context) error { <-busy; return nil }); err != nil {
		log.Fatal(err)
	}
	for r := range request(5) {
		if err := pool.Execute(ctx, r+1); err != nil {
			log.Fatal(err)
		}
	}
}
