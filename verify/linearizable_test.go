package verify

import (
	"cmp"
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/fifo"
)

// A value is a task that is known by its number. In a delay queue, those of rank 3 never fall due.
type value int

var epoch = time.Now()

func (v value) Run(context.Context) error { return nil }
func (v value) rank() int                 { return int(v) % 4 }

func (v value) Due() time.Time {
	return epoch.Add(time.Duration(v.rank()-2)*24*time.Hour - time.Second)
}

func byRank(a, b value) int { return cmp.Compare(a.rank(), b.rank()) }

func valueOf(it executor.Item) value {
	v, _ := it.Task().(value)
	return v
}

type method int

const (
	offer method = iota
	put
	poll
	take
	evict
	length
	items
	remove
	setCap
)

const clients = 4

type call struct {
	client int
	method method
	value  value
}

type reply struct {
	ok     bool
	n      int
	values []value
}

func (c call) capacity() int        { return 1 + c.value.rank() }
func (c call) matches(v value) bool { return v.rank() == c.value.rank() }

// An ordering is the sequential specification of one kind of queue. Its values are in order of arrival.
type ordering struct {
	sort   func(a, b value) int
	delays bool
	victim func(arrived, sorted []value) value
}

var (
	fifoOrder = ordering{
		sort:   func(_, _ value) int { return 0 },
		victim: func(arrived, _ []value) value { return arrived[0] },
	}
	priorityOrder = ordering{sort: byRank, victim: func(_, sorted []value) value { return sorted[len(sorted)-1] }}
	delayOrder    = ordering{sort: byRank, delays: true, victim: fifoOrder.victim}
)

type contents struct {
	values   []value
	capacity int
}

func (o ordering) step(s contents, c call, r reply) (bool, contents) {
	sorted := slices.SortedStableFunc(slices.Values(s.values), o.sort)
	without := func(match func(value) bool) contents {
		return contents{slices.DeleteFunc(slices.Clone(s.values), match), s.capacity}
	}
	leaves := func(want value) (bool, contents) {
		return r.ok && r.values[0] == want, without(func(v value) bool { return v == want })
	}
	if (c.method == put || c.method == take) && !r.ok {
		return true, s // it was cancelled
	}
	switch c.method {
	case offer, put:
		if len(s.values) >= s.capacity {
			return !r.ok, s
		}
		return r.ok, contents{append(slices.Clip(s.values), c.value), s.capacity}
	case poll, take:
		if len(sorted) == 0 || o.delays && sorted[0].rank() == 3 {
			return !r.ok, s
		}
		return leaves(sorted[0])
	case evict:
		if len(sorted) == 0 {
			return !r.ok, s
		}
		return leaves(o.victim(s.values, sorted))
	case length:
		return r.n == len(s.values), s
	case items:
		return slices.Equal(r.values, sorted), s
	case remove:
		after := without(c.matches)
		return r.n == len(s.values)-len(after.values), after
	default:
		return true, contents{s.values, c.capacity()}
	}
}

const firstCapacity = 3

func (o ordering) model() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return contents{capacity: firstCapacity} },
		Step: func(s, c, r any) (bool, any) { return o.step(s.(contents), c.(call), r.(reply)) },
		Equal: func(a, b any) bool {
			return a.(contents).capacity == b.(contents).capacity && slices.Equal(a.(contents).values, b.(contents).values)
		},
	}
}

func callQueue(q *executor.Queue) func(call) reply {
	return func(c call) (r reply) {
		ctx, cancel := context.WithTimeout(context.Background(), 50*time.Microsecond)
		defer cancel()
		it := executor.NewItem(context.Background(), c.value)
		switch c.method {
		case offer:
			r.ok = q.Offer(it)
		case put:
			r.ok = q.Put(ctx, it) == nil
		case poll:
			it, r.ok = q.Poll()
		case take:
			var err error
			it, err = q.Take(ctx)
			r.ok = err == nil
		case evict:
			it, r.ok = q.Evict()
		case length:
			r.n = q.Len()
		case items:
			for _, it := range q.Items() {
				r.values = append(r.values, valueOf(it))
			}
			return r
		case remove:
			r.n = q.RemoveFunc(func(it executor.Item) bool { return c.matches(valueOf(it)) })
		case setCap:
			r.ok = q.SetCap(c.capacity()) == nil
		}
		r.values = []value{valueOf(it)}
		return r
	}
}

// callFIFO uses the linked queue's storage as a pool does: workers pop without the submitters' lock.
func callFIFO() func(call) reply {
	var q fifo.Queue[value]
	var readers [clients]fifo.Reader[value]
	var mu sync.Mutex
	capacity := firstCapacity
	return func(c call) (r reply) {
		if c.method == poll || c.method == take || c.method == evict {
			r.values = make([]value, 1)
			if r.ok = q.Pop(&readers[c.client], &r.values[0]); !r.ok {
				q.Rest(&readers[c.client])
			}
			return r
		}
		mu.Lock()
		defer mu.Unlock()
		switch c.method {
		case offer, put:
			if slot := q.Reserve(capacity); slot != nil {
				*slot, r.ok = c.value, true
				runtime.Gosched()
				q.Commit()
			}
		case length:
			r.n = q.Len()
		case items:
			r.values = q.All()
		case remove:
			q.DeleteFunc(func(v value) bool {
				if c.matches(v) {
					r.n++
				}
				return c.matches(v)
			})
		default:
			capacity = c.capacity()
		}
		return r
	}
}

// record makes random calls from several goroutines.
func record(seed uint64, do func(call) reply) []porcupine.Operation {
	const calls = 25
	mix := []method{offer, offer, put, put, put, poll, poll, take, take, evict, length, items, remove, setCap}
	history := make([]porcupine.Operation, clients*calls)
	var now atomic.Int64
	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(seed, uint64(client)))
			for i := client * calls; i < (client+1)*calls; i++ {
				c := call{client, mix[r.IntN(len(mix))], value(4*i + r.IntN(4))}
				op := porcupine.Operation{ClientId: client, Input: c, Call: now.Add(1)}
				if r.IntN(3) == 0 {
					runtime.Gosched()
				}
				op.Output = do(c)
				op.Return = now.Add(1)
				history[i] = op
			}
		})
	}
	wg.Wait()
	return history
}

const histories = 100

func TestQueuesAreLinearizable(t *testing.T) {
	compare := func(a, b executor.Item) int { return byRank(valueOf(a), valueOf(b)) }
	for name, tt := range map[string]struct {
		ordering
		open func() func(call) reply
	}{
		"linked":           {fifoOrder, func() func(call) reply { return callQueue(executor.NewLinkedQueue(firstCapacity)) }},
		"linked in a pool": {fifoOrder, callFIFO},
		"priority":         {priorityOrder, func() func(call) reply { return callQueue(executor.NewPriorityQueue(firstCapacity, compare)) }},
		"delay":            {delayOrder, func() func(call) reply { return callQueue(executor.NewDelayQueue(firstCapacity)) }},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(histories) {
				history := record(seed, tt.open())
				require.True(t, porcupine.CheckOperations(tt.model(), history), "seed %d: %+v", seed, history)
			}
		})
	}
}

func TestTheWrongOrderIsNotLinearizable(t *testing.T) {
	history := record(0, callQueue(executor.NewLinkedQueue(firstCapacity)))
	for seed := uint64(1); porcupine.CheckOperations(priorityOrder.model(), history); seed++ {
		require.Less(t, seed, uint64(histories), "a linked queue passes for a priority queue")
		history = record(seed, callQueue(executor.NewLinkedQueue(firstCapacity)))
	}
}

// A hand-over is two calls that take effect at one instant, which no sequential model can say. So this
// checks it directly: the calls pair off, and each pair overlaps.
func TestSynchronousQueuesPairTheirCalls(t *testing.T) {
	for _, newQueue := range []func() *executor.Queue{executor.NewSynchronousQueue, executor.NewFairSynchronousQueue} {
		pairs := 0
		for seed := range uint64(histories) {
			gave, got := map[value]porcupine.Operation{}, map[value]porcupine.Operation{}
			for _, op := range record(seed, callQueue(newQueue())) {
				c, r := op.Input.(call), op.Output.(reply)
				switch {
				case r.ok && (c.method == offer || c.method == put):
					gave[c.value] = op
				case r.ok && (c.method == poll || c.method == take):
					require.NotContains(t, got, r.values[0])
					got[r.values[0]] = op
				default:
					require.False(t, r.ok || r.n > 0 || c.method == items && len(r.values) > 0, "%+v", op)
				}
			}
			require.Len(t, got, len(gave))
			for v, giver := range gave {
				require.True(t, giver.Call < got[v].Return && got[v].Call < giver.Return, "%+v and %+v", giver, got[v])
				pairs++
			}
		}
		require.Positive(t, pairs)
	}
}
