package executor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestPoolRefusesInvalidSettingsAndChangesNothing(t *testing.T) {
	type opts = []executor.Option
	for _, test := range []struct {
		opts opts
		want string
	}{
		{opts{executor.WithSize(-1, 1)}, "core-size: must not be negative, got -1"},
		{opts{executor.WithSize(0, 0)}, "max-size: must be at least 1, got 0"},
		{opts{executor.WithSize(1, -1)}, "max-size: must be at least 1, got -1"},
		{opts{executor.WithSize(2, 1)}, "max-size: 1 is less than core-size 2"},
		{opts{executor.WithKeepAlive(-time.Second)}, "keep-alive-time: must not be negative, got -1s"},
		{opts{executor.WithCoreTimeout(true), executor.WithKeepAlive(0)}, "keep-alive-time: must be above 0s"},
		{opts{executor.WithQueueCapacity(0)}, "queue-capacity: must be at least 1 or unbounded, got 0"},
		{opts{executor.WithQueueCapacity(-5)}, "queue-capacity: must be at least 1 or unbounded, got -5"},
		{opts{executor.WithName("")}, "name: must not be empty"},
		{opts{executor.WithQueue(nil)}, "queue: must not be nil"},
		{opts{executor.WithQueue((*executor.Queue)(nil))}, "queue: must not be nil"},
		{opts{executor.WithQueue(new(executor.Queue))}, "the zero Queue"},
		{opts{whenFull(nil)}, "policy: the rejection handler must not be nil"},
		{opts{whenFull(executor.RejectionHandlerFunc(nil))}, "policy: the rejection handler must not be nil"},
		{opts{whenFull(executor.Policy(9))}, "policy: there is no Policy(9)"},
		{opts{executor.WithWorkerFactory(nil)}, "worker-factory: must not be nil"},
		{opts{executor.WithWorkerFactory(executor.WorkerFactoryFunc(nil))}, "worker-factory: must not be nil"},
		{opts{executor.WithWorkerFactory(new(executor.WorkerLocal[int]))}, "worker-factory: a WorkerLocal needs an Open"},
		{opts{executor.WithWorkerFactory((*executor.WorkerLocal[int])(nil))}, "worker-factory: a WorkerLocal needs an Open"},
		{opts{executor.WithErrorHandler(nil)}, "error-handler: must not be nil"},
		{opts{executor.WithCatchUp(true)}, "catch-up: applies only to a scheduled pool"},
		{opts{executor.WithStopOnFailure(true)}, "stop-on-failure: applies only to a scheduled pool"},
		{opts{executor.WithDropOnShutdown(true)}, "drop-on-shutdown: applies only to a scheduled pool"},
		{opts{nil}, "option 4 is nil"},
	} {
		all := append(opts{executor.WithSize(7, 8), executor.WithQueueCapacity(9), whenFull(executor.Block)}, test.opts...)
		_, err := executor.New(1, 2, all...)
		require.ErrorContains(t, err, test.want)

		p := newPool(t, 1, 2)
		before := p.Stats()
		require.ErrorContains(t, p.Validate(all...), test.want)
		require.ErrorContains(t, p.Reconfigure(all...), test.want)
		require.NoError(t, p.Validate(all[:3]...))
		require.Equal(t, before, p.Stats())
	}
}

type unresizableQueue struct{ executor.BlockingQueue }

type stubbornQueue struct{ executor.BlockingQueue }

func (stubbornQueue) SetCap(int) error { return errRig }

func TestPoolRefusesChangesThatItsShapeForbids(t *testing.T) {
	resize := executor.WithQueueCapacity(9)
	for want, test := range map[string]struct {
		pool   *executor.Pool
		change executor.Option
	}{
		"single-worker pool":     {executor.NewSingle(), executor.WithSize(1, 2)},
		"keeps its linked queue": {executor.NewFixed(1), executor.WithQueue(executor.NewLinkedQueue(1))},
		"has no capacity":        {executor.NewCached(), resize},
		"cannot be resized":      {executor.NewFixed(1, executor.WithQueue(unresizableQueue{executor.NewLinkedQueue(1)})), resize},
		"planned failure":        {executor.NewFixed(1, executor.WithQueue(stubbornQueue{executor.NewLinkedQueue(1)})), resize},
	} {
		before := managed(t, test.pool).Stats()
		require.ErrorContains(t, test.pool.Reconfigure(executor.WithName("changed"), test.change), want)
		require.Equal(t, before, test.pool.Stats())
	}
}

func TestPoolReconfiguresInAnyState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1)
		r.add(1)
		for i, step := range []func(){func() {}, r.stopIntake, func() { r.ShutdownNow() }, r.finishAll} {
			step()
			r.set(executor.WithSize(9, 9), executor.WithSize(i+2, i+3), executor.WithKeepAlive(time.Duration(i)),
				executor.WithQueueCapacity(i+1), whenFull(rigPolicies[i]))
			s := r.Stats()
			require.Equal(t, []int{i, i + 2, i + 3, i, i + 1}, []int{int(s.State), s.CoreWorkers, s.MaxWorkers, int(s.KeepAlive), s.QueueCapacity})
			require.Equal(t, rigPolicies[i].String(), s.Policy)
		}
		require.Zero(t, r.workers())
	})
}

func TestPoolLoweringLimitsDropsNothing(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 3, 3, queue.of(4))
		r.fill()
		r.set(executor.WithSize(1, 1), executor.WithQueueCapacity(2))
		require.Equal(t, []int{4, 5, 6, 7}, r.queued())
		r.finish(1, 2)
		require.Equal(t, []int{3}, r.running())
		require.Equal(t, 1, r.workers())
		r.finish(3, 4)
		require.ErrorIs(t, r.TryExecute(bg, executor.TaskFunc(nop)), executor.ErrRejected)
		r.finish(5)
		r.add(1)
		r.finishAll()
		require.Equal(t, idsTo(1, 8), r.started.all())
	})
}

func TestPoolLoweringMaxRetiresIdleWorkersAtOnce(t *testing.T) {
	overAllQueues(t, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 5, 5, queue.of(1))
		r.Prestart()
		r.add(1)
		r.set(executor.WithSize(1, 4))
		r.set(executor.WithSize(1, 2))
		require.Equal(t, 2, r.workers())
	})
}

func TestPoolRaisingCoreStartsWorkersForQueuedTasks(t *testing.T) {
	overQueues(t, holdingQueues, func(t *testing.T, queue rigQueue) {
		r := newRig(t, 1, 1, queue.of(5))
		r.add(4)
		r.set(executor.WithSize(1, 9))
		require.Equal(t, 1, r.workers())
		r.set(executor.WithSize(2, 9))
		require.Equal(t, []int{1, 2}, r.running())
		r.set(executor.WithSize(9, 9))
		require.Equal(t, []int{1, 2, 3, 4}, r.running())
		require.Equal(t, 4, r.workers())
	})
}
