package queuetest

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// expectWaits checks that a call blocks until its context ends.
func (c *checker) expectWaits(name string, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(c.ctx, moment)
	defer cancel()
	err := call(ctx)
	c.expect(errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil, "%s returned %v, want it to wait for its deadline", name, err)
}

func checkBlockedTake(c *checker) {
	c.expectWaits("Take from an empty queue", func(ctx context.Context) error {
		_, err := c.q.Take(ctx)
		return err
	})
	const takers = 4
	for _, add := range []func(executor.Item){c.put, func(it executor.Item) { c.eventually(func() bool { return c.q.Offer(it) }) }} {
		taken := make(chan int, takers)
		for range takers {
			c.spawn(func() { taken <- c.number(c.take()) })
		}
		time.Sleep(moment)
		for n := range takers {
			add(c.item(n))
		}
		var seen [takers]bool
		for range takers {
			n := receive(c, taken)
			c.expect(!seen[n], "two calls took item %d", n)
			seen[n] = true
		}
		c.expectHolds("afterwards", nil)
	}
}

func checkBlockedPut(c *checker) {
	if c.resize(2); c.q.Cap() > fillMax {
		return
	}
	held := c.offer(0, fillMax)
	c.expectWaits("Put to a full queue", func(ctx context.Context) error { return c.q.Put(ctx, c.item(fillMax)) })
	c.expectHolds("after a Put that timed out", held)

	// Each of these makes room for two.
	twice := func(f func()) func() { return func() { f(); f() } }
	ways := []func(){
		twice(func() { c.take() }),
		twice(func() { c.eventually(func() bool { _, ok := c.q.Poll(); return ok }) }),
	}
	if c.q.Cap() >= 2 {
		ways = append(ways, func() {
			calls := 0
			c.q.RemoveFunc(func(executor.Item) bool { calls++; return calls <= 2 })
		})
		if q, ok := c.q.(evicter); ok {
			ways = append(ways, twice(func() { q.Evict() }))
		}
		if _, ok := c.q.(resizer); ok {
			ways = append(ways, func() { c.resize(c.q.Cap() + 2) })
		}
	}
	for i, makeRoom := range ways {
		added := make(chan struct{}, 2)
		for k := range 2 {
			c.spawn(func() {
				c.put(c.item(fillMax + 2*i + k))
				added <- struct{}{}
			})
		}
		time.Sleep(moment)
		c.expect(len(added) == 0, "Put returned although the queue was full")
		makeRoom()
		receive(c, added)
		receive(c, added)
		c.expect(c.q.Len() == c.q.Cap(), "Len is %d after two left and two came, want %d", c.q.Len(), c.q.Cap())
	}
	c.drain()
}

// A ledger counts how often each item has met its fate.
type ledger struct {
	fates   []atomic.Int32
	settled atomic.Int64
	done    chan struct{} // closed when there are as many fates as items
}

func newLedger(items int) *ledger {
	return &ledger{fates: make([]atomic.Int32, items), done: make(chan struct{})}
}

func (l *ledger) record(n int) {
	l.fates[n].Add(1)
	if l.settled.Add(1) == int64(len(l.fates)) {
		close(l.done)
	}
}

func (c *checker) expectOnce(l *ledger) {
	for n := range l.fates {
		c.expect(l.fates[n].Load() == 1, "item %d left %d times, want once", n, l.fates[n].Load())
	}
}

// racing returns a context that ends at about the time of the call that it is given to.
func racing(parent context.Context) context.Context {
	ctx, cancel := context.WithCancel(parent)
	go cancel()
	return ctx
}

func checkContention(c *checker) {
	const producers, consumers, each = 4, 4, 500
	book := newLedger(producers * each)
	for p := range producers {
		c.spawn(func() {
			for n := p * each; n < (p+1)*each; n++ {
				it := c.item(n)
				if added := n%3 == 0 && c.q.Offer(it) || n%3 == 1 && c.q.Put(racing(c.ctx), it) == nil; !added {
					c.put(it)
				}
			}
		})
	}
	consuming, stop := context.WithCancel(c.ctx)
	defer stop()
	stopped := make(chan struct{}, consumers)
	for range consumers {
		c.spawn(func() {
			for turn := 0; consuming.Err() == nil; turn++ {
				for _, it := range c.consume(consuming, turn) {
					book.record(c.number(it))
				}
			}
			stopped <- struct{}{}
		})
	}
	receive(c, book.done)
	stop()
	for range consumers {
		receive(c, stopped)
	}
	c.expectOnce(book)
	c.expectHolds("afterwards", nil)
}

// consume takes items out, in a way that depends on the turn.
func (c *checker) consume(ctx context.Context, turn int) (out []executor.Item) {
	var it executor.Item
	ok := false
	switch turn % 7 {
	case 0:
		it, ok = c.q.Poll()
	case 1:
		if q, evicts := c.q.(evicter); evicts {
			it, ok = q.Evict()
		}
	case 2:
		c.q.RemoveFunc(func(it executor.Item) bool {
			if len(out) == 2 {
				return false
			}
			out = append(out, it)
			return true
		})
	case 3:
		length, shown := c.q.Len(), len(c.contents())
		c.expect(length >= 0 && max(length, shown) <= c.q.Cap(), "Len is %d and Items shows %d at Cap %d", length, shown, c.q.Cap())
		c.q.Delay()
		runtime.Gosched()
	case 4:
		ctx = racing(ctx)
		fallthrough
	default:
		var err error
		it, err = c.q.Take(ctx)
		ok = err == nil
	}
	if ok {
		out = append(out, it)
	}
	return out
}
