package servertest

import (
	"context"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/jetstream"
)

func TestTaskStaysLocalWhileThereIsRoom(t *testing.T) {
	s := newSite(t)
	pool := executor.NewFixed(1, executor.WithRejectionHandler(s.connect(jetstream.Config{})))
	var ran log[*int]
	payload := new(7)
	require.NoError(t, pool.Execute(t.Context(), ran.kind("k").Task(payload)))
	require.NoError(t, pool.Close())
	require.Same(t, payload, ran.all()[0], "it was not encoded")
	require.Zero(t, s.published())
	require.Equal(t, "jetstream", pool.Stats().Policy)
}

func TestRejectedTaskIsStoredEachTime(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{})
	pool := fullPool(t, o)
	var ran log[string]
	kind := ran.kind("k")
	const text = "\ufffd and \\ufffd are valid text"
	task := kind.Task(text)
	for i := range 2 {
		require.NoError(t, pool.Execute(t.Context(), task))
		require.Equal(t, i+1, s.published())
	}
	consume(t, o, executor.NewFixed(1), kind)
	awaitPending(t, o, 0)
	require.Equal(t, []string{text, text}, ran.all())
}

func TestFallbackGetsTheTaskAndTheCause(t *testing.T) {
	text := new(log[string]).kind("text")
	limit := func(change func(*natsjs.StreamConfig)) func(*site, *executor.Pool) {
		return func(s *site, _ *executor.Pool) { s.update("executor-tasks", change) }
	}
	for name, c := range map[string]struct {
		task    executor.Task
		prepare func(*site, *executor.Pool)
		cause   error
	}{
		"other task":              {task: new(gate), cause: jetstream.ErrNotPortable},
		"NaN":                     {task: new(log[float64]).kind("float").Task(math.NaN()), cause: jetstream.ErrNotPortable},
		"invalid UTF-8":           {task: text.Task("caf\xe9"), cause: jetstream.ErrNotPortable},
		"over the server's limit": {task: text.Task(strings.Repeat("x", 1<<20-100)), cause: jetstream.ErrTooLarge},
		"over the stream's limit": {text.Task(strings.Repeat("x", 600)), limit(func(c *natsjs.StreamConfig) { c.MaxMsgSize = 500 }), jetstream.ErrTooLarge},
		"full stream":             {text.Task("x"), limit(func(c *natsjs.StreamConfig) { c.MaxBytes = 10 }), jetstream.ErrFull},
		"no stream": {text.Task("x"), func(s *site, _ *executor.Pool) {
			require.NoError(s.tb, s.js.DeleteStream(s.tb.Context(), "executor-tasks"))
		}, jetstream.ErrUnavailable},
		"after shutdown": {text.Task("x"), func(_ *site, pool *executor.Pool) { pool.ShutdownNow() }, executor.ErrShutdown},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			var got executor.Task
			var cause error
			custom := fullPool(t, s.connect(jetstream.Config{
				Fallback: executor.RejectionHandlerFunc(func(ctx context.Context, _ *executor.Pool, task executor.Task) error {
					got, cause = task, jetstream.Cause(ctx)
					return nil
				}),
			}))
			aborting := fullPool(t, s.connect(jetstream.Config{}))
			if c.prepare != nil {
				c.prepare(s, custom)
				if name == "after shutdown" {
					c.prepare(s, aborting)
				}
			}
			require.NoError(t, custom.Execute(t.Context(), c.task))
			require.Same(t, c.task, got)
			require.ErrorIs(t, cause, c.cause)

			err := aborting.Execute(t.Context(), c.task)
			require.ErrorIs(t, err, c.cause)
			require.NotErrorIs(t, err, jetstream.ErrUnconfirmed)
			if name != "after shutdown" {
				require.ErrorIs(t, err, executor.ErrRejected)
			}
			if name != "no stream" {
				require.Zero(t, s.published())
			}
		})
	}
}

func TestFullStreamKeepsItsOldestTasks(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{MaxBytes: 1000})
	pool := fullPool(t, o)
	var ran log[int]
	kind, stored := ran.kind("k"), 0
	for pool.Execute(t.Context(), kind.Task(stored)) == nil {
		stored++
		require.Less(t, stored, 100)
	}
	require.Positive(t, stored)
	consume(t, o, executor.NewFixed(1), kind)
	awaitPending(t, o, 0)
	require.ElementsMatch(t, upTo(stored), ran.all())
}

func TestFullServerIsAFullStream(t *testing.T) {
	s := newSite(t, func(o *server.Options) { o.JetStreamMaxStore, o.MaxPayload = 33<<20, 8<<20 })
	pool := fullPool(t, s.connect(jetstream.Config{MaxBytes: 1000}))
	s.update("executor-tasks", func(c *natsjs.StreamConfig) { c.MaxBytes = -1 })
	task := new(log[[]byte]).kind("k").Task(make([]byte, 4<<20))
	for stored := range 10 {
		if err := pool.Execute(t.Context(), task); err != nil {
			require.ErrorIs(t, err, jetstream.ErrFull)
			require.EqualValues(t, stored, s.stream("executor-tasks").CachedInfo().State.Msgs)
			return
		}
	}
	t.Fatal("the server took more than its limit")
}

func TestTaskThatSomethingWaitsForStaysHere(t *testing.T) {
	s := newSite(t)
	ctx, o := t.Context(), s.connect(jetstream.Config{})
	task := new(log[int]).kind("k").Task(1)
	answer := func(context.Context) (int, error) { return 42, nil }

	require.ErrorIs(t, fullPool(t, o).Go(ctx, func(context.Context) error { return nil }), jetstream.ErrNotPortable)
	_, err := executor.Submit(ctx, fullPool(t, o), answer).Wait(ctx)
	require.ErrorIs(t, err, jetstream.ErrNotPortable)
	n, err := executor.Submit(ctx, fullPool(t, s.connect(jetstream.Config{Fallback: executor.CallerRuns})), answer).Wait(ctx)
	require.NoError(t, err)
	require.Equal(t, 42, n)
	_, err = executor.Submit(ctx, fullPool(t, s.connect(jetstream.Config{Fallback: executor.Discard})), answer).Wait(ctx)
	require.ErrorIs(t, err, executor.ErrDiscarded)

	require.ErrorIs(t, executor.NewKeyed[int](fullPool(t, o), 1).Execute(ctx, 1, task), jetstream.ErrNotPortable)

	scheduled := executor.NewScheduled(1, executor.WithQueueCapacity(1), executor.WithRejectionHandler(o))
	defer scheduled.ShutdownNow()
	_, err = scheduled.Schedule(ctx, time.Hour, task)
	require.NoError(t, err)
	_, err = scheduled.Schedule(ctx, time.Hour, task)
	require.ErrorIs(t, err, jetstream.ErrNotPortable)
	require.Zero(t, s.published())
}

func TestNothingIsSentLaterThatWasRefusedWhileAway(t *testing.T) {
	s := newSite(t)
	r := s.throughRelay()
	var disconnected atomic.Bool
	// A submitter that waited for the server would outlast the test.
	o := s.connect(jetstream.Config{Timeout: time.Hour, NATS: []nats.Option{
		nats.ReconnectBufSize(1 << 20), nats.DisconnectErrHandler(func(*nats.Conn, error) { disconnected.Store(true) }),
	}})
	pool, kind := fullPool(t, o), new(log[int]).kind("k")
	r.redirect("")
	eventually(t, disconnected.Load)
	for i := range 100 {
		require.ErrorIs(t, pool.Execute(t.Context(), kind.Task(i)), jetstream.ErrUnavailable)
	}
	require.NotEmpty(t, s.errors.all())
	r.redirect(s.server.Addr().String())
	eventually(t, func() bool { return pool.Execute(t.Context(), kind.Task(0)) == nil })
	require.Equal(t, 1, s.published())
}

// unanswered returns once a task has been stored and the answer to its submitter lost.
func unanswered(t *testing.T, ctx context.Context, config jetstream.Config) (*site, <-chan error) {
	s := newSite(t)
	r := s.throughRelay()
	pool := fullPool(t, s.connect(config))
	r.deaf.Store(true)
	result := make(chan error, 1)
	go func() { result <- pool.Execute(ctx, new(log[int]).kind("k").Task(1)) }()
	eventually(t, func() bool { return s.published() > 0 })
	return s, result
}

func TestLostAcknowledgement(t *testing.T) {
	t.Parallel()
	t.Run("is unconfirmed, and is not sent again", func(t *testing.T) {
		s, result := unanswered(t, t.Context(), jetstream.Config{Timeout: 2 * time.Second})
		err := <-result
		require.ErrorIs(t, err, jetstream.ErrUnconfirmed)
		require.ErrorIs(t, err, executor.ErrRejected)
		require.NotErrorIs(t, err, context.DeadlineExceeded, "the submitter had no deadline")
		require.Equal(t, 1, s.published())
	})
	t.Run("ends with the context, and skips the fallback", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		_, result := unanswered(t, ctx, jetstream.Config{Timeout: time.Hour, Fallback: executor.CallerRuns})
		cancel()
		err := <-result
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, err, jetstream.ErrUnconfirmed)
	})
}

func TestFrozenServerDoesNotHangSubmitters(t *testing.T) {
	s := newSite(t)
	r := s.throughRelay()
	pool := fullPool(t, s.connect(jetstream.Config{Timeout: time.Second}))
	task := new(log[string]).kind("k").Task(strings.Repeat("x", 900_000))
	r.frozen.Lock()
	defer r.frozen.Unlock()
	var submitters sync.WaitGroup
	var refused atomic.Int64
	const n = 16 // more than the sockets hold
	for range n {
		submitters.Go(func() {
			assert.ErrorIs(t, pool.Execute(t.Context(), task), executor.ErrRejected)
			refused.Add(1)
		})
	}
	eventually(t, func() bool { return refused.Load() == n })
	submitters.Wait()
}

func TestSaveStoresWhatShutdownNowReturns(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{})
	var ran log[int]
	kind, running, other := ran.kind("k"), newGate(t), newGate(t)
	pool := executor.NewFixed(1, ignoreFailures)
	require.NoError(t, pool.Execute(t.Context(), running))
	running.await(t, 1)
	require.NoError(t, pool.Execute(t.Context(), other))
	for i := range 100 {
		require.NoError(t, pool.Execute(t.Context(), kind.Task(i)))
	}
	tasks := pool.ShutdownNow()

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	unsaved, err := o.Save(ended, tasks...)
	require.Len(t, unsaved, 101)
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, jetstream.ErrUnconfirmed)

	unsaved, err = o.Save(t.Context(), tasks...)
	require.ErrorIs(t, err, jetstream.ErrNotPortable)
	require.Equal(t, []executor.Task{other}, unsaved)
	consume(t, o, executor.NewFixed(4), kind)
	awaitPending(t, o, 0)
	require.ElementsMatch(t, upTo(100), ran.all())
}

func TestConnectRefusesAnUnsafeStream(t *testing.T) {
	s := newSite(t)
	s.connect(jetstream.Config{})
	safe := s.stream("executor-tasks").CachedInfo().Config
	require.Equal(t, natsjs.WorkQueuePolicy, safe.Retention)
	require.Equal(t, natsjs.DiscardNew, safe.Discard)
	require.Equal(t, 2*time.Minute, safe.Duplicates)
	for want, change := range map[string]func(*natsjs.StreamConfig){
		"retention must be WorkQueue, not Interest":  func(c *natsjs.StreamConfig) { c.Retention = natsjs.InterestPolicy },
		"discard must be DiscardNew, not DiscardOld": func(c *natsjs.StreamConfig) { c.Discard = natsjs.DiscardOld },
		"storage must be File":                       func(c *natsjs.StreamConfig) { c.Storage, c.MaxBytes = natsjs.MemoryStorage, 1000 },
		"max_age must be unlimited, not 1h":          func(c *natsjs.StreamConfig) { c.MaxAge = time.Hour },
		"max_msgs_per_subject":                       func(c *natsjs.StreamConfig) { c.MaxMsgsPerSubject = 5 },
		"no_ack":                                     func(c *natsjs.StreamConfig) { c.NoAck = true },
		"persist_mode":                               func(c *natsjs.StreamConfig) { c.PersistMode = natsjs.AsyncPersistMode },
		"subjects must be":                           func(c *natsjs.StreamConfig) { c.Subjects = []string{"orders.>"} },
	} {
		config := safe
		change(&config)
		require.NoError(t, s.js.DeleteStream(t.Context(), config.Name))
		created, err := s.js.CreateStream(t.Context(), config)
		require.NoError(t, err)
		_, err = connect(s.url, jetstream.Config{})
		require.ErrorContains(t, err, "stream executor-tasks: unsafe settings: "+want)
		require.Equal(t, created.CachedInfo().Config, s.stream(config.Name).CachedInfo().Config, "it is left as it was")
	}
}

func TestServersOwnLimitsAreKept(t *testing.T) {
	s := newSite(t, func(o *server.Options) {
		o.JetStreamLimits = server.JSLimitOpts{MaxAckPending: 50, MaxRequestBatch: 2}
	})
	o := s.connect(jetstream.Config{})
	var ran log[int]
	kind := ran.kind("k")
	save(t, o, kind, upTo(100)...)
	consume(t, o, executor.NewFixed(16), kind)
	awaitPending(t, o, 0)
	require.ElementsMatch(t, upTo(100), ran.all())
	require.Empty(t, s.errors.all())
}
