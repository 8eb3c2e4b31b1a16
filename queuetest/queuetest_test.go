package queuetest_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/queuetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	item  = executor.Item
	queue = executor.BlockingQueue
)

// stack is a last-in first-out Storage.
type stack struct{ items []item }

func (s *stack) Push(it item)                     { s.items = append(s.items, it) }
func (s *stack) Len() int                         { return len(s.items) }
func (s *stack) DeleteFunc(match func(item) bool) { s.items = slices.DeleteFunc(s.items, match) }

func (s *stack) Pop() item {
	last := len(s.items) - 1
	it := s.items[last]
	s.items = slices.Delete(s.items, last, last+1)
	return it
}

func (s *stack) Items() []item {
	items := slices.Clone(s.items)
	slices.Reverse(items)
	return items
}

// plain hides SetCap and Evict, and makes a pool treat the queue as a user's own.
type plain struct{ queue }

// wrapped keeps SetCap and Evict.
type wrapped struct{ *executor.Queue }

// The root package runs the suite on the built-in queues.
func TestConformingQueues(t *testing.T) {
	for name, newQueue := range map[string]func() queue{
		"storage":           func() queue { return executor.NewQueue(8, new(stack)) },
		"plain linked":      func() queue { return plain{executor.NewLinkedQueue(3)} },
		"plain unbounded":   func() queue { return plain{executor.NewLinkedQueue(executor.Unbounded)} },
		"plain synchronous": func() queue { return plain{executor.NewSynchronousQueue()} },
		"plain delay":       func() queue { return plain{executor.NewDelayQueue(4)} },
		"wrapped storage":   func() queue { return wrapped{executor.NewQueue(30, new(stack))} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { require.NoError(t, queuetest.TestQueue(newQueue, nil)) })
		})
	}
}

func TestOnTheRealClock(t *testing.T) {
	require.NoError(t, queuetest.TestQueue(func() queue { return executor.NewDelayQueue(8) }, nil))
}

func TestNilArguments(t *testing.T) {
	require.EqualError(t, queuetest.TestQueue(nil, nil), "queuetest: newQueue is nil")
	require.ErrorContains(t, queuetest.TestQueue(func() queue { return nil }, nil), "newQueue returned nil")
}

type markKey struct{}

// Each of these has one fault.
type (
	losesWhenFull    struct{ wrapped }
	offByOne         struct{ wrapped }
	showsWrongOrder  struct{ wrapped }
	dropsContext     struct{ wrapped }
	miscounts        struct{ wrapped }
	matchesTwice     struct{ wrapped }
	evictsTwo        struct{ wrapped }
	shrinksByForce   struct{ wrapped }
	putsAndFails     struct{ wrapped }
	takeNeverWaits   struct{ wrapped }
	takeNeverWakes   struct{ wrapped }
	putNeverWakes    struct{ wrapped }
	hidesDelay       struct{ wrapped }
	panicsOnEmpty    struct{ wrapped }
	repeatsOneInMany struct{ wrapped }
	ignoresContext   struct {
		wrapped
		released context.Context
	}
	keepsSlots struct{ stack }
)

func (q losesWhenFull) Offer(it item) bool { q.Queue.Offer(it); return true }
func (q offByOne) Cap() int                { return q.Queue.Cap() + 1 }
func (q showsWrongOrder) Items() []item    { return (&stack{q.Queue.Items()}).Items() }
func (q hidesDelay) Delay() time.Duration  { return 0 }
func (q evictsTwo) Evict() (item, bool)    { defer q.Poll(); return q.Poll() }
func (q panicsOnEmpty) Poll() (item, bool) { return q.Items()[0], true }
func (q dropsContext) Offer(it item) bool {
	return q.Queue.Offer(executor.NewItem(context.Background(), it.Task()))
}
func (q miscounts) RemoveFunc(match func(item) bool) int { return min(1, q.Queue.RemoveFunc(match)) }
func (q matchesTwice) RemoveFunc(match func(item) bool) int {
	return q.Queue.RemoveFunc(func(it item) bool { match(it); return match(it) })
}

func (q shrinksByForce) SetCap(n int) error {
	for n > 0 && q.Len() > n {
		q.Poll()
	}
	return q.Queue.SetCap(n)
}

func (q putsAndFails) Put(ctx context.Context, it item) error { q.Offer(it); return ctx.Err() }

func (q takeNeverWaits) Take(ctx context.Context) (item, error) {
	if it, ok := q.Poll(); ok {
		return it, nil
	}
	return item{}, context.Canceled
}

func (q takeNeverWakes) Take(ctx context.Context) (item, error) {
	if it, ok := q.Poll(); ok {
		return it, nil
	}
	<-ctx.Done()
	return item{}, ctx.Err()
}

func (q putNeverWakes) Put(ctx context.Context, it item) error {
	if q.Offer(it) {
		return nil
	}
	<-ctx.Done()
	return ctx.Err()
}

func (q ignoresContext) Take(context.Context) (item, error) { return q.Queue.Take(q.released) }

func (q repeatsOneInMany) Put(ctx context.Context, it item) error {
	err := q.Queue.Put(ctx, it)
	if it.Context().Value(markKey{}) == 1202 {
		return q.Queue.Put(ctx, it)
	}
	return err
}

func (s *keepsSlots) Pop() (it item) {
	it, s.items = s.items[len(s.items)-1], s.items[:len(s.items)-1]
	return it
}

func TestBrokenQueues(t *testing.T) {
	linked := func() wrapped { return wrapped{executor.NewLinkedQueue(8)} }
	numbered := func(ctx context.Context, n int, task executor.Task) item {
		return executor.NewItem(context.WithValue(ctx, markKey{}, n), task)
	}
	var released context.Context
	for want, newQueue := range map[string]func() queue{
		"Offer accepted an item beyond Cap 8":           func() queue { return losesWhenFull{linked()} },
		"Offer refused an item at Len 8 and Cap 9":      func() queue { return offByOne{linked()} },
		"where Items showed":                            func() queue { return showsWrongOrder{linked()} },
		"context is not the one":                        func() queue { return dropsContext{linked()} },
		"RemoveFunc: it returned 1, want 8":             func() queue { return miscounts{linked()} },
		"match was called 16 times for 8 items":         func() queue { return matchesTwice{linked()} },
		"Evict: afterwards, Len is 6, want 7":           func() queue { return evictsTwo{linked()} },
		"after lowering the capacity, Len is 2":         func() queue { return shrinksByForce{linked()} },
		"after a Put that failed, Len is 1":             func() queue { return putsAndFails{linked()} },
		"want it to wait for its deadline":              func() queue { return takeNeverWaits{linked()} },
		"a blocked Take: no progress":                   func() queue { return takeNeverWakes{linked()} },
		"a blocked Put: no progress":                    func() queue { return putNeverWakes{linked()} },
		"an ended context: no progress":                 func() queue { return ignoresContext{linked(), released} },
		"Delay is 0s, want about an hour":               func() queue { return hidesDelay{wrapped{executor.NewDelayQueue(8)}} },
		"an empty queue: panic: runtime error":          func() queue { return panicsOnEmpty{linked()} },
		"contention: ":                                  func() queue { return repeatsOneInMany{linked()} },
		"tasks are still reachable after Poll and Take": func() queue { return executor.NewQueue(8, new(keepsSlots)) },
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				released = t.Context()
				require.ErrorContains(t, queuetest.TestQueue(newQueue, numbered), want)
			})
		})
	}
}
