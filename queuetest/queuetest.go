// Package queuetest checks implementations of [executor.BlockingQueue], as testing/fstest checks file
// systems.
package queuetest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/executor/executor"
)

const (
	patience = 30 * time.Second     // how long a check may take before it counts as hung
	moment   = 5 * time.Millisecond // lets a call block; if it has not, a check proves less but still passes
	fillMax  = 1 << 12              // a larger queue is not filled
)

// An ItemFunc makes the nth item, for a queue whose order depends on a task's type or on a value in its
// context. The item's context must derive from ctx, and its task must run task.
type ItemFunc func(ctx context.Context, n int, task executor.Task) executor.Item

// TestQueue checks the queues that newQueue returns, each of which must be new and empty, and returns the
// first fault that it finds. If newItem is nil, it makes the items itself.
//
// It assumes no order but the one that Items shows. It finds out for itself whether the queue is bounded,
// synchronous or a delay queue, and whether it has SetCap or Evict. It then checks each method alone, that
// blocked calls wake and cancel cleanly, that under contention every item leaves exactly once, that items
// are not retained, and that a pool keeps its promises with the queue. Run it with the race detector:
//
//	if err := queuetest.TestQueue(func() executor.BlockingQueue { return newStack(8) }, nil); err != nil {
//		t.Fatal(err)
//	}
//
// A call that hangs is reported after 30 seconds, or at once inside testing/synctest.
func TestQueue(newQueue func() executor.BlockingQueue, newItem ItemFunc) error {
	if newQueue == nil {
		return errors.New("queuetest: newQueue is nil")
	}
	if newItem == nil {
		newItem = func(ctx context.Context, _ int, task executor.Task) executor.Item { return executor.NewItem(ctx, task) }
	}
	for _, check := range checks {
		c := &checker{newItem: newItem}
		if err := c.run(newQueue, check.run); err != nil {
			return fmt.Errorf("queuetest: %s: %w", check.name, err)
		}
	}
	return nil
}

// The plainest checks come first, since they give the clearest reports.
var checks = []struct {
	name string
	run  func(*checker)
}{
	{"an empty queue", checkEmpty},
	{"filling and draining", checkOrder},
	{"RemoveFunc", checkRemove},
	{"Evict", checkEvict},
	{"SetCap", checkSetCap},
	{"an ended context", checkEndedContext},
	{"a blocked Take", checkBlockedTake},
	{"a blocked Put", checkBlockedPut},
	{"delayed tasks", checkDelay},
	{"retention", checkRetention},
	{"contention", checkContention},
	{"a pool at a barrier", checkPoolBarrier},
	{"a pool under load", checkPoolLoad},
}

type (
	resizer interface{ SetCap(int) error }
	evicter interface{ Evict() (executor.Item, bool) }
)

// A checker runs one check on a queue of its own.
type checker struct {
	q       executor.BlockingQueue
	newItem ItemFunc
	ctx     context.Context // ends with the check
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

var errPassed = errors.New("passed")

func (c *checker) run(newQueue func() executor.BlockingQueue, check func(*checker)) error {
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.spawn(func() {
		c.q = newQueue()
		c.expect(c.q != nil, "newQueue returned nil")
		check(c)
		c.stop(errPassed)
	})
	finished := make(chan struct{})
	go func() {
		c.running.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(patience):
		c.stop(fmt.Errorf("no progress in %v: a call was not woken, or an item was lost", patience))
		if errors.Is(context.Cause(c.ctx), errPassed) {
			return errors.New("a blocked call did not return when its context ended")
		}
	}
	if err := context.Cause(c.ctx); !errors.Is(err, errPassed) {
		return err
	}
	return nil
}

// spawn runs f on a goroutine that may fail the check.
func (c *checker) spawn(f func()) {
	c.running.Go(func() {
		defer func() {
			if v := recover(); v != nil {
				c.stop(fmt.Errorf("panic: %v\n%s", v, debug.Stack()))
			}
		}()
		f()
	})
}

// expect fails the check and ends the calling goroutine, unless ok.
func (c *checker) expect(ok bool, format string, args ...any) {
	if !ok {
		c.stop(fmt.Errorf(format, args...))
		runtime.Goexit()
	}
}

// receive is a receive that ends with the check.
func receive[T any](c *checker, from <-chan T) (v T) {
	select {
	case v = <-from:
	case <-c.ctx.Done():
		runtime.Goexit()
	}
	return v
}

// eventually retries an attempt that needs another goroutine to have blocked.
func (c *checker) eventually(attempt func() bool) {
	for !attempt() {
		receive(c, time.After(moment))
	}
}

type numberKey struct{}

var idle = executor.TaskFunc(func(context.Context) error { return nil })

func (c *checker) item(n int) executor.Item { return c.itemFor(n, idle) }

func (c *checker) itemFor(n int, task executor.Task) executor.Item {
	return c.newItem(context.WithValue(context.Background(), numberKey{}, n), n, task)
}

func (c *checker) number(it executor.Item) int {
	c.expect(it.Context() != nil && it.Task() != nil, "got an item with no task or no context")
	n, ok := it.Context().Value(numberKey{}).(int)
	c.expect(ok, "got an item whose context is not the one that it was added with")
	return n
}

// contents returns the numbers of the items, in the queue's order.
func (c *checker) contents() (numbers []int) {
	for _, it := range c.q.Items() {
		numbers = append(numbers, c.number(it))
	}
	return numbers
}

// expectHolds checks the items, in any order.
func (c *checker) expectHolds(when string, want []int) {
	c.expect(c.q.Len() == len(want), "%s, Len is %d, want %d", when, c.q.Len(), len(want))
	got, want := slices.Sorted(slices.Values(c.contents())), slices.Sorted(slices.Values(want))
	c.expect(slices.Equal(got, want), "%s, Items shows %v, want %v", when, got, want)
}

// offer adds up to count items, numbered from first, as far as the capacity allows.
func (c *checker) offer(first, count int) (added []int) {
	for n := range min(count, c.q.Cap()-c.q.Len()) {
		c.expect(c.q.Offer(c.item(first+n)), "Offer refused an item at Len %d and Cap %d", c.q.Len(), c.q.Cap())
		added = append(added, first+n)
	}
	return added
}

// drain empties the queue, by Poll and Take in turn, and checks that the items leave as Items foretold.
func (c *checker) drain() {
	for i, want := range c.contents() {
		var it executor.Item
		if i%2 == 0 {
			it = c.poll()
		} else {
			it = c.take()
		}
		c.expect(c.number(it) == want, "item %d left in place %d, where Items showed item %d", c.number(it), i, want)
	}
	c.expectHolds("after draining", nil)
	_, ok := c.q.Poll()
	c.expect(!ok, "Poll returned an item from an empty queue")
}

func (c *checker) poll() executor.Item {
	it, ok := c.q.Poll()
	c.expect(ok, "Poll returned nothing at Len %d", c.q.Len())
	return it
}

func (c *checker) take() executor.Item {
	it, err := c.q.Take(c.ctx)
	c.expect(err == nil, "Take: %v", err)
	return it
}

func (c *checker) put(it executor.Item) {
	err := c.q.Put(c.ctx, it)
	c.expect(err == nil, "Put: %v", err)
}

// resize reports false if the queue cannot be resized.
func (c *checker) resize(capacity int) bool {
	q, ok := c.q.(resizer)
	if !ok || c.q.Cap() == 0 {
		return false
	}
	err := q.SetCap(capacity)
	c.expect(err == nil && c.q.Cap() == capacity, "SetCap(%d) returned %v, and Cap is %d", capacity, err, c.q.Cap())
	return true
}
