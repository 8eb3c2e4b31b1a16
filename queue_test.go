package executor_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/queuetest"
)

// This checks what all queues share. The other tests are about what sets each apart.
func TestBuiltInQueuesConform(t *testing.T) {
	type ranked struct {
		executor.Task
		rank int
	}
	type rankKey struct{}
	byTask := func(a, b executor.Item) int { return cmp.Compare(a.Task().(ranked).rank, b.Task().(ranked).rank) }
	rankTask := func(ctx context.Context, n int, task executor.Task) executor.Item {
		return executor.NewItem(ctx, ranked{task, n * 7 % 5})
	}
	byContext := func(a, b executor.Item) int {
		return cmp.Compare(a.Context().Value(rankKey{}).(int), b.Context().Value(rankKey{}).(int))
	}
	rankContext := func(ctx context.Context, n int, task executor.Task) executor.Item {
		return executor.NewItem(context.WithValue(ctx, rankKey{}, -n%13), task)
	}
	type queue = executor.BlockingQueue
	for name, tt := range map[string]struct {
		newQueue func() queue
		newItem  queuetest.ItemFunc
	}{
		"linked 1":            {func() queue { return executor.NewLinkedQueue(1) }, nil},
		"linked 1000":         {func() queue { return executor.NewLinkedQueue(1000) }, nil},
		"linked unbounded":    {func() queue { return executor.NewLinkedQueue(executor.Unbounded) }, nil},
		"synchronous":         {func() queue { return executor.NewSynchronousQueue() }, nil},
		"fair synchronous":    {func() queue { return executor.NewFairSynchronousQueue() }, nil},
		"delay 1":             {func() queue { return executor.NewDelayQueue(1) }, nil},
		"delay 500":           {func() queue { return executor.NewDelayQueue(500) }, nil},
		"priority by task":    {func() queue { return executor.NewPriorityQueue(400, byTask) }, rankTask},
		"priority by context": {func() queue { return executor.NewPriorityQueue(5, byContext) }, rankContext},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { require.NoError(t, queuetest.TestQueue(tt.newQueue, tt.newItem)) })
		})
	}
}

// An entry is a task with a place in every kind of order.
type entry struct {
	id, rank int
	due      time.Time
	ran      *recorder[int]
}

func (e entry) Due() time.Time { return e.due }

func (e entry) Run(context.Context) error {
	e.ran.add(e.id)
	return nil
}

func (e entry) item() executor.Item { return executor.NewItem(bg, e) }

func entryID(it executor.Item) int { return it.Task().(entry).id }

func byEntryRank(a, b executor.Item) int {
	x, _ := a.Task().(entry)
	y, _ := b.Task().(entry)
	return cmp.Compare(x.rank, y.rank)
}

func pollIDs(poll func() (executor.Item, bool)) (ids []int) {
	for it, ok := poll(); ok; it, ok = poll() {
		ids = append(ids, entryID(it))
	}
	return ids
}

// rankedEntries returns n entries with many equal ranks, and their ids by rank and then arrival.
func rankedEntries(n int, ran *recorder[int]) (entries []entry, order []int) {
	r := rand.New(rand.NewPCG(1, 2))
	for id := range n {
		entries, order = append(entries, entry{id: id, rank: r.IntN(5), ran: ran}), append(order, id)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(entries[a].rank, entries[b].rank) })
	return entries, order
}

func TestPriorityQueueIsStableAtBothEnds(t *testing.T) {
	entries, order := rankedEntries(500, nil)
	q := executor.NewPriorityQueue(executor.Unbounded, byEntryRank)
	for _, e := range entries {
		require.True(t, q.Offer(e.item()))
	}
	require.Equal(t, order, pollIDs(q.Poll))
	for _, e := range entries {
		require.True(t, q.Offer(e.item()))
	}
	slices.Reverse(order)
	require.Equal(t, order, pollIDs(q.Evict))
}

// Ties are broken by the tasks' time stamps, which a stopped clock makes equal and a burst leaves out.
func TestPriorityQueueIsStableInAPool(t *testing.T) {
	check := func(t *testing.T) {
		var ran recorder[int]
		entries, order := rankedEntries(3000, &ran)
		p := newPool(t, 1, 1, executor.WithQueue(executor.NewPriorityQueue(len(entries), byEntryRank)))
		g := newGate(t)
		require.NoError(t, p.Go(bg, g.wait))
		for _, e := range entries {
			require.NoError(t, p.Execute(bg, e))
		}
		g.open()
		require.NoError(t, p.Wait(bg))
		require.Equal(t, order, ran.all())
	}
	check(t)
	synctest.Test(t, check)
}

func TestPriorityQueueDiscardsTheLeastUrgent(t *testing.T) {
	var ran recorder[int]
	p := newPool(t, 1, 1, executor.WithQueue(executor.NewPriorityQueue(3, byEntryRank)), executor.WithRejectionHandler(executor.DiscardOldest))
	g := newGate(t)
	require.NoError(t, p.Go(bg, g.wait))
	for id, rank := range []int{5, 9, 5, 1, 2} {
		require.NoError(t, p.Execute(bg, entry{id: id, rank: rank, ran: &ran}))
	}
	g.open()
	require.NoError(t, p.Wait(bg))
	require.Equal(t, []int{3, 4, 0}, ran.all())
}

func TestQueuesServeBlockedCallsInOrder(t *testing.T) {
	for name, tt := range map[string]struct {
		newQueue func() *executor.Queue
		want     []int
	}{
		"synchronous": {executor.NewSynchronousQueue, []int{2, 1, 0}},
		"fair":        {executor.NewFairSynchronousQueue, []int{0, 1, 2}},
		"linked":      {func() *executor.Queue { return executor.NewLinkedQueue(1) }, []int{0, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := tt.newQueue()
				var served recorder[int]
				for id := range 3 {
					go func() {
						if _, err := q.Take(bg); err == nil {
							served.add(id)
						}
					}()
					synctest.Wait()
				}
				for range 3 {
					require.True(t, q.Offer(entry{}.item()))
					synctest.Wait()
				}
				require.Equal(t, tt.want, served.all(), "takers")

				for id := range 3 {
					go func() { _ = q.Put(bg, entry{id: id}.item()) }()
					synctest.Wait()
				}
				require.Equal(t, tt.want, pollIDs(q.Poll), "putters")
			})
		})
	}
}

func TestSynchronousQueuesPickTheirWorker(t *testing.T) {
	for want, newQueue := range map[int]func() *executor.Queue{1: executor.NewSynchronousQueue, 3: executor.NewFairSynchronousQueue} {
		synctest.Test(t, func(t *testing.T) {
			p := newPool(t, 3, 3, executor.WithQueue(newQueue()))
			p.Prestart()
			used := map[string]bool{}
			for range 6 {
				synctest.Wait()
				name, err := executor.Submit(bg, p, func(ctx context.Context) (string, error) { return executor.WorkerName(ctx), nil }).Wait(bg)
				require.NoError(t, err)
				used[name] = true
			}
			require.Len(t, used, want)
		})
	}
}

func TestDelayQueueHoldsTasksUntilDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, start := executor.NewDelayQueue(5), time.Now()
		delays := []time.Duration{3 * time.Second, time.Second, 3 * time.Second, -time.Hour, 0}
		for id, delay := range delays {
			require.True(t, q.Offer(entry{id: id, due: start.Add(delay)}.item()))
		}
		require.Equal(t, []int{3, 4}, pollIDs(q.Poll))
		require.Equal(t, time.Second, q.Delay())
		for _, id := range []int{1, 0, 2} {
			it, err := q.Take(bg)
			require.NoError(t, err)
			require.Equal(t, id, entryID(it))
			require.Equal(t, delays[id], time.Since(start))
			require.WithinDuration(t, time.Now(), it.Due(), 0)
		}
	})
}

// A time that was parsed or stored has no monotonic reading.
func TestDelayQueueIsStableForWallClockTimes(t *testing.T) {
	q, due := executor.NewDelayQueue(executor.Unbounded), time.Now().Add(-time.Second).Round(0)
	var want []int
	for id := range 200 {
		require.True(t, q.Offer(entry{id: id, due: due}.item()))
		want = append(want, id)
	}
	require.Equal(t, want, pollIDs(q.Poll))
}

func TestOnlyDelayQueuesHeedDueTimes(t *testing.T) {
	type foreign struct{ executor.BlockingQueue }
	for name, tt := range map[string]struct {
		newQueue func() executor.BlockingQueue
		want     time.Duration
	}{
		"delay":               {func() executor.BlockingQueue { return executor.NewDelayQueue(4) }, time.Hour},
		"wrapped delay":       {func() executor.BlockingQueue { return foreign{executor.NewDelayQueue(4)} }, time.Hour},
		"linked":              {func() executor.BlockingQueue { return executor.NewLinkedQueue(4) }, 0},
		"synchronous":         {func() executor.BlockingQueue { return executor.NewSynchronousQueue() }, 0},
		"wrapped synchronous": {func() executor.BlockingQueue { return foreign{executor.NewSynchronousQueue()} }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPool(t, 2, 2, executor.WithQueue(tt.newQueue()))
				task := entry{ran: new(recorder[int])}
				for _, exec := range []executor.Executor{p, executor.NewKeyed[int](p, 1).For(0)} {
					start := time.Now()
					task.due = start.Add(time.Hour)
					require.NoError(t, exec.Execute(bg, task))
					require.NoError(t, p.Wait(bg))
					require.Equal(t, tt.want, time.Since(start))
				}
				require.Len(t, task.ran.all(), 2)
			})
		})
	}
}

func TestQueueIsResizedInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ran recorder[int]
		q := executor.NewLinkedQueue(1)
		p := newPool(t, 1, 1, executor.WithQueue(q), executor.WithRejectionHandler(executor.Block))
		g := newGate(t)
		require.NoError(t, p.Go(bg, g.wait))
		for id := range 5 {
			go func() { _ = p.Execute(bg, entry{id: id, ran: &ran}) }()
			synctest.Wait()
		}
		for _, step := range []struct{ capacity, queued int }{{3, 3}, {2, 3}, {4, 4}} {
			require.NoError(t, q.SetCap(step.capacity))
			s := p.Stats()
			require.Equal(t, []int{step.capacity, step.queued, 5 - step.queued}, []int{s.QueueCapacity, s.Queued, s.Blocked})
		}
		require.ErrorContains(t, q.SetCap(0), "must be at least 1 or unbounded, got 0")
		g.open()
		require.NoError(t, p.Wait(bg))
		require.Equal(t, []int{0, 1, 2, 3, 4}, ran.all())
	})
}

func TestAPoolsQueueIsReadOnly(t *testing.T) {
	q := executor.NewLinkedQueue(100)
	p := newPool(t, 1, 1, executor.WithQueue(q), executor.WithName("cart"))
	require.NoError(t, p.Go(bg, newGate(t).wait))
	for range 50 {
		require.NoError(t, p.Go(bg, nop))
	}
	require.True(t, executor.Submit(bg, p, func(context.Context) (int, error) { return 0, nil }).Cancel())
	for _, misuse := range []func(){
		func() { q.Offer(entry{}.item()) }, func() { _ = q.Put(bg, entry{}.item()) },
		func() { q.Poll() }, func() { _, _ = q.Take(bg) }, func() { q.Evict() },
		func() { q.RemoveFunc(func(executor.Item) bool { return true }) },
	} {
		require.PanicsWithError(t, `executor: this queue belongs to pool "cart": use the pool's Execute or RemoveFunc`, misuse)
	}
	require.Equal(t, 50, q.Len())
	require.Len(t, q.Items(), 50)
}

func TestAQueueWithABlockedCallCannotJoinAPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := executor.NewLinkedQueue(1)
		go func() { _, _ = q.Take(t.Context()) }()
		synctest.Wait()
		_, err := executor.New(1, 1, executor.WithQueue(q))
		require.ErrorAs(t, err, new(*executor.SettingError))
	})
}

func TestQueueSurvivesAPanicInMatch(t *testing.T) {
	for _, q := range []*executor.Queue{executor.NewLinkedQueue(9), executor.NewDelayQueue(9), executor.NewPriorityQueue(9, byEntryRank)} {
		want := []int{0, 1, 2, 3, 4, 5, 6, 7, 8}
		for _, id := range want {
			q.Offer(entry{id: id}.item())
		}
		require.PanicsWithValue(t, "third", func() {
			q.RemoveFunc(func(it executor.Item) bool {
				if len(want) == 7 {
					panic("third")
				}
				want = slices.DeleteFunc(want, func(id int) bool { return id == entryID(it) })
				return true
			})
		})
		require.Equal(t, want, pollIDs(q.Poll))
	}
}

func TestQueueArgumentsAreChecked(t *testing.T) {
	for want, misuse := range map[string]func(){
		"queue-capacity: must be at least 1 or unbounded, got 0":  func() { executor.NewLinkedQueue(0) },
		"queue-capacity: must be at least 1 or unbounded, got -1": func() { executor.NewDelayQueue(-1) },
		"NewPriorityQueue: nil compare function":                  func() { executor.NewPriorityQueue(1, nil) },
		"NewQueue: nil storage":                                   func() { executor.NewQueue(1, nil) },
	} {
		require.PanicsWithError(t, "executor: "+want, misuse)
	}
	q := executor.NewSynchronousQueue()
	require.ErrorContains(t, q.SetCap(1), "a synchronous queue has no capacity")
	require.ErrorContains(t, q.Put(nil, entry{}.item()), "nil context") //nolint:staticcheck // on purpose
}
