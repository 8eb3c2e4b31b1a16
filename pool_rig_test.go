package executor_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// A rig drives a pool step by step inside a synctest bubble. Each method returns once the pool has
// settled. Its tasks are numbered from 1, and stay on their workers until they are released.
type rig struct {
	*executor.Pool
	t        *testing.T
	tasks    []*rigTask
	started  recorder[int]
	failures *recorder[error]
	ended    *gate
}

func newRig(t *testing.T, core, max int, opts ...executor.Option) *rig {
	t.Helper()
	onError, failures := recordErrors()
	p := newPool(t, core, max, append([]executor.Option{onError}, opts...)...)
	return &rig{Pool: p, t: t, failures: failures, ended: newGate(t)}
}

type rigTask struct {
	id      int
	rig     *rig
	release chan error
	ctx     atomic.Pointer[context.Context] // set while it is on a worker
	inline  atomic.Bool                     // its submitter ran it
	answers recorder[error]                 // what Execute returned
	drops   recorder[error]
}

func (task *rigTask) Run(ctx context.Context) error {
	if executor.WorkerName(ctx) == "" {
		task.inline.Store(true)
		return nil
	}
	task.rig.started.add(task.id)
	task.ctx.Store(&ctx)
	defer task.ctx.Store(nil)
	select {
	case err := <-task.release:
		return err
	case <-task.rig.ended.opened:
		return nil
	}
}

func (task *rigTask) Dropped(reason error) { task.drops.add(reason) }

var errStillBlocked = errors.New("the call of Execute has not returned")

func (task *rigTask) answer() error { return append(task.answers.all(), errStillBlocked)[0] }

func (r *rig) task(id int) *rigTask { return r.tasks[id-1] }

func (r *rig) newTask() *rigTask {
	r.tasks = append(r.tasks, &rigTask{id: len(r.tasks) + 1, rig: r, release: make(chan error, 1)})
	return r.tasks[len(r.tasks)-1]
}

// submit calls Execute on a goroutine of its own, which may stay blocked.
func (r *rig) submit(ctx context.Context) *rigTask {
	task := r.newTask()
	go func() { task.answers.add(r.Execute(ctx, task)) }()
	synctest.Wait()
	return task
}

// add submits n tasks, for each of which Execute must return nil.
func (r *rig) add(n int) {
	r.t.Helper()
	for range n {
		require.NoError(r.t, r.submit(bg).answer())
	}
}

// fill adds as many tasks as an empty pool has room for.
func (r *rig) fill() {
	r.t.Helper()
	s := r.Stats()
	r.add(s.MaxWorkers + s.QueueCapacity)
}

func (r *rig) finish(ids ...int) {
	for _, id := range ids {
		r.task(id).release <- nil
		synctest.Wait()
	}
}

func (r *rig) finishAll() {
	for running := r.running(); len(running) > 0; running = r.running() {
		r.finish(running...)
	}
}

func (r *rig) set(opts ...executor.Option) {
	r.t.Helper()
	require.NoError(r.t, r.Reconfigure(opts...))
	synctest.Wait()
}

// stopIntake is Shutdown without the wait.
func (r *rig) stopIntake() {
	ctx, cancel := context.WithCancel(bg)
	cancel()
	_ = r.Shutdown(ctx)
	synctest.Wait()
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) remove(ids ...int) int {
	defer synctest.Wait()
	return r.RemoveFunc(func(task executor.Task) bool { return slices.Contains(ids, task.(*rigTask).id) })
}

func (r *rig) where(match func(*rigTask) bool) []int {
	ids := []int{}
	for _, task := range r.tasks {
		if match(task) {
			ids = append(ids, task.id)
		}
	}
	return ids
}

func (r *rig) running() []int {
	return r.where(func(task *rigTask) bool { return task.ctx.Load() != nil })
}

func (r *rig) dropped() []int {
	return r.where(func(task *rigTask) bool { return len(task.drops.all()) > 0 })
}

func (r *rig) blocked() []int {
	return r.where(func(task *rigTask) bool { return len(task.answers.all()) == 0 })
}

func (r *rig) queued() []int { return rigIDs(r.QueuedTasks()) }

func (r *rig) workers() int { return r.Stats().Workers }

func rigIDs(tasks []executor.Task) []int {
	ids := []int{}
	for _, task := range tasks {
		ids = append(ids, task.(*rigTask).id)
	}
	return ids
}

// idsTo returns first, first+1, ..., last.
func idsTo(first, last int) []int {
	ids := []int{}
	for id := first; id <= last; id++ {
		ids = append(ids, id)
	}
	return ids
}

// A rigQueue makes a queue that gives out the tasks of these tests in order of arrival.
type rigQueue func(capacity int) executor.BlockingQueue

func (q rigQueue) of(capacity int) executor.Option { return executor.WithQueue(q(capacity)) }

var holdingQueues = map[string]rigQueue{
	"linked": func(n int) executor.BlockingQueue { return executor.NewLinkedQueue(n) },
	"delay":  func(n int) executor.BlockingQueue { return executor.NewDelayQueue(n) },
	"priority": func(n int) executor.BlockingQueue {
		return executor.NewPriorityQueue(n, func(_, _ executor.Item) int { return 0 })
	},
	"own storage": func(n int) executor.BlockingQueue { return executor.NewQueue(n, new(rigStorage)) },
	"own queue":   func(n int) executor.BlockingQueue { return &rigOwnQueue{capacity: n} },
	"wrapper":     func(n int) executor.BlockingQueue { return rigWrapper{executor.NewLinkedQueue(n)} },
}

// handOffQueues ignore the capacity that they are asked for.
var handOffQueues = map[string]rigQueue{
	"synchronous":         func(int) executor.BlockingQueue { return executor.NewSynchronousQueue() },
	"fair synchronous":    func(int) executor.BlockingQueue { return executor.NewFairSynchronousQueue() },
	"wrapped synchronous": func(int) executor.BlockingQueue { return rigWrapper{executor.NewSynchronousQueue()} },
}

// overQueues runs the test in a bubble for each of the given queues.
func overQueues(t *testing.T, queues map[string]rigQueue, test func(*testing.T, rigQueue)) {
	for name, queue := range queues {
		runInBubble(t, name, func(t *testing.T) { test(t, queue) })
	}
}

func overAllQueues(t *testing.T, test func(*testing.T, rigQueue)) {
	overQueues(t, holdingQueues, test)
	overQueues(t, handOffQueues, test)
}

// rigWrapper hides from the pool that the queue is a built-in one.
type rigWrapper struct{ *executor.Queue }

type rigStorage []executor.Item

func (s *rigStorage) Push(it executor.Item)  { *s = append(*s, it) }
func (s *rigStorage) Len() int               { return len(*s) }
func (s *rigStorage) Items() []executor.Item { return slices.Clone(*s) }

func (s *rigStorage) Pop() (it executor.Item) {
	it, (*s)[0] = (*s)[0], it
	*s = (*s)[1:]
	return it
}

func (s *rigStorage) DeleteFunc(match func(executor.Item) bool) { *s = slices.DeleteFunc(*s, match) }

// rigOwnQueue shares no code with the library. It has no Put or Take, which a pool must never call.
type rigOwnQueue struct {
	executor.BlockingQueue
	mu       sync.Mutex
	items    rigStorage
	capacity int
}

func (q *rigOwnQueue) lock() (unlock func()) {
	q.mu.Lock()
	return q.mu.Unlock
}

func (q *rigOwnQueue) Delay() time.Duration   { return 0 }
func (q *rigOwnQueue) Len() int               { defer q.lock()(); return len(q.items) }
func (q *rigOwnQueue) Cap() int               { defer q.lock()(); return q.capacity }
func (q *rigOwnQueue) SetCap(n int) error     { defer q.lock()(); q.capacity = n; return nil }
func (q *rigOwnQueue) Items() []executor.Item { defer q.lock()(); return q.items.Items() }

func (q *rigOwnQueue) Offer(it executor.Item) bool {
	defer q.lock()()
	room := len(q.items) < q.capacity
	if room {
		q.items.Push(it)
	}
	return room
}

func (q *rigOwnQueue) Poll() (executor.Item, bool) {
	defer q.lock()()
	if len(q.items) == 0 {
		return executor.Item{}, false
	}
	return q.items.Pop(), true
}

func (q *rigOwnQueue) RemoveFunc(match func(executor.Item) bool) int {
	defer q.lock()()
	before := len(q.items)
	q.items.DeleteFunc(match)
	return before - len(q.items)
}

var (
	errRig      = errors.New("planned failure")
	rigPolicies = []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest, executor.Block}
	whenFull    = executor.WithRejectionHandler
)

type rigKey struct{}

// A meetingTask returns once n tasks are running it.
func meetingTask(n int) executor.TaskFunc {
	var arrived atomic.Int64
	met := make(chan struct{})
	return func(context.Context) error {
		if arrived.Add(1) == int64(n) {
			close(met)
		}
		<-met
		return nil
	}
}

// insideTask runs body as a task of p, and waits until the pool has settled.
func insideTask(t *testing.T, p *executor.Pool, body func(ctx context.Context)) {
	t.Helper()
	require.NoError(t, p.Go(bg, func(ctx context.Context) error {
		body(ctx)
		return nil
	}))
	synctest.Wait()
}
