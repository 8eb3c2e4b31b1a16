package queuetest

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"
	"weak"

	"github.com/executor/executor"
)

func checkEmpty(c *checker) {
	c.expect(c.q.Cap() >= 0, "Cap is %d", c.q.Cap())
	c.expectHolds("at first", nil)
	c.expect(c.q.Delay() == 0, "Delay is %v, want 0", c.q.Delay())
	c.expect(c.q.RemoveFunc(func(executor.Item) bool { return true }) == 0, "RemoveFunc removed something")
	c.drain()
}

func checkOrder(c *checker) {
	// Partial rounds move the ends of the queue through its storage.
	for round, count := range []int{1, 3, 300, 7, min(c.q.Cap(), fillMax)} {
		added := c.offer(round*fillMax, count)
		if len(added) == c.q.Cap() {
			c.expect(!c.q.Offer(c.item(5*fillMax)), "Offer accepted an item beyond Cap %d", c.q.Cap())
		}
		clear(c.q.Items()) // it must be a copy
		c.expectHolds("after Offer", added)
		c.expect(c.q.Delay() == 0, "Delay is %v although an item is due", c.q.Delay())
		c.drain()
	}
}

func checkRemove(c *checker) {
	for _, every := range []int{1, 2, 3, 1000} {
		added := c.offer(1, 250)
		doomed := func(n int) bool { return n%every == 0 }
		var shown []executor.Item
		removed := c.q.RemoveFunc(func(it executor.Item) bool {
			shown = append(shown, it)
			n, _ := it.Context().Value(numberKey{}).(int)
			return doomed(n)
		})
		c.expect(len(shown) == len(added), "match was called %d times for %d items", len(shown), len(added))
		kept := slices.DeleteFunc(slices.Clone(added), doomed)
		c.expect(removed == len(added)-len(kept), "it returned %d, want %d", removed, len(added)-len(kept))
		c.expectHolds("afterwards", kept)
		c.expectHolds("after using the room", append(kept, c.offer(1000, 250)...))
		c.drain()
	}
}

func checkEvict(c *checker) {
	q, ok := c.q.(evicter)
	if !ok {
		return
	}
	for held := c.offer(0, 20); len(held) > 0; {
		it, ok := q.Evict()
		c.expect(ok, "it returned nothing at Len %d", len(held))
		gone := c.number(it)
		held = slices.DeleteFunc(held, func(n int) bool { return n == gone })
		c.expectHolds("afterwards", held)
	}
	_, ok = q.Evict()
	c.expect(!ok, "it returned an item from an empty queue")
}

func checkSetCap(c *checker) {
	if q, ok := c.q.(resizer); ok {
		before := c.q.Cap()
		c.expect(q.SetCap(-1) != nil && c.q.Cap() == before, "SetCap(-1) must fail and change nothing")
	}
	if !c.resize(4) {
		return
	}
	held := c.offer(0, 4)
	c.resize(2)
	c.expectHolds("after lowering the capacity", held)
	for range 3 {
		c.expect(!c.q.Offer(c.item(9)), "Offer accepted an item at Len %d and Cap 2", c.q.Len())
		c.poll()
	}
	c.offer(10, 1)
	c.resize(5)
	c.offer(20, 3)
	c.drain()
}

// A call whose context has ended may succeed if it need not wait, but it must tell the truth.
func checkEndedContext(c *checker) {
	ended, cancel := context.WithCancel(c.ctx)
	cancel()
	_, err := c.q.Take(ended)
	c.expect(errors.Is(err, context.Canceled), "Take from an empty queue returned %v", err)
	for n := range 20 {
		want := []int{n}
		if err := c.q.Put(ended, c.item(n)); err != nil {
			c.expect(errors.Is(err, context.Canceled), "Put returned %v", err)
			c.expectHolds("after a Put that failed", nil)
			want = c.offer(n, 1)
		}
		c.expectHolds("after Put", want)
		if _, err := c.q.Take(ended); err == nil {
			want = nil
		}
		c.expectHolds("after Take", want)
		c.drain()
	}
}

type delayedTask struct {
	executor.Task
	due time.Time
}

func (t delayedTask) Due() time.Time { return t.due }

func checkDelay(c *checker) {
	dueIn := func(n int, d time.Duration) executor.Item { return c.itemFor(n, delayedTask{idle, time.Now().Add(d)}) }
	if !c.q.Offer(dueIn(0, time.Hour)) {
		return
	}
	if _, ok := c.q.Poll(); ok {
		return // it is no delay queue
	}
	c.expectHolds("while an item is not due", []int{0})
	delay := c.q.Delay()
	c.expect(delay > time.Hour-patience && delay <= time.Hour, "Delay is %v, want about an hour", delay)

	// A Take that waits for the later item must notice an earlier one.
	taken := make(chan executor.Item, 1)
	c.spawn(func() { taken <- c.take() })
	time.Sleep(moment)
	if c.q.Cap() == 1 {
		c.q.RemoveFunc(func(executor.Item) bool { return true })
	}
	soon := dueIn(1, 4*moment)
	c.put(soon)
	n := c.number(receive(c, taken))
	c.expect(n == 1 && !time.Now().Before(soon.Due()), "Take returned item %d before it was due", n)
	c.q.RemoveFunc(func(executor.Item) bool { return true })
	c.expectHolds("after RemoveFunc of items that are not due", nil)

	pool := c.newPool(1, 1)
	defer pool.ShutdownNow()
	started := make(chan time.Time, 1)
	due := time.Now().Add(4 * moment)
	c.execute(pool, 2, delayedTask{executor.TaskFunc(func(context.Context) error {
		started <- time.Now()
		return nil
	}), due})
	c.expect(!receive(c, started).Before(due), "a pool ran a task before it was due")
	c.closePool(pool)
}

type heavyTask struct {
	executor.Task
	_ [64]byte // too large to share an allocation
}

func checkRetention(c *checker) {
	for _, way := range []struct {
		name  string
		empty func()
	}{
		{"Poll and Take", c.drain},
		{"RemoveFunc", func() { c.q.RemoveFunc(func(executor.Item) bool { return true }) }},
	} {
		var tasks []weak.Pointer[heavyTask]
		for n := range min(c.q.Cap(), 10) {
			task := &heavyTask{Task: idle}
			tasks = append(tasks, weak.Make(task))
			c.put(c.itemFor(n, task))
		}
		way.empty()
		for tries := 0; len(tasks) > 0; tries++ {
			c.expect(tries < 10, "%d tasks are still reachable after %s: clear the slots that they leave", len(tasks), way.name)
			runtime.GC()
			tasks = slices.DeleteFunc(tasks, func(p weak.Pointer[heavyTask]) bool { return p.Value() == nil })
		}
	}
}
