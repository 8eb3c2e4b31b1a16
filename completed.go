package executor

import (
	"context"
	"iter"
	"slices"
)

// A Result is the outcome of one of several futures.
type Result[T any] struct {
	Index int // the future's place among the arguments
	Value T
	Err   error
}

// AsCompleted yields one result for each future, in the order in which they resolve. Those that have
// already resolved come first, in the order given. If ctx ends, the futures that are left are yielded
// with its error. Neither that nor leaving the loop cancels them.
func AsCompleted[T any](ctx context.Context, futures ...*Future[T]) iter.Seq[Result[T]] {
	futures = slices.Clone(futures)
	return func(yield func(Result[T]) bool) {
		c := newCompletions(ctx, ticketsOf(futures))
		defer c.close()
		for range futures {
			var r Result[T]
			if r.Index, r.Err = c.next(); r.Err == nil {
				r.Value, r.Err = futures[r.Index].result()
			}
			if !yield(r) {
				return
			}
		}
	}
}

// completions lines tickets up as they resolve.
type completions struct {
	ctx        context.Context
	tickets    []*ticket
	listenings []listening
	lender     *lender
	resolved   chan int
	arrival    chan struct{} // a token for each index in resolved
	seen       []bool
	unseen     int   // no index below it is unseen
	err        error // why waiting has ended
}

func newCompletions(ctx context.Context, tickets []*ticket) *completions {
	n := len(tickets)
	c := &completions{
		ctx: ctx, tickets: tickets, listenings: make([]listening, n), seen: make([]bool, n),
		resolved: make(chan int, n), arrival: make(chan struct{}, n),
	}
	switch {
	case ctx == nil:
		c.err = errNilContext
	case slices.Contains(tickets, nil):
		c.err = errNilFuture
	default:
		c.lender = lenderFor(ctx)
		arrive := func(i int) {
			c.resolved <- i
			c.arrival <- struct{}{}
		}
		for i, t := range tickets {
			c.listenings[i].index, c.listenings[i].resolved = int32(i), arrive
			t.listen(&c.listenings[i])
			c.lender.follow(t)
		}
	}
	return c
}

// next returns the index of the next ticket, with an error if it has not resolved.
func (c *completions) next() (int, error) {
	if c.err == nil {
		if c.err = c.lender.await(c.ctx, c.arrival); c.err == nil {
			i := <-c.resolved
			c.seen[i] = true
			return i, nil
		}
	}
	for c.seen[c.unseen] {
		c.unseen++
	}
	c.seen[c.unseen] = true
	if t := c.tickets[c.unseen]; t != nil && t.claim.resolved() {
		return c.unseen, nil
	}
	return c.unseen, c.err
}

func (c *completions) close() {
	stopListening(c.listenings)
	c.lender.close()
}
