package servertest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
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

func TestFailuresEndAsDeadLetters(t *testing.T) {
	for name, c := range map[string]struct {
		body           string
		handler        func(context.Context) error
		attempts, runs int
		want           string
	}{
		"error":     {"1", func(context.Context) error { return errors.New("100% \r\n+wrong") }, 3, 3, "100% \r\n+wrong"},
		"long":      {"1", func(context.Context) error { return errors.New(strings.Repeat("€", 1<<20)) }, 3, 3, "€€?"},
		"panic":     {"1", func(context.Context) error { panic("boom") }, 3, 3, "panic: boom"},
		"Goexit":    {"1", func(context.Context) error { runtime.Goexit(); return nil }, 3, 3, "Goexit"},
		"timeout":   {"1", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, 3, 3, "deadline exceeded"},
		"permanent": {"1", func(context.Context) error { return jetstream.ErrPermanent }, 1, 1, "permanent"},
		"not JSON":  {"\x00{", nil, 1, 0, "cannot decode the payload: invalid character"},
		"empty":     {"", nil, 1, 0, "cannot decode the payload"},
		"mistyped":  {`"one"`, nil, 1, 0, "cannot unmarshal string"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			o := s.connect(jetstream.Config{MaxAttempts: 3})
			_, err := s.js.Publish(t.Context(), "executor.executor.tasks.v1.k", []byte(c.body))
			require.NoError(t, err)
			var runs atomic.Int64
			var failures log[error]
			pool := executor.NewFixed(1, executor.WithErrorHandler(func(_ context.Context, err error) { failures.add(err) }),
				executor.WithHooks(executor.Hooks{Before: func(ctx context.Context, _ executor.TaskInfo) context.Context {
					ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
					t.Cleanup(cancel)
					return ctx
				}}))
			consume(t, o, pool, jetstream.NewKind("k", func(ctx context.Context, _ int) error {
				runs.Add(1)
				return c.handler(ctx)
			}))
			awaitPending(t, o, 0)
			require.NoError(t, pool.Close())

			letters := deadLetters(t, o)
			require.Len(t, letters, 1)
			require.Equal(t, c.body, string(letters[0].Payload))
			require.Equal(t, c.attempts, letters[0].Attempts)
			require.Contains(t, letters[0].Error, c.want)
			require.EqualValues(t, c.runs, runs.Load())
			require.Len(t, failures.all(), c.attempts)
			_, panicked := errors.AsType[*executor.PanicError](failures.all()[0])
			require.Equal(t, name == "panic", panicked)
			require.Equal(t, 1, s.published())
		})
	}
}

func TestBackOffDoubles(t *testing.T) {
	s := newSite(t)
	const backoff = 50 * time.Millisecond
	o := s.connect(jetstream.Config{Backoff: backoff})
	var starts log[time.Time]
	kind := jetstream.NewKind("k", func(context.Context, int) error {
		if starts.add(time.Now()); len(starts.all()) < 4 {
			return errors.New("not yet")
		}
		return nil
	})
	save(t, o, kind, 1)
	consume(t, o, executor.NewFixed(1, ignoreFailures), kind)
	awaitPending(t, o, 0)
	times := starts.all()
	require.Len(t, times, 4)
	for i := range 3 {
		require.GreaterOrEqual(t, times[i+1].Sub(times[i]), backoff<<i)
	}
	require.Empty(t, deadLetters(t, o))
}

func TestTasksInBackOffHoldUpNoOthers(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{Backoff: time.Hour})
	var runs atomic.Int64
	kind := jetstream.NewKind("k", func(context.Context, int) error { return fmt.Errorf("run %d", runs.Add(1)) })
	save(t, o, kind, upTo(1100)...)
	consume(t, o, executor.NewFixed(32, ignoreFailures), kind)
	eventually(t, func() bool { return runs.Load() == 1100 })
}

func TestOperatorRetriesAndDeletesDeadLetters(t *testing.T) {
	s := newSite(t)
	ctx, o := t.Context(), s.connect(jetstream.Config{MaxAttempts: 2})
	var mended atomic.Bool
	var ran log[string]
	kind := jetstream.NewKind("k", func(_ context.Context, payload string) error {
		if !mended.Load() {
			return errors.New(strings.Repeat("%", 1000))
		}
		ran.add(payload[:1])
		return nil
	})
	largest := strings.Repeat("c", 1<<20-2048-len(`""`))
	consume(t, o, executor.NewFixed(1, ignoreFailures), kind)
	for _, payload := range []string{"a", "b", largest} {
		save(t, o, kind, payload)
		awaitPending(t, o, 0)
	}
	require.NoError(t, o.DeleteDeadLetter(ctx, deadLetters(t, o)[1].ID))
	retryAll := func() (retried int) {
		for letter, err := range o.DeadLetters(ctx) {
			require.NoError(t, err)
			require.Equal(t, 2, letter.Attempts)
			require.NoError(t, o.RetryDeadLetter(ctx, letter.ID))
			require.ErrorContains(t, o.RetryDeadLetter(ctx, letter.ID), "message not found")
			awaitPending(t, o, 0)
			retried++
		}
		return retried
	}
	require.Equal(t, 2, retryAll(), "the loop ends although both fail again")
	mended.Store(true)
	require.Equal(t, 2, retryAll())
	require.Equal(t, []string{"a", "c"}, ran.all())
	require.Empty(t, deadLetters(t, o))
}

func TestRepeatedRetryMakesOneTask(t *testing.T) {
	s := newSite(t)
	ctx, o := t.Context(), s.connect(jetstream.Config{})
	_, err := s.js.Publish(ctx, "executor.executor.dead.v1.k", []byte("1"))
	require.NoError(t, err)
	s.update("executor-dead", func(c *natsjs.StreamConfig) { c.DenyDelete = true })
	for range 2 {
		require.ErrorContains(t, o.RetryDeadLetter(ctx, 1), "deleting dead letter 1")
	}
	require.Equal(t, 1, s.published())
}

func TestTaskWaitsUnrunForRoomAmongTheDeadLetters(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{})
	s.update("executor-dead", func(c *natsjs.StreamConfig) { c.MaxMsgs = 1 })
	var runs atomic.Int64
	kind := jetstream.NewKind("k", func(_ context.Context, n int) error {
		runs.Add(1)
		return fmt.Errorf("%w: task %d", jetstream.ErrPermanent, n)
	})
	consume(t, o, executor.NewFixed(1, ignoreFailures), kind)
	save(t, o, kind, 1)
	awaitPending(t, o, 0)
	save(t, o, kind, 2)
	s.awaitError(jetstream.ErrFull)
	eventually(t, func() bool { return len(s.errors.all()) >= 3 })
	awaitPending(t, o, 1)

	first := deadLetters(t, o)[0]
	require.Contains(t, first.Error, "task 1")
	require.NoError(t, o.DeleteDeadLetter(t.Context(), first.ID))
	awaitPending(t, o, 0)
	require.Contains(t, deadLetters(t, o)[0].Error, "task 2")
	require.EqualValues(t, 2, runs.Load())
}

// golden reads a subject, headers and a body, one to a line. These files never change: a new format gets new ones.
func golden(t *testing.T, name string) *nats.Msg {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	lines := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\r' || r == '\n' })
	msg := nats.NewMsg(lines[0])
	for _, line := range lines[1 : len(lines)-1] {
		key, value, _ := strings.Cut(line, ": ")
		msg.Header.Set(key, value)
	}
	msg.Data = []byte(lines[len(lines)-1])
	return msg
}

func TestGoldenMessages(t *testing.T) {
	type mail struct {
		To          string    `json:"to"`
		Attachments [][]byte  `json:"attachments"`
		NotBefore   time.Time `json:"notBefore"`
		Amount      int64     `json:"amount"`
	}
	want := mail{"zoë@example.com", [][]byte{{0, 1, 255}}, time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), 1<<53 + 1}
	const name = "mail.send *"
	t.Parallel()

	t.Run("are read", func(t *testing.T) {
		s := newSite(t)
		o := s.connect(jetstream.Config{Name: "golden"})
		for _, file := range []string{"v1.txt", "v1-dead.txt"} {
			_, err := s.js.PublishMsg(t.Context(), golden(t, file))
			require.NoError(t, err)
		}
		letter := deadLetters(t, o)[0]
		require.Equal(t, name, letter.Kind)
		require.Equal(t, 1, letter.Attempts)
		require.Equal(t, "jetstream: permanent failure: 550\r\nno such user", letter.Error)
		require.NoError(t, o.RetryDeadLetter(t.Context(), letter.ID))
		var ran log[mail]
		consume(t, o, executor.NewFixed(1), ran.kind(name))
		awaitPending(t, o, 0)
		require.Equal(t, []mail{want, want}, ran.all())
	})

	t.Run("are written", func(t *testing.T) {
		s := newSite(t)
		o := s.connect(jetstream.Config{Name: "golden"})
		matches := func(stream, file string) {
			got, err := s.stream(stream).GetMsg(t.Context(), 1)
			require.NoError(t, err)
			msg := nats.NewMsg(got.Subject)
			msg.Data = got.Data
			maps.Copy(msg.Header, got.Header)
			msg.Header.Del(natsjs.MsgIDHeader)
			require.Equal(t, golden(t, file), msg)
		}
		kind := jetstream.NewKind(name, func(context.Context, mail) error {
			return fmt.Errorf("%w: 550\r\nno such user", jetstream.ErrPermanent)
		})
		save(t, o, kind, want)
		matches("golden-tasks", "v1.txt")
		consume(t, o, executor.NewFixed(1, ignoreFailures), kind)
		awaitPending(t, o, 0)
		matches("golden-dead", "v1-dead.txt")
	})
}
