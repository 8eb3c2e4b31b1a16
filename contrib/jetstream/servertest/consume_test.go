package servertest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/jetstream"
)

// watchedPool counts the consumer's looks at a pool.
type watchedPool struct {
	closablePool
	looks atomic.Int64
}

func (p *watchedPool) Stats() executor.Stats {
	p.looks.Add(1)
	return p.closablePool.Stats()
}

func (p *watchedPool) awaitLooks(t *testing.T, more int64) {
	want := p.looks.Load() + more
	eventually(t, func() bool { return p.looks.Load() >= want })
}

func TestConsumerTakesOnlyTheRoomThatLocalTasksLeave(t *testing.T) {
	sized := func(core int, opts ...executor.Option) closablePool {
		return executor.NewFixed(1, append(opts, executor.WithSize(core, 4))...)
	}
	for name, c := range map[string]struct {
		pool    closablePool
		workers int64
		queued  int
	}{
		"fixed":         {executor.NewFixed(4), 4, 0},
		"scheduled":     {executor.NewScheduled(4, executor.WithDropOnShutdown(true)), 4, 0},
		"work-stealing": {executor.NewWorkStealing(4), 4, 0},
		"no queue":      {executor.NewFastResponse(0, 4), 4, 0},
		"eager":         {sized(1, executor.WithEagerGrowth(true)), 4, 0},
		"short queue":   {sized(1, executor.WithQueueCapacity(2)), 4, 2},
		"long queue":    {sized(2), 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			o, pool := s.connect(jetstream.Config{}), &watchedPool{closablePool: c.pool}
			local, fetched := newGate(t), newGate(t)
			require.NoError(t, pool.Execute(context.Background(), local))
			local.await(t, 1)
			if scheduled, ok := c.pool.(*executor.ScheduledPool); ok {
				for range 10 {
					_, err := scheduled.Schedule(t.Context(), time.Hour, local)
					require.NoError(t, err)
				}
			}
			a, b := fetched.kind("a"), fetched.kind("b")
			save(t, o, a, upTo(20)...)
			save(t, o, b, upTo(20)...)
			consume(t, o, pool, a, b)

			holds := func(running int64) {
				fetched.await(t, running)
				pool.awaitLooks(t, 10)
				require.Equal(t, running, fetched.entered.Load())
				if name != "scheduled" {
					require.LessOrEqual(t, pool.Stats().Queued, c.queued)
				}
				// A kind that found the room gone has handed one task back.
				require.LessOrEqual(t, s.consumer("a").NumAckPending+s.consumer("b").NumAckPending, int(running)+c.queued+2)
			}
			holds(c.workers - 1)
			local.open()
			holds(c.workers)
			fetched.open()
			awaitPending(t, o, 0)
			require.EqualValues(t, 40, fetched.entered.Load())
		})
	}
}

func TestConsumerOfAFullPoolRests(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{})
	pool, kind := &watchedPool{closablePool: fullPool(t, o)}, new(log[int]).kind("k")
	save(t, o, kind, 1)
	start := time.Now()
	consume(t, o, pool, kind)
	pool.awaitLooks(t, 15)
	require.Greater(t, time.Since(start), 400*time.Millisecond, "a busy machine only makes this longer")
	require.Zero(t, s.consumer("k").Delivered.Consumer)
}

// racedPool always shows room, as a pool does that local submitters fill between a look and a submission.
type racedPool struct {
	closablePool
	offers *atomic.Int64
}

func (p racedPool) TryExecute(ctx context.Context, task executor.Task) error {
	defer p.offers.Add(1)
	return p.closablePool.TryExecute(ctx, task)
}

func (p racedPool) Stats() executor.Stats {
	s := p.closablePool.Stats()
	s.ActiveWorkers, s.Queued, s.Blocked = 0, 0, 0
	return s
}

func TestRefusedTaskGoesBackWithAllItsAttempts(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{MaxAttempts: 2, AckWait: time.Hour})
	var runs, offers atomic.Int64
	kind := jetstream.NewKind("k", func(context.Context, int) error { return fmt.Errorf("run %d", runs.Add(1)) })
	save(t, o, kind, 1)
	full := fullPool(t, o)
	stop := consume(t, o, racedPool{full, &offers}, kind)
	eventually(t, func() bool { return offers.Load() >= 4 })
	require.NoError(t, stop())
	require.Zero(t, runs.Load())
	require.Zero(t, full.Stats().Saturated, "the rejection handler never saw it")

	consume(t, o, executor.NewFixed(1, ignoreFailures), kind)
	awaitPending(t, o, 0)
	require.Equal(t, "run 2", deadLetters(t, o)[0].Error)
	require.Equal(t, 1, s.published())
}

func TestDisplacedTaskGoesBack(t *testing.T) {
	s := newSite(t)
	o, g := s.connect(jetstream.Config{MaxAttempts: 1, AckWait: time.Hour}), newGate(t)
	kind := g.kind("k")
	save(t, o, kind, upTo(3)...)
	pool := executor.NewFixed(1, executor.WithSize(1, 2), executor.WithQueueCapacity(1), executor.WithRejectionHandler(executor.DiscardOldest))
	consume(t, o, pool, kind)
	g.await(t, 2)
	require.NoError(t, pool.Execute(context.Background(), newGate(t)))
	require.EqualValues(t, 1, pool.Stats().Discarded)

	var elsewhere log[int]
	consume(t, o, executor.NewFixed(1), elsewhere.kind("k"))
	awaitPending(t, o, 2)
	require.Len(t, elsewhere.all(), 1)
	require.Equal(t, 3, s.published())
}

func TestShutdownNowHandsBackRunningAndQueuedTasks(t *testing.T) {
	s := newSite(t)
	o, g := s.connect(jetstream.Config{MaxAttempts: 1, AckWait: time.Hour}), newGate(t)
	kind := g.kind("k")
	save(t, o, kind, upTo(3)...)
	pool := executor.NewFixed(1, executor.WithSize(1, 2), executor.WithQueueCapacity(1), ignoreFailures)
	stopped := make(chan error)
	go func() { stopped <- o.Consume(t.Context(), pool, kind) }()
	g.await(t, 2)
	tasks := pool.ShutdownNow()
	require.Len(t, tasks, 1)
	unsaved, err := o.Save(t.Context(), tasks...)
	require.NoError(t, err)
	require.Empty(t, unsaved)
	require.ErrorIs(t, <-stopped, executor.ErrShutdown)

	var ran log[int]
	consume(t, o, executor.NewFixed(1), ran.kind("k"))
	awaitPending(t, o, 0)
	require.ElementsMatch(t, upTo(3), ran.all())
	require.Equal(t, 3, s.published())
}

func TestStopFinishesRunningTasksAndHandsBackTheRest(t *testing.T) {
	s := newSite(t)
	o, g := s.connect(jetstream.Config{AckWait: time.Hour}), newGate(t)
	kind := g.kind("k")
	save(t, o, kind, upTo(5)...)
	pool := executor.NewFixed(1, executor.WithSize(1, 2), executor.WithQueueCapacity(1))
	stop, stopped := consume(t, o, pool, kind), make(chan error)
	g.await(t, 2)
	go func() { stopped <- stop() }()

	var elsewhere log[int]
	consume(t, o, executor.NewFixed(1), elsewhere.kind("k"))
	awaitPending(t, o, 2)
	select {
	case err := <-stopped:
		t.Fatal("Consume returned while its tasks ran:", err)
	default:
	}
	g.open()
	require.NoError(t, <-stopped)
	require.Zero(t, s.consumer("k").NumAckPending)
	require.NoError(t, pool.Close())
	require.Len(t, elsewhere.all(), 3)
	require.EqualValues(t, 2, g.entered.Load())
	require.Zero(t, pool.Stats().Failed)
}

func TestLongTaskIsNotGivenToAnother(t *testing.T) {
	s := newSite(t)
	const ackWait = 2 * time.Second
	first, g := s.connect(jetstream.Config{AckWait: ackWait}), newGate(t)
	kind := g.kind("k")
	require.NoError(t, consumeOnce(t, s, first, kind))

	o := s.connect(jetstream.Config{AckWait: time.Hour}) // the server's value is what counts
	save(t, o, kind, 1)
	consume(t, o, executor.NewFixed(2), kind)
	g.await(t, 1)
	time.Sleep(ackWait * 3 / 2)
	g.open()
	awaitPending(t, o, 0)
	require.EqualValues(t, 1, g.entered.Load())
}

// consumeOnce leaves the kind's consumer on the server.
func consumeOnce(t *testing.T, s *site, o *jetstream.Overflow, kind jetstream.AnyKind) error {
	stop := consume(t, o, executor.NewFixed(1), kind)
	eventually(t, func() bool { return s.consumer(kind.Name()).Name != "" })
	return stop()
}

func TestProcessesWithDifferentKinds(t *testing.T) {
	s := newSite(t)
	var a, b, c, later log[int]
	o := s.connect(jetstream.Config{})
	for _, name := range []string{"a", "b", "c", "later"} {
		save(t, o, a.kind(name), upTo(50)...)
	}
	_, err := s.js.Publish(t.Context(), "executor.executor.tasks.v2.a", []byte("from a later release"))
	require.NoError(t, err)

	consume(t, s.connect(jetstream.Config{}), executor.NewFixed(2), a.kind("a"), b.kind("b"))
	consume(t, s.connect(jetstream.Config{}), executor.NewFixed(2), b.kind("b"), c.kind("c"))
	awaitPending(t, o, 51)
	consume(t, o, executor.NewFixed(2), later.kind("later"))
	awaitPending(t, o, 1)
	for _, ran := range []*log[int]{&a, &b, &c, &later} {
		require.ElementsMatch(t, upTo(50), ran.all())
	}
	require.Empty(t, deadLetters(t, o))
	require.Empty(t, s.errors.all())
}

func TestBusyKindStarvesNoOther(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{})
	var rare log[int]
	var busy *jetstream.Kind[int]
	busy = jetstream.NewKind("busy", func(ctx context.Context, n int) error {
		_, err := o.Save(ctx, busy.Task(n))
		return err
	})
	save(t, o, busy, upTo(20)...)
	kind := rare.kind("rare")
	consume(t, o, executor.NewFixed(1), busy, kind)
	eventually(t, func() bool { return s.published() > 40 })
	save(t, o, kind, upTo(5)...)
	eventually(t, func() bool { return len(rare.all()) == 5 })
}

func TestKindNamesStayText(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{})
	names := []string{"a", "a.b", "a%2Eb", "a b", "a+b", "*", ">", "a.>", "..", "../x", `a\b`, "x\r\nPUB y 0", "%d%s", "größe", "\xff", strings.Repeat("é", 32)}
	var kinds []jetstream.AnyKind
	for i, name := range names {
		kind := jetstream.NewKind(name, func(_ context.Context, payload int) error {
			return fmt.Errorf("%w: %d got %d", jetstream.ErrPermanent, i, payload)
		})
		save(t, o, kind, i)
		kinds = append(kinds, kind)
	}
	consume(t, o, executor.NewFixed(4, ignoreFailures), kinds...)
	awaitPending(t, o, 0)
	letters := deadLetters(t, o)
	require.Len(t, letters, len(names))
	for _, letter := range letters {
		require.Contains(t, letter.Error, fmt.Sprintf(": %[1]d got %[1]d", slices.Index(names, letter.Kind)))
	}
}

func TestConsumerOutlastsItsConnectionAndItsDeletion(t *testing.T) {
	s := newSite(t)
	direct, r := s.connect(jetstream.Config{}), s.throughRelay()
	o, g := s.connect(jetstream.Config{AckWait: time.Hour, Timeout: 20 * time.Second}), newGate(t)
	kind := g.kind("k")
	save(t, direct, kind, 1)
	consume(t, o, executor.NewFixed(1), kind)
	g.await(t, 1)
	r.redirect("")
	eventually(t, func() bool { return len(s.errors.all()) > 0 })
	g.open()
	r.redirect(s.server.Addr().String())
	awaitPending(t, direct, 0)
	require.EqualValues(t, 1, g.entered.Load(), "the acknowledgement waited for the connection")

	require.NoError(t, s.js.DeleteConsumer(t.Context(), "executor-tasks", "v1-k"))
	save(t, direct, kind, 2)
	g.await(t, 2)
}

func TestConsumeErrors(t *testing.T) {
	s := newSite(t)
	ctx, o, pool := t.Context(), s.connect(jetstream.Config{}), executor.NewFixed(1)
	kind := new(log[int]).kind("k")
	require.ErrorContains(t, o.Consume(ctx, (*executor.Pool)(nil), kind), "nil pool")
	require.ErrorContains(t, o.Consume(ctx, pool), "no kind")
	require.ErrorContains(t, o.Consume(ctx, pool, kind, (*jetstream.Kind[int])(nil)), "kind 2 is nil")
	require.ErrorContains(t, o.Consume(ctx, pool, kind, new(log[string]).kind("k")), `two kinds are named "k"`)

	_, err := s.js.CreateConsumer(ctx, "executor-tasks", natsjs.ConsumerConfig{
		Durable: "v1-limited", FilterSubject: "executor.executor.tasks.v1.limited", MaxDeliver: 3,
	})
	require.NoError(t, err)
	require.ErrorContains(t, o.Consume(ctx, pool, kind, new(log[int]).kind("limited")), "max_deliver must be unlimited, not 3")

	stopped := make(chan error)
	go func() { stopped <- o.Consume(ctx, fullPool(t, o), kind) }()
	o.Close()
	require.ErrorIs(t, <-stopped, nats.ErrConnectionClosed)
}
