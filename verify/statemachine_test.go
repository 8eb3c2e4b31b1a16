package verify

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/executor/executor"
)

// A heldTask runs until it is told how to end, and knows which phase it is in.
type heldTask struct {
	ending chan func() error
	cancel func() // of its context, or of its future
	future bool

	mu    sync.Mutex
	phase phase
}

// move changes the phase, if it is one of from.
func (h *heldTask) move(to phase, from ...phase) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if slices.Contains(from, h.phase) {
		h.phase = to
	}
}

func (h *heldTask) Run(ctx context.Context) error {
	place := running
	if executor.WorkerName(ctx) == "" {
		place = onCaller
	}
	h.move("run after its end", running, onCaller, finished, rejected, shutOut, dropped, canceled)
	h.move(place, blocked, queued)
	defer h.move(finished, place)
	if end, ok := <-h.ending; ok {
		return end()
	}
	return nil
}

func (h *heldTask) Dropped(reason error) {
	for err, to := range map[error]phase{
		executor.ErrRejected: rejected, executor.ErrShutdown: shutOut, executor.ErrDiscarded: dropped, context.Canceled: canceled,
	} {
		if errors.Is(reason, err) {
			h.move(to, blocked, queued)
		}
	}
}

// poolMachine applies each operation to a pool and to the model. Rapid calls its exported methods.
type poolMachine struct {
	pool  *executor.Pool
	model poolModel
	tasks []*heldTask
}

const keepAlive = time.Minute

var policies = []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest, executor.Block}

func TestStateMachine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newPoolMachine(t)
			defer func() {
				m.pool.ShutdownNow()
				for _, h := range m.tasks {
					close(h.ending)
					h.cancel()
				}
			}()
			actions := rapid.StateMachineActions(m)
			for _, more := range []string{"Submit2", "Submit3", "Submit4", "Submit5", "Submit6"} {
				actions[more] = m.Submit
			}
			actions["Finish2"] = m.Finish
			t.Repeat(actions)
		})
	})
}

func newPoolMachine(t *rapid.T) *poolMachine {
	m := poolModel{core: rapid.IntRange(0, 2).Draw(t, "core"), policy: rapid.SampledFrom(policies).Draw(t, "policy")}
	m.max, m.capacity = rapid.IntRange(max(m.core, 1), 4).Draw(t, "max"), rapid.IntRange(0, 4).Draw(t, "capacity")
	queue := executor.NewSynchronousQueue()
	if m.capacity > 0 {
		// All of these are first-in first-out for tasks that have no due time.
		queue = rapid.SampledFrom([]func(int) *executor.Queue{executor.NewLinkedQueue, executor.NewDelayQueue}).Draw(t, "queue")(m.capacity)
	}
	pool, err := executor.New(m.core, m.max, executor.WithQueue(queue), executor.WithRejectionHandler(m.policy),
		executor.WithKeepAlive(keepAlive), executor.WithErrorHandler(func(context.Context, error) {}))
	require.NoError(t, err)
	return &poolMachine{pool: pool, model: m}
}

func (m *poolMachine) pick(t *rapid.T, phases ...phase) int {
	tasks := m.model.in(phases...)
	if len(tasks) == 0 {
		t.Skip()
	}
	return rapid.SampledFrom(tasks).Draw(t, "task")
}

func (m *poolMachine) Submit(t *rapid.T) {
	ctx, cancel := context.WithCancel(context.Background())
	h := &heldTask{ending: make(chan func() error), cancel: cancel, future: rapid.Bool().Draw(t, "future"), phase: blocked}
	m.tasks = append(m.tasks, h)
	go func() {
		if !h.future {
			h.Dropped(m.pool.Execute(ctx, h))
			h.move(queued, blocked)
			return
		}
		f := executor.Submit(ctx, m.pool, func(ctx context.Context) (int, error) { return 0, h.Run(ctx) })
		h.move(queued, blocked)
		_, err := f.Wait(context.Background())
		h.Dropped(err)
	}()
	m.model.submit()
}

func (m *poolMachine) Finish(t *rapid.T) {
	task, how := m.pick(t, running, onCaller), rapid.IntRange(0, 2).Draw(t, "how")
	m.tasks[task].ending <- []func() error{
		func() error { return nil }, func() error { return errors.New("failed") }, func() error { panic("failed") },
	}[how]
	m.model.finish(task, how > 0)
}

// EndContext refuses a blocked submitter and drops a queued future, but a queued Execute task still runs.
func (m *poolMachine) EndContext(t *rapid.T) {
	task := m.pick(t, blocked, queued)
	m.tasks[task].cancel()
	if m.model.phases[task] == blocked {
		m.model.end(task, canceled, &m.model.counts.Rejected)
	} else if m.tasks[task].future {
		m.model.end(task, canceled, &m.model.counts.Discarded)
	}
}

func (m *poolMachine) Remove(t *rapid.T) {
	task := m.pick(t, queued)
	doomed := m.pool.QueuedTasks()[slices.Index(m.model.queue, task)]
	require.Equal(t, 1, m.pool.RemoveFunc(func(other executor.Task) bool { return other == doomed }))
	m.model.end(task, dropped, &m.model.counts.Discarded)
}

func (m *poolMachine) Resize(t *rapid.T) {
	core, limit := rapid.IntRange(-1, 3).Draw(t, "core"), rapid.IntRange(0, 4).Draw(t, "max")
	valid := core >= 0 && limit >= max(core, 1)
	if require.Equal(t, valid, m.pool.Resize(core, limit) == nil); valid {
		m.model.core, m.model.max = core, limit
	}
}

func (m *poolMachine) SetCapacity(t *rapid.T) {
	capacity, policy := rapid.IntRange(0, 5).Draw(t, "capacity"), rapid.SampledFrom(policies).Draw(t, "policy")
	valid := (capacity == 0) == (m.model.capacity == 0)
	err := m.pool.Reconfigure(executor.WithRejectionHandler(policy), executor.WithQueueCapacity(capacity))
	if require.Equal(t, valid, err == nil); valid {
		m.model.capacity, m.model.policy = capacity, policy
	}
}

func (m *poolMachine) SetGrowth(t *rapid.T) {
	eager, coreTimeout, hasty := rapid.Bool().Draw(t, "eager"), rapid.Bool().Draw(t, "coreTimeout"), rapid.Bool().Draw(t, "hasty")
	alive := keepAlive
	if hasty {
		alive = 0
	}
	valid := !hasty || !coreTimeout
	err := m.pool.Reconfigure(executor.WithEagerGrowth(eager), executor.WithCoreTimeout(coreTimeout), executor.WithKeepAlive(alive))
	if require.Equal(t, valid, err == nil); valid {
		m.model.eager, m.model.coreTimeout, m.model.hasty = eager, coreTimeout, hasty
	}
}

func (m *poolMachine) Idle(*rapid.T) {
	time.Sleep(keepAlive)
	m.model.expire()
}

func (m *poolMachine) Prestart(t *rapid.T) {
	want := 0
	if m.model.state == executor.Running {
		want = max(0, m.model.core-m.model.workers)
	}
	require.Equal(t, want, m.pool.Prestart())
	m.model.workers += want
}

func (m *poolMachine) Shutdown(t *rapid.T) {
	if len(m.tasks) < 15 { // little happens afterwards
		t.Skip()
	}
	if rapid.Bool().Draw(t, "now") {
		require.Len(t, m.pool.ShutdownNow(), len(m.model.queue))
		m.model.shutdown(executor.Stopping)
		return
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = m.pool.Shutdown(ended) // whether it has terminated yet is for Check
	m.model.shutdown(executor.Shutdown)
}

// Check runs after every operation.
func (m *poolMachine) Check(t *rapid.T) {
	synctest.Wait()
	m.model.settle()
	for task, h := range m.tasks {
		h.mu.Lock()
		got := h.phase
		h.mu.Unlock()
		if want := m.model.phases[task]; got != want {
			t.Fatalf("task %d is %s, want %s", task, got, want)
		}
	}
	for i, task := range m.pool.QueuedTasks() {
		if h := m.tasks[m.model.queue[i]]; !h.future && task != executor.Task(h) {
			t.Fatalf("place %d in the queue is not that of task %d", i, m.model.queue[i])
		}
	}
	got, want := m.pool.Stats(), m.model.stats()
	want.Name, want.Kind, want.Queue, want.KeepAlive = got.Name, got.Kind, got.Queue, got.KeepAlive
	want.Utilization, want.QueueUsage = got.Utilization, got.QueueUsage
	want.QueueWait, want.RunTime, want.LongestRunning = got.QueueWait, got.RunTime, got.LongestRunning
	if got != want {
		t.Fatalf("Stats are\n%v, want\n%v", got.LogValue(), want.LogValue())
	}
}
